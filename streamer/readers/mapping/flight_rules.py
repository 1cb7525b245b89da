"""Connects a flight feed's mapping to the flight monitor: `signals` go in, and the paths `flight.*` come out."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast

from streamer.engine.events import Reading
from streamer.errors import InputError, format_unknown_name
from streamer.model.schema.sources import RuleSpec, SourceSpec
from streamer.readers.feeds.flight.monitor import OUTPUT_STATES, OUTPUT_UNITS, STAGES, FlightMonitor, Outputs
from streamer.readers.feeds.flight.signals import SIGNAL_UNITS, Signals
from streamer.readers.tabular.cell_parsing import is_number
from streamer.readers.units import get_conversion_factor

SIGNAL_PREFIX = "signal:"
"""Distinguishes a signal from an input among the values of a completed mapping."""
STAGE_SIGNAL = SIGNAL_PREFIX + "stage"
_PATH_PREFIX = "flight."
FLIGHT_PATHS = frozenset(_PATH_PREFIX + name for name in [*OUTPUT_UNITS, *OUTPUT_STATES])


@cache
def create_flight_rules() -> dict[str, list[RuleSpec]]:
    """Return the rules by which each output of the monitor feeds the input of its name."""
    return {
        name: [RuleSpec.model_validate({"from": _PATH_PREFIX + name, "unit": OUTPUT_UNITS.get(name, "")})]
        for name in [*OUTPUT_STATES, *OUTPUT_UNITS]
    }


def is_flight_output(rules: Sequence[RuleSpec]) -> bool:
    """Return whether `rules` read an output of the monitor."""
    return any(not FLIGHT_PATHS.isdisjoint(rule.paths) for rule in rules)


def list_labels(rule: RuleSpec) -> list[str]:
    """Return the labels that `rule` can give. A rule that gives numbers has none."""
    if is_flight_output([rule]):
        return list(OUTPUT_STATES.get(rule.paths[0].removeprefix(_PATH_PREFIX), ()))
    return [label for label in (rule.value, *rule.map.values()) if label and not is_number(label)]


def add_signal_rules(spec: SourceSpec, feed_stage_rules: list[RuleSpec], units: Mapping[str, str]) -> SourceSpec:
    """Return `spec` with its signals among its values, if a value needs them. `units` has the unit of each value.

    The monitor's stage comes from the rules of `spec`, or from `feed_stage_rules` if those give other stages.
    """
    values = dict(spec.values)
    for name, rules in spec.values.items():
        if is_flight_output(rules):
            values[name] = [_convert_flight_rule(name, rules, units[name], has_signals=bool(spec.signals))]
        elif any(rule.derive == "share-of-highest" for rule in rules) and units[name] == "fraction":
            values[name] = [rule.model_copy(update={"unit": "fraction"}) for rule in rules]
    for name in spec.signals:
        if name not in SIGNAL_UNITS:
            raise InputError(format_unknown_name("signal", name, SIGNAL_UNITS))
    if any(map(is_flight_output, values.values())):
        labels = {label for rule in spec.stage for label in list_labels(rule)}
        stage_rules = spec.stage if labels and labels <= set(STAGES) else feed_stage_rules
        signals = {"stage": stage_rules, **spec.signals}
        values |= {SIGNAL_PREFIX + name: rules for name, rules in signals.items() if rules}
    return spec.model_copy(update={"values": values})


def _convert_flight_rule(name: str, rules: list[RuleSpec], unit: str, has_signals: bool) -> RuleSpec:
    """Validate the rules of input `name`, and return one whose `scale` converts the output to `unit`."""
    rule = rules[0]
    if not has_signals:
        raise InputError(f"{name}: {rule.paths[0]} needs the feed mavlink, dataflash or ulog")
    if len(rules) > 1 or len(rule.paths) > 1 or rule.model_fields_set - {"paths", "unit"}:
        raise InputError(f"{name}: a path `flight.*` takes no other path, rule or key; give it alone")
    output_unit = OUTPUT_UNITS.get(rule.paths[0].removeprefix(_PATH_PREFIX))
    try:
        return rule.model_copy(
            update={"scale": get_conversion_factor(output_unit, unit) if output_unit and unit else 1}
        )
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


class FlightFields:
    """Adds the monitor's outputs to one track's readings. Readings are delayed while a crash may have begun in them."""

    def __init__(self, spec: SourceSpec) -> None:
        self._monitor = FlightMonitor()
        self._bindings = [
            (name, rules[0].paths[0].removeprefix(_PATH_PREFIX), rules[0].scale)
            for name, rules in spec.values.items()
            if is_flight_output(rules)
        ]
        self._pending: list[tuple[Reading, Outputs]] = []

    def add_reading(self, reading: Reading, signals: dict[str, Any]) -> list[Reading]:
        """Add the `reading` of a period with its `signals`. Return the readings that are complete."""
        self._pending.append((reading, self._monitor.update(Signals(t=reading.t or 0.0, **signals))))
        return self._pop_readings(len(self._pending) - self._monitor.provisional_count)

    def flush(self, has_ended: bool) -> list[Reading]:
        """Return all delayed readings. `has_ended` states that no more will follow."""
        if has_ended:
            self._monitor.finish()
        return self._pop_readings(len(self._pending))

    def _pop_readings(self, count: int) -> list[Reading]:
        count = max(count, 0)
        completed, self._pending = self._pending[:count], self._pending[count:]
        for reading, outputs in completed:
            values = cast(dict[str, Any], reading.values)
            for name, output, scale in self._bindings:
                if output in outputs:
                    values[name] = outputs[output] if scale == 1 else outputs[output] * scale
        return [reading for reading, _ in completed]
