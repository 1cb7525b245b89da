"""Converts readings to mass functions, for all inputs of a model at once."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamer.maths import focal_sets
from streamer.maths.array_types import Floats
from streamer.maths.clouds import MIN_MEMBERSHIP, Cloud, MembershipEvaluator, compute_memberships, find_breakpoints
from streamer.maths.focal_sets import FocalSetFamily
from streamer.maths.fusion import combine_masses
from streamer.maths.interpreter import Op
from streamer.maths.tracer import SymbolicArray, Tracer
from streamer.model.field_encoding import STATE_CODE_UNIT, encode_state
from streamer.model.network import Input, Network
from streamer.model.observations import Observations

_PLAUSIBILITY_SCALE = 2.0**40
"""Plausibilities are rounded to multiples of its inverse, so that the Moebius inversion is exact, zeros included."""
_PLACEHOLDER_CLOUD = Cloud(0, 0, 1)
"""The placeholder for a state of a categorical input, whose readings are all state codes."""


@dataclass(slots=True)
class Beliefs:
    """By node: its focal sets, their masses and, where conflict is possible at or above it, 1 - K."""

    families: dict[str, FocalSetFamily] = field(default_factory=dict)
    masses: dict[str, SymbolicArray] = field(default_factory=dict)
    non_conflict_masses: dict[str, SymbolicArray] = field(default_factory=dict)


@lru_cache(maxsize=4096)
def _find_cloud_sets(clouds: tuple[Cloud, ...], period: float | None) -> frozenset[int]:
    """Return the focal sets to which any reading can assign mass: mostly runs of adjacent clouds."""
    if len(clouds) <= 3:
        return frozenset(range(1, 1 << len(clouds)))
    values = find_breakpoints(clouds, period)
    return frozenset(
        focal_sets.find_consonant_sets(compute_memberships(clouds, (values[1:] + values[:-1]) / 2, period))
    )


def build_input_family(node: Input, extra: Collection[int] = ()) -> FocalSetFamily:
    """Return the focal sets of an input, including the bit masks in `extra`, closed under intersection."""
    state_count = len(node.states)
    if node.fusion == "dubois-prade" or (node.clouds and node.masses == "normalised"):
        return focal_sets.get_power_set(state_count)
    cloud_sets = _find_cloud_sets(node.clouds, node.period) if node.clouds else ()
    return focal_sets.get_family(
        state_count,
        focal_sets.compute_closure([*cloud_sets, *extra, *focal_sets.list_singletons(state_count)], int.__and__),
    )


def _trace_masses(
    family: FocalSetFamily, degrees: SymbolicArray, effective_reliability: SymbolicArray, normalised: bool
) -> tuple[SymbolicArray, SymbolicArray]:
    """Convert `degrees`, memberships of shape (state_count, input_count), to masses (focal_set_count, input_count).

    Also return, per input, 1 if the reading lies within some cloud and otherwise 0.
    """
    max_degree = degrees.reduce_by_matrix(Op.REDUCE_MAX, np.ones(family.state_count))
    in_cloud = max_degree.apply_elementwise(Op.GREATER_EQUAL, MIN_MEMBERSHIP)
    if normalised:
        # A set's mass is proportional to the minimum membership of its states (Eq 20-22).
        masses, _ = focal_sets.normalize_masses(degrees.reduce_by_matrix(Op.REDUCE_MIN, family.members))
        return focal_sets.discount_masses(masses, in_cloud * effective_reliability), in_cloud
    # pl(s) = 1 - r (max(degrees) - degrees[s]), and the commonality of a set is the minimum pl of its states.
    plausibility = (1 - effective_reliability * (max_degree - degrees)).apply_elementwise(Op.ROUND, _PLAUSIBILITY_SCALE)
    return family.to_mass @ plausibility.reduce_by_matrix(Op.REDUCE_MIN, family.members), in_cloud


def _build_default_transfer(family: FocalSetFamily, state_index: int) -> Floats:
    """Return the matrix, (sets, sets), that moves the mass of the whole frame to one state."""
    transfer = np.eye(len(family))
    transfer[:, -1] = family.to_vector({1 << state_index: 1.0})
    return transfer


class _InputGroup(NamedTuple):
    """Inputs with the same focal sets and rules, and their rows in the workspace."""

    fusion: str
    family: FocalSetFamily
    masses: slice
    effective_reliability: slice
    non_conflict_mass: slice


class InputMasses:
    """Traces the masses of the inputs that one plan needs. `mass_overrides` replaces readings, by input and set.

    The first `step_count` instructions convert one sensor's readings to masses. With several sensors, each runs them in
    its own workspace, and the results are fused into the first workspace.
    """

    def __init__(
        self,
        tracer: Tracer,
        network: Network,
        names: Collection[str],
        mass_overrides: Mapping[str, Mapping[int, SymbolicArray]],
    ) -> None:
        self.beliefs = beliefs = Beliefs(
            {
                input_name: build_input_family(network.inputs[input_name], mass_overrides.get(input_name, ()))
                for input_name in names
            }
        )
        input_groups: dict[tuple[FocalSetFamily, str, bool], list[str]] = {}
        for name in names:
            node = network.inputs[name]
            # Under `newest` only one sensor remains at this point, so the rule has no effect.
            fusion = "dempster" if node.fusion == "newest" else node.fusion
            normalised = bool(node.clouds) and node.masses == "normalised"
            input_groups.setdefault((beliefs.families[name], fusion, normalised), []).append(name)
        self.names = [name for group in input_groups.values() for name in group]
        columns = {name: k for k, name in enumerate(network.inputs)}
        values, all_reliabilities, freshness = (tracer.create_pinned(len(columns)) for _ in range(3))
        column_selectors = [{columns[name]: 1.0} for name in self.names]
        effective_reliability = all_reliabilities.reduce_by_sparse_rows(Op.WEIGHTED_SUM, column_selectors).pin_rows()
        non_conflict_mass, in_cloud = (
            tracer.create_constant(np.ones(len(names))).pin_rows(),
            tracer.create_pinned(len(names)),
        )
        degrees = tracer.create_pinned(sum(beliefs.families[name].state_count for name in names))

        clouds: list[tuple[Cloud, int, float | None, float]] = []
        self._groups: list[_InputGroup] = []
        for (family, fusion, normalised), group in input_groups.items():
            group_slice, start = slice(len(beliefs.masses), len(beliefs.masses) + len(group)), len(clouds)
            clouds += _list_clouds([(network.inputs[name], columns[name]) for name in group])
            group_degrees = degrees[start : len(clouds)].reshape(family.state_count, len(group))
            masses, in_cloud[group_slice] = _trace_masses(
                family, group_degrees, effective_reliability[group_slice], normalised
            )
            self._groups.append(
                _InputGroup(
                    fusion,
                    family,
                    masses.pin_rows().rows,
                    effective_reliability[group_slice].rows,
                    non_conflict_mass[group_slice].rows,
                )
            )
            for k, name in enumerate(group):
                beliefs.masses[name], beliefs.non_conflict_masses[name] = (
                    masses.get_column(k),
                    non_conflict_mass[group_slice.start + k],
                )
        self.step_count = len(tracer)
        self._clouds = MembershipEvaluator(clouds, STATE_CODE_UNIT)
        self._value_rows, self._reliability_rows, self._freshness_rows = (
            values.rows,
            all_reliabilities.rows,
            freshness.rows,
        )
        self._degree_rows, self._in_cloud_rows = degrees.rows, in_cloud.rows

        self.input_coverage = in_cloud * freshness.reduce_by_sparse_rows(Op.WEIGHTED_SUM, column_selectors)
        """Per input, in the order of `names`: the reading's freshness if it lies within some cloud, otherwise 0."""
        for k, name in enumerate(self.names):
            if name in mass_overrides:
                beliefs.masses[name] = tracer.concatenate(
                    [mass_overrides[name].get(s, 0.0) for s in beliefs.families[name].sets]
                )
                self.input_coverage[k] = 1 - beliefs.masses[name][-1]
                del beliefs.non_conflict_masses[name]
            elif (default := network.spec.inputs[name].default) is not None:
                state_index = network.inputs[name].states.index(default)
                beliefs.masses[name] = (
                    _build_default_transfer(beliefs.families[name], state_index) @ beliefs.masses[name]
                )

    def load(self, workspace: Floats, observations: Observations, sensor: int, cases: slice) -> None:
        """Write one sensor's readings of `cases`, and their memberships, into `workspace`."""
        values = workspace[self._value_rows]
        values[:] = observations.values[sensor, :, cases]
        workspace[self._reliability_rows] = (
            1 if observations.effective_reliability is None else observations.effective_reliability[sensor, :, cases]
        )
        workspace[self._freshness_rows] = 1 if observations.freshness is None else observations.freshness[:, cases]
        self._clouds.fill_memberships(workspace[self._degree_rows], values)

    def fuse(self, workspace: Floats) -> None:
        """Fuse the sensors' workspaces, shape (sensor_count, row_count, case_count), into the first."""
        workspace[0, self._in_cloud_rows] = np.maximum.reduce(workspace[:, self._in_cloud_rows])
        for rule, family, masses, effective_reliability, non_conflict_mass in self._groups:
            sensor_masses = workspace[:, masses].reshape(len(workspace), len(family), -1, workspace.shape[2])
            combine_masses(
                rule, family, sensor_masses, workspace[:, effective_reliability], workspace[0, non_conflict_mass]
            )


def _list_clouds(inputs: Sequence[tuple[Input, int]]) -> list[tuple[Cloud, int, float | None, float]]:
    """List the clouds of `inputs`, which have equal state counts, in state-major order."""
    return [
        (node.clouds[state] if node.clouds else _PLACEHOLDER_CLOUD, column, node.period, encode_state(state))
        for state in range(len(inputs[0][0].states))
        for node, column in inputs
    ]
