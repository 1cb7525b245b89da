"""Finds the capabilities and indicators that limit a graded node's level."""

from dataclasses import dataclass

import numpy as np

from streamer.maths.array_types import Floats, Ints
from streamer.maths.clouds import MIN_MEMBERSHIP, compute_memberships
from streamer.model.explain.perturbation import Case
from streamer.model.field_encoding import STATE_CODE_UNIT, encode_state
from streamer.model.model import Model
from streamer.model.network import get_ancestral_set
from streamer.model.observations import Observations

MIN_REPORTED_GAIN = 0.005
UNMEASURED = -1


@dataclass(frozen=True)
class LimitingFactor:
    name: str
    state: str | None
    gain: float
    """Its share of the levels by which the expected level would rise if all measured indicators were at their best."""


@dataclass(frozen=True)
class Level:
    capabilities: list[LimitingFactor]
    indicators: list[LimitingFactor]
    by_stage: dict[str, dict[str, object]]
    """The node's result in each stage, on the same readings."""
    given_level: dict[str, dict[str, dict[str, float]]]
    """For each level, each capability's probabilities if that level were certain."""


def classify_readings(model: Model, observations: Observations, input_name: str) -> Ints:
    """Return the state index of the input's most reliable reading, or UNMEASURED. Shape (case_count,).

    Unlike a posterior, the state does not drift towards the prior while the reading ages. A stale reading that `hold`
    retains has its state.
    """
    node, column = model.network.inputs[input_name], model.columns.index[input_name]
    values, reliability = observations.values[:, column], observations.effective_reliability
    sensors = np.zeros(values.shape[1], np.intp) if reliability is None else reliability[:, column].argmax(axis=0)
    values = values[sensors, np.arange(len(sensors))]
    states: Ints = np.where(values >= STATE_CODE_UNIT, np.rint(values / STATE_CODE_UNIT) - 1, UNMEASURED).astype(
        np.intp
    )
    if node.clouds and (is_number := values < STATE_CODE_UNIT).any():
        memberships = compute_memberships(node.clouds, values[is_number], node.period)
        states[is_number] = np.where(memberships.max(axis=0) < MIN_MEMBERSHIP, UNMEASURED, memberships.argmax(axis=0))
    return states


def apportion_gain(contributions: Floats, total_gain: Floats) -> Floats:
    """Divide `total_gain`, shape (...), in proportion to the positive `contributions`, shape (factor_count, ...).

    Causes that each suffice have overlapping contributions, whose sum exceeds the levels that there are to gain.
    """
    weights = np.maximum(contributions, 0)
    shares: Floats = weights / np.maximum(weights.sum(axis=0), 1e-12) * np.maximum(total_gain, 0)
    return shares


def analyse_level(case: Case, node: str) -> Level:
    """Return the limiting factors of the graded `node`. An indicator that is unmeasured or at its best is none."""
    model = case.model
    stage = model.stage_networks[case.stage]
    nodes = stage.nodes
    names = [name for name in get_ancestral_set(nodes, [node]) if name != node and name not in stage.dropped]
    results = model.evaluate(case.evidence, case.stage, [node, *names])
    states = {name: results[name].state for name in names}
    changes = {}
    for name in names:
        root = nodes[name]
        if root.parents:
            continue
        source = root.source if root.source in model.network.inputs else None
        state = classify_readings(model, case.evidence.observations, source)[0] if source else UNMEASURED
        if state == UNMEASURED and not results[name].coverage:
            continue
        if state != UNMEASURED:
            states[name] = root.states[state]
        if state == UNMEASURED or root.ranks[state]:
            changes[name] = {source or name: encode_state(int(root.ranks.argmin()))}
    ranks = nodes[node].ranks
    all_changes = {name: value for change in changes.values() for name, value in change.items()}
    contributions = case.compute_contributions(node, [*changes.values(), all_changes]) @ ranks
    gains = dict(zip(changes, apportion_gain(contributions[:-1], contributions[-1]).tolist(), strict=True))
    limits = [
        LimitingFactor(name, states[name], sum(gains.get(root, 0) for root in get_ancestral_set(nodes, [name])))
        for name in names
    ]
    limits = sorted((limit for limit in limits if limit.gain > MIN_REPORTED_GAIN), key=lambda limit: -limit.gain)

    levels = [{node: encode_state(level)} for level in range(len(ranks))]
    posteriors = {name: case.evaluate_changes(name, levels).probability for name in nodes[node].parents}
    return Level(
        [limit for limit in limits if nodes[limit.name].parents],
        [limit for limit in limits if not nodes[limit.name].parents],
        {name: case.compute_result(node, k).to_dict() for k, name in enumerate(model.stages)},
        {
            level: {
                name: dict(zip(nodes[name].states, np.asarray(probabilities[k]).tolist(), strict=True))
                for name, probabilities in posteriors.items()
            }
            for k, level in enumerate(nodes[node].states)
        },
    )
