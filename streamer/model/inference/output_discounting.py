"""Applies an evidence node's `outputs` entry to its results: Shafer discounting, and per-table conflict."""

from collections.abc import Iterator

import numpy as np

from streamer.errors import format_unknown_name
from streamer.maths.array_types import Floats, Ints
from streamer.maths.interpreter import Op
from streamer.maths.jit import compiled
from streamer.maths.tracer import SymbolicArray
from streamer.model.decision_rule import TIE_TOLERANCE
from streamer.model.field_encoding import STATE_CODE_UNIT
from streamer.model.loader.yaml_document import KeyPath
from streamer.model.network import Network, get_ancestral_set
from streamer.model.observations import Observations
from streamer.model.result import CONFLICT_ROW, COVERAGE_ROW, count_states
from streamer.model.schema.outputs import FamiliarSpec, OutputSpec

_NOVELTY_GAIN = 6.0
_DEFAULT_FAMILIAR = FamiliarSpec()


@compiled
def compute_novelty_scores(
    values: Floats, effective_reliability: Floats, columns: Ints, ranges: Floats, result_matrix: Floats
) -> Floats:
    """Return how far each case's readings lie outside the familiar ranges of its most probable state.

        novelty = sum_k r_k ln(1 + _NOVELTY_GAIN d_k / (high_k - low_k))
        d_k = max(low_k - x_k, x_k - high_k, 0)

    x_k is the reading of input k and r_k its effective reliability. Missing and categorical readings add 0. The
    logarithm limits the influence of one extreme outlier to that of several moderate ones.

    Args:
        values: x, shape (input_count, case_count).
        effective_reliability: r, with the shape of `values`.
        columns: The indices in `values` of the inputs that have ranges.
        ranges: [low, high], shape (len(columns), state_count, 2).
        result_matrix: The evidence node's results, shape (row_count, case_count).
    """
    novelty_scores = np.zeros(result_matrix.shape[1])
    for i in range(len(novelty_scores)):
        leading_state = 0
        for state in range(count_states(result_matrix)):
            if result_matrix[state, i] > result_matrix[leading_state, i] + TIE_TOLERANCE:
                leading_state = state
        for k, column in enumerate(columns):
            value, low, high = values[column, i], ranges[k, leading_state, 0], ranges[k, leading_state, 1]
            if value < low or high < value < STATE_CODE_UNIT:
                novelty_scores[i] += effective_reliability[column, i] * np.log1p(
                    _NOVELTY_GAIN * max(low - value, value - high) / (high - low)
                )
    return novelty_scores


def discount_results(result_matrix: Floats, rule: OutputSpec, novelty_scores: Floats) -> None:
    """Apply Shafer discounting to an evidence node's `result_matrix`, in place.

        excess = novelty / (coverage * familiar.tolerance)
        alpha = reliability * min(1, sqrt(coverage / familiar.coverage)) / (1 + excess^2)
        row' = alpha * row + (1 - alpha) * vacuous

    `vacuous` is the row's value for m(Ω) = 1: 1 / state_count for probability, 0 for belief, and 1 for plausibility and
    ignorance. Conflict and coverage are unchanged. `novelty_scores` has shape (case_count,).
    """
    familiar = rule.familiar or _DEFAULT_FAMILIAR
    _discount_kernel(
        result_matrix, novelty_scores, float(rule.reliability), float(familiar.tolerance), float(familiar.coverage)
    )


@compiled
def _discount_kernel(
    result_matrix: Floats, novelty_scores: Floats, reliability: float, tolerance: float, expected_coverage: float
) -> None:
    state_count, coverage = count_states(result_matrix), result_matrix[COVERAGE_ROW]
    for i in range(len(novelty_scores)):
        # Dividing by coverage assumes that missing inputs are as novel as the observed ones.
        excess = novelty_scores[i] / (max(coverage[i], 1e-9) * tolerance)
        coverage_factor = np.sqrt(coverage[i] / expected_coverage) if coverage[i] < expected_coverage else 1.0
        alpha = reliability * coverage_factor / (1 + excess * excess)
        for row in range(len(result_matrix) + CONFLICT_ROW):
            vacuous = 1 / state_count if row < state_count else 0.0 if row < 2 * state_count else 1.0
            result_matrix[row, i] = alpha * result_matrix[row, i] + (1 - alpha) * vacuous


