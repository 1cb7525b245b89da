"""The entry forecast on real flights, leaving out each source: python -m benchmarks.entry_forecast DATA_DIRECTORY

With --write it trains on all flights, and writes the shipped weights.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score, brier_score_loss, precision_recall_curve
from sklearn.neural_network import MLPClassifier

from benchmarks.entry_cases import convert_to_geodetic, load_real_flights, place_zone, simulate_flights
from streamer.cli.options import print_table
from streamer.model.schema.motion import MotionSpec
from streamer.tracking.entry_forecast import FEATURE_COUNT, HIDDEN_COUNT, WEIGHTS_FILE
from streamer.tracking.locations import COLUMN_COUNT, ENTRY_PROBABILITY
from streamer.tracking.sensor_noise import create_sensor_state
from streamer.tracking.state import create_track_state
from streamer.tracking.tracker import Tracker

TEST_HORIZON = 20.0
TRAINING_HORIZONS = 5.0, 10.0, 20.0, 20.0, 20.0, 30.0, 30.0, 30.0, 60.0, 120.0, 300.0
ROWS_PER_CASE = 40
CREDIT = "Trained on flights from CPhy-ML, DroneNLP, sitrec, dronekit and PX4, and on simulated flights."


def run_tracker(case, weights=None, noise=0j, rows=slice(None)):
    """Return the published entry probability of each row, and the forecast's features (NaN where it did not run)."""
    t = case.flight.t[rows].copy()
    values = np.column_stack(convert_to_geodetic((case.flight.position + noise)[rows]))
    tracker = Tracker(MotionSpec(), {"lat": 0, "lon": 1}, case.site)
    tracker.weights = tracker.weights if weights is None else weights
    locations, features = np.empty((len(t), COLUMN_COUNT)), np.full((len(t), FEATURE_COUNT), np.nan)
    states, indices = (create_track_state()[None], create_sensor_state()[None]), np.zeros(len(t), np.intp)
    tracker.update(states, (indices, indices), t, values, np.zeros(values.shape), locations, features)
    return locations[:, ENTRY_PROBABILITY], features


def build_training_rows(flights, case_count, random):
    """Return the features, labels and source of rows from `case_count` cases, in varied zones, horizons and sensors.

    A flight is drawn in proportion to its length over the square root of its source's, so no source dominates.
    """
    source_lengths = Counter()
    for flight in flights:
        source_lengths[flight.source] += len(flight.t)
    odds = np.array([len(flight.t) / source_lengths[flight.source] ** 0.5 for flight in flights])
    parts = []
    for index in random.choice(len(flights), case_count, p=odds / odds.sum()):
        case = place_zone(flights[index], random, random.choice(TRAINING_HORIZONS), is_varied=random.random() < 0.4)
        deviation, interval = [(0, 1), (1.5, 1), (8, random.integers(1, 5))][random.choice(3, p=[0.7, 0.2, 0.1])]
        noise = deviation * (random.standard_normal((len(case.distance), 2)) @ [1, 1j])
        rows = slice(None, None, interval)
        features = run_tracker(case, noise=noise, rows=rows)[1]
        enters, is_scored = (column[rows] for column in case.compute_labels())
        # A fixed rate, not a fixed count: the number of usable rows depends on the label.
        is_drawn = random.random(len(enters)) < ROWS_PER_CASE / len(enters)
        chosen = is_scored & is_drawn & ~np.isnan(features[:, 0])
        parts.append((features[chosen], enters[chosen], np.full(chosen.sum(), case.flight.source)))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def train_weights(features, labels):
    mean, scale = features.mean(axis=0), features.std(axis=0)
    network = MLPClassifier((HIDDEN_COUNT,), alpha=1.0, batch_size=1024, learning_rate_init=0.004, max_iter=10)
    network.set_params(random_state=0, warm_start=True, n_iter_no_change=100)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit((features - mean) / scale, labels)
        network.set_params(learning_rate_init=0.0005, max_iter=3).fit((features - mean) / scale, labels)
    (first, second), (first_bias, second_bias) = network.coefs_, network.intercepts_
    first = first / scale[:, None]
    return np.vstack([first, first_bias - mean @ first, second.T, np.full(HIDDEN_COUNT, second_bias)]).round(5)


