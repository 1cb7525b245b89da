"""Group-wise cross-validation splits."""

import numpy as np

from streamer.maths.array_types import Ints


def assign_grouped_folds(truth: Ints, group: Ints, fold_count: int, rng: np.random.Generator) -> Ints:
    """Return each row's fold index, by stratified group k-fold.

    Groups are shuffled, sorted by their most frequent state and assigned round-robin.
    """
    group_ids, group = np.unique(group, return_inverse=True)
    state_counts = np.zeros((len(group_ids), truth.max() + 1), np.intp)
    np.add.at(state_counts, (group[truth >= 0], truth[truth >= 0]), 1)
    order = np.lexsort((rng.random(len(group_ids)), state_counts.argmax(axis=1)))
    return (np.argsort(order) % fold_count)[group]


def find_single_group_states(truth: Ints, group: Ints) -> Ints:
    """Return the states that occur in only one group, which no group-wise split can test."""
    labelled = truth >= 0
    return np.flatnonzero(np.bincount(np.unique([truth[labelled], group[labelled]], axis=1)[0]) == 1)


def split_single_group_states(truth: Ints, group: Ints, part_count: int) -> Ints:
    """Return new group indices in which the rows of each single-group state form `part_count` contiguous groups."""
    group = group.copy()
    for state in find_single_group_states(truth, group):
        rows = np.flatnonzero(truth == state)
        group[rows] = group.max() + 1 + np.arange(len(rows)) * part_count // len(rows)
    return group
