"""Belief propagation in the evidence network, for findings on any node.

Messages pass between nodes and tables. A table's message to its node uses the disjunctive rule of combination, and its
message to a parent uses the generalised Bayesian theorem. A node combines incoming messages by Dempster's rule. The
result is exact if the graph has no undirected cycle.
"""

from collections.abc import Collection, Mapping
from functools import reduce
from operator import mul

from streamer.errors import InputError
from streamer.maths import belief_tables, focal_sets
from streamer.maths.array_types import Floats
from streamer.maths.contraction import Contraction
from streamer.maths.interpreter import Op
from streamer.maths.tracer import SymbolicArray, Tracer
from streamer.model.inference.forward import extend_table_to_sets
from streamer.model.inference.input_masses import Beliefs
from streamer.model.network import Network, get_ancestral_set

TableKey = tuple[str, int]
"""A node name, and the index of one of its tables."""
Message = tuple[SymbolicArray, SymbolicArray]
"""Masses or commonalities over a node's power set, and the non-conflict mass (1 - K) accumulated upstream."""


class BackwardPropagation:
    """Replaces `ForwardPropagation` if a node has a likelihood. The targets' masses are then over their power sets."""

    def __init__(
        self,
        tracer: Tracer,
        network: Network,
        targets: Collection[str],
        beliefs: Beliefs,
        likelihoods: Mapping[str, SymbolicArray],
    ) -> None:
        self._tracer, self._network = tracer, network
        self.entry_count = 0
        names = get_ancestral_set(network.belief_nodes, [*targets, *likelihoods])
        self._families = {name: focal_sets.get_power_set(len(network.belief_nodes[name].states)) for name in names}
        self._scopes = _find_table_scopes(network, names)
        self._tables: dict[str, list[TableKey]] = {name: [] for name in names}
        for table, scope in self._scopes.items():
            for variable in scope:
                self._tables[variable].append(table)
        self._message_cache: dict[tuple[TableKey, str], Message] = {}
        self._local_messages: dict[str, list[Message]] = {name: [] for name in names}
        one = tracer.to_operand(1.0)
        for name, family in self._families.items():
            if name in beliefs.masses:
                commonalities = family.compute_subset_matrix(beliefs.families[name]) @ beliefs.masses[name]
                self._local_messages[name].append((commonalities, beliefs.non_conflict_masses.get(name, one)))
            if name in likelihoods:
                self._local_messages[name].append((likelihoods[name].reduce_by_matrix(Op.PRODUCT, family.members), one))
        for name in targets:
            beliefs.families[name] = self._families[name]
            beliefs.masses[name], beliefs.non_conflict_masses[name] = self._compute_node_message(name, None)

    def _compute_node_message(self, name: str, excluded_table: TableKey | None) -> Message:
        """Combine the node's local evidence with the messages of all its tables except `excluded_table`, as masses."""
        incoming = self._local_messages[name] + [
            self._compute_table_message(table, name) for table in self._tables[name] if table != excluded_table
        ]
        family = self._families[name]
        joint = reduce(
            mul, (commonality for commonality, _ in incoming), self._tracer.to_operand(1.0).broadcast_to((len(family),))
        )
        masses, normalizer = focal_sets.normalize_masses(family.to_mass @ joint)
        return masses, reduce(mul, (non_conflict_mass for _, non_conflict_mass in incoming), normalizer)

    def _compute_table_message(self, table: TableKey, recipient: str) -> Message:
        """Compute the commonalities of `recipient` from the masses of the table's other variables."""
        if (table, recipient) not in self._message_cache:
            scope = self._scopes[table]
            incoming = {
                variable: self._compute_node_message(variable, table) for variable in scope if variable != recipient
            }
            vectors = [(variable, masses) for variable, (masses, _) in incoming.items()]
            contraction = Contraction(
                self._tracer, [(scope, self._build_commonality_table(table, recipient))], vectors, [recipient]
            )
            self.entry_count += contraction.entry_count
            self._message_cache[table, recipient] = (
                contraction.marginals[0],
                reduce(mul, (non_conflict_mass for _, non_conflict_mass in incoming.values())),
            )
        return self._message_cache[table, recipient]

    def _build_commonality_table(self, table_key: TableKey, recipient: str) -> Floats:
        name, k = table_key
        table, family = self._network.evidence[name].tables[k], self._families[name]
        parents = [self._families[parent] for parent in table.parents]
        if recipient == name:
            masses, table_family = extend_table_to_sets(table, parents)
            return masses @ family.compute_subset_matrix(table_family).T
        parent_commonalities = belief_tables.apply_generalised_bayes(
            table.rows, table.focal, family, parents, table.parents.index(recipient)
        )
        return 1 - table.reliability + table.reliability * parent_commonalities


def _find_table_scopes(network: Network, names: list[str]) -> dict[TableKey, tuple[str, ...]]:
    """Return each table's scope: its parents and its node. Raise InputError if the tables form an undirected cycle."""
    scopes, components = {}, {name: {name} for name in names}
    for name in names:
        for k, table in enumerate(network.evidence[name].tables if name in network.evidence else ()):
            scope = scopes[name, k] = (*table.parents, name)
            if len({id(components[variable]) for variable in scope}) < len(scope):
                raise InputError(
                    f"node {name}: two paths link it to the same node, and backward reasoning is exact only "
                    "without such a cycle; give evidence on inputs instead"
                )
            union = set().union(*(components[variable] for variable in scope))
            components.update(dict.fromkeys(union, union))
    return scopes
