"""Fitted models against naive Bayes, an SVM, boosted trees and MiniRocket, on the same grouped folds.

    python -m benchmarks.accuracy DATA_DIRECTORY [aircraft] [vessels] [novel] [tabular] [--seeds N] [--methods NAME...]

Streamer's figures are of the verdict that the engine publishes, on the model files that `fit` writes. A null verdict is
never correct, and is also reported separately. The scikit-learn baselines get all of `fit`'s candidate features.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.minirocket import build_causal_windows, predict_with_minirocket
from streamer.cli.options import print_table
from streamer.learning.fitting.dataset import read_examples
from streamer.learning.fitting.features import build_candidate_motion, compute_input_columns
from streamer.learning.fitting.folds import assign_grouped_folds
from streamer.learning.fitting.metrics import CONFIDENCE_THRESHOLD, Beliefs, compute_score
from streamer.learning.fitting.pipeline import Settings, fit_model
from streamer.model.model import parse_model
from streamer.offline.evaluation import predict_beliefs

FOLD_COUNT = 5
MISSING_FRACTION = 0.3
METHODS = "streamer", "naive Bayes", "SVM", "boosted trees", "MiniRocket"


class Dataset(NamedTuple):
    file: str = ""
    group: str | None = None
    max_rows: int | None = None
    """The readings of each track that are scored, and on which the baselines are trained."""
    min_speed: float = 0
    """The option of `fit` with which the shipped model is made."""
    window_offsets: np.ndarray | None = None
    """The seconds before a reading at which MiniRocket's window is sampled."""


TRACK_DATASETS = {
    "aircraft": Dataset("aircraft_mission", "platform", 150, 15, np.arange(96)[::-1] * 20.0),
    "vessels": Dataset("vessel_activity", window_offsets=np.arange(12)[::-1] * 60.0),
}
TABULAR_DATASETS = ("iris", "wine", "seeds", "breast_cancer", "ionosphere", "sonar")


def create_baselines(tracked):
    weight = "balanced" if tracked else None
    # Unshuffled folds are mostly whole tracks; shuffled readings would make the SVM's calibration overconfident.
    folds = StratifiedKFold(5) if tracked else StratifiedKFold(5, shuffle=True, random_state=0)
    svm = CalibratedClassifierCV(SVC(class_weight=weight), cv=folds, ensemble=False)
    return {
        "naive Bayes": make_pipeline(SimpleImputer(), StandardScaler(), GaussianNB()),
        "SVM": make_pipeline(SimpleImputer(), StandardScaler(), svm),
        "boosted trees": HistGradientBoostingClassifier(max_depth=4, class_weight=weight, early_stopping=False),
    }


def select_scored_rows(examples, max_rows):
    """Return the indices of up to `max_rows` evenly spaced readings of each track, or of all if it is None."""
    tracks = np.split(np.arange(len(examples)), np.flatnonzero(np.diff(examples.track)) + 1)
    return np.concatenate(
        [rows[np.linspace(0, len(rows) - 1, min(max_rows or len(rows), len(rows))).astype(int)] for rows in tracks]
    )


def predict_with_streamer(train, tests, dataset, seed):
    """Return the beliefs on each of `tests`, and the CPU seconds of the fit."""
    start_time = time.process_time()
    model = parse_model(fit_model(train, Settings(seed=seed, min_speed=dataset.min_speed)).text)
    seconds = time.process_time() - start_time
    beliefs = [
        predict_beliefs(test, model)[0].select_rows(select_scored_rows(test, dataset.max_rows)) for test in tests
    ]
    return beliefs, seconds


