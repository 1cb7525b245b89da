"""Parses and checks `--require` expressions."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.incidents.rules import COMPARISONS
from streamer.model.model import Model
from streamer.names import find_name
from streamer.offline.flights.rating import get_output_ranks
from streamer.offline.flights.results import Flight, RequirementResult

_EXPRESSION = re.compile(rf"([^<>=!]+)({'|'.join(COMPARISONS)})([^<>=!]+)")
_SCORE_SUFFIX = ".score"

Measure = Callable[[Flight], tuple[float | None, str]]
"""Returns a flight's value, higher for better, or None if it is unknown; and the value as text."""


@dataclass(frozen=True)
class Requirement:
    text: str
    measure: Measure
    compare: Callable[[Any, Any], bool]
    threshold: float

    def check_flight(self, flight: Flight) -> RequirementResult:
        """Check `flight`. An unknown value fails every comparison."""
        value, actual = self.measure(flight)
        return RequirementResult(self.text, value is not None and bool(self.compare(value, self.threshold)), actual)


def parse_requirement(text: str, model: Model) -> Requirement:
    """Parse a comparison of an output's level, of its score, or of the number of events of one kind."""
    try:
        if not (match := _EXPRESSION.fullmatch(text)):
            raise InputError("expected NAME>=LEVEL, NAME.score>=NUMBER or EVENT==NUMBER; quote it for the shell")
        subject, symbol, operand = (part.strip() for part in match.groups())
        measure, threshold = _resolve_subject(subject, symbol, operand, model)
    except InputError as error:
        raise InputError(f"--require {format_value(text)}: {error}") from None
    return Requirement(f"{subject}{symbol}{operand}", measure, COMPARISONS[symbol], threshold)


def _resolve_subject(subject: str, symbol: str, operand: str, model: Model) -> tuple[Measure, float]:
    output_ranks = get_output_ranks(model)
    subjects = [*model.outputs, *(name + _SCORE_SUFFIX for name in output_ranks), *model.spec.events]
    if (name := find_name(subject, dict.fromkeys(subjects))) is None:
        raise InputError(format_unknown_name("output or event", subject, subjects))
    if name in model.outputs:
        states = model.states[name]
        if name not in output_ranks and symbol not in ("=", "==", "!="):
            raise InputError(f"the states of {name} have no order; use == or !=")
        if (level := find_name(operand, states)) is None:
            hint = f", or write {name}{_SCORE_SUFFIX} for its score" if name in output_ranks else ""
            raise InputError(f"unknown level {format_value(operand)}; choose from {', '.join(states)}{hint}")
        values = {state: -rank for state, rank in zip(states, output_ranks.get(name, range(len(states))), strict=True)}

        def measure_level(flight: Flight) -> tuple[float | None, str]:
            rating = flight.overall.ratings[name]
            return None if rating.level is None else values[rating.level], str(rating)

        return measure_level, values[level]
    if not re.fullmatch(r"\d+(\.\d+)?", operand):
        raise InputError(f"expected a number after {symbol}; got {format_value(operand)}")

    def measure_number(flight: Flight) -> tuple[float | None, str]:
        value: float | None
        if name in model.spec.events:
            value = flight.event_counts[name]
        else:
            value = flight.overall.ratings[name.removesuffix(_SCORE_SUFFIX)].score
        return value, "unknown" if value is None else f"{value:g}"

    return measure_number, float(operand)
