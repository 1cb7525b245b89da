"""Decides whether a vehicle is airborne: by the autopilot's land detector, or else by its height and speed."""

from streamer.readers.feeds.flight.signals import Signals

_FLIGHT_HEIGHT_METRES, _FLIGHT_SPEED = 2.0, 3.0
"""A vehicle that is carried or tested on a bench stays below this height, and this speed in m/s."""
_UNREFERENCED_FLIGHT_HEIGHT_METRES = 10.0
"""The same where the log starts in the air, so that the height of the ground is unknown."""
_GROUND_HEIGHT_METRES, _GROUND_SPEED, _GROUND_SINK_RATE = 1.0, 0.7, 0.3
_MAX_DRIFT_METRES = 0.02
"""In one period."""
_LANDING_SECONDS = 2.0
_UNMEASURED_FLIGHT_SECONDS = 10.0
_MAX_FLAG_AGE_SECONDS = 5.0


class TakeoffDetector:
    def __init__(self) -> None:
        self.is_airborne = False
        self.has_flown = False
        """Whether height or speed have confirmed this flight. On a bench, land detectors report take-offs too."""
        self.height: float | None = None
        """Metres above the take-off point."""
        self.ground_tilt = 0.0
        self._ground_height: float | None = None
        self._first_height: float | None = None
        self._landed_flag: tuple[bool, float] | None = None
        self._takeoff_time = self._last_motion_time = 0.0
        self._flight_period_count = 0

    def update(self, signals: Signals, is_armed: bool, is_upset: bool) -> None:
        """Add a period. During an upset, height and speed are not trusted to confirm a flight."""
        t, speed, was_airborne = signals.t, signals.speed or 0, self.is_airborne
        if signals.landed is not None:
            self._landed_flag = (bool(signals.landed), t)
        if signals.height is not None:
            self._first_height = signals.height if self._first_height is None else self._first_height
            self.height = signals.height - (self._ground_height or 0)
        is_flying = speed > _FLIGHT_SPEED or self._is_high()
        is_near_ground = self.height is not None and self.height < _GROUND_HEIGHT_METRES
        if not is_near_ground or speed > _GROUND_SPEED or abs(signals.sink_rate or 0) > _GROUND_SINK_RATE:
            self._last_motion_time = t
        has_flag = self._landed_flag is not None and t - self._landed_flag[1] <= _MAX_FLAG_AGE_SECONDS
        if not is_armed:
            self.is_airborne = False
        elif self._landed_flag and has_flag:
            self.is_airborne = not self._landed_flag[0]
        elif self.height is None:
            self.is_airborne = was_airborne or is_flying or self._landed_flag is None
        else:
            self.is_airborne = t - self._last_motion_time < _LANDING_SECONDS if was_airborne else is_flying
        if self.is_airborne:
            if not was_airborne:
                self._takeoff_time, self._flight_period_count, self.has_flown = t, 0, False
            self._flight_period_count += is_flying and not is_upset
            is_unmeasured = self.height is None and t - self._takeoff_time >= _UNMEASURED_FLIGHT_SECONDS
            self.has_flown |= self._flight_period_count > 1 or (is_unmeasured and has_flag)
            return
        self.ground_tilt = signals.min_tilt or self.ground_tilt
        if signals.height is None:
            return
        if has_flag or not is_armed or self._ground_height is None:
            self._ground_height = signals.height
        else:  # The reference follows a barometer's drift, and not a slow climb.
            self._ground_height += max(-_MAX_DRIFT_METRES, min(signals.height - self._ground_height, _MAX_DRIFT_METRES))
        self.height = signals.height - self._ground_height

    def _is_high(self) -> bool:
        if self.height is None or self._first_height is None:
            return False
        if self._ground_height is not None:
            return self.height > _FLIGHT_HEIGHT_METRES
        has_moved = abs(self.height - self._first_height) > _FLIGHT_HEIGHT_METRES
        return has_moved or self.height > _UNREFERENCED_FLIGHT_HEIGHT_METRES
