"""Applies one reading's position, velocity and height to a track, whatever its frame, order or quality.

`track` is a record of `state.TRACK`, and `sensor` one of `sensor_noise.SENSOR`.
"""

import math
from typing import Any, NamedTuple

from streamer.maths.jit import inlined
from streamer.maths.plane import norm
from streamer.maths.wgs84 import compute_metres_per_degree, wrap_longitude
from streamer.tracking.imm import MANOEUVRE, combine_modes, correct_modes, initialize_filter, predict_modes
from streamer.tracking.path_shape import extend_path, initialize_path
from streamer.tracking.sensor_noise import get_velocity_variance, observe_fix, restart_differences
from streamer.tracking.state import DEAD_RECKONING, GEODETIC, NO_FRAME
from streamer.tracking.zone_relation import NO_ZONE, clear_visits

MAX_LATENESS_SECONDS = 1.5
"""A position that is older than the filter by more than this is not used."""
_REPEAT_SECONDS = 3.0
"""A receiver may repeat the last position of a moving track for this long."""
_REFERENCE_SECONDS = 6.0
_HEIGHT_TIMEOUT_SECONDS = 15.0
_CLIMB_SECONDS = 5.0
_GATE_DEVIATIONS, _GATE_METRES = 6.0, 15.0
_YOUNG_FIX_COUNT = 4
_BIAS_GAIN = 0.1


class Measurement(NamedTuple):
    frame: float
    t: float
    coordinates: complex
    """x + 1j * y, or lon + 1j * lat."""
    velocity: complex
    """NaN where speed and course are not both reported."""


@inlined
def _convert_to_plane(track: Any, measurement: Measurement) -> complex:
    if measurement.frame != GEODETIC:
        return measurement.coordinates
    east = wrap_longitude(measurement.coordinates.real - track.anchor_lon) * track.east_scale
    north = (measurement.coordinates.imag - track.anchor_lat) * track.north_scale
    return complex(east + track.anchor.real, north + track.anchor.imag)


@inlined
def _move_anchor(track: Any, measurement: Measurement, position: complex) -> None:
    track.anchor, track.anchor_lon, track.anchor_lat = (
        position,
        measurement.coordinates.real,
        measurement.coordinates.imag,
    )
    track.east_scale, track.north_scale = compute_metres_per_degree(track.anchor_lat)


@inlined
def get_coordinates(track: Any) -> complex:
    """Return the filter's position in the track's frame: x + 1j * y, or lon + 1j * lat."""
    if track.frame != GEODETIC:
        return complex(track.position.real, track.position.imag)
    offset = track.position - track.anchor
    lat = min(max(track.anchor_lat + offset.imag / track.north_scale, -90.0), 90.0)
    return complex(wrap_longitude(track.anchor_lon + offset.real / track.east_scale), lat)


@inlined
def _is_outlier(track: Any, sensor: Any, position: complex, seconds: float) -> bool:
    """Test whether the position is out of reach even of an instant reversal, allowing for the noise."""
    variance = track.mode_pp[MANOEUVRE] + sensor.position_variance + track.mode_vv[MANOEUVRE] * seconds**2
    # The last term is an acceleration of 1 g.
    reach = norm(track.velocity) * abs(seconds) + 5 * seconds**2
    return bool(norm(position - track.position) > _GATE_METRES + _GATE_DEVIATIONS * math.sqrt(variance) + reach)


@inlined
def _correct_bias(track: Any, sensor: Any, position: complex, t: float) -> complex:
    """Return the position less the sensor's offset from the track's most precise sensor."""
    noise = math.sqrt(sensor.position_variance)
    is_reference = track.reference_t == sensor.times[1] or t - track.reference_t > _REFERENCE_SECONDS
    if is_reference or noise < track.position_noise / 2:
        track.position_noise, track.reference_t = noise, t
        sensor.bias *= 1 - _BIAS_GAIN
    else:
        offset = position - track.position - track.velocity * (t - track.filter_t)
        sensor.bias += max(_BIAS_GAIN, 1 / sensor.fix_count) * (offset - sensor.bias)
    return complex(position.real - sensor.bias.real, position.imag - sensor.bias.imag)


