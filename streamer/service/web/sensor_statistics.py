"""What each sensor has sent since the service started, and what was wrong with it, in a fixed amount of memory."""

import re
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from heapq import nsmallest
from itertools import chain
from typing import Generic, TypeVar

import numpy as np

from streamer.engine.event_validation import MAX_NAME_LENGTH
from streamer.engine.events import Event, Frame, Reading
from streamer.engine.step_result import Step
from streamer.incidents.rows import Heartbeat

MAX_SENSOR_ENTRIES = 500
MAX_PROBLEM_ENTRIES = 100
"""The limit for causes of rejection, and the one for unknown fields."""
MAX_SENSORS_PER_PROBLEM = 5
RATE_WINDOW_SECONDS = 60
_MIN_RATE_SECONDS = 2
_MAX_TEXT_LENGTH = 400
_COLUMN_TYPES = (list, tuple, np.ndarray)
_ROW_PREFIX = re.compile(r"row \d+: ")
_QUOTED_VALUE = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
_UNQUOTED_VALUE = re.compile(r"(?<=got )[^;]*|(?<!\w)-?\d[\w.,+-]*")


@dataclass(slots=True)
class Entry:
    count: int = 0
    last_time: float = 0.0
    """The Unix time of the latest occurrence."""


@dataclass(slots=True)
class SensorEntry(Entry):
    """`count` is the number of readings received, including duplicate and rejected ones."""

    first_time: float = 0.0
    duplicate_count: int = 0
    too_old_count: int = 0
    rejected_count: int = 0
    recent_counts: deque[list[int]] = field(default_factory=lambda: deque(maxlen=RATE_WINDOW_SECONDS + 1))
    """[Unix second, reading count] for the last seconds that had readings."""

    def add_readings(self, count: int, received: float) -> None:
        """Add `count` readings, or none for a heartbeat, that arrived at Unix time `received`."""
        self.count += count
        self.first_time, self.last_time = self.first_time or received, max(self.last_time, received)
        if self.recent_counts and self.recent_counts[-1][0] >= int(received):
            self.recent_counts[-1][1] += count
        else:
            self.recent_counts.append([int(received), count])

    def compute_rate(self, now: float) -> float | None:
        """Return the readings a second over the last `RATE_WINDOW_SECONDS`, or None if the sensor is too new."""
        if now - self.first_time < _MIN_RATE_SECONDS:
            return None
        start_second = int(now) - RATE_WINDOW_SECONDS
        count = sum(count for second, count in self.recent_counts if second >= start_second)
        return count / (now - max(start_second, self.first_time))


@dataclass(slots=True)
class ProblemEntry(Entry):
    """A cause of rejection, with the `topic` and `reason` of its latest message, or an unknown field."""

    topic: str = ""
    reason: str = ""
    sensors: dict[str, None] = field(default_factory=dict)
    """The last `MAX_SENSORS_PER_PROBLEM` sensors that had it, oldest first."""

    def add_sensor(self, name: str) -> None:
        self.sensors.pop(name := name[:MAX_NAME_LENGTH], None)
        self.sensors[name] = None
        if len(self.sensors) > MAX_SENSORS_PER_PROBLEM:
            del self.sensors[next(iter(self.sensors))]


E = TypeVar("E", bound=Entry)


