"""Decides, for the rows of watched tracks, when incidents open, gain and lose tracks, and close."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from streamer.incidents.authorization import Authorization, AuthorizedList
from streamer.incidents.duplicate_ids import DuplicateDetector, Fix
from streamer.incidents.incident import IncidentUpdate, JsonObject
from streamer.incidents.open_incident import OpenIncident, Sample, Trigger, decode_sample
from streamer.incidents.rules import Rule
from streamer.incidents.summaries import describe_duplicate, describe_parting, describe_rule

MAX_DEFERRAL_SECONDS = 25.0
"""How long an opening waits for a possible link to a track that is exempt, or that has an incident."""
NEW_TRACK_DEFERRAL_SECONDS = 3.0
"""How long a new track waits for an authorized drone's first message, where a radar may have seen the drone first."""
_MAX_SCAN_SECONDS = 6.0
"""A deferred incident opens when its track has been silent for this long."""
_INCIDENTS_PER_PART = 20
_SAMPLE_FIELD_COUNT = len(Sample._fields)


class WatchedRow(NamedTuple):
    """Its first fields are those of `Sample`."""

    track: str
    t: float
    received: float
    observed_at: float
    position: JsonObject | None
    zone: JsonObject | None
    get_beliefs: Callable[[], JsonObject]
    reported_fix: Fix | None
    rule: Rule | None
    """The first rule that holds."""
    age: float
    links: Sequence[str]
    candidates: Sequence[str]
    """Tracks that may yet be linked."""
    matching_candidates: Sequence[str]
    """The candidates that are within the link gate, and have no better match."""
    unlinked: Sequence[tuple[str, bool]]
    """Each track that this row unlinked, and whether the two moved apart after an established link."""
    is_crewed: bool
    has_crewed_candidate: bool
    has_crewed_match: bool


class _Deferral(NamedTuple):
    sample: Sample
    trigger: Trigger
    deadline: float
    """The wall-clock time at which a tick opens the incident."""
    is_probable_echo: bool = False
    """Whether the last row matched an exempt track. The tick at `deadline` then discards the deferral."""