@inlined
def apply_measurement(track: Any, sensor: Any, measurement: Measurement, max_gap: float) -> bool:
    """Advance the filter and the path. Return False if the measurement was late, a repeat or an outlier.

    The track starts again after `max_gap` seconds of silence, or at the second outlier in a row.
    """
    t, velocity, has_fix = measurement.t, measurement.velocity, measurement.frame != DEAD_RECKONING
    seconds = t - track.filter_t
    if seconds < -MAX_LATENESS_SECONDS:
        return False
    is_new = track.frame == NO_FRAME or seconds > max_gap
    if has_fix and measurement.frame != track.frame:
        if measurement.frame < track.frame and t - track.fix_t < _REFERENCE_SECONDS:
            return False
        is_new = True
    is_new |= not has_fix and track.frame != DEAD_RECKONING and t - track.fix_t > max_gap
    position = _convert_to_plane(track, measurement)
    if has_fix and not is_new:
        if sensor.path_number != track.path_number:
            restart_differences(sensor, track.path_number)
        is_repeat = sensor.fix_count > 0 and position == sensor.position and norm(track.velocity) > 1
        if is_repeat and not track.outlier_count and t - sensor.times[0] < _REPEAT_SECONDS:
            return False
        observe_fix(sensor, t, position, velocity)
        if _is_outlier(track, sensor, position - sensor.bias, seconds):
            track.outlier_count += 1
            if track.outlier_count < 2 and track.fix_count >= _YOUNG_FIX_COUNT:
                return False
            is_new = True

    if is_new:
        position, seconds = 0j if measurement.frame == GEODETIC else measurement.coordinates, 0.0
        track.frame, track.path_number, track.fix_count = measurement.frame, track.path_number + 1, 0.0
        track.filter_t, track.reference_t, track.zone_index = t, t, NO_ZONE
        track.position_noise = math.sqrt(sensor.position_variance) if has_fix else 0.0
        initialize_filter(track, position, sensor.position_variance)
        initialize_path(track)
        clear_visits(track, NO_ZONE, math.inf)
        restart_differences(sensor, track.path_number)
        observe_fix(sensor, t, position, velocity)
    else:
        lateness, seconds = max(-seconds, 0.0), max(seconds, 0.0)
        unbiased = _correct_bias(track, sensor, position, t) if has_fix else position
        predict_modes(track, seconds)
        if has_fix:
            variance = sensor.position_variance + lateness**2 * (track.velocity_variance + 1)
            correct_modes(track, unbiased + track.velocity * lateness, variance, False)
    if not math.isnan(velocity.real):
        correct_modes(track, velocity, get_velocity_variance(sensor), True)
    combine_modes(track, seconds)
    extend_path(track, seconds, track.position_noise)
    track.filter_t = max(track.filter_t, t)
    if has_fix:
        track.fix_t, track.fix_count, track.outlier_count = track.filter_t, track.fix_count + 1, 0.0
        if measurement.frame == GEODETIC:
            _move_anchor(track, measurement, position)
    return True


@inlined
def apply_heights(track: Any, t: float, height: float, altitude: float) -> None:
    """Keep the newest `height` and `altitude`, either of which may be NaN, and the climb rate that they show."""
    if t - track.height_t > _HEIGHT_TIMEOUT_SECONDS:
        track.height = math.nan
    if t - track.altitude_t > _HEIGHT_TIMEOUT_SECONDS:
        track.altitude = math.nan
    climb, seconds = height - track.height, t - track.height_t
    if math.isnan(track.height):
        climb, seconds = altitude - track.altitude, t - track.altitude_t
    if not math.isnan(climb) and seconds >= 0:
        track.climb_rate += (climb - track.climb_rate * seconds) / (seconds + _CLIMB_SECONDS)
    if not math.isnan(height) and t >= track.height_t:
        track.height, track.height_t = height, t
    if not math.isnan(altitude) and t >= track.altitude_t:
        track.altitude, track.altitude_t = altitude, t
