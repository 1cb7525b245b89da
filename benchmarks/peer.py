"""Any model on pyAgrum, at its fastest: one ShaferShenoy engine, targets set, evidence changed in place.

An evidence node is a variable over its focal sets. Evidence is kept soft, since a change between soft and hard makes
pyAgrum rebuild its junction tree.

All evidence targets share one network, so a conflict in one target's tables also conditions the ancestors that it
shares with another, which streamer does not do. The benchmarks check that this does not change their models' results.
"""

import math

import numpy as np
import pyagrum as gum

from streamer.maths import focal_sets
from streamer.maths.clouds import CURVE_CELL_COUNT, compute_memberships
from streamer.model.inference.forward import extend_table_to_sets
from streamer.model.inference.input_masses import build_input_family
from streamer.model.network import get_ancestral_set

MIN_LIKELIHOOD = 1e-200
gum.setNumberOfThreads(1)


def add_node(network, name, parents, table):
    """Add a node whose `table` has shape (parents..., states). pyAgrum's arrays list the last parent first."""
    network.add(gum.RangeVariable(name, "", 0, table.shape[-1] - 1))
    for parent in reversed(parents):
        network.addArc(parent, name)
    network.cpt(name).fillWith(table.ravel().tolist())


def create_shafer_shenoy_engine(network, targets, observed):
    engine = gum.ShaferShenoyInference(network)
    engine.setNumberOfThreads(1)
    engine.setTargets(set(targets))
    for name in observed:
        engine.addEvidence(name, [1.0] * network.variable(name).domainSize())
    return engine


class InputEncoder:
    """Converts one input's value to nested masses in pure Python, which is faster than NumPy for a scalar."""

    def __init__(self, node, spec):
        self.family = build_input_family(node)
        self._period = node.period
        self._states = {state: k for k, state in enumerate(node.states)}
        self._states |= {alias: self._states[state] for alias, state in spec.aliases.items()}
        self._default_mask = None if spec.default is None else 1 << self._states[spec.default]
        self._clouds = []
        for cloud in node.clouds:
            centred = type(cloud)(0, 0, cloud.en, cloud.he)
            curve = compute_memberships([centred], np.linspace(0, cloud.cutoff_distance, CURVE_CELL_COUNT + 1))[
                0
            ].tolist()
            self._clouds.append((cloud.low, cloud.high, CURVE_CELL_COUNT / cloud.cutoff_distance, curve))

    def compute_masses(self, value):
        """Return {set mask: mass}. With a `default`, that state takes the mass of the whole frame."""
        masses = self._compute_nested_masses(value)
        if self._default_mask:
            ignorance = masses.pop(self.family.sets[-1], 0.0)
            masses[self._default_mask] = masses.get(self._default_mask, 0.0) + ignorance
        return masses

    def _compute_nested_masses(self, value):
        if value is None or value != value:
            return {self.family.sets[-1]: 1.0}
        if isinstance(value, str):
            return {1 << self._states[value]: 1.0}
        degrees = []
        for low, high, scale, curve in self._clouds:
            x = value - self._period * round((value - (low + high) / 2) / self._period) if self._period else value
            steps = (low - x if x < low else x - high if x > high else 0) * scale
            cell = math.floor(steps)
            degrees.append(
                curve[cell] + (curve[cell + 1] - curve[cell]) * (steps - cell) if cell < CURVE_CELL_COUNT else 0.0
            )
        return focal_sets.compute_consonant_masses(degrees)


