"""The roles of a table's columns, and the conversion of its rows to a frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamer.engine.events import Frame
from streamer.errors import InputError, format_value
from streamer.maths.array_types import Floats
from streamer.protocol.null_position import clear_null_positions
from streamer.readers.default_timestamps import NominalClock
from streamer.readers.input_file import get_file_stem
from streamer.readers.midnight_rollover import SECONDS_PER_DAY, MidnightUnwrapper, are_times_of_day
from streamer.readers.tabular.table import RowErrors, Table

_SPREADSHEET_UNIX_EPOCH_DAYS = 25_569
_MAX_DAY_COUNT = 80_000


@dataclass(frozen=True)
class ColumnBinding:
    """The binding of a field to a column, with its unit conversion."""

    column: str
    unit: str = ""
    """The column's unit; empty for text, or if none is specified."""
    factor: float = 1.0
    unit_note: str = ""
    """Follows the unit in a description, and says how it is known."""
    missing_codes: tuple[float, ...] = ()
    missing_labels: frozenset[str] = frozenset()
    """The case-folded words that mean "not measured"."""
    is_text: bool = False
    states: frozenset[str] = frozenset()
    """The case-folded state names that are valid instead of a number."""

    def read_values(self, table: Table, row_errors: RowErrors | None = None) -> Floats | list[Any]:
        """Return the column's values in the field's unit.

        Record invalid cells in `row_errors`, or raise if it is None.
        """
        if self.is_text:
            return table.get_text(self.column)
        parse_errors: RowErrors = {}
        numbers = table.parse_numbers(self.column, parse_errors)
        if self.missing_codes:
            numbers[np.isin(numbers, self.missing_codes)] = np.nan
        numbers = numbers * self.factor
        cells = table.columns[self.column]
        state_names = {
            row: label for row in parse_errors if (label := str(cells[row]).strip()).casefold() in self.states
        }
        for row in sorted(parse_errors.keys() - state_names.keys()):
            if str(cells[row]).strip().casefold() not in self.missing_labels:
                _record_error(row, parse_errors[row], row_errors)
        return [state_names.get(row, number) for row, number in enumerate(numbers.tolist())] if state_names else numbers


@dataclass(frozen=True)
class Layout:
    """The column, if any, for each part of a reading."""

    track: str | None = None
    time: ColumnBinding | None = None
    date: str | None = None
    """Added to `time`, where that holds only the time of day."""
    sensor: str | None = None
    stage: str | None = None
    values: dict[str, ColumnBinding] = field(default_factory=dict)

    @property
    def columns(self) -> set[str]:
        """The names of all bound columns."""
        names = [self.track, self.time and self.time.column, self.date, self.sensor, self.stage]
        return {name for name in names if name} | {binding.column for binding in self.values.values()}

    def describe_bindings(self) -> list[str]:
        """Return one description per bound column, such as "altitude from 'altitude_ft' (ft)"."""
        roles = {"track": self.track, "date": self.date, "time": self.time, "sensor": self.sensor, "stage": self.stage}
        lines = []
        for role, binding in [*roles.items(), *self.values.items()]:
            if binding := ColumnBinding(binding) if isinstance(binding, str) else binding:
                unit = f" ({binding.unit}{binding.unit_note})" if binding.unit else ""
                lines.append(f"{role} from {format_value(binding.column)}{unit}")
        return lines

    def build_frame(
        self,
        table: Table,
        row_errors: RowErrors | None = None,
        clock: NominalClock | None = None,
        days: MidnightUnwrapper | None = None,
    ) -> Frame:
        """Convert `table` to a frame with the same rows.

        An invalid row raises InputError, or is recorded in `row_errors`, if given, for the caller to drop. Without a
        track column, all rows are one track, named after the file. Without a time column, `clock` assigns the times.
        The chunks of one file share their `clock` and `days`.
        """
        tracks = table.get_text(self.track) if self.track else [get_file_stem(table.source)] * len(table)
        if self.track and None in tracks:
            _record_empty_cells(table, self.track, np.array([track is None for track in tracks]), row_errors)
        times = (
            self._read_times(table, self.time, row_errors)
            if self.time
            else (clock or NominalClock()).fill_times(tracks)
        )
        if self.time and not self.date and are_times_of_day(table.columns[self.time.column]):
            times = (days or MidnightUnwrapper()).unwrap_times(tracks, np.asarray(times))
        values = {name: binding.read_values(table, row_errors) for name, binding in self.values.items()}
        clear_null_positions(values)
        return Frame(
            tracks,
            np.asarray(times),
            values,
            [name or "" for name in table.get_text(self.sensor)] if self.sensor else "",
            stage=table.get_text(self.stage) if self.stage else None,
        )

    def _read_times(self, table: Table, time: ColumnBinding, row_errors: RowErrors | None) -> Floats:
        times = (
            np.asarray(time.read_values(table, row_errors))
            if time.factor != 1
            else table.parse_times(time.column, row_errors)
        )
        _record_empty_cells(table, time.column, np.isnan(times), row_errors)
        if self.date:
            dates = table.parse_times(self.date, row_errors)
            _record_empty_cells(table, self.date, np.isnan(dates), row_errors)
            times += _convert_day_counts(dates) if table.is_numeric(self.date) else dates
        return times


def _convert_day_counts(dates: Floats) -> Floats:
    """Convert the `dates` that count days, from a spreadsheet's epoch or from the start of a trial, to seconds."""
    days = np.where(dates > _SPREADSHEET_UNIX_EPOCH_DAYS, dates - _SPREADSHEET_UNIX_EPOCH_DAYS, dates)
    return np.where(dates < _MAX_DAY_COUNT, days * SECONDS_PER_DAY, dates)


def _record_empty_cells(table: Table, column: str, is_empty: Any, row_errors: RowErrors | None) -> None:
    for row in np.flatnonzero(is_empty).tolist():
        _record_error(
            row, f"{table.format_location(row, column)}: the cell is empty; fill it in, or remove the row", row_errors
        )


def _record_error(row: int, message: str, row_errors: RowErrors | None) -> None:
    if row_errors is None:
        raise InputError(message)
    row_errors.setdefault(row, message)
