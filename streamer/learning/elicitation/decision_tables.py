"""Reads a decision table and computes a reduct for each stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.errors import InputError, format_value
from streamer.learning.column_roles import (
    MAX_CATEGORY_COUNT,
    Columns,
    group_row_indices,
    is_identifier_column,
    list_remaining_columns,
    read_categories,
    report_unused_columns,
    resolve_column_options,
)
from streamer.learning.priors import grade_scores
from streamer.learning.reducts import Reduction, reduce_attributes
from streamer.names import find_name
from streamer.readers.input_file import ErrorCallback
from streamer.readers.tabular.table import RowErrors, Table


@dataclass(frozen=True)
class Reductions:
    attributes: list[str]
    stages: dict[str, Reduction]


def reduce_table(
    table: Table,
    decision: str,
    *,
    by: str | None,
    stage: str,
    ignore: Sequence[str],
    cuts: Sequence[float],
    column_cuts: Mapping[str, Sequence[float]],
    report: ErrorCallback,
) -> Reductions:
    """Reduce each stage of the column `by`, or else the whole table as `stage`. Rows without a decision are skipped.

    Numbers are graded by `cuts`, or else by `column_cuts`. Without either, each number is a category.
    """
    ignore = resolve_column_options(table, ignore)
    if by and table.require_column(by) == table.require_column(decision):
        raise InputError(
            f"{table.source}: {format_value(by)} is both decision and stage; give --by the column of stages"
        )
    names = [
        name for name in list_remaining_columns(table, [decision, by, *ignore]) if not is_identifier_column(table, name)
    ]
    if not names:
        raise InputError(
            f"{table.source}: no attribute column besides the decision {format_value(decision)}; add one per attribute"
        )
    report_unused_columns(table, [decision, by, *ignore, *names], report)
    attributes = {
        name: _read_attribute(table, name, cuts or column_cuts.get(find_name(name, column_cuts) or "", ()))
        for name in names
    }
    ungraded = [name for name, column in attributes.items() if _is_measurement(column)]
    if ungraded:
        report(f"Each number is a category of its own in {', '.join(ungraded)}; to grade them, give --cuts")

    has_decision = np.array([cell is not None for cell in table.get_text(decision)])
    decisions = _read_attribute(table, decision, ())
    stages: Mapping[str, Any] = group_row_indices(table, by) if by else {stage: np.arange(len(table))}
    reductions = {}
    for name, stage_rows in stages.items():
        rows = np.asarray(stage_rows)[has_decision[stage_rows]]
        if not len(rows):
            raise InputError(
                f"{table.format_location(stage_rows[0], table.require_column(decision))}: no row has a"
                " decision; fill the column"
            )
        columns: Columns = {attribute: column[rows] for attribute, column in attributes.items()}
        reductions[name] = reduce_attributes(columns, decisions[rows])
        for attribute in reductions[name].reduct:
            if attribute not in ungraded and len(np.unique(columns[attribute])) == len(rows) > 2:
                report(
                    f"{attribute} differs in every row, so it determines any decision;"
                    " if it is an identifier, give --ignore"
                )
    return Reductions(names, reductions)


def _is_measurement(column: NDArray[Any]) -> bool:
    """Return whether `column` is continuous, and would therefore discern almost any two rows."""
    return column.dtype.kind == "f" and len(np.unique(column)) > MAX_CATEGORY_COUNT


def _read_attribute(table: Table, name: str, cuts: Sequence[float]) -> NDArray[Any]:
    if table.is_numeric(name):
        if cuts:
            return grade_scores(table.parse_numbers(name), cuts)
        parse_errors: RowErrors = {}
        numbers = table.parse_numbers(name, parse_errors)
        if not parse_errors:  # 2, 3 and "more" are three categories
            return numbers
    labels = read_categories(table, name)
    codes = {label: index for index, label in enumerate(sorted(set(labels), key=str.casefold))}
    return np.array([codes[label] for label in labels])
