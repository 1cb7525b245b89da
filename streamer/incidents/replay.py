"""Runs the monitor on a file's steps, which have no wall clock and may list one track after the other.

A belief's annotations depend on rows that may come later in the file. So the steps and their rows are written to
temporary files, the monitor reads the rows in the order of event time, and then the steps are read back. Memory grows
by about 60 bytes a row.
"""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np

from streamer.engine.events import Event
from streamer.engine.step_result import Step
from streamer.errors import InputError
from streamer.incidents.annotations import Annotations, annotate_step
from streamer.incidents.arrival_order import estimate_track_offsets
from streamer.incidents.incident import IncidentUpdate
from streamer.incidents.monitor import IncidentMonitor
from streamer.incidents.rows import READING, IncidentRows, Signal, build_rows
from streamer.maths.array_types import Floats, Ints
from streamer.model.model import Model
from streamer.model.result import Result
from streamer.tracking.locations import COLUMN_COUNT, Locations

_ROWS_PER_TICK = 2000
"""An incident's times do not depend on the tick that closes it, so ticks need only release memory."""
_END_OF_FILE_SECONDS = 1e9


def replay_incidents(
    monitor: IncidentMonitor,
    batches: Iterable[tuple[Step, Sequence[Event]]],
    on_updates: Callable[[list[IncidentUpdate]], None],
) -> Iterator[Step]:
    """Consume each engine step with its events, and then yield the steps with their annotations.

    The end of the file is silence, so all incidents close. If `batches` raises InputError, the steps so far are
    yielded first.
    """
    with tempfile.TemporaryFile() as step_file, tempfile.TemporaryFile() as row_file:
        rows, step_count, model, read_error = _RowFile(row_file), 0, None, None
        try:
            for step, events in batches:
                rows.append_rows(build_rows(step, events))
                _write_step(step, step_file)
                step_count, model = step_count + 1, step.model
        except InputError as error:
            read_error = error
        if model:
            annotations, start = _run_monitor(monitor, rows, on_updates), 0
            step_file.seek(0)
            for _ in range(step_count):
                step = _read_step(step_file, model)
                annotate_step(step, annotations.get_columns(slice(start, start := start + len(step))))
                yield step
        if read_error:
            raise read_error


def _write_step(step: Step, file: IO[bytes]) -> None:
    results = {name: (result.states, result.matrix, result.verdict) for name, result in step.results.items()}
    pickle.dump((vars(step) | {"model": None, "results": {}}, results), file, pickle.HIGHEST_PROTOCOL)


def _read_step(file: IO[bytes], model: Model) -> Step:
    """`file` must be the unnamed temporary file of `_write_step`, because unpickling can run code."""
    attributes, results = pickle.load(file)
    step = Step(**attributes | {"model": model})
    for name, (states, matrix, verdict) in results.items():
        step.results[name] = Result(states, matrix)
        step.results[name].verdict = verdict
    return step


