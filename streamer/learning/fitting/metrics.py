"""Computes accuracy, calibration and stability metrics of a series of beliefs, over the labelled rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from streamer.learning.fitting.dataset import Examples
from streamer.maths.array_types import Bools, Floats, Ints
from streamer.model.result import NO_VERDICT

CONFIDENCE_THRESHOLD = 0.9
_BIN_COUNT = 10
_MIN_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Beliefs:
    """Predictions, with a row for each example. The states are a prefix of the examples' states."""

    probability: Floats
    verdict: Ints
    ignorance: Floats

    def select_rows(self, rows: Ints | Bools) -> "Beliefs":
        return Beliefs(self.probability[rows], self.verdict[rows], self.ignorance[rows])


@dataclass(frozen=True)
class CalibrationBin:
    """The readings whose top probability is from `low` to `high`."""

    low: float
    high: float
    rows: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class GroupScore:
    group: str
    rows: int
    accuracy: float
    answered: float


@dataclass(frozen=True)
class Score:
    """Accuracy, recall and confusion are of the published verdict: null is never correct. None means not applicable."""

    label: str
    states: list[str]
    unknown_states: list[str]
    """Labels that the model lacks. They come last in `states`, and count in neither log loss nor Brier score."""
    rows: int
    accuracy: float
    balanced_accuracy: float
    recall: dict[str, float]
    confusion: list[list[int]]
    """A row for each true state, and a column for each verdict."""
    null_counts: list[int]
    """For each true state, the readings without a verdict, which `confusion` omits."""
    wrong: float
    """The fraction of readings whose verdict is another state. With `accuracy`, it sums to `answered`."""
    top_accuracy: float
    """The accuracy of the most probable state of every reading, with or without a verdict."""
    top_balanced_accuracy: float
    log_loss: float | None
    brier: float | None
    calibration: list[CalibrationBin]
    calibration_error: float
    confident: float
    """The fraction of readings with a top probability above 0.9."""
    confident_wrong: float | None
    answered: float
    """The fraction of readings with a verdict."""
    answered_accuracy: float | None
    ignorance: float
    verdict_changes: int | None = None
    """Changes after a track's first verdict, also to and from none."""
    true_changes: int | None = None
    time_to_right_verdict: float | None = None
    """Median seconds from an episode's start to its first correct verdict, over the episodes that have one."""
    episodes_right: float | None = None
    """The fraction of episodes with a correct verdict."""
    groups: list[GroupScore] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def compute_log_losses(probability: Floats, truth: Ints) -> Floats:
    """Return -log p(true state) for each row. `probability` has shape (rows, states)."""
    return _to_log_losses(probability[np.arange(len(truth)), truth])


def _to_log_losses(true_probability: Floats) -> Floats:
    return -np.log(np.maximum(true_probability, _MIN_PROBABILITY))


def compute_recalls(predicted: Ints, truth: Ints) -> dict[int, float]:
    """Return the recall of each state that occurs in `truth`. NO_VERDICT counts as wrong."""
    return {int(state): float(np.mean(predicted[truth == state] == state)) for state in np.unique(truth)}


def compute_balanced_accuracy(predicted: Ints, truth: Ints) -> float:
    """Return the mean of the recalls."""
    return float(np.mean(list(compute_recalls(predicted, truth).values())))


def count_verdict_changes(verdict: Ints, track: Ints) -> int:
    """Count the changes of `verdict` after each track's first verdict. Rows must be sorted by `track`."""
    rows = np.arange(len(track))
    has_had_verdict = np.maximum.accumulate(np.where(verdict != NO_VERDICT, rows, -1)) >= np.searchsorted(track, track)
    return int(((np.diff(verdict) != 0) & (np.diff(track) == 0) & has_had_verdict[:-1]).sum())


