"""The decision rule that selects a node's verdict from its result matrix."""

import numpy as np

from streamer.maths.array_types import Floats, Ints
from streamer.maths.jit import compiled
from streamer.model.result import CONFLICT_ROW, COVERAGE_ROW, IGNORANCE_ROW, NO_VERDICT, Result
from streamer.model.schema.outputs import OutputSpec

TIE_TOLERANCE = 1e-9
UNSUPPORTED = NO_VERDICT - 1


def get_conflict_limits(rule: OutputSpec) -> Floats:
    """Return the conflict above which each leading state is no verdict. One entry stands for all states."""
    limits = rule.familiar.max_conflict if rule.familiar else []
    return np.minimum(limits or [1.0], min(rule.max_conflict, 1 - TIE_TOLERANCE))


def get_thresholds(rule: OutputSpec, has_findings: bool = False) -> tuple[float, float, Floats, float]:
    """Return (min_probability, max_ignorance, max_conflict, min_coverage) for `find_leading_states`.

    Priors alone support no verdict, so coverage must be positive unless `has_findings`: the network has a likelihood on
    some node.
    """
    min_coverage = (
        max((rule.min_coverage or 0) - TIE_TOLERANCE, TIE_TOLERANCE) if rule.min_coverage or not has_findings else 0.0
    )
    return (
        rule.min_probability - TIE_TOLERANCE,
        rule.max_ignorance + TIE_TOLERANCE,
        get_conflict_limits(rule),
        min_coverage,
    )


@compiled
def find_leading_states(
    result_matrix: Floats,
    state_count: int,
    min_probability: float,
    max_ignorance: float,
    max_conflict: Floats,
    min_coverage: float,
) -> Ints:
    """Return the index of each case's most probable state, shape (case_count,).

    The value is NO_VERDICT for a tie, and UNSUPPORTED if the case fails a threshold.
    """
    leading_states = np.empty(result_matrix.shape[1], np.intp)
    is_evidential = len(result_matrix) > state_count + 2
    for i in range(len(leading_states)):
        best_state, best, second_best = 0, result_matrix[0, i], -1.0
        for state in range(1, state_count):
            second_best = max(second_best, min(best, result_matrix[state, i]))
            if result_matrix[state, i] > best:
                best_state, best = state, result_matrix[state, i]
        is_supported = (
            best >= min_probability
            and result_matrix[CONFLICT_ROW, i] <= max_conflict[min(best_state, len(max_conflict) - 1)]
            and result_matrix[COVERAGE_ROW, i] >= min_coverage
        )
        if not is_supported or (is_evidential and result_matrix[IGNORANCE_ROW, i] > max_ignorance):
            leading_states[i] = UNSUPPORTED
        else:
            leading_states[i] = NO_VERDICT if second_best >= best - TIE_TOLERANCE else best_state
    return leading_states


def decide_verdicts(rule: OutputSpec, has_findings: bool, result: Result) -> Ints:
    """Return each case's state index or NO_VERDICT, without track history (no hysteresis or memory)."""
    return np.maximum(
        find_leading_states(result.matrix, len(result.states), *get_thresholds(rule, has_findings)), NO_VERDICT
    )
