"""Validation of the scalar values of a site file, and the collection of its errors and warnings."""

import math
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Real

from streamer.errors import InputError, format_value

MAX_LISTED_ERRORS = 1000
MAX_NAME_LENGTH = 500
MAX_ZONES = 50_000
MAX_VERTICES = 5_000_000


class SiteLimitError(InputError):
    """The file exceeds a size limit, so parsing stops at once."""


class Diagnostics:
    """The errors, warnings and size of one site file."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.errors: list[str] = []
        self._warning_locations: dict[str, list[str]] = {}
        self._zone_count = self._vertex_count = 0

    def add_error(self, location: str, message: str) -> None:
        self.errors.append(f"{self.source}: {location}: {message}")

    def add_warning(self, location: str, message: str) -> None:
        self._warning_locations.setdefault(message, []).append(location)

    @contextmanager
    def collect_errors(self, location: str) -> Iterator[None]:
        """Record an InputError that the block raises, and continue after the block."""
        try:
            yield
        except SiteLimitError:
            raise
        except InputError as error:
            self.add_error(location, str(error))

    def count_size(self, zone_count: int = 0, vertex_count: int = 0) -> None:
        """Add to the totals. Raise SiteLimitError if one exceeds its limit."""
        self._zone_count += zone_count
        self._vertex_count += vertex_count
        if self._zone_count > MAX_ZONES or self._vertex_count > MAX_VERTICES:
            raise SiteLimitError(
                f"{self.source}: a site may have at most {MAX_ZONES:,} zones and {MAX_VERTICES:,} vertices; "
                "remove the zones that are out of the sensors' range"
            )

    def raise_errors(self) -> None:
        if self.errors:
            omitted_count = len(self.errors) - MAX_LISTED_ERRORS
            summary = [f"{self.source}: {omitted_count:,} more errors"] if omitted_count > 0 else []
            raise InputError("\n".join(self.errors[:MAX_LISTED_ERRORS] + summary))

    def format_warnings(self) -> list[str]:
        """Return one line for each distinct message, with its first location and the number of others."""
        return [
            f"{self.source}: {first}{f' and {len(others):,} more' if others else ''}: {message}"
            for message, (first, *others) in self._warning_locations.items()
        ]


def is_blank(value: object) -> bool:
    """GIS programs write an unset attribute as null or as an empty string."""
    return value is None or (isinstance(value, str) and not value.strip())


def parse_number(key: str, value: object, unit: str = "") -> float:
    """Return `value` as a finite number. A string may end in the symbol `unit`."""
    number = math.nan
    with suppress(ValueError, OverflowError):
        if isinstance(value, str):
            number = float(value.strip().removesuffix(unit))
        elif isinstance(value, Real) and not isinstance(value, bool):
            number = float(value)
    if not math.isfinite(number):
        unit_hint = f", in {unit}" if unit else ""
        raise InputError(f"{key} is {format_value(value)}; expected a number such as 120 or 7.5{unit_hint}")
    return number


def parse_name(key: str, value: object) -> str:
    """Return a string or a number as a name, with each run of whitespace replaced by one space."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{key} is {format_value(value)}; expected a string")
    name = " ".join(str(value).split())
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"{key} has {len(name):,} characters; the maximum is {MAX_NAME_LENGTH}")
    if not name.isprintable() and any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InputError(f"{key} {format_value(name)} contains a control character or an unpaired surrogate; remove it")
    return name
