"""CPU time for a reading with a site, over that without one: python -m benchmarks.site_cost

Every configuration gets the same readings, of tracks in and between the ten central zones. The configurations
alternate within each round, and a ratio is the median of the rounds' ratios.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import json
import math
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from streamer import Engine, Frame, Reading, load_model
from streamer.cli.options import print_table
from streamer.site.loader import parse_site
from support.site_tracks import START_TIME, SiteGeometry, to_coordinates

SITE_SIZES = (10, 50), (100, 50), (10, 500)
"""Zone count and vertex count. The target applies to the first."""
MAX_COST_RATIO = 1.3
TRACK_COUNT = 1000
SCAN_COUNT = 200
WARM_UP_FRACTION = 0.25
GRID_INDICES = range(-6, 7)
ZONE_CENTRES = 600 * np.array(sorted((complex(x, y) for x in GRID_INDICES for y in GRID_INDICES), key=abs))


def create_site_geometry(zone_count, vertex_count):
    """Concave zones about 300 m across, whose outlines do not depend on `vertex_count`."""
    angles, zones = np.linspace(0, math.tau, vertex_count, endpoint=False), []
    for index, centre in enumerate(ZONE_CENTRES[:zone_count]):
        radii = 150 + 40 * np.sin(3 * angles + index) + 20 * np.sin(7 * angles + 2 * index)
        zones.append(shapely.Polygon(to_coordinates(centre + radii * np.exp(1j * angles))))
    return SiteGeometry(47.4, 8.5, 420.0, zones, {})


def generate_columns(geometry):
    """(SCAN_COUNT, TRACK_COUNT) arrays: 1 Hz positions on circles centred within 300 m of a zone's centre."""
    rng = np.random.default_rng(7)
    offsets = rng.uniform(0, 300, TRACK_COUNT) * np.exp(1j * rng.uniform(0, math.tau, TRACK_COUNT))
    centres = rng.choice(ZONE_CENTRES[: len(geometry.zones)], TRACK_COUNT) + offsets
    radii, speeds = rng.uniform(80, 400, TRACK_COUNT), rng.uniform(4, 20, TRACK_COUNT)
    angles = rng.uniform(0, math.tau, TRACK_COUNT) + np.arange(SCAN_COUNT)[:, None] * speeds / radii
    noise = rng.normal(0, 1.5, (SCAN_COUNT, TRACK_COUNT, 3))
    lat, lon = geometry.to_geodetic(centres + radii * np.exp(1j * angles) + noise[..., :2] @ [1, 1j])
    altitude = geometry.ground_elevation + rng.uniform(25, 120, TRACK_COUNT) + noise[..., 2]
    return {"lat": lat.round(7), "lon": lon.round(7), "altitude": altitude.round(1)}


def create_frame_batches(tracks, columns):
    return [
        [Frame(tracks, START_TIME + scan, {name: column[scan] for name, column in columns.items()})]
        for scan in range(SCAN_COUNT)
    ]


def create_reading_batches(tracks, columns):
    return [
        [
            Reading(track, START_TIME + scan, {name: float(column[scan, index]) for name, column in columns.items()})
            for index, track in enumerate(tracks)
        ]
        for scan in range(SCAN_COUNT)
    ]


def measure_engine(model, sites, batches, with_messages):
    """CPU seconds for a reading at each of `sites`, after the warm-up. The engines alternate on every batch."""
    engines = [Engine(model, site=site) for site in sites]
    cpu_seconds, belief_counts = np.zeros(len(sites)), np.zeros(len(sites))
    for batch_index, batch in enumerate(batches):
        # Rotating the order spreads the cost of loading the batch into the cache.
        for index in np.roll(np.arange(len(sites)), batch_index):
            start_time = time.process_time()
            step = engines[index].step(batch)
            belief_count = len(step.to_messages() if with_messages else step)
            elapsed = time.process_time() - start_time
            if step.refused:
                raise RuntimeError(f"the engine rejected readings of batch {batch_index}: {step.refused[0]}")
            if batch_index >= WARM_UP_FRACTION * len(batches):
                cpu_seconds[index] += elapsed
                belief_counts[index] += belief_count
    return cpu_seconds / belief_counts


def measure_replay_process(path, options):
    """CPU seconds of one `streamer replay` process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "streamer", "replay", path, "--out", os.devnull, *options]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{command} exited with status {process.returncode}: {process.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_replay(directory, tracks, columns, documents, round_count):
    """Table rows for a reading of `streamer replay` without the start-up, and for the start-up on a one-row file."""
    keys = {"track": tracks * SCAN_COUNT, "t": np.repeat(START_TIME + np.arange(SCAN_COUNT), len(tracks))}
    table = pd.DataFrame(keys | {name: column.ravel() for name, column in columns.items()})
    paths = directory / "one_row.csv", directory / "all_rows.csv"
    table.head(1).to_csv(paths[0], index=False)
    table.to_csv(paths[1], index=False)
    option_lists = [[]]
    for index, document in enumerate(documents):
        site_path = directory / f"site_{index}.geojson"
        site_path.write_text(json.dumps(document))
        option_lists.append(["--site", site_path])
    for options in option_lists[:2]:  # Fills the cache of compiled kernels.
        measure_replay_process(paths[0], options)
    cpu_seconds = np.array(
        [
            [[measure_replay_process(path, options) for path in paths] for options in option_lists]
            for _ in range(round_count)
        ]
    )
    start_up, total = cpu_seconds[..., 0], cpu_seconds[..., 1]
    return [
        format_row("streamer replay, without start-up", (total - np.median(start_up, axis=0)) / len(table)),
        format_row("streamer replay, start-up (no target)", start_up, "s", 1),
    ]


def format_row(label, costs, unit="us", scale=1e6):
    """`costs` is (round, configuration), with no site in column 0."""
    medians, ratios = np.median(costs, axis=0) * scale, np.median(costs / costs[:, :1], axis=0)
    cells = (f"{median:.2f} {unit}, x{ratio:.2f}" for median, ratio in zip(medians[1:], ratios[1:], strict=True))
    return label, f"{medians[0]:.2f} {unit}", *cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--skip-replay", action="store_true", help="measure only Engine.step")
    arguments = parser.parse_args()
    geometries = [create_site_geometry(*size) for size in SITE_SIZES]
    documents = [geometry.to_geojson() for geometry in geometries]
    tracks, columns = [f"uav-{index}" for index in range(TRACK_COUNT)], generate_columns(geometries[0])
    measure_sites = partial(measure_engine, load_model("uav"), [None, *map(parse_site, documents)])
    workloads = {
        f"frames of {TRACK_COUNT:,} tracks": (create_frame_batches(tracks, columns), False),
        "single readings with messages, 64 to a step": (create_reading_batches(tracks[:64], columns), True),
        "single readings with messages, one to a step": (
            [[reading] for batch in create_reading_batches(tracks[:8], columns) for reading in batch],
            True,
        ),
    }
    rows = [
        format_row(label, np.array([measure_sites(*workload) for _ in range(arguments.rounds)]))
        for label, workload in workloads.items()
    ]
    if not arguments.skip_replay:
        with tempfile.TemporaryDirectory() as directory:
            rows += measure_replay(Path(directory), tracks, columns, documents, arguments.rounds)
    labels = [f"{zone_count} zones of {vertex_count} vertices" for zone_count, vertex_count in SITE_SIZES]
    print_table(("CPU time for a reading", "no site", *labels), rows, f"Target: x{MAX_COST_RATIO:.2f} at {labels[0]}")


if __name__ == "__main__":
    main()
