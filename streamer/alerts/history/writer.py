"""All writes to the history. The methods block, and must be called on the thread that created the writer."""

import math
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import orjson
import structlog

from streamer.alerts.alert import create_incident_alert, create_sensor_alert
from streamer.alerts.channels.base import Channel
from streamer.alerts.history.alert_queue import AlertQueue
from streamer.alerts.history.database import FILE_NAME, get_file_id, open_for_writing, rewrite_database
from streamer.alerts.history.queries import IncidentFilter, load_record, load_records, select_numbers
from streamer.file_writes import sync_path
from streamer.incidents.incident import Incident, IncidentUpdate, JsonObject, SensorUpdate, UpdateKind

Update = IncidentUpdate | SensorUpdate

_DELETE_BATCH_SIZE = 50

log = structlog.get_logger()


class HistoryWriter:
    def __init__(self, state_directory: Path, channels: Sequence[Channel] = ()) -> None:
        self._connection = open_for_writing(state_directory)
        self._state_directory, self._file_id = state_directory, get_file_id(state_directory)
        self.queue = AlertQueue(self._connection, channels)

    def close(self) -> None:
        self._connection.close()

    def sync(self) -> None:
        """Make all commits survive a power failure."""
        self.repair()
        sync_path(self._state_directory / f"{FILE_NAME}-wal")

    def repair(self) -> None:
        """Write the file back if it has been deleted or replaced. This fails while its directory is missing."""
        if get_file_id(self._state_directory) != self._file_id:
            self._connection = self.queue.connection = rewrite_database(self._connection, self._state_directory)
            self._file_id = get_file_id(self._state_directory)
            log.warning("the incident history was deleted or replaced, and has been restored")

    def store_updates(self, updates: Sequence[Update]) -> int:
        """Store `updates` and queue their alerts in one transaction. An update that is already stored has no effect.

        Return the number of updates that were skipped because they cannot be encoded.
        """
        try:
            with self._connection:
                for update in updates:
                    if isinstance(update, IncidentUpdate):
                        self._store_incident(update)
                    else:
                        self._store_sensor_update(update)
        except Exception as error:
            # These two types report a failure of the disk or the file. Any other error would recur on every retry.
            if type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
                raise
            if len(updates) > 1:
                return sum(self.store_updates([update]) for update in updates)
            log.exception("an incident update cannot be stored")
            return 1
        return 0

    def acknowledge(self, incident_id: str, name: str, note: str) -> JsonObject | None:
        """Set or replace the acknowledgement, and return the incident, or None if `incident_id` is unknown."""
        with self._connection as connection:
            connection.execute(
                "UPDATE records SET acknowledgement = ? WHERE number = (SELECT number FROM incidents WHERE id = ?)",
                (_encode_json({"by": name, "note": note, "at": time.time()}), incident_id),
            )
            if (record := load_record(connection, incident_id)) and record["state"] == "open":
                self.queue.put(create_incident_alert("updated", record))
        self.sync()
        return record

    def queue_open_incidents(self) -> None:
        """Queue the state of every open incident for the channels that mirror it."""
        with self._connection:
            for record in self._iterate_open_records():
                self.queue.put(create_incident_alert("updated", record))

    def close_other_incidents(self, open_ids: Collection[str], updated_before: float = math.inf) -> None:
        """Close every open incident last updated before Unix time `updated_before`, and is not in `open_ids`."""
        now = time.time()
        with self._connection:
            for record in self._iterate_open_records():
                if record["id"] not in open_ids and (record["updated_at"] or 0) < updated_before:
                    incident = replace(
                        Incident.from_json(record),
                        state="closed",
                        closed_t=record["updated_t"],
                        closed_at=now,
                        updated_at=now,
                    )
                    self._store_incident(IncidentUpdate("closed", record["revision"] + 1, incident))

    def delete_expired_batch(self, max_age_seconds: float, max_bytes: float) -> int:
        """Delete some of the oldest closed incidents if they exceed either limit, and return their number."""
        min_time = time.time() - max_age_seconds
        with self._connection as connection:
            connection.execute("DELETE FROM sensor_updates WHERE stored_at < ?", [min_time])
            # Undelivered alerts do not count, so that a dead receiver displaces no incident.
            (used_bytes,) = connection.execute(
                """SELECT (page_count - freelist_count) * page_size - (SELECT total(length(body)) FROM alerts)
                   FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
            ).fetchone()
            deleted_count = connection.execute(
                """DELETE FROM incidents WHERE number IN (
                       SELECT number FROM incidents WHERE state = 'closed' AND opened_at < ?1 AND stored_at < ?1
                       ORDER BY opened_at LIMIT ?2)""",
                (float("inf") if used_bytes > max_bytes else min_time, _DELETE_BATCH_SIZE),
            ).rowcount
        if deleted_count:
            connection.executescript("PRAGMA incremental_vacuum")
        return deleted_count

    def _iterate_open_records(self) -> Iterator[JsonObject]:
        for number in select_numbers(self._connection, IncidentFilter(state="open")):
            yield from load_records(self._connection, [number], include_paths=True)

    def _store_incident(self, update: IncidentUpdate) -> None:
        incident, execute, now = update.incident, self._connection.execute, time.time()
        stored = execute(
            "SELECT revision, record FROM incidents JOIN records USING (number) WHERE id = ?",
            [incident.id],
        ).fetchone()
        kind = _select_alert_kind(update, stored[0], orjson.loads(stored[1])) if stored else update.kind
        if kind is None:
            return
        number, revision = execute(
            """INSERT INTO incidents (id, revision, state, zone, opened_at, stored_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
               ON CONFLICT (id) DO UPDATE SET revision = max(?2, revision + 1), state = ?3, zone = ?4, stored_at = ?6
               RETURNING number, revision""",
            (incident.id, update.revision, incident.state, incident.zone, incident.opened_at or now, now),
        ).fetchone()
        record = incident.to_json()
        paths = record.pop("paths")
        (acknowledgement,) = execute(
            """INSERT INTO records (number, record, paths) VALUES (?1, ?2, ?3)
               ON CONFLICT (number) DO UPDATE SET record = ?2, paths = ?3 RETURNING ifnull(acknowledgement, 'null')""",
            (number, _encode_json(record), _encode_json(paths)),
        ).fetchone()
        self._connection.executemany(
            "INSERT OR IGNORE INTO tracks VALUES (?, ?)", [(number, track) for track in incident.tracks]
        )
        record |= {"revision": revision, "acknowledgement": orjson.loads(acknowledgement), "paths": paths}
        self.queue.put(create_incident_alert(kind, record))

    def _store_sensor_update(self, update: SensorUpdate) -> None:
        alert = create_sensor_alert(update)
        values = alert.key, time.time(), _encode_json(update.to_json())
        if self._connection.execute("INSERT OR IGNORE INTO sensor_updates VALUES (?, ?, ?)", values).rowcount:
            self.queue.put(alert)


def _select_alert_kind(update: IncidentUpdate, stored_revision: int, stored: JsonObject) -> UpdateKind | None:
    """Return the kind of alert for an update of the incident `stored`, or None if the update is outdated.

    A start with another model closes the stored incidents, but the first model's monitor still has them. Its next
    update reopens one. The stored revision is then ahead of the monitor's, so `updated_t` is compared too.
    """
    incident, is_open = update.incident, stored["state"] == "open"
    if incident.state == "closed":
        return "closed" if is_open else None
    is_newer = (incident.updated_t, incident.severity == "critical") > (
        stored["updated_t"],
        stored["severity"] == "critical",
    )
    if is_open:
        return update.kind if is_newer or update.revision > stored_revision else None
    return "opened" if is_newer else None


def _encode_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()
