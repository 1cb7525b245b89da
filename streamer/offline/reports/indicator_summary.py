"""Summarizes a level's indicators over a mission: the grade of each, and how much it lowered the level."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.engine.step_result import Step
from streamer.maths.array_types import Bools, Floats
from streamer.model.evidence_parser import Evidence
from streamer.model.explain.limiting_factors import UNMEASURED, apportion_gain, classify_readings
from streamer.model.field_encoding import encode_state
from streamer.model.model import Model
from streamer.model.network import get_ancestral_set
from streamer.model.observations import Findings, Observations
from streamer.model.result import NO_VERDICT

_MAX_BATCH_CASES = 2000
DROPPED = -2
"""The grade of an indicator that the stage leaves out. Grades other than this and UNMEASURED are ranks: 0 is best."""

Rows = NDArray[np.void]
"""Beliefs, with the columns of `BeliefHistory.add_step`."""


class IndicatorSummary:
    """The roots of the graded output `level` that an input feeds."""

    def __init__(self, model: Model, level: str) -> None:
        self._model, self.level = model, level
        nodes = model.network.bayesian
        ancestors = get_ancestral_set(nodes, [level])
        self._nodes = {
            name: nodes[name]
            for name in ancestors
            if not nodes[name].parents and nodes[name].source in model.network.inputs
        }
        self.names = list(self._nodes)
        self.capabilities = {
            parent: name for name in reversed(ancestors) if name != level for parent in nodes[name].parents
        }
        self._columns = np.array([model.columns.index[str(node.source)] for node in self._nodes.values()], np.intp)
        self._best_values = np.zeros((model.columns.observed_count, 1))
        self._best_values[self._columns, 0] = [encode_state(int(node.ranks.argmin())) for node in self._nodes.values()]
        self._is_dropped = np.array(
            [[name in network.dropped for network in model.stage_networks] for name in self._nodes], bool
        ).reshape(len(self._nodes), len(model.stage_networks))

    def assess_step(self, step: Step) -> tuple[NDArray[np.int8], NDArray[np.float16]]:
        """Return the grades, and each indicator's share of the levels to gain. Both: (rows, indicators).

        The gain is 0 in rows where the level has no verdict.
        """
        grade = np.empty((len(self._nodes), len(step)), np.int8)
        gain, start = np.zeros(grade.shape, np.float16), 0
        has_verdict = step.results[self.level].verdict != NO_VERDICT
        for observations in step.observations:
            chunk = slice(start, start := start + observations.values.shape[-1])
            for index, node in enumerate(self._nodes.values()):
                states = classify_readings(self._model, observations, str(node.source))
                grade[index, chunk] = np.append(node.ranks, UNMEASURED)[states]
            stages = step.stage[chunk]
            grade[:, chunk][self._is_dropped[:, stages]] = DROPPED
            is_deficient = (grade[:, chunk] > 0) & has_verdict[chunk]
            # A stale reading that `hold` retains limits the level, but is not measured.
            if observations.freshness is not None:
                is_stale = (observations.freshness[self._columns] <= 0) & (grade[:, chunk] != DROPPED)
                grade[:, chunk][is_stale] = UNMEASURED
            needs_gain = is_deficient.any(axis=0)
            for stage in np.unique(stages[needs_gain]).tolist():
                rows = np.flatnonzero(needs_gain & (stages == stage))
                gain[:, chunk.start + rows] = self._compute_gains(
                    observations.select_cases(rows), stage, is_deficient[:, rows]
                )
        return grade.T, gain.T

    def _compute_gains(self, observations: Observations, stage: int, is_deficient: Bools) -> Floats:
        """Apportion each case's levels to gain as `analyse_level` does. `is_deficient` is (indicators, cases).

        An indicator's contribution is its gain when it is improved first plus its gain when it is improved last.
        """
        indicators, cases = np.nonzero(is_deficient)
        all_deficient = np.zeros(observations.values.shape[1:], bool)
        all_deficient[self._columns[indicators], cases] = True
        actual, best = (
            self._compute_shortfall(observations, stage, mask) for mask in (np.zeros_like(all_deficient), all_deficient)
        )
        contributions = np.zeros(is_deficient.shape)
        for start in range(0, len(cases), _MAX_BATCH_CASES):
            batch_indicators, batch_cases = (array[start : start + _MAX_BATCH_CASES] for array in (indicators, cases))
            selected = observations.select_cases(batch_cases)
            single = np.arange(len(all_deficient))[:, None] == self._columns[batch_indicators]
            improved_first = self._compute_shortfall(selected, stage, single)
            others_improved = self._compute_shortfall(selected, stage, all_deficient[:, batch_cases] & ~single)
            contributions[batch_indicators, batch_cases] = (
                actual[batch_cases] - improved_first + others_improved - best[batch_cases]
            )
        return apportion_gain(contributions, actual - best)

    def _compute_shortfall(self, observations: Observations, stage: int, improved: Bools) -> Floats:
        """Return the expected number of levels below the best, with `improved` (input, case) cells at their best."""
        evidence = Evidence(observations.replace_cells(improved, self._best_values), Findings({}, {}), single=False)
        result = self._model.evaluate(evidence, stage, [self.level])[self.level]
        return result.probability @ self._model.network.bayesian[self.level].ranks

    def compute_mean_gains(self, rows: Rows, seconds: Floats) -> Floats:
        """Return each indicator's levels to gain, averaged over the time in which the level has a verdict."""
        known_seconds = seconds[rows[f"verdict {self.level}"] != NO_VERDICT].sum()
        means: Floats = np.einsum("i,ij->j", seconds, rows[f"gain {self.level}"]) / (known_seconds or 1)
        return means

    def build_summary(self, rows: Rows, seconds: Floats) -> list[dict[str, Any]]:
        """Return an entry per indicator, worst first. Its `seconds` are by state, followed by the unmeasured time."""
        grade, means = rows[f"grade {self.level}"], self.compute_mean_gains(rows, seconds)
        peaks = rows[f"gain {self.level}"].max(axis=0)
        entries = []
        for index, (name, node) in enumerate(self._nodes.items()):
            by_grade = np.bincount(grade[:, index].astype(np.intp) - DROPPED, seconds, len(node.states) - DROPPED)
            state_seconds = by_grade[np.append(node.ranks.astype(np.intp), UNMEASURED) - DROPPED]
            entry = {
                "name": name,
                "capability": self.capabilities.get(name),
                "seconds": state_seconds,
                "gain": float(means[index]),
                "peak": float(peaks[index]),
            }
            entries.append(((-means[index], -state_seconds[:-1] @ node.ranks), entry))
        return [entry for _, entry in sorted(entries, key=lambda pair: pair[0])]

    def to_state_indices(self, grade: NDArray[np.int8]) -> dict[str, NDArray[np.int8]]:
        """Convert `grade` to indices into each indicator's states. UNMEASURED and DROPPED are unchanged."""
        return {
            name: np.append(node.ranks.argsort(), [DROPPED, UNMEASURED]).astype(np.int8)[grade[:, index]]
            for index, (name, node) in enumerate(self._nodes.items())
        }