def compute_peer_features(case):
    """Return the constant-velocity rule at 20, 10, 5 and 3 s, distance, closing speed, and recent motion."""
    t, position, radius = case.flight.t, case.flight.position, case.zone.radius
    velocity = np.append(0, np.diff(position) / np.diff(t))
    speed, seconds_to_closest = abs(velocity), -(position * velocity.conj()).real / (abs(velocity) ** 2 + 1e-12)
    rules = [abs(position + velocity * np.clip(seconds_to_closest, 0, limit)) <= radius for limit in (20, 10, 5, 3)]
    closing_speed = -(position * velocity.conj()).real / abs(position)
    turn = abs(np.angle(velocity * np.roll(velocity, 1).conj()))
    motion = pd.DataFrame({"east": velocity.real, "north": velocity.imag, "speed": speed, "turn": turn})
    columns = [*rules, case.distance, closing_speed, speed]
    for half_life in (5, 20, 60):
        mean = motion.ewm(halflife=half_life).mean()
        columns += [mean.speed, np.hypot(mean.east, mean.north) / (mean.speed + 1e-9), mean.turn]
    return np.column_stack(columns)


def build_peer_rows(cases):
    parts = []
    for case in cases:
        enters, is_scored = case.compute_labels()
        parts.append((compute_peer_features(case)[is_scored], enters[is_scored]))
    sources = np.repeat([case.flight.source for case in cases], [len(labels) for _, labels in parts])
    return *(np.concatenate(column) for column in zip(*parts, strict=True)), sources


def compute_false_alarm_ratio(labels, scores, rule):
    """Return the false alarms of `scores` over those of `rule`, at the rule's recall."""
    precision, recall, _ = precision_recall_curve(labels, scores)
    index = np.flatnonzero(recall >= rule[labels].mean())[-1]
    return recall[index] * labels.sum() * (1 / precision[index] - 1) / max((rule & ~labels).sum(), 1)


def print_scores(labels, sources, rule, predictions):
    print(f"{len(labels):,} readings, {labels.mean():.1%} before an entry")
    print(f"constant-velocity rule: precision {labels[rule].mean():.2f} at recall {rule[labels].mean():.2f}\n")
    print_table(
        ["method", "false alarms over the rule's (target 0.5)", "average precision", "Brier score"],
        [
            (
                name,
                compute_false_alarm_ratio(labels, p, rule),
                average_precision_score(labels, p),
                brier_score_loss(labels, p),
            )
            for name, p in predictions.items()
        ],
    )
    print_table(
        ["source", "readings", *(f"false alarms, {name}" for name in predictions)],
        [
            (
                source,
                rows.sum(),
                *(compute_false_alarm_ratio(labels[rows], p[rows], rule[rows]) for p in predictions.values()),
            )
            for source in np.unique(sources)
            if (rows := sources == source).any()
        ],
    )
    forecast = pd.DataFrame({"forecast": predictions["streamer"], "observed": labels})
    bins = forecast.groupby(np.minimum(forecast.forecast // 0.1, 9))
    means, counts = bins.mean(), bins.size()
    print_table(["forecast", "observed", "readings"], zip(means.forecast, means.observed, counts, strict=True))
    print(f"expected calibration error: {np.average(abs(means.forecast - means.observed), weights=counts):.4f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of drone_flights.csv.gz")
    parser.add_argument("--seed", type=int, default=7, help="of the test zones")
    parser.add_argument("--cases", type=int, default=12_000, help="training cases from the real flights")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    flights, random = load_real_flights(arguments.data), np.random.default_rng(1000)
    real_rows = build_training_rows(flights, arguments.cases, random)
    simulated_rows = build_training_rows(simulate_flights(600, 1000), arguments.cases // 2, random)
    features, labels, sources = (np.concatenate(pair) for pair in zip(real_rows, simulated_rows, strict=True))
    if arguments.write:
        rows = b",\n".join(map(orjson.dumps, train_weights(features, labels).tolist()))
        WEIGHTS_FILE.write_bytes(b'{"description": %b,\n"weights": [\n%b\n]}\n' % (orjson.dumps(CREDIT), rows))
        return

    peer_training = build_peer_rows([place_zone(flight, random, TEST_HORIZON) for flight in flights * 8])
    random = np.random.default_rng(arguments.seed)
    flights.sort(key=lambda flight: flight.source)
    cases = [place_zone(flight, random, TEST_HORIZON) for flight in flights for _ in range(8)]
    test_features, test_labels, test_sources = build_peer_rows(cases)
    predictions = {"streamer": np.empty(len(test_labels)), "boosted trees": np.empty(len(test_labels))}
    for source in np.unique(test_sources):
        weights, is_held_out = (
            train_weights(features[sources != source], labels[sources != source]),
            test_sources == source,
        )
        predictions["streamer"][is_held_out] = np.concatenate(
            [run_tracker(case, weights)[0][case.compute_labels()[1]] for case in cases if case.flight.source == source]
        )
        trees = HistGradientBoostingClassifier(max_depth=4, random_state=0)
        trees.fit(*(column[peer_training[2] != source] for column in peer_training[:2]))
        predictions["boosted trees"][is_held_out] = trees.predict_proba(test_features[is_held_out])[:, 1]
    print_scores(test_labels, test_sources, test_features[:, 0] == 1, predictions)


if __name__ == "__main__":
    main()
