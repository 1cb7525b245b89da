"""Rough-set attribute reduction by IHORAFA (Eq 5-6), without materializing the discernibility matrix.

Two rows must be discerned if their decisions differ and at least one of them is consistent, that is, all rows with its
attribute values have its decision. A reduct is a minimal attribute set that discerns all such pairs. Both conditions
are tested exactly on equivalence classes of rows. Row pairs are used only to rank the attributes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from streamer.errors import InputError
from streamer.maths.array_types import Bools, Floats, Ints

PAIRS = 500_000
"""Eq 6 sums over all undiscerned row pairs, or over a seeded sample of this size."""

_BATCH_CELL_COUNT = 1 << 17
_INCONSISTENT = -1


@dataclass(frozen=True)
class Reduction:
    reduct: list[str]
    core: list[str]
    """The intersection of all reducts."""
    rows: int
    inconsistent: int
    """Rows that agree with another on every attribute and differ from it in the decision."""


def reduce_attributes(attributes: Mapping[str, ArrayLike], decision: ArrayLike) -> Reduction:
    """Find a smallest-by-inclusion set of attributes that decides as many rows as all of them do.

    >>> reduce_attributes({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}, ["no", "no", "yes", "yes"]).reduct
    ['a']
    """
    names, decisions = list(attributes), _encode_values(decision)
    if not names or not len(decisions):
        raise InputError("a decision table needs at least one row, and one attribute beside the decision")
    table = _DecisionTable(np.stack([_encode_values(column) for column in attributes.values()]), decisions)
    all_indices = range(len(names))
    core = [
        index
        for index in all_indices
        if not table.is_decided_by(other_index for other_index in all_indices if other_index != index)
    ]
    selected = list(core)
    while not table.is_decided_by(selected):
        frequency = table.compute_frequencies(selected)
        frequency[selected] = -1
        selected.append(int(np.argmax(frequency >= frequency.max() * (1 - 1e-9))))
    for added in reversed(selected[len(core) :]):
        if table.is_decided_by(index for index in selected if index != added):
            selected.remove(added)
    return Reduction(
        [names[index] for index in sorted(selected)],
        [names[index] for index in core],
        len(decisions),
        int((table.outcome == _INCONSISTENT).sum()),
    )


def _encode_values(column: ArrayLike) -> Ints:
    return np.unique(np.asarray(column), return_inverse=True)[1]


def _find_mixed_rows(class_ids: Ints, outcome: Ints) -> Bools:
    """Return a mask of the rows whose equivalence class has more than one outcome."""
    class_outcome = np.empty(class_ids.max() + 1, np.intp)
    class_outcome[class_ids] = outcome
    return np.bincount(class_ids[class_outcome[class_ids] != outcome], minlength=len(class_outcome))[class_ids] > 0


class _DecisionTable:
    def __init__(self, values: Ints, decision: Ints) -> None:
        # Sort the rows, so that the sample of pairs does not depend on the file order.
        order = np.lexsort([decision, *values])
        self.values, self.decision = values.take(order, axis=1), decision[order]
        self.cardinalities = (values.max(axis=1) + 1).tolist()
        self.row_major_values = self.values.T.astype(np.min_scalar_type(max(self.cardinalities)), order="C")
        self.outcome = self.decision
        inconsistent, _ = self._find_undecided_rows(range(len(values)))
        self.outcome = self.decision.copy()
        self.outcome[inconsistent] = _INCONSISTENT

    def is_decided_by(self, attributes: Iterable[int]) -> bool:
        return not len(self._find_undecided_rows(attributes)[0])

    def _find_undecided_rows(self, attributes: Iterable[int]) -> tuple[Ints, Ints]:
        """Return the rows that `attributes` do not discern from a row of another outcome, and their class ids."""
        rows = np.arange(len(self.outcome))
        class_ids, pending = np.zeros_like(rows), list(attributes)
        while True:
            id_range = int(class_ids.max()) + 1
            while pending and id_range * self.cardinalities[pending[-1]] < 2**63:
                attribute = pending.pop()
                id_range *= self.cardinalities[attribute]
                class_ids = class_ids * self.cardinalities[attribute] + self.values[attribute].take(rows)
            class_ids = _encode_values(class_ids)
            mixed = _find_mixed_rows(class_ids, self.outcome[rows])
            rows, class_ids = rows[mixed], class_ids[mixed]
            if not pending or not len(rows):
                return rows, class_ids

    def compute_frequencies(self, selected: list[int]) -> Floats:
        """Compute Eq 6 up to a constant: each undiscerned pair adds 1/k to each of the k attributes that differ."""
        first, second = self._sample_pairs(*self._find_undecided_rows(selected))
        frequency, batch_size = np.zeros(len(self.values)), _BATCH_CELL_COUNT // len(self.values) + 1
        for start in range(0, len(first), batch_size):
            differs = (
                self.row_major_values[first[start : start + batch_size]]
                != self.row_major_values[second[start : start + batch_size]]
            )
            frequency += (1 / differs.sum(axis=1)) @ differs
        return frequency

    def _sample_pairs(self, rows: Ints, class_ids: Ints) -> tuple[Ints, Ints]:
        group = _encode_values(class_ids * (len(self.outcome) + 1) + self.outcome[rows])
        order = np.argsort(group, kind="stable")
        rows, class_ids, group = rows[order], class_ids[order], group[order]
        # A row is paired with the rows from the end of its outcome group to the end of its equivalence class.
        end = np.searchsorted(class_ids, class_ids, "right")
        cumulative_pair_counts = np.cumsum(end - np.searchsorted(group, group, "right"))
        pair_count = int(cumulative_pair_counts[-1])
        pair_indices: Ints = (
            np.arange(pair_count)
            if pair_count <= PAIRS
            else np.sort(np.random.default_rng(0).integers(pair_count, size=PAIRS))
        )
        index = np.searchsorted(cumulative_pair_counts, pair_indices, "right")
        first, second = rows[index], rows.take(end[index] - cumulative_pair_counts[index] + pair_indices)
        differ = self.decision[first] != self.decision[second]
        return first[differ], second[differ]
