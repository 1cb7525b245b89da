"""Validation of a batch of events, and its conversion to rows. An invalid event or row is rejected individually.

Readings and frames have separate code paths on purpose: NumPy's overhead per call would dominate a single reading.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from hashlib import blake2b
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.engine.events import Column, Event, Frame, Reading, StageChange, Tick
from streamer.errors import InputError, format_unknown_name, format_value
from streamer.maths.array_types import Floats, Ints
from streamer.maths.jit import compiled
from streamer.model.field_encoding import Field
from streamer.model.model import Model

MAX_AHEAD_SECONDS = 86_400.0
"""The maximum by which an event time may be ahead of the wall clock."""
MIN_EVENT_TIME = -1e11

Hashes = NDArray[np.uint64]
READING, STAGE, TICK = range(3)
SAME_STAGE = -1

MAX_NAME_LENGTH = 200

KIND, TIME, SENSOR_INDEX, STAGE_INDEX, RECEIVED, _EVENT_INDEX, _FRAME_ROW = range(_METADATA_COUNT := 7)
"""The columns of `ValidatedBatch.metadata`. KIND is READING, STAGE or TICK, and TIME is NaN where none was given."""

_MAX_FIELD_NAME_LENGTH = 200
_MAX_REPORTED_FIELDS = 100
_AGE_FIELD = Field("age", low=0)
_TIME_FIELD = Field("t", low=MIN_EVENT_TIME)


@dataclass(frozen=True, slots=True)
class RejectedEvent:
    """An event, or a row of a frame, that was not applied."""

    event: int
    """The event's index in the batch."""
    row: int | None
    """The row within a frame, or None for the whole event."""
    reason: str


class Row(NamedTuple):
    """One row of a `ValidatedBatch`, without its values."""

    index_in_batch: int
    kind: int
    track: str | None
    t: float | None
    sensor: str
    stage: int
    received: float
    event_index: int
    frame_row: int


def validate_name(key: str, name: str) -> None:
    if len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(f"{key} {format_value(name)}: a name has at most {MAX_NAME_LENGTH} characters, all printable")


@lru_cache(maxsize=1024)
def hash_sensor_name(name: str) -> int:
    return compute_stable_hash(name)


@lru_cache(maxsize=16)
def _compute_multipliers(field_names: tuple[str, ...]) -> Hashes:
    """Return an odd number for each field, and a last one for the time."""
    return np.array([compute_stable_hash(name) | 1 for name in (*field_names, "")], np.uint64)


