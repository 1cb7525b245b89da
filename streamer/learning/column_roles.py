"""Classifies the columns of an input table as categories, numeric scores or row identifiers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.errors import InputError, format_unknown_name
from streamer.names import find_name, normalize_category, normalize_column_name
from streamer.readers.input_file import ErrorCallback
from streamer.readers.tabular.table import RowErrors, Table

Columns = dict[str, NDArray[Any]]

EXPERT_PATTERN = "expert[eo]?|rater|judge|voter|assessor|evaluator|reviewer|respondent|participant"
ROW_NOUN_PATTERN = "case|sample|object|record|row|flight|mission|run|trial"
IDENTIFIER_HEADER = re.compile(
    f"({EXPERT_PATTERN}|{ROW_NOUN_PATTERN})?(id|no|nr|number|name|#)?|index|column1|unnamed:0"
)
_IDENTIFIER_SUFFIX = re.compile(r"(?i:.*[\W_](id|no|nr)\.?)|.*[a-z]I[Dd]|U")
"""U is the universe of a decision table."""
MAX_CATEGORY_COUNT = 12
"""A numeric column with more distinct values than this holds measurements, not category codes."""
_CODE_PATTERN = re.compile(r"[^\W\d_].*\d")
"""A letter before a digit, as in "PC 17599". A quantity has its letters last."""
_MIN_CODE_COUNT = 4
_REMARKS_HEADER = re.compile(r"remarks?|notes|comments?")


def read_categories(table: Table, name: str) -> list[str]:
    """Return column `name` as text, with each label in its most frequent spelling and "" for an empty cell."""
    labels = [label or "" for label in table.get_text(name)]
    canonical_by_key: dict[str, str] = {}
    canonical_labels = {
        label: canonical_by_key.setdefault(normalize_category(label), label)
        for label, _ in Counter(labels).most_common()
    }
    return [canonical_labels[label] for label in labels]


def resolve_name(name: str, known_names: Iterable[str], kind: str, location: str) -> str:
    """Return the member of `known_names` that matches `name`, or raise InputError prefixed with `location`."""
    names = list(known_names)
    if (match := find_name(name, names)) is None:
        raise InputError(f"{location}: {format_unknown_name(kind, name, names)}")
    return match


def read_group_names(table: Table, name: str) -> list[str]:
    """Return the group name of each row. An empty cell is forward-filled, as a merged cell implies."""
    names = read_categories(table, name)
    if not names[0]:
        raise InputError(
            f"{table.format_location(0, table.require_column(name))}: the cell is empty; give the first row a value"
        )
    for row in range(1, len(names)):
        names[row] = names[row] or names[row - 1]
    return names


def group_row_indices(table: Table, name: str) -> dict[str, list[int]]:
    """Return the row indices for each value of column `name`, in file order."""
    rows: dict[str, list[int]] = {}
    for row, value in enumerate(read_group_names(table, name)):
        rows.setdefault(value, []).append(row)
    return rows


def resolve_column_options(table: Table, options: Iterable[str]) -> list[str]:
    """Return the columns that `options` name. An option is a comma-separated list, unless it is a column name."""
    name_lists = ([option] if table.find_column(option) else option.split(",") for option in options)
    return [table.require_column(name.strip()) for names in name_lists for name in names if name.strip()]


def report_unused_columns(table: Table, used: Iterable[str | None], report: ErrorCallback) -> None:
    """Report the non-empty columns that are not in `used`, so that the user can see a misclassification."""
    used_names = {table.require_column(name) for name in used if name is not None}
    if unused_names := [name for name in table.names if name not in used_names and any(table.get_text(name))]:
        report(f"{table.source}: columns left out: {', '.join(unused_names)}")


def is_numeric_column(table: Table, name: str) -> bool:
    """Return whether column `name` is numeric.

    A column of a few codes, such as 2, 4 and "more", is categorical. So is a column of identifiers, of which some
    are digits only, such as ticket codes. A few tokens that occur once are treated as typos.
    """
    if not table.is_numeric(name):
        return False
    parse_errors: RowErrors = {}
    numbers = table.parse_numbers(name, parse_errors)
    token_counts = Counter(str(table.columns[name][row]) for row in parse_errors)
    if not any(re.search(r"[^\d\s.,]", token) for token in token_counts):
        return True
    if sum(bool(_CODE_PATTERN.search(token)) for token in token_counts) >= max(_MIN_CODE_COUNT, len(numbers) / 10):
        return False
    return min(token_counts.values()) == 1 or len(token_counts) + len(np.unique(numbers)) > MAX_CATEGORY_COUNT


def list_remaining_columns(table: Table, used: Iterable[str | None]) -> list[str]:
    """Return the columns that are not in `used`, not empty and not remarks."""
    excluded = {table.require_column(name) for name in used if name is not None}
    excluded |= {
        name
        for name in table.names
        if _REMARKS_HEADER.fullmatch(normalize_column_name(name)) and not table.is_numeric(name)
    }
    return [name for name in table.names if name not in excluded and any(table.get_text(name))]


def is_identifier_column(table: Table, name: str) -> bool:
    """Return whether column `name` is a row identifier.

    Its values must be unique, and either its header matches an identifier pattern or it is a first column of labels or
    serial numbers.
    """
    cells = table.get_text(name)
    if len(set(cells)) < len(cells):
        return False
    if IDENTIFIER_HEADER.fullmatch(normalize_column_name(name)) or _IDENTIFIER_SUFFIX.fullmatch(name):
        return True
    if name != table.names[0] or not (first_match := re.fullmatch(r"(\D*)(\d{1,18})", cells[0] or "")):
        return name == table.names[0] and len(cells) > 5 and not table.is_numeric(name)
    prefix, start = first_match[1], int(first_match[2])
    is_sequential = all(cell == f"{prefix}{row:0{len(first_match[2])}}" for row, cell in enumerate(cells, start))
    if table.is_numeric(name):  # scores, which go up to 100, may be consecutive by chance
        return is_sequential and len(cells) > 5 and not 1 < start <= 100
    return len(cells) > (3 if is_sequential and start == 1 else 5)


def read_variables(table: Table, names: Sequence[str], categorical: Sequence[str], report: ErrorCallback) -> Columns:
    """Return the columns `names` (by default all except identifiers) as numeric or categorical arrays."""
    if not names:
        names = [name for name in list_remaining_columns(table, ()) if not is_identifier_column(table, name)]
        report_unused_columns(table, names, report)
    numeric_names = [name for name in names if name not in categorical and is_numeric_column(table, name)]
    return {
        name: table.parse_numbers(name) if name in numeric_names else np.array(read_categories(table, name))
        for name in names
    }
