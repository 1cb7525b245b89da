"""Normal cloud models, which describe a concept by an expectation Ex, an entropy En and a hyper-entropy He."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from streamer.maths.array_types import Floats
from streamer.maths.jit import compiled

CURVE_CELL_COUNT = 2048
RATIO_STEP_COUNT = 1000
"""The resolution of the tabulated membership curves, in distance and in He / En. Their error is below 1e-4."""
MIN_MEMBERSHIP = 0.01
"""A reading whose highest membership is below this lies between the clouds."""


@dataclass(frozen=True)
class Cloud:
    """Membership is 1 from `low` to `high`. Both are Ex for a plain cloud; one is infinite for an open cloud."""

    low: float
    high: float
    en: float
    he: float = 0.0

    @property
    def entropy_ratio(self) -> float:
        """He / En, from 0 to 1, rounded to the nearest tabulated value."""
        return round(self.he / self.en * RATIO_STEP_COUNT) / RATIO_STEP_COUNT

    @property
    def cutoff_distance(self) -> float:
        """The distance from [low, high] beyond which the membership is 0."""
        return self.en * _compute_cutoff(self.entropy_ratio)


def generate_droplets(ex: float, en: float, he: float, count: int, seed: int = 0) -> tuple[Floats, Floats]:
    """Run the forward cloud generator (Eq 17 and 18). Return `count` values and their memberships.

    En' ~ N(En, He²), x ~ N(Ex, En'²), and the membership is exp(-(x - Ex)² / (2 En'²)).
    """
    generator = np.random.default_rng(seed)
    widths = np.abs(generator.normal(en, he, count))
    deviates = generator.standard_normal(count)
    return ex + widths * deviates, np.exp(-(deviates**2) / 2)


def estimate_cloud_parameters(values: ArrayLike) -> tuple[float, float, float]:
    """Run the backward cloud generator, and return (Ex, En, He).

    Ex = mean(x), En = sqrt(pi / 2) mean(|x - Ex|), and He = sqrt(max(var(x) - En², 0)).
    """
    sample = np.asarray(values, dtype=float)
    ex = float(sample.mean())
    en = math.sqrt(math.pi / 2) * float(np.abs(sample - ex).mean())
    variance = float(sample.var(ddof=1)) if sample.size > 1 else 0.0
    return ex, en, math.sqrt(max(variance - en**2, 0.0))


def _compute_cutoff(ratio: float) -> float:
    """Return the distance, in units of En, beyond which the membership is below 1e-8 and is treated as 0."""
    return 6.2 + 18 * ratio


# Shared by all models. The operating system allocates a curve's pages only when it is first written.
_CURVES = np.zeros((RATIO_STEP_COUNT + 1, CURVE_CELL_COUNT + 1, 2))


@cache
def _tabulate_curve(ratio: float) -> int:
    """Tabulate E[exp(-z² / (2 En'²))] for En' ~ N(1, ratio²) at uniform steps of z, by Gauss-Hermite quadrature.

    Return the curve's index in _CURVES, which has each cell's first value and its difference to the next.
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(48 if ratio else 1)
    z = np.linspace(0, _compute_cutoff(ratio), CURVE_CELL_COUNT + 1)[:, None]
    curve: Floats = np.exp(-(z**2) / (2 * (1 + ratio * nodes) ** 2 + 1e-300)) @ weights
    curve /= curve[0]
    curve[-1] = 0
    curve_index = round(ratio * RATIO_STEP_COUNT)
    _CURVES[curve_index] = np.column_stack((curve, np.diff(curve, append=0)))
    return curve_index


class MembershipEvaluator:
    """Evaluates the expected memberships of many clouds, each given as (cloud, input column, period, state code).

    An input with a period wraps around. A value of `min_state_code` or more encodes a category: its membership is 1 in
    the cloud with that state code, and 0 in all others.
    """

    def __init__(
        self, clouds: Sequence[tuple[Cloud, int, float | None, float]], min_state_code: float = math.inf
    ) -> None:
        self._min_state_code = min_state_code
        self._clouds = np.array(
            [
                (
                    column,
                    _tabulate_curve(cloud.entropy_ratio),
                    cloud.low,
                    cloud.high,
                    CURVE_CELL_COUNT / cloud.cutoff_distance,
                    period or 0,
                    state_code,
                )
                for cloud, column, period, state_code in clouds
            ],
            float,
        ).reshape(-1, 7)

    def fill_memberships(self, degrees: Floats, values: Floats) -> None:
        """Fill `degrees`, shape (cloud_count, n), from `values`, shape (input_count, n). NaN has membership 0."""
        _interpolate_memberships(self._clouds, _CURVES, self._min_state_code, values, degrees)


@compiled
def _interpolate_memberships(
    clouds: Floats, curves: Floats, min_state_code: float, values: Floats, degrees: Floats
) -> None:
    for cloud_index in range(len(clouds)):
        column, curve = np.uintp(clouds[cloud_index, 0]), np.uintp(clouds[cloud_index, 1])
        low, high, scale, period, state_code = (
            clouds[cloud_index, 2],
            clouds[cloud_index, 3],
            clouds[cloud_index, 4],
            clouds[cloud_index, 5],
            clouds[cloud_index, 6],
        )
        for i in range(values.shape[1]):
            value = x = values[column, i]
            if period:
                x -= period * np.rint((x - (low + high) / 2) / period)
            cell_position = max(low - x, x - high, 0.0) * scale
            cell_position = (
                cell_position if cell_position < CURVE_CELL_COUNT and value < min_state_code else CURVE_CELL_COUNT
            )
            cell = np.uint32(cell_position)
            degree = curves[curve, cell, 0] + curves[curve, cell, 1] * (cell_position - cell)
            degrees[cloud_index, i] = 1.0 if value == state_code else degree


def compute_memberships(clouds: Sequence[Cloud], values: ArrayLike, period: float | None = None) -> Floats:
    """Return the expected memberships, shape (cloud_count, n), of n values of one input."""
    row = np.array(values, float).reshape(1, -1)
    degrees = np.empty((len(clouds), row.size))
    MembershipEvaluator([(cloud, 0, period, math.nan) for cloud in clouds]).fill_memberships(degrees, row)
    return degrees


def find_breakpoints(clouds: Sequence[Cloud], period: float | None = None) -> Floats:
    """Return ascending values of one input, between which all memberships are linear and no two of them cross."""
    steps = np.linspace(0, 1, CURVE_CELL_COUNT + 1)
    values = np.concatenate(
        [
            edge
            for cloud in clouds
            for edge in (cloud.low - cloud.cutoff_distance * steps, cloud.high + cloud.cutoff_distance * steps)
        ]
    )
    values = values[np.isfinite(values)]
    if period:
        opposite = [(cloud.low + cloud.high + period) / 2 for cloud in clouds]
        values = np.append(np.concatenate((values, opposite, [0])) % period, period)
    values = np.unique(values)
    crossings = []
    for first, second in combinations(compute_memberships(clouds, values, period), 2):
        difference = first - second
        indices = np.flatnonzero(difference[:-1] * difference[1:] < 0)
        crossings.append(
            values[indices]
            + (values[indices + 1] - values[indices])
            * difference[indices]
            / (difference[indices] - difference[indices + 1])
        )
    return np.unique(np.concatenate([values, *crossings]))
