"""The inference plan of one stage and query: traced once to bytecode, then run on tiles of cases."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streamer.maths import focal_sets, interpreter
from streamer.maths.array_types import Floats, Ints
from streamer.maths.tracer import SymbolicArray, Tracer
from streamer.model.inference.backward import BackwardPropagation
from streamer.model.inference.coverage import Coverage
from streamer.model.inference.forward import ForwardPropagation
from streamer.model.inference.input_masses import Beliefs, InputMasses
from streamer.model.inference.output_discounting import create_output_discounter
from streamer.model.inference.posterior import UNDERFLOW_THRESHOLD, Posterior
from streamer.model.inference.stage_reduction import StageNetwork
from streamer.model.network import BayesianNode, Network, get_ancestral_set
from streamer.model.observations import NO_FINDINGS, Findings, Observations
from streamer.model.result import CONFLICT_ROW, round_and_clamp

TILE_SIZES = 256, 128, 64
"""Candidate case counts per tile. The largest whose workspace fits in the CPU cache is used."""
CACHE_FLOAT_COUNT = 1 << 19
MAX_WORKSPACE_FLOATS = 1 << 23
"""The maximum number of floats in a workspace. A very large plan uses smaller tiles to stay within it."""


class Query(NamedTuple):
    """The structure of the evidence and the targets. It is the cache key of a plan."""

    targets: tuple[str, ...]
    findings: frozenset[str] = frozenset()
    """Nodes that have a likelihood."""
    masses: frozenset[tuple[str, frozenset[int]]] = frozenset()
    """Roots whose masses are given, with their sets."""
    unobserved_inputs: frozenset[str] = frozenset()
    """Inputs of non-root Bayesian nodes that have no reading, so that barren nodes can be pruned."""


class Plan:
    """The bytecode that computes the results of `query.targets` in one stage."""

    def __init__(self, network: Network, stage: StageNetwork, query: Query) -> None:
        tracer, belief_nodes = Tracer(), network.belief_nodes
        finding_nodes = query.findings - stage.dropped
        state_counts = {
            name: len((stage.nodes.get(name) or belief_nodes[name]).states) for name in (*query.targets, *finding_nodes)
        }
        self._likelihoods = {name: tracer.create_pinned(state_counts[name]) for name in sorted(finding_nodes)}
        self._mass_overrides = {name: {mask: tracer.create_pinned() for mask in sets} for name, sets in query.masses}
        self._bayesian_targets = [name for name in query.targets if name in stage.nodes]
        evidence_targets = [name for name in query.targets if name not in stage.nodes]
        nodes = _prune_barren_nodes(stage, self._bayesian_targets, finding_nodes, query.unobserved_inputs)
        sources = {
            node_name: node.source
            for node_name, node in nodes.items()
            if node.source and node.source not in query.unobserved_inputs
        }
        overridden_roots = {
            name for name in self._mass_overrides if name not in belief_nodes and name not in stage.dropped
        }

        self.entry_count = 0
        """An approximate upper bound on the number of floats in the plan's constants."""
        beliefs = self._trace_evidence_network(
            tracer, network, stage, [*dict.fromkeys([*evidence_targets, *sources.values()])]
        )
        results = {name: beliefs.families[name].summary_matrix @ beliefs.masses[name] for name in evidence_targets}
        self._posterior = None
        if self._bayesian_targets:
            masses = {name: (beliefs.families[source], beliefs.masses[source]) for name, source in sources.items()}
            masses |= {
                name: _build_mass_vector(tracer, nodes[name], self._mass_overrides[name])
                for name in nodes
                if name in overridden_roots
            }
            likelihoods = {name: self._likelihoods[name] for name in nodes if name in finding_nodes}
            self._posterior = Posterior(tracer, nodes, self._bayesian_targets, masses, likelihoods)
            self.entry_count += self._posterior.entry_count
            results |= zip(self._bayesian_targets, self._posterior.probabilities, strict=True)
        self.coverage = Coverage(network, stage, query.targets, finding_nodes | overridden_roots)
        self._discounters = {name: create_output_discounter(network, name) for name in evidence_targets}
        self.layout: dict[str, slice] = {}
        self.size = 0
        self._result_rows = self._trace_result_matrices(tracer, {name: results[name] for name in query.targets})

        bytecode, split_index = tracer.build_bytecode(), self._input_masses.step_count
        self._sensor_bytecode, self._inference_bytecode = (
            bytecode._replace(steps=bytecode.steps[:split_index]),
            bytecode._replace(steps=bytecode.steps[split_index:]),
        )
        self._row_count = tracer.row_count
        min_tile_size = min(TILE_SIZES[-1], max(MAX_WORKSPACE_FLOATS // tracer.row_count, 1))
        self._tile_size = next(
            (tile_size for tile_size in TILE_SIZES if tile_size * tracer.row_count <= CACHE_FLOAT_COUNT), min_tile_size
        )

    def _trace_evidence_network(
        self, tracer: Tracer, network: Network, stage: StageNetwork, targets: list[str]
    ) -> Beliefs:
        evidence_likelihoods = {
            name: likelihood for name, likelihood in self._likelihoods.items() if name not in stage.nodes
        }
        inputs = [
            name
            for name in get_ancestral_set(network.belief_nodes, [*targets, *evidence_likelihoods])
            if name in network.inputs
        ]
        self._input_masses = InputMasses(tracer, network, inputs, self._mass_overrides)
        if evidence_likelihoods:
            self.entry_count += BackwardPropagation(
                tracer, network, targets, self._input_masses.beliefs, evidence_likelihoods
            ).entry_count
        else:
            self.entry_count += ForwardPropagation(tracer, network, targets, self._input_masses.beliefs).entry_count
        return self._input_masses.beliefs

    def _trace_result_matrices(self, tracer: Tracer, results: Mapping[str, SymbolicArray]) -> slice:
        """Append conflict and coverage to each result, fill `layout`, and return the workspace rows of all results."""
        beliefs, parts = self._input_masses.beliefs, list[SymbolicArray]()
        coverages, conflicts = (
            self.coverage.trace_coverage(tracer, self._input_masses),
            self.coverage.trace_conflicts(tracer, beliefs),
        )
        for k, (name, result) in enumerate(results.items()):
            discounter = self._discounters.get(name) if name in beliefs.non_conflict_masses else None
            parts += (
                result,
                discounter.compute_conflict(beliefs.non_conflict_masses[name]) if discounter else conflicts[k],
                coverages[k],
            )
            self.layout[name] = slice(self.size, self.size + len(result) + 2)
            self.size = self.layout[name].stop
        return tracer.concatenate(parts).pin_rows().rows

    def run(self, observations: Observations, findings: Findings = NO_FINDINGS) -> Floats:
        """Return the result matrices, stacked as in `layout`, with shape (size, case_count)."""
        sensor_count, _, case_count = observations.values.shape
        output = np.empty((self.size, case_count))
        underflow_cases: list[tuple[Ints, Floats]] = []
        for start in range(0, case_count, self._tile_size):
            cases = slice(start, start + self._tile_size)
            if not start or case_count - start < self._tile_size:
                workspaces = interpreter.allocate_workspaces(
                    sensor_count, self._row_count, min(self._tile_size, case_count - start)
                )
            for sensor in range(sensor_count):
                self._input_masses.load(workspaces[sensor], observations, sensor, cases)
                interpreter.run_bytecode(self._sensor_bytecode, workspaces[sensor])
            workspace = workspaces[0]
            if sensor_count > 1:
                self._input_masses.fuse(workspaces)
            if findings is not NO_FINDINGS:
                self._load_findings(workspace, findings, cases)
            interpreter.run_bytecode(self._inference_bytecode, workspace)
            output[:, cases] = workspace[self._result_rows]
            if self._posterior and np.count_nonzero(
                may_underflow := workspace[self._posterior.evidence_row] <= UNDERFLOW_THRESHOLD
            ):
                underflow_cases.append(
                    (
                        start + np.flatnonzero(may_underflow),
                        workspace[np.ix_(self._posterior.vector_rows, may_underflow)],
                    )
                )
        if underflow_cases:
            self._recompute_in_log_space(output, *map(np.hstack, zip(*underflow_cases, strict=True)))
        for name, discounter in self._discounters.items():
            result_matrix = output[self.layout[name]]
            if discounter:
                discounter.apply(result_matrix, observations)
            round_and_clamp(result_matrix)
        return output

    def _load_findings(self, workspace: Floats, findings: Findings, cases: slice) -> None:
        for name, likelihood in self._likelihoods.items():
            workspace[likelihood.rows] = findings.likelihoods[name][:, cases]
        for name, sets in self._mass_overrides.items():
            for mask, mass in sets.items():
                workspace[mass.first_row] = findings.masses[name][mask][cases]

    def _recompute_in_log_space(self, output: Floats, cases: Ints, vectors: Floats) -> None:
        assert self._posterior
        probabilities, impossible = self._posterior.recompute_in_log_space(vectors)
        for name, posterior in zip(self._bayesian_targets, probabilities, strict=True):
            result_matrix = output[self.layout[name]]
            result_matrix[:CONFLICT_ROW, cases], result_matrix[CONFLICT_ROW, cases[impossible]] = posterior, 1


def _build_mass_vector(
    tracer: Tracer, node: BayesianNode, masses: Mapping[int, SymbolicArray]
) -> tuple[focal_sets.FocalSetFamily, SymbolicArray]:
    sets = focal_sets.get_family(len(node.states), masses)
    return sets, tracer.concatenate([masses.get(mask, 0.0) for mask in sets.sets])


def _prune_barren_nodes(
    stage: StageNetwork, targets: list[str], finding_nodes: frozenset[str], unobserved_inputs: frozenset[str]
) -> dict[str, BayesianNode]:
    """Prune barren nodes: return the targets, the nodes with evidence, and their ancestors."""
    if not targets:
        return {}
    observed_non_roots = [
        name
        for name, node in stage.nodes.items()
        if node.parents and node.source and node.source not in unobserved_inputs
    ]
    return {
        name: stage.nodes[name]
        for name in get_ancestral_set(stage.nodes, [*targets, *finding_nodes, *observed_non_roots])
    }
