"""Detects a loss of ground speed that braking cannot explain. All thresholds are this project's judgement."""

import math

from streamer.readers.feeds.flight.signals import Signals

_GRAVITY = 9.81
_MAX_INTERVAL_SECONDS = 1.5
"""Between two speeds that are compared. A longer interval is a gap in the telemetry."""
_MAX_BRAKING_TILT_DEGREES = 60.0
_ROTORCRAFT_SPEED_LOSS, _FIXED_WING_SPEED_LOSS = 5.5, 10.0
"""m/s in two periods, beyond what the tilt explains. Drag explains less."""
_FIXED_WING_SINK_RATE = 3.0
"""m/s. A belly landing or a net stops a fixed-wing aircraft abruptly too, but after a flare."""
_MIN_FLIGHT_HEIGHT_METRES = 2.0
"""A ground vehicle, which brakes without tilting, stays below this height."""


class CollisionDetector:
    """The detector of one flight. A rotorcraft at a tilt decelerates by at most g * tan(tilt), plus drag."""

    def __init__(self) -> None:
        self._previous: Signals | None = None
        self._previous_loss = 0.0
        self._has_climbed = False

    def update(self, signals: Signals, height: float | None) -> bool:
        """Add a period at `height` metres above the take-off point. Return whether it ends a collision."""
        self._has_climbed |= height is not None and height > _MIN_FLIGHT_HEIGHT_METRES
        if signals.speed is None or signals.min_tilt is None or signals.max_tilt is None:
            return False
        previous, self._previous = self._previous, signals
        previous_loss, self._previous_loss = self._previous_loss, 0.0
        if previous is None or (interval := signals.t - previous.t) > _MAX_INTERVAL_SECONDS:
            return False
        tilt = min((signals.min_tilt + signals.max_tilt) / 2, _MAX_BRAKING_TILT_DEGREES)
        braking = _GRAVITY * math.tan(math.radians(tilt)) * interval
        self._previous_loss = loss = max((previous.speed or 0) - signals.speed - braking, 0)
        if not loss or not self._has_climbed:
            return False
        if signals.fixed_wing == 0:
            return loss + previous_loss > _ROTORCRAFT_SPEED_LOSS
        sink_rate = max(signals.sink_rate or 0, previous.sink_rate or 0)
        return loss + previous_loss > _FIXED_WING_SPEED_LOSS and sink_rate > _FIXED_WING_SINK_RATE
