"""Steadiness features: the fractions of time for which a track holds its speed, course and height, or hovers.

An autopilot regulates to setpoints and a pilot does not. Each step gets a membership in [0, 1] for every condition,
with a tolerance that is relative to the speed and is widened by the estimated noise. A feature is the exponentially
weighted mean of one membership.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np

from streamer.engine.kinematics import ELAPSED_FIX
from streamer.engine.velocity_filter import (
    AGE,
    AXIS_SIZE,
    HEADER_SIZE,
    MAX_STEP_SECONDS,
    MIN_STEP_SECONDS,
    PENDING_DISTANCE,
    PENDING_SECONDS,
    TIME_CONSTANT,
    VELOCITY_NOISE,
    apply_pending_step,
    get_stage,
)
from streamer.maths.array_types import Floats, Ints, Records
from streamer.maths.jit import compiled, inlined
from streamer.model.schema.motion import FeatureSpec, MotionSpec, TimeFraction

_KINDS = get_args(TimeFraction)
_HOVERING, _STEADY_SPEED, _CRUISING, _STEADY_COURSE, _STEADY_HEIGHT, _MANOEUVRING = range(len(_KINDS))

_WARM_UP_SECONDS = 3.5
_MIN_WEIGHT_SECONDS = 1.5
"""A feature has no value until its condition could be tested for this long."""
_HOVER_SPEED, _HOVER_VERTICAL_SPEED = 0.6, 0.3
_ACCELERATION_TOLERANCE = 0.03
"""As a fraction of the speed per second."""
_CRUISE_TOLERANCE, _CRUISE_DECAY_SECONDS = 0.15, 60.0
_TURN_RATE_TOLERANCE = 0.02
"""In rad/s."""
_RATE_TOLERANCE = 0.1
"""The relative change, within one time constant, of a steady turn rate or climb rate."""
_LEVEL_VERTICAL_SPEED, _LEVEL_GRADIENT = 0.2, 0.05
_MAX_VELOCITY_AGE = 1.0

# Offsets in this module's part of a track's state. The filters come first, and two sums for each feature last.
_HORIZONTAL, _VERTICAL = 0, HEADER_SIZE + 2 * AXIS_SIZE
_PATH = _VERTICAL + HEADER_SIZE + AXIS_SIZE
_REPORTED, _STEP_START_VELOCITY = _PATH + 2, _PATH + 4
_REPORTED_TIME, _ELEVATION, _ELEVATION_TIME, _ELEVATION_COLUMN, _CRUISE_SUM, _CRUISE_WEIGHT, _SUMS = range(
    _PATH + 6, _PATH + 13
)

_FEATURE = np.dtype([("kind", np.intp), ("column", np.intp), ("decay_rate", float)])


class Steadiness:
    """`initial_state` belongs at `offset` in a track's state. Each feature is paired with its row column."""

    def __init__(
        self, spec: MotionSpec, features: Sequence[tuple[FeatureSpec, int]], columns: Mapping[str, int], offset: int
    ) -> None:
        self._features = np.array(
            [(_KINDS.index(feature.of), column, 1 / (feature.over or np.inf)) for feature, column in features], _FEATURE
        )
        altitude_column = columns["altitude"]
        height_column = columns["height"] if spec.use_height else altitude_column
        self._columns = np.array([columns["speed"], columns["course"], altitude_column, height_column], np.intp)
        self._offset, self._max_vertical_speed = offset, float(spec.max_vertical_speed)
        self.initial_state: Floats = np.zeros(_SUMS + 2 * len(features))
        self.initial_state[[_REPORTED_TIME, _ELEVATION_TIME]] = -np.inf
        self.initial_state[_STEP_START_VELOCITY] = np.nan

    def update(self, state: Floats, slots: Ints, t: Floats, movements: Records, values: Floats, ages: Floats) -> None:
        """Fill the features in `values`. Its raw fields must still be as reported."""
        settings = self._offset, self._max_vertical_speed
        _update_features(state, slots, t, movements, values, ages, self._columns, self._features, settings)


