"""Reads experts' votes in three layouts: a row per vote, a column per expert, or a column of counts per state."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from streamer.errors import InputError, format_value
from streamer.learning.column_roles import (
    EXPERT_PATTERN,
    is_identifier_column,
    list_remaining_columns,
    read_categories,
    read_group_names,
    resolve_column_options,
    resolve_name,
)
from streamer.learning.votes import Case, Vote
from streamer.names import find_name, normalize_category, normalize_column_name
from streamer.readers.tabular.cell_parsing import is_number
from streamer.readers.tabular.header_detection import is_totals_label
from streamer.readers.tabular.table import Table

_ROLE_PATTERNS = (f"({EXPERT_PATTERN})(id|no|nr|number|name)?", "(expert)?weight", "votes|count")


@dataclass(frozen=True)
class VoteSet:
    node: str
    parents: list[str]
    states: dict[str, list[str]]
    """The states of the node and of each parent."""
    votes: list[Vote]


def read_votes(
    table: Table, node: str, parents: Sequence[str] = (), known_states: Mapping[str, Sequence[str]] | None = None
) -> VoteSet:
    """Read the votes on `node`. The cells of a node in `known_states` must be among its states."""
    known_states = known_states or {}
    node = find_name(node, known_states) or node
    vote_column = table.find_column(node)
    columns = list(dict.fromkeys(resolve_column_options(table, parents)))
    if vote_column in columns:
        raise InputError(f"{table.source}: {format_value(node)} cannot be its own parent; leave it out of --parents")
    unassigned_columns = [
        name
        for name in table.names
        if vote_column and name not in (vote_column, *columns) and not find_name(name, known_states)
    ]
    expert, weight, count = (
        next((header for header in unassigned_columns if re.fullmatch(role, normalize_column_name(header))), None)
        for role in _ROLE_PATTERNS
    )
    if not columns and vote_column:
        others = list_remaining_columns(table, [vote_column, expert, weight, count])
        columns = [name for name in others if not is_identifier_column(table, name)] or others
    columns = columns or [name for name in table.names if name != vote_column and find_name(name, known_states)]
    if not columns:
        raise InputError(f"{table.source}: cannot detect the parent columns; name them with --parents")
    names = [find_name(column, known_states) or column for column in columns]
    cells = [
        _read_states(table, column, known_states.get(name), allow_sets=True)
        for column, name in zip(columns, names, strict=True)
    ]
    cases: list[Case] = list(zip(*cells, strict=True))

    if vote_column:
        row_votes = _read_long_layout(table, cases, vote_column, expert, weight, count, known_states.get(node))
    else:
        row_votes = _read_wide_layout(table, cases, columns, node, known_states.get(node))
    votes, first_rows = [], dict[tuple[Case, str], int]()
    for row, vote in sorted(row_votes, key=lambda entry: entry[0]):  # in a model, the first row that matches counts
        if "" in vote.case:
            location = table.format_location(row, columns[vote.case.index("")])
            raise InputError(f"{location}: the cell is empty; give the parent's state, or 'any'")
        if "|" in vote.state:
            raise InputError(
                f"{table.format_location(row)}: {format_value(vote.state)} is a set; a vote is for one state, or empty"
            )
        if vote.expert and first_rows.setdefault((vote.case, vote.expert), row) != row:
            earlier_row = table.rows[first_rows[vote.case, vote.expert]]
            raise InputError(
                f"{table.format_location(row)}: {format_value(vote.expert)} voted on this case in row"
                f" {earlier_row}; keep one"
            )
        votes.append(vote)

    canonical_states: dict[str, str] = {}
    if node not in known_states:
        votes = [
            replace(vote, state=canonical_states.setdefault(normalize_category(vote.state), vote.state))
            for vote in votes
        ]
    states = {node: list(known_states.get(node, canonical_states.values()))}
    for name, column_cells in zip(names, cells, strict=True):
        observed_states = dict.fromkeys(
            part for cell in column_cells for part in cell.split("|") if part not in ("", "any")
        )
        states[name] = list(known_states.get(name, observed_states))
    return VoteSet(node, names, states, votes)


def _read_states(table: Table, column: str, known_states: Sequence[str] | None, allow_sets: bool = False) -> list[str]:
    if known_states is None:
        return read_categories(table, column)
    states = []
    for row, cell in enumerate(table.get_text(column)):
        parts = [] if cell is None else cell.split("|") if allow_sets else [cell]
        choices = [*known_states, "any"] if allow_sets else known_states
        states.append(
            "|".join(resolve_name(part.strip(), choices, "state", table.format_location(row, column)) for part in parts)
        )
    return states


def _read_non_negative(table: Table, column: str) -> list[float]:
    values: list[float] = table.parse_numbers(column).tolist()
    for row, value in enumerate(values):
        if value < 0:
            raise InputError(f"{table.format_location(row, column)}: {value:g} is negative; give 0 or more")
    return values


def _read_long_layout(
    table: Table,
    cases: list[Case],
    vote_column: str,
    expert_column: str | None,
    weight_column: str | None,
    count_column: str | None,
    known_states: Sequence[str] | None,
) -> Iterator[tuple[int, Vote]]:
    experts = read_group_names(table, expert_column) if expert_column else [""] * len(table)
    weights, counts = (
        _read_non_negative(table, column) if column else [1.0] * len(table) for column in (weight_column, count_column)
    )
    for row, state in enumerate(_read_states(table, vote_column, known_states)):
        if state and math.isnan(weights[row]):
            raise InputError(
                f"{table.format_location(row, weight_column)}: the cell is empty; give every vote its expert's weight"
            )
        if state and counts[row] > 0:
            yield row, Vote(cases[row], state, experts[row], count=counts[row], weight=weights[row])


def _read_wide_layout(
    table: Table, cases: list[Case], parents: list[str], node: str, known_states: Sequence[str] | None
) -> Iterator[tuple[int, Vote]]:
    columns = [
        name
        for name in list_remaining_columns(table, parents)
        if name != table.names[0] or not is_identifier_column(table, name)
    ]
    if not columns:
        raise InputError(
            f"{table.source}: no votes; add a column {format_value(node)}, or one for each expert or each state"
        )
    columns = [name for name in columns if not is_totals_label(name) or find_name(name, known_states or ())] or columns
    numeric = list(filter(table.is_numeric, columns))
    if numeric and known_states is None:
        raise InputError(f"{table.source}: the numbers may be counts of votes or states; name the states with --states")
    state_columns = [name for name in columns if find_name(name, known_states or ())]
    has_counts = any(is_number(cell) for name in state_columns for cell in table.columns[name])
    for column in columns:
        if has_counts and (column in state_columns or column in numeric):
            state = resolve_name(column, known_states or (), "state", f"{table.source}: the header")
            for row, count in enumerate(_read_non_negative(table, column)):
                if count > 0:
                    yield row, Vote(cases[row], state, count=count)
        elif not has_counts:
            for row, state in enumerate(_read_states(table, column, known_states)):
                if state:
                    yield row, Vote(cases[row], state, column)
