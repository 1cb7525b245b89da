"""Applies a mapping's rules to records, one column at a time.

Columns are lists, not arrays, because the same code processes a single live message and a chunk of a large file.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from operator import add, and_, sub
from typing import Any, Literal

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.model.schema.sources import Condition, RuleSpec
from streamer.readers.mapping.record_batch import Numbers, Records
from streamer.readers.tabular.cell_parsing import is_number, to_number, to_text
from streamer.readers.tabular.table import RowErrors
from streamer.readers.units import get_conversion_factor

Kind = Literal["number", "time", "text"]
Column = list[Any]


def get_comparison_key(cell: Any) -> float | str | None:
    """Return the comparison key of `cell`: 1, "1.0" and true are equal, and text is case-insensitive."""
    if type(cell) in (float, int, bool):
        return cell if cell == cell else None
    if (text := to_text(cell)) is None:
        return None
    try:
        return float(text)
    except ValueError:
        folded = text.casefold()
        return {"true": 1.0, "false": 0.0}.get(folded, folded)


def _convert_cached(convert: Any, cells: Column) -> Column:
    """Apply `convert` to each cell. Results are cached by string, because names and codes repeat."""
    cache: dict[str, Any] = {}
    return [
        None if cell is None
        else convert(cell) if type(cell) is not str
        else cache[cell] if cell in cache
        else cache.setdefault(cell, convert(cell))
        for cell in cells
    ]  # fmt: skip


def _convert_distinct(convert: Any, cells: Column) -> Column:
    """Apply `convert` once to each distinct cell. It must not distinguish 1, 1.0 and True."""
    try:
        results = {cell: convert(cell) for cell in set(cells)}
    except TypeError:  # a list or an object is not hashable
        return list(map(convert, cells))
    return list(map(results.__getitem__, cells))


class Conditions:
    """The conjunction of a `when` or `unless` clause's conditions."""

    def __init__(self, conditions: dict[str, Condition]) -> None:
        self._conditions = [
            (path, set(map(get_comparison_key, test.one_of)), test) for path, test in conditions.items()
        ]
        self._cache_key = str([(path, *vars(test).values()) for path, test in conditions.items()])

    def evaluate_rows(self, records: Records) -> list[bool]:
        """Return, for each record, whether it satisfies all conditions."""
        if self._cache_key not in records.condition_results:
            records.condition_results[self._cache_key] = self._test_rows(records)
        return records.condition_results[self._cache_key]

    def _test_rows(self, records: Records) -> list[bool]:
        results = []
        for path, choices, condition in self._conditions:
            if (cells := records.get_condition_cells(path)) is None:
                return [False] * records.size
            has_bounds = condition.above is not None or condition.below is not None
            if has_bounds:
                low, high = _fill_bounds(condition.above, condition.below)
                results.append([x is not None and low < x < high for x in records.parse_numbers(path, cells, {})])
            if choices or condition.starts_with or not has_bounds:
                prefixes = tuple(prefix.casefold() for prefix in condition.starts_with)
                results.append(_convert_distinct(partial(_is_match, choices, prefixes), cells))
        return reduce(lambda first, second: list(map(and_, first, second)), results)


def _is_match(choices: set[Any], prefixes: tuple[str, ...], cell: Any) -> bool:
    key = get_comparison_key(cell)
    return key is not None and (not choices or key in choices) and (not prefixes or str(key).startswith(prefixes))


def _fill_bounds(low: float | None, high: float | None) -> tuple[float, float]:
    return float("-inf") if low is None else low, float("inf") if high is None else high


def coalesce_columns(columns: Sequence[Column]) -> Column | None:
    """Return the first non-None value of each row across `columns`, or None if there are no columns."""
    merged = columns[0] if columns else None
    for column in columns[1:]:
        merged = [b if a is None else a for a, b in zip(merged, column, strict=True)]  # type: ignore[arg-type]
    return merged


def _combine_columns(columns: Sequence[Column], method: str | None) -> Column:
    """Return each row's highest or lowest value, or with any other `method` its first."""
    if method not in ("highest", "lowest") or len(columns) < 2:
        return coalesce_columns(columns) or []
    select = max if method == "highest" else min
    return [
        select(row) if None not in row else select((x for x in row if x is not None), default=None)
        for row in zip(*columns, strict=True)
    ]