class Peer:
    """A model compiled to pyAgrum. `findings` are hard evidence on Bayesian nodes, applied to every case."""

    def __init__(self, model, stage=None, targets=None, findings=None):
        network = model.network
        targets = list(targets or model.outputs)
        self._encoders = {name: InputEncoder(node, model.spec.inputs[name]) for name, node in network.inputs.items()}
        self._parts = []
        if network_targets := [name for name in targets if name not in network.bayesian]:
            self._add_evidence_network(model, network_targets)
        if network_targets := [name for name in targets if name in network.bayesian]:
            self._add_bayesian_network(
                model, model.stage_networks[model.get_stage_index(stage)], network_targets, findings or {}
            )

    def _add_evidence_network(self, model, targets):
        network = model.network
        net, families, roots, constraint_nodes = gum.BayesNet(), {}, {}, []
        for name in get_ancestral_set(network.belief_nodes, targets):
            if name in network.inputs:
                families[name] = sets = self._encoders[name].family
                add_node(net, name, [], np.full(len(sets), 1 / len(sets)))
                roots[name] = name, {mask: [(k, 1.0)] for k, mask in enumerate(sets.sets)}, len(sets)
                continue
            node = network.evidence[name]
            last = None
            for k, table in enumerate(node.tables):
                masses, sets = extend_table_to_sets(table, [families[parent] for parent in table.parents])
                label = name if k == len(node.tables) - 1 else f"{name}#{k}"
                parents = list(table.parents)
                if last:
                    # Dempster's rule: intersect with the earlier tables' set; an observed child excludes the empty set.
                    before = families[last]
                    intersection_family = focal_sets.get_family(
                        sets.state_count, focal_sets.compute_closure([*before.sets, *sets.sets], int.__and__)
                    )
                    intersection_indices = np.array(
                        [
                            [intersection_family.index.get(a & b, len(intersection_family)) for b in sets.sets]
                            for a in before.sets
                        ]
                    )
                    joint = np.einsum(
                        "...b,abc->a...c", masses, np.eye(len(intersection_family) + 1)[intersection_indices]
                    )
                    parents, sets, non_conflict_mass = (
                        [last, *parents],
                        intersection_family,
                        joint[..., :-1].sum(axis=-1),
                    )
                    masses = (joint[..., :-1] + MIN_LIKELIHOOD) / (joint[..., :-1] + MIN_LIKELIHOOD).sum(
                        axis=-1, keepdims=True
                    )
                    add_node(
                        net,
                        f"{label}!",
                        parents,
                        np.stack((non_conflict_mass, 1 - non_conflict_mass), axis=-1).clip(0, 1),
                    )
                    constraint_nodes.append(f"{label}!")
                add_node(net, label, parents, masses)
                families[label], last = sets, label
        engine = create_shafer_shenoy_engine(net, targets, roots)
        for name in constraint_nodes:
            engine.addEvidence(name, 0)
        fractions = {}
        for name in targets:
            reliability = model.get_rule(name).reliability
            fractions[name] = reliability * families[name].pignistic_matrix + (1 - reliability) / len(
                model.states[name]
            )
        self._add_part(net, engine, roots, fractions)

    def _add_bayesian_network(self, model, stage, targets, findings):
        net, roots = gum.BayesNet(), {}
        for name in get_ancestral_set(stage.nodes, [*targets, *findings]):
            node = stage.nodes[name]
            has_source = node.source and not node.parents
            add_node(
                net, name, node.parents, np.full(len(node.states), 1 / len(node.states)) if has_source else node.table
            )
            if has_source:
                sets = self._encoders[node.source].family
                fractions = sets.compute_prior_weighted_matrix(node.table).T.tolist()
                split = {
                    mask: [(s, p) for s, p in enumerate(row) if p]
                    for mask, row in zip(sets.sets, fractions, strict=True)
                }
                roots[name] = node.source, split, len(node.states)
        engine = create_shafer_shenoy_engine(net, targets, roots)
        for name, state in findings.items():
            engine.addEvidence(name, model.states[name].index(state))
        self._add_part(net, engine, roots, dict.fromkeys(targets))

    def _add_part(self, net, engine, roots, targets):
        roots = [
            (net.idFromName(name), self._encoders[source], source, *rest) for name, (source, *rest) in roots.items()
        ]
        self._parts.append(
            (net, engine, roots, [(name, net.idFromName(name), transform) for name, transform in targets.items()])
        )

    def prepare(self, values):
        """Compute the evidence vectors of one case. This is all of the computation outside pyAgrum."""
        case = []
        for _, _, roots, _ in self._parts:
            vectors = []
            for node, encoder, source, split, size in roots:
                vector = [MIN_LIKELIHOOD] * size
                for mask, mass in encoder.compute_masses(values.get(source)).items():
                    for k, fraction in split.get(mask, ()):
                        vector[k] += mass * fraction
                vectors.append((node, vector))
            case.append(vectors)
        return case

    def run(self, case):
        results = {}
        for (_, engine, _, targets), vectors in zip(self._parts, case, strict=True):
            for node, vector in vectors:
                engine.chgEvidence(node, vector)
            engine.makeInference()
            for name, node, fractions in targets:
                posterior = engine.posterior(node).tolist()
                results[name] = posterior if fractions is None else (fractions @ posterior).tolist()
        return results

    def infer(self, values):
        """Return {target: probabilities} for `values`, which is {input: value}."""
        return self.run(self.prepare(values))
