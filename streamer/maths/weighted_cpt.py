"""Conditional probability tables from weights (Eq 8 of the weighted Bayesian network paper)."""

from collections.abc import Sequence

import numpy as np

from streamer.maths.array_types import Floats
from streamer.maths.belief_tables import check_table_size


def build_weighted_cpt(
    ranks: Floats, parent_ranks: Sequence[Floats], weights: Sequence[float], sharpness: float, squared: bool
) -> Floats:
    """Return P(state | parents), with shape (parent 1, ..., parent k, state_count).

    P is proportional to exp(-sharpness * Σ_i w_i d_i), where the weights w are normalised to sum to 1. d_i is the
    absolute difference of the state's and parent i's ranks or, if `squared`, the squared difference of the ranks scaled
    to a maximum of 1.
    """
    check_table_size([*map(len, parent_ranks), len(ranks)])
    exponent = np.zeros(len(ranks))
    for parent, weight in zip(parent_ranks, weights, strict=True):
        if squared:
            distance = (parent[:, None] / parent.max() - ranks / ranks.max()) ** 2
        else:
            distance = np.abs(parent[:, None] - ranks)
        exponent = exponent[..., None, :] - sharpness * weight / sum(weights) * distance
    table: Floats = np.exp(exponent - exponent.max(axis=-1, keepdims=True))
    table /= table.sum(axis=-1, keepdims=True)
    return table