@compiled
def _update_features(
    states: Floats,
    slots: Ints,
    t: Floats,
    movements: Records,
    values: Floats,
    ages: Floats,
    columns: Ints,
    features: Records,
    settings: tuple[int, float],
) -> None:
    offset, max_vertical_speed = settings
    speed_column, course_column, altitude_column, height_column = columns[0], columns[1], columns[2], columns[3]
    memberships = np.empty(len(_KINDS))
    for row, slot in enumerate(slots):
        state, movement = states[slot, offset:], movements[row]
        column = height_column if math.isnan(values[row, altitude_column]) else altitude_column
        if not math.isnan(values[row, column]):
            time = t[row] - ages[row, column]
            _add_elevation(state, values[row, column], time, column, column == altitude_column, max_vertical_speed)
        if not movement.has_motion:
            continue
        if not math.isnan(values[row, speed_column] + values[row, course_column] + movement.speed + movement.course):
            state[_REPORTED] = movement.speed * math.sin(math.radians(movement.course))
            state[_REPORTED + 1] = movement.speed * math.cos(math.radians(movement.course))
            state[_REPORTED_TIME] = t[row] - ages[row, speed_column]
        if math.isnan(movement.path_east):
            continue
        seconds, moving = _add_fix(state, movement, t[row]), np.nan
        if seconds and state[_HORIZONTAL + AGE] >= _WARM_UP_SECONDS:
            has_vertical = state[_VERTICAL + AGE] > 0 and t[row] - state[_ELEVATION_TIME] <= MAX_STEP_SECONDS
            moving = _compute_memberships(state, seconds, has_vertical, memberships)
        for index, feature in enumerate(features):
            total, weight = _SUMS + 2 * index, _SUMS + 2 * index + 1
            decay = math.exp(-seconds * feature.decay_rate)
            state[total] *= decay
            state[weight] *= decay
            if not math.isnan(moving + memberships[feature.kind]):
                step_weight = seconds if feature.kind == _HOVERING else seconds * moving
                state[total] += step_weight * memberships[feature.kind]
                state[weight] += step_weight
            if state[weight] >= _MIN_WEIGHT_SECONDS and math.isnan(values[row, feature.column]):
                values[row, feature.column] = state[total] / state[weight]


@inlined
def _add_elevation(state: Floats, value: float, time: float, column: int, is_altitude: bool, max_speed: float) -> None:
    """Add an altitude or height. The two have different datums, so no step is taken from one to the other."""
    seconds, is_same_field = time - state[_ELEVATION_TIME], column == state[_ELEVATION_COLUMN]
    if seconds <= 0 or not (is_same_field or is_altitude or seconds > MAX_STEP_SECONDS):
        return
    distance = value - state[_ELEVATION]
    state[_ELEVATION], state[_ELEVATION_TIME], state[_ELEVATION_COLUMN] = value, time, column
    if seconds > MAX_STEP_SECONDS or (is_same_field and abs(distance) <= max_speed * max(seconds, MIN_STEP_SECONDS)):
        state[_VERTICAL + HEADER_SIZE + PENDING_DISTANCE] += distance
        state[_VERTICAL + PENDING_SECONDS] += seconds
        if state[_VERTICAL + PENDING_SECONDS] > MIN_STEP_SECONDS:
            apply_pending_step(state, _VERTICAL, 1)


@inlined
def _add_fix(state: Floats, movement: Any, time: float) -> float:
    """Return the duration of the step that this fix completes, or 0."""
    east_index = _HORIZONTAL + HEADER_SIZE + PENDING_DISTANCE
    state[east_index] += movement.path_east - state[_PATH]
    state[east_index + AXIS_SIZE] += movement.path_north - state[_PATH + 1]
    state[_PATH], state[_PATH + 1] = movement.path_east, movement.path_north
    state[_HORIZONTAL + PENDING_SECONDS] += movement.elapsed[ELAPSED_FIX]
    seconds = float(state[_HORIZONTAL + PENDING_SECONDS])
    if seconds <= MIN_STEP_SECONDS:
        return 0.0
    # A reported velocity (GNSS Doppler) is free of position noise and timestamp jitter, so it replaces the step.
    is_reported = time - state[_REPORTED_TIME] <= _MAX_VELOCITY_AGE
    use_reported = is_reported and not math.isnan(state[_STEP_START_VELOCITY])
    for axis in range(2):
        if use_reported:
            mean_velocity = (state[_STEP_START_VELOCITY + axis] + state[_REPORTED + axis]) / 2
            state[east_index + axis * AXIS_SIZE] = mean_velocity * seconds
        state[_STEP_START_VELOCITY + axis] = state[_REPORTED + axis] if is_reported else np.nan
    apply_pending_step(state, _HORIZONTAL, 2)
    return seconds


