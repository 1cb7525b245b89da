"""Derives an input's states from data: clouds at the quantiles of a numeric column, or the categories of a text one."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.learning.fitting.dataset import get_presence_mask
from streamer.learning.fitting.features import round_significant
from streamer.maths.array_types import Floats, Ints

_MAX_CATEGORIES = 24
# A reading between two clouds supports their union, which is less informative, so boundaries must be narrow.
_BOUNDARY_WIDTH_FRACTION = 0.04
_STATE_NAMES_BY_COUNT = {
    1: "all",
    2: "low high",
    3: "low medium high",
    4: "very_low low high very_high",
    5: "very_low low medium high very_high",
}


@dataclass(frozen=True)
class Partition:
    states: list[str]
    codes: Ints
    """The state of each row of the data; -1 without a value."""
    ordered: bool
    input_spec: dict[str, Any]
    """The input's entry in the model file."""


def sanitize_state_names(labels: Iterable[str]) -> list[str]:
    """Convert `labels` to distinct state names that are valid in a table's row keys, with minimal changes."""
    names: dict[str, str] = {}
    for label in labels:
        name = re.sub(r"\s*[,|]\s*", "/", label)[:150]
        while name.casefold() in names or name.casefold() == "any":
            name += "_"
        names[name.casefold()] = name
    return list(names.values())


def discretize_column(column: NDArray[Any], weights: Floats, cloud_count: int) -> Partition:
    """Partition `column` into at most `cloud_count` clouds if it is numeric, or else into its categories."""
    return (
        _partition_numbers(column, weights, cloud_count) if column.dtype.kind == "f" else _partition_categories(column)
    )


def _partition_categories(column: NDArray[Any]) -> Partition:
    labels = [label for label, _ in Counter(column[get_presence_mask(column)].tolist()).most_common()]
    common = sorted(labels[:_MAX_CATEGORIES])
    states = sanitize_state_names([*common, "other"] if len(labels) > len(common) else common)
    codes = dict.fromkeys(labels, len(common)) | {label: index for index, label in enumerate(common)}
    aliases = {label: states[index] for label, index in codes.items() if label != states[index]}
    entry = {"states": states} | ({"aliases": aliases} if aliases else {})
    return Partition(states, np.array([codes.get(label, -1) for label in column]), False, entry)


def _partition_numbers(column: Floats, weights: Floats, cloud_count: int) -> Partition:
    """Build plateau clouds with cuts at weighted quantiles, midway between values. Both end clouds are open."""
    has_value = get_presence_mask(column)
    values, inverse = np.unique(_quantize_values(column[has_value]), return_inverse=True)
    if len(values) < 2:
        return Partition([], np.full(len(column), -1), True, {})
    cumulative_weights = np.cumsum(np.bincount(inverse, weights[has_value]))
    cut_indices = np.abs(
        cumulative_weights[:-1, None] / cumulative_weights[-1] - _compute_quantile_levels(cloud_count)
    ).argmin(axis=0)
    cut_indices = np.arange(len(values) - 1) if len(values) <= cloud_count else np.unique(cut_indices)
    cuts = (values[cut_indices] + values[cut_indices + 1]) / 2
    widths = np.diff([values[0], *cuts, values[-1]])
    rounding_tolerance = np.minimum(widths[:-1], widths[1:]) / 20
    # Rounding must not move a cut onto a frequent value.
    is_frequent = np.diff(cumulative_weights, prepend=0) > cumulative_weights[-1] / 200
    rounding_tolerance = np.where(
        is_frequent[cut_indices] | is_frequent[cut_indices + 1],
        np.minimum(rounding_tolerance, (cuts - values[cut_indices]) / 4),
        rounding_tolerance,
    )
    cuts = np.array(
        [
            round(cut, -int(np.floor(np.log10(step))))
            for cut, step in zip(cuts.tolist(), rounding_tolerance, strict=True)
        ]
    )

    states = (
        _STATE_NAMES_BY_COUNT[len(widths)].split()
        if len(widths) in _STATE_NAMES_BY_COUNT
        else [f"level_{index + 1}" for index in range(len(widths))]
    )
    clouds: dict[str, Any] = {}
    for index, state in enumerate(states):
        span = cuts[max(index - 1, 0) : index + 1].tolist()
        en = round_significant(_BOUNDARY_WIDTH_FRACTION * widths[max(index - 1, 0) : index + 2].min(), 2)
        end = {"open": "above" if index else "below"} if len(span) == 1 else {}
        clouds[state] = {"ex": span[0] if end else span, "en": en, **end}
    return Partition(states, np.where(has_value, np.searchsorted(cuts, column), -1), True, {"clouds": clouds})


def _quantize_values(values: Floats) -> Floats:
    """Merge values that differ only by rounding error, such as 0 and a decayed rate, so that no cut separates them."""
    if not len(values):
        return values
    spread = np.ptp(np.quantile(values, (0.01, 0.99))) or np.ptp(values)
    step = max(spread * 1e-6, abs(np.median(values)) * 1e-14, 1e-20)
    return np.asarray(np.rint(values / step) * step)


def _compute_quantile_levels(cloud_count: int) -> Floats:
    """Return the quantile level of each cut. The tails get narrower clouds, since rare values are most informative."""
    uniform_levels = np.arange(1, cloud_count) / cloud_count
    return np.asarray((uniform_levels + np.sin(uniform_levels * np.pi / 2) ** 2) / 2)
