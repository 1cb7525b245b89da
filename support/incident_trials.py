"""Runs tracks through an engine and an incident monitor, as the service does."""

import json
from dataclasses import dataclass, field

import numpy as np

from streamer.engine.engine import Engine
from streamer.engine.events import Reading, Tick
from streamer.incidents.monitor import IncidentMonitor
from streamer.model.model import load_model
from streamer.site.loader import parse_site
from support.site_tracks import START_TIME, SiteGeometry

WALL_CLOCK_OFFSET = 0.25
TICK_SECONDS = 2.0


@dataclass
class Trial:
    incident_updates: list = field(default_factory=list)
    sensor_updates: list = field(default_factory=list)
    annotations: list = field(default_factory=list)
    """(track, t, annotations by key) for each row."""

    @property
    def incidents(self):
        """The last state of each incident, in the order of opening."""
        return list({update.incident.id: update.incident for update in self.incident_updates}.values())

    def add_step(self, step, output):
        self.incident_updates += output.incident_updates
        self.sensor_updates += output.sensor_updates
        for row, (track, t) in enumerate(zip(step.track, step.t.tolist(), strict=True)):
            values = {key: column[row] for key, column in step.annotations.items() if column[row] is not None}
            self.annotations.append((track, t, values))


def create_readings(track, sensor, columns, *, latency=0.0, clock_offset=0.0):
    """`columns` has the true time `t`, and values. The readings arrive `latency` seconds late."""
    names = [name for name in columns if name != "t"]
    rows = zip(*(np.asarray(columns[name]).tolist() for name in ("t", *names)), strict=True)
    return [
        Reading(
            track,
            t + clock_offset,
            dict(zip(names, values, strict=True)),
            sensor,
            received=t + latency + WALL_CLOCK_OFFSET,
        )
        for t, *values in rows
    ]


def add_ticks(events, idle_seconds=60.0):
    """Return `events` in the order of arrival, with ticks until `idle_seconds` after the last."""
    times = [event.received for event in events]
    ticks = map(Tick, np.arange(min(times), max(times) + idle_seconds, TICK_SECONDS).tolist())
    return sorted([*events, *ticks], key=lambda event: event.received)


def run_trial(model, site, events, **monitor_arguments):
    engine, monitor, trial = Engine(model, site=site), IncidentMonitor(model, **monitor_arguments), Trial()
    step = engine.step(events)
    if step.refused:
        raise RuntimeError(f"the engine rejected readings: {step.refused[:3]}")
    trial.add_step(step, monitor.process_step(step, events))
    return trial


class Airspace:
    """Circles of 200 m: `zone-0` at the origin, and `zone-1` 5 km north. Positions are east + 1j * north."""

    def __init__(self, lat=47.0, lon=8.0):
        self.model = load_model("uav")
        self.geometry = SiteGeometry(lat, lon, 400.0, [None, None], {0: (0j, 200.0), 1: (5000j, 200.0)})
        self.site = parse_site(self.geometry.to_geojson())

    def fly(self, track, waypoints, *, sensor=None, height=50.0, interval=1.0, seed=0, **options):
        """Return readings along `waypoints`, positions by second. The sensor is the name up to any `-`."""
        sensor = track.partition("-")[0] if sensor is None else sensor
        rng = np.random.default_rng([seed, *track.encode()])
        seconds = np.arange(min(waypoints), max(waypoints), interval)
        noise = rng.normal(0, 6.0 if sensor == "radar" else 1.0, (len(seconds), 2)) @ [1, 1j]
        positions = np.interp(seconds, list(waypoints), np.array(list(waypoints.values()), complex)) + noise
        lat, lon = self.geometry.to_geodetic(positions)
        columns = {"t": START_TIME + seconds, "lat": lat, "lon": lon, "height": np.full(len(seconds), height)}
        return create_readings(track, sensor, columns, **options)

    def run(self, *flights, **monitor_arguments):
        events = add_ticks([reading for readings in flights for reading in readings])
        return run_trial(self.model, self.site, events, **monitor_arguments)

    def write_site(self, path):
        path.write_text(json.dumps(self.geometry.to_geojson()))
        return path
