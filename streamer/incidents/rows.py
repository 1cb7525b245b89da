"""The monitor's input: the columns of an engine step that it needs, with the arrival times, ticks and heartbeats."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgpack
import numpy as np

from streamer.engine.events import Event, Frame, Reading, Tick
from streamer.engine.step_result import Step
from streamer.errors import StateError
from streamer.incidents.association import CREWED, UNCREWED, UNKNOWN_EMITTER
from streamer.incidents.incident import JsonObject
from streamer.maths.array_types import Floats, Ints, Records
from streamer.tracking.locations import COLUMN_COUNT, ZONE_INDEX, Locations

FORMAT_VERSION = 1
CREWED_INPUT = "crewed"
"""A model that has this input gets its crewed traffic marked. A reading gives 1 for crewed, and 0 for uncrewed."""

READING = np.dtype([(name, "<f8") for name in ("t", "received", "reading_t", "lat", "lon", "emitter")])
"""`t` is the track's clock. `reading_t`, `lat` and `lon` are as the reading gave them, before any filter, or NaN."""


class Signal(NamedTuple):
    """A tick or, with `sensor`, a heartbeat: a message that shows only that the sensor works."""

    row_count: int
    """The number of rows before it."""
    received: float
    sensor: str | None = None
    expires_tracks: bool = True
    """False for a tick that the engine has not had."""


Heartbeat = tuple[int, float, str | None]
"""The number of events before it, its arrival time, and the sensor's name, or None for a tick of the monitor alone."""


@dataclass(frozen=True, slots=True)
class IncidentRows:
    track: list[str]
    sensor: list[str]
    readings: Records
    locations: Locations
    states: Mapping[str, Sequence[str]]
    """The states of each output."""
    verdicts: Ints
    """(row_count, output_count); -1 is no verdict."""
    probabilities: Floats
    """(row_count, the state count of all outputs)."""
    signals: list[Signal]
    has_wall_clock: bool = True
    """False in a replay, where `received` is derived from event time."""

    def __len__(self) -> int:
        return len(self.track)

    def get_beliefs(self, row: int) -> JsonObject:
        return build_beliefs(self.states, self.verdicts[row].tolist(), self.probabilities[row].tolist())

    def select_rows(self, indices: Ints) -> "IncidentRows":
        """Return the rows at `indices`, without signals."""
        index_list = indices.tolist()
        return replace(
            self,
            track=[self.track[index] for index in index_list],
            sensor=[self.sensor[index] for index in index_list],
            readings=self.readings[indices],
            locations=Locations(self.locations.values[indices], self.locations.zone_names),
            verdicts=self.verdicts[indices],
            probabilities=self.probabilities[indices],
            signals=[],
        )

    def to_bytes(self) -> bytes:
        """Encode live rows for another process. Only the names of the zones that occur are included."""
        locations = self.locations.values.astype("<f8")
        zone_column = locations[:, ZONE_INDEX]
        has_zone = ~np.isnan(zone_column)
        zone_indices, zone_column[has_zone] = np.unique(zone_column[has_zone], return_inverse=True)
        record = {
            "version": FORMAT_VERSION,
            "track": self.track,
            "sensor": self.sensor,
            "readings": self.readings.tobytes(),
            "locations": locations.tobytes(),
            "zone_names": [self.locations.zone_names[int(index)] for index in zone_indices],
            "states": dict(self.states),
            "verdicts": self.verdicts.astype("<i4").tobytes(),
            "probabilities": self.probabilities.astype("<f8").tobytes(),
            "signals": [list(signal) for signal in self.signals],
        }
        return bytes(msgpack.packb(record))

    @classmethod
    def from_bytes(cls, data: bytes) -> "IncidentRows":
        record = msgpack.unpackb(data)
        if record["version"] != FORMAT_VERSION:
            raise StateError(
                f"incident rows have format {record['version']}, and this version reads {FORMAT_VERSION};"
                " run the same version in all processes"
            )
        states = record["states"]

        def decode_matrix(key: str, stored_type: str, dtype: type, column_count: int) -> Any:
            return np.frombuffer(record[key], stored_type).astype(dtype).reshape(len(record["track"]), column_count)

        return cls(
            record["track"],
            record["sensor"],
            np.frombuffer(record["readings"], READING).copy(),
            Locations(decode_matrix("locations", "<f8", float, COLUMN_COUNT), record["zone_names"]),
            states,
            decode_matrix("verdicts", "<i4", np.intp, len(states)),
            decode_matrix("probabilities", "<f8", float, sum(map(len, states.values()))),
            [Signal(*signal) for signal in record["signals"]],
        )


