"""Infers the units of speeds and positions from the movement between a track's positions.

The evidence is the straight segments of the tracks. On these the distance between two positions equals the integral of
the speed, whatever the sampling interval; on a curve it is shorter, and at rest it is noise.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamer.engine.events import Frame
from streamer.maths.array_types import Floats, Ints
from streamer.readers.units import get_conversion_factor

_COMMON_SPEED_UNITS = ("m/s", "kn", "km/h")
"""These differ by a factor of about 1.9, so imprecise data can tell them apart."""
_RARE_SPEED_UNITS = ("mph", "ft/s")
"""These are within 15% of kn and km/h, so only precise data can show them."""
METRES_PER_DEGREE = 111_195
_SEGMENT_SECONDS = (1, 5, 30, 180)
"""The segment durations that are tried. A slow or noisy track needs the longer ones."""
_MIN_SEGMENT_METRES = 10
_MAX_SEGMENT_SECONDS = 3600
_MAX_TURN_DEGREES = 20
_MIN_SEGMENT_COUNT = 3
_MAX_COMMON_UNIT_RATIO, _MAX_RARE_UNIT_RATIO = 1.25, 1.045
"""The factor by which a segment's estimate may differ from a unit, and still support it."""
_MIN_SUPPORT = 0.6
_MAX_VEHICLE_SPEED = 400
"""In m/s. Degrees that imply a higher speed are metres."""


@dataclass(frozen=True)
class _Segments:
    """The segments of the tracks that have movement, and a successor that has; with one item each."""

    metres: Floats
    seconds: Floats
    speed_integrals: Floats
    """The integral of the reported speed over the segment; NaN if a speed is absent."""
    turns: Floats
    """The angle in degrees to the next segment."""


class SpeedUnitEstimate(NamedTuple):
    size: float
    """The size in m/s of one unit of the reported speed."""
    unit: str | None
    """The unit of that size, or None if there is none."""


class TrackMovement:
    """The rows of a frame that have a time and a position, ordered by track, sensor and time."""

    def __init__(self, frame: Frame, east: Floats, north: Floats, speeds: Floats | None, *, in_degrees: bool) -> None:
        sensors = [frame.sensor] * len(east) if isinstance(frame.sensor, str) else frame.sensor
        codes: dict[object, int] = {}
        series = np.array(
            [codes.setdefault(key, len(codes)) for key in zip(frame.track, sensors, strict=True)], np.intp
        )
        times = np.asarray(frame.t, float)
        speeds = np.full(len(east), np.nan) if speeds is None else speeds
        # Rows without a speed are left out if others have one, so that the integral has no gaps.
        is_complete = np.isfinite(times + east + north) & (np.isfinite(speeds) | np.isnan(speeds).all())
        order = np.lexsort((times, series))
        order = order[is_complete[order]]
        self._series, self._times, self._east, self._north = series[order], times[order], east[order], north[order]
        self._speeds, self._in_degrees = speeds[order], in_degrees

    def estimate_speed_unit(self) -> SpeedUnitEstimate | None:
        """Return the unit of the reported speed, or None if the movement is inconclusive."""
        estimate = None
        for segments in map(self._find_segments, _SEGMENT_SECONDS):
            is_straight = (segments.turns < _MAX_TURN_DEGREES) & (segments.speed_integrals > 0)
            if is_straight.sum() < _MIN_SEGMENT_COUNT:
                continue
            sizes = segments.metres[is_straight] / segments.speed_integrals[is_straight]
            median = float(np.median(sizes))
            # The positions of a vehicle at rest are noise, of which a few segments are straight by chance.
            is_precise = _is_supported(sizes, median, _MAX_RARE_UNIT_RATIO)
            if is_straight.mean() < 0.2 and not (is_precise and len(sizes) >= 2 * _MIN_SEGMENT_COUNT):
                continue
            for unit in (*_RARE_SPEED_UNITS, *_COMMON_SPEED_UNITS):
                max_ratio = _MAX_RARE_UNIT_RATIO if unit in _RARE_SPEED_UNITS else _MAX_COMMON_UNIT_RATIO
                if _is_supported(sizes, get_conversion_factor(unit, "m/s"), max_ratio):
                    return SpeedUnitEstimate(median, unit)
            if not estimate and is_precise:
                estimate = SpeedUnitEstimate(median, None)
        return estimate

    def moves_like_vehicle(self) -> bool:
        """Return whether the tracks move at a possible speed, and mostly onwards; noise mostly reverses."""
        return any(
            len(segments.metres) >= _MIN_SEGMENT_COUNT
            and np.median(segments.turns) < 90
            and np.quantile(segments.metres / segments.seconds, 0.75) < _MAX_VEHICLE_SPEED
            for segments in map(self._find_segments, _SEGMENT_SECONDS)
        )

    def _find_segments(self, min_seconds: float) -> _Segments:
        """Split the tracks at their first row in each interval of `min_seconds`."""
        ends: Ints = np.flatnonzero(
            (np.diff(self._times // min_seconds, prepend=np.nan) != 0) | (np.diff(self._series, prepend=-1) != 0)
        )
        trapezoids = np.diff(self._times) * (self._speeds[1:] + self._speeds[:-1]) / 2
        integrals = np.diff(np.concatenate([[0], np.cumsum(trapezoids)])[ends])
        east, north, seconds = np.diff(self._east[ends]), np.diff(self._north[ends]), np.diff(self._times[ends])
        if self._in_degrees:
            east = ((east + 180) % 360 - 180) * np.cos(np.radians(self._north[ends][1:])) * METRES_PER_DEGREE
            north = north * METRES_PER_DEGREE
        metres = np.hypot(east, north)
        has_moved = (
            (np.diff(self._series[ends]) == 0) & (metres >= _MIN_SEGMENT_METRES) & (seconds <= _MAX_SEGMENT_SECONDS)
        )
        turns = abs((np.diff(np.degrees(np.arctan2(east, north))) + 180) % 360 - 180)
        indices = np.flatnonzero(has_moved[:-1] & has_moved[1:])
        return _Segments(metres[indices], seconds[indices], integrals[indices], turns[indices])


def _is_supported(sizes: Floats, size: float, max_ratio: float) -> bool:
    return bool(np.mean(abs(np.log(sizes / size)) < np.log(max_ratio)) > _MIN_SUPPORT)
