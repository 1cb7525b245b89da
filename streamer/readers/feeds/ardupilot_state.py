"""The state of an ArduPilot vehicle that a log records only when it changes.

The numbers are those of LogEvent and LogErrorSubsystem in AP_Logger.h, and of ModeReason.h.
"""

import re

from streamer.readers.feeds.binary_framing import Record
from streamer.readers.feeds.flight_modes import COPTER_TYPE, PLANE_TYPE, get_ardupilot_mode, get_vehicle_class

STATE_MESSAGE_TYPES = frozenset({"MODE", "ARM", "EV", "ERR", "STAT", "MSG", "VER", "PARM"})
STATE_PATHS = ("mode", "armed", "vehicle", "landed", "failsafe", "fence_breach", "version")
_VERSION_PATTERN = re.compile(r" V(\d{1,2})\.(\d{1,2})\b")
_ARMED_BY_EVENT = {10: True, 11: False}
_LANDED_BY_EVENT = {18: True, 28: False}
_VEHICLE_TYPES = {"Rover": 10, "Copter": COPTER_TYPE, "Plane": PLANE_TYPE, "Tracker": 5, "ArduSub": 12, "Blimp": 7}
"""MAV_TYPE, by the suffix of the firmware name."""
_FENCE_SUBSYSTEM, _FENCE_REASON = 9, 10
_FAILSAFE_SUBSYSTEMS = frozenset({5, 6, 7, 8, 17, 20, 23, 26, 27, 29})
"""Radio, battery, GPS, ground station, estimator, ADS-B, terrain, sensors, leak and vibration."""
_FAILSAFE_REASONS = frozenset({3, 4, 5, 6, 11, 19, 23, 24, 25, 50, 51})
"""The reasons for a mode change that are failsafes. Plane reports most of its failsafes only in this way."""


class ArdupilotState:
    def __init__(self) -> None:
        self.started_armed: bool | None = None
        """Whether the vehicle was armed when the log began, once a message has shown it."""
        self._vehicle_type = COPTER_TYPE
        self._version: int | None = None
        """The firmware's, such as 306 for 3.6."""
        self._mode_number: int | None = None
        self._mode_reason: int | None = None
        self._armed: bool | None = None
        self._landed: bool | None = None
        self._active_errors: set[int] = set()
        self.record: Record = {}
        """The values of `STATE_PATHS`. It is empty until the mode or the armed state is known."""

    def assume_armed(self, is_armed: bool) -> None:
        """Set the armed state, unless a message has set it."""
        self._armed = is_armed if self._armed is None else self._armed
        self.record = self._create_record()

    def restart(self) -> None:
        """Discard the state of the previous boot. The vehicle is disarmed until a message shows otherwise."""
        self._mode_number = self._mode_reason = self._landed = None
        self._armed, self._active_errors = False, set()
        self.record = self._create_record()

    def apply_message(self, message_type: str, message: Record) -> bool:
        """Apply `message`, and return whether `record` has changed."""
        if message_type == "MODE":
            mode_number = message.get("ModeNum", message.get("Mode"))
            self._mode_number = mode_number if isinstance(mode_number, int) else self._mode_number
            self._mode_reason = message.get("Rsn")
        elif message_type == "EV":
            self._apply_event(message.get("Id", 0))
        elif message_type == "ERR":
            update = self._active_errors.add if message.get("ECode") else self._active_errors.discard
            update(message.get("Subsys", 0))
        elif message_type == "ARM" and "ArmState" in message:
            self._set_armed(bool(message["ArmState"]), is_change=True)
        elif message_type == "STAT" and "Armed" in message:
            self._set_armed(bool(message["Armed"]), is_change=False)
            self._landed = not message["isFlying"] if "isFlying" in message else None
        elif message_type == "PARM":
            if message.get("Name") == "LOG_DISARMED" and message.get("Value") and self._armed is None:
                self._set_armed(False, is_change=False)
            if message.get("Name") != "TECS_CLMB_MAX":
                return False
            self._vehicle_type = PLANE_TYPE  # a vendor's firmware may have any name
        elif message_type in ("MSG", "VER"):
            self._apply_firmware_name(str(message.get("FWS") or message.get("Message", "")))
        previous_record, self.record = self.record, self._create_record()
        return self.record != previous_record

    def _apply_firmware_name(self, text: str) -> None:
        """Set the vehicle type and the version, if `text` is a firmware name such as "ArduCopter V4.5.7"."""
        for suffix, vehicle_type in _VEHICLE_TYPES.items():
            if text.partition(" V")[0].endswith(suffix):
                self._vehicle_type = vehicle_type
                if match := _VERSION_PATTERN.search(text):
                    self._version = 100 * int(match[1]) + int(match[2])

    def _apply_event(self, event_id: int) -> None:
        if event_id in _ARMED_BY_EVENT:
            self._set_armed(_ARMED_BY_EVENT[event_id], is_change=True)
        elif event_id in _LANDED_BY_EVENT:
            self._landed = _LANDED_BY_EVENT[event_id]

    def _set_armed(self, is_armed: bool, is_change: bool) -> None:
        if self.started_armed is None:
            self.started_armed = is_armed != is_change
        if self._armed and not is_armed:
            self._active_errors.clear()
            self._mode_reason, self._landed = None, True if self._landed is not None else None
        self._armed = is_armed

    def _create_record(self) -> Record:
        if self._mode_number is None and self._armed is None:
            return {}
        return {
            "mode": None if self._mode_number is None else get_ardupilot_mode(self._vehicle_type, self._mode_number),
            "armed": self._armed,
            "vehicle": get_vehicle_class(self._vehicle_type),
            "version": self._version,
            "landed": self._landed,
            "failsafe": self._mode_reason in _FAILSAFE_REASONS or bool(self._active_errors & _FAILSAFE_SUBSYSTEMS),
            "fence_breach": self._mode_reason == _FENCE_REASON or _FENCE_SUBSYSTEM in self._active_errors,
        }
