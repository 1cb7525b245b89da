"""Estimation of position, velocity and their rates of change from partial, irregular readings with outliers.

A step is the change of a field since its latest earlier value. A physically impossible step is discarded, which drops
an outlier and the value after it, and keeps both out of all sums. A rate is the exponentially decayed sum of steps
divided by the decayed sum of their durations. That is exact for a constant rate under any sampling, and its noise does
not grow with the sampling rate. An output is NaN if the row has no new information for it.
"""

import math
from typing import Any

import numpy as np

from streamer.maths.array_types import Floats, Ints, Records
from streamer.maths.jit import compiled, inlined
from streamer.model.schema.motion import FIELDS, MotionSpec

METRES_PER_DEGREE = 111_195.0
_EQUATOR_METRES = 360 * METRES_PER_DEGREE
_NEVER = -1e300

_LAT, _LON, _X, _Y, _ALTITUDE, _SPEED, _COURSE, _VERTICAL_RATE = range(len(FIELDS))

# The layout of a track's state. Snapshots store it, so it must not change.
_AXIS_COUNT = 3
_LATEST_TIME, _LATEST_VALUE, _STEP_SUM, _DURATION_SUM, _VECTOR_SIZE = range(0, 5 * _AXIS_COUNT, _AXIS_COUNT)
"""Offsets within the position or the velocity. Each part has one entry per axis."""
_POSITION_OFFSET = 0
"""Its axes are x, y and altitude."""
_REPORT_TIME_OFFSET = _POSITION_OFFSET + _VECTOR_SIZE
"""The time at which each axis of the velocity was last reported."""
_VELOCITY_OFFSET = _REPORT_TIME_OFFSET + _AXIS_COUNT
"""Its axes are speed, course and vertical rate."""
_PATH_EAST = _VELOCITY_OFFSET + _VECTOR_SIZE
_PATH_NORTH = _PATH_EAST + 1
"""The sums of all accepted horizontal steps, in metres."""

ELAPSED_FIX, ELAPSED_ALTITUDE, ELAPSED_SPEED, ELAPSED_COURSE, ELAPSED_VERTICAL_RATE = (
    field - _X for field in (_X, _ALTITUDE, _SPEED, _COURSE, _VERTICAL_RATE)
)
"""Indices into the `elapsed` field of MOVEMENT."""

_FIELD = np.dtype(
    [
        *((name, np.intp) for name in ("column", "offset")),
        *((name, float) for name in ("min_value", "max_value", "max_rate")),
        # Scratch values for the current row.
        *((name, float) for name in ("value", "time", "step", "rate", "elapsed")),
    ]
)
"""The limits and scratch values of one of FIELDS. `offset` is that of its axis in a track's state."""

MOVEMENT = np.dtype(
    [
        # Metres east and north of the site, and altitude. `site_mask` is 1, or NaN if the site is unknown.
        *((name, float) for name in ("east", "north", "altitude", "site_mask")),
        # The sum of all steps so far, at a fix, and the velocity from the fixes.
        *((name, float) for name in ("path_east", "path_north", "fix_east", "fix_north")),
        # As reported or, failing that, from the fixes.
        *((name, float) for name in ("speed", "course", "vertical_rate")),
        # The first two are set on every row. A turn to the right is positive.
        *((name, float) for name in ("latest_speed", "latest_course", "acceleration", "turn_rate")),
        # Seconds since the previous east, north, altitude, speed, course and vertical rate; 0 without a value.
        ("elapsed", float, 6),
        ("has_motion", bool),
    ],
    align=True,
)
"""The kinematics of one row.

`has_motion` is False below `min_speed`, and for a row without any of FIELDS, for which nothing else is set.
"""