def compute_stable_hash(text: str) -> int:
    """Return a 64-bit hash that, unlike `hash`, is the same in every process."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest())


class ValidatedBatch:
    """One row per valid reading, stage change and tick, in arrival order.

    `track_names` has each row's track, or None for all tracks. `metadata` has shape (row_count, 7). `values` has shape
    (row_count, field_count), with NaN for an absent value. `frame_indices` has the batch indices of the Frame events.
    """

    def __init__(self, model: Model, events: Iterable[Event]) -> None:
        self._model, self._fields = model, model.columns
        self.track_names: list[str | None] = []
        self.rejections: list[RejectedEvent] = []
        self.ignored_fields: set[str] = set()
        self.frame_indices: set[int] = set()
        self._sensor_indices = {"": 0}
        self._blocks: list[tuple[Floats, Floats]] = []
        """The metadata and the values of consecutive rows."""
        self._pending_metadata: list[float] = []
        self._pending_values: list[float] = []
        self._age_entries: list[tuple[int | slice, int, float | Floats]] = []
        for event_index, event in enumerate(events):
            try:
                if isinstance(event, Reading):
                    self._add_reading(event_index, event)
                elif isinstance(event, Frame):
                    self._add_frame(event_index, event)
                else:
                    self._add_control_event(event_index, event)
            except InputError as error:
                self.rejections.append(RejectedEvent(event_index, None, str(error)))
        if self._pending_metadata or not self._blocks:
            self._flush_pending_rows()
        self.metadata: Floats
        self.values: Floats
        self.metadata, self.values = (
            self._blocks[0] if len(self._blocks) == 1 else map(np.concatenate, zip(*self._blocks, strict=True))
        )
        self._sensor_names = list(self._sensor_indices)
        self._ages = np.zeros(self.values.shape) if self._age_entries else None
        if self._ages is not None:
            for rows, column, age in self._age_entries:
                self._ages[rows, column] = age
            self._ages[np.isnan(self._ages)] = 0

    def get_row(self, index: int) -> Row:
        kind, t, sensor, stage, received, event_index, frame_row = self.metadata[index].tolist()
        track, sensor_name = self.track_names[index], self._sensor_names[int(sensor)]
        return Row(
            index,
            int(kind),
            track,
            t if t == t else None,
            sensor_name,
            int(stage),
            received,
            int(event_index),
            int(frame_row),
        )

    def select_values(self, rows: Ints) -> tuple[Floats, Floats]:
        """Return copies of the values of `rows`, and of their ages in seconds."""
        values = self.values.take(rows, axis=0)
        return values, np.zeros(values.shape) if self._ages is None else self._ages.take(rows, axis=0)

    def get_origins(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the index of the event of each of `rows`, and the row within that event."""
        origins = self.metadata.take(rows, axis=0)
        return origins[:, _EVENT_INDEX].astype(np.intp), origins[:, _FRAME_ROW].astype(np.intp)

    def compute_sensor_hashes(self) -> Hashes:
        """Return the hash of the sensor's name for each value of SENSOR_INDEX."""
        return np.array(list(map(hash_sensor_name, self._sensor_names)), np.uint64)

    def compute_digests(self) -> Hashes:
        """Return a 64-bit hash of each row's values and time, for deduplication. Absent values do not contribute."""
        return _compute_digests(self.values, self.metadata, _compute_multipliers(tuple(self._model.fields)))

    def _flush_pending_rows(self) -> None:
        """Convert the pending single-row events to one block."""
        metadata = np.array(self._pending_metadata, float).reshape(-1, _METADATA_COUNT)
        values = np.array(self._pending_values, float).reshape(len(metadata), len(self._fields.all))
        self._blocks.append((metadata, values))
        self._pending_metadata, self._pending_values = [], []

    def _get_sensor_index(self, sensor: Any) -> int:
        name = sensor if type(sensor) is str else "" if sensor is None else _parse_name("sensor", sensor)
        return self._sensor_indices.setdefault(name, len(self._sensor_indices))

    def _add_reading(self, event_index: int, event: Reading) -> None:
        track = event.track if type(event.track) is str else _parse_name("track", event.track)
        sensor = self._get_sensor_index(event.sensor)
        t = _parse_time(event.t, event.received)
        unknown_names: list[Any] = []
        row = self._fields.encode(_require_mapping("values", event.values), unknown_names)
        stage = SAME_STAGE if event.stage is None else self._parse_stage(event.stage)
        if unknown_names:
            self._record_unknown_fields(unknown_names, event.values, stage != SAME_STAGE)
        if event.ages is not None:
            self._age_entries += [
                (
                    len(self.track_names),
                    column,
                    age if type(age) is float and 0 <= age < 1e9 else _AGE_FIELD.encode(age),
                )
                for column, age in self._resolve_age_columns(event.ages)
            ]
        self._pending_values += row
        self._pending_metadata += READING, t, sensor, stage, event.received, event_index, 0
        self.track_names.append(track)

    def _add_control_event(self, event_index: int, event: StageChange | Tick) -> None:
        if isinstance(event, Tick):
            kind, track, t, stage = TICK, None, math.nan, SAME_STAGE
        elif isinstance(event, StageChange):
            if event.stage is None:
                raise InputError(format_unknown_name("stage", None, self._model.stages))
            track = None if event.track is None else _parse_name("track", event.track)
            kind, t, stage = STAGE, _parse_time(event.t, event.received), self._model.get_stage_index(event.stage)
        else:
            raise InputError(f"expected a Reading, Frame, StageChange or Tick; got {format_value(event)}")
        self._pending_values += self._fields.encode({}, [])
        self._pending_metadata += kind, t, 0, stage, event.received, event_index, 0
        self.track_names.append(track)

    def _add_frame(self, event_index: int, event: Frame) -> None:
        row_count = len(_require_column("track", event.track, None))
        row_errors: dict[int, str] = {}
        values = np.full((len(self._fields.all), row_count), np.nan)
        unknown_names = []
        for name, raw_value in _require_mapping("values", event.values).items():
            if (column := self._fields.find_column(name)) is None:
                unknown_names.append(name)
            else:
                values[column] = self._fields.all[column].encode_column(
                    _require_column(name, raw_value, row_count), row_errors
                )
        if unknown_names:
            self._record_unknown_fields(unknown_names, event.values, event.stage is not None)
        ages = [
            (
                column,
                _AGE_FIELD.encode_column(_require_column("ages", age, row_count), row_errors)
                if _is_column(age)
                else np.full(row_count, _AGE_FIELD.encode(age)),
            )
            for column, age in self._resolve_age_columns({} if event.ages is None else event.ages)
        ]
        names = _parse_column(event.track, row_count, "track", partial(_parse_name, "track"), row_errors, str)
        metadata = np.empty((row_count, _METADATA_COUNT))
        metadata[:, TIME] = _parse_times(event.t, row_count, event.received, row_errors)
        metadata[:, SENSOR_INDEX] = _parse_column(event.sensor, row_count, "sensor", self._get_sensor_index, row_errors)
        metadata[:, STAGE_INDEX] = _parse_column(event.stage, row_count, "stage", self._parse_stage, row_errors)
        metadata[:, KIND], metadata[:, RECEIVED], metadata[:, _EVENT_INDEX] = READING, event.received, event_index
        metadata[:, _FRAME_ROW] = np.arange(row_count)
        valid_rows = np.delete(np.arange(row_count), list(row_errors)) if row_errors else slice(None)
        if self._pending_metadata:
            self._flush_pending_rows()
        self.frame_indices.add(event_index)
        start = len(self.track_names)
        self.track_names += [name for row, name in enumerate(names) if row not in row_errors] if row_errors else names
        self._blocks.append((metadata[valid_rows], np.ascontiguousarray(values.T[valid_rows])))
        self._age_entries += [(slice(start, len(self.track_names)), column, age[valid_rows]) for column, age in ages]
        self.rejections += [RejectedEvent(event_index, row, reason) for row, reason in sorted(row_errors.items())]

    def _parse_stage(self, stage: Any) -> int:
        """Return the index of a reading's stage, or SAME_STAGE if it has none or the model has no stages."""
        absent = stage is None or (isinstance(stage, float) and stage != stage) or not self._model.stages
        return SAME_STAGE if absent else self._model.get_stage_index(stage)

    def _resolve_age_columns(self, ages: Any) -> list[tuple[int, Any]]:
        columns = ((self._fields.find_column(name), age) for name, age in _require_mapping("ages", ages).items())
        return [(column, age) for column, age in columns if column is not None]

    def _record_unknown_fields(self, unknown_names: list[Any], values: Mapping[str, Any], has_stage: bool) -> None:
        """Record `unknown_names` as ignored. Raise InputError if the event has no known field and no stage."""
        if len(unknown_names) == len(values) and not has_stage:
            suggestion = format_unknown_name("input", unknown_names[0], self._model.list_raw_fields())
            raise InputError(f"none of its values is for this model: {suggestion}")
        self.ignored_fields.update(str(name)[:_MAX_FIELD_NAME_LENGTH] for name in unknown_names[:_MAX_REPORTED_FIELDS])


