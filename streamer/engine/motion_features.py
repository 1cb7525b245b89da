"""Computation of a model's motion features.

A statistic weights each value by the seconds since the previous one, and decays exponentially in event time. It is
therefore independent of the sampling rate, and a track's state is a few sums.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from streamer.engine.kinematics import (
    ELAPSED_ALTITUDE,
    ELAPSED_COURSE,
    ELAPSED_FIX,
    ELAPSED_SPEED,
    ELAPSED_VERTICAL_RATE,
    Kinematics,
)
from streamer.engine.steadiness import Steadiness
from streamer.maths.array_types import Floats, Ints, Records
from streamer.maths.jit import compiled, inlined
from streamer.model.schema.motion import FIELDS, MotionSpec


class _Terms(IntEnum):
    """The groups of terms that can be averaged: a value and its square, or the moments of a path's shape."""

    SPEED, FIX_SPEED, ACCELERATION, ALTITUDE, VERTICAL_RATE, VERTICAL_SPEED, TURN_RATE = range(7)
    COURSE, RANGE, AZIMUTH, CLOSING_SPEED, ASPECT = range(7, 12)
    VELOCITY, AXIS, TURNS, PATH = range(12, 16)


class _Statistic(IntEnum):
    """The statistic that a feature computes from its terms. Those from MEAN on need a window of sums."""

    VALUE, PEAK, LOW, RELATIVE = range(4)
    MEAN, SPREAD, RESULTANT, BALANCE, EXTENT, WIDTH, OFFSET = range(4, 11)


_TERM_COUNTS = {
    _Statistic.MEAN: 1,
    _Statistic.SPREAD: 2,
    _Statistic.RESULTANT: 3,
    _Statistic.BALANCE: 2,
    _Statistic.EXTENT: 4,
    _Statistic.WIDTH: 5,
    _Statistic.OFFSET: 2,
}
"""The number of terms whose means each statistic needs."""
_TERMS_SHAPE = len(_Terms), max(_TERM_COUNTS.values())


class Quantity(NamedTuple):
    """A quantity that a feature's `of` can name, with its default statistic."""

    unit: str
    elapsed_index: int
    """The index of the entry in a movement's `elapsed` that weights each value."""
    terms: _Terms
    statistic: _Statistic = _Statistic.VALUE


QUANTITIES = {
    "speed": Quantity("m/s", ELAPSED_SPEED, _Terms.SPEED),
    "fix_speed": Quantity("m/s", ELAPSED_FIX, _Terms.FIX_SPEED),
    "acceleration": Quantity("m/s²", ELAPSED_SPEED, _Terms.ACCELERATION),
    "altitude": Quantity("m", ELAPSED_ALTITUDE, _Terms.ALTITUDE),
    "vertical_rate": Quantity("m/s", ELAPSED_VERTICAL_RATE, _Terms.VERTICAL_RATE),
    "vertical_speed": Quantity("m/s", ELAPSED_VERTICAL_RATE, _Terms.VERTICAL_SPEED),
    "turn_rate": Quantity("deg/s", ELAPSED_COURSE, _Terms.TURN_RATE),
    "course": Quantity("deg", ELAPSED_COURSE, _Terms.COURSE),
    "range": Quantity("m", ELAPSED_FIX, _Terms.RANGE),
    "azimuth": Quantity("deg", ELAPSED_FIX, _Terms.AZIMUTH),
    "closing_speed": Quantity("m/s", ELAPSED_FIX, _Terms.CLOSING_SPEED),
    "aspect": Quantity("deg", ELAPSED_FIX, _Terms.ASPECT),
    "straightness": Quantity("", ELAPSED_COURSE, _Terms.VELOCITY, _Statistic.RESULTANT),
    "alignment": Quantity("", ELAPSED_COURSE, _Terms.AXIS, _Statistic.RESULTANT),
    "circling": Quantity("", ELAPSED_COURSE, _Terms.TURNS, _Statistic.BALANCE),
    "extent": Quantity("m", ELAPSED_FIX, _Terms.PATH, _Statistic.EXTENT),
    "width": Quantity("m", ELAPSED_FIX, _Terms.PATH, _Statistic.WIDTH),
    "offset": Quantity("m", ELAPSED_FIX, _Terms.PATH, _Statistic.OFFSET),
}

_WINDOW = np.dtype(
    [
        ("terms", np.intp),
        ("elapsed_index", np.intp),
        ("log_decay_rate", float),
        ("offset", np.intp),
        ("term_count", np.intp),
    ]
)
_FEATURE = np.dtype([*_WINDOW.descr[:4], ("statistic", np.intp), ("column", np.intp)])
"""`offset` locates a peak or a window in a track's state. A window is a sum of weights, then a sum for each term.

The decay over `seconds` is exp(seconds * log_decay_rate), where log_decay_rate = -1 / over.
"""