class BoundedEntries(dict[str, E], Generic[E]):
    """Creates an entry on first access. At `max_size`, it first evicts the quarter with the lowest counts.

    Evicting by age would let a stream of new names remove a sensor that has gone silent.
    """

    def __init__(self, create_entry: Callable[[], E], max_size: int) -> None:
        self._create_entry, self._max_size = create_entry, max_size
        self.evicted_count = 0

    def __missing__(self, key: str) -> E:
        if len(self) >= self._max_size:
            for evicted_key in nsmallest(self._max_size // 4, self, key=lambda name: self[name].count):
                del self[evicted_key]
                self.evicted_count += 1
        return self.setdefault(key, self._create_entry())


class SensorStatistics:
    """Readings without a sensor are counted under the empty name."""

    def __init__(self) -> None:
        self.start_time = time.time()
        self.sensors = BoundedEntries(SensorEntry, MAX_SENSOR_ENTRIES)
        self.rejections = BoundedEntries(ProblemEntry, MAX_PROBLEM_ENTRIES)
        """Keyed by `extract_cause`."""
        self.unknown_fields = BoundedEntries(ProblemEntry, MAX_PROBLEM_ENTRIES)

    def record_rejection(self, topic: str, reason: str) -> None:
        """Count a rejected message or frame row under its cause."""
        entry = self.rejections[extract_cause(reason)]
        entry.count, entry.last_time = entry.count + 1, time.time()
        entry.topic, entry.reason = topic[:_MAX_TEXT_LENGTH], reason[:_MAX_TEXT_LENGTH]

    def record_heartbeats(self, heartbeats: Sequence[Heartbeat]) -> None:
        """Record the status messages of receivers, which show that they work while they have nothing to report."""
        for _, received, name in heartbeats:
            if name is not None:
                self.sensors[name[:MAX_NAME_LENGTH]].add_readings(0, received)

    def record_step(self, step: Step, events: Sequence[Event]) -> None:
        """Count the readings of `events` by sensor and by their outcome in `step`."""
        row_sensors = [
            (event.sensor,) if type(event) is Reading and type(event.sensor) is str else _list_row_sensors(event)
            for event in events
        ]
        last_times = {
            name: event.received
            for event, names in zip(events, row_sensors, strict=True)
            for name in names or _list_empty_frame_sensors(event)
        }
        reading_counts = Counter(chain.from_iterable(row_sensors))
        rejected_counts = self._attribute_rejections(step, row_sensors) if step.refused else {}
        applied_counts = _count_applied_rows(step, row_sensors) if step.duplicates else None
        for name, received in last_times.items():
            entry = self.sensors[name[:MAX_NAME_LENGTH]]
            count, rejected_count = reading_counts[name], rejected_counts.get(name, 0)
            entry.add_readings(count, received)
            entry.rejected_count += rejected_count
            entry.too_old_count += step.too_old_by_sensor.get(name, 0)
            if applied_counts is not None:
                entry.duplicate_count += count - applied_counts[name] - rejected_count
        if step.ignored:
            self._record_unknown_fields(step.ignored, events, row_sensors)

    def _attribute_rejections(self, step: Step, row_sensors: Sequence[Sequence[str]]) -> Counter[str]:
        """Add each rejected reading's sensor to the entry of its cause. Return the rejected readings by sensor."""
        counts = Counter[str]()
        for rejection in step.refused:
            names = row_sensors[rejection.event]
            entry = self.rejections.get(extract_cause(rejection.reason))
            for name in names if rejection.row is None else (names[rejection.row],):
                counts[name] += 1
                if entry:
                    entry.add_sensor(name)
        return counts

    def _record_unknown_fields(
        self, field_names: set[str], events: Sequence[Event], row_sensors: Sequence[Sequence[str]]
    ) -> None:
        counts = Counter(
            (field_name, sensor)
            for event, sensors in zip(events, row_sensors, strict=True)
            if sensors and type(values := getattr(event, "values", None)) is dict
            for field_name in values.keys() & field_names
            for sensor in sensors
        )
        for (field_name, sensor), count in counts.items():
            entry = self.unknown_fields[field_name]
            entry.count, entry.last_time = entry.count + count, events[-1].received
            entry.add_sensor(sensor)


def extract_cause(reason: str) -> str:
    """Return `reason` without its row number and values, so that rejections for one cause have the same result.

    >>> extract_cause("row 3: speed_2: got 'fast'; give a number from 0 to 1,000")
    'speed_2: got …; give a number from … to …'
    """
    prefix = _ROW_PREFIX.match(reason)
    return _mask_values(reason[prefix.end() if prefix else 0 :][:_MAX_TEXT_LENGTH])


@lru_cache(maxsize=256)
def _mask_values(reason: str) -> str:
    return _UNQUOTED_VALUE.sub("…", _QUOTED_VALUE.sub("…", reason))


def _list_row_sensors(event: Event) -> Sequence[str]:
    """Return the sensor of each reading in `event`, which may be invalid. A frame without a valid `track` has one."""
    if not isinstance(event, Reading | Frame):
        return ()
    row_count = len(event.track) if isinstance(event, Frame) and isinstance(event.track, _COLUMN_TYPES) else 1
    if isinstance(event.sensor, _COLUMN_TYPES) and len(event.sensor) == row_count:
        return list(map(_get_sensor_name, event.sensor))
    return [_get_sensor_name(event.sensor)] * row_count


def _list_empty_frame_sensors(event: Event) -> Sequence[str]:
    """Return the sensor of `event`, which has no readings, if it is a frame."""
    return (_get_sensor_name(event.sensor),) if isinstance(event, Frame) else ()


def _get_sensor_name(sensor: object) -> str:
    return str(sensor) if isinstance(sensor, str | int) else ""


def _count_applied_rows(step: Step, row_sensors: Sequence[Sequence[str]]) -> Counter[str]:
    origins = zip(step.event_index.tolist(), step.frame_row.tolist(), strict=True)
    return Counter(row_sensors[event_index][row] for event_index, row in origins if row_sensors[event_index])
