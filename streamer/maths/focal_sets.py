"""Mass functions over the focal sets that a variable can have, which are usually far fewer than its power set.

A set of states is a bit mask. An array of masses has shape (set_count, ...), in the order of a `FocalSetFamily`. Ω, the
frame of discernment, is the set of all states.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from streamer.maths.array_types import Bools, Floats, Ints
from streamer.maths.interpreter import Op
from streamer.maths.tracer import SymbolicArray

MAX_SETS = 1024

Masses = dict[int, float]


class TooLargeError(Exception):
    """Exact inference would exceed a size limit. `variable` is where it did, if that is known."""

    def __init__(self, reason: str, variable: object = None) -> None:
        super().__init__(reason)
        self.variable = variable


def compute_closure(sets: Iterable[int], operation: Callable[[int, int], int]) -> set[int]:
    """Return the closure of `sets` under `operation`, without the empty set. Raise TooLargeError above MAX_SETS."""
    closed: set[int] = set()
    for mask in sets:
        if mask not in closed:
            closed |= {operation(mask, closed_mask) for closed_mask in closed} | {mask}
            closed.discard(0)
            if len(closed) > MAX_SETS:
                raise TooLargeError(f"its states form more than {MAX_SETS} focal sets; use fewer states")
    return closed


class FocalSetFamily:
    """The focal sets of one variable, smallest first, so Ω is last. `members` is (set_count, state_count)."""

    def __init__(self, state_count: int, sets: frozenset[int]) -> None:
        self.state_count = state_count
        self.sets = tuple(sorted(sets, key=lambda mask: (mask.bit_count(), mask)))
        self.index = {mask: k for k, mask in enumerate(self.sets)}
        self.members: Bools = np.array([[mask >> s & 1 for s in range(state_count)] for mask in self.sets], dtype=bool)

    def __len__(self) -> int:
        return len(self.sets)

    def compute_subset_matrix(self, other: FocalSetFamily) -> Floats:
        """Return a matrix of shape (len(self), len(other)) with 1 where the row's set is a subset of the column's."""
        is_subset: Floats = (self.members.astype(float) @ ~other.members.T == 0).astype(float)
        return is_subset

    @cached_property
    def to_commonality(self) -> Floats:
        """q = this @ m, where q(A) sums the masses of the supersets of A."""
        return self.compute_subset_matrix(self)

    @cached_property
    def to_mass(self) -> Floats:
        """m = this @ q: the Moebius inverse on this family. Its entries are integers."""
        inverse: Floats = np.rint(np.linalg.inv(self.to_commonality))
        return inverse

    @cached_property
    def pignistic_matrix(self) -> Floats:
        """The pignistic transformation (Eq 25), with shape (state_count, set_count)."""
        fractions: Floats = self.members.T / self.members.sum(axis=1)
        return fractions

    @cached_property
    def summary_matrix(self) -> Floats:
        """Maps masses to each state's probability, belief and plausibility, then ignorance: 3 state_count + 1 rows."""
        is_singleton = self.members.T & (self.members.sum(axis=1) == 1)
        return np.vstack((self.pignistic_matrix, is_singleton, self.members.T, self.members.all(axis=1)))

    def compute_prior_weighted_matrix(self, prior: Floats) -> Floats:
        """Return a matrix of shape (state_count, set_count) that splits each set's mass in proportion to `prior`.

        A set whose states all have prior 0 is split equally.
        """
        fractions = self.members.T * prior[:, None]
        totals = fractions.sum(axis=0)
        split: Floats = np.divide(fractions, totals, out=self.pignistic_matrix.copy(), where=totals > 0)
        return split

    def to_vector(self, masses: Masses) -> Floats:
        """Convert {mask: mass} to an array of shape (set_count,)."""
        vector = np.zeros(len(self))
        vector[[self.index[mask] for mask in masses]] = list(masses.values())
        return vector

    def build_operation_table(self, operation: Callable[[int, int], int]) -> Ints:
        """Return the index of operation(a, b) for all pairs of sets, with shape (set_count + 1, set_count).

        The index set_count, and so the last row, represents the empty set.
        """
        return np.array([[self.index.get(operation(a, b), len(self)) for b in self.sets] for a in (*self.sets, 0)])


@lru_cache(maxsize=256)
def _get_cached_family(state_count: int, sets: frozenset[int]) -> FocalSetFamily:
    return FocalSetFamily(state_count, sets)


def get_family(state_count: int, sets: Iterable[int] = ()) -> FocalSetFamily:
    """Return the family of `sets` and Ω. Families are cached, so that equal ones share their matrices."""
    return _get_cached_family(state_count, frozenset(sets) | {(1 << state_count) - 1})


def list_singletons(state_count: int) -> list[int]:
    """Return the mask of each single state."""
    return [1 << s for s in range(state_count)]


def get_power_set(state_count: int) -> FocalSetFamily:
    """Return the family of all non-empty sets of states."""
    return get_family(state_count, compute_closure(list_singletons(state_count), int.__or__))


def compute_consonant_masses(plausibility: Sequence[float] | Floats) -> Masses:
    """Return the consonant (nested) mass function for a plausibility per state. Ω also gets 1 - max(plausibility)."""
    order = sorted(range(len(plausibility)), key=lambda s: -plausibility[s])
    levels = [*(float(plausibility[s]) for s in order), float(plausibility[order[0]]) - 1]
    masses, mask = {}, 0
    for k, state in enumerate(order):
        mask |= 1 << state
        if levels[k] > levels[k + 1]:
            masses[mask] = levels[k] - levels[k + 1]
    return masses


def find_consonant_sets(memberships: Floats) -> set[int]:
    """Return every set but Ω with consonant mass in some column of `memberships`, shape (state_count, n)."""
    order = np.argsort(-memberships, axis=0)
    ranked = np.take_along_axis(memberships, order, axis=0)
    return set(np.unique(np.cumsum(1 << order, axis=0)[:-1][ranked[:-1] > ranked[1:] + 1e-13]).tolist())


def normalize_masses(masses: SymbolicArray, floor: float = 1e-300) -> tuple[SymbolicArray, SymbolicArray]:
    """Apply Dempster's normalisation, m'(A) = m(A) / (1 - K). Return m' and the non-conflict mass 1 - K.

    `masses` has shape (set_count, ...). A sum below `floor` is total conflict, which gives m'(Ω) = 1 and 1 - K = 0.
    """
    masses = masses.apply_elementwise(Op.MAXIMUM, 0.0)
    non_conflict_mass = masses.sum()
    has_mass = non_conflict_mass.apply_elementwise(Op.GREATER_EQUAL, floor)
    masses *= has_mass / non_conflict_mass.apply_elementwise(Op.MAXIMUM, floor)
    masses[-1] += 1 - has_mass
    return masses, non_conflict_mass * has_mass


def discount_masses(masses: SymbolicArray, reliability: SymbolicArray) -> SymbolicArray:
    """Apply Shafer discounting: m'(A) = r m(A) for A != Ω, and m'(Ω) = r m(Ω) + 1 - r.

    Args:
        masses: Shape (set_count, ...). The last row is Ω.
        reliability: r, in [0, 1]. It is broadcast over the trailing axes of `masses`.
    """
    masses *= reliability
    masses[-1] += 1 - reliability
    return masses
