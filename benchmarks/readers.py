"""Compare each reader with the usual library, and `replay` with pandas and boosted trees.

    python -m benchmarks.readers

The files are synthetic. Each time is the least of three rounds, in CPU seconds of all threads and in elapsed seconds.
A ratio is the peer's time over streamer's. Memory is the peak of a whole `streamer replay`.
"""

import csv
import inspect
import os
import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from pymavlink import DFReader, mavutil
from pyulog import ULog
from sklearn.ensemble import HistGradientBoostingClassifier

from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema
from support.flight_log_samples import generate_ardupilot_log, generate_px4_log, generate_telemetry_log

ROWS = 1_000_000
SECONDS = 3600
TRACK_ROWS = 1000


def generate_flights(rows):
    """Generate a table of aircraft whose course is a random walk, with a row every 10 s."""
    rng, shape = np.random.default_rng(0), (rows // TRACK_ROWS, TRACK_ROWS)
    kind = rng.integers(6, size=(shape[0], 1))
    course = np.cumsum(rng.normal(0, 1 + 4 * kind, shape), axis=1) % 360
    speed = 80 + 50 * kind + rng.normal(0, 30, (shape[0], 1)) + rng.normal(0, 5, shape)
    climb = rng.normal(0, 500, shape)
    degrees = speed * 10 / 3600 / 60
    columns = {
        "time": np.broadcast_to(np.arange(TRACK_ROWS) * 10, shape),
        "lat": (45 + np.cumsum(degrees * np.cos(np.radians(course)), axis=1)).round(5),
        "lon": (5 + np.cumsum(degrees * np.sin(np.radians(course)) * 1.4, axis=1)).round(5),
        "altitude_ft": (9000 + np.cumsum(climb / 6, axis=1)).round(),
        "speed_kn": speed.round(),
        "course_deg": course.round(1),
        "vertical_rate_fpm": climb.round(),
        "label": np.broadcast_to(kind, shape),
    }
    tracks = np.repeat([f"A{number}" for number in range(shape[0])], TRACK_ROWS)
    return pd.DataFrame({"track": tracks} | {name: column.ravel() for name, column in columns.items()})


def read_with_pymavlink(log, types):
    while message := log.recv_match(type=types):
        message.to_dict()
    log.close()


LOGS = {
    "tlog": (
        generate_telemetry_log,
        "pymavlink",
        lambda path: read_with_pymavlink(
            mavutil.mavlink_connection(path),
            ["HEARTBEAT", "GPS_RAW_INT", "VIBRATION", "SYS_STATUS", "EKF_STATUS_REPORT"],
        ),
    ),
    "bin": (
        generate_ardupilot_log,
        "pymavlink",
        lambda path: read_with_pymavlink(DFReader.DFReader_binary(path), ["GPS", "XKF4", "BAT", "VIBE"]),
    ),
    "ulg": (generate_px4_log, "pyulog", lambda path: ULog(path, ["estimator_status"])),
}


def measure_call(function, *arguments):
    """Return the CPU seconds and elapsed seconds of a call, and 0 for its memory, which is not measured."""
    cpu_start, start = time.process_time(), time.perf_counter()
    function(*arguments)
    return time.process_time() - cpu_start, time.perf_counter() - start, 0


def time_call(function, *arguments):
    return measure_call(function, *arguments)[0]


def read_with_streamer(path):
    with InputFile(path) as file:
        assert sum(1 for _ in Reader(file, InputSchema()))


_PRINT_USAGE_AT_EXIT = """
import atexit, re, time
atexit.register(lambda: print(time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
"""


def measure_process(code, *arguments):
    """Return the CPU seconds, elapsed seconds and peak megabytes of a new interpreter that runs `code`."""
    command, start = [sys.executable, "-c", _PRINT_USAGE_AT_EXIT + code, *arguments], time.perf_counter()
    cpu_seconds, kilobytes = subprocess.run(command, capture_output=True, check=True).stdout.split()
    return float(cpu_seconds), time.perf_counter() - start, int(kilobytes) / 1024


def measure_replay(path, model, output_path=os.devnull):
    code = "from streamer.cli.main import main; main()"
    return measure_process(code, "replay", path, "--model", model, "--out", output_path)


def compute_window_features(table):
    tracks = table.groupby("track", sort=False)
    steps = tracks[["time", "lat", "lon", "course_deg"]].diff()
    moves = table[["track", "speed_kn", "altitude_ft"]].assign(
        turn=((steps["course_deg"] + 180) % 360 - 180).abs() / steps["time"],
        north=steps["lat"],
        east=steps["lon"] * np.cos(np.radians(table["lat"])),
        at=pd.to_datetime(table["time"], unit="s"),
    )
    moves = moves.assign(path=np.hypot(moves["north"], moves["east"])).set_index("at").groupby("track", sort=False)
    features = [table[["speed_kn", "altitude_ft", "vertical_rate_fpm"]].to_numpy()]
    for window in ("120s", "600s"):
        mean = moves[["speed_kn", "altitude_ft", "turn", "north", "east", "path"]].rolling(window).mean()
        straightness = np.hypot(mean["north"], mean["east"]) / mean["path"]
        features += [mean.iloc[:, :3], straightness, moves[["speed_kn", "altitude_ft"]].rolling(window).std()]
    return np.column_stack(features)


def predict_with_trees(path, trees):
    table = pd.read_csv(path)
    beliefs = pd.DataFrame(trees.predict_proba(compute_window_features(table))).assign(
        track=table["track"], t=table["time"]
    )
    beliefs.to_json(os.devnull, orient="records", lines=True)


def measure_tree_process(path, trees_path):
    imports = "import os, pickle, sys, numpy as np, pandas as pd\n"
    functions = "".join(map(inspect.getsource, (compute_window_features, predict_with_trees)))
    call = "predict_with_trees(sys.argv[1], pickle.load(open(sys.argv[2], 'rb')))"
    return measure_process(imports + functions + call, path, trees_path)


def compare_times(label, path, measure_streamer, peers):
    """Print a row for each of `peers`, which maps a name to a function like `measure_streamer`."""
    # Other load on the machine can only slow a round.
    rounds = [[measure() for measure in (measure_streamer, *peers.values())] for _ in range(3)]
    (cpu_seconds, seconds, megabytes), *peer_results = np.min(rounds, axis=0)
    for peer, (peer_cpu_seconds, peer_seconds, _) in zip(peers, peer_results, strict=True):
        print(
            f"| {label} | {Path(path).stat().st_size / 2**20:.0f} | {cpu_seconds:.2f} | {seconds:.2f} | {peer}"
            f" | {peer_cpu_seconds:.2f} | {peer_seconds:.2f} | {peer_cpu_seconds / cpu_seconds:.2f}"
            f" | {peer_seconds / seconds:.2f} | {f'{megabytes:.0f}' if megabytes else ''} |",
            flush=True,
        )


def compare_reading(label, path, peer, read_with_peer):
    compare_times(
        label,
        path,
        partial(measure_call, read_with_streamer, path),
        {peer: partial(measure_call, read_with_peer, path)},
    )


def compare_tables(directory):
    sample = generate_flights(30_000)
    trees = HistGradientBoostingClassifier(max_depth=4, early_stopping=False).fit(
        compute_window_features(sample), sample["label"]
    )
    path, trees_path, parquet_path = (f"{directory}/{name}" for name in ("tracks.csv", "trees", "tracks.parquet"))
    Path(trees_path).write_bytes(pickle.dumps(trees))
    for row_count in (ROWS // 10, ROWS):
        flights, label = generate_flights(row_count), f"{row_count:,} rows"
        flights.to_parquet(parquet_path)
        compare_reading(f"read {label} of Parquet", parquet_path, "pandas", pd.read_parquet)
        for form, quoting in (("quoted CSV", csv.QUOTE_ALL), ("CSV", csv.QUOTE_MINIMAL)):
            flights.to_csv(path, index=False, quoting=quoting)
            compare_reading(f"read {label} of {form}", path, "pandas", pd.read_csv)
        compare_times(
            f"replay {label} to JSON",
            path,
            partial(measure_replay, path, "aircraft"),
            {
                "pandas and trees, with start": partial(measure_tree_process, path, trees_path),
                "pandas and trees, already started": partial(measure_call, predict_with_trees, path, trees),
            },
        )
        read_code = "import pandas, sys; pandas.read_csv(sys.argv[1])"
        compare_times(
            f"replay {label} to Parquet",
            path,
            partial(measure_replay, path, "aircraft", parquet_path),
            {"pandas starts and reads the CSV": partial(measure_process, read_code, path)},
        )


def compare_flight_logs(directory):
    for extension, (generate_log, peer, read_with_peer) in LOGS.items():
        path = f"{directory}/flight.{extension}"
        for seconds in (SECONDS // 10, SECONDS):
            Path(path).write_bytes(generate_log(seconds))
            compare_times(
                f"read {seconds // 60} min of .{extension}",
                path,
                lambda path=path: (*measure_call(read_with_streamer, path)[:2], measure_replay(path, "flight-log")[2]),
                {peer: partial(measure_call, read_with_peer, path)},
            )


def main():
    print(
        "| work | MB | CPU s | elapsed s | peer | its CPU s | its elapsed s | CPU ratio | elapsed ratio | memory, MB |"
    )
    print("|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as directory:
        compare_tables(directory)
        compare_flight_logs(directory)


if __name__ == "__main__":
    main()
