"""Piloted or automatic, from the motion of real drones, leaving out each source in turn.

    python -m benchmarks.control DATA_DIRECTORY [--methods NAME ...] [--print-model]

Streamer's figures are of the verdict that the engine publishes, and a null verdict counts as wrong.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

from streamer.cli.options import print_table
from streamer.engine.kinematics import METRES_PER_DEGREE
from streamer.learning.fitting.dataset import read_examples
from streamer.learning.fitting.features import compute_input_columns
from streamer.learning.fitting.pipeline import Settings, fit_model
from streamer.learning.fitting.table_regression import compute_balanced_weights
from streamer.model.model import parse_model
from streamer.model.schema.model import FORMAT_VERSION
from streamer.model.schema.motion import MotionSpec
from streamer.model_io.yaml_writer import format_model_yaml
from streamer.offline.evaluation import predict_beliefs

STATES = ["piloted", "automatic"]
LEVELS = ["very_low", "low", "medium", "high", "very_high"]


class Feature(NamedTuple):
    description: str
    indicates: str
    """The state that a higher value may support. It is set from physical reasoning, and is not fitted."""
    cuts: tuple[float, ...] = (0.2, 0.4, 0.6, 0.8)


FEATURES = {
    "hovering": Feature("Fraction of the time spent still in the air", "piloted", (0.05, 0.15, 0.3, 0.5)),
    "steady_speed": Feature("Fraction of the moving time at a constant speed", "automatic"),
    "cruising": Feature("Fraction of the moving time at the track's cruise speed", "automatic"),
    "steady_course": Feature("Fraction of the moving time on a straight line or in a constant turn", "automatic"),
    "manoeuvring": Feature(
        "Fraction of the moving time in which speed and course both change", "piloted", (0.1, 0.2, 0.35, 0.5)
    ),
}
MOTION = MotionSpec(features={name: {"of": name, "over": 60} for name in FEATURES}, use_height=True)
OUTPUT = {"hysteresis": 0.1, "reliability": 0.9}
RIDGE = 0.005
HALF_LIVES = (5, 20, 60, 180, 600)


def read_flights(directory):
    """Return the tracks that have a label, grouped by source, with STATES as the order of the labels."""
    flights = read_examples(directory / "drone_flights.csv.gz", "control", "source", ["pattern", "simulated"])
    truth = np.array([*map(STATES.index, flights.states), -1])[flights.truth]
    return replace(flights, states=STATES, truth=truth).select_rows(np.isin(flights.track, flights.track[truth >= 0]))


def add_noise(flights, sigma, rng, correlation_seconds=0):
    """Add `sigma` metres of noise to each axis: white, or a Gauss-Markov process for readings at 1 Hz."""
    noise = rng.normal(0, sigma, (3, len(flights)))
    if correlation_seconds:
        decay = np.exp(-1 / correlation_seconds)
        noise = lfilter([np.sqrt(1 - decay**2)], [1, -decay], noise)
    axes = zip(("x", "y", "altitude"), noise, strict=True)
    return replace(flights, values={name: flights.values[name] + error for name, error in axes})


def encode_as_remote_id(flights):
    """Round to ASTM F3411's steps: 1e-7 degrees and 0.5 m. The track has `height` and no `altitude`."""
    values = {
        "lat": np.round(47 + flights.values["y"] / METRES_PER_DEGREE, 7),
        "lon": np.round(8 + flights.values["x"] / (METRES_PER_DEGREE * np.cos(np.radians(47))), 7),
        "height": np.round(flights.values["altitude"] * 2) / 2,
    }
    return replace(flights, values=values)


def compute_velocity(flights, rng):
    """Return speed and course in Remote ID's steps, from central differences with 0.1 m/s of noise on each axis."""
    east, north = (
        np.concatenate([np.gradient(flights.values[name][rows], flights.t[rows]) for rows in split_tracks(flights)])
        + rng.normal(0, 0.1, len(flights))
        for name in "xy"
    )
    return {"speed": np.round(np.hypot(east, north) * 4) / 4, "course": np.round(np.degrees(np.arctan2(east, north)))}


def split_tracks(flights):
    return np.split(np.arange(len(flights)), np.flatnonzero(np.diff(flights.track)) + 1)