class MotionFeatures:
    """Computes the features of a MotionSpec. `initial_state` is the state of a new track.

    `columns` has the column index of each of `spec.fields()`, and then of each feature.
    """

    def __init__(self, spec: MotionSpec, columns: Sequence[int]) -> None:
        self._gap = float(spec.gap)
        self._kinematics = Kinematics(spec, np.array(columns[: len(FIELDS)], np.intp))
        features: list[tuple[tuple[int, int, float], _Statistic]] = []
        field_count = len(spec.get_field_units())
        feature_columns = dict(zip(spec.features, columns[field_count:], strict=True))
        fraction_names = [name for name, feature in spec.features.items() if feature.of not in QUANTITIES]
        quantity_names = [name for name in spec.features if name not in fraction_names]
        for name in quantity_names:
            feature = spec.features[name]
            _, elapsed_index, terms, statistic = QUANTITIES[feature.of]
            features.append(
                (
                    (terms, elapsed_index, -1 / (feature.over or np.inf)),
                    _Statistic[(feature.take or statistic.name).upper()],
                )
            )

        # Features with the same terms and time scale share a window.
        term_counts: dict[tuple[int, int, float], int] = {}
        for window, statistic in features:
            if statistic in _TERM_COUNTS:
                term_counts[window] = max(term_counts.get(window, 0), _TERM_COUNTS[statistic])
        initial_state, offsets = [*self._kinematics.initial_state], {}
        for window, term_count in term_counts.items():
            offsets[window] = len(initial_state)
            initial_state += [0.0] * (1 + term_count)
        self._windows = np.array(
            [(*window, offsets[window], term_count) for window, term_count in term_counts.items()], _WINDOW
        )
        self._features = np.empty(len(features), _FEATURE)
        for k, (name, (window, statistic)) in enumerate(zip(quantity_names, features, strict=True)):
            column = feature_columns[name]
            self._features[k] = (
                *window,
                offsets[window] if statistic in _TERM_COUNTS else len(initial_state),
                statistic,
                column,
            )
            if statistic in (_Statistic.PEAK, _Statistic.LOW, _Statistic.RELATIVE):
                initial_state.append(np.nan)
        self._steadiness = None
        if fraction_names:
            field_columns = dict(zip(spec.get_field_units(), columns[:field_count], strict=True))
            fractions = [(spec.features[name], feature_columns[name]) for name in fraction_names]
            self._steadiness = Steadiness(spec, fractions, field_columns, len(initial_state))
            initial_state += self._steadiness.initial_state.tolist()
        self.initial_state: Floats = np.array(initial_state)

    def update(self, state: Floats, slots: Ints, t: Floats, values: Floats, ages: Floats) -> None:
        """Advance `state[slots]` in row order, and write each feature to `values` where that is NaN.

        `slots` and `t` have shape (row_count,), and `values` and `ages` (row_count, field_count). Times are in seconds.
        """
        movements = self._kinematics.update(state, slots, t, values, ages)
        if self._steadiness:
            self._steadiness.update(state, slots, t, movements, values, ages)
        _compute_features(state, slots, movements, self._windows, self._features, self._gap, values)


@compiled
def _compute_features(
    state: Floats, slots: Ints, movements: Records, windows: Records, features: Records, gap: float, out: Floats
) -> None:
    terms = np.empty(_TERMS_SHAPE)
    for i, slot in enumerate(slots):
        track_state, movement = state[slot], movements[i]
        if not movement.has_motion:
            continue
        _fill_terms(movement, terms)
        for window in windows:
            seconds = movement.elapsed[window.elapsed_index]
            decay = math.exp(seconds * window.log_decay_rate)
            for k in range(1 + window.term_count):
                track_state[window.offset + k] *= decay
            if not math.isnan(terms[window.terms, 0]):
                track_state[window.offset] += min(seconds, gap)
                for k in range(window.term_count):
                    track_state[window.offset + 1 + k] += min(seconds, gap) * terms[window.terms, k]
        for feature in features:
            value = terms[feature.terms, 0]
            if math.isnan(value):
                continue
            if feature.statistic >= _Statistic.MEAN:
                value = _compute_window_statistic(
                    feature.statistic, track_state, feature.offset, value, terms[feature.terms, 1]
                )
            elif feature.statistic != _Statistic.VALUE:
                value = _compute_peak_statistic(feature, track_state, value, movement.elapsed[feature.elapsed_index])
            if math.isnan(out[i, feature.column]):
                out[i, feature.column] = value


@inlined
def _compute_peak_statistic(feature: Any, track_state: Floats, value: float, seconds: float) -> float:
    """Update a decaying peak, peak' = max(decay * peak + (1 - decay) * value, value), and return the statistic.

    A low is the peak of the negated values.
    """
    sign, peak = -1 if feature.statistic == _Statistic.LOW else 1, float(track_state[feature.offset])
    # Skip a track's first value: it has not passed the outlier test, and would persist in the peak.
    if seconds:
        decay = math.exp(seconds * feature.log_decay_rate)
        track_state[feature.offset] = peak = np.fmax(decay * peak + (1 - decay) * sign * value, sign * value)
    return value / float(np.maximum(peak, 1e-9)) if feature.statistic == _Statistic.RELATIVE else sign * peak


