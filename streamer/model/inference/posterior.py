"""Exact posteriors in one stage's Bayesian network.

At a root, each focal set's mass is divided among its states in proportion to the prior, and the result replaces the
prior. At any other node, the plausibilities of the masses act as a likelihood.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from streamer.maths.array_types import Bools, Floats
from streamer.maths.contraction import Contraction
from streamer.maths.elimination import Axes
from streamer.maths.focal_sets import FocalSetFamily
from streamer.maths.interpreter import Op
from streamer.maths.tracer import SymbolicArray, Tracer
from streamer.model.network import BayesianNode

UNDERFLOW_THRESHOLD = 1e-250
"""No factor exceeds 1, so if the probability of the evidence is above this, underflow has not affected the result."""
_MIN_MASS = 1e-13


class Posterior:
    """Traces the posteriors of `targets`.

    `nodes` holds the targets, the nodes with evidence, and their ancestors. `masses` maps a node to the focal sets and
    masses that feed it.
    """

    def __init__(
        self,
        tracer: Tracer,
        nodes: Mapping[str, BayesianNode],
        targets: Sequence[str],
        masses: Mapping[str, tuple[FocalSetFamily, SymbolicArray]],
        likelihoods: Mapping[str, SymbolicArray],
    ) -> None:
        self._nodes, self._targets = nodes, targets
        vectors = [
            (name, _convert_masses(nodes[name], family, node_masses)) for name, (family, node_masses) in masses.items()
        ]
        vectors += likelihoods.items()
        tables = _list_factors({name: node for name, node in nodes.items() if node.parents or name not in masses})
        sizes = {name: len(node.states) for name, node in nodes.items()}
        self._contraction = Contraction(tracer, tables, vectors, targets, sizes)
        self.entry_count = self._contraction.entry_count
        totals = [marginal.sum() for marginal in self._contraction.marginals]
        self.probabilities = [m / total for m, total in zip(self._contraction.marginals, totals, strict=True)]
        self.evidence_row = totals[0].pin_rows().first_row
        """The workspace row that holds the probability of the evidence."""
        self.vector_rows = np.array([v.pin_rows().first_row + k for _, v in vectors for k in range(len(v))], np.intp)
        self._vector_end_offsets = np.cumsum([len(vector) for _, vector in vectors], dtype=np.intp)

    @cached_property
    def _priors(self) -> list[Floats]:
        return Contraction(Tracer(), _list_factors(self._nodes), [], self._targets).compute_in_log_space([], 1)

    def recompute_in_log_space(self, vectors: Floats) -> tuple[list[Floats], Bools]:
        """Recompute the posteriors of cases that may have underflowed. `vectors` holds their `vector_rows`.

        Return each target's probabilities, and a mask of the cases with impossible evidence. Those get the priors.
        """
        marginals = self._contraction.compute_in_log_space(
            np.split(vectors, self._vector_end_offsets)[:-1], vectors.shape[1]
        )
        impossible: Bools = marginals[0].max(axis=0) == 0
        posteriors = [
            np.where(impossible, prior, posterior) for posterior, prior in zip(marginals, self._priors, strict=True)
        ]
        return [marginal / marginal.sum(axis=0) for marginal in posteriors], impossible


def _list_factors(nodes: Mapping[str, BayesianNode]) -> list[tuple[Axes, Floats]]:
    return [((*node.parents, name), node.table) for name, node in nodes.items() if node.table is not None]


def _convert_masses(node: BayesianNode, family: FocalSetFamily, masses: SymbolicArray) -> SymbolicArray:
    assert node.table is not None
    if node.parents:
        return family.members.T @ masses
    if not node.table.all():
        # Rounding error leaves tiny masses on any set, which would make a state with prior 0 possible.
        masses *= masses.apply_elementwise(Op.GREATER_EQUAL, _MIN_MASS)
    return family.compute_prior_weighted_matrix(node.table) @ masses
