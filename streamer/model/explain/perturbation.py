"""Evaluates many perturbations of one case as a batch."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamer.errors import InputError
from streamer.maths.array_types import Bools, Floats
from streamer.model.evidence_parser import Evidence
from streamer.model.field_encoding import decode_value, encode_state, get_state_codes
from streamer.model.model import Model
from streamer.model.observations import Findings
from streamer.model.result import Result

Change = Mapping[str, float]
"""New encoded values by input or node. NaN removes the evidence."""
_MAX_BATCH_SIZE = 2048


class Case:
    """One case in one stage."""

    def __init__(self, model: Model, evidence: Evidence, stage: int) -> None:
        if not evidence.single:
            raise InputError("evidence: one case is explained at a time; give values, not lists")
        self.model, self.evidence, self.stage = model, evidence, stage
        observations, findings = evidence.observations, evidence.findings
        effective_reliability = (
            (observations.values == observations.values)
            if observations.effective_reliability is None
            else observations.effective_reliability
        )
        most_reliable = np.take_along_axis(observations.values, effective_reliability.argmax(axis=0)[None], axis=0)[
            0, :, 0
        ]
        readings_by_input = zip(
            model.network.inputs, most_reliable.tolist(), effective_reliability.max(axis=(0, 2)), strict=True
        )
        self.values = {name: value for name, value, max_reliability in readings_by_input if max_reliability}
        """Each input's most reliable reading, and each finding as a state code, or NaN if it is not one state."""
        for name, likelihood in findings.likelihoods.items():
            self.values[name] = encode_state(int(likelihood.argmax())) if np.count_nonzero(likelihood) == 1 else np.nan
        self.values |= dict.fromkeys(findings.masses, np.nan)

    def decode_value(self, name: str, encoded: float) -> float | str | None:
        """Convert an encoded value of `name` to a number, a state name or None."""
        return decode_value(encoded, self.model.states[name])

    def compute_result(self, node: str, stage: int | None = None) -> Result:
        """Return the unperturbed result of `node`, in this case's stage or in the stage with index `stage`."""
        return self.model.evaluate(self.evidence, self.stage if stage is None else stage, [node])[node]

    def evaluate_changes(self, node: str, changes: Sequence[Change]) -> Result:
        """Return the result of `node` as a batch with one case per change."""
        return self._evaluate_in_batches(node, *_tabulate_changes(changes))

    def compute_contributions(self, node: str, changes: Sequence[Change]) -> Floats:
        """Return the probabilities without each change minus those with it, shape (change_count, state_count).

        The difference is averaged over applying the change first and applying it last, so that two individually
        sufficient causes both contribute. Changes must agree where they overlap.
        """
        all_changes = {name: value for change in changes for name, value in change.items()}
        names, change_mask, values = _tabulate_changes([{}, all_changes, *changes])
        change_mask = np.hstack((change_mask, ~change_mask[:, 2:]))
        probabilities = self._evaluate_in_batches(
            node, names, change_mask, np.broadcast_to(values[:, 1:2], change_mask.shape)
        ).probability
        applied_first, all_others_applied = probabilities[2:].reshape(2, len(changes), probabilities.shape[1])
        difference: Floats = (probabilities[0] - applied_first + all_others_applied - probabilities[1]) / 2
        return difference

    def _evaluate_in_batches(self, node: str, names: list[str], change_mask: Bools, values: Floats) -> Result:
        slices = (
            slice(start, start + _MAX_BATCH_SIZE) for start in range(0, max(change_mask.shape[1], 1), _MAX_BATCH_SIZE)
        )
        cases = (self._build_evidence(names, change_mask[:, rows], values[:, rows]) for rows in slices)
        parts = [self.model.evaluate(evidence, self.stage, [node])[node] for evidence in cases]
        result = Result(parts[0].states, np.hstack([part.matrix for part in parts]))
        result.verdict = np.concatenate([part.verdict for part in parts])
        return result

    def _build_evidence(self, names: list[str], change_mask: Bools, values: Floats) -> Evidence:
        case_count, model = change_mask.shape[1], self.model
        case_indices = np.zeros(case_count, dtype=np.intp)
        findings = self.evidence.findings.select_cases(case_indices)
        likelihoods = dict(findings.likelihoods)
        masses = {name: dict(sets) for name, sets in findings.masses.items()}
        reading_mask = np.zeros((model.columns.observed_count, case_count), bool)
        readings = np.empty(reading_mask.shape)
        for name, rows, row_values in zip(names, change_mask, values, strict=True):
            if name in model.network.inputs and name not in masses and name not in likelihoods:
                reading_mask[model.columns.index[name]], readings[model.columns.index[name]] = rows, row_values
                continue
            state_count = len(model.states[name])
            for row in np.flatnonzero(rows).tolist():
                possible = (row_values[row] == get_state_codes(state_count)) | np.isnan(row_values[row])
                if name in masses:
                    for mass in masses[name].values():
                        mass[row] = 0
                    masses[name].setdefault(sum(1 << int(k) for k in np.flatnonzero(possible)), np.zeros(case_count))[
                        row
                    ] = 1
                else:
                    likelihoods.setdefault(name, np.ones((state_count, case_count)))[:, row] = possible
        observations = self.evidence.observations.select_cases(case_indices).replace_cells(reading_mask, readings)
        return Evidence(observations, Findings(likelihoods, masses), single=False)


def _tabulate_changes(changes: Sequence[Change]) -> tuple[list[str], Bools, Floats]:
    """Return the changed names, a mask and the new values. Both arrays have shape (name_count, change_count)."""
    names = {name: k for k, name in enumerate(dict.fromkeys(name for change in changes for name in change))}
    change_mask, values = np.zeros((len(names), len(changes)), bool), np.zeros((len(names), len(changes)))
    for row, change in enumerate(changes):
        for name, value in change.items():
            change_mask[names[name], row], values[names[name], row] = True, value
    return list(names), change_mask, values
