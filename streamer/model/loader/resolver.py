"""Resolves a validated model spec to a network, and records every error in the document."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

import numpy as np

from streamer.errors import InputError, ModelError, format_unknown_name, format_value
from streamer.maths.array_types import Floats
from streamer.maths.belief_tables import check_table_size
from streamer.maths.clouds import Cloud
from streamer.maths.focal_sets import MAX_SETS, Masses, TooLargeError, compute_consonant_masses, get_family
from streamer.maths.vote_masses import compute_vote_masses
from streamer.model.loader import table_rows
from streamer.model.loader.yaml_document import Document, KeyPath
from streamer.model.network import BayesianNode, BeliefTable, EvidenceNode, Input, Network
from streamer.model.schema.model import BayesianNodeSpec, BeliefTableSpec, InputSpec, ModelSpec

MAX_NODES = 5000
MAX_STAGES = 64
MAX_CLOUDS = 32
MAX_TOTAL_ENTRIES = 1 << 25


def resolve_network(spec: ModelSpec, document: Document, invalid_names: set[str]) -> Network:
    """Build the network of `spec`, or raise a ModelError that lists every error.

    `invalid_names` are entries whose errors are already recorded; references to them are not reported again.
    """
    if len(spec.inputs) + len(spec.evidence) + len(spec.bayesian) > MAX_NODES or len(spec.stages) > MAX_STAGES:
        raise ModelError(f"{document.source}: a model may have {MAX_NODES:,} inputs and nodes, and {MAX_STAGES} stages")
    network = _Resolver(spec, document, invalid_names).network
    document.raise_errors()
    return network


class _Resolver:
    def __init__(self, spec: ModelSpec, document: Document, invalid_names: set[str]) -> None:
        self.network = Network(spec)
        self._spec, self._document, self._invalid_names = spec, document, invalid_names
        self._entry_count = 0
        self._belief_states = {name: tuple(i.clouds or i.states or ()) for name, i in spec.inputs.items()}
        self._belief_states |= {name: tuple(node.states) for name, node in spec.evidence.items()}
        self._bayesian_states = {
            name: tuple(node.states or self._belief_states.get(node.fed_by or name, ()))
            for name, node in spec.bayesian.items()
        }
        for name, input_spec in spec.inputs.items():
            self._resolve_input(name, input_spec)
        parents = {name: [p for table in node.tables for p in table.parents] for name, node in spec.evidence.items()}
        for name in self._sort_topologically("evidence", parents):
            self._resolve_evidence_node(name)
        parents = {name: [*(node.weights or node.parents or ())] for name, node in spec.bayesian.items()}
        for name in self._sort_topologically("bayesian", parents):
            self._resolve_bayesian_node(name, spec.bayesian[name], parents[name])
        self._check_references()
        self._check_events()

    @contextmanager
    def _record_errors_at(self, *path: str | int, prefix: str = "") -> Iterator[None]:
        """Record an error raised in the `with` block at the key `path`, and continue."""
        try:
            yield
        except (InputError, TooLargeError) as error:
            self._document.add_error(path, f"{prefix}{error}")

    def _check_names_exist(
        self, kind: str, names: Collection[str], known_names: Collection[str], *path: str | int
    ) -> bool:
        for name in names:
            if name not in known_names and name not in self._invalid_names:
                self._document.add_error((*path, name), format_unknown_name(kind, name, known_names))
        return all(name in known_names for name in names)

    def _sort_topologically(self, section: str, parents: Mapping[str, list[str]]) -> list[str]:
        try:
            TopologicalSorter(parents).prepare()
        except CycleError as error:
            cycle = error.args[1]
            self._document.add_error(
                (section, cycle[0]), f"it is its own ancestor ({' -> '.join(cycle)}); remove an edge"
            )
            return list(parents)
        # Unlike TopologicalSorter's order, this one preserves the file's order wherever parents already come first.
        order: dict[str, None] = {}
        stack = list(reversed(list(parents)))
        while stack:
            pending_parents = [parent for parent in parents[stack[-1]] if parent in parents and parent not in order]
            if pending_parents:
                stack += reversed(pending_parents)
            else:
                order[stack.pop()] = None
        return list(order)

    def _check_states(self, states: Sequence[str], *path: str | int) -> None:
        with self._record_errors_at(*path):
            if not 2 <= len(states) < MAX_SETS:
                raise ModelError(f"it needs from 2 to {MAX_SETS - 1} states, and has {len(states)}")
            if len(set(states)) < len(states):
                raise ModelError(f"the state {format_value(max(states, key=states.count))} is listed twice")
            if invalid_states := [state for state in states if "|" in state or state != state.strip()]:
                raise ModelError(f"the state {format_value(invalid_states[0])} has a '|' or an outer space; rename it")

    def _reserve_entries(self, shape: Sequence[int], copy_count: int = 1) -> None:
        check_table_size(shape)
        self._entry_count += copy_count * math.prod(shape)
        if self._entry_count > MAX_TOTAL_ENTRIES:
            raise ModelError(f"the model's tables pass {MAX_TOTAL_ENTRIES:,} entries in total")

    def _resolve_input(self, name: str, spec: InputSpec) -> None:
        states = self._belief_states[name]
        if spec.min is not None and spec.max is not None and spec.min > spec.max:
            self._document.add_error(("inputs", name, "min"), f"min ({spec.min:g}) is above max ({spec.max:g})")
        if not states and not spec.grades:
            return
        self._check_states(states, "inputs", name)
        self._check_names_exist("state", list(spec.aliases.values()), states, "inputs", name, "aliases")
        if spec.default is not None:
            self._check_names_exist("state", [spec.default], states, "inputs", name, "default")
        motion = self._spec.motion
        is_shared = motion and name in motion.list_derived_inputs() and name not in motion.get_field_units()
        fusion = spec.fusion or ("newest" if is_shared else self._spec.fusion)
        with self._record_errors_at("inputs", name):
            self.network.inputs[name] = Input(
                states, _build_clouds(spec), spec.period, spec.masses or self._spec.masses, fusion
            )

    def _get_parent_states(
        self, parents: Sequence[str], states: Mapping[str, tuple[str, ...]], *path: str | int
    ) -> dict[str, tuple[str, ...]] | None:
        if len(set(parents)) < len(parents):
            self._document.add_error(path, f"a parent is listed twice: {max(parents, key=parents.count)}")
            return None
        other_network_parents = [
            p for p in parents if p not in states and (p in self._belief_states or p in self._spec.bayesian)
        ]
        for parent in other_network_parents:
            self._document.add_error(
                path, f"the parent {parent} is of the other network; only a Bayesian root's `fed_by` joins the two"
            )
        if (
            not self._check_names_exist("parent", [p for p in parents if p not in other_network_parents], states, *path)
            or other_network_parents
        ):
            return None
        for parent in parents:
            if not states[parent] and states is self._belief_states:
                self._document.add_error(path, f"the parent {parent} has no states; give it clouds, grades or states")
        return {parent: states[parent] for parent in parents} if all(states[p] for p in parents) else None

    def _resolve_evidence_node(self, name: str) -> None:
        spec = self._spec.evidence[name]
        if name in self._spec.inputs or name in self._spec.bayesian:
            self._document.add_error(("evidence", name), "an input or a Bayesian node has the same name; rename one")
        self._check_states(spec.states, "evidence", name, "states")
        tables = []
        for k, table in enumerate(spec.tables):
            path = "evidence", name, "tables", k
            if parents := self._get_parent_states(table.parents, self._belief_states, *path, "parents"):
                with self._record_errors_at(*path):
                    tables.append(self._build_belief_table(table, parents, spec.states, path))
        self.network.evidence[name] = EvidenceNode(tuple(spec.states), tuple(tables))

    def _build_belief_table(
        self, spec: BeliefTableSpec, parents: dict[str, tuple[str, ...]], states: list[str], path: KeyPath
    ) -> BeliefTable:
        shape = [len(parent) for parent in parents.values()]
        check_table_size(shape)
        has_row = np.zeros(shape, dtype=bool)
        parsed_rows = []
        for form in ("rows", "votes", "plausibility"):
            for key, row in getattr(spec, form).items():
                with self._record_errors_at(*path, form, key, prefix=f"row '{key}': "):
                    cases = table_rows.assign_row_cases(key, parents, has_row)
                    parsed_rows.append(
                        (
                            cases,
                            table_rows.parse_masses(row, states)
                            if form == "rows"
                            else _convert_row_to_masses(form, row, states),
                        )
                    )
        focal = get_family(len(states), {mask for _, masses in parsed_rows for mask in masses})
        self._reserve_entries([*shape, len(focal)])
        table = np.zeros([*shape, len(focal)])
        table[..., -1] = 1
        for cases, masses in parsed_rows:
            table[cases] = focal.to_vector(masses)
        if not has_row.all():
            effect = "dropped" if self._spec.procedure == "paper" else "ignorance"
            self._document.warn(path, f"{table_rows.describe_missing_rows(parents, has_row)}; they are {effect}")
        return BeliefTable(tuple(parents), focal, table, has_row, spec.reliability)

    def _resolve_bayesian_node(self, name: str, spec: BayesianNodeSpec, parents: list[str]) -> None:
        path = "bayesian", name
        states, source = self._bayesian_states[name], spec.fed_by or name
        if spec.fed_by and not self._check_names_exist("input or node", [source], self._belief_states, *path, "fed_by"):
            return
        if not states and source in self._invalid_names:
            return
        self._check_states(states, *path)
        is_observed = source in self._belief_states
        with self._record_errors_at(*path):
            if is_observed and self._belief_states[source] != states:
                raise ModelError(f"its states must be those of {source}, which feeds it, in the same order")
            if spec.best not in (None, *states[:1], *states[-1:]):
                raise ModelError(f"`best` must be its first or last state, not {format_value(spec.best)}")
            forms = bool(spec.prior), bool(spec.weights), bool(spec.parents), bool(spec.rows)
            if forms not in ((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 1)):
                raise ModelError("give one of: `prior`; `weights`; `parents` with `rows`")
        parent_states = self._get_parent_states(
            parents, self._bayesian_states, *path, "weights" if spec.weights else "parents"
        )
        table = None
        if spec.prior and states:
            with self._record_errors_at(*path, "prior"):
                table = table_rows.normalize_distribution(
                    table_rows.parse_state_vector(spec.prior, states), "the prior"
                )
        elif spec.weights and parent_states:
            self._check_weights(spec.weights, [*map(len, parent_states.values()), len(states)], path)
        elif spec.rows and parent_states:
            with self._record_errors_at(*path, "rows"):
                table = self._build_probability_table(spec, parent_states, states, (*path, "rows"))
        self.network.bayesian[name] = BayesianNode(states, tuple(parents), table, source if is_observed else None, spec)

    def _check_weights(self, weights: Mapping[str, float | str], shape: list[int], path: KeyPath) -> None:
        with self._record_errors_at(*path, "weights"):
            self._reserve_entries(shape, len(self._spec.stages) or 1)
            if not any(weights.values()):
                raise ModelError("all its weights are 0")
            for parent, weight in weights.items():
                if weight == "sum" and not self._spec.bayesian[parent].weights:
                    raise ModelError(f"{parent} has no weights to sum; give it a number")

    def _build_probability_table(
        self, spec: BayesianNodeSpec, parents: dict[str, tuple[str, ...]], states: tuple[str, ...], path: KeyPath
    ) -> Floats:
        shape = [len(parent) for parent in parents.values()]
        self._reserve_entries([*shape, len(states)])
        table = np.zeros([*shape, len(states)])
        if isinstance(spec.rows, list):
            if len(spec.rows) != math.prod(shape):
                raise ModelError(
                    f"{len(spec.rows)} rows for {math.prod(shape)} cases of the parents; give one for each"
                )
            for k, listed_row in enumerate(spec.rows):
                with self._record_errors_at(*path, k, prefix=f"row {k + 1}: "):
                    table.reshape(-1, len(states))[k] = table_rows.normalize_distribution(
                        table_rows.parse_state_vector(listed_row, states), "it"
                    )
            return table
        has_row = np.zeros(shape, dtype=bool)
        initial_error_count = len(self._document.errors)
        for key, row in (spec.rows or {}).items():
            with self._record_errors_at(*path, key, prefix=f"row '{key}': "):
                table[table_rows.assign_row_cases(key, parents, has_row)] = table_rows.normalize_distribution(
                    table_rows.parse_state_vector(row, states), "it"
                )
        if not has_row.all() and initial_error_count == len(self._document.errors):
            raise ModelError(f"{table_rows.describe_missing_rows(parents, has_row)}; a Bayesian table must be complete")
        return table

    def _check_references(self) -> None:
        spec = self._spec
        nodes = [name for name, states in (self._belief_states | self._bayesian_states).items() if states]
        self._check_names_exist("output", list(spec.outputs), [*nodes, *spec.bayesian], "outputs")
        roots = [name for name, node in spec.bayesian.items() if not (node.weights or node.parents)]
        weighted = {parent for node in spec.bayesian.values() for parent in node.weights or ()}
        for name, stage in spec.stages.items():
            self._check_names_exist("indicator", stage.indicators or (), roots, "stages", name, "indicators")
            self._check_names_exist("weighted node", stage.weights, sorted(weighted), "stages", name, "weights")
        ageings = [(("inputs", name, "ageing"), input_spec.ageing) for name, input_spec in spec.inputs.items()]
        for path, ageing in [(("ageing",), spec.ageing), *ageings]:
            if ageing and ageing.fresh > ageing.stale:
                self._document.add_error(path, f"fresh ({ageing.fresh:g} s) is later than stale ({ageing.stale:g} s)")
        if spec.motion:
            self._check_names_exist("input", spec.motion.features, spec.inputs, "motion", "features")
            self._check_names_exist("input", spec.motion.tracked, spec.inputs, "motion", "tracked")
            quantities = list(spec.motion.tracked.values())
            for name, quantity in spec.motion.tracked.items():
                if quantities.count(quantity) > 1 or name in spec.motion.features:
                    message = f"input {name} or quantity {quantity} is listed twice under `motion`; list each once"
                    self._document.add_error(("motion", "tracked", name), message)

    def _check_events(self) -> None:
        spec = self._spec
        inputs = [name for name in spec.inputs if self._belief_states[name]]
        graded_outputs = [name for name, node in spec.bayesian.items() if name in spec.outputs and node.is_graded]
        for kind, event in spec.events.items():
            path = "events", kind
            if self._check_names_exist("input with states", [event.field], inputs, *path, "field"):
                self._check_names_exist("state", event.to, self._belief_states[event.field], *path, "to")
            if self._check_names_exist("graded output", event.caps, graded_outputs, *path, "caps"):
                for output, level in event.caps.items():
                    self._check_names_exist("level", [level], self._bayesian_states[output], *path, "caps", output)


def _convert_row_to_masses(form: str, row: Sequence[float] | Mapping[str, float], states: Sequence[str]) -> Masses:
    values = table_rows.parse_state_vector(row, states)
    if form == "votes":
        if not values.any():
            raise ModelError("it has no votes")
        return compute_vote_masses(values.tolist())
    if values.max() > 1:
        raise ModelError(f"a plausibility is at most 1; got {values.max():g}")
    return compute_consonant_masses(values)


def _build_clouds(spec: InputSpec) -> tuple[Cloud, ...]:
    if spec.clouds and (spec.states or spec.grades):
        raise ModelError("give either `clouds`, or `states` with or without `grades`")
    clouds = []
    for state, cloud in (spec.clouds or {}).items():
        low, high = cloud.ex if isinstance(cloud.ex, tuple) else (cloud.ex, cloud.ex)
        if spec.period and high < low:
            high += spec.period
        if high < low:
            raise ModelError(f"cloud {state}: write the span of `ex` from low to high")
        low, high = -math.inf if cloud.open == "below" else low, math.inf if cloud.open == "above" else high
        clouds.append(Cloud(low, high, cloud.en, cloud.he))
    if grades := spec.grades:
        cut_differences = np.diff(grades.cuts)
        if len(grades.cuts) != len(spec.states or ()) - 1 or not (
            (cut_differences > 0).all() or (cut_differences < 0).all()
        ):
            raise ModelError("`grades` needs `states`, and between each two of them a cut, all rising or all falling")
        first_edge = math.inf if len(cut_differences) and cut_differences[0] < 0 else -math.inf
        edges = [first_edge, *grades.cuts, -first_edge]
        clouds = [
            Cloud(min(edges[k : k + 2]), max(edges[k : k + 2]), grades.en, grades.he) for k in range(len(edges) - 1)
        ]
    if len(clouds) > MAX_CLOUDS:
        raise ModelError(f"an input may have {MAX_CLOUDS} clouds; it has {len(clouds)}")
    if spec.period and any(math.isinf(cloud.high - cloud.low) for cloud in clouds):
        raise ModelError("a circular input has no ends; use clouds that are not open")
    if any(cloud.he > cloud.en for cloud in clouds):
        raise ModelError("a cloud's `he` is above its `en`; keep it under a third of `en`")
    if any(not 1e-30 < cloud.en < 1e30 for cloud in clouds):
        raise ModelError("a cloud's `en` must lie between 1e-30 and 1e30; change the unit")
    return tuple(clouds)