def _map_rows(function: Callable[..., Any], *columns: Column) -> Column:
    """Apply the numeric `function` to each row of `columns`. A row that has a None gives None."""
    try:
        return list(map(function, *columns))
    except TypeError:
        return [None if None in row else function(*row) for row in zip(*columns, strict=True)]


def _scale_column(column: Column, scale: float, offset: float) -> Column:
    return [None if x is None else x * scale + offset for x in column] if scale != 1 or offset else column


def _get_unit_factor(rule_unit: str, input_unit: str) -> float:
    return get_conversion_factor(rule_unit, input_unit) if rule_unit and input_unit else 1.0


class Rule:
    """A compiled RuleSpec that produces values of one kind, in one unit."""

    def __init__(self, spec: RuleSpec, kind: Kind, unit: str = "") -> None:
        self.spec = spec
        if kind == "text" and spec.is_arithmetic:
            raise InputError("`minus`, `wrap`, `abs`, `combine` and a mean, RMS or sum need numbers, and this is text")
        unit_factor = _get_unit_factor(spec.unit, unit)
        self._scale, self._offset = spec.scale * unit_factor, spec.offset * unit_factor
        self._is_arithmetic = spec.is_arithmetic
        self._wrap_period = spec.wrap and spec.wrap * unit_factor
        self._operands: list[tuple[str, float, float]] = []
        """The path, scale and offset of each subtrahend."""
        for operand in spec.minus:
            factor = unit_factor if operand.unit is None else _get_unit_factor(operand.unit, unit or spec.unit)
            scale = spec.scale if operand.scale is None else operand.scale
            offset = spec.offset if operand.offset is None else operand.offset
            self._operands.append((operand.path, scale * factor, offset * factor))
        # A time with a stated unit is an ordinary number; others may be dates, or epoch times of any resolution.
        self._kind = "number" if kind == "time" and (spec.unit or spec.scale != 1) else kind
        self._missing = set(map(get_comparison_key, spec.missing)) - {None}
        self._bounds = None if spec.min is None and spec.max is None else _fill_bounds(spec.min, spec.max)
        self._when = Conditions(spec.when) if spec.when else None
        self._unless = Conditions(spec.unless) if spec.unless else None
        self._constant = None if spec.value is None else self._parse_literal(spec.value)
        self._map = {
            get_comparison_key(label): self._parse_literal(target)
            for labels, target in spec.map.items()
            for label in labels.split("|")
        }

    def _parse_literal(self, text: str) -> str | float:
        if self._kind != "text" and not is_number(text):
            raise InputError(f"{format_value(text)} is not a number, which this input takes")
        return text if self._kind == "text" else to_number(text)

    def read_values(self, records: Records, row_errors: RowErrors) -> Column | None:
        """Return the rule's column, value * scale + offset for numbers, or None if the records lack its paths."""
        spec = self.spec
        rule_errors: RowErrors = {}
        if self._when and True not in self._when.evaluate_rows(records):
            has_path = self._constant is not None or any(map(records.get_cells, spec.paths))
            return [None] * records.size if has_path else None
        if self._constant is not None:
            # A condition may see an earlier message, so the first one selects the messages that get the constant.
            triggers = records.get_cells(next(iter(spec.when))) if spec.when else [True] * records.size
            column = [None if cell is None else self._constant for cell in triggers or [None] * records.size]
            column = column if self._kind == "text" else _scale_column(column, self._scale, self._offset)
        else:
            read = self._read_arithmetic if self._is_arithmetic else self._read_alternatives
            column = read(records, rule_errors)
        if not column:
            return None
        if spec.plus and (cells := records.get_cells(spec.plus)):
            extra = records.parse_times(spec.plus, cells, rule_errors)
            column = _map_rows(add, column, extra)
        for conditions, expected in ((self._when, True), (self._unless, False)):
            if conditions and (not expected) in (matches := conditions.evaluate_rows(records)):
                column = [x if is_match is expected else None for x, is_match in zip(column, matches, strict=True)]
                rule_errors = {row: message for row, message in rule_errors.items() if matches[row] is expected}
        row_errors.update(rule_errors)
        return column

    def _read_alternatives(self, records: Records, row_errors: RowErrors) -> Column:
        columns = [
            self._read_column(records, path, cells, row_errors)
            for path in self.spec.paths
            if (cells := records.get_cells(path))
        ]
        column = _combine_columns(columns, self.spec.keep)
        return column if self._kind == "text" else _scale_column(column, self._scale, self._offset)

    def _read_arithmetic(self, records: Records, row_errors: RowErrors) -> Column:
        """Apply scale, `minus`, `wrap` and `abs` to each path, and combine the results.

        A sum or norm needs all paths. Its first path selects the rows, and the others may be in earlier messages.
        """
        spec = self.spec
        columns: list[Column] = []
        for index, path in enumerate(spec.paths):
            is_joined = spec.combine in ("sum", "norm") and index > 0
            cells = records.get_latest_cells(path, spec.within) if is_joined else records.get_cells(path)
            if not cells:
                if spec.combine in ("sum", "norm"):
                    return []
                continue
            column = _scale_column(self._read_column(records, path, cells, row_errors), self._scale, self._offset)
            if self._operands:
                operand_path, scale, offset = self._operands[index]
                cells = records.get_latest_cells(operand_path, spec.within) or [None] * records.size
                operand = _scale_column(self._read_column(records, operand_path, cells, row_errors), scale, offset)
                column = _map_rows(sub, column, operand)
            if period := self._wrap_period:
                column = _map_rows(math.remainder, column, [period] * len(column))
            columns.append(_map_rows(abs, column) if spec.abs else column)
        if spec.combine == "norm":
            return _map_rows(math.hypot, *columns)
        if spec.combine == "sum":
            return reduce(partial(_map_rows, add), columns)
        return _combine_columns(columns, spec.combine or spec.keep)

    def read_ages(self, records: Records, times: Numbers | None) -> Numbers | None:
        """Return the age of each value in seconds, or None if no age is mapped. An invalid or negative age is 0."""
        columns = [
            records.parse_numbers(path, cells, {}) for path in self.spec.age if (cells := records.get_cells(path))
        ]
        for path in self.spec.measured:
            if times and (cells := records.get_cells(path)):
                pairs = zip(times, records.parse_times(path, cells, {}), strict=True)
                columns.append(
                    [None if t is None or measured_time is None else t - measured_time for t, measured_time in pairs]
                )
        ages = coalesce_columns(columns)
        return ages and [age if age and age > 0 else 0.0 for age in ages]

    def _read_column(self, records: Records, path: str, cells: Column, row_errors: RowErrors) -> Column:
        missing, mask = self._missing, self.spec.mask
        if mask or self._bounds or (self._kind != "text" and not self._map):
            column = self._parse_numbers(records, path, cells, row_errors)
            if missing:
                column = [None if x in missing else x for x in column]
            if self._bounds:
                low, high = self._bounds
                column = [x if x is not None and low <= x <= high else None for x in column]
            cells = [None if x is None else int(x) & mask for x in column] if mask else column
            if self._kind != "text" and not self._map:
                return cells
        if not self._map:
            return _convert_cached(
                lambda cell: None if missing and get_comparison_key(cell) in missing else to_text(cell), cells
            )
        column = _convert_distinct(self._map_cell, cells)
        if _UNMAPPED in column:
            for row, cell in enumerate(cells):
                if column[row] is _UNMAPPED:
                    labels = (label for labels in self.spec.map for label in labels.split("|"))
                    row_errors[row] = (
                        f"{records.format_location(row, path)}:"
                        f" {format_unknown_name('value', cell, labels)} (or add it to `map`)"
                    )
                    column[row] = None
        return column

    def _map_cell(self, cell: Any) -> Any:
        if (cell_key := get_comparison_key(cell)) is None or cell_key in self._missing:
            return None
        if cell_key in self._map or "any" in self._map:
            return self._map.get(cell_key, self._map.get("any"))
        return to_text(cell) if self._kind == "text" else to_number(cell) if is_number(cell) else _UNMAPPED

    def _parse_numbers(self, records: Records, path: str, cells: Column, row_errors: RowErrors) -> Column:
        parse_errors: RowErrors = {}
        column = (records.parse_times if self._kind == "time" else records.parse_numbers)(path, cells, parse_errors)
        for row, message in parse_errors.items():
            if get_comparison_key(cells[row]) in self._missing:
                continue
            with suppress(ValueError):  # "12.5 m/s", in the unit that the rule states
                column[row] = to_number(str(cells[row]).removesuffix(self.spec.unit)) if self.spec.unit else None
            if column[row] is None:
                row_errors[row] = message
        return column


_UNMAPPED = object()
