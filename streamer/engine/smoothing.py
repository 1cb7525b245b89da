"""Smoothing of one output over time: an exponentially weighted mean of its beliefs, and verdict hysteresis."""

import numpy as np

from streamer.maths.array_types import Floats, Ints
from streamer.maths.jit import compiled, inlined
from streamer.model.decision_rule import TIE_TOLERANCE, UNSUPPORTED, find_leading_states, get_thresholds
from streamer.model.result import COVERAGE_ROW, IGNORANCE_ROW, NO_VERDICT, Result, round_and_clamp
from streamer.model.schema.outputs import OutputSpec

_FIRST_SAMPLE_SECONDS = 0.1
"""The duration by which a track's first belief is weighted, and also its first belief that is not vacuous."""
_VACUOUS_WEIGHT = 0.1
"""The weight that the time before a track's first evidence retains, so that it delays a verdict only briefly."""
VERDICT, _TIME, _STAGE, _GAIN, _LATEST = range(5)
"""Offsets in a track's state. Without `memory` it has only the verdict.

The integer part of VERDICT is the state index. The fractional part is 0, or while another state leads, the time at
which that began (see `_encode_lag_start`). From _LATEST on, a state has the latest column of the result matrix, and
then the weighted sum of each of its rows. Snapshots store this layout.
"""
_LAG_PERIOD_SECONDS = 2.0**20
"""The start of a lag is stored modulo this period, which is far above the largest `max_lag`."""
_WEIGHT_SUM = COVERAGE_ROW
"""The coverage is not smoothed, so the last sum in the state is that of the weights."""
_IGNORANCE_SUM = IGNORANCE_ROW


class OutputSmoother:
    """Applies one output's `memory` and `hysteresis`. `initial_state` is the state of a new track."""

    def __init__(self, rule: OutputSpec, result_row_count: int) -> None:
        self._memory, self._thresholds = float(rule.memory), get_thresholds(rule)
        # An evidence node's mean fades to ignorance, so `max_ignorance` can end its verdict instead of the coverage.
        self._evidential_thresholds = get_thresholds(rule, has_findings=rule.memory > 0 and rule.min_coverage == 0)
        self._hysteresis, self._max_lag = float(rule.hysteresis), float(rule.max_lag)
        memory_state = [-np.inf, 0, 0, *np.zeros(2 * result_row_count)] if rule.memory else []
        self.initial_state = np.array([NO_VERDICT, *memory_state], dtype=float)

    def update(self, state: Floats, slots: Ints, t: Floats, stage: Ints, result: Result) -> Ints:
        """Smooth `result` and set its verdicts, in place. Return each row's previous verdict."""
        result_matrix, state_count = result.matrix, len(result.states)
        if self._memory:
            _update_weighted_mean(state, slots, t, stage, result_matrix, self._memory, result.is_evidential)
            if result.is_evidential:
                round_and_clamp(result_matrix)
        thresholds = self._evidential_thresholds if result.is_evidential else self._thresholds
        result.verdict = verdict = find_leading_states(result_matrix, state_count, *thresholds)
        return _apply_hysteresis(state, slots, t, result_matrix, state_count, self._hysteresis, self._max_lag, verdict)

    def restore_result(self, state: Floats, slots: Ints, result: Result) -> None:
        """Overwrite `result` with the smoothed beliefs and the verdicts last published for the tracks in `slots`."""
        result.verdict = state[slots, VERDICT].astype(np.intp)
        if self._memory:
            _write_means(state, slots, result.matrix)
            if result.is_evidential:
                round_and_clamp(result.matrix)


