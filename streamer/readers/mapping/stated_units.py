"""The key `units` of a message: a sender that does not know the model states the units of its values."""

from collections.abc import Mapping
from typing import Any

from streamer.model.schema.motion import FIELDS
from streamer.readers.feeds.flight.signals import SIGNAL_UNITS
from streamer.readers.mapping.source import load_shipped_feed
from streamer.readers.units import get_conversion_factor, is_convertible, is_unit


def list_feed_units(feed_name: str) -> dict[str, str]:
    """Return the units of the values that a shipped feed gives without a model, except those with a standard unit."""
    return {
        name: rules[0].unit
        for name, rules in load_shipped_feed(feed_name).values.items()
        if rules and rules[0].unit and name not in FIELDS and name not in SIGNAL_UNITS
    }


def apply_stated_units(values: dict[str, Any], units: Mapping[str, Any], fields: Mapping[str, str]) -> None:
    """Convert `values` in place from `units` to those of `fields`.

    A value of another quantity gets its unit appended to its name, so that it is reported as an unknown field.
    """
    for name in values.keys() & units.keys():
        unit, target = units[name], fields.get(name)
        if not (target and isinstance(unit, str) and unit != target and is_unit(unit)):
            continue
        if not is_convertible(unit, target):
            values[f"{name} ({unit})"] = values.pop(name)
            continue
        factor, value = get_conversion_factor(unit, target), values[name]
        cells = [
            cell * factor if type(cell) in (int, float) else cell
            for cell in (value if type(value) is list else [value])
        ]
        values[name] = cells if type(value) is list else cells[0]