@inlined
def _fill_terms(movement: Any, terms: Floats) -> None:
    """Fill `terms` from one movement. The first term of a group is NaN if any of its terms is."""
    east, north = movement.east * movement.site_mask, movement.north * movement.site_mask
    distance, azimuth = math.sqrt(east**2 + north**2), math.degrees(math.atan2(east, north))
    closing = -(movement.fix_east * east + movement.fix_north * north) / np.maximum(distance, 1e-9)
    for kind, level in (
        (_Terms.SPEED, movement.speed),
        (_Terms.FIX_SPEED, math.sqrt(movement.fix_east**2 + movement.fix_north**2)),
        (_Terms.ACCELERATION, abs(movement.acceleration)),
        (_Terms.ALTITUDE, movement.altitude),
        (_Terms.VERTICAL_RATE, movement.vertical_rate),
        (_Terms.VERTICAL_SPEED, abs(movement.vertical_rate)),
        (_Terms.TURN_RATE, abs(movement.turn_rate)),
        (_Terms.COURSE, _wrap_bearing(movement.course)),
        (_Terms.RANGE, distance),
        (_Terms.AZIMUTH, _wrap_bearing(azimuth)),
        (_Terms.CLOSING_SPEED, closing),
        # From 0, heading for the site, to 180.
        (_Terms.ASPECT, abs(_wrap_bearing(movement.latest_course - azimuth) - 180)),
    ):
        terms[kind.value, 0], terms[kind.value, 1] = level, level**2
    speed, sin, cos = (
        movement.latest_speed,
        math.sin(math.radians(movement.course)),
        math.cos(math.radians(movement.course)),
    )
    x, y = movement.path_east, movement.path_north
    for kind, shape in (
        (_Terms.VELOCITY, (speed * sin, speed * cos, speed, 0.0, 0.0)),
        # Doubling the course angle makes opposite directions equal.
        (_Terms.AXIS, (speed * 2 * sin * cos, speed * (cos**2 - sin**2), speed, 0.0, 0.0)),
        (_Terms.TURNS, (movement.turn_rate, abs(movement.turn_rate), 0.0, 0.0, 0.0)),
        (_Terms.PATH, (x, y, x**2, y**2, x * y)),
    ):
        for k, term in enumerate(shape):
            terms[kind.value, k] = term


@inlined
def _compute_window_statistic(statistic: int, track_state: Floats, offset: int, first: float, second: float) -> float:
    """Return a statistic of the window at `offset`. `first` and `second` are the current first two terms.

    With a, b and c the weighted means of the first three terms:

    - MEAN = a
    - SPREAD = sqrt(b - a²), the standard deviation
    - BALANCE = |a| / b
    - OFFSET = |(first, second) - (a, b)|
    - RESULTANT = |(a, b)| / c, the mean resultant length
    - EXTENT = sqrt(var(x) + var(y))
    - WIDTH = sqrt(smallest eigenvalue of the covariance matrix of x and y)
    """
    if track_state[offset] < 1e-9:
        return np.nan
    scale = 1 / float(track_state[offset])
    a = scale * float(track_state[offset + 1])
    if statistic == _Statistic.MEAN:
        return a
    b = scale * float(track_state[offset + 2])
    if statistic == _Statistic.SPREAD:
        return math.sqrt(_compute_variance(a, b))
    if statistic == _Statistic.BALANCE:
        return abs(a) / max(b, 1e-6)
    if statistic == _Statistic.OFFSET:
        return math.hypot(first - a, second - b)
    if statistic == _Statistic.RESULTANT:
        return math.hypot(a, b) / max(scale * float(track_state[offset + 3]), 1e-9)
    mean_x_squared, mean_y_squared = scale * track_state[offset + 3], scale * track_state[offset + 4]
    if statistic == _Statistic.EXTENT:
        return math.sqrt(_compute_variance(a, mean_x_squared) + _compute_variance(b, mean_y_squared))
    # The standard deviation of the fixes perpendicular to their principal axis.
    east_variance, north_variance, covariance = (
        mean_x_squared - a * a,
        mean_y_squared - b * b,
        scale * track_state[offset + 5] - a * b,
    )
    min_eigenvalue = (east_variance + north_variance) / 2 - math.hypot((east_variance - north_variance) / 2, covariance)
    return math.sqrt(max(min_eigenvalue - 1e-12 * (mean_x_squared + mean_y_squared), 0.0))


@inlined
def _compute_variance(mean: float, mean_square: float) -> float:
    # The factor keeps rounding error from giving a constant value a non-zero variance.
    return max(mean_square * (1 - 1e-12) - mean * mean, 0.0)


@inlined
def _wrap_bearing(degrees: float) -> float:
    return degrees - 360 * float(np.floor(degrees / 360))
