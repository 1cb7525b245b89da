"""Conditional belief tables, extended from single parent states to sets of them.

A table has shape (parent 1, ..., parent k, child's focal sets).
"""

import math
from collections.abc import Sequence
from heapq import nlargest

import numpy as np

from streamer.maths.array_types import Floats
from streamer.maths.focal_sets import FocalSetFamily, TooLargeError, compute_closure, get_family, list_singletons

MAX_ENTRIES = 1 << 23
MAX_PAIR_COUNT = 16


def check_table_size(shape: Sequence[int]) -> None:
    """Raise TooLargeError if a table of `shape` would have more than MAX_ENTRIES entries."""
    if (entry_count := math.prod(shape)) > MAX_ENTRIES:
        raise TooLargeError(
            f"its table would have {entry_count:,} entries, and the limit is {MAX_ENTRIES:,}; "
            "group its parents under further nodes, or give an evidence node several smaller tables"
        )


def _multiply_over_sets(table: Floats, axis: int, sets: FocalSetFamily) -> Floats:
    """Replace an axis of states by an axis of `sets`, where each entry is the product over the set's states."""
    check_table_size([len(sets), table.size // table.shape[axis]])
    return np.stack([table.compress(members, axis).prod(axis) for members in sets.members], axis)


def _multiply_over_parents(table: Floats, parents: Sequence[FocalSetFamily]) -> Floats:
    for axis, parent in enumerate(parents):
        table = _multiply_over_sets(table, axis, parent)
    return table


def _select_unions(rows: Floats, focal: FocalSetFamily, parents: Sequence[FocalSetFamily]) -> FocalSetFamily:
    """Return the rows' sets, the single states, and the MAX_PAIR_COUNT pairs of states with the most mass.

    The family is closed under intersection, so Moebius inversion on it gives each union's mass to its smallest superset
    there. No belief is then higher than the exact one, and no plausibility lower. Single parent states stay exact.
    """
    singletons = list_singletons(focal.state_count)
    singleton_rows = rows @ np.equal.outer(*(np.array(masks, object) for masks in (focal.sets, singletons)))
    singleton_masses = _multiply_over_parents(singleton_rows, parents)
    pair_masses: dict[int, float] = {}
    for first, mask in enumerate(singletons[:-1]):
        masses = _multiply_over_parents(singleton_rows[..., first, None] + singleton_rows[..., first + 1 :], parents)
        masses -= singleton_masses[..., first, None] + singleton_masses[..., first + 1 :]
        max_masses = masses.reshape(-1, masses.shape[-1]).max(axis=0).round(12).tolist()
        pair_masses |= {mask | other: mass for other, mass in zip(singletons[first + 1 :], max_masses, strict=True)}
    pairs = [
        pair for pair in nlargest(MAX_PAIR_COUNT, pair_masses, key=pair_masses.__getitem__) if pair_masses[pair] > 0
    ]
    return get_family(focal.state_count, compute_closure([*focal.sets, *singletons, *pairs], int.__and__))


def extend_disjunctively(
    rows: Floats, focal: FocalSetFamily, parents: Sequence[FocalSetFamily]
) -> tuple[Floats, FocalSetFamily]:
    """Extend `rows` by the disjunctive rule of combination. Return the table and the child's focal sets in it.

    Given sets of parent states, the child's set is the union of one independent draw from each of their rows.
    Implicabilities multiply: b(y | A) = product over a in A of b(y | a), where b(y) sums the masses of y's subsets.

    Where the unions are too many, the table is an outer approximation: see `_select_unions`.
    """
    try:
        unions = get_family(focal.state_count, compute_closure(focal.sets, int.__or__))
    except TooLargeError:
        unions = _select_unions(rows, focal, parents)
    check_table_size([*map(len, parents), len(unions)])
    table = _multiply_over_parents(rows @ focal.compute_subset_matrix(unions), parents) @ unions.to_mass
    # Clear rounding error: counted as mass, it would hide total conflict.
    table[table < 1e-14] = 0
    table /= table.sum(axis=-1, keepdims=True)
    used = table.reshape(-1, len(unions)).max(axis=0) > 0
    used[-1] = True
    return table[..., used], get_family(focal.state_count, np.array(unions.sets, dtype=object)[used])


def extend_pignistically(rows: Floats, parents: Sequence[FocalSetFamily]) -> Floats:
    """Extend `rows` by the paper's procedure: the row of a set of parent states is the mean of their rows."""
    check_table_size([*map(len, parents), rows.shape[-1]])
    for axis, parent in enumerate(parents):
        rows = np.moveaxis(np.tensordot(parent.pignistic_matrix.T, rows, (1, axis)), 0, axis)
    return rows


def apply_generalised_bayes(
    rows: Floats, focal: FocalSetFamily, observed: FocalSetFamily, parents: Sequence[FocalSetFamily], axis: int
) -> Floats:
    """Return the commonalities of the parent at `axis`, given a set of each other parent and of the child.

    The generalised Bayesian theorem: q(A) = product over a in A of pl(observed | a), where the other parents' sets
    enter by the disjunctive rule.
    """
    disjoint = focal.members.astype(float) @ observed.members.T == 0
    implausible: Floats = rows @ disjoint
    for other_axis, parent in enumerate(parents):
        if other_axis != axis:
            implausible = _multiply_over_sets(implausible, other_axis, parent)
    plausible = 1 - implausible
    plausible[plausible < 1e-14] = 0
    return _multiply_over_sets(plausible, axis, parents[axis])
