"""The inference result of one node, and the layout of its result matrix."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from streamer.maths.array_types import Floats, Ints
from streamer.maths.jit import compiled, inlined

NO_VERDICT = -1
IGNORANCE_ROW, CONFLICT_ROW, COVERAGE_ROW = -3, -2, -1
"""The last rows of a result matrix. Only an evidence node has the first of them."""
ROUNDING_SCALE = 1e12
"""Fractions are rounded to multiples of its inverse, so that floating-point error keeps them within [0, 1]."""


@inlined
def count_states(result_matrix: Floats) -> int:
    """Return the state count of an evidence node's result matrix, of shape (3 * state_count + 3, case_count)."""
    return (len(result_matrix) + IGNORANCE_ROW) // 3


@compiled
def round_and_clamp(result_matrix: Floats) -> None:
    """Round an evidence node's result matrix in place, and enforce belief <= probability <= plausibility exactly."""
    state_count = count_states(result_matrix)
    for row in range(len(result_matrix) + COVERAGE_ROW):
        for i in range(result_matrix.shape[1]):
            result_matrix[row, i] = abs(np.rint(result_matrix[row, i] * ROUNDING_SCALE) / ROUNDING_SCALE)
    for state in range(state_count):
        for i in range(result_matrix.shape[1]):
            result_matrix[state_count + state, i] = min(result_matrix[state_count + state, i], result_matrix[state, i])
            result_matrix[2 * state_count + state, i] = max(
                result_matrix[2 * state_count + state, i], result_matrix[state, i]
            )


class Result:
    """The result of one node, for one case or for a batch.

    Shapes are (state_count,) and scalar for one case, and (case_count, state_count) and (case_count,) for a batch. All
    arrays are views of `matrix`, shape (row_count, case_count). Its rows are: probability; for an evidence node,
    belief, plausibility and ignorance; then conflict and coverage. For a Bayesian node, belief and plausibility equal
    the probability.
    """

    def __init__(
        self,
        states: Sequence[str],
        result_matrix: Floats,
        single: bool = False,
        decide: Callable[["Result"], Ints] | None = None,
    ) -> None:
        self.states = states
        self.matrix = result_matrix
        self.is_evidential = len(result_matrix) > len(states) + 2
        self._single, self._decide = single, decide

    @cached_property
    def verdict(self) -> Ints:
        """The verdict's state index or NO_VERDICT, shape (case_count,). An engine sets it from the track's history."""
        return self._decide(self) if self._decide else np.full(self.matrix.shape[1], NO_VERDICT)

    def _get_rows(self, index: int | slice) -> Any:
        return self.matrix[index, 0] if self._single else self.matrix[index].T

    def _get_state_rows(self, section_index: int) -> Floats:
        start = section_index * len(self.states) * self.is_evidential
        return self._get_rows(slice(start, start + len(self.states)))  # type: ignore[no-any-return]

    @property
    def probability(self) -> Floats:
        return self._get_state_rows(0)

    @property
    def belief(self) -> Floats:
        return self._get_state_rows(1)

    @property
    def plausibility(self) -> Floats:
        return self._get_state_rows(2)

    @property
    def ignorance(self) -> Any:
        """The mass on the frame of discernment, m(Ω)."""
        return self._get_rows(IGNORANCE_ROW) if self.is_evidential else 0 * self._get_rows(COVERAGE_ROW)

    @property
    def conflict(self) -> Any:
        """The mass lost to the empty set at or above this node; 1 for total conflict or impossible evidence."""
        return self._get_rows(CONFLICT_ROW)

    @property
    def coverage(self) -> Any:
        """The fraction of the node's indicator weight that has fresh readings."""
        return self._get_rows(COVERAGE_ROW)

    @property
    def state(self) -> Any:
        """The verdict's name, or None where the evidence supports none; a list of them for a batch."""
        names = self._get_verdict_names(slice(None))
        return names[0] if self._single else names

    def _get_verdict_names(self, rows: slice | Ints) -> list[str | None]:
        return list(map([*self.states, None].__getitem__, self.verdict[rows].tolist()))

    def _build_entry(self, state: Any, values: list[Any]) -> dict[str, Any]:
        states = self.states
        if not self.is_evidential:
            probability = dict(zip(states, values))  # noqa: B905 - the probabilities are the first of the values
            return {
                "state": state,
                "probability": probability,
                "coverage": values[COVERAGE_ROW],
                "conflict": values[CONFLICT_ROW],
            }
        value_iterator = iter(values)
        return {
            "state": state,
            "probability": dict(zip(states, value_iterator)),  # noqa: B905
            "belief": dict(zip(states, value_iterator)),  # noqa: B905
            "plausibility": dict(zip(states, value_iterator)),  # noqa: B905
            "ignorance": values[IGNORANCE_ROW],
            "conflict": values[CONFLICT_ROW],
        }

    def to_entries(self, rows: slice | Ints = slice(None)) -> list[dict[str, Any]]:
        """Return this node's entry in a belief message, for each case in `rows`."""
        return list(map(self._build_entry, self._get_verdict_names(rows), self.matrix[:, rows].T.tolist()))

    def to_columns(self, rows: slice | Ints = slice(None), *, as_arrays: bool = False) -> dict[str, Any]:
        """Return one entry in which each value is a list over the cases in `rows`, or for numbers `as_arrays`."""
        matrix = self.matrix[:, rows]
        return self._build_entry(self._get_verdict_names(rows), list(matrix.copy()) if as_arrays else matrix.tolist())

    def to_dict(self) -> dict[str, Any]:
        """Return the result as built-in types: scalars for one case, lists for a batch."""
        return self.to_entries()[0] if self._single else self.to_columns()

    def __repr__(self) -> str:
        return f"Result({self.to_dict() if self._single else f'{self.matrix.shape[1]} cases'})"

    def _repr_html_(self) -> str:
        from streamer.model.html_views import render_result  # That module imports this one.

        return render_result(self)
