"""Parses the states, sets and table rows of a model file. The caller adds the location to an InputError."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamer.errors import InputError, format_unknown_name
from streamer.maths.array_types import Bools, Floats
from streamer.maths.focal_sets import Masses
from streamer.names import find_ignoring_case

ANY = "any"
SUM_TOLERANCE = 2.001e-3
"""The maximum difference between 1 and a sum of rounded probabilities or masses."""


def find_state_index(name: str, states: Sequence[str]) -> int:
    """Return the index of `name` in `states`. An exact match takes precedence over a case-insensitive one."""
    if name in states:
        return states.index(name)
    if (state := find_ignoring_case(name, states)) is None:
        raise InputError(format_unknown_name("state", name, states))
    return states.index(state)


def parse_state_set(text: str, states: Sequence[str]) -> int:
    """Parse `a`, `a|b` or `any` to a bit mask over `states`."""
    if text.strip() == ANY and ANY not in states:
        return (1 << len(states)) - 1
    return sum({1 << find_state_index(name.strip(), states) for name in text.split("|")})


def normalize_distribution(values: Sequence[float] | Floats, subject: str) -> Floats:
    """Divide `values` by their sum, which must be within SUM_TOLERANCE of 1. `subject` names them in the error."""
    total = float(sum(values))
    if not abs(total - 1) <= SUM_TOLERANCE:
        formatted_values = ", ".join(f"{value:g}" for value in values[:12])
        raise InputError(f"{subject} sums to {total:.4g} ({formatted_values}); it must sum to 1")
    return np.divide(values, total)


def parse_masses(row: str | Mapping[str, float], states: Sequence[str]) -> Masses:
    """Parse a mapping from sets to masses, or a single set with mass 1, to masses by bit mask."""
    entries = {row: 1.0} if isinstance(row, str) else row
    result: Masses = {}
    for text, mass in zip(entries, normalize_distribution(list(entries.values()), "the mass").tolist(), strict=True):
        mask = parse_state_set(text, states)
        if mass:
            result[mask] = result.get(mask, 0) + mass
    return result


def parse_state_vector(row: Sequence[float] | Mapping[str, float], states: Sequence[str]) -> Floats:
    """Parse a list in the order of `states`, or a mapping in which omitted states are 0, to shape (state_count,)."""
    if not isinstance(row, Mapping):
        if len(row) != len(states):
            raise InputError(f"{len(row)} numbers for {len(states)} states ({', '.join(states)}); give one per state")
        return np.array(row, dtype=float)
    values = np.zeros(len(states))
    indices = [find_state_index(name, states) for name in row]
    if len(set(indices)) < len(indices):
        raise InputError("a state is given twice")
    values[indices] = list(row.values())
    return values


def assign_row_cases(key: str, parents: Mapping[str, Sequence[str]], has_row: Bools) -> tuple[np.ndarray, ...]:
    """Return the indices of the parent configurations that match `key` and have no row, and set them in `has_row`."""
    parts = key.split(",") if len(parents) > 1 else [key]
    if len(parts) != len(parents):
        raise InputError(f"it names {len(parts)} states for {len(parents)} parents ({', '.join(parents)})")
    choices = []
    for part, (parent, states) in zip(parts, parents.items(), strict=True):
        try:
            mask = parse_state_set(part, states)
        except InputError as error:
            raise InputError(f"parent {parent}: {error}") from None
        choices.append([s for s in range(len(states)) if mask >> s & 1])
    unassigned = np.nonzero(~has_row[np.ix_(*choices)])
    if not len(unassigned[0]):
        raise InputError("earlier rows already cover it; remove it, or move it above them")
    cases = tuple(np.array(choice)[offsets] for choice, offsets in zip(choices, unassigned, strict=True))
    has_row[cases] = True
    return cases


def describe_missing_rows(parents: Mapping[str, Sequence[str]], has_row: Bools) -> str:
    """Describe how many parent configurations have no row, and name the first."""
    case = np.unravel_index(int(np.argmin(has_row)), has_row.shape)
    key = ", ".join(states[int(k)] for states, k in zip(parents.values(), case, strict=True))
    return f"{has_row.size - has_row.sum()} of {has_row.size} cases have no row, the first being '{key}'"
