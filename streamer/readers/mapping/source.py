"""Compiles one source's mapping for the inputs of a model, and converts records to a frame of readings."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from streamer.engine.events import Frame
from streamer.errors import InputError, format_unknown_name
from streamer.model.loader.yaml_document import Document
from streamer.model.schema.motion import FIELDS
from streamer.model.schema.sources import RuleSpec, SourceSpec
from streamer.protocol.null_position import clear_null_positions
from streamer.readers.feeds.flight.signals import SIGNAL_UNITS
from streamer.readers.mapping.flight_rules import (
    FLIGHT_PATHS,
    SIGNAL_PREFIX,
    STAGE_SIGNAL,
    add_signal_rules,
    create_flight_rules,
    is_flight_output,
    list_labels,
)
from streamer.readers.mapping.message_batch import MessageBatch
from streamer.readers.mapping.record_batch import Numbers, Records, get_by_path
from streamer.readers.mapping.record_history import RecordHistory
from streamer.readers.mapping.rules import Column, Conditions, Kind, Rule, coalesce_columns
from streamer.readers.mapping.samples import STAGE, Samples
from streamer.readers.midnight_rollover import are_times_of_day
from streamer.readers.tabular.table import RowErrors
from streamer.readers.units import is_convertible, is_unit
from streamer.shipped import CONFIGS

if TYPE_CHECKING:
    from streamer.model.model import Model


@dataclass(frozen=True)
class InputSchema:
    """The fields, states and stages that readings may contain, and the model's sources."""

    fields: Mapping[str, str] | None = None
    """The unit of each field. None accepts all of a source's fields, in the standard units."""
    text: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The valid labels of each categorical field."""
    stages: Collection[str] | None = None
    sources: list[SourceSpec] = field(default_factory=list)
    states: Mapping[str, Collection[str]] = field(default_factory=dict)
    """As `text`, but including numeric fields, which accept a state name instead of a number."""

    @classmethod
    def from_model(cls, model: Model) -> InputSchema:
        """Return the input schema of `model`."""
        inputs = model.spec.inputs
        states = {
            name: [*node.states, *(inputs[name].aliases if name in inputs else ())]
            for name, node in model.network.inputs.items()
        }
        text = {name: labels for name, labels in states.items() if not model.network.inputs[name].clouds}
        return cls(model.fields, text, model.stages, model.spec.sources, states)

    def compile_feed(self, name: str) -> Source:
        """Compile the shipped feed `name`, with the model's overrides."""
        return Source(next((spec for spec in self.sources if spec.feed == name), SourceSpec(feed=name)), self)


def list_feed_names() -> list[str]:
    """Return the sorted names of the shipped feeds."""
    return sorted(path.stem for path in (CONFIGS / "feeds").glob("*.yaml"))


@cache
def load_shipped_feed(name: str) -> SourceSpec:
    """Load the specification of the shipped feed `name`. Raise InputError if there is none."""
    if name not in list_feed_names():
        raise InputError(format_unknown_name("feed", name, list_feed_names()))
    path = CONFIGS / "feeds" / f"{name}.yaml"
    spec = SourceSpec.model_validate(Document(path.read_bytes(), path.name).data)
    return spec.model_copy(update={"values": spec.values | create_flight_rules()}) if spec.signals else spec


_DEFAULT_PATHS = {"track": ["track"], "time": ["t", "time", "timestamp"], "sensor": ["sensor"]}


def create_path_rules(*paths: str, **options: Any) -> list[RuleSpec]:
    """Return a list of one rule that reads `paths`. `options` are further RuleSpec keys."""
    return [RuleSpec.model_validate({"from": list(paths), **options})]


