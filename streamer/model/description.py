"""Describes a model's structure as JSON-compatible data, for the web page and the reports."""

import math
from typing import Any

import numpy as np

from streamer.maths.clouds import compute_memberships
from streamer.model.model import Model
from streamer.model.network import Input, get_ancestral_set
from streamer.model.schema.model import InputSpec

_CURVE_POINT_COUNT = 121


def list_graded_outputs(model: Model) -> list[str]:
    """Return the outputs whose states are ordered from best to worst: those with `best` or `weights`."""
    nodes = model.spec.bayesian
    return [name for name in model.outputs if name in nodes and nodes[name].is_graded]


def describe_model(model: Model) -> dict[str, Any]:
    """Return the model's outputs, stages, nodes and fields as JSON-compatible data."""
    network, spec = model.network, model.spec
    graded_nodes = get_ancestral_set(network.bayesian, list_graded_outputs(model))
    nodes: dict[str, dict[str, Any]] = {}
    for name, states in model.states.items():
        if bayesian := network.bayesian.get(name):
            parents = [parent for parent in (*bayesian.parents, bayesian.source) if parent and parent != name]
        else:
            parents = list(network.belief_nodes[name].parents)
        descriptions = (
            section[name].description for section in (spec.bayesian, spec.evidence, spec.inputs) if name in section
        )
        nodes[name] = {
            "states": states,
            "parents": parents,
            "description": next(filter(None, descriptions), ""),
            "ranks": network.bayesian[name].ranks.tolist() if name in graded_nodes else None,
        }
    stages = zip(spec.stages.items(), model.stage_networks, strict=False)
    return {
        "name": model.name,
        "description": spec.description,
        "fingerprint": model.fingerprint,
        "outputs": model.outputs,
        "stages": [
            {"name": name, "description": stage.description, "dropped": sorted(stage_network.dropped)}
            for (name, stage), stage_network in stages
        ],
        "nodes": [{"name": name, **node} for name, node in nodes.items()],
        "fields": [_describe_field(model, name) for name in model.fields],
    }


def _describe_field(model: Model, name: str) -> dict[str, Any]:
    input_spec, node = model.spec.inputs.get(name, InputSpec()), model.network.inputs.get(name)
    return {
        "name": name,
        "unit": model.fields[name],
        "derived": bool(model.spec.motion and name in model.spec.motion.list_derived_inputs()),
        "default": input_spec.default,
        "stale": model.spec.get_ageing(name).stale,
        "min": input_spec.min,
        "max": input_spec.max,
        "period": input_spec.period,
        "clouds": _sample_membership_curves(node, input_spec) if node and node.clouds else None,
    }


def _sample_membership_curves(node: Input, input_spec: InputSpec) -> dict[str, Any]:
    """Sample each state's membership over the range in which it varies, including the edges of every cloud."""
    edges = [(edge, cloud.en) for cloud in node.clouds for edge in (cloud.low, cloud.high) if math.isfinite(edge)]
    low, high = min(edge - 4 * en for edge, en in edges), max(edge + 4 * en for edge, en in edges)
    margin = (high - low) / 10
    low, high = (0, node.period) if node.period else (low - margin, high + margin)
    low, high = np.clip(
        [low, high],
        -math.inf if input_spec.min is None else input_spec.min,
        math.inf if input_spec.max is None else input_spec.max,
    )
    values = np.union1d(np.linspace(low, high, _CURVE_POINT_COUNT), np.clip([edge for edge, _ in edges], low, high))
    return {
        "values": values.tolist(),
        "memberships": compute_memberships(node.clouds, values, node.period).round(3).tolist(),
    }
