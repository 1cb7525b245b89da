"""Consecutive messages of one vehicle, in dense columns by message type, so that a rule reads only its own type."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from streamer.maths.array_types import Floats, Ints
from streamer.readers.mapping.record_batch import Numbers, Records
from streamer.readers.tabular.table import RowErrors


@dataclass
class MessageColumns:
    """The messages of one type. `rows` are their increasing indices in the batch."""

    rows: Ints
    columns: dict[str, list[Any]]
    numeric_paths: frozenset[str] = frozenset()
    """The paths whose cells are known to be finite numbers or None."""


@dataclass
class MessageBatch:
    track: str
    times: Floats
    types: list[MessageColumns]
    latest_values: dict[str, tuple[Any, float]] = field(default_factory=dict)
    """Each path's last value and its time before this batch. The batches of a track share this dictionary."""

    @classmethod
    def from_records(
        cls, track: str, records: list[dict[str, Any]], latest_values: dict[str, tuple[Any, float]]
    ) -> MessageBatch:
        """Group `records`, which each have a `time`, by their keys."""
        rows_by_keys: dict[tuple[str, ...], list[int]] = {}
        for row, keys in enumerate(map(tuple, records)):
            rows_by_keys.setdefault(keys, []).append(row)
        types = []
        for keys, rows in rows_by_keys.items():
            columns = map(list, zip(*(records[row].values() for row in rows), strict=True))
            types.append(MessageColumns(np.array(rows), dict(zip(keys, columns, strict=True))))
        return cls(track, np.array([record["time"] for record in records], float), types, latest_values)

    @cached_property
    def time_ranks(self) -> Ints:
        """The order of the messages, in which consecutive messages with the same time are simultaneous."""
        return np.cumsum(np.append(True, self.times[1:] != self.times[:-1]))

    def iterate_records(self) -> Iterator[MessageRecords]:
        """Yield the records of each message type, and then update `latest_values`."""
        types_by_path = {path: columns for columns in self.types for path in columns.columns}
        for columns in self.types:
            yield MessageRecords(self, columns, types_by_path)
        for path, columns in types_by_path.items():
            self.latest_values[path] = (columns.columns[path][-1], float(self.times[columns.rows[-1]]))


class MessageRecords(Records):
    """The messages of one type as records. Conditions and operands see the latest message of every other type."""

    def __init__(self, batch: MessageBatch, own: MessageColumns, types_by_path: Mapping[str, MessageColumns]) -> None:
        self.size, self.rows = len(own.rows), own.rows
        self.paths = frozenset(own.columns) | {"time"}
        self.row_locator = lambda row: f"at {batch.times[own.rows[row]]:.1f} s"
        self._batch, self._own, self._types_by_path = batch, own, types_by_path
        self._joined_columns: dict[tuple[str, float | None], list[Any]] = {}

    def get_cells(self, path: str) -> list[Any] | None:
        return self._batch.times[self.rows].tolist() if path == "time" else self._own.columns.get(path)

    def get_latest_cells(self, path: str, max_age: float | None = None) -> list[Any] | None:
        if path in self.paths:
            return self.get_cells(path)
        other = self._types_by_path.get(path)
        if other is None and path not in self._batch.latest_values:
            return None
        if (path, max_age) not in self._joined_columns:
            previous_value, previous_time = self._batch.latest_values.get(path, (None, -math.inf))
            other_rows, other_cells = (other.rows, other.columns[path]) if other else (self.rows[:0], [])
            cells, ranks = [previous_value, *other_cells, None], self._batch.time_ranks
            indices = np.searchsorted(ranks[other_rows], ranks[self.rows], "right")
            if max_age is not None:
                times = self._batch.times
                indices[times[self.rows] - np.append(previous_time, times[other_rows])[indices] > max_age] = -1
            self._joined_columns[path, max_age] = list(map(cells.__getitem__, indices.tolist()))
        return self._joined_columns[path, max_age]

    def get_condition_cells(self, path: str) -> list[Any] | None:
        return self.get_latest_cells(path)

    def may_have_paths(self, prefixes: Iterable[str]) -> bool:
        return not self.paths.isdisjoint(prefixes)

    def parse_numbers(self, path: str, cells: list[Any], row_errors: RowErrors) -> Numbers:
        columns = self._types_by_path.get(path)
        return cells if columns and path in columns.numeric_paths else super().parse_numbers(path, cells, row_errors)
