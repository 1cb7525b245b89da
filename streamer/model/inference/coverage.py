"""Each node's evidence sources, and the coverage and conflict that follow from them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from streamer.maths.interpreter import Op
from streamer.maths.tracer import SymbolicArray, Tracer
from streamer.model.inference.input_masses import Beliefs, InputMasses
from streamer.model.inference.stage_reduction import StageNetwork
from streamer.model.network import Network, get_ancestral_set
from streamer.model.result import ROUNDING_SCALE

Weights = Mapping[str | None, float]
"""Weights by input or by evidence node that feeds a root. The key None is for findings, whose coverage is 1."""


class Coverage:
    """Traces the coverage and conflict of `targets`. `finding_nodes` names the nodes that have findings."""

    def __init__(
        self, network: Network, stage: StageNetwork, targets: Sequence[str], finding_nodes: Collection[str]
    ) -> None:
        self._targets, self._evidence, belief_nodes = targets, network.evidence, network.belief_nodes
        self.sources: dict[str, set[str]] = {}
        """For each node, the inputs and evidence nodes that it depends on, directly or through Bayesian nodes."""
        self._weights: dict[str, Weights] = {}
        self._add_bayesian_weights(stage, [name for name in targets if name in stage.nodes], finding_nodes)
        for name in targets:
            if name not in stage.nodes:
                roots = [other for other in get_ancestral_set(belief_nodes, [name]) if other in network.inputs]
                self._weights[name] = {None: 1.0} if name in finding_nodes else dict.fromkeys(roots, 1 / len(roots))
                self.sources[name] = {name}

    def _add_bayesian_weights(
        self, stage: StageNetwork, targets: Sequence[str], finding_nodes: Collection[str]
    ) -> None:
        # If a non-root node is observed, evidence also flows against the edges, so every node depends on every source.
        is_diagnostic = any(node.source and node.parents for node in stage.nodes.values())
        ancestor_masks: dict[str, int] = {}
        for k, (name, node) in enumerate(stage.nodes.items()):
            ancestor_masks[name] = reduce(int.__or__, (ancestor_masks[parent] for parent in node.parents), 1 << k)
        source_ancestor_masks = {node.source: ancestor_masks[name] for name, node in stage.nodes.items() if node.source}
        all_sources = set(source_ancestor_masks)
        for name in get_ancestral_set(stage.nodes, targets):
            node = stage.nodes[name]
            direct_sources = {node.source} if node.source else set()
            self.sources[name] = (
                all_sources if is_diagnostic else direct_sources.union(*(self.sources[p] for p in node.parents))
            )
            if name in finding_nodes:
                self._weights[name] = {None: 1.0}
            elif is_diagnostic and not node.spec.weights:
                related = [
                    source for source, ancestors in source_ancestor_masks.items() if ancestors & ancestor_masks[name]
                ]
                self._weights[name] = {source: 1 / len(related) for source in related}
            else:
                self._weights[name] = total = defaultdict[str | None, float](float)
                for parent, fraction in stage.normalized_weights[name].items():
                    for source, weight in self._weights[parent].items():
                        total[source] += fraction * weight
                if node.source and not node.parents:
                    total[node.source] = 1.0

    def trace_coverage(self, tracer: Tracer, roots: InputMasses) -> SymbolicArray:
        """Trace each target's coverage, sum(weight * source coverage), rounded so that full coverage is exactly 1."""
        weights = [self._weights[name] for name in self._targets]
        evidence_sources = list(dict.fromkeys(name for weight in weights for name in weight if name in self._evidence))
        indices, masses = _index_keys([None, *roots.names, *evidence_sources]), roots.beliefs.masses
        source_coverage = tracer.concatenate(
            [1.0, roots.input_coverage, *(1 - masses[str(name)][-1] for name in evidence_sources)]
        )
        rows = [{indices[name]: fraction for name, fraction in weight.items() if name in indices} for weight in weights]
        return _round_fractions(source_coverage.reduce_by_sparse_rows(Op.WEIGHTED_SUM, rows))

    def trace_conflicts(self, tracer: Tracer, beliefs: Beliefs) -> list[SymbolicArray]:
        """Trace each target's conflict, 1 - prod(1 - K) over its sources."""
        indices = _index_keys(beliefs.non_conflict_masses)
        source_sets = [frozenset(self.sources[name]) for name in self._targets]
        # Many targets have the same sources, so compute one product per distinct set.
        source_set_indices = _index_keys(dict.fromkeys(source_sets))
        rows = [
            dict.fromkeys(sorted(indices[name] for name in names if name in indices), 1.0)
            for names in source_set_indices
        ]
        non_conflict_mass = tracer.concatenate([*beliefs.non_conflict_masses.values(), 1.0]).reduce_by_sparse_rows(
            Op.PRODUCT, rows
        )
        conflict = _round_fractions(1 - non_conflict_mass)
        return [conflict[source_set_indices[names]] for names in source_sets]


def _round_fractions(fractions: SymbolicArray) -> SymbolicArray:
    return fractions.apply_elementwise(Op.MAXIMUM, 0.0).apply_elementwise(Op.ROUND, ROUNDING_SCALE)


def _index_keys(keys: Iterable[Hashable]) -> dict[Any, int]:
    return {key: k for k, key in enumerate(keys)}