class Kinematics:
    """Computes a MOVEMENT for each row. `initial_state` is the state of a new track."""

    def __init__(self, spec: MotionSpec, columns: Ints) -> None:
        """`columns` has the column index of each of FIELDS."""
        self._site, self._columns = spec.site, columns
        self._settings = (
            float(spec.smooth),
            float(spec.gap),
            float(spec.min_speed),
            float(spec.site.x),
            float(spec.site.y),
        )
        vector_state = [_NEVER] * _AXIS_COUNT + [np.nan] * _AXIS_COUNT + [0.0] * (2 * _AXIS_COUNT)
        self.initial_state = np.array([*vector_state, *[_NEVER] * _AXIS_COUNT, *vector_state, 0.0, 0.0])
        self._fields = fields = np.zeros(len(FIELDS), _FIELD)
        fields["column"] = columns
        fields["offset"][_X:] = (
            *range(_POSITION_OFFSET, _POSITION_OFFSET + _AXIS_COUNT),
            *range(_VELOCITY_OFFSET, _VELOCITY_OFFSET + _AXIS_COUNT),
        )
        fields["max_value"] = 90, 360, 1e8, 1e8, 1e6, spec.max_speed, 720, spec.max_vertical_speed
        fields["min_value"] = -fields["max_value"]
        fields["min_value"][_SPEED] = 0
        fields["max_rate"][_X:_SPEED] = spec.max_speed, spec.max_speed, spec.max_vertical_speed
        fields["max_rate"][_SPEED:] = spec.max_acceleration, np.inf, np.inf

    def update(self, state: Floats, slots: Ints, t: Floats, values: Floats, ages: Floats) -> Records:
        """Advance `state[slots]` in row order, and return a MOVEMENT for each row.

        `slots` and `t` have shape (row_count,), and `values` and `ages` (row_count, field_count). Times are in seconds.
        """
        if self._site.lat is not None:
            values, ages = self._project_to_site(values, ages)
        movements = np.empty(len(slots), MOVEMENT)
        # The kernel stores each row's values in the fields, and several threads may run it at once.
        _update_kinematics(state, slots, t, values, ages, self._fields.copy(), self._settings, movements)
        return movements

    def _project_to_site(self, values: Floats, ages: Floats) -> tuple[Floats, Floats]:
        """Return `values` and `ages` with latitude and longitude converted to x and y, without modifying the inputs."""
        from pymap3d import geodetic2enu

        site, (lat, lon, x, y) = self._site, self._columns[:4]
        (rows,) = ((abs(values[:, lat]) <= 90) & (abs(values[:, lon]) <= 360)).nonzero()
        if len(rows):
            values, ages = values.copy(), ages.copy()
            east, north, _ = geodetic2enu(values[rows, lat], values[rows, lon], 0, site.lat, site.lon, 0)
            values[rows, x], values[rows, y], ages[rows, x] = east + site.x, north + site.y, ages[rows, lat]
            values[rows, lat] = np.nan
        return values, ages


@compiled
def _update_kinematics(
    state: Floats,
    slots: Ints,
    t: Floats,
    values: Floats,
    ages: Floats,
    fields: Records,
    settings: tuple[float, float, float, float, float],
    movements: Records,
) -> None:
    smooth, gap, min_speed, site_x, site_y = settings
    x, y, altitude = fields[_X], fields[_Y], fields[_ALTITUDE]
    speed, course, vertical_rate = fields[_SPEED], fields[_COURSE], fields[_VERTICAL_RATE]
    for i, slot in enumerate(slots):
        track_state, movement = state[slot], movements[i]
        movement.has_motion = False
        for field in fields:
            value = values[i, field.column]
            in_range = field.min_value <= value <= field.max_value
            field.value, field.time = value if in_range else np.nan, t[i] - ages[i, field.column]
            movement.has_motion |= in_range
        if not movement.has_motion:
            continue
        speed_reported = not math.isnan(speed.value)
        is_geodetic = _update_position(track_state, fields, smooth, gap)
        _update_velocity(track_state, fields, smooth, gap)

        track_state[_PATH_EAST] += x.step
        track_state[_PATH_NORTH] += y.step
        movement.east, movement.north, movement.altitude = x.value - site_x, y.value - site_y, altitude.value
        movement.site_mask = np.nan if is_geodetic else 1.0
        movement.path_east, movement.path_north = (
            track_state[_PATH_EAST] + 0 * x.value,
            track_state[_PATH_NORTH] + 0 * y.value,
        )
        movement.fix_east, movement.fix_north = x.rate, y.rate
        movement.speed, movement.course, movement.vertical_rate = speed.value, course.value, vertical_rate.value
        movement.latest_speed = (
            np.nan if speed_reported and math.isnan(speed.value) else track_state[speed.offset + _LATEST_VALUE]
        )
        movement.latest_course, movement.acceleration, movement.turn_rate = (
            track_state[course.offset + _LATEST_VALUE],
            speed.rate,
            course.rate,
        )
        for axis in range(len(movement.elapsed)):
            movement.elapsed[axis] = fields[_X + axis].elapsed
        movement.has_motion = not movement.latest_speed < min_speed


