"""Detects a crash from attitude, speed and height.

An upset is a steep tilt, a fast descent or a collision in flight, or a flip at take-off. Aerobatics and steep banks are
upsets too, so an upset is a crash only if it ends in one of these ways:

1. Overturned: the vehicle comes to rest on its side or its back.
2. Impact: a fast descent, a collision or a tumble out of control stops at once, and the vehicle stays at rest until it
   counts as landed or is disarmed.
3. The log ends in a fast descent just above the ground, or in a fall or a tumble out of control.
4. The autopilot reports a crash. This needs no upset.

The crash is dated to the start of the upset. All thresholds are this project's judgement.
"""

import math

from streamer.readers.feeds.flight.collision_detector import CollisionDetector
from streamer.readers.feeds.flight.signals import Signals

UPSET_TILT_DEGREES = 60.0
OVERTURNED_TILT_DEGREES = 70.0
IMPACT_SINK_RATE = 7.0
"""m/s: a free fall of 2.5 m. A hard landing is slower."""
ROTORCRAFT_IMPACT_SINK_RATE = 5.0
"""m/s: a free fall of 1.3 m. A fixed-wing aircraft lands at this rate under a parachute or in a deep stall."""
REST_SPEED, REST_SINK_RATE = 2.0, 1.0
"""m/s"""
MAX_BACKDATING_SECONDS = 10.0
"""The longest time by which a crash is dated before the vehicle came to rest."""
_RECOVERY_SECONDS = 3.0
"""An upset is over after this time of normal flight."""
_MAX_STOPPING_SECONDS = 2.5
"""From the last period with a cause of impact to the end of the first period at rest. Estimators lag an impact."""
_SHORT_REST_SECONDS, _LONG_REST_SECONDS = 3.0, 30.0
"""The rest that confirms an overturn: near the ground and out of control, and where it could be an aerobatic hover."""
_NEAR_GROUND_METRES = 5.0
_CONTROLLED_ERROR_DEGREES, _UNCONTROLLED_ERROR_DEGREES = 10.0, 60.0
_UNCONTROLLED_SINK_RATE, _POWERED_SINK_RATE = 3.0, 0.4
_IMPACT_FORECAST_SECONDS = 1.5
_MAX_IMPACT_HEIGHT_METRES, _MAX_REST_DRIFT_METRES = 1.0, 2.0
_TAILSITTER_TILT_DEGREES = 45.0
_LEVEL_TILT_DEGREES, _MAX_FLIP_SECONDS = 30.0, 2.5
"""A flip is from level to overturned within this time."""
_TUMBLE_ERROR_DEGREES = 30.0