class Source:
    """A compiled mapping. `declared_spec` is the specification as written; `spec` includes the defaults."""

    def __init__(self, spec: SourceSpec, schema: InputSchema, *, is_stateless: bool = False) -> None:
        self.declared_spec = spec
        self.schema = schema
        self.spec = spec = _complete_spec(spec, schema)
        self._when = Conditions(spec.when) if spec.when else None
        self._track = self._compile_rules("track", spec.track, "text")
        self._time = self._compile_rules("time", spec.time, "time", "s")
        self._sensor = self._compile_rules("sensor", spec.sensor, "text")
        self._stage = self._compile_rules("stage", spec.stage, "text")
        joined_paths = {} if is_stateless else _collect_joined_paths(spec)
        self._history = RecordHistory(joined_paths, holds_conditions=bool(spec.signals)) if joined_paths else None
        self._rules_by_paths: dict[frozenset[str], dict[str, list[Rule]]] = {}
        self._values = {}
        for name, rules in spec.values.items():
            if is_flight_output(rules):
                continue
            if any(rule.derive == "changes" for rule in rules):
                is_text, unit = not any(rule.is_arithmetic for rule in rules), ""
            elif name.startswith(SIGNAL_PREFIX):
                is_text, unit = name == STAGE_SIGNAL, SIGNAL_UNITS[name.removeprefix(SIGNAL_PREFIX)]
            elif schema.fields is None:
                is_text, unit = any(map(list_labels, rules)), FIELDS.get(name) or SIGNAL_UNITS.get(name, "")
            else:
                is_text, unit = name in schema.text, schema.fields[name] or FIELDS.get(name, "")
            self._values[name] = self._compile_rules(name, rules, "text" if is_text else "number", unit)
        self._duplicates = {
            SIGNAL_PREFIX + name: name
            for name, rules in spec.signals.items()
            if rules == spec.values.get(name) and SIGNAL_UNITS[name] == (schema.fields or {}).get(name)
        }
        """For each signal that equals an input, the input's name."""
        paths = {name: [path for rule in rules for path in rule.paths] for name, rules in spec.values.items()}
        paths |= {name: [] for name, rules in spec.values.items() if any(rule.value for rule in rules)}
        self._path_prefixes = {
            name: {*field_paths, *(path.partition(".")[0] for path in field_paths)}
            for name, field_paths in paths.items()
        }

    def _compile_rules(self, name: str, rules: list[RuleSpec], kind: Kind, unit: str = "") -> list[Rule]:
        try:
            for key in ("derive", "window", "hold") if not self.spec.every else ():
                if any(getattr(rule, key) for rule in rules):
                    raise InputError(f"`{key}` needs the source's `every`")
            return [Rule(rule, kind, unit) for rule in rules]
        except InputError as error:
            raise InputError(f"{name}: {error}") from None

    @property
    def paths(self) -> set[str]:
        """Every path that the mapping reads."""
        spec = self.spec
        rules = [
            rule
            for rule_list in (spec.track, spec.time, spec.sensor, spec.stage, *spec.values.values())
            for rule in rule_list
        ]
        return {*spec.when, *(path for rule in rules for path in rule.list_paths())} - FLIGHT_PATHS

    @cached_property
    def custom_paths(self) -> set[str]:
        """The paths of the tracks, stages and values that `declared_spec` maps."""
        rules = chain(self.declared_spec.track, self.declared_spec.stage, *self.declared_spec.values.values())
        return {path for rule in rules for path in rule.paths}

    def list_incompatible_inputs(self) -> list[str]:
        """Return the inputs that share a name with a value of the feed, but have another quantity or other states."""
        feed_values = load_shipped_feed(self.spec.feed).values if self.spec.feed else {}
        mapped = self.spec.values.keys() | self.declared_spec.values.keys()
        return [name for name in self.schema.fields or () if name in feed_values and name not in mapped]

    def list_declared_paths(self) -> list[str]:
        """Return every path that the user's own rules read, in their order, except the levels of `topic`."""
        spec, topic = self.declared_spec, self.declared_spec.topic or ""
        rules = chain(spec.track, spec.time, spec.sensor, spec.stage, *spec.values.values(), *spec.signals.values())
        paths = chain(spec.when, *(rule.list_paths() for rule in rules))
        return [path for path in dict.fromkeys(paths) if path not in FLIGHT_PATHS and f"{{{path}}}" not in topic]

    def find_items(self, message: Any) -> list[Any] | None:
        """Return the list of readings inside `message`, or None if no `each` path leads to a list."""
        return next((items for path in self.spec.each if isinstance(items := get_by_path(message, path), list)), None)

    def lacks_dates(self, records: Records) -> bool:
        """Return whether the times of `records` are times of day to which the mapping adds no date."""
        undated = (records.get_cells(path) or () for rule in self.spec.time if not rule.plus for path in rule.paths)
        return are_times_of_day(chain.from_iterable(undated))

    def read_frame(
        self, records: Records, row_errors: RowErrors, default_track: str | None = None
    ) -> tuple[Frame, list[int]]:
        """Return a frame of the records that have a value or a stage, and their indices.

        Invalid records are omitted and recorded in `row_errors`. If no record names a track, all belong to
        `default_track`. A stage without a track applies to all tracks.
        """
        new_errors: RowErrors = {}
        tracks = _read_column(self._track, records, new_errors)
        times = _read_column(self._time, records, new_errors)
        sensors = _read_column(self._sensor, records, new_errors)
        if self._history:
            records = self._history.join_records(records, tracks, times)
        stages = _read_column(self._stage, records, new_errors)
        values, ages = self._read_measurements(records, times, new_errors)
        measured = coalesce_columns(list(values.values())) or [None] * records.size
        rows = [
            row
            for row, cell in enumerate(coalesce_columns([measured, stages] if stages else [measured]) or [])
            if cell is not None
        ]
        if self._when:
            matches = self._when.evaluate_rows(records)
            rows = [row for row in rows if matches[row]]
            new_errors = {row: message for row, message in new_errors.items() if matches[row]}
        tracks = tracks or [default_track] * records.size
        if None in tracks:
            for row in rows:
                if tracks[row] is None and measured[row] is not None:
                    location = records.format_location(
                        row, next(path for rule in self.spec.track for path in rule.paths or ["track"])
                    )
                    new_errors.setdefault(row, f"{location}: it is absent, so the reading has no track")
        if new_errors:
            rows = [row for row in rows if row not in new_errors]
            row_errors.update(new_errors)
        frame = Frame(tracks, times, values, [name or "" for name in sensors] if sensors else "", ages or None, stages)
        return frame if len(rows) == records.size else frame.select_rows(rows), rows

    def read_samples(self, batch: MessageBatch, row_errors: RowErrors, extra_paths: Mapping[str, str]) -> Samples:
        """Map a flight log's `batch`, one message type at a time. An invalid value is recorded in `row_errors`.

        `extra_paths` maps further paths to the names under which their values are added unchanged.
        """
        identity = Records([{"track": batch.track}])
        (track,) = _read_column(self._track, identity, {}) or [None]
        (sensor,) = _read_column(self._sensor, identity, {}) or [None]
        times = batch.times
        if self.declared_spec.time:
            mapped_times = _read_column(self._time, Records([{"time": t} for t in times.tolist()]), {})
            times = np.array(mapped_times) if mapped_times and None not in mapped_times else times
        samples = Samples((track or batch.track, sensor or ""), times)
        for records in batch.iterate_records():
            type_errors: RowErrors = {}
            matches = self._when.evaluate_rows(records) if self._when else None
            columns: dict[str, Column] = {}
            for name, rules in self._select_rules(records.paths).items():
                if column := columns.get(self._duplicates.get(name, "")) or _read_column(rules, records, type_errors):
                    columns[name] = column
            clear_null_positions(columns)
            columns |= {name: cells for path, name in extra_paths.items() if (cells := records.get_cells(path))}
            for name, column in columns.items():
                if matches:
                    column = [x if is_match else None for x, is_match in zip(column, matches, strict=True)]
                samples.add_column(name, column, records.rows)
            row_errors.update((int(records.rows[row]), message) for row, message in type_errors.items())
        return samples

    def _select_rules(self, paths: frozenset[str]) -> dict[str, list[Rule]]:
        """Return the rules that a message with `paths` triggers. A constant is triggered by its first condition."""
        if paths not in self._rules_by_paths:
            self._rules_by_paths[paths] = {
                name: selected
                for name, rules in {STAGE: self._stage, **self._values}.items()
                if (selected := [rule for rule in rules if not paths.isdisjoint(_list_trigger_paths(rule.spec))])
            }
        return self._rules_by_paths[paths]

    def _read_measurements(
        self, records: Records, times: Numbers | None, row_errors: RowErrors
    ) -> tuple[dict[str, Column], dict[str, Column]]:
        values, ages = {}, {}
        for name, rules in self._values.items():
            if self._path_prefixes[name] and not records.may_have_paths(self._path_prefixes[name]):
                continue
            rule_columns = [(rule, column) for rule in rules if (column := rule.read_values(records, row_errors))]
            if not rule_columns:
                continue
            values[name] = coalesce_columns([column for _, column in rule_columns]) or []
            if any(rule.spec.age or rule.spec.measured for rule, _ in rule_columns):
                pairs = [
                    zip(column, rule.read_ages(records, times) or [0.0] * records.size, strict=True)
                    for rule, column in rule_columns
                ]
                ages[name] = coalesce_columns([[None if x is None else age for x, age in pair] for pair in pairs]) or []
        clear_null_positions(values)
        return values, ages


