"""The result of one flight, and its JSON form."""

from dataclasses import asdict, dataclass, field
from typing import Any

from streamer.offline.reports.clock import format_event_time

_RESERVED_KEYS = frozenset(
    (
        "file",
        "track",
        "vehicle",
        "firmware",
        "seconds",
        "headline",
        "stages",
        "events",
        "event_counts",
        "error",
        "warnings",
        "requirements",
    )
)


def get_output_key(output: str) -> str:
    """Return the key of `output` in JSON and CSV results: its name, unless a flight has another entry of that name."""
    return f"output_{output}" if output in _RESERVED_KEYS else output


@dataclass(frozen=True)
class LimitingIndicator:
    indicator: str
    capability: str | None
    gain: float
    """The score points that it cost."""


@dataclass(frozen=True)
class Rating:
    """One output over a flight or a stage."""

    level: str | None
    """None if the output had no verdict for most of the time."""
    score: float | None
    """From 0 to 100. None without a level, and for an output whose states have no order."""
    known: float
    """The fraction of the time with a verdict."""
    capped_by: str | None = None
    """The kind of the event that caps the level."""
    limiting: list[LimitingIndicator] = field(default_factory=list)

    def __str__(self) -> str:
        return (
            "unknown"
            if self.level is None
            else self.level + ("" if self.score is None else f" ({int(self.score + 0.5)})")
        )


@dataclass(frozen=True)
class Period:
    """The evaluated time of a flight, or of one of its stages."""

    seconds: float
    ratings: dict[str, Rating]

    def to_json(self) -> dict[str, Any]:
        return {get_output_key(name): asdict(rating) for name, rating in self.ratings.items()} | {
            "seconds": self.seconds
        }


@dataclass(frozen=True)
class FlightEvent:
    t: float
    kind: str

    def __str__(self) -> str:
        return f"{self.kind} at {format_event_time(self.t)}"


@dataclass(frozen=True)
class RequirementResult:
    requirement: str
    passed: bool
    actual: str

    def __str__(self) -> str:
        return f"{self.requirement} {'holds' if self.passed else 'fails'}: it is {self.actual}"


@dataclass
class Flight:
    file: str
    track: str | None
    """None if the file has only this flight."""
    overall: Period
    stages: dict[str, Period]
    events: list[FlightEvent]
    event_counts: dict[str, int | None]
    """By kind. None if the log does not measure the event's field."""
    headline: str | None
    """The first critical event, or else why the flight has no level."""
    warnings: list[str] = field(default_factory=list)
    vehicle: str | None = None
    firmware: str | None = None
    requirements: list[RequirementResult] = field(default_factory=list)
    drawing: dict[str, Any] | None = None
    """The timeline and the path, if a report needs them."""

    @property
    def name(self) -> str:
        return self.file if self.track is None else f"{self.file}: {self.track}"

    def to_json(self) -> dict[str, Any]:
        return {
            "file": self.file,
            "headline": self.headline,
            **self.overall.to_json(),
            "track": self.track,
            "vehicle": self.vehicle,
            "firmware": self.firmware,
            "stages": {name: stage.to_json() for name, stage in self.stages.items()},
            "events": list(map(asdict, self.events)),
            "event_counts": self.event_counts,
            "requirements": list(map(asdict, self.requirements)),
            "warnings": self.warnings,
        }


@dataclass(frozen=True)
class LogError:
    """A log that cannot be read."""

    file: str
    error: str
