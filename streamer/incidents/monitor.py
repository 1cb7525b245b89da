"""The incident monitor: rows in; incident updates, sensor updates and annotations out.

It is synchronous and has no clock. The output is the same for any split into batches, and after any restore.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from streamer.engine.events import Event
from streamer.engine.step_result import Step
from streamer.engine.track_clock import get_horizon
from streamer.errors import StateError
from streamer.incidents.annotations import AUTHORIZED, CREWED, SAME_AS, Annotations, annotate_step
from streamer.incidents.authorization import AuthorizedList
from streamer.incidents.duplicate_ids import Fix, compute_chord
from streamer.incidents.incident import Incident, IncidentUpdate, SensorUpdate
from streamer.incidents.lifecycle import Lifecycle, WatchedRow
from streamer.incidents.rows import Heartbeat, IncidentRows, Signal, build_beliefs, build_rows
from streamer.incidents.rules import Rule, find_matching_rules, parse_rules
from streamer.incidents.sensor_silence import SilenceDetector
from streamer.incidents.track_table import TrackTable, load_kernels
from streamer.maths.array_types import Bools, Ints, Records
from streamer.model.model import Model

STATE_VERSION = 2
MIN_QUIET_SECONDS = 30.0
MAX_TRACKS = 250_000
_EXPIRY_INTERVAL_SECONDS = 10.0
_WATCHED_FIELDS = (
    "links",
    "candidates",
    "unlinked",
    "has_parted",
    "is_matching",
    "age",
    "backlog_seconds",
    "is_crewed",
    "has_crewed_candidate",
    "has_crewed_match",
)


@dataclass(slots=True)
class MonitorOutput:
    incident_updates: list[IncidentUpdate] = field(default_factory=list)
    sensor_updates: list[SensorUpdate] = field(default_factory=list)
    annotations: Annotations = field(default_factory=dict)


def _raise_error(error: Exception) -> None:
    raise error


class IncidentMonitor:
    """Turns beliefs into incidents.

    Args:
        rules: Such as `health<=II`. None selects `threat>=high`, if the model has that output and state.
        quiet_seconds: An incident closes when nothing has triggered it for this long. The default is 30, or the time
            in which the model's readings go stale if that is longer.
        sensor_timeouts: By sensor, the seconds without a message after which it is reported as silent.
        max_tracks: At this count, a new track evicts a tenth of the tracks. Their incidents stay open.
    """

    def __init__(
        self,
        model: Model,
        rules: Sequence[str] | None = None,
        authorized: AuthorizedList | None = None,
        *,
        quiet_seconds: float | None = None,
        sensor_timeouts: Mapping[str, float] | None = None,
        max_tracks: int = MAX_TRACKS,
    ) -> None:
        self.rules: list[Rule] = parse_rules(rules, model)
        self._expire_seconds, self._next_expiry = model.spec.expire, -math.inf
        if quiet_seconds is None:
            quiet_seconds = max(MIN_QUIET_SECONDS, min(get_horizon(model.spec), model.spec.expire))
        self._lifecycle = Lifecycle(authorized or AuthorizedList(), quiet_seconds)
        self._tracks = TrackTable(lambda name: name in self._lifecycle.authorized, max_tracks)
        self._silence = SilenceDetector(sensor_timeouts or {}, self._tracks.count_last_tracks)
        self._last_annotations: dict[str, dict[str, Any]] = {SAME_AS: {}, AUTHORIZED: {}, CREWED: {}}
        self.on_error: Callable[[Exception], None] = _raise_error
        """Receives an unexpected exception. If it returns, the remaining rows and signals are processed."""
        # Load the kernels now, so that the first reading does not wait for them.
        load_kernels()
        compute_chord(0.0, 0.0, 0.0, 0.0)

    @property
    def open_incidents(self) -> list[Incident]:
        """As of their last updates, oldest first."""
        return [incident.record for incident in self._lifecycle.incidents.values()]

    @property
    def authorized(self) -> AuthorizedList:
        return self._lifecycle.authorized

    @property
    def silent_sensors(self) -> list[str]:
        return self._silence.list_silent_sensors()

    @property
    def needs_ticks(self) -> bool:
        """Whether a tick may yet change anything."""
        return bool(len(self._tracks) or self._lifecycle.incidents or self._silence.needs_ticks)

    def adopt_configuration(self, other: "IncidentMonitor") -> None:
        """Keep the state, and continue with the constructor's arguments of `other`."""
        self.rules, self._expire_seconds = other.rules, other._expire_seconds
        self._lifecycle.quiet_seconds, self._silence.timeouts = other._lifecycle.quiet_seconds, other._silence.timeouts
        self._tracks.max_tracks = other._tracks.max_tracks
        self.set_authorized(other.authorized)

    def set_authorized(self, authorized: AuthorizedList) -> None:
        """Replace the list. It applies from each track's next row."""
        self._lifecycle.authorized = authorized
        self._tracks.watch_listed_tracks()

    def process_step(self, step: Step, events: Sequence[Event], heartbeats: Sequence[Heartbeat] = ()) -> MonitorOutput:
        """Process the step that the engine returned for `events`, and annotate it. See `build_rows`."""
        output = self.process_rows(build_rows(step, events, heartbeats))
        annotate_step(step, output.annotations)
        return output

    def process_rows(self, rows: IncidentRows) -> MonitorOutput:
        output, start = MonitorOutput(), 0
        self._lifecycle.updates, self._lifecycle.has_wall_clock = output.incident_updates, rows.has_wall_clock
        rule_indices = find_matching_rules(self.rules, rows.states, rows.verdicts)
        is_triggered = rule_indices >= 0
        for signal in (*rows.signals, None):
            stop = signal.row_count if signal else len(rows)
            while start < stop:
                end = self._tracks.find_capacity_end(rows.track, start, stop)
                if end > start:
                    try:
                        self._apply_rows(rows, slice(start, end), rule_indices, is_triggered, output.annotations)
                    except Exception as error:
                        self.on_error(error)
                if end < stop:
                    self._remove_tracks(self._tracks.evict_tracks())
                start = end
            if signal:
                try:
                    output.sensor_updates += self._apply_signal(signal, rows.has_wall_clock)
                except Exception as error:
                    self.on_error(error)
        return output

    def get_annotations(self, tracks: Sequence[str]) -> Annotations:
        """Return the annotations of each track's last row, for `annotate_step` on a step of `Engine.current`."""
        columns = {key: list(map(values.get, tracks)) for key, values in self._last_annotations.items() if values}
        return {key: column for key, column in columns.items() if any(column)}

    def create_snapshot(self) -> dict[str, Any]:
        """Return the state as dicts, lists, strings, numbers and bytes, without the constructor's arguments."""
        return next(filter(None, self.iterate_snapshot()))

    def iterate_snapshot(self) -> Iterator[dict[str, Any] | None]:
        """Copy the state as it is at the first `next`, in parts. Yield None after each, and last the snapshot.

        Rows may be processed between the parts, but no other snapshot may be made.
        """
        snapshot = {
            "version": STATE_VERSION,
            "tracks": self._tracks.create_snapshot(),
            "lifecycle": self._lifecycle.start_snapshot(),
            "silence": self._silence.create_snapshot(),
            "annotations": {key: dict(values) for key, values in self._last_annotations.items()},
            "next_expiry": self._next_expiry,
        }
        yield from self._lifecycle.complete_snapshot()
        yield snapshot

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None:
        """Continue from `snapshot`, which a monitor with another model or other arguments may have made."""
        if snapshot["version"] != STATE_VERSION:
            raise StateError(
                f"the incident state has format {snapshot['version']}, and this version reads {STATE_VERSION};"
                " run the version that wrote it"
            )
        self._tracks.restore_snapshot(snapshot["tracks"])
        self._lifecycle.restore_snapshot(snapshot["lifecycle"])
        self._silence.restore_snapshot(snapshot["silence"])
        self._last_annotations = {key: dict(values) for key, values in snapshot["annotations"].items()}
        self._next_expiry = snapshot["next_expiry"]

    def _apply_signal(self, signal: Signal, has_wall_clock: bool) -> list[SensorUpdate]:
        now = signal.received
        if signal.sensor is not None:
            self._silence.record_heartbeat(signal.sensor, now)
            return []
        self._lifecycle.apply_tick(now)
        sensor_updates = self._silence.apply_tick(now) if has_wall_clock else []
        if signal.expires_tracks and now >= self._next_expiry:
            self._next_expiry = now + _EXPIRY_INTERVAL_SECONDS
            self._remove_tracks(self._tracks.expire_tracks(now - self._expire_seconds))
        return sensor_updates

    def _remove_tracks(self, names: list[str]) -> None:
        self._lifecycle.remove_tracks(names)
        for values in self._last_annotations.values():
            for name in names:
                values.pop(name, None)

    def _apply_rows(
        self, rows: IncidentRows, part: slice, rule_indices: Ints, is_triggered: Bools, annotations: Annotations
    ) -> None:
        results, names = self._tracks.associate(rows, part, is_triggered), rows.track[part]
        for sensor, received in dict(
            zip(rows.sensor[part], rows.readings["received"][part].tolist(), strict=True)
        ).items():
            self._silence.record_message(sensor, received)
        columns: Annotations = {}
        if np.count_nonzero(results["links"][:, 0]):
            columns[SAME_AS] = self._tracks.list_linked_names(results["links"])
        if np.count_nonzero(results["is_crewed"]):
            columns[CREWED] = [is_crewed or None for is_crewed in results["is_crewed"].tolist()]
        if len(watched_indices := results["is_watched"].nonzero()[0]):
            watched_rows = self._read_watched_rows(
                rows, watched_indices + part.start, results[watched_indices], rule_indices
            )
            for index, row in zip(watched_indices.tolist(), watched_rows, strict=True):
                try:
                    authorization = self._lifecycle.apply_row(row)
                except Exception as error:
                    self.on_error(error)
                    continue
                if authorization:
                    if AUTHORIZED not in columns:
                        columns[AUTHORIZED] = [None] * len(names)
                    columns[AUTHORIZED][index] = {"id": authorization.id, "name": authorization.name}
            watched_names = {names[index] for index in watched_indices.tolist()}
            self._tracks.stop_watching([name for name in watched_names if not self._lifecycle.has_state(name)])
        for key, last_values in self._last_annotations.items():
            if key in columns:
                if key not in annotations:
                    annotations[key] = [None] * len(rows)
                annotations[key][part] = columns[key]
                last_values.update(zip(names, columns[key], strict=True))
            elif last_values:
                for name in last_values.keys() & names:
                    del last_values[name]

    def _read_watched_rows(
        self, rows: IncidentRows, indices: Ints, results: Records, rule_indices: Ints
    ) -> Iterator[WatchedRow]:
        messages: list[dict[str, Any]] = [{} for _ in indices]
        rows.locations.add_to_messages(messages, indices)
        get_names = self._tracks.get_names
        has_list = bool(self.authorized.entries)
        for (
            index,
            message,
            reading,
            verdicts,
            probabilities,
            rule_index,
            links,
            candidates,
            unlinked,
            has_parted,
            is_matching,
            age,
            backlog_seconds,
            *crewed_flags,
        ) in zip(
            indices.tolist(),
            messages,
            rows.readings[indices].tolist(),
            rows.verdicts[indices].tolist(),
            rows.probabilities[indices].tolist(),
            rule_indices[indices].tolist(),
            *(results[name].tolist() for name in _WATCHED_FIELDS),
            strict=True,
        ):
            t, received, reading_t, lat, lon, _ = reading
            has_fix = has_list and abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0)
            yield WatchedRow(
                rows.track[index],
                t,
                received,
                received - backlog_seconds,
                message.get("position"),
                message.get("zone"),
                partial(build_beliefs, rows.states, verdicts, probabilities),
                Fix(t if math.isnan(reading_t) else reading_t, t, lat, lon) if has_fix else None,
                self.rules[rule_index] if rule_index >= 0 else None,
                age,
                get_names(links) if any(links) else (),
                get_names(candidates) if any(candidates) else (),
                list(compress(get_names(candidates), is_matching)) if any(is_matching) else (),
                list(zip(get_names(unlinked), has_parted, strict=False)) if unlinked[0] else (),
                *crewed_flags,
            )
