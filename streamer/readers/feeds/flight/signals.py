"""The quantities that a flight feed's `signals` section gives the monitor for each period."""

from dataclasses import dataclass, field, fields
from typing import Any


def _declare_signal(unit: str = "") -> Any:
    return field(default=None, metadata={"unit": unit})


@dataclass(slots=True)
class Signals:
    """One period's signals. None is not measured, and a flag is 0 or 1."""

    t: float
    stage: str | None = _declare_signal()
    heartbeat: float | None = _declare_signal()
    """Any value shows that the autopilot is reporting."""
    uptime: float | None = _declare_signal("s")
    """The time since boot, where `t` is another clock."""
    landed: float | None = _declare_signal()
    """The flag of the autopilot's land detector."""
    fixed_wing: float | None = _declare_signal()
    """1 if the vehicle may be in wing-borne flight, and 0 for a rotorcraft."""
    height: float | None = _declare_signal("m")
    """Above any fixed level."""
    speed: float | None = _declare_signal("m/s")
    """Over the ground."""
    sink_rate: float | None = _declare_signal("m/s")
    """The period's highest."""
    max_tilt: float | None = _declare_signal("deg")
    min_tilt: float | None = _declare_signal("deg")
    """The extremes of the angle between the vehicle's vertical axis and the vertical."""
    attitude_error: float | None = _declare_signal("deg")
    path_error: float | None = _declare_signal("m")
    altitude_error: float | None = _declare_signal("m")
    speed_error: float | None = _declare_signal("m/s")
    navigation: float | None = _declare_signal()
    """Any value shows that the quality of the fix or of the estimate is reported."""
    battery: float | None = _declare_signal("%")
    crash_alarm: float | None = _declare_signal()
    """The flag of the autopilot's own crash detector."""
    failsafe: float | None = _declare_signal()
    command_count: float | None = _declare_signal()
    """The number of operator commands that change the flight."""
    in_mission: float | None = _declare_signal()
    mission_index: float | None = _declare_signal()
    """The index of the current mission item, from 0."""
    mission_length: float | None = _declare_signal()


SIGNAL_UNITS: dict[str, str] = {signal.name: signal.metadata["unit"] for signal in fields(Signals) if signal.metadata}