def compute_score(examples: Examples, beliefs: Beliefs) -> Score:
    """Compute all metrics of `beliefs` against the labels of `examples`."""
    labelled = examples.truth >= 0
    if not labelled.all():
        examples, beliefs = replace(examples, values={}, ages={}).select_rows(labelled), beliefs.select_rows(labelled)
    truth, states, probability = examples.truth, examples.states, beliefs.probability
    verdict, top_state, confidence = beliefs.verdict, probability.argmax(axis=1), probability.max(axis=1)
    is_correct, is_top_correct = verdict == truth, top_state == truth
    answered, confident = verdict != NO_VERDICT, confidence > CONFIDENCE_THRESHOLD
    confusion = np.bincount((truth * len(states) + verdict)[answered], minlength=len(states) ** 2)
    is_known_state = truth < probability.shape[1]
    true_probability = probability[is_known_state, truth[is_known_state]]
    squared_errors = np.einsum("ij,ij->i", probability, probability)[is_known_state] - 2 * true_probability + 1
    bins = [
        CalibrationBin(index / _BIN_COUNT, (index + 1) / _BIN_COUNT, row_count, mean, accuracy)
        for index, row_count, mean, accuracy in _compute_group_means(
            np.ceil(confidence * _BIN_COUNT).clip(1, _BIN_COUNT).astype(np.intp) - 1, confidence, is_top_correct
        )
    ]
    groups = _compute_group_means(examples.group, is_correct, answered)
    score = Score(
        label=examples.label,
        states=states,
        unknown_states=states[probability.shape[1] :],
        rows=len(truth),
        accuracy=float(is_correct.mean()),
        balanced_accuracy=compute_balanced_accuracy(verdict, truth),
        recall={states[state]: recall for state, recall in compute_recalls(verdict, truth).items()},
        confusion=confusion.reshape(len(states), -1).tolist(),
        null_counts=np.bincount(truth[~answered], minlength=len(states)).tolist(),
        wrong=float((answered & ~is_correct).mean()),
        top_accuracy=float(is_top_correct.mean()),
        top_balanced_accuracy=compute_balanced_accuracy(top_state, truth),
        log_loss=_mean_or_none(_to_log_losses(true_probability)),
        brier=_mean_or_none(squared_errors),
        calibration=bins,
        calibration_error=sum(part.rows * abs(part.confidence - part.accuracy) for part in bins) / len(truth),
        confident=float(confident.mean()),
        confident_wrong=_mean_or_none(~is_top_correct[confident]),
        answered=float(answered.mean()),
        answered_accuracy=_mean_or_none(is_correct[answered]),
        ignorance=float(beliefs.ignorance.mean()),
        groups=[GroupScore(examples.group_names[part[0]], *part[1:]) for part in groups if len(groups) < len(truth)],
        notes=examples.notes,
    )
    if examples.t is None:
        return score
    episode, correct_rows = examples.compute_episode_indices(), np.flatnonzero(is_correct)
    reached, first = np.unique(episode[correct_rows], return_index=True)
    delays = examples.t[correct_rows[first]] - examples.t[np.searchsorted(episode, reached)]
    return replace(
        score,
        verdict_changes=count_verdict_changes(verdict, examples.track),
        true_changes=count_verdict_changes(truth, examples.track),
        time_to_right_verdict=float(np.median(delays)) if len(delays) else None,
        episodes_right=len(reached) / (int(episode[-1]) + 1),
    )


def _mean_or_none(values: Floats | Bools) -> float | None:
    return float(values.mean()) if len(values) else None


def _compute_group_means(
    key: Ints, first: Floats | Bools, second: Floats | Bools
) -> list[tuple[int, int, float, float]]:
    """Return (key, row count, mean of `first`, mean of `second`) for each distinct value of `key`."""
    keys = np.flatnonzero(row_counts := np.bincount(key))
    row_counts = row_counts[keys]
    means = [(np.bincount(key, column)[keys] / row_counts).tolist() for column in (first, second)]
    return list(zip(keys.tolist(), row_counts.tolist(), *means, strict=True))