class CrashDetector:
    """The detector of one flight. `ground_tilt` is the vehicle's tilt before take-off, in degrees."""

    def __init__(self, ground_tilt: float = 0.0) -> None:
        # A vehicle that stands on its tail is level at a tilt of 90 degrees, so only lying on its back is abnormal.
        self._tilt_offset = 60.0 if ground_tilt > _TAILSITTER_TILT_DEGREES else 0.0
        self.upset_time: float | None = None
        """The time to which a crash would be dated, or None outside an upset."""
        self._last_upset_time = self._last_impact_cause_time = self._last_level_time = -math.inf
        self._collision_detector = CollisionDetector()
        self._has_descended_fast = False
        """Whether this upset has had a fast descent, after which the estimated sink rate settles slowly."""
        self._is_takeoff_flip = False
        """Whether the upset began before height or speed confirmed a flight, so that it may be handling on a bench."""
        self._overturn_time: float | None = None
        self._impact_time: float | None = None
        self._impact_height: float | None = None
        self._is_falling = self._is_likely_overturn = self._is_likely_impact = False
        """The states that confirm a crash if the log ends. Each is updated only by periods that measure it."""

    def is_upset(self, signals: Signals) -> bool:
        """Return whether `signals` show a steep tilt or a fast descent."""
        return self._is_tilted(signals) or _is_descending_fast(signals)

    def update(
        self, signals: Signals, height: float | None, *, was_airborne: bool, was_flying: bool, is_grounded: bool
    ) -> bool:
        """Add a period, and return whether the vehicle has crashed.

        Args:
            height: Metres above the take-off point.
            was_airborne: The vehicle counted as airborne at the start of the period.
            was_flying: It was airborne, and height or speed have confirmed the flight.
            is_grounded: The autopilot has landed or is disarmed.
        """
        t = signals.t
        has_collided = self._collision_detector.update(signals, height)
        if (
            self._detect_flip(signals)
            and self.upset_time is None
            and not was_flying
            and (was_airborne or not is_grounded)
        ):
            self.upset_time, self._is_takeoff_flip = t, True
        if (has_collided or self.is_upset(signals)) and (was_flying or self.upset_time is not None):
            self.upset_time = t if self.upset_time is None else self.upset_time
            self._last_upset_time = t
            is_tumbling = self._is_tilted(signals) and (signals.attitude_error or 0) > _TUMBLE_ERROR_DEGREES
            if not self._is_takeoff_flip and (has_collided or is_tumbling or _is_descending_fast(signals)):
                self._last_impact_cause_time = t
                self._has_descended_fast |= _is_descending_fast(signals)
        if signals.crash_alarm and (was_flying or self.upset_time is not None):
            self.upset_time = t if self.upset_time is None else self.upset_time
            return True
        if self.upset_time is None:
            return False
        if signals.min_tilt is None and signals.sink_rate is None and t - self._last_upset_time < _LONG_REST_SECONDS:
            return False  # a gap in the telemetry is no recovery
        if self._detect_overturn(signals, height, is_grounded) | self._detect_impact(signals, height, is_grounded):
            return True
        if self._overturn_time is None and self._impact_time is None:
            is_over = t - self._last_upset_time > _RECOVERY_SECONDS
            self.upset_time = None if is_over else max(self.upset_time, t - MAX_BACKDATING_SECONDS)
            if is_over:
                self._is_takeoff_flip = self._has_descended_fast = False
        return False

    def finish(self) -> bool:
        """Return whether the end of the log confirms a crash."""
        return self.upset_time is not None and (self._is_falling or self._is_likely_overturn or self._is_likely_impact)

    def _is_tilted(self, signals: Signals) -> bool:
        return (signals.max_tilt or 0) > UPSET_TILT_DEGREES + self._tilt_offset

    def _detect_flip(self, signals: Signals) -> bool:
        """Return whether the vehicle has gone from level to overturned within `_MAX_FLIP_SECONDS`."""
        if signals.min_tilt is None:
            return False
        if signals.min_tilt < _LEVEL_TILT_DEGREES + self._tilt_offset:
            self._last_level_time = signals.t
        is_overturned = (signals.max_tilt or 0) > OVERTURNED_TILT_DEGREES + self._tilt_offset
        return is_overturned and signals.t - self._last_level_time <= _MAX_FLIP_SECONDS

    def _detect_overturn(self, signals: Signals, height: float | None, is_grounded: bool) -> bool:
        if signals.min_tilt is None:
            return False
        is_near_ground = height is not None and height < _NEAR_GROUND_METRES
        if signals.min_tilt <= OVERTURNED_TILT_DEGREES + self._tilt_offset or (signals.speed or 0) > REST_SPEED:
            self._overturn_time = None
            is_uncontrolled = (signals.attitude_error or 0) > _UNCONTROLLED_ERROR_DEGREES
            self._is_likely_overturn = is_near_ground and is_uncontrolled and self.is_upset(signals)
            return False
        self._overturn_time = signals.t if self._overturn_time is None else self._overturn_time
        duration = signals.t - self._overturn_time
        is_controlled = signals.attitude_error is not None and signals.attitude_error < _CONTROLLED_ERROR_DEGREES
        is_certain = is_near_ground and not is_controlled and signals.speed is not None
        self._is_likely_overturn = is_certain or (duration > 0 and (is_near_ground or not is_controlled))
        if is_controlled and not is_grounded:
            self._overturn_time = None if duration > _LONG_REST_SECONDS else self._overturn_time
            return False
        # A vehicle that is turned over by hand is turned back before it is disarmed.
        needs_long_rest = self._is_takeoff_flip or not is_certain
        return is_grounded or duration >= (_LONG_REST_SECONDS if needs_long_rest else _SHORT_REST_SECONDS)

    def _detect_impact(self, signals: Signals, height: float | None, is_grounded: bool) -> bool:
        if (sink_rate := signals.sink_rate) is None:
            return False
        is_about_to_hit = height is not None and IMPACT_SINK_RATE < sink_rate > height / _IMPACT_FORECAST_SECONDS
        is_uncontrolled = (signals.attitude_error or 0) > _UNCONTROLLED_ERROR_DEGREES
        self._is_falling = is_about_to_hit or (is_uncontrolled and sink_rate > _UNCONTROLLED_SINK_RATE)
        # On landing, `height` is reset to 0.
        drift = 0 if is_grounded or height is None or self._impact_height is None else abs(height - self._impact_height)
        # A pilot who pulls out of a dive and lands descends the rest of the way under power.
        is_above_ground = self._impact_height is not None and self._impact_height > _MAX_IMPACT_HEIGHT_METRES
        max_sink_rate = _POWERED_SINK_RATE if is_above_ground or not self._has_descended_fast else REST_SINK_RATE
        if abs(sink_rate) > max_sink_rate or (signals.speed or 0) > REST_SPEED or drift > _MAX_REST_DRIFT_METRES:
            self._impact_time = self._impact_height = None
        elif self._impact_time is None and signals.t - self._last_impact_cause_time <= _MAX_STOPPING_SECONDS:
            self._impact_time, self._impact_height = signals.t, height
        elif self._impact_time is not None and signals.t - self._impact_time > _LONG_REST_SECONDS:
            self._impact_time = self._impact_height = None  # a hover after a dive
        is_at_rest = self._impact_time is not None
        self._is_likely_impact = is_at_rest and height is not None and height < _MAX_IMPACT_HEIGHT_METRES
        return is_at_rest and is_grounded


def _is_descending_fast(signals: Signals) -> bool:
    return (signals.sink_rate or 0) > (ROTORCRAFT_IMPACT_SINK_RATE if signals.fixed_wing == 0 else IMPACT_SINK_RATE)
