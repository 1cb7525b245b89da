"""Exact flight paths as complex metres (east + 1j * north), sites around them, and their beliefs under `uav`."""

import numpy as np
import pymap3d

import streamer
from streamer.site.loader import parse_site

LAT, LON = 51.556, -0.2795
MODEL = streamer.load_model("uav")


def convert_to_geodetic(path, origin=(LAT, LON)):
    lat, lon, _ = pymap3d.enu2geodetic(np.real(path), np.imag(path), 0, *origin, 0)
    return {"lat": lat, "lon": lon}


def create_circle(name="yard", centre=0j, radius=150, origin=(LAT, LON), **properties):
    point = convert_to_geodetic(centre, origin)
    geometry = {"type": "Point", "coordinates": [float(point["lon"]), float(point["lat"])]}
    return {"type": "Feature", "geometry": geometry, "properties": {"name": name, "radius": radius, **properties}}


def create_site(*features):
    return parse_site({"type": "FeatureCollection", "features": list(features or [create_circle()])})


def sample_polyline(waypoints, speed):
    """Return one position a second along the waypoints."""
    distances = np.append(0, np.cumsum(abs(np.diff(waypoints))))
    return np.interp(np.arange(0, distances[-1], speed), distances, np.array(waypoints, complex))


def add_noise(path, deviation, seed=0):
    return path + deviation * (np.random.default_rng(seed).standard_normal((len(path), 2)) @ [1, 1j])


def run_path(path, site=None, interval=1, origin=(LAT, LON), model=MODEL, **values):
    """Return the step of every `interval`-th position. Other values are columns or constants."""
    columns = convert_to_geodetic(path, origin) | {name: np.broadcast_to(v, len(path)) for name, v in values.items()}
    columns = {name: column[::interval] for name, column in columns.items()}
    t = np.arange(len(path), dtype=float)[::interval]
    step = streamer.Engine(model, site=site).step([streamer.Frame(["a"] * len(t), t, columns)])
    assert not step.refused and not step.ignored
    return step


def list_verdicts(step, output, start=0):
    return [state for t, state in zip(step.t, step.results[output].state, strict=True) if t >= start]
