"""Calibrates a fitted network's sharpness, reliability, memory and hysteresis on held-out groups.

The beliefs come from the compiled model and the engine's own smoothing, so the settings also apply in service.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamer.engine.smoothing import OutputSmoother
from streamer.learning.column_roles import Columns
from streamer.learning.fitting.dataset import Examples, get_presence_mask
from streamer.learning.fitting.features import round_significant
from streamer.learning.fitting.metrics import compute_balanced_accuracy, compute_log_losses, count_verdict_changes
from streamer.maths.array_types import Floats, Ints
from streamer.model.inference.output_discounting import compute_novelty_scores, discount_results
from streamer.model.result import CONFLICT_ROW, COVERAGE_ROW, Result
from streamer.model.schema.outputs import FamiliarSpec, OutputSpec

SHARPNESS_CANDIDATES = (0.25, 0.5, 0.7, 0.85, 1.0, 1.4, 2.0)
_RELIABILITY_CANDIDATES = (1.0, 0.98, 0.95, 0.9, 0.8, 0.6)
_MEMORY_FRACTIONS = (0, 1 / 256, 1 / 64, 1 / 16, 1 / 8, 1 / 4)
"""Candidate memories, as fractions of the median episode duration."""
_HYSTERESIS_CANDIDATES = (0.05, 0.1, 0.15, 0.2, 0.25)
_MAX_ACCURACY_COST = 0.003
"""The held-out balanced accuracy that `hysteresis` may cost."""
_MAX_IGNORANCE = 0.5
_MIN_TOLERANCE = 2.5


def compute_familiar_ranges(columns: Columns, truth: Ints, state_count: int) -> dict[str, Floats]:
    """Compute each numeric input's 0.5% to 99.5% quantile range per state, plus a margin. Shape: (state_count, 2)."""
    ranges = {}
    for name, column in columns.items():
        if column.dtype.kind == "f" and (has_value := get_presence_mask(column)).any():
            overall_range = np.quantile(column[has_value], (0.005, 0.995))
            values_by_state = [column[has_value & (truth == state)] for state in range(state_count)]
            state_ranges = np.array(
                [np.quantile(values, (0.005, 0.995)) if len(values) else overall_range for values in values_by_state]
            )
            margin = (np.ptp(overall_range) or np.ptp(column[has_value]) or 1) / 50
            ranges[name] = (state_ranges + margin * np.array([-1, 1])).round(-int(np.floor(np.log10(margin))))
    return ranges