def predict_with_baseline(method, train, tests, dataset, seed):
    """Return the probabilities on each of `tests`."""
    tracked, rows = train.t is not None, select_scored_rows(train, dataset.max_rows)
    motion = build_candidate_motion(train, None)

    def extract_features(examples):
        scored_rows = select_scored_rows(examples, dataset.max_rows)
        if method == "MiniRocket":
            return build_causal_windows(examples, scored_rows, dataset.window_offsets)
        columns = compute_input_columns(examples, motion, scored_rows)
        return np.column_stack([columns[name] for name in (motion.features if tracked else columns)])

    x, y, test_features = extract_features(train), train.truth[rows], [extract_features(test) for test in tests]
    if method == "MiniRocket":
        return predict_with_minirocket(x, y, train.group[rows], test_features, seed)
    if method == "boosted trees" and tracked:
        with_missing = train.drop_random_values(MISSING_FRACTION, np.random.default_rng(seed))
        x, y = np.vstack((x, extract_features(with_missing))), np.tile(y, 2)
    return list(map(create_baselines(tracked)[method].fit(x, y).predict_proba, test_features))


def predict_with_methods(methods, train, tests, dataset, seed):
    """Fit each method on `train`. Return its beliefs on each of `tests`, and the CPU seconds of streamer's fit."""
    predictions, seconds = {}, np.nan
    for method in methods:
        if method == "streamer":
            predictions[method], seconds = predict_with_streamer(train, tests, dataset, seed)
        else:
            probabilities = predict_with_baseline(method, train, tests, dataset, seed)
            predictions[method] = [Beliefs(p, p.argmax(axis=1), np.zeros(len(p))) for p in probabilities]
    return predictions, seconds


def concatenate_beliefs(parts):
    return Beliefs(*(np.concatenate([getattr(part, name) for part in parts]) for name in Beliefs.__annotations__))


def cross_validate(examples, others, dataset, seed, methods):
    """Run grouped cross-validation, and return the results by method and the mean CPU seconds of a fit.

    A result is (score, score with missing values, beliefs on `others` from every fold's model).
    """
    rng = np.random.default_rng(seed)
    fold, with_missing = (
        assign_grouped_folds(examples.truth, examples.group, FOLD_COUNT, rng),
        examples.drop_random_values(MISSING_FRACTION, rng),
    )
    pooled, rows, seconds = defaultdict(list), [], []
    for held_out in range(FOLD_COUNT):
        test = np.flatnonzero(fold == held_out)
        tests = [examples.select_rows(test), with_missing.select_rows(test), *others]
        predictions, fit_seconds = predict_with_methods(
            methods, examples.select_rows(fold != held_out), tests, dataset, seed
        )
        rows.append(test[select_scored_rows(tests[0], dataset.max_rows)])
        seconds.append(fit_seconds)
        for name, beliefs in predictions.items():
            pooled[name].append(beliefs)
    rows = np.concatenate(rows)
    order = np.argsort(rows)
    scored, results = replace(examples.select_rows(rows[order]), notes=[]), {}
    for name, folds in pooled.items():
        complete, with_gaps, *rest = map(concatenate_beliefs, zip(*folds, strict=True))
        results[name] = (
            compute_score(scored, complete.select_rows(order)),
            compute_score(scored, with_gaps.select_rows(order)),
            rest,
        )
    return results, float(np.mean(seconds))


def summarize_results(method, complete, with_missing, others):
    """Return the measurements of one method on one draw of the folds, by name."""
    row = {
        "balanced accuracy of the verdict": complete.balanced_accuracy,
        "wrong verdicts": complete.wrong,
        "null verdicts": 1 - complete.answered,
        "balanced accuracy of the top probability": complete.top_balanced_accuracy,
        "balanced accuracy of the verdict, 30% missing": with_missing.balanced_accuracy,
        f"verdict changes (true: {complete.true_changes})": complete.verdict_changes,
    }
    for beliefs in others:
        row["unseen missions: null verdicts"] = np.mean(beliefs.verdict < 0)
    if method != "MiniRocket":  # its ridge scores are no probabilities
        row["log loss"] = complete.log_loss
        row["answers above .9"] = complete.confident
        row["wrong, of answers above .9"] = complete.confident_wrong or 0.0
        for beliefs in others:
            row["unseen missions: answers above .9"] = compute_confident_fraction(beliefs)
    if method == "streamer":
        row |= {"ignorance": complete.ignorance, "ignorance, 30% missing": with_missing.ignorance}
    return row