class _RowFile:
    """Rows as records of a fixed size.

    A row's arrival time is its event time, continued across a clock's restart, and less its track's clock offset.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._order_parts: list[tuple[Floats, Ints, Ints]] = []
        """The time, track and sensor of each row."""
        self._clocks: dict[str, tuple[float, float]] = {}
        """By track: its last `t`, and the sum of its clock's backward steps."""
        self._name_indices: dict[str, int] = {}
        self._names: list[str] = []

    def append_rows(self, rows: IncidentRows) -> None:
        self._empty_rows = replace(rows.select_rows(np.zeros(0, np.intp)), has_wall_clock=False)
        self._dtype = np.dtype(
            [
                ("track", np.int32),
                ("sensor", np.int32),
                ("readings", READING),
                ("locations", float, (COLUMN_COUNT,)),
                ("verdicts", np.int32, rows.verdicts.shape[1:]),
                ("probabilities", float, rows.probabilities.shape[1:]),
            ]
        )
        records = np.empty(len(rows), self._dtype)
        records["track"], records["sensor"] = self._encode_names(rows.track), self._encode_names(rows.sensor)
        records["readings"], records["locations"] = rows.readings, rows.locations.values
        records["verdicts"], records["probabilities"] = rows.verdicts, rows.probabilities
        records["readings"]["received"] = times = self._compute_arrival_times(rows)
        self._order_parts.append((times, records["track"].copy(), records["sensor"].copy()))
        self._file.write(records.data)

    def sort_rows(self) -> Ints:
        """Return the indices of the rows in the order of arrival. No row may be appended after this."""
        self._file.flush()
        times, tracks, sensors = map(np.concatenate, zip(*self._order_parts, strict=True))
        self._order_parts, self._track_offsets = [], estimate_track_offsets(times, tracks, sensors)
        return np.argsort(times - self._track_offsets[tracks], kind="stable")

    def read_rows(self, indices: Ints) -> IncidentRows:
        # A mapping that stayed open would keep every page that was read in the resident set.
        records = np.asarray(np.memmap(self._file, self._dtype, "r").take(indices))
        records["readings"]["received"] -= self._track_offsets[records["track"]]
        return replace(
            self._empty_rows,
            track=list(map(self._names.__getitem__, records["track"].tolist())),
            sensor=list(map(self._names.__getitem__, records["sensor"].tolist())),
            readings=records["readings"].copy(),
            locations=Locations(records["locations"].copy(), self._empty_rows.locations.zone_names),
            verdicts=records["verdicts"].astype(np.intp),
            probabilities=records["probabilities"],
        )

    def _encode_names(self, names: list[str]) -> list[int]:
        for name in set(names).difference(self._name_indices):
            self._name_indices[name] = len(self._names)
            self._names.append(name)
        return list(map(self._name_indices.__getitem__, names))

    def _compute_arrival_times(self, rows: IncidentRows) -> Floats:
        times, clocks = rows.readings["t"].tolist(), self._clocks
        for index, (name, t) in enumerate(zip(rows.track, times, strict=True)):
            last_t, shift = clocks.get(name, (t, 0.0))
            if t < last_t:
                shift += last_t - t
            clocks[name], times[index] = (t, shift), t + shift
        return np.array(times)


class _AnnotationTable:
    """Each distinct annotation is stored once, and each row has its index."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count
        self._columns: dict[str, Ints] = {}
        self._values: list[Any] = [None]
        self._indices = {repr(None): 0}

    def set_columns(self, rows: Ints, annotations: Annotations) -> None:
        for key, values in annotations.items():
            if key not in self._columns:
                self._columns[key] = np.zeros(self._row_count, np.int32)
            self._columns[key][rows] = [0 if value is None else self._add_value(value) for value in values]

    def get_columns(self, rows: slice) -> Annotations:
        return {
            key: list(map(self._values.__getitem__, column[rows].tolist()))
            for key, column in self._columns.items()
            if column[rows].any()
        }

    def _add_value(self, value: Any) -> int:
        if (index := self._indices.setdefault(repr(value), len(self._values))) == len(self._values):
            self._values.append(value)
        return index


def _run_monitor(
    monitor: IncidentMonitor, row_file: _RowFile, on_updates: Callable[[list[IncidentUpdate]], None]
) -> _AnnotationTable:
    order = row_file.sort_rows()
    annotations = _AnnotationTable(len(order))
    for start in range(0, len(order), _ROWS_PER_TICK):
        rows = row_file.read_rows(indices := order[start : start + _ROWS_PER_TICK])
        now = float(rows.readings["received"][-1])
        ticks = [Signal(len(rows), now)]
        if start + _ROWS_PER_TICK >= len(order):
            # The first of these opens any deferred incident, and the second closes it.
            ticks += [Signal(len(rows), now + _END_OF_FILE_SECONDS)] * 2
        output = monitor.process_rows(replace(rows, signals=ticks))
        on_updates(output.incident_updates)
        annotations.set_columns(indices, output.annotations)
    return annotations
