"""Locates the data in a hand-edited sheet: below the titles and the header, and above the totals."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamer.errors import InputError, format_value
from streamer.maths.array_types import Floats
from streamer.names import normalize_column_name
from streamer.readers.input_file import ErrorCallback
from streamer.readers.tabular.cell_parsing import is_number, to_number, to_text
from streamer.readers.tabular.exports import rename_repeated_columns
from streamer.readers.tabular.table import Table
from streamer.readers.units import is_unit

Row = Sequence[Any]

HEADER_SEARCH_ROWS = 100
LONG_TABLE_ROWS = 50
"""Row count from which a table may be only a file's last chunk, so that real totals need not match its sums."""
_MAX_FOOTER_ROWS = 8
_MIN_MATCHING_DIGITS = 4
_TOTAL = re.compile(
    "((grand|sub|column) ?)?"
    "(totals?|totale|totaal|sum|summe|summa|suma|somme|gesamt|gesamtergebnis|\N{GREEK SMALL LETTER SIGMA}|∑"
    "|合计|总计|合計|итого|(?P<mean>average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|gemiddelde|平均值?)):?"
)
_COMMENT = re.compile(r"#.|```|sep=|.*:$")


@dataclass(frozen=True)
class Header:
    names: list[str]
    """One per column of the sheet; an empty string for an empty header cell."""
    units: dict[str, str]
    end: int
    """The index of the first row below the header."""


