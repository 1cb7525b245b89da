"""Any model as batched NumPy and opt-einsum contractions: what a skilled user would write by hand.

An evidence node is a variable over its focal sets, and its tables are joined as commonalities. Each output is one
contraction of its ancestors, whose order is chosen once. Cases are processed in tiles that fit the CPU cache.
"""

import math
from itertools import combinations

import numpy as np
import opt_einsum

from streamer.maths import focal_sets
from streamer.maths.clouds import CURVE_CELL_COUNT, compute_memberships
from streamer.model.inference.forward import extend_table_to_sets
from streamer.model.inference.input_masses import build_input_family
from streamer.model.network import get_ancestral_set

TILE_SIZE = 2048
CASE = "case"


class BatchEncoder:
    """Converts one input's column to masses, with shape (set_count, case_count)."""

    def __init__(self, node, spec):
        self.family, self._period = build_input_family(node), node.period
        self.codes = {state: float(index) for index, state in enumerate(node.states)}
        self.codes |= {alias: self.codes[state] for alias, state in spec.aliases.items()}
        self._members = [np.flatnonzero(members) for members in self.family.members]
        self._to_mass = self.family.to_mass.copy()
        if spec.default is not None:
            self._to_mass[self.family.index[1 << node.states.index(spec.default)]] += self._to_mass[-1]
            self._to_mass[-1] = 0
        self._is_categorical, curves = not node.clouds, []
        for cloud in node.clouds:
            distances = np.linspace(0, cloud.cutoff_distance, CURVE_CELL_COUNT + 1)
            curves.append(compute_memberships([type(cloud)(0, 0, cloud.en, cloud.he)], distances)[0])
        if node.clouds:
            curves = np.array(curves)
            curves[:, -1], slopes = 0, np.diff(curves, append=0) * (np.arange(CURVE_CELL_COUNT + 1) < CURVE_CELL_COUNT)
            self._curves, self._slopes = curves.ravel(), slopes.ravel()
            self._low, self._high, self._scale = np.array(
                [(cloud.low, cloud.high, CURVE_CELL_COUNT / cloud.cutoff_distance) for cloud in node.clouds]
            ).T[..., None]
            self._starts = np.arange(len(curves))[:, None] * (CURVE_CELL_COUNT + 1)

    def compute_masses(self, values):
        if self._is_categorical:
            degrees = (values == np.arange(self.family.state_count)[:, None]).astype(float)
        else:
            if self._period:
                values = values - self._period * np.rint((values - (self._low + self._high) / 2) / self._period)
            distance = np.maximum(np.maximum(self._low - values, values - self._high), 0)
            steps = np.fmin(distance * self._scale, CURVE_CELL_COUNT)
            cells = steps.astype(np.intp)
            degrees = self._curves.take(cells + self._starts) + self._slopes.take(cells + self._starts) * (
                steps - cells
            )
        plausibility = degrees + (1 - degrees.max(axis=0))
        return self._to_mass @ np.array([plausibility[members].min(axis=0) for members in self._members])


def find_elimination_path(inputs, output, sizes):
    """Return an opt-einsum path that eliminates the variable with the smallest clique first.

    On these networks it is several times faster than the paths of opt-einsum's own searches. The last axis of
    `output` is that of the cases.
    """
    operands, path = [frozenset(axes) for axes in inputs], []

    def compute_size(axes):
        return math.prod(sizes[axis] for axis in axes)

    def list_indices(axis):
        return [index for index, axes in enumerate(operands) if axis in axes]

    while len(operands) > 1:
        candidates = [list_indices(axis) for axis in sorted(frozenset().union(*operands) - set(output))]
        clique = min(
            (indices for indices in candidates if len(indices) > 1),
            key=lambda indices: compute_size(frozenset(output[-1]).union(*(operands[i] for i in indices))),
            default=range(len(operands)),
        )
        pair = min(combinations(clique, 2), key=lambda pair: compute_size(operands[pair[0]] | operands[pair[1]]))
        joined = operands.pop(pair[1]) | operands.pop(pair[0])
        operands.append(joined & frozenset(output).union(*operands))
        path.append(pair)
    return path


