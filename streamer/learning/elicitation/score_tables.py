"""Reads score tables: indicators by sample, for weights, and tasks by expert, for priors."""

import re
from collections.abc import Sequence

import numpy as np

from streamer.errors import InputError, format_value
from streamer.learning.column_roles import (
    IDENTIFIER_HEADER,
    ROW_NOUN_PATTERN,
    Columns,
    group_row_indices,
    is_identifier_column,
    list_remaining_columns,
    read_group_names,
    report_unused_columns,
    resolve_column_options,
    resolve_name,
)
from streamer.maths.array_types import Floats
from streamer.names import normalize_column_name
from streamer.readers.input_file import ErrorCallback
from streamer.readers.tabular.cell_parsing import is_number
from streamer.readers.tabular.header_detection import is_totals_label
from streamer.readers.tabular.table import Table

UNNAMED_ROOT = "prior"


def read_samples(
    table: Table, names: Sequence[str], ignore: Sequence[str], allow_negative: bool, report: ErrorCallback
) -> tuple[list[str], Floats]:
    """Return the indicator names and the scores, (samples, indicators). Empty `names` selects all score columns."""
    ignore = resolve_column_options(table, ignore)
    if conflicting := [name for name in names if table.find_column(name) in ignore]:
        raise InputError(
            f"--ignore {conflicting[0]}: it also has a subjective weight; remove it from that table instead"
        )
    scores = {name: table.parse_numbers(name) for name in names}
    if not scores:
        scores = _read_score_columns(table, ignore)
        report_unused_columns(table, [*scores, *ignore], report)
    _check_signs(table, scores, allow_negative)
    return list(scores), _stack_scores(scores, table.source)


def read_task_scores(
    table: Table, node: str | None, ignore: Sequence[str], allow_negative: bool, report: ErrorCallback
) -> dict[str, tuple[list[str], Floats]]:
    """Return each root's tasks and its scores, (experts, tasks). A column `indicator` or `node` names the roots.

    Each column of scores is a task, unless a column `task` names them.
    """
    root_column, task_column = table.find_column("indicator") or table.find_column("node"), table.find_column("task")
    used = [root_column, task_column, *resolve_column_options(table, ignore)]
    scores = _read_score_columns(table, used)
    _check_signs(table, scores, allow_negative)
    if not root_column:
        _require_one_root(table, list_remaining_columns(table, [*used, *scores]))
    report_unused_columns(table, [*used, *scores], report)
    rows_by_root = (
        group_row_indices(table, root_column) if root_column else {node or UNNAMED_ROOT: list(range(len(table)))}
    )
    if node is not None:
        rows_by_root = {node: rows_by_root[resolve_name(node, rows_by_root, "indicator", table.source)]}
    row_tasks = np.array(read_group_names(table, task_column)) if task_column else None
    roots = {}
    for name, root_rows in rows_by_root.items():
        tasks = {task: column[root_rows] for task, column in scores.items()}
        if row_tasks is not None:
            cells = np.column_stack(list(tasks.values()))
            tasks = {
                str(task): cells[row_tasks[root_rows] == task].ravel() for task in dict.fromkeys(row_tasks[root_rows])
            }
        tasks = {task: column for task, column in tasks.items() if not np.isnan(column).all()}
        if not tasks:
            raise InputError(
                f"{table.format_location(root_rows[0])}: {format_value(name)} has no scores; add some, or"
                " remove the row"
            )
        roots[name] = list(tasks), _stack_scores(tasks, f"{table.source}: {name}" if root_column else table.source)
    return roots


def _require_one_root(table: Table, labels: list[str]) -> None:
    """Reject a label column that groups the rows, unless another is unique per row.

    It may name roots, whose scores must not be pooled.
    """
    distinct_counts = {name: len(set(table.get_text(name)) - {None}) for name in labels if not is_totals_label(name)}
    grouping = [
        name
        for name, count in distinct_counts.items()
        if count > 1 and not IDENTIFIER_HEADER.fullmatch(normalize_column_name(name))
    ]
    if grouping and len(table) not in distinct_counts.values():
        raise InputError(
            f"{table.source}: column {format_value(grouping[0])} groups the rows; call it 'indicator' if"
            " it names roots,"
            " or 'task' if it names tasks, or leave it out with --ignore"
        )


def _check_signs(table: Table, scores: dict[str, Floats], allow_negative: bool) -> None:
    for name, column in scores.items():
        if not allow_negative and len(rows := np.flatnonzero(column < 0)):
            raise InputError(
                f"{table.format_location(rows[0], name)}: a negative score has no classic entropy; use"
                " --entropy improved"
            )


def _read_score_columns(table: Table, ignore: Sequence[str | None]) -> Columns:
    """Return the columns that contain a number, except totals and identifiers of experts or samples."""
    numeric = [name for name in list_remaining_columns(table, ignore) if any(map(is_number, set(table.get_text(name))))]
    score_names = [
        name
        for name in numeric
        if not IDENTIFIER_HEADER.fullmatch(normalize_column_name(name)) and not is_identifier_column(table, name)
    ]
    score_names = [name for name in score_names if not is_totals_label(name)] or score_names
    if not score_names:
        raise InputError(f"{table.source}: no column holds scores; give a column of numbers for each task or indicator")
    scores = {name: table.parse_numbers(name) for name in score_names}
    score_range = np.nanmin(list(scores.values())), np.nanmax(list(scores.values()))
    return {
        name: table.parse_numbers(name)
        for name in numeric
        if name in score_names or _is_task_column(table, name, score_range)
    }


def _is_task_column(table: Table, name: str, score_range: tuple[float, float]) -> bool:
    """Return whether a column such as `flight` holds a task's scores, near `score_range`, rather than row numbers."""
    if not re.fullmatch(ROW_NOUN_PATTERN, normalize_column_name(name)) or not table.is_numeric(name):
        return False
    numbers = table.parse_numbers(name, {})
    distinct = np.array(list(dict.fromkeys(numbers[~np.isnan(numbers)])))
    is_increasing = len(distinct) > 3 and (np.diff(distinct) > 0).all()
    is_counter = not (distinct % 1).any() and (is_increasing or distinct.min() <= 1)
    return not is_counter and bool(score_range[0] / 2 <= np.median(distinct) <= score_range[1] * 1.25)


def _stack_scores(scores: dict[str, Floats], location: str) -> Floats:
    """Stack `scores` as (samples, columns), padded with NaN. Entropy requires two scores in each column."""
    for name, column in scores.items():
        if np.isfinite(column).sum() < 2:
            raise InputError(
                f"{location}: column {format_value(name)} has fewer than two scores; add some, or ignore the column"
            )
    samples = np.full((max(map(len, scores.values())), len(scores)), np.nan)
    for index, column in enumerate(scores.values()):
        samples[: len(column), index] = column
    return samples