def compute_column_novelty(columns: Columns, ranges: Mapping[str, Floats], result_matrix: Floats) -> Floats:
    """Compute the novelty score of each row of `columns` relative to the familiar `ranges`. Shape: (rows,)."""
    values = np.array([columns[name] for name in ranges]).reshape(len(ranges), result_matrix.shape[1])
    range_array = np.array([*ranges.values()]).reshape(len(ranges), len(result_matrix) // 3 - 1, 2)
    return compute_novelty_scores(
        values, np.ones(values.shape), np.arange(len(ranges)), range_array, np.ascontiguousarray(result_matrix)
    )


@dataclass(frozen=True)
class HeldOutPredictions:
    """The prediction for each example by the network that was fitted without its group."""

    examples: Examples
    weights: Floats
    result_matrices: Mapping[float, Floats]
    """The result matrix for each sharpness, which may be an estimate."""
    infer_results: Callable[[float], Floats]
    """Returns the compiled models' result matrix for a sharpness."""
    novelty_scores: Floats

    def compute_result(self, sharpness: float, output_spec: OutputSpec) -> Result:
        """Apply the discounting and, for tracks, the smoothing of `output_spec` to the predictions at `sharpness`."""
        examples = self.examples
        result = Result(examples.states, self.result_matrices[sharpness].copy())
        discount_results(result.matrix, output_spec, self.novelty_scores)
        if examples.t is not None:
            verdicts = OutputSmoother(output_spec, len(result.matrix))
            state = np.tile(verdicts.initial_state, (examples.track.max() + 1, 1))
            verdicts.update(state, examples.track, examples.t, np.zeros(len(examples), np.intp), result)
        return result

    def compute_loss(self, probability: Floats, reliability: float) -> float:
        """Compute the weighted log loss of r p + (1 - r) / state_count, where r is `reliability`."""
        discounted_probability = reliability * probability + (1 - reliability) / probability.shape[1]
        return float(self.weights @ compute_log_losses(discounted_probability, self.examples.truth))


def calibrate_output(
    held_out: HeldOutPredictions, episode_seconds: float | None, case_count: int, max_reliability: float
) -> tuple[float, OutputSpec]:
    """Select the tables' sharpness and the output's settings, except for its familiar ranges."""
    # With this tolerance, 80% of the held-out readings retain 90% of their belief.
    coverage = held_out.result_matrices[1.0][COVERAGE_ROW]
    tolerance = round_significant(
        max(3 * np.quantile(held_out.novelty_scores / np.maximum(coverage, 1e-9), 0.8), _MIN_TOLERANCE), 2
    )
    familiar = FamiliarSpec(tolerance=tolerance, coverage=round_significant(float(np.median(coverage)), 2))
    memories: Sequence[float] = (
        [round_significant(fraction * episode_seconds, 2) for fraction in _MEMORY_FRACTIONS] if episode_seconds else [0]
    )
    reliabilities = {min(reliability, round_significant(max_reliability)) for reliability in _RELIABILITY_CANDIDATES}
    losses: dict[tuple[float, float, float], float] = {}
    for sharpness in held_out.result_matrices:
        for memory in memories:
            probability = held_out.compute_result(sharpness, OutputSpec(memory=memory, familiar=familiar)).probability
            losses |= {(memory, sharpness, r): held_out.compute_loss(probability, r) for r in reliabilities}
    # The minimum loss on few cases is optimistic. Among near-optimal settings, prefer the longest memory, then the
    # lowest sharpness.
    loss_tolerance = 1 + min(5 / case_count, 0.1)
    near_optimal = [key for key, loss in losses.items() if loss <= loss_tolerance * min(losses.values())]
    memory, sharpness, reliability = min(near_optimal, key=lambda key: (-key[0], key[1], losses[key]))
    held_out = replace(held_out, result_matrices={sharpness: held_out.infer_results(sharpness)})

    output_spec = OutputSpec(
        max_ignorance=_MAX_IGNORANCE,
        max_conflict=_compute_conflict_limit(held_out.result_matrices[sharpness][CONFLICT_ROW], 0.995),
        memory=memory,
        reliability=reliability,
        familiar=familiar,
        conflict="per-table",
    )
    if not episode_seconds:
        return sharpness, output_spec
    # The usual conflict differs between states, and a track of an unknown class has more than the state it resembles.
    conflict, truth = held_out.compute_result(sharpness, output_spec).conflict, held_out.examples.truth
    limits = [
        _compute_conflict_limit(conflict[truth == state], 0.99) if state in truth else output_spec.max_conflict
        for state in range(len(held_out.examples.states))
    ]
    familiar = familiar.model_copy(update={"max_conflict": limits})
    output_spec = output_spec.model_copy(
        update={"familiar": familiar, "max_conflict": max(output_spec.max_conflict, *limits)}
    )
    return sharpness, _select_hysteresis(held_out, sharpness, output_spec)


def _compute_conflict_limit(conflict: Floats, level: float) -> float:
    """Return the quantile of `conflict` at `level`, plus a tenth of its distance to 1."""
    quantile = float(np.quantile(conflict, level))
    return round(quantile + (1 - quantile) / 10, 3)


def _select_hysteresis(held_out: HeldOutPredictions, sharpness: float, output_spec: OutputSpec) -> OutputSpec:
    """Select the smallest hysteresis at which verdicts change no more often than labels.

    The search stops earlier, at the last candidate that lowers the balanced accuracy by at most _MAX_ACCURACY_COST.
    """
    truth, track = held_out.examples.truth, held_out.examples.track
    min_accuracy = (
        compute_balanced_accuracy(held_out.compute_result(sharpness, output_spec).verdict, truth) - _MAX_ACCURACY_COST
    )
    for hysteresis in _HYSTERESIS_CANDIDATES:
        candidate = output_spec.model_copy(update={"hysteresis": hysteresis})
        verdict = held_out.compute_result(sharpness, candidate).verdict
        if compute_balanced_accuracy(verdict, truth) < min_accuracy:
            break
        output_spec = candidate
        if count_verdict_changes(verdict, track) <= count_verdict_changes(truth, track):
            break
    return output_spec
