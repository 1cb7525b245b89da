"""Computes the indicators that depend on a flight's history: its phase, take-overs, failsafes and the landing."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from streamer.readers.feeds.flight.crash_detector import CrashDetector
from streamer.readers.feeds.flight.signals import Signals
from streamer.readers.feeds.flight.takeoff_detector import TakeoffDetector

Outputs = dict[str, Any]

_CONTROL_BY_STAGE = {"manual": "manual", "assisted": "assisted", "automatic": "automatic", "recovery": "automatic"}
STAGES = ("disarmed", *_CONTROL_BY_STAGE)
_FLAG_STATES = ("no", "yes")
OUTPUT_STATES = {
    "airborne": _FLAG_STATES,
    "crashed": _FLAG_STATES,
    "takeover": _FLAG_STATES,
    "failsafe": _FLAG_STATES,
    "failsafe_outcome": ("none", "handled", "piloted"),
    "flight_control": ("automatic", "assisted", "manual"),
    "measured_data": ("sufficient", "partial", "insufficient"),
}
OUTPUT_UNITS = {
    "height": "m",
    "automatic_time": "%",
    "takeovers": "",
    "operator_commands": "",
    "waypoints_reached": "%",
    "landing_error": "m",
    "landing_battery": "%",
}

WINDOW_SECONDS = 60.0
"""The time over which `automatic_time` and `operator_commands` are measured."""
TAKEOVER_FLAG_SECONDS = 3.0
_HEARTBEAT_TIMEOUT_SECONDS = 10.0
_MAX_PERIOD_SECONDS = 2.0
"""A longer interval between periods is a gap in the log, and counts as this long."""
_LANDING_HEIGHT_METRES, _LANDING_SINK_RATE = 10.0, 0.2
_REBOOT_TOLERANCE_SECONDS = 2.0
_MEASUREMENT_TIMEOUT_SECONDS = 10.0


@dataclass
class _Flight:
    """The history since the vehicle was last armed."""

    crash_detector: CrashDetector = field(default_factory=CrashDetector)
    is_crashed: bool = False
    takeover_count: int = 0
    takeover_time: float = -math.inf
    failsafe_outcome: str = "none"
    mission_progress: float | None = None
    """The percentage of the mission's items that had been started when it was last flown."""
    periods: deque[tuple[float, float, float, float]] = field(default_factory=deque)
    """(time, airborne seconds, automatic seconds, command count) for each airborne period of the window."""
    totals: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The sums of the last three columns of `periods`."""


class FlightMonitor:
    """The monitor of one vehicle. The outputs of the last `provisional_count` periods may still be changed in place."""

    def __init__(self) -> None:
        self._flight, self._takeoff_detector = _Flight(), TakeoffDetector()
        self._stage: str | None = None
        self._t = self._heartbeat_time = self._uptime = -math.inf
        self._failsafe: bool | None = None
        self._tracking_age = self._attitude_age = self._navigation_age = math.inf
        """The seconds of automatic flight since each was last measured."""
        self._provisional: deque[tuple[float, Outputs]] = deque()

    @property
    def provisional_count(self) -> int:
        return len(self._provisional)

    def update(self, signals: Signals) -> Outputs:
        """Add a period, and return its outputs. There are none while the autopilot's mode is unknown."""
        t = signals.t
        if signals.heartbeat is not None or signals.stage:
            self._heartbeat_time = t
        if signals.uptime is not None:
            if signals.uptime < self._uptime - _REBOOT_TOLERANCE_SECONDS:
                self._start_flight()
                self._takeoff_detector, self._stage, self._failsafe = TakeoffDetector(), None, None
            self._uptime = signals.uptime
        previous_control, stage = _CONTROL_BY_STAGE.get(self._stage or ""), signals.stage or self._stage
        if stage is None or t - self._heartbeat_time > _HEARTBEAT_TIMEOUT_SECONDS:
            self.finish()
            return {}
        control = _CONTROL_BY_STAGE.get(stage)
        if control and not previous_control:
            self._start_flight()
        duration, self._t, self._stage = min(t - self._t, _MAX_PERIOD_SECONDS), t, stage
        flight, takeoff = self._flight, self._takeoff_detector
        was_airborne, was_flying = takeoff.is_airborne, takeoff.is_airborne and takeoff.has_flown
        takeoff.update(signals, control is not None, flight.crash_detector.is_upset(signals))
        if takeoff.is_airborne and not was_airborne and flight.crash_detector.upset_time is None:
            flight.crash_detector = CrashDetector(takeoff.ground_tilt)
        is_airborne = takeoff.is_airborne and not flight.is_crashed
        if control == "automatic":
            flight.takeover_time = -math.inf
        elif previous_control == "automatic" and was_airborne and is_airborne:
            flight.takeover_count, flight.takeover_time = flight.takeover_count + 1, t
        outputs: Outputs = {
            "airborne": _FLAG_STATES[is_airborne],
            "crashed": _FLAG_STATES[flight.is_crashed],
            "takeover": _FLAG_STATES[t - flight.takeover_time < TAKEOVER_FLAG_SECONDS],
        }
        if signals.height is not None:
            outputs["height"] = takeoff.height
        self._add_failsafe(outputs, signals, control, is_airborne)
        if control:
            outputs |= {"flight_control": control, "takeovers": flight.takeover_count}
            self._add_mission_progress(outputs, signals)
        self._add_measured_data(outputs, signals, control, duration if control == "automatic" and is_airborne else 0.0)
        if is_airborne:
            self._add_independence(outputs, signals, duration, control == "automatic")
        if was_airborne and control and not flight.is_crashed:
            self._add_landing(outputs, signals, control)
        if not flight.is_crashed:
            self._detect_crash(outputs, signals, was_airborne, was_flying)
        return outputs

    def finish(self) -> None:
        """State that the telemetry has ended, which may confirm a crash. No output is provisional afterwards."""
        if not self._flight.is_crashed and self._flight.crash_detector.finish():
            self._confirm_crash()
        self._provisional.clear()

    def _start_flight(self) -> None:
        self.finish()
        self._flight = _Flight()

    def _add_failsafe(self, outputs: Outputs, signals: Signals, control: str | None, is_airborne: bool) -> None:
        self._failsafe = self._failsafe if signals.failsafe is None else bool(signals.failsafe)
        if self._failsafe is None:
            return
        flight = self._flight
        if self._failsafe and is_airborne and flight.failsafe_outcome != "piloted":
            flight.failsafe_outcome = "handled" if control == "automatic" else "piloted"
        outputs["failsafe"] = _FLAG_STATES[self._failsafe and control is not None]
        outputs["failsafe_outcome"] = flight.failsafe_outcome

    def _add_measured_data(
        self, outputs: Outputs, signals: Signals, control: str | None, automatic_seconds: float
    ) -> None:
        """Add whether execution and perception are measured. Setpoints are due only in automatic flight."""
        has_tracking = (signals.path_error, signals.altitude_error, signals.speed_error) != (None, None, None)
        self._tracking_age = 0.0 if has_tracking else self._tracking_age + automatic_seconds
        self._attitude_age = 0.0 if signals.attitude_error is not None else self._attitude_age + automatic_seconds
        self._navigation_age = 0.0 if signals.navigation is not None else self._navigation_age + automatic_seconds
        if control is None:
            return
        if control != "automatic" or max(self._tracking_age, self._navigation_age) < _MEASUREMENT_TIMEOUT_SECONDS:
            outputs["measured_data"] = "sufficient"
        elif min(self._tracking_age, self._attitude_age) < _MEASUREMENT_TIMEOUT_SECONDS:
            outputs["measured_data"] = "partial"
        else:
            outputs["measured_data"] = "insufficient"

    def _add_mission_progress(self, outputs: Outputs, signals: Signals) -> None:
        """While the mission runs, every waypoint that was due has been reached. Once it is left, all are due."""
        flight = self._flight
        if signals.in_mission and signals.mission_index is not None:
            outputs["waypoints_reached"] = 100.0
            if signals.mission_length:
                flight.mission_progress = min(100 * (signals.mission_index + 1) / signals.mission_length, 100.0)
        elif flight.mission_progress is not None:
            outputs["waypoints_reached"] = flight.mission_progress

    def _add_independence(self, outputs: Outputs, signals: Signals, duration: float, is_automatic: bool) -> None:
        flight, command_count = self._flight, signals.command_count or 0.0
        flight.periods.append((signals.t, duration, duration * is_automatic, command_count))
        airborne_seconds, automatic_seconds, command_total = flight.totals
        airborne_seconds += duration
        automatic_seconds += duration * is_automatic
        command_total += command_count
        while flight.periods[0][0] <= signals.t - WINDOW_SECONDS:
            _, old_duration, old_automatic_duration, old_command_count = flight.periods.popleft()
            airborne_seconds -= old_duration
            automatic_seconds -= old_automatic_duration
            command_total -= old_command_count
        flight.totals = (airborne_seconds, automatic_seconds, command_total)
        if airborne_seconds > 1e-6:
            outputs["automatic_time"] = abs(round(100 * automatic_seconds / airborne_seconds, 3))
        outputs["operator_commands"] = command_total

    def _add_landing(self, outputs: Outputs, signals: Signals, control: str) -> None:
        """Add the indicators of the final descent and the touchdown."""
        takeoff = self._takeoff_detector
        is_low = takeoff.height is not None and takeoff.height < _LANDING_HEIGHT_METRES
        is_descending = self._stage == "recovery" and is_low and (signals.sink_rate or 0) > _LANDING_SINK_RATE
        if is_descending or not takeoff.is_airborne:
            if signals.battery is not None:
                outputs["landing_battery"] = signals.battery
            if signals.path_error is not None and control == "automatic":
                outputs["landing_error"] = signals.path_error

    def _detect_crash(self, outputs: Outputs, signals: Signals, was_airborne: bool, was_flying: bool) -> None:
        detector, takeoff = self._flight.crash_detector, self._takeoff_detector
        is_crashed = detector.update(
            signals,
            takeoff.height,
            was_airborne=was_airborne,
            was_flying=was_flying,
            is_grounded=not takeoff.is_airborne,
        )
        self._provisional.append((signals.t, outputs))
        while self._provisional and (detector.upset_time is None or self._provisional[0][0] < detector.upset_time):
            self._provisional.popleft()
        if is_crashed:
            self._confirm_crash()

    def _confirm_crash(self) -> None:
        self._flight.is_crashed = True
        for _, outputs in self._provisional:
            outputs |= {"airborne": "no", "crashed": "yes"}
        self._provisional.clear()