def _list_trigger_paths(rule: RuleSpec) -> list[str]:
    return rule.paths or list(rule.when)[:1] or ["time"]


def _collect_joined_paths(spec: SourceSpec) -> dict[str, bool]:
    """Return the paths that the rules of `spec` may read from an earlier message, and whether each is a number."""
    paths: dict[str, bool] = {}
    for rule in chain(spec.stage, *spec.values.values()) if spec.every else ():
        operands = [*(operand.path for operand in rule.minus), *(rule.paths[1:] if rule.combine else ())]
        paths |= dict.fromkeys(operands, True)
        for path, condition in chain(rule.when.items(), rule.unless.items()) if spec.signals else ():
            paths[path] = paths.get(path, False) or condition.above is not None or condition.below is not None
    return paths


def _read_column(rules: list[Rule], records: Records, row_errors: RowErrors) -> Column | None:
    return coalesce_columns([column for rule in rules if (column := rule.read_values(records, row_errors))])


def _complete_spec(spec: SourceSpec, schema: InputSchema) -> SourceSpec:
    """Fill in `spec` from its feed's rules, or else from the default paths, restricted to `schema`."""
    fields = schema.fields
    for name in spec.values:
        if fields is not None and name not in fields:
            raise InputError(format_unknown_name("input", name, fields))
        for rule in spec.values[name] if fields is not None else ():
            if rule.unit and not (fields or {}).get(name) and name not in FIELDS:
                raise InputError(f"{name}: {rule.unit} cannot be converted, since the input has no `unit`; give it one")
            for label in filter(None, [rule.value, *rule.map.values()]) if name in schema.text else ():
                if label not in schema.text[name]:
                    raise InputError(f"{name}: {format_unknown_name('state', label, schema.text[name])}")
    for stage in _collect_stages(spec):
        if schema.stages is not None and stage not in schema.stages:
            raise InputError(format_unknown_name("stage", stage, schema.stages))
    if spec.feed:
        base = load_shipped_feed(spec.feed)
        values = {
            name: [rule for rule in rules if _is_compatible(rule, name, schema)]
            for name, rules in base.values.items()
            if fields is None or name in fields
        }
        are_stages_valid = schema.stages is None or _collect_stages(base) <= set(schema.stages)
        base = base.model_copy(update={"values": values, "stage": base.stage if are_stages_valid else []})
    else:
        default_rules: dict[str, Any] = {role: create_path_rules(*paths) for role, paths in _DEFAULT_PATHS.items()}
        base = SourceSpec().model_copy(
            update=default_rules | {"values": {name: create_path_rules(name) for name in fields or ()}}
        )
    overrides = {name: getattr(spec, name) for name in spec.model_fields_set}
    values = {name: rules for name, rules in (base.values | spec.values).items() if rules}
    completed = base.model_copy(update=overrides | {"values": values, "signals": base.signals | spec.signals})
    default_stage_rules = load_shipped_feed(spec.feed).stage if spec.feed else []
    units = {name: (fields or {}).get(name) or FIELDS.get(name, "") for name in values}
    return add_signal_rules(completed, default_stage_rules, units)


def _is_compatible(rule: RuleSpec, name: str, schema: InputSchema) -> bool:
    """Return whether a shipped feed's `rule` gives what the model's input `name` takes: its states, or its quantity."""
    if schema.fields is None:
        return True
    labels = list_labels(rule)
    if labels or name in schema.text:
        states = {state.casefold() for state in schema.text.get(name, ())}
        return bool(labels) and {label.casefold() for label in labels} <= states
    unit = schema.fields[name] or FIELDS.get(name, "")
    return not unit or (is_convertible(rule.unit, unit) if rule.unit else not is_unit(unit))


def _collect_stages(spec: SourceSpec) -> set[str]:
    return {stage for rule in spec.stage for stage in (rule.value, *rule.map.values()) if stage}