class BatchedPeer:
    def __init__(self, model, stage=None):
        network = model.network
        self.encoders = {name: BatchEncoder(node, model.spec.inputs[name]) for name, node in network.inputs.items()}
        self._outputs = {}
        for name in model.outputs:
            if name in network.bayesian:
                self._add_bayesian_output(name, model.stage_networks[model.get_stage_index(stage)].nodes)
            else:
                self._add_evidence_output(name, network, model.get_rule(name).reliability)
        self._sources = {source for _, roots, *_ in self._outputs.values() for source, _ in roots}

    def _add_evidence_output(self, output, network, reliability):
        families, factors, roots = {}, [], {}
        for name in get_ancestral_set(network.belief_nodes, [output]):
            if name in network.inputs:
                families[name], roots[name] = self.encoders[name].family, (name, None)
                continue
            node = network.evidence[name]
            tables = [extend_table_to_sets(table, [families[p] for p in table.parents]) for table in node.tables]
            if len(tables) == 1:
                factors.append(((*node.tables[0].parents, name), tables[0][0]))
                families[name] = tables[0][1]
                continue
            sets = focal_sets.compute_closure({mask for _, family in tables for mask in family.sets}, int.__and__)
            families[name] = joined = focal_sets.get_family(len(node.states), sets)
            factors.append(((name, f"{name} q"), joined.to_mass))
            factors += [
                ((*table.parents, f"{name} q"), masses @ joined.compute_subset_matrix(family).T)
                for table, (masses, family) in zip(node.tables, tables, strict=True)
            ]
        pignistic = families[output].pignistic_matrix
        self._add_output(output, factors, roots, reliability * pignistic + (1 - reliability) / len(pignistic))

    def _add_bayesian_output(self, output, nodes):
        factors, roots = [], {}
        for name in get_ancestral_set(nodes, [output]):
            if (node := nodes[name]).source and not node.parents:
                roots[name] = node.source, self.encoders[node.source].family.compute_prior_weighted_matrix(node.table)
            else:
                factors.append(((*node.parents, name), node.table))
        self._add_output(output, factors, roots, np.eye(len(nodes[output].states)))

    def _add_output(self, output, factors, roots, to_probability):
        symbols = {}

        def format_axes(axes):
            return "".join(symbols.setdefault(axis, opt_einsum.get_symbol(len(symbols))) for axis in axes)

        terms = [*(format_axes(axes) for axes, _ in factors), *(format_axes((name, CASE)) for name in roots)]
        shapes = [
            (len(self.encoders[source].family) if split is None else len(split), TILE_SIZE)
            for source, split in roots.values()
        ]
        result, all_shapes = format_axes((output, CASE)), [*(table.shape for _, table in factors), *shapes]
        sizes = {
            axis: size
            for term, shape in zip(terms, all_shapes, strict=True)
            for axis, size in zip(term, shape, strict=True)
        }
        contract = opt_einsum.contract_expression(
            f"{','.join(terms)}->{result}",
            *(table for _, table in factors),
            *shapes,
            constants=range(len(factors)),
            optimize=find_elimination_path(terms, result, sizes),
        )
        self._outputs[output] = contract, list(roots.values()), to_probability

    def infer(self, columns):
        """Return {output: probabilities of shape (state_count, case_count)}. `columns` has floats for every input."""
        case_count = len(next(iter(columns.values())))
        tiles = [
            self._infer_tile({name: columns[name][start : start + TILE_SIZE] for name in self._sources})
            for start in range(0, case_count, TILE_SIZE)
        ]
        return {name: np.hstack([tile[name] for tile in tiles]) for name in self._outputs}

    def _infer_tile(self, columns):
        masses, results = {name: self.encoders[name].compute_masses(values) for name, values in columns.items()}, {}
        for name, (contract, roots, to_probability) in self._outputs.items():
            marginal = contract(
                *(masses[source] if split is None else split @ masses[source] for source, split in roots)
            )
            results[name] = to_probability @ (marginal / marginal.sum(axis=0))
        return results
