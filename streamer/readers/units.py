"""Units of measure and their conversion factors, under the names that columns and feeds use."""

import math
import re
from collections.abc import Mapping

from streamer.errors import InputError, format_unknown_name, format_value

_FOOT, _MILE, _NAUTICAL_MILE = 0.3048, 1609.344, 1852.0

# The base unit of each quantity, then each unit's aliases and its factor to the base unit.
_FACTORS: dict[str, dict[str, float]] = {
    "m": {
        "m meter meters metre metres m_msl m_amsl m_asl": 1,
        "km": 1000,
        "cm": 0.01,
        "mm": 0.001,
        "ft feet foot ft_msl ft_amsl ft_asl": _FOOT,
        "mi mile miles": _MILE,
        "nmi nm": _NAUTICAL_MILE,
    },
    "m/s": {
        "m/s m/sec mps m_s ms-1": 1,
        "cm/s cm_s": 0.01,
        "mm/s mm_s": 0.001,
        "km/h km/hr km_h kmh kph kmph": 1 / 3.6,
        "kn kt kts knot knots": _NAUTICAL_MILE / 3600,
        "mph": _MILE / 3600,
        "ft/s ft/sec ft_s fps": _FOOT,
        "ft/min ft_min fpm ftmin": _FOOT / 60,
        "m/min m_min": 1 / 60,
    },
    "m/s2": {"m/s2 m/s² m/s^2 m_s2 mps2": 1, "g": 9.80665},
    "deg": {"deg ° degree degrees": 1, "cdeg": 0.01, "dege7": 1e-7, "rad radian radians": 180 / math.pi},
    "deg/s": {"deg/s deg_s °/s dps": 1, "deg/min deg_min": 1 / 60, "rad/s rad_s": 180 / math.pi},
    "s": {
        "s sec secs second seconds": 1,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us µs μs usec microseconds": 1e-6,
        "ns": 1e-9,
        "min minute minutes": 60,
        "h hr hour hours": 3600,
        "days": 86_400,
    },
    "hz": {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    "v": {"v volt volts": 1, "mv": 1e-3},
    "a": {"a amp amps": 1, "ca": 0.01, "ma": 1e-3},
    "kg": {"kg": 1, "lb": 0.45359237},
    "fraction": {"fraction": 1, "% pct percent": 0.01},
    "db": {"db": 1},
    "dbm": {"dbm": 1},
}
_UNITS = {
    alias: (base, size)
    for base, sizes in _FACTORS.items()
    for aliases, size in sizes.items()
    for alias in aliases.split()
}


def is_unit(text: str) -> bool:
    """Return whether `text` is a known unit, ignoring case."""
    return text.casefold() in _UNITS


def get_base_unit(unit: str) -> str | None:
    """Return the base unit of the quantity that `unit` measures, or None if `unit` is unknown."""
    return _UNITS.get(unit.casefold(), (None,))[0]


def is_convertible(unit: str, target: str) -> bool:
    """Return whether a value in `unit` can be converted to `target`.

    >>> is_convertible("ft", "m"), is_convertible("%", "m/s²")
    (True, False)
    """
    return unit.casefold() == target.casefold() or (is_unit(unit) and get_base_unit(unit) == get_base_unit(target))


def get_conversion_factor(unit: str, target: str) -> float:
    """Return the factor that converts a value in `unit` to `target`.

    >>> get_conversion_factor("ft", "m")
    0.3048
    """
    if unit.casefold() == target.casefold():
        return 1.0
    for name in (unit, target):
        if not is_unit(name):
            raise InputError(format_unknown_name("unit", name, _UNITS))
    (base, size), (target_base, target_size) = _UNITS[unit.casefold()], _UNITS[target.casefold()]
    if base != target_base:
        raise InputError(
            f"{format_value(unit)} cannot be converted to {format_value(target)}; they measure different quantities"
        )
    return size / target_size


def split_unit(name: str) -> tuple[str, str | None]:
    """Split a column `name` into its base name and its unit suffix, which is None if there is none.

    >>> split_unit("Speed (km/h)"), split_unit("vz_m_s"), split_unit("altitudeFt"), split_unit("label")
    (('Speed', 'km/h'), ('vz', 'm_s'), ('altitude', 'Ft'), ('label', None))
    """
    for boundary in re.finditer(r"[\s_.,(\[-]+(?:in[ _])?|(?<=[a-z])(?=[A-Z])", name):
        unit = name[boundary.end() :].rstrip(")] ").replace(" ", "_")
        if boundary.start() and is_unit(unit):
            return name[: boundary.start()], unit
    return name, None


def format_unknown_input(name: str, fields: Mapping[str, str]) -> str:
    """Format the error for a value `name` that is not in `fields`. Only table columns may have a unit suffix.

    >>> format_unknown_input("speed_kn", {"speed": "m/s"})
    "unknown input 'speed_kn'; send it as 'speed' in m/s, or map it under the model's `sources`"
    """
    base_name, _ = split_unit(name)
    if unit := fields.get(base_name):
        remedy = f"send it as {base_name!r} in {unit}, or map it under the model's `sources`"
        return f"unknown input {format_value(name)}; {remedy}"
    return format_unknown_name("input", name, fields)
