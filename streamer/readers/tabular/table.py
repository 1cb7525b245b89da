"""An in-memory table that converts its columns to numbers, times or text. table_reader.py reads one from a file."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.maths.array_types import Floats, Ints
from streamer.names import normalize_column_name
from streamer.readers.tabular.cell_parsing import (
    DECIMAL_SEPARATOR_PATTERNS,
    detect_day_first,
    expand_compact_date,
    is_number,
    to_epoch_seconds,
    to_number,
    to_text,
    to_time,
)
from streamer.readers.units import is_unit

RowErrors = dict[int, str]
"""Error messages, each with its location in the file, by row index."""

DAY_FIRST_KEY = "day first"
_SAMPLE_ROWS = 2000


def _is_quantity(cell: Any) -> bool:
    number, _, unit = str(cell).strip().replace("%", " %").rpartition(" ")
    return is_unit(unit) and is_number(number)


class VectorizedColumn(Sequence[Any]):
    """A column that converts all its cells at once. This base class lets the service use tables without pyarrow."""

    @abstractmethod
    def select_rows(self, rows: Ints) -> "VectorizedColumn":
        """Return the cells with the indices `rows`."""

    @abstractmethod
    def drop_empty_cells(self) -> "VectorizedColumn":
        """Return the cells that are not empty."""

    @abstractmethod
    def concatenate(self, others: Iterable[Sequence[Any]]) -> "VectorizedColumn":
        """Return these cells, followed by those of `others`, which are of the same column of a file."""

    @abstractmethod
    def get_text(self) -> list[str | None]:
        """Return `to_text` of each cell."""

    @abstractmethod
    def may_contain(self, characters: bytes) -> bool:
        """Return False if no cell is text with one of the ASCII `characters`."""

    @abstractmethod
    def parse_simple_numbers(self, decimal_separator: str | None) -> tuple[Floats, Ints]:
        """Return the numbers, with NaN for empty cells, and the indices of the cells that still need `to_number`."""

    @abstractmethod
    def parse_iso_times(self) -> Floats | None:
        """Return epoch seconds if all non-empty cells are timestamps or ISO 8601 dates of one form, or else None."""


def _select_cells(cells: Sequence[Any], rows: Ints) -> Sequence[Any]:
    return cells.select_rows(rows) if isinstance(cells, VectorizedColumn) else [cells[row] for row in rows.tolist()]


@dataclass(frozen=True)
class Table:
    """Named columns of equal length. Methods match column names case-insensitively.

    An invalid cell raises InputError with its row and column, or is recorded in `row_errors`, if given.
    """

    source: str
    columns: Mapping[str, Sequence[Any]]
    rows: Ints
    """The number that an editor or a spreadsheet shows for each row."""
    units: dict[str, str] = field(default_factory=dict)
    """From a row of units below the header."""
    separator: str = ""
    """Empty unless the file is delimited text, whose cells are all text."""
    detected_formats: dict[str, Any] = field(default_factory=dict)
    """The decimal separators and date order detected so far; shared by the chunks of one file."""
    default_day_first: bool | None = None
    """The date order of the program that writes this header, if that is known."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def find_column(self, name: str) -> str | None:
        """Return the file's name for column `name`, or None if there is no such column."""
        if name in self.columns:
            return name
        matches = self._names_by_key.get(normalize_column_name(name), [])
        if len(matches) > 1:
            raise InputError(
                f"{self.source}: {format_value(name)} may mean column"
                f" {' or '.join(map(format_value, matches))}; rename one"
            )
        return matches[0] if matches else None

    def require_column(self, requested_name: str) -> str:
        """Return the file's name for column `requested_name`. Raise InputError if there is no such column."""
        if (column_name := self.find_column(requested_name)) is None:
            raise InputError(f"{self.source}: {format_unknown_name('column', requested_name, self.columns)}")
        return column_name

    def format_location(self, row: int, name: str | None = None) -> str:
        """Format the location in the file of the row with index `row`, or of its cell in column `name`."""
        return f"{self.source}: row {self.rows[row]}" + (f", column {format_value(name)}" if name is not None else "")

    @property
    def row_locator(self) -> Callable[[int], str]:
        """A `format_location` function for whole rows that holds no reference to the cells."""
        return replace(self, columns={}).format_location

    def select_rows(self, rows: Sequence[int] | Ints) -> "Table":
        """Return a table of the rows with the indices `rows`."""
        index = np.asarray(rows, np.intp)
        columns = {name: _select_cells(cells, index) for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[index])

    def get_text(self, name: str) -> list[str | None]:
        """Return column `name` as text, with None for empty cells."""
        cells = self.columns[self.require_column(name)]
        return cells.get_text() if isinstance(cells, VectorizedColumn) else list(map(to_text, cells))

    def parse_numbers(self, name: str, row_errors: RowErrors | None = None) -> Floats:
        """Parse column `name` as numbers, with NaN for empty cells."""
        name = self.require_column(name)
        decimal_separator = self._detect_decimal_separator(name)
        numbers, remaining_rows = self._parse_simple_cells(name, decimal_separator)
        numbers[remaining_rows] = self._convert_cells(
            name, remaining_rows, lambda cell: to_number(cell, decimal_separator), row_errors
        )
        return numbers

    def parse_times(self, name: str, row_errors: RowErrors | None = None) -> Floats:
        """Parse column `name` as seconds, with NaN for empty cells.

        It may contain numbers, epoch times in s, ms, µs or ns, or dates.
        """
        name = self.require_column(name)
        expand_date = partial(expand_compact_date, needs_clock="date" not in normalize_column_name(name))
        cells = self.columns[name]
        if (first := next(filter(to_text, cells), None)) != expand_date(first):
            return self._convert_cells(name, np.arange(len(self)), lambda cell: to_time(expand_date(cell)), row_errors)
        if isinstance(cells, VectorizedColumn) and (times := cells.parse_iso_times()) is not None:
            return times
        decimal_separator = self._detect_decimal_separator(name)
        numbers, remaining_rows = self._parse_simple_cells(name, decimal_separator)
        times = np.asarray(to_epoch_seconds(numbers))
        if len(remaining_rows):
            day_first = self._detect_day_first(name)
            times[remaining_rows] = self._convert_cells(
                name, remaining_rows, lambda cell: to_time(cell, decimal_separator, day_first), row_errors
            )
        return times

    def is_numeric(self, name: str) -> bool:
        """Return whether most non-empty cells are numbers. A typo in such a column is an error, not a category."""
        cells = self.columns[self.require_column(name)]
        filled = (
            cells.drop_empty_cells()
            if isinstance(cells, VectorizedColumn)
            else [cell for cell in cells if cell is not None and cell != ""]
        )
        sample = [cell for cell in filled[:: len(filled) // 200 + 1] if to_text(cell) not in (None, "-")]
        return 2 * sum(is_number(cell) or _is_quantity(cell) for cell in sample) > len(sample)

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(normalize_column_name(name), []).append(name)
        return names

    def _parse_simple_cells(self, name: str, decimal_separator: str | None) -> tuple[Floats, Ints]:
        """Do as `VectorizedColumn.parse_simple_numbers` for any column. This is many times faster than `to_number`."""
        cells = self.columns[name]
        if isinstance(cells, VectorizedColumn):
            return cells.parse_simple_numbers(decimal_separator)
        if decimal_separator == "." and not self.separator:
            with suppress(ValueError, TypeError, OverflowError):
                numbers = np.fromiter(cells, np.float64, len(cells))
                return numbers, np.flatnonzero(np.isinf(numbers))
        return np.full(len(self), np.nan), np.arange(len(self))

    def _convert_cells(
        self, name: str, rows: Ints, convert: Callable[[Any], float], row_errors: RowErrors | None
    ) -> Floats:
        if not len(rows):
            return np.empty(0)
        cache: dict[str, float] = {}
        numbers = []
        for row, cell in zip(rows.tolist(), _select_cells(self.columns[name], rows), strict=True):
            try:
                if not isinstance(cell, str):
                    number = convert(cell)
                elif (number := cache.get(cell)) is None:  # type: ignore[assignment]
                    number = cache[cell] = convert(cell)
            except ValueError as error:
                message = f"{self.format_location(row, name)}: {format_value(cell)} {error}"
                if row_errors is None:
                    raise InputError(message) from None
                row_errors.setdefault(row, message)
                number = np.nan
            numbers.append(number)
        return np.array(numbers, np.float64)

    def _detect_day_first(self, name: str) -> bool | None:
        """Return the date order: the user's, or else the one that a date shows, or else that of the known export."""
        formats, cells = self.detected_formats, self.columns[name]
        if formats.get(DAY_FIRST_KEY) is None and any("/" in str(cell) or "-" in str(cell)[:3] for cell in cells[:50]):
            formats[DAY_FIRST_KEY] = next((order for order in map(detect_day_first, cells) if order is not None), None)
        day_first: bool | None = formats.get(DAY_FIRST_KEY)
        return self.default_day_first if day_first is None else day_first

    def _detect_decimal_separator(self, name: str) -> str | None:
        """Detect the decimal separator from this column, or else from the others. Return None if 1,234 is ambiguous."""
        separators = self._find_unambiguous_separators(name) or set().union(
            *map(self._find_unambiguous_separators, self.columns)
        )
        if len(separators) == 1:
            return separators.pop()
        sample = self._sample_text(name)
        return None if "," in sample or (self.separator == ";" and "." in sample) else "."

    def _find_unambiguous_separators(self, name: str) -> set[str]:
        if not self.detected_formats.get(key := f"separators of {name}"):
            sample = self._sample_text(name)
            self.detected_formats[key] = {
                separator
                for separator, pattern in DECIMAL_SEPARATOR_PATTERNS.items()
                if separator in sample and pattern.search(sample)
            }
        return set(self.detected_formats[key])

    def _sample_text(self, name: str) -> str:
        """Return some cells of column `name`, one on each line, in which to search for decimal separators."""
        cells = self.columns[name]
        if isinstance(cells, VectorizedColumn) and not cells.may_contain(b".,"):
            return ""
        cells = cells[:: len(self) // _SAMPLE_ROWS + 1]
        return "\n".join(cells if self.separator else [cell for cell in cells if isinstance(cell, str)])


def concatenate_tables(file_name: str, chunks: Iterable[Table]) -> Table:
    """Join the `chunks` of one file. A column that a chunk lacks is empty in its rows."""
    if not (tables := list(chunks)):
        raise InputError(f"{file_name}: there are no rows of data")
    empty_cell = "" if tables[0].separator else None
    columns: dict[str, Sequence[Any]] = {}
    for name in dict.fromkeys(chain.from_iterable(table.columns for table in tables)):
        first, *others = (
            table.columns[name] if name in table.columns else [empty_cell] * len(table) for table in tables
        )
        columns[name] = (
            first.concatenate(others) if isinstance(first, VectorizedColumn) else list(chain(first, *others))
        )
    return replace(tables[-1], columns=columns, rows=np.concatenate([table.rows for table in tables]))