def build_beliefs(states: Mapping[str, Sequence[str]], verdicts: list[int], probabilities: list[float]) -> JsonObject:
    """Return the verdict and probabilities of each output, from one row of the columns of `IncidentRows`."""
    cells = iter(probabilities)
    return {
        output: {"state": None if verdict < 0 else names[verdict], "probability": dict(zip(names, cells, strict=False))}
        for (output, names), verdict in zip(states.items(), verdicts, strict=True)
    }


def build_rows(step: Step, events: Sequence[Event], heartbeats: Iterable[Heartbeat] = ()) -> IncidentRows:
    """Return the rows of `step`, which the engine returned for `events`. Call it before `annotate_step`.

    Args:
        heartbeats: Sensors' periodic status messages. A frame without rows is one too, and need not be listed.
    """
    signals = [Signal(*heartbeat, expires_tracks=False) for heartbeat in heartbeats]
    for index, event in enumerate(events):
        if type(event) is Tick:
            signals.append(Signal(index, event.received))
        elif type(event) is Frame and _is_empty_frame(event):
            signals.append(Signal(index, event.received, str(event.sensor)))
    signals.sort(key=lambda signal: signal[0])
    sensors, readings = _read_events(step, events)
    results = step.results.values()
    return IncidentRows(
        step.track,
        sensors,
        readings,
        step.locations or Locations(np.full((len(step), COLUMN_COUNT), np.nan), ()),
        {name: result.states for name, result in step.results.items()},
        np.array([result.verdict for result in results], np.intp).T,
        np.concatenate([result.matrix[: len(result.states)] for result in results]).T,
        [signal._replace(row_count=int(step.event_index.searchsorted(signal.row_count))) for signal in signals],
    )


def _is_empty_frame(frame: Frame) -> bool:
    return isinstance(frame.track, list | tuple | np.ndarray) and not len(frame.track) and isinstance(frame.sensor, str)


def _read_events(step: Step, events: Sequence[Event]) -> tuple[list[str], Records]:
    """Return each row's sensor, and its READING record."""
    has_crewed_input = CREWED_INPUT in step.model.fields
    sensors: list[Any] = []
    cells: list[list[Any]] = [[], [], [], [], []]
    received, times, lats, lons, crewed_cells = cells
    event_indices, row = step.event_index.tolist(), 0
    while row < len(event_indices):
        event, row_count = events[event_indices[row]], 1
        if isinstance(event, Frame):
            row_count = int(step.event_index.searchsorted(event_indices[row], "right")) - row
            frame_rows = step.frame_row[row : row + row_count]
            columns = event.sensor, event.received, event.t, *map(event.values.get, ("lat", "lon", CREWED_INPUT))
            for target, column in zip((sensors, *cells), columns, strict=True):
                target += _select_cells(column, frame_rows)
        else:
            sensor, values = (event.sensor, event.values) if isinstance(event, Reading) else ("", {})
            sensors.append(sensor)
            received.append(event.received)
            times.append(getattr(event, "t", None))
            lats.append(values.get("lat"))
            lons.append(values.get("lon"))
            crewed_cells.append(values.get(CREWED_INPUT))
        row += row_count
    readings = np.zeros(len(step), READING)
    readings["t"] = step.t
    for name, column in zip(("received", "reading_t", "lat", "lon"), cells, strict=False):
        readings[name] = _convert_numbers(column)
    if has_crewed_input and crewed_cells.count(None) < len(crewed_cells):
        crewed = _convert_numbers(crewed_cells)
        readings["emitter"] = np.where(crewed == 1, CREWED, np.where(crewed == 0, UNCREWED, UNKNOWN_EMITTER))
    if set(map(type, sensors)) - {str}:
        sensors = ["" if sensor is None else str(sensor) for sensor in sensors]
    return sensors, readings


def _select_cells(column: Any, frame_rows: Ints) -> Sequence[Any]:
    """Return the cells of a frame's column, or of a value that applies to all its rows."""
    if isinstance(column, np.ndarray) and column.ndim:
        return column[frame_rows].tolist()  # type: ignore[no-any-return]
    if not isinstance(column, list | tuple):
        return [column] * len(frame_rows)
    return column if len(column) == len(frame_rows) else [column[row] for row in frame_rows.tolist()]


def _convert_numbers(cells: list[Any]) -> Floats:
    """The engine accepts some cells that are no numbers, such as empty text. They become NaN, as None does."""
    try:
        return np.fromiter(cells, float, len(cells))
    except (TypeError, ValueError, OverflowError):
        return np.array([_convert_number(cell) for cell in cells])


def _convert_number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return math.nan