@compiled
def _update_weighted_mean(
    state: Floats, slots: Ints, t: Floats, stage: Ints, result_matrix: Floats, memory: float, evidential: bool
) -> None:
    """Replace each column of `result_matrix` by its track's exponentially weighted mean in event time.

    With decay = exp(-elapsed / memory): sum' = decay * sum + (1 - decay) * belief. The weights are summed likewise, and
    the mean is the ratio, so it is unbiased for a new track. A reading at the same time as the last replaces it.
    """
    row_count = len(result_matrix)
    for i, slot in enumerate(slots):
        elapsed = max(t[i] - state[slot, _TIME], 0.0)
        # A Bayesian output depends on different indicators in each stage, so a stage change resets the mean.
        if not evidential and stage[i] != state[slot, _STAGE]:
            elapsed = np.inf
        decay = np.exp(-elapsed / memory)
        is_mean_vacuous = evidential and state[slot, _IGNORANCE_SUM] >= state[slot, _WEIGHT_SUM]
        if is_mean_vacuous and elapsed and result_matrix[IGNORANCE_ROW, i] < 1:
            decay, elapsed = decay * _VACUOUS_WEIGHT, np.inf
        if elapsed:
            state[slot, _GAIN] = -np.expm1((_FIRST_SAMPLE_SECONDS if elapsed == np.inf else elapsed) / -memory)
        state[slot, _TIME], state[slot, _STAGE] = t[i], stage[i]
        for row in range(row_count):
            belief = result_matrix[row, i] if row < row_count + COVERAGE_ROW else 1.0
            change = belief if elapsed else belief - state[slot, _LATEST + row]
            state[slot, _LATEST + row] = belief
            state[slot, _LATEST + row_count + row] = (
                decay * state[slot, _LATEST + row_count + row] + state[slot, _GAIN] * change
            )
        _write_mean(state, slot, result_matrix, i)


@compiled
def _write_means(state: Floats, slots: Ints, result_matrix: Floats) -> None:
    for i, slot in enumerate(slots):
        _write_mean(state, slot, result_matrix, i)


@inlined
def _write_mean(state: Floats, slot: int, result_matrix: Floats, i: int) -> None:
    for row in range(len(result_matrix) + COVERAGE_ROW):
        result_matrix[row, i] = min(
            max(state[slot, _LATEST + len(result_matrix) + row] / state[slot, _WEIGHT_SUM], 0.0), 1.0
        )


@compiled
def _apply_hysteresis(
    state: Floats,
    slots: Ints,
    t: Floats,
    result_matrix: Floats,
    state_count: int,
    hysteresis: float,
    max_lag: float,
    verdict: Ints,
) -> Ints:
    """Update `verdict` in place. On entry it has each row's leading state. Return each row's previous verdict.

    A track keeps its verdict while lead <= hysteresis * (1 - lag / max_lag), where `lead` is the top probability minus
    the verdict's, and `lag` is the seconds since the first of the consecutive rows with a positive lead.
    """
    previous_verdicts = np.empty(len(slots), np.intp)
    for i, slot in enumerate(slots):
        previous_verdicts[i] = previous = int(state[slot, VERDICT])
        lag_start = 0.0
        if verdict[i] == UNSUPPORTED:
            verdict[i] = NO_VERDICT
        elif hysteresis and previous != NO_VERDICT and previous != verdict[i]:
            lead = 0.0
            for state_index in range(state_count):
                lead = max(lead, result_matrix[state_index, i] - result_matrix[previous, i])
            start = (state[slot, VERDICT] - previous) or _encode_lag_start(t[i])
            if lead <= TIE_TOLERANCE:
                verdict[i] = previous
            elif lead <= hysteresis * (1 - _compute_lag_seconds(start, t[i]) / max_lag):
                verdict[i], lag_start = previous, start
        state[slot, VERDICT] = verdict[i] + lag_start
    return previous_verdicts


@inlined
def _encode_lag_start(t: float) -> float:
    """Map `t` modulo _LAG_PERIOD_SECONDS to [0.25, 0.75], so that adding it to a state index cannot carry."""
    return 0.25 + (t / _LAG_PERIOD_SECONDS % 1) / 2


@inlined
def _compute_lag_seconds(lag_start: float, t: float) -> float:
    """Return the seconds from the encoded `lag_start` to `t`."""
    periods = 2 * (_encode_lag_start(t) - lag_start)
    return abs(periods - float(np.rint(periods))) * _LAG_PERIOD_SECONDS
