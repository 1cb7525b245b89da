"""A validated model: its nodes, with names resolved and tables as arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from streamer.maths.array_types import Bools, Floats
from streamer.maths.clouds import Cloud
from streamer.maths.focal_sets import FocalSetFamily
from streamer.model.schema.model import BayesianNodeSpec, ModelSpec


@dataclass(frozen=True, eq=False)
class Input:
    """A root of the evidence network. Without clouds it is categorical."""

    states: tuple[str, ...]
    clouds: tuple[Cloud, ...]
    period: float | None
    masses: str
    fusion: str
    parents: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class BeliefTable:
    parents: tuple[str, ...]
    focal: FocalSetFamily
    rows: Floats
    """Shape (*parent_state_counts, focal_set_count). A parent configuration without a row has m(Ω) = 1."""
    has_row: Bools
    reliability: float


@dataclass(frozen=True, eq=False)
class EvidenceNode:
    states: tuple[str, ...]
    tables: tuple[BeliefTable, ...]

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(parent for table in self.tables for parent in table.parents))


@dataclass(frozen=True, eq=False)
class BayesianNode:
    states: tuple[str, ...]
    parents: tuple[str, ...]
    table: Floats | None
    """Shape (*parent_state_counts, state_count), or None if each stage generates it from weights."""
    source: str | None
    """The input or evidence node that observes it."""
    spec: BayesianNodeSpec

    @property
    def ranks(self) -> Floats:
        """Each state's distance from the best state, shape (state_count,)."""
        ranks = np.arange(len(self.states), dtype=float)
        return ranks[::-1] if self.spec.best == self.states[-1] else ranks


@dataclass(frozen=True, eq=False)
class Network:
    """The nodes in topological order. A Bayesian node may have the same name as the input that observes it."""

    spec: ModelSpec
    inputs: dict[str, Input] = field(default_factory=dict)
    evidence: dict[str, EvidenceNode] = field(default_factory=dict)
    bayesian: dict[str, BayesianNode] = field(default_factory=dict)

    @property
    def belief_nodes(self) -> dict[str, Input | EvidenceNode]:
        return {**self.inputs, **self.evidence}


def get_ancestral_set(nodes: Mapping[str, Input | EvidenceNode | BayesianNode], names: Iterable[str]) -> list[str]:
    """Return `names` and their ancestors, in topological order."""
    ancestral_set = set(names)
    for name in reversed(list(nodes)):
        if name in ancestral_set:
            ancestral_set.update(nodes[name].parents)
    return [name for name in nodes if name in ancestral_set]