def compute_confident_fraction(beliefs):
    return float(np.mean(beliefs.probability.max(axis=1) > CONFIDENCE_THRESHOLD))


def evaluate_tracks(directory, name, seeds, methods):
    dataset = TRACK_DATASETS[name]
    examples = read_examples(directory / f"{dataset.file}.csv.gz", "label", dataset.group)
    unseen = [read_examples(directory / "aircraft_unseen.csv.gz", "label")] if name == "aircraft" else []
    measurements = defaultdict(lambda: defaultdict(list))
    for seed in seeds:
        results, seconds = cross_validate(examples, unseen, dataset, seed, methods)
        for method, result in results.items():
            for measurement, value in summarize_results(method, *result).items():
                measurements[measurement][method].append(value)
        measurements["CPU seconds to fit"]["streamer"].append(seconds)
    rows = [
        [measurement, *(float(np.mean(by_method[m])) if m in by_method else None for m in methods)]
        for measurement, by_method in measurements.items()
    ]
    by_draw = measurements["balanced accuracy of the verdict"]
    rows.insert(1, ["the same, by draw", *(" ".join(f"{value:.3f}" for value in by_draw[m]) for m in methods)])
    print_table([name, *methods], rows)


def evaluate_novel_classes(directory, methods):
    """Hold out each mission class from the fit, and print the fraction of confident answers on it (ideally 0)."""
    dataset = TRACK_DATASETS["aircraft"]
    examples, rows = read_examples(directory / f"{dataset.file}.csv.gz", "label", dataset.group), []
    for index, state in enumerate(examples.states):
        left_out = examples.truth == index
        train, test = examples.select_rows(~left_out), examples.select_rows(left_out)
        predictions, _ = predict_with_methods(methods, train, [test], dataset, 0)
        beliefs = [predictions[method][0] for method in methods]
        rows.append([state, *map(compute_confident_fraction, beliefs), float(np.mean(beliefs[0].verdict < 0))])
    mean = ["mean", *np.mean([row[1:] for row in rows], axis=0).tolist()]
    print_table(["left out: answers above .9", *methods, f"{methods[0]}: null verdicts"], [*rows, mean])


def evaluate_tabular(directory, seeds, methods):
    rows = []
    for name in TABULAR_DATASETS:
        examples = read_examples(directory / "tabular" / f"{name}.csv", "label")
        runs = [cross_validate(examples, [], Dataset(), seed, methods)[0] for seed in seeds]
        accuracies = [float(np.mean([run[method][0].accuracy for run in runs])) for method in methods]
        rows.append([name, *accuracies, float(np.mean([1 - run[methods[0]][0].answered for run in runs]))])
    mean = ["mean", *np.mean([row[1:] for row in rows], axis=0).tolist()]
    print_table(["accuracy of the verdict", *methods, f"{methods[0]}: null verdicts"], [*rows, mean])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("sets", nargs="*", default=[*TRACK_DATASETS, "novel", "tabular"])
    parser.add_argument("--seeds", type=int, default=2, help="how many times to draw the folds")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    args = parser.parse_args()
    probabilistic_methods = [method for method in args.methods if method != "MiniRocket"]
    for name in args.sets:
        if name in TRACK_DATASETS:
            evaluate_tracks(args.directory, name, range(args.seeds), args.methods)
        elif not probabilistic_methods:
            print(f"{name}: skipped, since MiniRocket needs tracks and gives no probabilities")
        elif name == "tabular":
            evaluate_tabular(args.directory, range(args.seeds), probabilistic_methods)
        else:
            evaluate_novel_classes(args.directory, probabilistic_methods)


if __name__ == "__main__":
    main()
