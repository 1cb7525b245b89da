"""A columnar view of messages or table rows, which a mapping reads by path. An absent value is None."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cache, cached_property
from itertools import repeat
from typing import Any

from streamer.errors import format_value
from streamer.maths.array_types import Floats
from streamer.readers.tabular.cell_parsing import to_number, to_time
from streamer.readers.tabular.table import RowErrors, Table

Numbers = list[float | None]


def get_by_path(value: Any, path: str) -> Any:
    """Return the item of `value` at the dotted `path`, or None.

    >>> get_by_path({"gps": {"cells": [3.9, 4.0]}}, "gps.cells.1")
    4.0
    """
    while path:
        if isinstance(value, dict) and path in value:
            return value[path]
        key, _, path = path.partition(".")
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


class Records:
    """A batch of objects or lists. `outer` is the enclosing message, and `row_locator` formats a row's location."""

    def __init__(
        self,
        items: Sequence[Any],
        row_locator: Callable[[int], str] = lambda row: "",
        outer: Mapping[str, Any] | None = None,
    ) -> None:
        self.size = len(items)
        self.row_locator = row_locator
        self._items = [item if type(item) is dict else _to_object(item) for item in items]
        self._keys = set().union(*self._items)
        self._outer = outer
        self._columns: dict[str, list[Any]] = {}

    @cached_property
    def condition_results(self) -> dict[str, list[bool]]:
        """A cache for the `when` and `unless` clauses that several rules share."""
        return {}

    def get_cells(self, path: str) -> list[Any] | None:
        """Return the raw values at `path`, or None if no record has it."""
        if path in self._keys:
            if path not in self._columns:
                self._columns[path] = list(map(dict.get, self._items, repeat(path)))
            return self._columns[path]
        if path.partition(".")[0] in self._keys:
            cells = [get_by_path(item, path) for item in self._items]
            return cells if cells.count(None) < self.size else None
        shared = get_by_path(self._outer, path) if self._outer else None
        return None if shared is None else [shared] * self.size

    def get_latest_cells(self, path: str, max_age: float | None = None) -> list[Any] | None:
        """As `get_cells`. In a message stream, a record without `path` gets the last value of at most `max_age` s."""
        return self.get_cells(path)

    def get_condition_cells(self, path: str) -> list[Any] | None:
        """Return the values that a `when` or `unless` condition on `path` tests."""
        return self.get_cells(path)

    def list_paths(self) -> set[str]:
        """Return the paths of the first records, as candidates for a misspelled path."""
        return {path for item in [*self._items[:100], self._outer or {}] for path in _iterate_paths(item)} | self._keys

    def may_have_paths(self, prefixes: Set[str]) -> bool:
        """Return False if no top-level key is in `prefixes`. This is a fast pre-check for `get_cells`."""
        return not (prefixes.isdisjoint(self._keys) and prefixes.isdisjoint(self._outer or ()))

    def parse_numbers(self, path: str, cells: list[Any], row_errors: RowErrors) -> Numbers:
        """Parse the `cells` of `path` as numbers. An invalid cell becomes None and is recorded in `row_errors`."""
        return [
            cell
            if cell is None or (type(cell) is float and cell - cell == 0)
            else float(cell)
            if type(cell) is int and -1e18 < cell < 1e18
            else self._parse_cell(to_number, cell, row, path, row_errors)
            for row, cell in enumerate(cells)
        ]

    def parse_times(self, path: str, cells: list[Any], row_errors: RowErrors) -> Numbers:
        """Parse the `cells` of `path` as seconds. An invalid cell becomes None and is recorded in `row_errors`."""
        return [
            cell
            if cell is None or (type(cell) is float and 0 <= cell < 1e11)
            else self._parse_cell(to_time, cell, row, path, row_errors)
            for row, cell in enumerate(cells)
        ]

    def format_location(self, row: int, path: str) -> str:
        """Format the location of field `path` in `row`, for an error message."""
        return ", ".join(filter(None, [self.row_locator(row), f"field {format_value(path)}"]))

    def _parse_cell(
        self, parse: Callable[[Any], float], cell: Any, row: int, path: str, row_errors: RowErrors
    ) -> float | None:
        try:
            number = parse(cell)
        except ValueError as error:
            row_errors[row] = f"{self.format_location(row, path)}: {format_value(cell)} {error}"
            return None
        return None if math.isnan(number) else number


def _iterate_paths(item: Mapping[str, Any], max_depth: int = 4) -> Iterator[str]:
    for key, value in item.items():
        if isinstance(value, dict) and max_depth:
            yield from (f"{key}.{path}" for path in _iterate_paths(value, max_depth - 1))
        else:
            yield str(key)


def _to_object(item: Any) -> dict[str, Any]:
    """Convert a list to an object with the keys 0, 1, ..., and a scalar to one with the key `payload`."""
    return {str(index): value for index, value in enumerate(item)} if isinstance(item, list) else {"payload": item}


class TableRecords(Records):
    """The rows of a table as records. Paths are column names."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.size = len(table)
        self.row_locator = table.row_locator
        self._list_cells = cache(lambda name: list(table.columns[name]))

    def get_cells(self, path: str) -> list[Any] | None:
        name = self.table.find_column(path)
        return None if name is None else self._list_cells(name)

    def list_paths(self) -> set[str]:
        return set(self.table.names)

    def may_have_paths(self, prefixes: Set[str]) -> bool:
        return True

    def parse_numbers(self, path: str, cells: list[Any], row_errors: RowErrors) -> Numbers:
        return _to_optional_floats(self.table.parse_numbers(path, row_errors))

    def parse_times(self, path: str, cells: list[Any], row_errors: RowErrors) -> Numbers:
        return _to_optional_floats(self.table.parse_times(path, row_errors))

    def format_location(self, row: int, path: str) -> str:
        return self.table.format_location(row, self.table.find_column(path) or path)


def _to_optional_floats(numbers: Floats) -> Numbers:
    return [number if number == number else None for number in numbers.tolist()]
