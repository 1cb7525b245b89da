"""Fits one plausibility table per input, jointly, by multinomial logistic regression.

Dempster's rule multiplies the tables' plausibilities, so their logarithms add, and minimizing the log loss is a convex
problem. Tables estimated separately would count correlated inputs twice. A Gaussian prior smooths the rows of adjacent
clouds, and shrinks rows with little data towards ignorance.

Selecting inputs on the labels overfits a few dozen tracks. So all candidates are fitted first, and the inputs that best
reproduce the full model's beliefs are retained (distillation).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.errors import create_missing_extra_error
from streamer.learning.fitting.discretization import Partition
from streamer.maths.array_types import Bools, Floats, Ints

try:
    from scipy.optimize import minimize
except ImportError:
    raise create_missing_extra_error("fitting", "fit") from None


class Prior(NamedTuple):
    cloud_count: int
    length_scale: float
    """The length scale of the squared-exponential kernel over an input's clouds, as a fraction of their range."""
    relevance_exponent: float
    """An input's prior standard deviation is proportional to its MIC with the label, raised to this power."""


TRACK_PRIORS = (Prior(5, 1.0, 0.0), Prior(10, 0.15, 1.0))
"""Smooth tables suit labels that hold for whole tracks, and so are few; detailed ones suit labels that change often."""
PLAIN_PRIORS = (Prior(12, 0.25, 0.5),)


@dataclass(frozen=True)
class Tables:
    rows: dict[str, Floats]
    """For each input: log plausibilities, (its states, the label's states)."""

    def compute_scores(self, partitions: Mapping[str, Partition], rows: Bools) -> Floats:
        """Sum the tables' log plausibilities at `rows` of the data. Shape: (selected rows, label states)."""
        return reduce(
            np.add, [_append_missing_row(table)[partitions[name].codes[rows]] for name, table in self.rows.items()]
        )