def is_blank(cell: Any) -> bool:
    """Return whether `cell` is None or only whitespace."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_totals_label(label: str) -> bool:
    """Return whether `label` means "total" or "mean" in a supported language."""
    return bool(_TOTAL.fullmatch(label.strip().casefold()))


def _is_mean_label(label: str) -> bool:
    return bool((match := _TOTAL.fullmatch(label.strip().casefold())) and match["mean"])


def is_comment_or_empty(row: Row) -> bool:
    """Return whether `row` is empty, a comment or a code fence."""
    return all(map(is_blank, row[1:])) and (not row or is_blank(row[0]) or str(row[0]).startswith(("# ", "```")))


def find_header(source: str, rows: Sequence[Row], row_numbers: Sequence[int]) -> Header:
    """Detect the header, and an optional row of units, among the first `rows` of a sheet."""
    content_rows = [index for index, row in enumerate(rows) if not is_comment_or_empty(row)]
    if not content_rows:
        raise InputError(f"{source}: the file is empty; it needs a header row and data below it")
    header_index = _find_header_index(rows, content_rows)
    names = ["" if is_blank(cell) else " ".join((to_text(cell) or cell).split()) for cell in rows[header_index]]
    names[0] = names[0].removeprefix("# ")
    numbers = [to_number(name) for name in names if is_number(name)]
    if 2 * len(numbers) > len(names) and not all(number.is_integer() for number in numbers):
        raise InputError(
            f"{source}: row {row_numbers[header_index]} holds data where the header should be;"
            " add a row of column names"
        )
    names = rename_repeated_columns(names)
    column_by_name: dict[str, int] = {}
    for column, name in enumerate(names, 1):
        if name and column_by_name.setdefault(name, column) != column:
            raise InputError(
                f"{source}: row {row_numbers[header_index]}: columns {column_by_name[name]} and {column} are both"
                f" {format_value(name)}; rename one"
            )
    rows_below = [index for index in content_rows if index > header_index]
    if (
        len(rows_below) > 1
        and (units := _parse_units_row(names, rows[rows_below[0]], [rows[index] for index in rows_below[1:]]))
        is not None
    ):
        return Header(names, units, rows_below[0] + 1)
    return Header(names, {}, header_index + 1)


def _find_header_index(rows: Sequence[Row], content_rows: list[int]) -> int:
    """Return the index of the first row that is as wide as the data.

    The first column is not counted, because the corner cell of a matrix is empty.
    """
    non_comment_rows = [
        index for index in content_rows if not _COMMENT.match(str(rows[index][0]).strip())
    ] or content_rows
    width = {index: sum(not is_blank(cell) for cell in rows[index][1:]) for index in content_rows}
    median_width, upper_quartile_width = np.quantile(
        [width[index] for index in non_comment_rows], [0.5, 0.75], method="higher"
    )
    first_data_row = next(
        (i for i in non_comment_rows if width[i] >= median_width and any(map(is_number, rows[i]))), len(rows)
    )
    for candidates in (non_comment_rows, content_rows):
        above = [index for index in candidates if index < first_data_row and 2 * width[index] >= median_width]
        if above:
            min_width = min(upper_quartile_width, max(width[index] for index in above))
            return next(index for index in above if width[index] >= min_width)
    return first_data_row


def _parse_units_row(names: list[str], row: Row, data: list[Row]) -> dict[str, str] | None:
    """Return the units by column, or None if `row` is not a row of units above numbers.

    An unknown unit is retained, so that no default is assumed.
    """
    cells = {column: str(cell).strip() for column, cell in enumerate(row[: len(names)]) if not is_blank(cell)}
    numeric = {column for column in cells if any(is_number(below[column]) for below in data if column < len(below))}
    units = {column: cell.strip("()[] ").replace(" ", "_") for column, cell in cells.items() if cell != "-"}
    unmarked_columns = [
        c for c, unit in units.items() if not is_unit(unit) and cells[c][0] + cells[c][-1] not in ("()", "[]")
    ]
    is_marked = not unmarked_columns or 2 * sum(map(is_unit, units.values())) > len(units) > 2
    if not numeric or not is_marked or any(map(is_number, cells.values())):
        return None
    return {names[column]: unit for column, unit in units.items() if is_unit(unit) or (unit and column in numeric)}


def remove_totals(table: Table, report: ErrorCallback) -> Table:
    """Remove the totals, and the notes below them, from the last table of a sheet.

    An ambiguous row is removed and passed to `report`.
    """
    footer_rows: dict[int, dict[str, Any]] = {}
    for index in range(len(table) - 1, max(len(table) - _MAX_FOOTER_ROWS, 0), -1):
        filled = {name: cells[index] for name, cells in table.columns.items() if not is_blank(cells[index])}
        if len(filled) > 1:
            if not _is_totals_candidate(table, filled):
                break
            footer_rows[index] = filled
    if not footer_rows:
        return table
    retained_rows = list(range(len(table)))
    for index, filled in reversed(footer_rows.items()):
        is_totals = _is_totals(table, index, filled)
        if is_totals:
            retained_rows = [row for row in retained_rows if row < index]
            break
        if is_totals is None:
            report(
                f"{table.format_location(index)}: this may be data or a row of totals; remove it, or move"
                " it up if it is data"
            )
            retained_rows.remove(index)
    return table if len(retained_rows) == len(table) else table.select_rows(retained_rows)


def _select_text_cells(filled: dict[str, Any]) -> dict[str, str]:
    return {name: str(cell) for name, cell in filled.items() if not is_number(cell) and cell != "-"}


def _is_totals_candidate(table: Table, filled: dict[str, Any]) -> bool:
    """Return whether a row has only numbers after an empty first cell, or has one totals label.

    The label must be in the first column, unless the row has empty cells.
    """
    labels, first = _select_text_cells(filled), table.names[0]
    if len(labels) != 1:
        return not labels and first not in filled
    return is_totals_label(*labels.values()) and (first in labels or len(filled) < len(table.columns))


def _is_totals(table: Table, index: int, filled: dict[str, Any]) -> bool | None:
    """Return whether row `index` holds totals, or None if its numbers are inconclusive.

    A category may be named "average", and small counts can match a sum by chance.
    """
    labels = _select_text_cells(filled)
    label = next(iter(labels.values()), "")
    digit_counts = [
        _count_matching_digits(table.parse_numbers(name, {}), index, label) for name in filled if name not in labels
    ]
    digit_count = sum(filter(None, digit_counts))
    matches_aggregates = digit_counts.count(None) <= (
        len(digit_counts) / 2 if label and not _is_mean_label(label) else 0
    )
    if matches_aggregates and digit_count >= _MIN_MATCHING_DIGITS:
        return True
    if not label:
        return None if matches_aggregates and digit_count else False
    if label in table.columns[next(iter(labels))][:index] or normalize_column_name(label) in map(
        normalize_column_name, table.columns
    ):
        return False
    if not _is_mean_label(label):
        return True if matches_aggregates and digit_count else None
    is_whole_row = len(filled) == len(table.columns)
    return (
        False
        if is_whole_row and 2 * digit_counts.count(None) > len(digit_counts) and len(table) < LONG_TABLE_ROWS
        else None
    )


def _count_matching_digits(numbers: Floats, index: int, label: str) -> int | None:
    """Count the digits of numbers[index] if it is the sum of the rows above or, with a `label`, their mean.

    Return None if it is neither. A repeated value counts as 0. So does a mean whose label does not say "mean", because
    a constant reading is also close to its mean.
    """
    cell, above = float(numbers[index]), numbers[:index][~np.isnan(numbers[:index])]
    if math.isnan(cell) or not len(above):
        return None
    integer_digits, _, decimals = np.format_float_positional(abs(cell), trim="-").partition(".")
    tolerance = 0.51 * 10.0 ** -len(decimals) if label else 0
    is_sum, is_mean = (math.isclose(cell, x, rel_tol=1e-4, abs_tol=tolerance) for x in (above.sum(), above.mean()))
    if not is_sum and not (is_mean and label):
        return None
    is_significant = np.count_nonzero(above) > 1 if is_sum else _is_mean_label(label) and cell not in above
    return len((integer_digits + decimals).lstrip("0")) if is_significant else 0
