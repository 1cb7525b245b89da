"""Gives each record the latest values of its track's earlier messages (an as-of join)."""

from collections.abc import Mapping, Set
from itertools import repeat
from typing import Any

from streamer.readers.mapping.record_batch import Numbers, Records
from streamer.readers.tabular.table import RowErrors

_LatestValues = dict[Any, tuple[Any, float]]
"""The last value of one path and its time, by track."""


class RecordHistory:
    """The state of the join between batches. With `holds_conditions`, `when` and `unless` see earlier values too.

    `paths` states for each joined path whether it is read as a number, which only its own batch can parse.
    """

    def __init__(self, paths: Mapping[str, bool], holds_conditions: bool) -> None:
        self._paths, self._holds_conditions = paths, holds_conditions
        self._latest_values: dict[str, _LatestValues] = {}

    def join_records(self, records: Records, tracks: list[Any] | None, times: Numbers | None) -> Records:
        """Return a view of `records` in which the joined paths can be read from earlier messages."""
        columns = {}
        for path, is_numeric in self._paths.items():
            cells, latest = records.get_cells(path), self._latest_values.setdefault(path, {})
            if cells is None and not latest:
                continue
            cells = records.parse_numbers(path, cells, {}) if cells and is_numeric else cells
            pairs = []
            for cell, track, t in zip(cells or [None] * records.size, tracks or repeat(None), times or repeat(0.0)):  # noqa: B905
                if cell is not None and cell != "":
                    latest[track] = (cell, t or 0.0)
                value, value_time = latest.get(track, (None, 0.0))
                pairs.append((value, (t or 0.0) - value_time))
            columns[path] = pairs
        return _JoinedRecords(records, columns, self._holds_conditions)


class _JoinedRecords(Records):
    def __init__(self, records: Records, columns: dict[str, list[tuple[Any, float]]], holds_conditions: bool) -> None:
        self.size, self.row_locator = records.size, records.row_locator
        self._records, self._values_and_ages, self._holds_conditions = records, columns, holds_conditions

    def get_cells(self, path: str) -> list[Any] | None:
        return self._records.get_cells(path)

    def get_latest_cells(self, path: str, max_age: float | None = None) -> list[Any] | None:
        if (pairs := self._values_and_ages.get(path)) is None:
            return self.get_cells(path)
        return [value if max_age is None or age <= max_age else None for value, age in pairs]

    def get_condition_cells(self, path: str) -> list[Any] | None:
        return self.get_latest_cells(path) if self._holds_conditions else self.get_cells(path)

    def may_have_paths(self, prefixes: Set[str]) -> bool:
        return self._records.may_have_paths(prefixes)

    def parse_numbers(self, path: str, cells: list[Any], row_errors: RowErrors) -> Numbers:
        if cells is self.get_cells(path) or path not in self._values_and_ages:
            return self._records.parse_numbers(path, cells, row_errors)
        return super().parse_numbers(path, cells, {})

    def parse_times(self, path: str, cells: list[Any], row_errors: RowErrors) -> Numbers:
        return self._records.parse_times(path, cells, row_errors)

    def format_location(self, row: int, path: str) -> str:
        return self._records.format_location(row, path)
