"""Validates the `evidence` argument of `Model.infer` and converts it to arrays."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.maths.array_types import Floats
from streamer.model.field_encoding import Field, Fields, get_state_codes
from streamer.model.inference.plan import Query
from streamer.model.loader import table_rows
from streamer.model.network import Network
from streamer.model.observations import NO_FINDINGS, Findings, Observations

_SEQUENCE_TYPES = list, tuple, range
_SCALAR_TYPES = {float, int, str, type(None)}


@dataclass(slots=True)
class Evidence:
    observations: Observations
    findings: Findings
    single: bool
    """True if no value was an array, in which case results have no batch axis."""

    def overlay_on(self, base: Observations, named_columns: Iterable[int | None]) -> "Evidence":
        """Return `base`, a track's observations, with the `named_columns` replaced by this single case's values.

        A column that was named with the value None is cleared.
        """
        if not self.single:
            raise InputError("evidence: with `base`, give one case, without lists")
        cell_mask = np.isin(np.arange(base.values.shape[1]), [column for column in named_columns if column is not None])
        return Evidence(base.replace_cells(cell_mask[:, None], self.observations.values[0]), self.findings, single=True)

    def build_query(self, targets: tuple[str, ...], non_root_columns: Mapping[str, int]) -> Query:
        """Build the plan cache key. `non_root_columns` has the column of each input that observes a non-root node."""
        likelihoods, masses = self.findings.likelihoods, self.findings.masses
        if not (likelihoods or masses or non_root_columns):
            return Query(targets)
        unobserved_inputs: frozenset[str] = frozenset()
        if non_root_columns:
            absent = np.isnan(self.observations.values[0]).all(axis=1).tolist()
            unobserved_inputs = frozenset(
                name for name, column in non_root_columns.items() if absent[column] and name not in masses
            )
        return Query(
            targets,
            frozenset(likelihoods),
            frozenset((node, frozenset(node_masses)) for node, node_masses in masses.items()),
            unobserved_inputs,
        )


def parse_evidence(
    evidence: Mapping[str, Any], network: Network, fields: Fields, states: Mapping[str, tuple[str, ...]]
) -> Evidence:
    """Validate and encode `evidence`. See `Model.infer` for the accepted values."""
    if not hasattr(evidence, "items"):
        raise InputError(f'evidence maps names to values, such as {{"range": 1200}}; got {format_value(evidence)}')
    # Fast path for one case of scalar readings; it duplicates the general path below to reduce latency.
    if (
        type(evidence) is dict
        and evidence.keys() <= fields.index.keys()
        and _SCALAR_TYPES.issuperset(map(type, evidence.values()))
    ):
        row = np.array(fields.encode(evidence, []), float)
        return Evidence(Observations(row[None, : fields.observed_count, None]), NO_FINDINGS, single=True)
    readings: dict[int, Any] = {}
    likelihoods: dict[str, list[Any]] = {}
    masses: dict[str, dict[int, Any]] = {}
    lengths: dict[int, str] = {}

    def encode_value(name: str, field: Field, value: Any) -> Any:
        if type(value) is float or not (isinstance(value, _SEQUENCE_TYPES) or getattr(value, "ndim", None)):
            return field.encode(value[()] if isinstance(value, np.ndarray) else value)
        column = value if isinstance(value, _SEQUENCE_TYPES) else np.asanyarray(value)
        if getattr(column, "ndim", 1) > 1:
            raise InputError(f"{name}: expected one value or a flat array; got the shape {np.shape(column)}")
        row_errors: dict[int, str] = {}
        encoded = field.encode_column(column, row_errors)
        if row_errors:
            raise InputError(f"row {min(row_errors)}: {row_errors[min(row_errors)]}")
        lengths.setdefault(len(encoded), name)
        return encoded

    def encode_weight(name: str, value: Any) -> Any:
        number = encode_value(name, Field(name, low=0), value)
        if np.isnan(number).any():
            raise InputError(f"{name}: a mass or likelihood is missing; give a number")
        return number

    for name, value in evidence.items():
        column = fields.index.get(name)
        if column is None and name not in states and (column := fields.find_column(name)) is None:
            raise InputError(f"evidence: {format_unknown_name('input or node', name, [*fields.index, *states])}")
        if column is not None and not isinstance(value, dict):
            readings[column] = encode_value(name, fields.all[column], value)
        elif name not in states:
            raise InputError(f"{name}: it has no states, so it takes a number")
        elif not isinstance(value, dict):
            state_codes = encode_value(name, Field(name, states[name], low=1, high=0), value)
            if not np.isnan(state_codes).all():
                likelihoods[name] = [
                    (state_codes == code) | np.isnan(state_codes) for code in get_state_codes(len(states[name]))
                ]
        else:
            form, entries = _parse_finding(name, value)
            weights = {str(key): encode_weight(name, entry) for key, entry in entries.items()}
            try:
                if form == "mass":
                    masses[_resolve_mass_target(name, network)] = _index_by_set(weights, states[name])
                else:
                    likelihoods[name] = _order_by_state(weights, states[name])
            except InputError as error:
                raise InputError(f"{name}: {error}") from None

    if len(lengths) > 1:
        length_summary = " and ".join(f"{name} has {length}" for length, name in lengths.items())
        raise InputError(f"evidence: arrays must have one length, but {length_summary}")
    case_count = next(iter(lengths), 1)
    if lengths:
        values = np.empty((1, fields.observed_count, case_count))
        for column in range(fields.observed_count):
            values[0, column] = readings.get(column, np.nan)
    else:
        values = np.array([readings.get(column, np.nan) for column in range(fields.observed_count)]).reshape(1, -1, 1)
    findings = Findings(
        {
            name: _scale_likelihood(_stack_rows(entries, case_count), name in network.bayesian)
            for name, entries in likelihoods.items()
        },
        {
            name: dict(zip(sets, _normalize_masses(name, _stack_rows(list(sets.values()), case_count)), strict=True))
            for name, sets in masses.items()
        },
    )
    return Evidence(Observations(values), findings, single=not lengths)


def _parse_finding(name: str, value: dict[Any, Any]) -> tuple[str, dict[Any, Any]]:
    form, entries = next(iter(value.items())) if len(value) == 1 else (None, None)
    if form not in ("mass", "likelihood") or not isinstance(entries, dict) or not entries:
        raise InputError(
            f'{name}: expected {{"mass": {{set: number}}}} or {{"likelihood": {{state: number}}}};'
            f" got {format_value(value)}"
        )
    return form, entries


def _resolve_mass_target(name: str, network: Network) -> str:
    """Return the node whose masses are replaced: for a Bayesian root, the input that feeds it, if there is one."""
    node = network.bayesian.get(name)
    if name in network.inputs:
        return name
    if node is None or node.parents or node.source in network.evidence:
        raise InputError("masses replace those of a root; give this node a state or a likelihood")
    return node.source or name


def _index_by_set(weights: dict[str, Any], states: tuple[str, ...]) -> dict[int, Any]:
    sets = {table_rows.parse_state_set(text, states): weight for text, weight in weights.items()}
    if len(sets) < len(weights):
        raise InputError("a set is given twice")
    return sets


def _order_by_state(weights: dict[str, Any], states: tuple[str, ...]) -> list[Any]:
    by_index = {table_rows.find_state_index(state, states): weight for state, weight in weights.items()}
    if missing := [state for k, state in enumerate(states) if k not in by_index]:
        raise InputError(f"the likelihood lacks {', '.join(missing)}; give one for every state")
    return [by_index[k] for k in range(len(states))]


def _stack_rows(entries: list[Any], case_count: int) -> Floats:
    stacked = np.empty((len(entries), case_count))
    for row, entry in zip(stacked, entries, strict=True):
        row[:] = entry
    return stacked


def _scale_likelihood(values: Floats, is_scale_invariant: bool) -> Floats:
    """Scale `values` to at most 1. In the evidence network, values below 1 are plausibilities and are not scaled."""
    maximum = values.max(axis=0)
    scaled: Floats = values / np.maximum(maximum, 1e-300 if is_scale_invariant else 1.0)
    return scaled


def _normalize_masses(name: str, values: Floats) -> Floats:
    totals: Floats = values.sum(axis=0)
    if len(invalid_cases := np.flatnonzero(np.abs(totals - 1) > table_rows.SUM_TOLERANCE)):
        raise InputError(
            f"{name}: the masses sum to {totals[invalid_cases[0]]:.4g}; they must sum to 1 (put the rest on `any`)"
        )
    return values / totals
