"""Indicator weights: subjective (IAHP, Eq 9-13), objective (entropy, Eq 14-21), and their combination (Eq 22-26)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from streamer.errors import InputError
from streamer.maths.array_types import Floats

EntropyForm = Literal["classic", "improved"]
CombinationForm = Literal["classic", "paper"]

MAX_CONSISTENCY_RATIO = 0.1
"""Saaty's limit on the consistency ratio."""

# The mean consistency index of random judgements, from order 3 (Saaty).
_RANDOM_INDEX = (0.52, 0.89, 1.11, 1.25, 1.35, 1.40, 1.45, 1.49, 1.52, 1.54, 1.56, 1.58, 1.59)


@dataclass(frozen=True)
class JudgementResult:
    weights: Floats
    eigenvalue: float
    consistency_ratio: float
    worst: tuple[int, int]
    """The (row, column) of the judgement that deviates most from the ratio of its two weights."""


@dataclass(frozen=True)
class CombinationResult:
    weights: Floats
    alpha: Floats
    """The coefficients of the subjective and the objective weights."""


def judgement_weights(matrix: ArrayLike) -> JudgementResult:
    """Apply IAHP to a reciprocal `matrix`. Eq 10-13 reduce to the rows' geometric means, at any consistency.

    >>> judgement_weights([[1, 3], [1 / 3, 1]]).weights.round(2).tolist()
    [0.75, 0.25]
    """
    judgements = np.asarray(matrix, dtype=float)
    size = len(judgements)
    if judgements.shape != (size, size) or not (np.isfinite(judgements) & (judgements > 0)).all():
        raise InputError(f"matrix (shape {judgements.shape}) must be square, with finite judgements above 0")
    logs = np.log(judgements)
    log_means = logs.mean(axis=1)
    eigenvalue = float(np.linalg.eigvals(judgements).real.max())
    ratio = max(eigenvalue - size, 0) / (size - 1) / _get_random_index(size) if size > 2 else 0.0
    row, column = divmod(int(np.abs(np.triu(logs - (log_means[:, None] - log_means))).round(9).argmax()), size)
    return JudgementResult(_normalize(np.exp(log_means)), eigenvalue, ratio, (row, column))


def _get_random_index(size: int) -> float:
    if size - 3 < len(_RANDOM_INDEX):
        return _RANDOM_INDEX[size - 3]
    # Alonso and Lamata's linear fit to the mean eigenvalues of random matrices.
    return (2.7699 * size - 4.3513 - size) / (size - 1)


def entropy_weights(scores: ArrayLike, form: EntropyForm = "classic", shift: float | None = None) -> Floats:
    """Weight the columns of `scores`, (samples, indicators), by their dispersion. NaN is a missing score.

    `classic` is Eq 20 on the raw scores. `improved` is Eq 21 on z-scores plus `shift`, which defaults to 3, or to the
    smallest larger integer that makes all of them non-negative.
    """
    values = np.asarray(scores, dtype=float)
    if values.ndim != 2 or not values.size or np.isfinite(values).sum(axis=0).min() < 2:
        raise InputError("entropy weights need at least two scores in every column")
    varies = np.nanmax(values, axis=0) > np.nanmin(values, axis=0)
    if form == "classic":
        if np.nanmin(values) < 0:
            raise InputError("classic entropy weights need scores of 0 or more; use the improved form")
        return _normalize(np.maximum(1 - _compute_entropies(values, varies), 0))
    z_scores = (values - np.nanmean(values, axis=0)) / np.where(varies, np.nanstd(values, axis=0), np.inf)
    min_shift = -float(np.nanmin(z_scores))
    if shift is not None and not min_shift <= shift < math.inf:
        raise InputError(f"shift {shift:g} gives negative scores; use at least {math.ceil(min_shift * 100) / 100}")
    entropy = _compute_entropies(z_scores + (max(3, math.ceil(min_shift)) if shift is None else shift), varies)
    return _normalize(entropy.sum() + 1 - 2 * entropy)


def _compute_entropies(values: Floats, varies: ArrayLike) -> Floats:
    """Compute Eq 18-19. The result is exactly 1 for a constant column, so that rounding error gives it no weight."""
    proportions = values / np.where(varies, np.nansum(values, axis=0), 1)
    entropy = -np.nansum(proportions * np.log(np.where(proportions > 0, proportions, 1)), axis=0)
    return np.where(varies, entropy / np.log(np.isfinite(values).sum(axis=0)), 1)


def combine_weights(
    subjective: ArrayLike, objective: ArrayLike, form: CombinationForm = "classic"
) -> CombinationResult:
    """Combine two weight vectors by game theory. `classic` solves Eq 23 with alpha >= 0, and `paper` is Eq 26."""
    weight_vectors = np.array([subjective, objective], dtype=float)
    if not (np.isfinite(weight_vectors).all() and (weight_vectors >= 0).all() and weight_vectors.any(axis=1).all()):
        raise InputError("weights must be numbers of 0 or more, and not all 0")
    # Weights that sum to 1 within rounding are used unchanged. Others, such as percentages, are normalized.
    totals = weight_vectors.sum(axis=1, keepdims=True)
    weight_vectors /= np.where(np.abs(totals - 1) < 1e-3, 1, totals)
    gram = weight_vectors @ weight_vectors.T
    alpha = gram.sum(axis=0) if form == "paper" else np.linalg.lstsq(gram, gram.diagonal(), rcond=1e-12)[0]
    alpha = _normalize(np.maximum(alpha, 0))
    return CombinationResult(_normalize(alpha @ weight_vectors), alpha)


def _normalize(values: Floats) -> Floats:
    total = float(values.sum())
    return values / total if total > 0 else np.full(len(values), 1 / len(values))
