"""Measures how well an input's relation to the label generalizes to held-out groups.

An input that identifies the group, such as the altitude at which one site flies, predicts the label in the training
data and fails on a new group. Leave-one-group-out cross-validation of a one-input classifier separates the two cases.
"""

import numpy as np

from streamer.maths.array_types import Floats, Ints

_SMOOTHING = 0.02
"""The probability mass that is spread evenly over an input's states, so that an unseen state predicts nothing."""
_FULL_WEIGHT_RATIO = 0.5
"""Sampling error alone lowers the held-out skill, so an input that retains this fraction is not penalised."""
_MIN_WEIGHT = 0.05


def compute_transfer_weight(codes: Ints, truth: Ints, group: Ints, weights: Floats) -> float:
    """Return an input's weight in [_MIN_WEIGHT, 1], which is proportional to its transfer ratio between the limits."""
    return min(max(compute_transfer_ratio(codes, truth, group, weights) / _FULL_WEIGHT_RATIO, _MIN_WEIGHT), 1.0)


def compute_transfer_ratio(codes: Ints, truth: Ints, group: Ints, weights: Floats) -> float:
    """Return the held-out skill of one input over its in-sample skill, clipped to [0, 1].

    Skill is the mean probability of the true label minus chance, with equal priors for the labels.

    Args:
        codes: The input's state in each row, or -1 where it has no value.
    """
    has_value = codes >= 0
    if not has_value.any():
        return 0.0
    indices = [np.unique(column[has_value], return_inverse=True)[1] for column in (group, truth, codes)]
    counts = np.zeros([index.max() + 1 for index in indices])
    np.add.at(counts, tuple(indices), weights[has_value])
    totals = counts.sum(axis=0, keepdims=True)
    in_sample_skill = _compute_skill(totals, totals)
    if in_sample_skill < 1e-9:
        return 0.0
    return float(np.clip(_compute_skill(totals - counts, counts) / in_sample_skill, 0, 1))


def _compute_skill(train_counts: Floats, test_counts: Floats) -> float:
    """Both counts have the shape (folds, labels, input states)."""
    _, label_count, state_count = train_counts.shape
    likelihood = train_counts / np.maximum(train_counts.sum(axis=2, keepdims=True), 1e-12)
    likelihood = likelihood + (1 + _SMOOTHING - likelihood.sum(axis=2, keepdims=True)) / state_count
    posterior = likelihood / likelihood.sum(axis=1, keepdims=True)
    recall = (posterior * test_counts).sum(axis=(0, 2)) / test_counts.sum(axis=(0, 2))
    return float(recall.mean() - 1 / label_count)
