"""Measure the flight-log model: stage ranking, crash detection, steadiness and monotonicity.

    python -m benchmarks.autonomy [DATA_DIRECTORY]

The real logs are those of DATA_DIRECTORY/uav. The other flights are scripted in support/simulated_flights.py, and each
is written as a ULog, a DataFlash log and a tlog.
"""

import sys
import tempfile
from itertools import pairwise, product
from pathlib import Path

import numpy as np

from streamer import Engine, load_model
from streamer.offline.flights.log_evaluation import LogOptions, evaluate_log
from support.flight_log_samples import read_events
from support.simulated_flights import ENCODERS, START_SECONDS, create_crashes, create_sound_flights, generate_mission

ERROR_SCALES = (0.5, 1, 2, 4, 8, 16, 32)
TAKEOVER_COUNTS = range(6)
SEEDS = range(3)


def evaluate_flights(path, model):
    return [flight.to_json() for flight in evaluate_log(path, model, LogOptions())]


def list_crash_times(flights):
    return [event["t"] for flight in flights for event in flight["events"] if event["kind"] == "crash"]


def print_real_logs(directory, model):
    print("| log | autonomy score by stage | crash, s | changes of autonomy, health |\n|---|---|---|---|")
    for path in sorted(path for path in directory.iterdir() if ".csv" not in path.name):
        flights, beliefs = evaluate_flights(path, model), list(Engine(model).step(read_events(path, model)[0]))
        scores = {name: stage["autonomy"]["score"] for flight in flights for name, stage in flight["stages"].items()}
        change_counts = [
            sum(first != second for first, second in pairwise(belief["beliefs"][output]["state"] for belief in beliefs))
            for output in ("autonomy", "health")
        ]
        stage_scores = ", ".join(f"{name} {score:.0f}" for name, score in scores.items() if score is not None)
        crash_times = ", ".join(f"{t:.1f}" for t in list_crash_times(flights)) or "none"
        print(f"| {path.name} | {stage_scores} | {crash_times} | {change_counts[0]}, {change_counts[1]} |")


def print_simulated_flights(path, model):
    def evaluate_flight(flight, encode):
        path.write_bytes(encode(flight))
        return evaluate_flights(path, model)

    for name, encode in ENCODERS.items():
        sound_flights, crashes = create_sound_flights(), create_crashes()
        false_count = sum(bool(list_crash_times(evaluate_flight(flight, encode))) for flight in sound_flights.values())
        delays = [
            t % 1e6 - START_SECONDS - seconds
            for flight, seconds in crashes.values()
            for t in list_crash_times(evaluate_flight(flight, encode))
        ]
        print(
            f"{name}: crashes in {false_count} of {len(sound_flights)} sound flights; {len(delays)} of {len(crashes)}"
            f" crashes found, at most {max(map(abs, delays)):.2f} s from their start"
        )
        scores = np.reshape(
            [
                evaluate_flight(generate_mission(scale, count, seed), encode)[0]["autonomy"]["score"]
                for seed, scale, count in product(SEEDS, ERROR_SCALES, TAKEOVER_COUNTS)
            ],
            (len(SEEDS), len(ERROR_SCALES), len(TAKEOVER_COUNTS)),
        )
        steps = np.concatenate([np.diff(scores, axis=axis).ravel() for axis in (1, 2)])
        print(f"  {(steps > 0).sum()} of {len(steps)} steps to larger errors or more take-overs raise the score")
        print(f"  mean score by error scale: {scores[:, :, 0].mean(axis=0).round(1).tolist()}")
        print(f"  mean score by take-overs: {scores[:, 1].mean(axis=0).round(1).tolist()}")


def main():
    model = load_model("flight-log")
    if len(sys.argv) > 1:
        print_real_logs(Path(sys.argv[1]) / "uav", model)
    with tempfile.TemporaryDirectory() as directory:
        print_simulated_flights(Path(directory) / "flight", model)


if __name__ == "__main__":
    main()