class Lifecycle:
    """A row of a track that has no state here, no rule that holds and no link changes nothing."""

    def __init__(self, authorized: AuthorizedList, quiet_seconds: float) -> None:
        self.authorized, self.quiet_seconds = authorized, quiet_seconds
        self.has_wall_clock = True
        self.incidents: dict[str, OpenIncident] = {}
        """By id."""
        self.updates: list[IncidentUpdate] = []
        """The caller takes these."""
        self._incidents_by_track: dict[str, OpenIncident] = {}
        self._deferrals: dict[str, _Deferral] = {}
        self._detectors: dict[str, DuplicateDetector] = {}
        self._partings: dict[str, str] = {}
        """By track, until its next row: the authorized id from which it has parted."""
        self._uncopied: dict[str, dict[str, Any]] = {}
        """By id, during a snapshot: the entry of the snapshot that must be filled before the incident changes."""

    def has_state(self, track: str) -> bool:
        return track in self._incidents_by_track or track in self._deferrals or track in self._partings

    def apply_row(self, row: WatchedRow) -> Authorization | None:
        """Return the authorization that covers the row, if any."""
        name = row.track
        has_list = bool(self.authorized.entries)
        if has_list and row.reported_fix and name in self.authorized:
            self._detectors.setdefault(name, DuplicateDetector(row.reported_fix)).add_fix(row.reported_fix)
        for other_name, has_parted in row.unlinked:
            self._separate_tracks(row, other_name, has_parted)
        is_duplicate = has_list and self._is_duplicate(name)
        authorization = self._find_authorization(row, (name, *row.links)) if has_list and not is_duplicate else None
        is_exempt = authorization is not None or (row.is_crewed and not is_duplicate)
        parted_from = self._partings.pop(name, None)
        if is_exempt:
            self._deferrals.pop(name, None)
        is_triggered = not is_exempt and bool(is_duplicate or parted_from or row.rule)
        if not (is_triggered or self.has_state(name) or (not is_exempt and self._find_incident(row.links))):
            return authorization

        sample = Sample._make(row[:_SAMPLE_FIELD_COUNT])
        incident = self._incidents_by_track.get(name)
        if self._uncopied:
            self._copy_incident(incident)
        if incident and incident.advance_clock(sample) - incident.active_t > self.quiet_seconds:
            self._close_incident(incident, row.received)
            incident = None
        if incident is None and not is_exempt:
            if incident := self._find_incident(row.links):
                self._join_incident(incident, sample)
            else:
                if is_triggered and name not in self._deferrals:
                    self._deferrals[name] = _Deferral(sample, self._describe_trigger(row, sample, parted_from), 0.0)
                incident = self._review_deferral(row) if name in self._deferrals else None
        if incident:
            now = self._get_wall_clock(row.received)
            if kind := incident.add_sample(sample, now, is_triggered=is_triggered, is_exempt=is_exempt):
                self.updates.append(incident.create_update(kind, now))
        return authorization

    def apply_tick(self, now: float) -> None:
        """Open and close the incidents of tracks that have sent no row to decide it."""
        for incident in [i for i in self.incidents.values() if now - i.active_received > self.quiet_seconds]:
            self._close_incident(incident, now)
        for deferral in [d for d in self._deferrals.values() if now >= d.deadline]:
            if deferral.is_probable_echo:
                del self._deferrals[deferral.sample.track]
            else:
                self._open_incident(deferral, now)

    def remove_tracks(self, names: list[str]) -> None:
        for name in names:
            self._detectors.pop(name, None)
            self._partings.pop(name, None)

    def start_snapshot(self) -> dict[str, Any]:
        """Return the present state. Its incidents are copied on write, or else by `complete_snapshot`."""
        self._uncopied = {incident_id: {} for incident_id in self.incidents}
        return {
            "incidents": list(self._uncopied.values()),
            "deferrals": [
                [sample.encode(), list(trigger), *rest] for sample, trigger, *rest in self._deferrals.values()
            ],
            "detectors": {name: detector.create_snapshot() for name, detector in self._detectors.items()},
            "partings": dict(self._partings),
        }

    def complete_snapshot(self) -> Iterator[None]:
        """Copy the remaining incidents, and yield after every `_INCIDENTS_PER_PART`."""
        for count, incident_id in enumerate(list(self._uncopied), 1):
            self._copy_incident(self.incidents.get(incident_id))
            if count % _INCIDENTS_PER_PART == 0:
                yield

    def _copy_incident(self, incident: OpenIncident | None) -> None:
        if incident and incident.record.id in self._uncopied:
            self._uncopied.pop(incident.record.id).update(incident.create_snapshot())

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None:
        incidents = list(map(OpenIncident.from_snapshot, snapshot["incidents"]))
        self.incidents = {incident.record.id: incident for incident in incidents}
        self._incidents_by_track = {name: incident for incident in incidents for name in incident.members}
        self._deferrals = {
            sample[0]: _Deferral(decode_sample(sample), Trigger(*trigger), *rest)
            for sample, trigger, *rest in snapshot["deferrals"]
        }
        self._detectors = {name: DuplicateDetector.from_snapshot(s) for name, s in snapshot["detectors"].items()}
        self._partings = dict(snapshot["partings"])

    def _get_wall_clock(self, received: float) -> float | None:
        return received if self.has_wall_clock else None

    def _is_duplicate(self, name: str) -> bool:
        return name in self._detectors and self._detectors[name].is_duplicate and name in self.authorized

    def _find_authorization(self, row: WatchedRow, names: Sequence[str]) -> Authorization | None:
        """Return an authorization of any of `names` for the zone and time of `row`."""
        for name in names:
            authorization = self.authorized.find_entry(name, row.zone and row.zone["name"], row.t, row.received)  # type: ignore[arg-type]
            if authorization and not self._is_duplicate(name):
                return authorization
        return None

    def _find_incident(self, names: Sequence[str]) -> OpenIncident | None:
        return next(filter(None, map(self._incidents_by_track.get, names)), None)

    def _separate_tracks(self, row: WatchedRow, other_name: str, has_parted: bool) -> None:
        """Remove the later of two unlinked tracks from their incident, so that it can open its own.

        The filtered position of a duplicate id jumps between two objects, so its unlinking separates nothing.
        """
        names = row.track, other_name
        if any(map(self._is_duplicate, names)):
            return
        incident = self._incidents_by_track.get(row.track)
        if incident and other_name in incident.members:
            self._copy_incident(incident)
            later_name = max(names, key=list(incident.members).index)
            incident.remove_track(later_name, keeps_record=has_parted)
            del self._incidents_by_track[later_name]
        for name, partner_name in (names, names[::-1]) if has_parted else ():
            if self._find_authorization(row, [partner_name]):
                self._partings[name] = partner_name

    def _describe_trigger(self, row: WatchedRow, sample: Sample, parted_from: str | None) -> Trigger:
        if self._is_duplicate(row.track) and (other_fix := self._detectors[row.track].other):
            return describe_duplicate(sample, self._detectors[row.track].current, other_fix)
        if row.rule and not parted_from:
            return describe_rule(sample, row.rule)
        return describe_parting(sample, parted_from or "")

    def _review_deferral(self, row: WatchedRow) -> OpenIncident | None:
        """Open the track's deferred incident, unless an association that would prevent it is still undecided."""
        deferral, seconds = self._deferrals[row.track], 0.0
        if deferral.trigger.cause != "duplicate_id":
            candidates = row.candidates
            if row.has_crewed_candidate or self._find_incident(candidates) or self._find_authorization(row, candidates):
                seconds = MAX_DEFERRAL_SECONDS
            elif row.age < NEW_TRACK_DEFERRAL_SECONDS and self.authorized and row.track not in self.authorized:
                seconds = NEW_TRACK_DEFERRAL_SECONDS
        if 0 <= row.t - deferral.sample.t < seconds:
            is_echo = row.has_crewed_match or self._find_authorization(row, row.matching_candidates) is not None
            self._deferrals[row.track] = deferral._replace(
                deadline=row.received + _MAX_SCAN_SECONDS, is_probable_echo=is_echo
            )
            return None
        return self._open_incident(deferral, row.received)

    def _open_incident(self, deferral: _Deferral, received: float) -> OpenIncident:
        name, now = deferral.sample.track, self._get_wall_clock(received)
        del self._deferrals[name]
        incident = OpenIncident.create(deferral.sample, deferral.trigger, now)
        self.incidents[incident.record.id] = self._incidents_by_track[name] = incident
        self.updates.append(incident.create_update("opened", now))
        return incident

    def _join_incident(self, incident: OpenIncident, sample: Sample) -> None:
        self._copy_incident(incident)
        self._deferrals.pop(sample.track, None)
        self._incidents_by_track[sample.track] = incident
        if dropped_name := incident.add_track(sample):
            del self._incidents_by_track[dropped_name]

    def _close_incident(self, incident: OpenIncident, received: float) -> None:
        self._copy_incident(incident)
        del self.incidents[incident.record.id]
        for name in incident.members:
            del self._incidents_by_track[name]
        self.updates.append(incident.close(self.quiet_seconds, self._get_wall_clock(received)))