@inlined
def _compute_memberships(state: Floats, seconds: float, has_vertical: bool, memberships: Floats) -> float:
    """Fill `memberships`, with NaN where one is unknown. Return the membership of "moving horizontally"."""
    time_constant, noise = state[_HORIZONTAL + TIME_CONSTANT], state[_HORIZONTAL + VELOCITY_NOISE]
    speed = max(_get_speed(state, 2), 1e-6)
    stationary = _test_tolerance(speed, _HOVER_SPEED, 3 * noise)
    steady_speed = _test_tolerance(speed - _get_speed(state, 3), _ACCELERATION_TOLERANCE * speed * time_constant, noise)

    # The cruise speed is the mean speed of the recent time at a steady speed.
    decay, weight = math.exp(-seconds / _CRUISE_DECAY_SECONDS), seconds * steady_speed * (1 - stationary)
    state[_CRUISE_SUM] = decay * state[_CRUISE_SUM] + weight * speed
    state[_CRUISE_WEIGHT] = decay * state[_CRUISE_WEIGHT] + weight
    cruise_speed = state[_CRUISE_SUM] / max(state[_CRUISE_WEIGHT], 1e-9)

    turn, newer_turn = _get_turn_angle(state, 2), _get_turn_angle(state, 1)
    steady_course = max(
        _test_tolerance(turn, _TURN_RATE_TOLERANCE * time_constant, noise / speed),
        _test_tolerance(newer_turn - turn, _RATE_TOLERANCE * turn, noise / speed),
    )
    memberships[_HOVERING], memberships[_STEADY_HEIGHT] = stationary, np.nan
    memberships[_STEADY_SPEED], memberships[_STEADY_COURSE] = steady_speed, steady_course
    memberships[_CRUISING] = _test_tolerance(speed - cruise_speed, _CRUISE_TOLERANCE * speed, 2 * noise)
    memberships[_MANOEUVRING] = (1 - steady_speed) * (1 - steady_course)
    if has_vertical:
        climb, vertical_noise = get_stage(state, _VERTICAL, 0, 2), state[_VERTICAL + VELOCITY_NOISE]
        memberships[_HOVERING] *= _test_tolerance(climb, _HOVER_VERTICAL_SPEED, 2 * vertical_noise)
        memberships[_STEADY_HEIGHT] = max(
            _test_tolerance(climb, math.hypot(_LEVEL_VERTICAL_SPEED, _LEVEL_GRADIENT * speed), 2 * vertical_noise),
            _test_tolerance(climb - get_stage(state, _VERTICAL, 0, 3), _RATE_TOLERANCE * climb / 2, 0.0),
        )
    return 1 - stationary


@inlined
def _test_tolerance(deviation: float, tolerance: float, noise: float) -> float:
    """Return 1 / (1 + (deviation / limit)⁴), where limit² = tolerance² + noise²."""
    return 1 / (1 + (deviation * deviation / max(tolerance * tolerance + noise * noise, 1e-18)) ** 2)


@inlined
def _get_speed(state: Floats, stage: int) -> float:
    return math.sqrt(get_stage(state, _HORIZONTAL, 0, stage) ** 2 + get_stage(state, _HORIZONTAL, 1, stage) ** 2)


@inlined
def _get_turn_angle(state: Floats, stage: int) -> float:
    """Return the angle in radians between the velocities of `stage` and the next one."""
    east, north = get_stage(state, _HORIZONTAL, 0, stage), get_stage(state, _HORIZONTAL, 1, stage)
    old_east, old_north = get_stage(state, _HORIZONTAL, 0, stage + 1), get_stage(state, _HORIZONTAL, 1, stage + 1)
    return math.atan2(east * old_north - north * old_east, east * old_east + north * old_north)
