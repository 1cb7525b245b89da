"""Cases for the entry forecast: zones placed beside flight paths, and what the drone did next."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymap3d
import shapely

from simulators.traffic import Scan, simulate
from streamer.site.zones import Site, Zone

ORIGIN = 47.0, 8.0
SIMULATED = "simulated"


@dataclass(frozen=True)
class Flight:
    source: str
    t: np.ndarray
    position: np.ndarray
    """East + 1j * north, in metres."""


@dataclass(frozen=True)
class Case:
    """One flight and one zone. The flight's positions are relative to the zone's centre."""

    flight: Flight
    zone: Zone
    distance: np.ndarray
    """From each position to the zone; 0 inside."""

    @property
    def site(self):
        return Site((self.zone,), *ORIGIN)

    def compute_labels(self):
        """Return whether the drone enters within the horizon, and which readings are scored: those outside."""
        t, inside = self.flight.t, self.distance == 0
        next_entry = np.minimum.accumulate(np.where(inside, t, np.inf)[::-1])[::-1]
        return next_entry - t <= self.zone.horizon, ~inside


def load_real_flights(data_directory):
    columns = ["track", "source", "time", "x", "y", "simulated"]
    table = pd.read_csv(data_directory / "drone_flights.csv.gz", usecols=columns)
    return [
        Flight(rows.source.iloc[0], rows.time.to_numpy(float), (rows.x + 1j * rows.y).to_numpy())
        for _, rows in table[table.simulated == 0].groupby("track")
    ]


def simulate_flights(track_count, seed):
    """Return the simulator's tracks as its main radar sees them. They are longer and faster than the real flights."""
    scans = [scan for scan in simulate(tracks=track_count, seconds=240, seed=seed) if isinstance(scan, Scan)]
    table = pd.concat(
        pd.DataFrame({"track": scan.track, "t": scan.t, "position": scan.values["x"] + 1j * scan.values["y"]})
        for scan in scans
        if scan.sensor == "radar-1"
    )
    table = table.drop_duplicates(["track", "t"]).sort_values("t")
    flights = [Flight(SIMULATED, rows.t.to_numpy(), rows.position.to_numpy()) for _, rows in table.groupby("track")]
    return [flight for flight in flights if len(flight.t) > 30]


def place_zone(flight, random, horizon, is_varied=False):
    """Place a circle of 30 to 150 m so that a random point of the path is from 25 m inside it to 50 m outside.

    With `is_varied`, the radius is from 20 to 400 m, the point is up to 80 m inside, and half the zones are rectangles.
    """
    radius = np.exp(random.uniform(np.log(20), np.log(400))) if is_varied else random.uniform(30, 150)
    offset = random.uniform(-min(80, radius), 100) if is_varied else random.uniform(-25, 50)
    direction = np.exp(2j * np.pi * random.random())
    position = flight.position - random.choice(flight.position) - direction * (radius + offset)
    flight = Flight(flight.source, flight.t, position)
    if not is_varied or random.random() < 0.5:
        return Case(flight, Zone("zone", *ORIGIN, radius, horizon=horizon), np.maximum(abs(position) - radius, 0))
    half_width = radius * random.uniform(0.4, 1.5)
    corners = direction * (np.array([1, 1, -1, -1, 1]) * radius + 1j * np.array([1, -1, -1, 1, 1]) * half_width)
    ring = np.column_stack([corners.real, corners.imag])
    distance = shapely.distance(shapely.Polygon(ring), shapely.points(position.real, position.imag))
    return Case(flight, Zone("zone", *ORIGIN, rings=(ring,), horizon=horizon), distance)


def convert_to_geodetic(position):
    lat, lon, _ = pymap3d.enu2geodetic(position.real, position.imag, 0, *ORIGIN, 0)
    return lat, lon