def degrade_flights(flights):
    """Return copies of `flights` with simulated sensor faults, by name."""
    rng = np.random.default_rng(1)
    noisy = {sigma: add_noise(flights, sigma, rng) for sigma in (0.5, 1, 2, 3, 5, 8)}
    return {
        "Remote ID's rounding, height only": encode_as_remote_id(flights),
        "no altitude": replace(flights, values={name: flights.values[name] for name in "xy"}),
        "30% of readings dropped": flights.select_rows(rng.random(len(flights)) >= 0.3),
        "a reading every 3 s": flights.select_rows(flights.t % 3 == 0),
        "first 30 s not seen": flights.select_rows(flights.t >= 30),
        "timestamps off by up to 0.2 s": replace(flights, t=flights.t + rng.uniform(-0.2, 0.2, len(flights))),
        "2 m drift, correlated over 60 s": add_noise(flights, 2, rng, 60),
        **{f"{sigma} m white noise": copy for sigma, copy in noisy.items()},
        "2 m white noise, speed and course reported": replace(
            flights, values=noisy[2].values | compute_velocity(flights, rng)
        ),
    }


def compute_columns(flights):
    return pd.DataFrame(compute_input_columns(flights, MOTION, np.flatnonzero(flights.truth >= 0)))


def compute_weights(flights):
    """Weight the labelled rows so that both labels count equally, and a source by the square root of its rows."""
    truth = flights.truth[flights.truth >= 0]
    weights = compute_balanced_weights(truth, flights.group[flights.truth >= 0])
    return weights / np.bincount(truth, weights)[truth] / len(STATES)


def fit_coefficients(design, truth, weights):
    """Ridge logistic regression. The last coefficient is the intercept; the others have their feature's sign."""

    def compute_loss(coefficients):
        logits = design @ coefficients
        loss = weights @ (np.logaddexp(0, logits) - truth * logits) + RIDGE / 2 * coefficients @ coefficients
        return loss, design.T @ (weights * (expit(logits) - truth)) + RIDGE * coefficients

    bounds = [(0, None) if feature.indicates == "automatic" else (None, 0) for feature in FEATURES.values()]
    return minimize(compute_loss, np.zeros(design.shape[1]), jac=True, bounds=[*bounds, (None, None)]).x


def fit_shipped_sections(flights):
    """Fit `uav`'s node `handling`: log odds that are linear in each fraction, tabulated at each level's mean."""
    features, weights = compute_columns(flights), compute_weights(flights)
    # A missing input contributes no evidence, which equals a value at the mean.
    centred = features - features.mul(weights, axis=0).sum() / (weights @ features.notna())
    *slopes, intercept = fit_coefficients(
        centred.fillna(0).assign(intercept=1.0).to_numpy(), flights.truth[flights.truth >= 0], weights
    )
    inputs, tables = {}, []
    for (name, feature), slope in zip(FEATURES.items(), slopes, strict=True):
        levels = pd.cut(features[name], [-np.inf, *feature.cuts, np.inf], labels=LEVELS)
        log_odds = slope * centred[name].groupby(levels, observed=False).mean() + intercept / len(FEATURES)
        rows = {level: np.exp(np.minimum([-odds, odds], 0)).round(2).tolist() for level, odds in log_odds.items()}
        tables.append({"parents": [name], "plausibility": rows})
        grades = {"cuts": list(feature.cuts), "en": 0.01}
        inputs[name] = {"description": feature.description, "states": LEVELS, "grades": grades}
    control = {"states": STATES, "tables": [{"parents": ["handling"], "rows": {state: state for state in STATES}}]}
    return {
        "outputs": {"control": OUTPUT},
        "motion": MOTION.model_dump(exclude_defaults=True),
        "inputs": inputs,
        "evidence": {"handling": {"states": STATES, "tables": tables}, "control": control},
    }


def create_predictor(text):
    model = parse_model(text)
    return lambda flights: predict_beliefs(flights, model)[0].verdict[flights.truth >= 0]


def train_shipped(flights):
    header = {"format": FORMAT_VERSION, "name": "control", "ageing": {"fresh": 3, "stale": 12}}
    return create_predictor(format_model_yaml(header | fit_shipped_sections(flights)))


def train_fit(flights):
    return create_predictor(fit_model(flights, Settings()).text)