class OutputDiscounter:
    """Post-processes the results of one evidence node according to its `outputs` entry."""

    def __init__(self, network: Network, name: str, rule: OutputSpec) -> None:
        self._rule = rule
        nodes = [
            network.evidence[node]
            for node in get_ancestral_set(network.belief_nodes, [name])
            if node in network.evidence
        ]
        table_count = sum(table.parents[0] in network.inputs for node in nodes for table in node.tables)
        self._table_count = max(table_count, 1) if rule.conflict == "per-table" else 1
        ranges = (rule.familiar or _DEFAULT_FAMILIAR).ranges
        self._columns = np.array([list(network.inputs).index(input_name) for input_name in ranges], np.intp)
        self._ranges = np.array(list(ranges.values()), float).reshape(-1, len(network.belief_nodes[name].states), 2)

    def compute_conflict(self, non_conflict_mass: SymbolicArray) -> SymbolicArray:
        """Return the conflict 1 - (1 - K)^(1 / T), where `non_conflict_mass` is 1 - K.

        T is 1, or under `conflict: per-table` the number of upstream tables whose first parent is an input.
        """
        return 1 - non_conflict_mass.apply_elementwise(Op.POWER, 1 / self._table_count)

    def apply(self, result_matrix: Floats, observations: Observations) -> None:
        """Discount `result_matrix` in place, scoring novelty on the first sensor's readings."""
        values = observations.values[0]
        effective_reliability = (
            np.ones(values.shape)
            if observations.effective_reliability is None
            else observations.effective_reliability[0]
        )
        discount_results(
            result_matrix,
            self._rule,
            compute_novelty_scores(values, effective_reliability, self._columns, self._ranges, result_matrix),
        )


def create_output_discounter(network: Network, name: str) -> OutputDiscounter | None:
    """Return the discounter of the node `name`, or None if its results need no post-processing."""
    rule = network.spec.outputs.get(name) if isinstance(network.spec.outputs, dict) else None
    return OutputDiscounter(network, name, rule) if rule and _needs_discounter(rule) else None


def _needs_discounter(rule: OutputSpec) -> bool:
    return rule.reliability < 1 or rule.familiar is not None or rule.conflict != "total"


def find_output_errors(network: Network) -> Iterator[tuple[KeyPath, str]]:
    """Yield the key path and message of each invalid discounting setting in `outputs`."""
    outputs = network.spec.outputs
    numeric_inputs = [name for name, spec in network.spec.inputs.items() if spec.clouds or spec.grades]
    for name, rule in outputs.items() if isinstance(outputs, dict) else ():
        if name in network.spec.bayesian and _needs_discounter(rule):
            yield ("outputs", name), "only an evidence node takes `reliability`, `familiar` or `conflict`; remove them"
        elif rule.familiar and name in network.belief_nodes:
            states = network.belief_nodes[name].states
            if len(rule.familiar.max_conflict) not in (0, len(states)):
                yield ("outputs", name, "familiar", "max_conflict"), f"give a limit for each state: {', '.join(states)}"
            for input_name, ranges in rule.familiar.ranges.items():
                path = "outputs", name, "familiar", "ranges", input_name
                if input_name not in numeric_inputs:
                    yield path, format_unknown_name("numeric input", input_name, numeric_inputs)
                elif len(ranges) != len(states) or any(high - low < 1e-150 for low, high in ranges):
                    yield path, f"give {input_name} a rising [low, high] for each state: {', '.join(states)}"