@inlined
def _update_position(track_state: Floats, fields: Records, smooth: float, gap: float) -> bool:
    """Update the position axes. Return True if the row gives latitude and longitude."""
    lat, lon, x, y = fields[_LAT], fields[_LON], fields[_X], fields[_Y]
    is_geodetic = not math.isnan(lat.value + lon.value)
    if is_geodetic:
        x.value, y.value, x.time = lon.value * METRES_PER_DEGREE, lat.value * METRES_PER_DEGREE, lat.time
    elif math.isnan(x.value + y.value):
        x.value = y.value = np.nan
    y.time = x.time
    for k in range(_X, _SPEED):
        fields[k].step = fields[k].value - track_state[fields[k].offset + _LATEST_VALUE]
    if is_geodetic:
        x.step = _wrap_difference(x.step, _EQUATOR_METRES) * math.cos(math.radians(lat.value))
    distance = math.sqrt(x.step**2 + y.step**2)
    for k in range(_X, _SPEED):
        _update_axis(track_state, fields[k], abs(fields[k].step) if k == _ALTITUDE else distance, smooth, gap)
    return is_geodetic


@inlined
def _update_velocity(track_state: Floats, fields: Records, smooth: float, gap: float) -> None:
    """Update the velocity axes. One that was not reported within `gap` seconds is derived from the position rates."""
    east, north = fields[_X].rate, fields[_Y].rate
    for axis in range(_AXIS_COUNT):
        k = _SPEED + axis
        field = fields[k]
        if not math.isnan(field.value):
            track_state[_REPORT_TIME_OFFSET + axis] = max(track_state[_REPORT_TIME_OFFSET + axis], field.time)
        elif field.time - track_state[_REPORT_TIME_OFFSET + axis] > gap:
            field.time, speed = fields[_X + axis].time, math.sqrt(east**2 + north**2)
            if k != _COURSE:
                field.value = speed if k == _SPEED else fields[_ALTITUDE].rate
            elif speed > 0:
                field.value = math.degrees(math.atan2(east, north))
        field.step = field.value - track_state[field.offset + _LATEST_VALUE]
        if k == _COURSE:
            field.step = _wrap_difference(field.step, 360.0)
        _update_axis(track_state, field, abs(field.step), smooth, gap)


@inlined
def _update_axis(track_state: Floats, field: Any, step_size: float, smooth: float, gap: float) -> None:
    """Apply a step of magnitude `step_size` to one axis, and set `field.rate`. An outlier or late value is cleared."""
    offset, duration = field.offset, min(field.time - track_state[field.offset + _LATEST_TIME], 1e12)
    if duration >= 0 and not math.isnan(field.value):
        track_state[offset + _LATEST_TIME], track_state[offset + _LATEST_VALUE] = field.time, field.value
    if duration >= 0 and not math.isnan(step_size):
        decay = math.exp(duration / -smooth)
        track_state[offset + _STEP_SUM] *= decay
        track_state[offset + _DURATION_SUM] *= decay
    field.rate, field.elapsed = np.nan, duration
    if duration < 0 or step_size > field.max_rate * max(duration, smooth):
        field.value, field.step, field.elapsed = np.nan, 0.0, 0.0
    elif math.isnan(step_size):
        field.step = field.elapsed = 0.0
    elif duration <= gap:
        track_state[offset + _STEP_SUM] += field.step
        track_state[offset + _DURATION_SUM] += duration
        # A rate over a shorter duration, as on a new track, would be mostly noise.
        if track_state[offset + _DURATION_SUM] >= smooth / 2:
            field.rate = track_state[offset + _STEP_SUM] / track_state[offset + _DURATION_SUM]


@inlined
def _wrap_difference(change: float, period: float) -> float:
    return change - period * float(np.rint(change / period))
