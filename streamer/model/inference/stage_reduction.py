"""The Bayesian network of one stage: reduced to the stage's indicators, and reweighted."""

from dataclasses import dataclass, replace

from streamer.maths.weighted_cpt import build_weighted_cpt
from streamer.model.network import BayesianNode, Network
from streamer.model.schema.model import StageSpec


@dataclass(frozen=True)
class StageNetwork:
    """A network in which every node has a table. A dropped node has no source and is no parent of a weighted node."""

    nodes: dict[str, BayesianNode]
    normalized_weights: dict[str, dict[str, float]]
    """For each node, its parents' weights, which sum to 1. The parents of an explicit table have equal weights."""
    dropped: frozenset[str]


def reduce_to_stage(network: Network, stage: StageSpec) -> StageNetwork:
    """Drop the nodes that `stage` does not use, apply its weights, and generate the weighted nodes' tables."""
    nodes: dict[str, BayesianNode] = {}
    normalized_weights: dict[str, dict[str, float]] = {}
    weight_totals: dict[str, float] = {}
    dropped: set[str] = set()
    for name, node in network.bayesian.items():
        weights = dict.fromkeys(node.parents, 1.0)
        for parent, weight in (node.spec.weights or {}).items():
            weights[parent] = stage.weights.get(parent, weight_totals[parent] if weight == "sum" else weight)
        active_weights = {parent: weight for parent, weight in weights.items() if parent not in dropped and weight > 0}
        weight_totals[name] = sum(active_weights.values())
        if node.parents:
            is_dropped = not active_weights and not node.source
        else:
            is_dropped = stage.indicators is not None and name not in stage.indicators
        if is_dropped:
            dropped.add(name)
            node = replace(node, source=None)
        normalized_weights[name] = {parent: weight / weight_totals[name] for parent, weight in active_weights.items()}
        if node.table is None:
            # A dropped node is still reported, from its parents' priors.
            active_weights = active_weights or dict.fromkeys(node.parents, 1.0)
            has_mixed_state_counts = any(
                len(network.bayesian[parent].states) != len(node.states) for parent in node.parents
            )
            squared = node.spec.distance == "squared" if node.spec.distance else has_mixed_state_counts
            ranks = [network.bayesian[parent].ranks for parent in active_weights]
            table = build_weighted_cpt(node.ranks, ranks, list(active_weights.values()), node.spec.sharpness, squared)
            node = replace(node, parents=tuple(active_weights), table=table)
        nodes[name] = node
    return StageNetwork(nodes, normalized_weights, frozenset(dropped))
