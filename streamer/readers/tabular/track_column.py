"""Classifies a `track` column of integers up to 360 as a course or as track identifiers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamer.engine.events import Frame
from streamer.maths.array_types import Floats

_MAX_TYPICAL_TRACK_ID = 30
"""Values up to this are usually track identifiers."""
_SHARP_TURN_DEGREES = 60
"""A median turn between consecutive readings that few vehicles reach."""
_EXACT_DEGREES, _CLOSE_DEGREES, _APPROXIMATE_DEGREES = 2, 10, 20
"""Thresholds on the difference between a course and the bearing between consecutive positions."""
_DISCONTINUITY_RATIO = 4


def is_course(frame: Frame) -> bool | None:
    """Return whether the column that `frame` has as `course` is a course, or None if the rows are inconclusive."""
    tracks, times = np.array(list(map(str, frame.track))), np.asarray(frame.t, float)
    order = np.lexsort((times, tracks))
    order = order[~np.isnan(np.asarray(frame.values["course"])[order])]
    values = {name: column[order] for name, column in frame.values.items() if isinstance(column, np.ndarray)}
    numbers = values.pop("course")
    is_same_track = tracks[order][1:] == tracks[order][:-1]
    changes = is_same_track & (np.diff(numbers) != 0)
    if 4 * (np.diff(times[order])[changes] == 0).sum() > changes.sum():  # simultaneous tracks
        return False
    turns = _wrap_degrees(np.diff(numbers))
    error = abs(_wrap_degrees(_compute_bearings(values) - numbers[1:] + turns / 2))
    median_error = _compute_median(error[is_same_track])
    if _is_increasing_id(numbers):
        return (
            False
            if numbers.max() <= _MAX_TYPICAL_TRACK_ID or median_error > _CLOSE_DEGREES
            else True
            if median_error <= _EXACT_DEGREES
            else None
        )
    if max(median_error, _compute_median(error[changes])) <= _APPROXIMATE_DEGREES:
        return True
    distinct_count = len(np.unique(numbers))  # a recurring course also takes the intermediate values
    max_turn = min(distinct_count, _SHARP_TURN_DEGREES) if len(numbers) > 2 * distinct_count else _SHARP_TURN_DEGREES
    if numbers.max() <= _MAX_TYPICAL_TRACK_ID or _compute_median(abs(turns[changes])) > max_turn:
        return False
    return (
        False
        if any(_has_discontinuities(column, numbers, changes) for column in (times[order], *values.values()))
        else None
    )


def _wrap_degrees(degrees: Floats) -> Floats:
    return (degrees + 180) % 360 - 180


def _compute_median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else np.inf


def _compute_bearings(values: Mapping[str, Floats]) -> Any:
    """Return the bearing in degrees from each row to the next; NaN where the position is unchanged."""
    if "lat" in values and "lon" in values:
        east, north = np.diff(values["lon"]) * np.cos(np.radians(values["lat"][1:])), np.diff(values["lat"])
    elif "x" in values and "y" in values:
        east, north = np.diff(values["x"]), np.diff(values["y"])
    else:
        return np.nan
    return np.where((east == 0) & (north == 0), np.nan, np.degrees(np.arctan2(east, north)))


def _is_increasing_id(numbers: Floats) -> bool:
    """Return whether new values appear in increasing order, either consecutively or with several rows each."""
    distinct, first_indices, row_counts = np.unique(numbers, return_index=True, return_counts=True)
    return bool((np.diff(first_indices) > 0).all() and ((np.diff(distinct) == 1).all() or np.median(row_counts) > 2))


def _has_discontinuities(column: Floats, numbers: Floats, changes: Any) -> bool:
    """Return whether `column` changes much more where `numbers` changes than between rows with equal `numbers`."""
    order = np.argsort(numbers, kind="stable")
    within_group_steps = abs(np.diff(column[order]))[np.diff(numbers[order]) == 0]
    within_group_steps = within_group_steps[~np.isnan(within_group_steps)]
    return (
        bool(len(within_group_steps))
        and _DISCONTINUITY_RATIO * float(within_group_steps.mean())
        < _compute_median(abs(np.diff(column))[changes])
        < np.inf
    )
