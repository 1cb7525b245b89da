"""The state of one open incident, from which its updates are made."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from streamer.engine.event_validation import compute_stable_hash
from streamer.incidents.incident import Cause, Incident, IncidentUpdate, JsonObject, PathPoint, UpdateKind

MAX_PATH_POINTS = 200
MAX_TRACKS = 32
"""Beyond this, the oldest track other than the first is dropped from an incident."""
UPDATE_INTERVAL_SECONDS = 10.0
_MAX_CLOCK_ERROR_SECONDS = 6.0
_MAX_CLOSING_DELAY_SECONDS = 3.0
_MIN_CLOCK_STEP_SECONDS = 600.0
_APPROACH_METRES, _MAX_APPROACH_SECONDS = 30.0, 120.0
"""For this long after the last trigger, each such gain on a zone restarts the quiet time."""


class Sample(NamedTuple):
    """One row. `position`, `zone` and the beliefs are as in a belief message."""

    track: str
    t: float
    received: float
    observed_at: float
    """`received`, less the time for which the reading was queued, as during an outage."""
    position: JsonObject | None
    zone: JsonObject | None
    get_beliefs: Callable[[], JsonObject]
    """Few rows' beliefs are ever read, and building them is the largest cost of a row."""

    def subtract_backlog(self, now: float | None) -> float | None:
        """Return the wall-clock time `now` as it would be if the reading had not been queued."""
        return None if now is None else now - (self.received - self.observed_at)

    def encode(self) -> list[Any]:
        return [*self[:-1], self.get_beliefs()]


def decode_sample(stored: list[Any]) -> Sample:
    return Sample._make([*stored[:-1], stored[-1].copy])


class Trigger(NamedTuple):
    """A reason to open an incident, or to keep it open."""

    cause: Cause
    rule: str | None
    summary: str


@dataclass(slots=True)
class _Member:
    t: float
    clock_offset: float
    """The track's clock less the incident's, which is that of its first track."""
    path: list[PathPoint] = field(default_factory=list)
    path_interval: float = 0.5

    def extend_path(self, position: JsonObject) -> None:
        """The last point is always the latest. When the path is full, every second point is dropped."""
        path = self.path
        if path and path[-1].t == position["t"]:
            return
        if len(path) > 1 and 0 <= path[-1].t - path[-2].t < self.path_interval:
            path.pop()
        if len(path) >= MAX_PATH_POINTS:
            self.path = path = path[::2]
            self.path_interval = max(self.path_interval, (path[-1].t - path[0].t) / len(path))
        get = position.get
        path.append(PathPoint(position["t"], get("lat"), get("lon"), get("height"), get("x"), get("y")))