@compiled
def _compute_digests(values: Floats, metadata: Floats, multipliers: Hashes) -> Hashes:
    digests = np.zeros(len(values), np.uint64)
    for i in range(len(values)):
        for k, multiplier in enumerate(multipliers):
            cell = values[i, k] if k < values.shape[1] else metadata[i, TIME]
            if cell == cell:
                bits = np.float64(cell).view(np.uint64) + multiplier
                bits = (bits ^ bits >> np.uint64(32)) * multiplier
                digests[i] += bits ^ bits >> np.uint64(29)
    return digests


def _require_mapping(key: str, value: Any) -> Mapping[str, Any]:
    if type(value) is not dict and not isinstance(value, Mapping):
        raise InputError(f"{key}: expected names with values; got {format_value(value)}")
    return value


def _parse_name(key: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
        raise InputError(f"{key}: expected a name; got {format_value(value)}")
    return str(value)


def _parse_time(t: Any, received: float) -> float:
    """Return the time in seconds, or NaN for None."""
    if type(t) is float and MIN_EVENT_TIME <= t <= received + MAX_AHEAD_SECONDS:
        return t
    if t is None:
        return math.nan
    if isinstance(t, bool) or not isinstance(t, Real) or not MIN_EVENT_TIME <= t < math.inf:  # type: ignore[operator]
        raise InputError(f"t: expected a time in seconds; got {format_value(t)}")
    if t > received + MAX_AHEAD_SECONDS:  # type: ignore[operator]
        raise InputError(f"t: {format_value(t)} is more than a day past the wall clock; give seconds, not milliseconds")
    return float(t)


def _parse_times(t: Any, row_count: int, received: float, row_errors: dict[int, str]) -> Any:
    if _is_column(t) and (not isinstance(t, list | tuple) or set(map(type, t)) <= {float, int}):
        times = _TIME_FIELD.encode_column(_require_column("t", t, row_count), {})
        if row_count and times.max() <= received + MAX_AHEAD_SECONDS:
            return times
    return _parse_column(t, row_count, "t", lambda value: _parse_time(value, received), row_errors)


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", None) == 1


def _require_column(key: str, value: Any, row_count: int | None) -> Column:
    if not _is_column(value):
        raise InputError(f"{key}: a frame needs a list with a value for each track; got {format_value(value)}")
    if row_count is not None and len(value) != row_count:
        raise InputError(f"{key}: {len(value)} values for {row_count} tracks; use null where a track has none")
    return value if isinstance(value, list | tuple) else np.asanyarray(value)


def _parse_column(
    raw_value: Any,
    row_count: int,
    key: str,
    parse_cell: Any,
    row_errors: dict[int, str],
    valid_type: type | None = None,
) -> Any:
    """Return a list of the parsed cells, with 0 for an invalid one, or the one parsed value that is for all rows.

    A column whose cells all have `valid_type` is not parsed.
    """
    if not _is_column(raw_value):
        return parse_cell(raw_value)
    column = _require_column(key, raw_value, row_count)
    cells = column.tolist() if isinstance(column, np.ndarray) else list(column)
    cell_types = set(map(type, cells))
    if cell_types == {valid_type}:
        return cells
    if cell_types <= {str, type(None)}:
        with suppress(InputError):
            return list(map({cell: parse_cell(cell) for cell in set(cells)}.__getitem__, cells))
    for row, cell in enumerate(cells):
        try:
            cells[row] = parse_cell(cell)
        except InputError as error:
            cells[row] = 0
            row_errors.setdefault(row, str(error))
    return cells
