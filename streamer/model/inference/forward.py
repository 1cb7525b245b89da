"""Forward propagation in the evidence network.

A node is treated as a discrete variable whose values are its focal sets. Its tables are combined in commonality space,
where Dempster's rule is a product. Its masses are the marginal of its ancestral network, conditioned on no node being
the empty set.
"""

from collections.abc import Collection, Hashable
from functools import reduce
from operator import mul

from streamer.maths import belief_tables, focal_sets
from streamer.maths.array_types import Floats
from streamer.maths.contraction import Contraction
from streamer.maths.elimination import Axes
from streamer.maths.focal_sets import FocalSetFamily, TooLargeError
from streamer.maths.tracer import Tracer
from streamer.model.inference.input_masses import Beliefs
from streamer.model.network import BeliefTable, Network, get_ancestral_set

MAX_TOTAL_ENTRIES = 1 << 26


def extend_table_to_sets(
    table: BeliefTable, parents: list[FocalSetFamily], paper: bool = False
) -> tuple[Floats, FocalSetFamily]:
    """Extend `table` from parent states to the parents' focal sets, and apply Shafer discounting.

    Return the masses, shape (*parent_focal_set_counts, focal_set_count), and the family of their last axis. The
    extension uses the disjunctive rule, or pignistic probabilities if `paper`.
    """
    if paper:
        masses, sets = belief_tables.extend_pignistically(table.rows * table.has_row[..., None], parents), table.focal
    else:
        masses, sets = belief_tables.extend_disjunctively(table.rows, table.focal, parents)
    masses = masses.copy()
    total = masses.sum(axis=-1)
    masses *= table.reliability
    masses[..., -1] += (1 - table.reliability) * total
    return masses, sets


class ForwardPropagation:
    """Traces the operations from the inputs' masses to those of `targets`, and adds the latter to `beliefs`."""

    def __init__(self, tracer: Tracer, network: Network, targets: Collection[str], beliefs: Beliefs) -> None:
        self._tracer, self._network, self._beliefs = tracer, network, beliefs
        self.entry_count = 0
        self._is_paper_procedure = network.spec.procedure == "paper"
        self._factors: dict[str, list[tuple[Axes, Floats]]] = {}
        self._ancestor_masks = {name: 1 << k for k, name in enumerate(beliefs.families)}
        names = [name for name in get_ancestral_set(network.belief_nodes, targets) if name in network.evidence]
        required_nodes, regions = set(targets), {}
        try:
            for name in names:
                self._add_factors(name)
                self._add_entry_count(sum(table.size for _, table in self._factors[name]))
            for name in reversed(names):
                if name in required_nodes:
                    regions[name] = self._find_region(name)
                    required_nodes.update(regions[name][1])
            for name in reversed(regions):
                self._trace_node(name, *regions[name])
        except TooLargeError as error:
            raise TooLargeError(str(error), name) from None

    def _add_entry_count(self, entry_count: int) -> None:
        self.entry_count += entry_count
        if self.entry_count > MAX_TOTAL_ENTRIES:
            raise TooLargeError(f"the evidence network's tables exceed {MAX_TOTAL_ENTRIES:,} entries in total")

    def _add_factors(self, name: str) -> None:
        node, families = self._network.evidence[name], self._beliefs.families
        self._ancestor_masks[name] = reduce(
            int.__or__, (self._ancestor_masks[p] for p in node.parents), 1 << len(self._ancestor_masks)
        )
        tables = [
            extend_table_to_sets(table, [families[p] for p in table.parents], self._is_paper_procedure)
            for table in node.tables
        ]
        if len(tables) == 1:
            families[name] = tables[0][1]
            self._factors[name] = [((*node.tables[0].parents, name), tables[0][0])]
            return
        sets = focal_sets.get_family(
            len(node.states),
            focal_sets.compute_closure({s for _, table_family in tables for s in table_family.sets}, int.__and__),
        )
        families[name] = sets
        commonality: Hashable = name, "commonality"
        self._factors[name] = [((name, commonality), sets.to_mass)]
        for table, (masses, table_family) in zip(node.tables, tables, strict=True):
            belief_tables.check_table_size([*masses.shape[:-1], len(sets)])
            self._factors[name].append(
                ((*table.parents, commonality), masses @ sets.compute_subset_matrix(table_family).T)
            )

    def _find_region(self, name: str) -> tuple[list[str], list[str]]:
        """Return the nodes to contract jointly for `name`, and their frontier.

        The region grows until no two frontier nodes share an ancestor. They are then independent, so their marginals
        are sufficient.
        """
        evidence, ancestor_masks = self._network.evidence, self._ancestor_masks
        region, frontier = [name], list(evidence[name].parents)
        while not self._is_paper_procedure:
            visited_mask = shared_mask = 0
            for other in frontier:
                shared_mask |= visited_mask & ancestor_masks[other]
                visited_mask |= ancestor_masks[other]
            if not shared_mask:
                break
            latest = max(
                (other for other in frontier if ancestor_masks[other] & shared_mask), key=ancestor_masks.__getitem__
            )
            region.append(latest)
            frontier = [other for other in dict.fromkeys([*frontier, *evidence[latest].parents]) if other != latest]
        return region, frontier

    def _trace_node(self, name: str, region: list[str], frontier: list[str]) -> None:
        masses, non_conflict_masses = self._beliefs.masses, self._beliefs.non_conflict_masses
        factors = [factor for member in region for factor in self._factors[member]]
        contraction = Contraction(self._tracer, factors, [(other, masses[other]) for other in frontier], [name])
        self._add_entry_count(contraction.entry_count)
        (masses[name],) = contraction.marginals
        non_conflict_factors = [non_conflict_masses[other] for other in frontier if other in non_conflict_masses]
        multi_table_nodes = {member for member in region if len(self._network.evidence[member].tables) > 1}
        if multi_table_nodes or self._is_paper_procedure:
            # A Moebius inversion inside the region leaves rounding error, which must not be normalised as mass.
            masses[name], normalizer = focal_sets.normalize_masses(
                masses[name], 1e-13 if multi_table_nodes - {name} else 1e-300
            )
            # Under `procedure: paper`, the mass dropped by missing rows does not count as conflict.
            if not self._is_paper_procedure:
                non_conflict_factors.append(normalizer)
        if non_conflict_factors:
            non_conflict_masses[name] = reduce(mul, non_conflict_factors)