def softmax(scores: Floats) -> Floats:
    """Return exp(scores), normalized over axis 1."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _append_missing_row(table: Floats) -> Floats:
    return np.concatenate((table, np.zeros((1, table.shape[1]))))


class JointFit:
    """The design matrix, in the basis in which the Gaussian prior is a ridge penalty."""

    def __init__(
        self,
        partitions: Mapping[str, Partition],
        relevance: Mapping[str, float],
        transfer: Mapping[str, float],
        prior: Prior,
    ) -> None:
        """Each input's `transfer` weight scales its prior standard deviation, and its gain in the selection."""
        self._transfer = transfer
        self.partitions = {name: part for name, part in partitions.items() if len(part.states) > 1}
        self._bases = {name: _compute_prior_basis(part, prior.length_scale) for name, part in self.partitions.items()}
        self._prior_scales = {
            name: max(relevance[name], 0.01) ** prior.relevance_exponent * self._transfer[name]
            for name in self.partitions
        }
        ends = np.cumsum([basis.shape[1] for basis in self._bases.values()])
        self._columns = dict(zip(self._bases, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        self._design = np.concatenate(
            [
                _append_missing_row(self._bases[name]).astype(np.float32)[part.codes]
                for name, part in self.partitions.items()
            ],
            1,
        )

    def fit_tables(
        self, rows: Bools, targets: Floats, weights: Floats, offset: Floats, ridge: float, max_inputs: int
    ) -> Tables:
        """Fit tables over at most `max_inputs` inputs to `rows`. `offset` is the log plausibility of other evidence."""
        design, offset = self._design[rows], offset[rows]
        weights = weights[rows] / weights[rows].sum()
        tables = self._minimize_loss(list(self.partitions), design, targets[rows], weights, offset, ridge)
        if len(tables.rows) <= max_inputs:
            return tables
        scores = tables.compute_scores(self.partitions, rows)
        selected = self._select_inputs(design, scores, weights, max_inputs)
        design = design[:, np.concatenate([self._columns[name] for name in selected])]
        return self._minimize_loss(selected, design, softmax(scores + offset), weights, offset, ridge / 2)

    def _minimize_loss(
        self,
        names: list[str],
        design: NDArray[np.float32],
        targets: Floats,
        weights: Floats,
        offset: Floats,
        ridge: float,
    ) -> Tables:
        prior_scales = np.array([self._prior_scales[name] for name in names])
        widths = [len(self._columns[name]) for name in names]
        scale = np.repeat(prior_scales / np.linalg.norm(prior_scales), widths)[:, None]
        # The batch axis goes last here, where sums over a few states are fastest.
        targets, offset = np.ascontiguousarray(targets.T), np.ascontiguousarray(offset.T)

        def compute_loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
            coefficients = flat.reshape(-1, len(targets))
            scores = offset + (design @ (coefficients[1:] * scale).astype(np.float32)).T + coefficients[0, :, None]
            scores -= scores.max(axis=0)
            odds = np.exp(scores)
            total = odds.sum(axis=0)
            error = (odds / total - targets) * weights
            gradient = np.concatenate((error.sum(axis=1)[None], (error.astype(np.float32) @ design).T * scale))
            value = weights @ (np.log(total) - (targets * scores).sum(axis=0)) + ridge / 2 * flat @ flat
            return value, gradient.ravel() + ridge * flat

        start = np.zeros((len(scale) + 1) * len(targets))
        solution = minimize(
            compute_loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 80, "ftol": 1e-5}
        )
        coefficients = solution.x.reshape(-1, len(targets))
        parts = np.split(coefficients[1:] * scale, np.cumsum(widths)[:-1])
        # The intercept is divided among the tables, so that missing evidence also removes its part of the base rates.
        return Tables(
            {
                name: self._bases[name] @ part + coefficients[0] / len(names)
                for name, part in zip(names, parts, strict=True)
            }
        )

    def _select_inputs(
        self, design: NDArray[np.float32], scores: Floats, weights: Floats, max_inputs: int
    ) -> list[str]:
        """Select `max_inputs` inputs by forward least-squares regression on the full model's `scores`."""
        sqrt_weights = np.sqrt(weights, dtype=np.float32)[:, None]
        centred = (design - weights.astype(np.float32) @ design) * sqrt_weights
        gram = (centred.T @ centred).astype(float) + 0.01 * np.eye(design.shape[1])
        residual_covariance = (centred.T @ (scores * sqrt_weights).astype(np.float32)).astype(float)
        candidates, selected = dict(self._columns), []
        for _ in range(max_inputs):
            gains = {
                name: (
                    residual_covariance[indices]
                    * np.linalg.solve(gram[np.ix_(indices, indices)], residual_covariance[indices])
                ).sum()
                for name, indices in candidates.items()
            }
            selected.append(max(gains, key=lambda name: gains[name] * self._transfer[name]))
            indices = candidates.pop(selected[-1])
            projection = np.linalg.solve(gram[np.ix_(indices, indices)], gram[indices]).T
            residual_covariance -= projection @ residual_covariance[indices]
            gram -= projection @ gram[indices]
        return selected


def _compute_prior_basis(partition: Partition, length_scale: float) -> Floats:
    """Return a square root of the prior covariance of a table's rows, truncated. Shape: (states, directions)."""
    state_count = len(partition.states)
    positions = np.linspace(0, 1, state_count)
    covariance = (
        np.exp(-((positions[:, None] - positions) ** 2) / (2 * length_scale**2))
        if partition.ordered
        else np.eye(state_count)
    )
    centering = np.eye(state_count) - 1 / state_count
    variances, directions = np.linalg.eigh(centering @ covariance @ centering)
    is_significant = variances > variances[-1] / 500
    return np.asarray(
        directions[:, is_significant] * np.sqrt(variances[is_significant] * state_count / variances.sum())
    )


def compute_balanced_weights(truth: Ints, group: Ints) -> Floats:
    """Return row weights that sum to 1, midway on a log scale between uniform and balanced by state and group."""
    _, cell, sizes = np.unique(group * (truth.max() + 1) + truth, return_inverse=True, return_counts=True)
    weights = sizes[cell] ** -0.5
    weights *= np.sqrt(np.bincount(truth))[truth] / np.bincount(truth, weights)[truth]
    return np.asarray(weights / weights.sum())
