"""CPU time of the incident monitor beside the engine's: python -m benchmarks.incident_cost

Each drone is two tracks, which report once a second. All pass a zone at a distance, so there is no incident.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import time

import numpy as np

from streamer import Engine, Frame, Reading, load_model
from streamer.cli.options import print_table
from streamer.engine.events import Tick
from streamer.incidents.monitor import IncidentMonitor
from streamer.site.loader import parse_site
from support.site_tracks import START_TIME, SiteGeometry

WARM_UP_SECONDS, MEASURED_SECONDS = 12, 8
TRACKS_PER_SQUARE_KM = 100
BATCH_READINGS = 500


def generate_batches(rng, geometry, positions, t, as_frames):
    for sensor, noise in (("rid", 1.5), ("radar", 8.0)):
        lat, lon = geometry.to_geodetic(positions + rng.normal(0, noise, (len(positions), 2)) @ [1, 1j])
        names = [f"{sensor}-{index}" for index in range(len(positions))]
        if as_frames:
            yield [Frame(names, t, {"lat": lat.tolist(), "lon": lon.tolist()}, sensor, received=t), Tick(t)]
            continue
        rows = zip(names, lat.tolist(), lon.tolist(), strict=True)
        readings = [Reading(name, t, {"lat": a, "lon": b}, sensor, received=t) for name, a, b in rows]
        yield from (readings[start : start + BATCH_READINGS] for start in range(0, len(readings), BATCH_READINGS))
        yield [Tick(t)]


def measure_cost(model, track_count, as_frames):
    rng, geometry = np.random.default_rng(0), SiteGeometry(47.0, 8.0, 400.0, [None], {0: (0j, 200.0)})
    engine, monitor = Engine(model, site=parse_site(geometry.to_geojson())), IncidentMonitor(model)
    side = 1000 * np.sqrt(track_count / TRACKS_PER_SQUARE_KM)
    starts = 2000 + rng.uniform(0, side, (track_count // 2, 2)) @ [1, 1j]
    velocities = rng.uniform(3, 20, len(starts)) * np.exp(2j * np.pi * rng.random(len(starts)))
    engine_seconds = monitor_seconds = linked_count = 0
    for second in range(-WARM_UP_SECONDS, MEASURED_SECONDS):
        for events in generate_batches(rng, geometry, starts + velocities * second, START_TIME + second, as_frames):
            start_time = time.process_time()
            step = engine.step(events)
            middle_time = time.process_time()
            monitor.process_step(step, events)
            if second >= 0:
                engine_seconds += middle_time - start_time
                monitor_seconds += time.process_time() - middle_time
                linked_count += sum(map(bool, step.annotations.get("same_as", ())))
    row_count = track_count * MEASURED_SECONDS
    return [
        f"{track_count:,}",
        "frames" if as_frames else "single readings",
        f"{1e6 * engine_seconds / row_count:.1f}",
        f"{1e6 * monitor_seconds / row_count:.2f}",
        f"{monitor_seconds / MEASURED_SECONDS:.1%}",
        f"{linked_count / row_count:.1%}",
    ]


def main():
    model = load_model("uav")
    cases = (1000, True), (10_000, True), (10_000, False), (50_000, True)
    print_table(
        ["tracks", "input", "engine, µs a row", "monitor, µs a row", "monitor, of a core", "rows with same_as"],
        [measure_cost(model, *case) for case in cases],
    )


if __name__ == "__main__":
    main()
