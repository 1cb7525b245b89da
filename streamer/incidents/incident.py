"""The records that the incident monitor returns, and their JSON form.

A field that ends in `_t` is event time, on the clock of the track that caused the change. One that ends in `_at` is the
wall clock in Unix seconds, and is None in a replay of a file.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

JsonObject = dict[str, Any]
State = Literal["open", "closed"]
Severity = Literal["warning", "critical"]
"""`critical` from the first entry into a zone."""
Cause = Literal["rule", "duplicate_id", "left_authorized"]
"""A rule on an output held; an authorized id was at two positions at once; a track parted from an authorized one."""
UpdateKind = Literal["opened", "escalated", "updated", "closed"]


class PathPoint(NamedTuple):
    """A position of a track. It has `lat` and `lon`, or, if the readings gave those, `x` and `y`."""

    t: float
    lat: float | None
    lon: float | None
    height: float | None = None
    x: float | None = None
    y: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    id: str
    """Of the characters 0-9, a-z and `-`, so that it is safe in a topic, a URL and a file name."""
    zone: str | None
    """None if the tracks have no position, or there is no site."""
    tracks: tuple[str, ...]
    """The names of the tracks of this object. The first one opened the incident."""
    state: State
    severity: Severity
    cause: Cause
    rule: str | None = None
    """The rule that held, such as `threat>=high`, if `cause` is `rule`."""
    opened_t: float
    updated_t: float
    entered_t: float | None = None
    closed_t: float | None = None
    opened_at: float | None = None
    updated_at: float | None = None
    entered_at: float | None = None
    closed_at: float | None = None
    closest_distance: float | None = None
    """The closest approach to the zone so far, in metres; 0 after entry."""
    time_to_entry: float | None = None
    """The latest forecast, in seconds."""
    position: JsonObject | None = None
    """The latest `position`, as in a belief message."""
    paths: dict[str, tuple[PathPoint, ...]] = field(default_factory=dict)
    """By track name. A long path is decimated."""
    beliefs: JsonObject = field(default_factory=dict)
    """The latest verdict and probabilities, by output: `{"threat": {"state": "high", "probability": {...}}}`."""
    explanation: JsonObject | None = None
    """Why the incident opened. `summary` is one sentence of plain text."""

    def to_json(self) -> JsonObject:
        return {
            "id": self.id,
            "zone": self.zone,
            "tracks": list(self.tracks),
            "state": self.state,
            "severity": self.severity,
            "cause": self.cause,
            "rule": self.rule,
            "opened_t": self.opened_t,
            "updated_t": self.updated_t,
            "entered_t": self.entered_t,
            "closed_t": self.closed_t,
            "opened_at": self.opened_at,
            "updated_at": self.updated_at,
            "entered_at": self.entered_at,
            "closed_at": self.closed_at,
            "closest_distance": self.closest_distance,
            "time_to_entry": self.time_to_entry,
            "position": self.position,
            "paths": {track: list(map(_encode_point, path)) for track, path in self.paths.items()},
            "beliefs": self.beliefs,
            "explanation": self.explanation,
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Incident":
        """The inverse of `to_json`. Other keys, such as those of an acknowledgement, are ignored."""
        return cls(
            id=record["id"],
            zone=record["zone"],
            tracks=tuple(record["tracks"]),
            state=record["state"],
            severity=record["severity"],
            cause=record["cause"],
            rule=record["rule"],
            opened_t=record["opened_t"],
            updated_t=record["updated_t"],
            entered_t=record["entered_t"],
            closed_t=record["closed_t"],
            opened_at=record["opened_at"],
            updated_at=record["updated_at"],
            entered_at=record["entered_at"],
            closed_at=record["closed_at"],
            closest_distance=record["closest_distance"],
            time_to_entry=record["time_to_entry"],
            position=record["position"],
            paths={track: tuple(map(_decode_point, path)) for track, path in record["paths"].items()},
            beliefs=record["beliefs"],
            explanation=record["explanation"],
        )


@dataclass(frozen=True, slots=True)
class IncidentUpdate:
    """A change of an incident. Recomputing after a crash repeats an update with the same id and `revision`."""

    kind: UpdateKind
    revision: int
    """Counts the incident's updates, from 1."""
    incident: Incident

    def to_json(self) -> JsonObject:
        return {"kind": self.kind, "revision": self.revision, "incident": self.incident.to_json()}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "IncidentUpdate":
        return cls(record["kind"], record["revision"], Incident.from_json(record["incident"]))


@dataclass(frozen=True, slots=True)
class SensorUpdate:
    """A sensor that fell silent, or that returned."""

    kind: Literal["silent", "returned"]
    id: str
    """Identifies one period of silence: its two updates have the same id. The characters are those of `Incident.id`."""
    sensor: str
    last_received_at: float
    """The wall clock at the last message before the silence."""
    detected_at: float

    def to_json(self) -> JsonObject:
        return {
            "kind": self.kind,
            "id": self.id,
            "sensor": self.sensor,
            "last_received_at": self.last_received_at,
            "detected_at": self.detected_at,
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "SensorUpdate":
        return cls(record["kind"], record["id"], record["sensor"], record["last_received_at"], record["detected_at"])


def _encode_point(point: PathPoint) -> JsonObject:
    coordinates = {"x": point.x, "y": point.y} if point.lat is None else {"lat": point.lat, "lon": point.lon}
    return {"t": point.t, **coordinates, "height": point.height}


def _decode_point(record: Mapping[str, Any]) -> PathPoint:
    return PathPoint(
        record["t"], record.get("lat"), record.get("lon"), record["height"], record.get("x"), record.get("y")
    )