@dataclass(slots=True)
class OpenIncident:
    record: Incident
    """As of the last update."""
    latest: Sample
    """The last sample, with `t` on the incident's clock."""
    triggered_t: float
    active_t: float
    """The start of the quiet time: the last trigger, or later progress towards a zone."""
    active_received: float
    zone: str | None = None
    max_distance: float = 0.0
    """The greatest distance from the most urgent zone since `active_t`."""
    closest_distance: float | None = None
    revision: int = 0
    members: dict[str, _Member] = field(default_factory=dict)
    former_paths: dict[str, tuple[PathPoint, ...]] = field(default_factory=dict)
    """By name, the paths of the tracks that have parted after an established link."""
    has_changed: bool = False
    """Whether the tracks or the zone differ from those of `record`."""

    @classmethod
    def create(cls, sample: Sample, trigger: Trigger, now: float | None) -> "OpenIncident":
        """`now` is the wall clock, or None in a replay. The caller sends the first update."""
        record = Incident(
            id=f"{compute_stable_hash(f'{sample.t!r} {sample.received!r} {sample.track}'):016x}",
            zone=None,
            tracks=(),
            state="open",
            severity="warning",
            cause=trigger.cause,
            rule=trigger.rule,
            opened_t=sample.t,
            updated_t=sample.t,
            opened_at=sample.subtract_backlog(now),
            explanation={
                "summary": trigger.summary,
                "track": sample.track,
                "position": sample.position,
                "zone": sample.zone,
                "beliefs": sample.get_beliefs(),
            },
        )
        incident = cls(record, sample, sample.t, sample.t, sample.received)
        incident.add_track(sample)
        incident.add_sample(sample, now, is_triggered=True, is_exempt=False)
        return incident

    def add_track(self, sample: Sample) -> str | None:
        """Add the sample's track. Return the name of a track that was dropped for it, if any."""
        lead_seconds = sample.t - self.latest.t
        clock_offset = lead_seconds - (sample.received - self.latest.received)
        has_other_clock = min(abs(lead_seconds), abs(clock_offset)) > _MAX_CLOCK_ERROR_SECONDS
        self.members[sample.track] = _Member(sample.t, clock_offset if has_other_clock else 0.0)
        self.members[sample.track].path += self.former_paths.pop(sample.track, ())
        self.has_changed = True
        if len(self.members) + len(self.former_paths) <= MAX_TRACKS:
            return None
        if self.former_paths:
            del self.former_paths[next(iter(self.former_paths))]
            return None
        self.remove_track(dropped_name := list(self.members)[1])
        return dropped_name

    def remove_track(self, name: str, *, keeps_record: bool = False) -> None:
        """With `keeps_record`, the record's `tracks` and `paths` retain the track."""
        member = self.members.pop(name)
        if keeps_record:
            self.former_paths[name] = tuple(member.path)
        self.has_changed = True

    def advance_clock(self, sample: Sample) -> float:
        """Return the sample's time on the incident's clock, which continues across a step of the track's clock.

        A forward step differs from a gap in queued readings in that it puts `sample.t` ahead of the wall clock.
        """
        member = self.members[sample.track]
        if sample.t < member.t:
            member.clock_offset += sample.t - member.t
        elif min(sample.t - member.t, sample.t - sample.received) > _MIN_CLOCK_STEP_SECONDS:
            step_seconds = sample.t - member.t - (sample.received - self.latest.received)
            member.clock_offset += step_seconds if step_seconds > _MIN_CLOCK_STEP_SECONDS else 0.0
        member.t = sample.t
        return sample.t - member.clock_offset

    def add_sample(
        self, sample: Sample, now: float | None, *, is_triggered: bool, is_exempt: bool
    ) -> UpdateKind | None:
        """Return the kind of update that is due, if any. An exempt track's entry does not escalate the incident."""
        t = max(self.advance_clock(sample), self.latest.t)
        self.latest = sample if t == sample.t else sample._replace(t=t)
        if is_triggered:
            self.triggered_t = t
        distance = sample.zone["distance"] if sample.zone else 0.0
        is_approaching = bool(sample.zone) and not is_exempt and distance < self.max_distance - _APPROACH_METRES
        if is_triggered or (is_approaching and t - self.triggered_t < _MAX_APPROACH_SECONDS):
            self.active_t, self.active_received, self.max_distance = t, sample.received, 0.0
        self.max_distance = max(self.max_distance, distance)
        if sample.position:
            self.members[sample.track].extend_path(sample.position)
        if zone := sample.zone:
            is_entry = zone["inside"] and not is_exempt and self.record.entered_t is None
            if zone["name"] != self.zone and (is_entry or (is_triggered and self.record.entered_t is None)):
                self.zone, self.closest_distance, self.has_changed = zone["name"], None, True
            if zone["name"] == self.zone:
                previous = math.inf if self.closest_distance is None else self.closest_distance
                self.closest_distance = min(previous, zone["distance"])
            if is_entry:
                self.record = replace(self.record, severity="critical", entered_t=t)
                self._set_entered_at(sample.subtract_backlog(now))
                return "escalated"
            is_earlier = sample.observed_at < min(sample.received, self.record.entered_at or -math.inf)
            if is_earlier and zone["inside"] and not is_exempt:
                # A queued reading with a timestamp dates the entry better than one that was stamped on arrival.
                self._set_entered_at(sample.observed_at)
        return "updated" if self.has_changed or t - self.record.updated_t >= UPDATE_INTERVAL_SECONDS else None

    def _set_entered_at(self, entered_at: float | None) -> None:
        opened_at = entered_at and min(entered_at, self.record.opened_at or entered_at)
        self.record = replace(self.record, entered_at=entered_at, opened_at=opened_at)

    def create_update(self, kind: UpdateKind, now: float | None) -> IncidentUpdate:
        latest = self.latest
        self.record = replace(
            self.record,
            zone=self.zone,
            tracks=(*self.members, *self.former_paths),
            updated_t=latest.t,
            updated_at=now,
            closest_distance=self.closest_distance,
            time_to_entry=latest.zone["time_to_entry"] if latest.zone and latest.zone["name"] == self.zone else None,
            position=latest.position,
            paths={name: tuple(member.path) for name, member in self.members.items() if member.path}
            | self.former_paths,
            beliefs=latest.get_beliefs(),
        )
        self.revision, self.has_changed = self.revision + 1, False
        return IncidentUpdate(kind, self.revision, self.record)

    def close(self, quiet_seconds: float, now: float | None) -> IncidentUpdate:
        closed_t = self.active_t + quiet_seconds
        due_at = self.latest.observed_at + max(closed_t - self.latest.t, 0.0)
        closed_at = due_at if now is not None and now > due_at + _MAX_CLOSING_DELAY_SECONDS else now
        self.record = replace(self.record, state="closed", closed_t=closed_t, closed_at=closed_at)
        return self.create_update("closed", now)

    def create_snapshot(self) -> dict[str, Any]:
        return {
            "record": self.record.to_json(),
            "latest": self.latest.encode(),
            "triggered_t": self.triggered_t,
            "active_t": self.active_t,
            "active_received": self.active_received,
            "max_distance": self.max_distance,
            "zone": self.zone,
            "closest_distance": self.closest_distance,
            "revision": self.revision,
            "members": {
                name: [member.t, member.clock_offset, list(map(list, member.path)), member.path_interval]
                for name, member in self.members.items()
            },
            "former_paths": {name: list(map(list, path)) for name, path in self.former_paths.items()},
            "has_changed": self.has_changed,
        }

    @classmethod
    def from_snapshot(cls, snapshot: dict[str, Any]) -> "OpenIncident":
        members = {
            name: _Member(t, clock_offset, [PathPoint(*point) for point in path], path_interval)
            for name, (t, clock_offset, path, path_interval) in snapshot["members"].items()
        }
        record, latest = Incident.from_json(snapshot["record"]), decode_sample(snapshot["latest"])
        fields: dict[str, Any] = {**snapshot, "record": record, "latest": latest, "members": members}
        fields["former_paths"] = {
            name: tuple(map(PathPoint._make, path)) for name, path in fields["former_paths"].items()
        }
        return cls(**fields)