def compute_baseline_features(flights):
    """Speed, acceleration, turning, hovering and steadiness, with their statistics over HALF_LIVES."""
    table = pd.DataFrame({"t": flights.t, **flights.values})
    steps = table.groupby(flights.track).diff()
    speed, course = np.hypot(steps.x, steps.y) / steps.t, np.degrees(np.arctan2(steps.x, steps.y))
    acceleration = speed.groupby(flights.track).diff().abs() / steps.t
    turn_rate = ((course.groupby(flights.track).diff() + 180) % 360 - 180).abs() / steps.t
    current = pd.DataFrame(
        {
            "speed": speed,
            "acceleration": acceleration,
            "turn_rate": turn_rate.where(speed > 1),
            "hovering": (speed < 0.5).astype(float),
            "steady": ((speed > 1) & (acceleration < 0.3) & (turn_rate < 3)).astype(float),
        }
    )
    means = [current.groupby(flights.track).ewm(halflife=life).mean().droplevel(0) for life in HALF_LIVES]
    variations = [
        speed.groupby(flights.track).ewm(halflife=life).std().droplevel(0) / (mean.speed + 0.5)
        for life, mean in zip(HALF_LIVES, means, strict=True)
    ]
    return pd.concat([current, *means, *variations], axis=1, ignore_index=True).sort_index()[flights.truth >= 0]


def train_trees(flights, compute_features):
    features, truth, weights = compute_features(flights), flights.truth[flights.truth >= 0], compute_weights(flights)
    trees = HistGradientBoostingClassifier(max_depth=4, early_stopping=False, random_state=0)
    trees.fit(features, truth, sample_weight=weights * len(weights))
    return lambda test_flights: trees.predict(compute_features(test_flights))


METHODS = {
    "uav": train_shipped,
    "fit": train_fit,
    "trees": lambda flights: train_trees(flights, compute_baseline_features),
    "trees-same-features": lambda flights: train_trees(flights, compute_columns),
}


def predict_held_out(flights, predictors):
    """Return a table of the labelled rows, each with the verdict of the predictor that has not seen its source."""
    parts = []
    for group, predictor in predictors.items():
        source_flights = flights.select_rows(flights.group == group)
        rows = source_flights.select_rows(source_flights.truth >= 0)
        columns = {"source": flights.group_names[group], "t": rows.t, "truth": rows.truth}
        parts.append(pd.DataFrame(columns | {"verdict": predictor(source_flights)}))
    return pd.concat(parts).eval("correct = verdict == truth")


def summarise_results(results):
    recall = results.groupby("truth").correct.mean()
    by_source = results.groupby(["truth", "source"]).correct.mean()
    return {
        "balanced accuracy": recall.mean(),
        **{f"recall, {state}": recall[index] for index, state in enumerate(STATES)},
        "null verdicts": (results.verdict < 0).mean(),
        "null verdicts from 10 s on": (results.verdict[results.t >= 10] < 0).mean(),
        "balanced accuracy, sources weighted equally": by_source.groupby("truth").mean().mean(),
        **{
            f"{source}, {STATES[truth]} ({len(rows):,})": rows.correct.mean()
            for (source, truth), rows in results.groupby(["source", "truth"])
        },
    }


def print_robustness(flights, predictors):
    measurements, rows = ["balanced accuracy", *(f"recall, {state}" for state in STATES), "null verdicts"], []
    for name, copy in degrade_flights(flights).items():
        summary = summarise_results(predict_held_out(copy, predictors))
        rows.append([name, *(float(summary[measurement]) for measurement in measurements)])
    print_table(["uav, simulated faults", *measurements], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="the directory of drone_flights.csv.gz")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--print-model", action="store_true", help="print uav's sections, fitted to all flights")
    args = parser.parse_args()
    flights = read_flights(args.directory)
    if args.print_model:
        print(format_model_yaml(fit_shipped_sections(flights)), end="")
        return
    predictors = {
        name: {group: METHODS[name](flights.select_rows(flights.group != group)) for group in np.unique(flights.group)}
        for name in args.methods
    }
    summaries = [summarise_results(predict_held_out(flights, folds)) for folds in predictors.values()]
    print_table(["held out", *predictors], [[row, *(float(by[row]) for by in summaries)] for row in summaries[0]])
    if "uav" in predictors:
        print_robustness(flights, predictors["uav"])


if __name__ == "__main__":
    main()
