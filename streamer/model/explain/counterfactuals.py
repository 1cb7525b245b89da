"""Searches for the smallest change of one input that changes a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamer.maths.array_types import Floats
from streamer.model.explain.perturbation import Case
from streamer.model.field_encoding import STATE_CODE_UNIT, encode_state, get_state_codes
from streamer.model.network import Input
from streamer.model.result import NO_VERDICT

MAX_COUNTERFACTUALS = 5
MAX_SEARCHED_INPUTS = 32
"""With more inputs than this, only those with the largest effect on the node are searched."""
_GRID_OFFSETS = np.linspace(-4, 4, 33)
"""Offsets from a cloud's edge, in units of En, of the grid that is searched before refinement."""


@dataclass(frozen=True)
class Counterfactual:
    input: str
    value: float | str | None
    to: float | str | None
    """Equal to `value` if that reading is old, unreliable or disputed, and certainty about it would be enough."""
    state: str
    """The verdict that would follow."""
    distance: float
    """The size of the change, in steps from one of the input's states to the next."""


def find_counterfactuals(case: Case, node: str, names: Sequence[str]) -> list[Counterfactual]:
    """Return, for the inputs that need the smallest change, the nearest value that gives `node` another verdict."""
    verdict = int(case.compute_result(node).verdict[0])

    if len(names) > MAX_SEARCHED_INPUTS:
        names = _select_most_sensitive(case, node, names)

    def find_nearest(candidates: dict[str, Floats]) -> dict[str, tuple[float, int]]:
        result = case.evaluate_changes(
            node, [{name: value} for name, values in candidates.items() for value in values.tolist()]
        )
        nearest_changes, start = {}, 0
        for name, values in candidates.items():
            verdicts = result.verdict[start : start + len(values)]
            start += len(values)
            if len(changed_indices := np.flatnonzero((verdicts != verdict) & (verdicts != NO_VERDICT))):
                nearest_index = changed_indices[
                    np.argmin([_compute_distance(case, name, value) for value in values[changed_indices].tolist()])
                ]
                nearest_changes[name] = float(values[nearest_index]), int(verdicts[nearest_index])
        return nearest_changes

    nearest_changes = find_nearest({name: _list_candidates(case, name) for name in names})
    for _ in range(2):
        numeric_values = {
            name: value for name, (value, _) in nearest_changes.items() if case.values[name] != value < STATE_CODE_UNIT
        }
        nearest_changes |= find_nearest(
            {name: _refine_candidates(case, name, value) for name, value in numeric_values.items()}
        )
    changes = [
        Counterfactual(
            name,
            case.decode_value(name, case.values[name]),
            case.decode_value(name, value),
            case.model.states[node][state],
            _compute_distance(case, name, value),
        )
        for name, (value, state) in nearest_changes.items()
    ]
    return sorted(changes, key=lambda change: change.distance)[:MAX_COUNTERFACTUALS]


def _select_most_sensitive(case: Case, node: str, names: Sequence[str]) -> list[str]:
    changes = [{name: encode_state(state)} for name in names for state in range(len(case.model.states[name]))]
    sensitivities = np.abs(
        case.evaluate_changes(node, changes).probability - case.compute_result(node).probability
    ).sum(axis=1)
    return list(dict.fromkeys(name for k in np.argsort(-sensitivities).tolist() for name in changes[k]))[
        :MAX_SEARCHED_INPUTS
    ]


def _list_cloud_edges(node: Input) -> list[tuple[float, float]]:
    return [(edge, cloud.en) for cloud in node.clouds for edge in {cloud.low, cloud.high} if math.isfinite(edge)]


def _list_candidates(case: Case, name: str) -> Floats:
    if not case.values[name] < STATE_CODE_UNIT:
        return get_state_codes(len(case.model.states[name]))
    node = case.model.network.inputs[name]
    grid = np.concatenate([edge + en * _GRID_OFFSETS for edge, en in _list_cloud_edges(node)])
    return np.append(case.values[name], _clip_to_range(case, name, grid))


def _clip_to_range(case: Case, name: str, values: Floats) -> Floats:
    field, period = case.model.columns.all[case.model.columns.index[name]], case.model.network.inputs[name].period
    return np.unique(np.clip(values % period if period else values, field.low, field.high))


def _compute_offset(case: Case, name: str, value: float) -> float:
    period = case.model.network.inputs[name].period
    return math.remainder(value - case.values[name], period) if period else value - case.values[name]


def _refine_candidates(case: Case, name: str, bound: float) -> Floats:
    """Return rounded values between the current reading and `bound`, a value that is known to change the verdict."""
    offset = _compute_offset(case, name, bound)
    digits = 2 - math.floor(math.log10(max(abs(offset), 1e-12)))
    steps = case.values[name] + offset * np.concatenate((np.linspace(0, 0.9, 30), np.linspace(0.9, 1, 20)))
    return np.append(_clip_to_range(case, name, steps).round(digits), bound)


def _compute_distance(case: Case, name: str, value: float) -> float:
    if value >= STATE_CODE_UNIT:
        ordered = name in case.model.network.inputs and case.model.network.inputs[name].clouds
        return (
            abs(value - case.values[name]) / STATE_CODE_UNIT
            if ordered and case.values[name] >= STATE_CODE_UNIT
            else 1.0
        )
    node = case.model.network.inputs[name]
    edges, widths = zip(*_list_cloud_edges(node), strict=True)
    step = max((max(edges) - min(edges)) / max(len(set(edges)) - 1, 1), 2 * sum(widths) / len(widths))
    return abs(_compute_offset(case, name, value)) / step
