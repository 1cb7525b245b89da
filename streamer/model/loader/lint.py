"""Warns about model constructs that are valid but usually unintended."""

import numpy as np

from streamer.maths.clouds import MIN_MEMBERSHIP, compute_memberships, find_breakpoints
from streamer.model.inference.plan import Plan, Query
from streamer.model.inference.stage_reduction import reduce_to_stage
from streamer.model.loader.yaml_document import Document
from streamer.model.network import BayesianNode, Input, Network
from streamer.model.observations import Observations
from streamer.model.result import CONFLICT_ROW
from streamer.model.schema.model import StageSpec


def lint_model(network: Network, document: Document) -> None:
    """Add warnings to `document` for gaps between clouds, non-monotonic indicators and unused inputs."""
    weighted_parents = {parent for node in network.bayesian.values() for parent in node.spec.weights or ()}
    for name, node in network.inputs.items():
        if node.clouds and (gaps := _describe_gaps(node)):
            document.warn(("inputs", name), f"no cloud covers {gaps}; a reading there is ignorance")
    for name, root in network.bayesian.items():
        if (
            name in weighted_parents
            and not root.parents
            and root.source in network.inputs
            and _is_non_monotonic(network, root)
        ):
            document.warn(
                ("inputs", str(root.source)),
                "between its clouds the prior takes over, so a better reading can lower the level; use `grades`",
            )
    used = {*network.spec.outputs, *(node.source for node in network.bayesian.values())}
    used.update(parent for node in network.evidence.values() for parent in node.parents)
    used.update(event.field for event in network.spec.events.values())
    for name in network.inputs.keys() - used:
        document.warn(("inputs", name), "no node uses it")


def _describe_gaps(node: Input) -> str:
    values = find_breakpoints(node.clouds, node.period)
    is_uncovered = compute_memberships(node.clouds, values, node.period).max(axis=0) < MIN_MEMBERSHIP
    edges = np.flatnonzero(np.diff(is_uncovered, prepend=False, append=False)).reshape(-1, 2)
    interior_gaps = [(start, stop) for start, stop in edges if node.period or (start > 0 and stop < len(values))]
    return " or ".join(f"{values[start]:.4g} to {values[stop - 1]:.4g}" for start, stop in interior_gaps)


def _is_non_monotonic(network: Network, root: BayesianNode) -> bool:
    """Return whether the root's expected rank both rises and falls along its input, by more than rounding error."""
    assert root.source and root.table is not None
    node = network.inputs[root.source]
    if not node.clouds or node.period or network.spec.inputs[root.source].grades:
        return False
    centres = [edge for cloud in node.clouds for edge in (cloud.low, cloud.high) if np.isfinite(edge)]
    values = np.linspace(min(centres), max(centres), 400)[None, None]
    single_root_network = Network(network.spec, {root.source: node}, {}, {"root": root})
    result_matrix = Plan(single_root_network, reduce_to_stage(single_root_network, StageSpec()), Query(("root",))).run(
        Observations(values)
    )
    rank_differences = np.diff(root.ranks @ result_matrix[:CONFLICT_ROW])
    return bool(min(rank_differences[rank_differences > 0].sum(), -rank_differences[rank_differences < 0].sum()) > 0.01)
