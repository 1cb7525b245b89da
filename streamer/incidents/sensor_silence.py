"""Detects a sensor that falls silent, and its return.

Most sensors send no reading while the sky is empty, so silence is reported only where messages were expected: from a
sensor that sends heartbeats, from one that lost several tracks at once, and from one that the user has given a timeout.
"""

from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass
from typing import Any

from streamer.engine.event_validation import compute_stable_hash
from streamer.incidents.incident import SensorUpdate

MAX_SENSORS = 1000
"""Beyond this, a new sensor replaces the one that has been silent for longest."""
MIN_TIMEOUT_SECONDS = 30.0
_TIMEOUT_INTERVALS = 3
_MIN_HEARTBEAT_COUNT = 3
_MIN_HEARTBEAT_SECONDS, _MAX_HEARTBEAT_SECONDS = 0.5, 600.0
_MAX_LEARNED_GAP_SECONDS = 130.0
"""A reported silence up to this long is taken as the sensor's usual interval. Sky-Spy's is 60 s."""
_MIN_LOST_TRACK_COUNT = 3
_MAX_TICK_GAP_SECONDS = 40.0
"""After a longer gap between ticks, the service was not listening, so the timeouts start again."""


@dataclass(slots=True)
class _Sensor:
    last_received: float
    heartbeat_received: float = 0.0
    heartbeat_count: int = 0
    heartbeat_interval: float = 0.0
    """The longest so far."""
    silent_since: float | None = None
    """While it is reported as silent: its `last_received` at that time."""
    is_idle: bool = False
    """Whether the present silence has been found to be no fault."""


class SilenceDetector:
    """`timeouts` has the seconds after which a named sensor is silent in any case, even if it has never reported."""

    def __init__(self, timeouts: Mapping[str, float], count_last_tracks: Callable[[str, float], int]) -> None:
        self.timeouts, self._count_last_tracks = timeouts, count_last_tracks
        self._sensors: dict[str, _Sensor] = {}
        self._last_tick = self._listening_since = 0.0

    @property
    def needs_ticks(self) -> bool:
        return bool(self.timeouts) or not all(sensor.is_idle for sensor in self._sensors.values())

    def list_silent_sensors(self) -> list[str]:
        return [name for name, sensor in self._sensors.items() if sensor.silent_since is not None]

    def record_message(self, name: str, received: float) -> _Sensor:
        if (sensor := self._sensors.get(name)) is None:
            if len(self._sensors) >= MAX_SENSORS + len(self.timeouts):
                evictable = (name for name in self._sensors if name not in self.timeouts)
                del self._sensors[min(evictable, key=lambda name: self._sensors[name].last_received)]
            sensor = self._sensors[name] = _Sensor(received)
        sensor.last_received, sensor.is_idle = received, False
        return sensor

    def record_heartbeat(self, name: str, received: float) -> None:
        sensor = self.record_message(name, received)
        interval = received - sensor.heartbeat_received
        if interval < _MIN_HEARTBEAT_SECONDS:
            return
        is_after_outage = sensor.silent_since is not None or sensor.heartbeat_received < self._listening_since
        if interval <= (_MAX_LEARNED_GAP_SECONDS if is_after_outage else _MAX_HEARTBEAT_SECONDS):
            sensor.heartbeat_interval = max(sensor.heartbeat_interval, interval)
        elif sensor.heartbeat_count < _MIN_HEARTBEAT_COUNT:
            sensor.heartbeat_count = 0
        sensor.heartbeat_received, sensor.heartbeat_count = received, sensor.heartbeat_count + 1

    def apply_tick(self, now: float) -> list[SensorUpdate]:
        if now - self._last_tick > _MAX_TICK_GAP_SECONDS:
            self._listening_since = now
        self._last_tick = now
        for name in self.timeouts.keys() - self._sensors.keys():
            self.record_message(name, now)
        updates = []
        for name, sensor in self._sensors.items():
            if sensor.silent_since is None:
                if self._is_silent(name, sensor, now - max(sensor.last_received, self._listening_since)):
                    sensor.silent_since = since = sensor.last_received
                    updates.append(SensorUpdate("silent", _compute_silence_id(name, since), name, since, now))
            elif sensor.last_received != (since := sensor.silent_since):
                sensor.silent_since = None
                updates.append(SensorUpdate("returned", _compute_silence_id(name, since), name, since, now))
        return sorted(updates, key=lambda update: update.sensor)

    def create_snapshot(self) -> dict[str, Any]:
        sensors = {name: list(astuple(sensor)) for name, sensor in self._sensors.items()}
        return {"sensors": sensors, "last_tick": self._last_tick, "listening_since": self._listening_since}

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None:
        self._sensors = {name: _Sensor(*fields) for name, fields in snapshot["sensors"].items()}
        self._last_tick, self._listening_since = snapshot["last_tick"], snapshot["listening_since"]

    def _is_silent(self, name: str, sensor: _Sensor, seconds: float) -> bool:
        if name in self.timeouts:
            return seconds > self.timeouts[name]
        if sensor.is_idle or seconds <= max(MIN_TIMEOUT_SECONDS, _TIMEOUT_INTERVALS * sensor.heartbeat_interval):
            return False
        if sensor.heartbeat_count >= _MIN_HEARTBEAT_COUNT:
            return True
        # Readings without a sensor's name may come from many devices. Tracks may end while the service is down.
        sensor.is_idle = (
            not name
            or sensor.last_received < self._listening_since
            or self._count_last_tracks(name, sensor.last_received) < _MIN_LOST_TRACK_COUNT
        )
        return not sensor.is_idle


def _compute_silence_id(name: str, since: float) -> str:
    return f"sensor-{compute_stable_hash(f'{since!r} {name}'):016x}"
