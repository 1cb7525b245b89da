"""Measure how CPU time and memory scale: each operation at its typical size and at ten times that size.

With the argument `pauses`, measure only the pauses of a service.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import gc
import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import msgpack
import numpy as np

from streamer import Engine, Frame, Reading, explain, load_model, logging_config
from streamer.cli.options import print_table
from streamer.model.model import parse_model
from support.model_samples import generate_input_columns
from support.pause_trials import measure_pauses

RNG = np.random.default_rng(7)
FRAME_ROWS = 1000


def measure_seconds(function, rounds=3):
    best = float("inf")
    for _ in range(rounds):
        start = time.process_time()
        function()
        best = min(best, time.process_time() - start)
    return best


def create_graded_model(nodes):
    """Return the JSON of a weighted hierarchy with four parents per node, and four stages."""
    layer = [f"B{k}" for k in range(nodes * 3 // 4)]
    grades = ({"cuts": [float(cut), 40], "en": 3, "he": 0.3} for cut in RNG.uniform(50, 90, len(layer)))
    inputs = {name: {"states": ["good", "fair", "poor"], "grades": next(grades)} for name in layer}
    bayesian = {name: {"prior": RNG.dirichlet([5, 5, 5]).tolist()} for name in layer}
    stages = {f"S{k}": {"indicators": [name for name in layer if RNG.random() < 0.8]} for k in range(4)}
    while len(layer) > 1:
        groups, layer = [layer[k : k + 4] for k in range(0, len(layer), 4)], []
        for group in groups:
            layer.append(f"A{len(bayesian)}")
            bayesian[layer[-1]] = {"states": ["high", "medium", "low"], "weights": dict.fromkeys(group, 1)}
    sections = {"inputs": inputs, "bayesian": bayesian, "stages": stages}
    return json.dumps({"format": 1, "name": "graded", "outputs": layer, **sections})


def create_eight_state_model(tables):
    """Return the JSON of a model with one evidence node of 8 states, and a table for each input of 8 clouds."""
    states = [f"s{k}" for k in range(8)]
    clouds = {state: {"ex": 10 * k, "en": 6, "he": 0.6} for k, state in enumerate(states)}
    rows = ({state: RNG.uniform(0.3, 1, 8).tolist() for state in states} for _ in range(tables))
    node = {"states": states, "tables": [{"parents": [f"x{k}"], "plausibility": row} for k, row in enumerate(rows)]}
    inputs = {f"x{k}": {"clouds": clouds} for k in range(tables)}
    return json.dumps({"format": 1, "name": "eight", "outputs": ["y"], "inputs": inputs, "evidence": {"y": node}})


def measure_model(label, text):
    model = parse_model(text)
    columns, output = generate_input_columns(model, 5000, RNG), model.outputs[0]
    case = {name: column[0].item() for name, column in columns.items()}
    return {
        f"{label}: load and compile": f"{measure_seconds(lambda: parse_model(text), 1) * 1e3:.0f} ms",
        f"{label}: a row of a batch": f"{measure_seconds(lambda: model.infer(columns)[output]) / 5000 * 1e6:.1f} us",
        f"{label}: explain": f"{measure_seconds(lambda: explain(model, case), 2) * 1e3:.0f} ms",
    }


def generate_sensor_columns(model, gaps=0.0):
    """Generate the columns that sensors send: the inputs that are not derived, and the raw motion fields."""
    motion = model.spec.motion
    columns = generate_input_columns(model, FRAME_ROWS, RNG)
    columns = {
        name: column for name, column in columns.items() if not (motion and name in motion.list_derived_inputs())
    }
    columns |= {name: RNG.uniform(1, 80, FRAME_ROWS) for name in (motion.get_field_units() if motion else ())}
    cells = {name: column.tolist() for name, column in columns.items()}
    return {name: [None if RNG.random() < gaps else cell for cell in column] for name, column in cells.items()}


class Fleet:
    """An engine with `tracks` tracks of three sensors each."""

    def __init__(self, model, tracks):
        self.names, self.values = [f"uav-{k}" for k in range(tracks)], generate_sensor_columns(model)
        self.engine, self.clock = Engine(model), itertools.count(1.0)
        gc.collect()
        tracemalloc.start()
        self.send_scan()
        for sensor in ("rf", "telemetry"):
            self.engine.step([Frame(self.names, 1.0, {}, sensor)])
        self.memory = tracemalloc.get_traced_memory()[0] / tracks
        tracemalloc.stop()

    def send_scan(self):
        t = next(self.clock)
        for start in range(0, len(self.names), FRAME_ROWS):
            self.engine.step([Frame(self.names[start : start + FRAME_ROWS], t, self.values, "radar")])

    def measure_cost(self, readings=200_000):
        return measure_seconds(lambda: [self.send_scan() for _ in range(readings // len(self.names))], 1) / readings

    def format_row(self, cost):
        engine = self.engine
        saved = msgpack.packb(engine.snapshot())
        return (
            f"{len(self.names):,}",
            f"{cost * 1e6:.1f} us",
            f"{self.memory / 1024:.1f} KB",
            f"{measure_seconds(lambda: msgpack.packb(engine.snapshot())) * 1e3:.0f} ms",
            f"{measure_seconds(lambda: Engine.restore(engine.model, msgpack.unpackb(saved))) * 1e3:.0f} ms",
        )


def measure_track_counts(model):
    """Measure three track counts in interleaved rounds, so that a change in machine speed affects all equally."""
    fleets = [Fleet(model, tracks) for tracks in (1000, 10_000, 100_000)]
    costs = np.median([[fleet.measure_cost() for fleet in fleets] for _ in range(5)], axis=0)
    return [fleet.format_row(cost) for fleet, cost in zip(fleets, costs, strict=True)]


def measure_traffic_shapes(model):
    names, full, gaps = (
        [f"uav-{k}" for k in range(FRAME_ROWS)],
        generate_sensor_columns(model),
        generate_sensor_columns(model, 0.3),
    )
    stages = RNG.choice(model.stages, FRAME_ROWS).tolist()
    rows = [{name: column[k] for name, column in full.items()} for k in range(64)]
    shapes = {
        "frames of 1,000 tracks": lambda t: [Frame(names, t, full)],
        "frames with 30% gaps": lambda t: [Frame(names, t, gaps)],
        "frames of mixed stages": lambda t: [Frame(names, t, full, stage=stages)],
        "frames from two sensors in turn": lambda t: [Frame(names, t, full, f"radar-{t % 2}")],
        "one very busy track": lambda t: [Frame(["busy"] * FRAME_ROWS, t + np.arange(FRAME_ROWS) / FRAME_ROWS, full)],
        "single readings, 64 to a step": lambda t: [Reading(names[k], t, row) for k, row in enumerate(rows)],
        "single readings, one to a step": lambda t: [Reading("one", t, rows[0])],
    }
    for label, events in shapes.items():
        engine, clock, row_counts = Engine(model), itertools.count(1.0), []
        cost = measure_seconds(
            lambda: row_counts.append(sum(len(engine.step(events(next(clock)))) for _ in range(50)))  # noqa: B023
        )
        yield label, f"{cost / row_counts[0] * 1e6:.1f} us"


def measure_startup(*command, cold_cache=False):
    """Return the formatted CPU time of `command`. With `cold_cache`, the Numba cache is empty."""

    def get_child_cpu_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    times = []
    for _ in range(1 if cold_cache else 5):
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "one.csv").write_text("track,t,x,y\na,1,0,0")
            before, settings = (
                get_child_cpu_seconds(),
                os.environ | ({"NUMBA_CACHE_DIR": directory} if cold_cache else {}),
            )
            run = [sys.executable, "-m", "streamer", *command]
            subprocess.run(run, check=True, capture_output=True, cwd=directory, env=settings)
            times.append(get_child_cpu_seconds() - before)
    return f"{min(times):.2f} s"


def print_pauses():
    logging_config.configure("warning")
    with tempfile.TemporaryDirectory() as directory:
        pauses = measure_pauses(Path(directory))
    rows = [(label, *(f"{seconds * 1e3:.0f} ms" for seconds in times)) for label, times in pauses.items()]
    print_table(("the longest pause with 100,000 tracks of", "wall clock", "CPU time of the event loop"), rows)


def main():
    sizes = [
        measure_model("200 nodes", create_graded_model(200 * times))
        | measure_model("8 states, 5 tables", create_eight_state_model(5 * times))
        for times in (1, 10)
    ]
    print_table(("models", "usual", "ten times"), [(job, sizes[0][job], sizes[1][job]) for job in sizes[0]])
    model = load_model("uav")
    header = "uav tracks", "a reading", "a track of 3 sensors", "snapshot", "restore"
    print_table(header, measure_track_counts(model))
    print_table(("uav through Engine.step", "a reading"), measure_traffic_shapes(model))
    commands = ["--help"], ["infer", "--json"], ["replay", "one.csv"]
    starts = [
        (" ".join(command), measure_startup(*command), measure_startup(*command, cold_cache=True))
        for command in commands
    ]
    print_table(("streamer", "CPU time", "the first time"), starts)


if __name__ == "__main__":
    if sys.argv[1:] != ["pauses"]:
        main()
    print_pauses()
