"""The evidence-network paper's experiments: `fit` against other methods, on simulated traffic.

    python -m benchmarks.paper_experiments [folds] [size] [noise]

Accuracy goes by the top probability. Splits keep each track on one side. `fit` learns an evidence network; the
Bayesian network (tree-augmented, pyAgrum), the SVM and the boosted trees get the inputs that it chose.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from pyagrum.skbn import createBNClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from benchmarks.accuracy import create_baselines, select_scored_rows
from simulators.scenarios import SCENARIOS
from simulators.systems import INDICATORS, WARNINGS
from simulators.traffic import records
from streamer.cli.options import print_table
from streamer.learning.fitting.dataset import read_examples
from streamer.learning.fitting.features import compute_input_columns
from streamer.learning.fitting.folds import assign_grouped_folds
from streamer.learning.fitting.pipeline import Settings, fit_model
from streamer.model.model import load_model, parse_model
from streamer.model.schema.motion import SiteSpec
from streamer.offline.evaluation import align_states, predict_beliefs
from streamer.readers.recordings import write_recording

SEEDS = range(101, 104)
FOLD_COUNT = 5
ROWS_PER_TRACK = 50
SIZES = (5, 10, 20, 40, 80, 160)
NOISE = (0, 0.1, 0.15, 0.2)
UAV = load_model("uav")


def simulate_examples(seed, tracks, seconds=300):
    with TemporaryDirectory() as directory:
        path = Path(directory, "run.jsonl")
        write_recording(path, records(SCENARIOS["mixed"], tracks=tracks, seconds=seconds, seed=seed))
        examples = align_states(read_examples(path, "intent", model=UAV), UAV)
    return replace(examples, values={k: v for k, v in examples.values.items() if k not in INDICATORS}, stage=None)


def add_noise(examples, level, rng):
    """Add normal noise of `level` standard deviations to each numeric field, and resample that fraction of warnings."""
    values = {}
    for name, column in examples.values.items():
        if name == "warning":
            resample_mask = column.astype(bool) & (rng.random(len(column)) < level)
            values[name] = np.where(resample_mask, rng.choice(WARNINGS, len(column)), column)
            continue
        noisy_column = column + rng.normal(0, level * np.nanstd(column), len(column))
        wraps, positive = name in ("azimuth", "course"), name in ("range", "speed", "altitude")
        values[name] = noisy_column % 360 if wraps else np.maximum(noisy_column, 0) if positive else noisy_column
    return replace(examples, values=values)


def create_bayesian_classifier():
    """Create a tree-augmented naive Bayes classifier with six quantile bins and Laplace smoothing."""
    network = createBNClassifier(learningMethod="TAN", prior="Smoothing", priorWeight=1, discretizationNbBins=6)
    return make_pipeline(SimpleImputer(), network)


def compare_methods(train, tests):
    """Return, by method, an array (test set, 2) of the accuracy and the mean probability of the true intent."""
    fitted = parse_model(fit_model(train, Settings(site=SiteSpec())).text)

    def extract_features(examples):
        columns = compute_input_columns(examples, fitted.spec.motion, select_scored_rows(examples, ROWS_PER_TRACK))
        columns["warning"] = (
            pd.Series(columns["warning"]).map(dict(zip(WARNINGS, range(3), strict=True))).to_numpy(float)
        )
        return np.column_stack([columns[name] for name in fitted.spec.inputs])

    x, y = extract_features(train), train.truth[select_scored_rows(train, ROWS_PER_TRACK)]
    class_indices, y = np.unique(y, return_inverse=True)
    baseline_models = {"Bayesian network": create_bayesian_classifier(), **create_baselines(tracked=False)}
    baseline_models = {name: baseline.fit(x, y) for name, baseline in baseline_models.items() if name != "naive Bayes"}
    results = {}
    for test in tests:
        rows, test_features = select_scored_rows(test, ROWS_PER_TRACK), extract_features(test)
        state_indices = [test.states.index(state) for state in fitted.states["intent"]]
        predictions = {"fit": (predict_beliefs(test, fitted)[0].probability[rows], state_indices)}
        predictions |= {
            name: (baseline.predict_proba(test_features), class_indices) for name, baseline in baseline_models.items()
        }
        for name, (probability, states) in predictions.items():
            is_true_state = test.truth[rows, None] == states
            is_correct = is_true_state[np.arange(len(rows)), probability.argmax(axis=1)]
            results.setdefault(name, []).append((is_correct.mean(), (probability * is_true_state).sum(axis=1).mean()))
    return {name: np.array(measurements) for name, measurements in results.items()}


def run_fold_experiment():
    examples = simulate_examples(SEEDS[0], 200)
    fold = assign_grouped_folds(examples.truth, examples.group, FOLD_COUNT, np.random.default_rng(0))
    runs = [
        compare_methods(examples.select_rows(fold != held_out), [examples.select_rows(fold == held_out)])
        for held_out in range(FOLD_COUNT)
    ]
    accuracy = {name: [run[name][0, 0] for run in runs] for name in runs[0]}
    rows = [
        [name, float(np.mean(accuracies)), f"{min(accuracies):.3f} to {max(accuracies):.3f}"]
        for name, accuracies in accuracy.items()
    ]
    print_table(["five folds", "accuracy", "by fold"], rows)


def run_size_experiment():
    test, pools = simulate_examples(SEEDS[0], 100), [simulate_examples(seed, max(SIZES)) for seed in SEEDS[1:]]
    rows = []
    for tracks in SIZES:
        runs = [compare_methods(pool.select_rows(pool.track < tracks), [test]) for pool in pools]
        rows.append([tracks, *(float(np.mean([run[name][0, 0] for run in runs])) for name in runs[0])])
    print_table(["training tracks", *runs[0]], rows)


def run_noise_experiment():
    test, rng = simulate_examples(SEEDS[0], 100), np.random.default_rng(0)
    results = compare_methods(simulate_examples(SEEDS[1], max(SIZES)), [add_noise(test, level, rng) for level in NOISE])
    for column, measurement in enumerate(("accuracy", "probability of the true intent")):
        rows = [
            [f"{level:.0%}", *(float(r[index, column]) for r in results.values())] for index, level in enumerate(NOISE)
        ]
        print_table([f"noise: {measurement}", *results], rows)


def main():
    experiments = {"folds": run_fold_experiment, "size": run_size_experiment, "noise": run_noise_experiment}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiments", nargs="*", default=list(experiments))
    for name in parser.parse_args().experiments:
        experiments[name]()


if __name__ == "__main__":
    main()
