"""`fit`, `score`, `structure` and `reduce` at two sizes, nodes of many states, and MIC beside fast-mine.

pip install fast-mine
python -m benchmarks.building
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

from simulators.traffic import records
from streamer.learning.mic import mic_matrix
from streamer.model.model import parse_model
from streamer.model_io.yaml_writer import format_model_yaml
from streamer.readers.recordings import write_recording


def generate_columns(rows, count):
    """Return `count` columns that are, cyclically, noise, a noisy line and a noisy sine of one latent variable."""
    rng = np.random.default_rng(0)
    latent = rng.random(rows)
    shapes = [0 * latent, latent, np.sin(9 * latent)]
    return [shapes[index % 3] + rng.normal(0, 0.3, rows) for index in range(count)]


def compute_peer_matrix(columns):
    from fast_mine import EST_MIC_APPROX, MineParameter, MineProblem, mine_compute_score, mine_mic

    settings, matrix = MineParameter(alpha=0.6, c=15, est=EST_MIC_APPROX), np.eye(len(columns))
    for i, j in combinations(range(len(columns)), 2):
        problem = MineProblem(x=columns[i], y=columns[j], n=len(columns[i]))
        matrix[i, j] = matrix[j, i] = mine_mic(mine_compute_score(problem, settings))
    return matrix


def time_call(function, argument):
    start = time.process_time()
    return function(argument), time.process_time() - start


def compare_mic():
    try:
        compute_peer_matrix(generate_columns(100, 2))  # Triggers JIT compilation.
    except ImportError:
        print("MIC: not compared, since fast-mine is not installed")
        return
    print("| rows | columns | streamer, CPU s | fast-mine, CPU s | ratio | largest difference |\n" + "|---" * 6 + "|")
    for rows, count in ((1000, 12), (10_000, 4)):
        columns = generate_columns(rows, count)
        (streamer_mic, streamer_seconds), (peer_mic, peer_seconds) = (
            time_call(mic_matrix, columns),
            time_call(compute_peer_matrix, columns),
        )
        difference = np.abs(streamer_mic - peer_mic).max()
        ratio = peer_seconds / streamer_seconds
        print(f"| {rows:,} | {count} | {streamer_seconds:.2f} | {peer_seconds:.2f} | {ratio:.1f} | {difference:.0e} |")


def measure_command(size, *arguments):
    """Run a command, and print a table row of its CPU time and peak memory, including interpreter startup."""
    command = [sys.executable, "-m", "streamer", *map(str, arguments), "--json"]
    with tempfile.TemporaryFile() as output:
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=output).pid, 0)
        output.seek(0)
        assert status == 0, output.read().decode()
    print(
        f"| `{arguments[0]}` | {size} | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1024:.0f} |",
        flush=True,
    )


def measure_fit(directory, tracks, label="intent"):
    write_recording(path := directory / "run.jsonl", records(tracks=tracks, seconds=300))
    size = f"{tracks} simulated tracks of 300 s, by `{label}`"
    measure_command(size, "fit", path, "--label", label, "--out", directory / "model.yaml")


def measure_many_class_fit(directory, class_count=12, row_count=3000, column_count=30):
    rng = np.random.default_rng(0)
    labels = rng.integers(class_count, size=row_count)
    values = rng.normal(0, 0.6, (class_count, column_count))[labels] + rng.normal(size=(row_count, column_count))
    header = ",".join([*(f"v{index}" for index in range(column_count)), "label"])
    formats = ["%.4f"] * column_count + ["c%d"]
    np.savetxt(path := directory / "table.csv", np.c_[values, labels], formats, ",", header=header, comments="")
    size = f"{class_count} classes, {row_count:,} rows, {column_count} columns"
    measure_command(size, "fit", path, "--label", "label", "--out", directory / "model.yaml")


def measure_score(directory, row_count, track_row_count=1000):
    """Measure `score` with the `aircraft` model on straight flights."""
    rng = np.random.default_rng(0)
    with (path := directory / "flights.csv").open("w") as file:
        print("track,time,x,y,altitude,speed,course,vertical_rate,label", file=file)
        t = np.arange(track_row_count) * 10
        for track in range(row_count // track_row_count):
            rows = rng.normal((0, 0, 9000, 220, 90, 0), 1, (track_row_count, 6))
            rows[:, 0] += 220 * t
            np.savetxt(file, np.c_[t, rows], f"flight-{track},%d" + ",%.1f" * 6 + ",airline")
    measure_command(f"{row_count:,} rows", "score", path, "--label", "label", "--model", "aircraft")


def measure_many_state_nodes(case_count=10_000):
    """Print the times of an evidence node with two tables, whose rows use every single state and the frame."""
    print("| states | load, CPU ms | inference, CPU µs per case |\n" + "|---" * 3 + "|")
    rng, grades = np.random.default_rng(0), ["low", "medium", "high"]
    evidence = {name: rng.normal(size=case_count) for name in "ab"}
    inputs = {name: {"states": grades, "grades": {"cuts": [-0.5, 0.5], "en": 0.2}} for name in evidence}
    for state_count in (16, 32, 64):
        states = [f"s{index}" for index in range(state_count)]
        tables = [
            {
                "parents": [name],
                "rows": {
                    grade: dict(zip([*states, "any"], rng.dirichlet(np.ones(state_count + 1)).tolist(), strict=True))
                    for grade in grades
                },
            }
            for name in evidence
        ]
        nodes = {"node": {"states": states, "tables": tables}}
        document = {"format": 1, "name": "wide", "outputs": ["node"], "inputs": inputs, "evidence": nodes}
        model, load_seconds = time_call(parse_model, format_model_yaml(document))
        seconds = min(time_call(lambda model: model.infer(evidence)["node"].matrix, model)[1] for _ in range(3))
        print(f"| {state_count} | {load_seconds * 1e3:.0f} | {seconds / case_count * 1e6:.1f} |")


def measure_structure(directory, rows, count):
    header = ",".join(f"v{index}" for index in range(count))
    np.savetxt(
        path := directory / "table.csv",
        np.transpose(generate_columns(rows, count)),
        "%.4f",
        ",",
        header=header,
        comments="",
    )
    measure_command(f"{rows:,} rows, {count} columns", "structure", path)


def measure_reduce(directory, rows):
    """Measure `reduce` on random decisions, which maximize the number of row pairs to discern."""
    rng, labels = np.random.default_rng(0), ["Good", "General", "Bad"]
    with (path := directory / "table.csv").open("w") as file:
        print(*(f"B{index}" for index in range(30)), "level", sep=",", file=file)
        for row in rng.integers(3, size=(rows, 31), dtype=np.int8):
            print(",".join([labels[code] for code in row.tolist()]), file=file)
    measure_command(f"{rows:,} rows, 30 attributes", "reduce", path, "--decision", "level")


def measure_commands():
    print("| command | input | CPU s | peak memory, MB |\n" + "|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for tracks in (20, 200):
            measure_fit(directory, tracks)
        measure_fit(directory, 40, "manoeuvre")
        measure_many_class_fit(directory)
        for row_count in (100_000, 1_000_000):
            measure_score(directory, row_count)
        for rows, count in ((500, 10), (5000, 10), (500, 30)):
            measure_structure(directory, rows, count)
        for rows in (10_000, 100_000):
            measure_reduce(directory, rows)


if __name__ == "__main__":
    # A child's peak RSS includes its parent's at the fork, so run this before fast-mine loads its compiler.
    measure_commands()
    print()
    measure_many_state_nodes()
    print()
    compare_mic()
