"""Read-only queries of the history. Each opens its own connection, so any thread or process may call them."""

import re
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import orjson

from streamer.alerts.history.database import open_snapshot
from streamer.errors import InputError, format_unknown_name, format_value
from streamer.incidents.incident import JsonObject

FILTER_PARAMETERS = ("since", "until", "zone", "track", "state", "timezone")
_STATES = ("open", "closed")
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_READ_BATCH_SIZE = 50
_UTC_OFFSET_STEP_SECONDS = 900
"""Every time zone's offset is a multiple of this."""
_CONDITIONS = {
    "since": "opened_at >= :since",
    "until": "opened_at < :until",
    "zone": "zone = :zone",
    "state": "state = :state",
    "track": "number IN (SELECT number FROM tracks WHERE track = :track)",
}


@dataclass(frozen=True)
class IncidentFilter:
    """`since` (inclusive) and `until` (exclusive) bound the opening time, in Unix seconds."""

    since: float | None = None
    until: float | None = None
    zone: str | None = None
    track: str | None = None
    state: str | None = None
    timezone: tzinfo | None = UTC
    """For the hours and weekdays of counts and reports. None is the system's time zone."""


def parse_filter(parameters: Mapping[str, str | None], default_timezone: tzinfo | None = UTC) -> IncidentFilter:
    """Parse the `FILTER_PARAMETERS` in `parameters`. An empty value selects everything."""
    since, until, zone, track, state, zone_name = (parameters.get(name) or None for name in FILTER_PARAMETERS)
    if state and state.lower() not in _STATES:
        raise InputError(format_unknown_name("state", state, _STATES))
    try:
        timezone = ZoneInfo(zone_name) if zone_name else default_timezone
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"timezone {format_value(zone_name)}: give an IANA name, such as Europe/Zurich") from None
    start_time, end_time = _parse_time("since", since, timezone), _parse_time("until", until, timezone)
    if start_time is not None and end_time is not None and start_time > end_time:
        raise InputError(f"since {format_value(since)} is later than until {format_value(until)}; exchange them")
    return IncidentFilter(start_time, end_time, zone, track, state and state.lower(), timezone)


def _parse_time(name: str, text: str | None, timezone: tzinfo | None) -> float | None:
    if text is None:
        return None
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text := text.strip()):
            seconds = time.time() - float(age[1]) * _UNIT_SECONDS[age[2]]
        # Eight digits are a date in ISO 8601's basic format.
        elif re.fullmatch(r"(?!\d{8}$)\d+(\.\d+)?", text):
            seconds = float(text)
        else:
            parsed = datetime.fromisoformat(text)
            seconds = parsed.replace(tzinfo=parsed.tzinfo or timezone).timestamp()
        # This raises an error for a time that is out of range, such as Unix milliseconds.
        return datetime.fromtimestamp(seconds, UTC).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InputError(
            f"{name} {format_value(text)}: give a time such as 2027-01-08T22:00, Unix seconds, or an age such as 12h"
        ) from None


class HistoryReader:
    """Incidents are JSON objects with `revision` and `acknowledgement`, newest first. The methods block."""

    def __init__(self, state_directory: Path) -> None:
        self.state_directory = state_directory

    def list_incidents(self, selection: IncidentFilter, offset: int = 0, limit: int = 100) -> JsonObject:
        """Return `total` and one page of `incidents`, without their `paths`."""
        with open_snapshot(self.state_directory) as connection:
            (total,) = _select(connection, "count(*)", selection).fetchone()
            numbers = select_numbers(connection, selection, offset, limit)
            return {"total": total, "incidents": load_records(connection, numbers, include_paths=False)}

    def get_incident(self, incident_id: str) -> JsonObject | None:
        with open_snapshot(self.state_directory) as connection:
            return load_record(connection, incident_id)

    def iterate_incidents(self, selection: IncidentFilter, *, include_paths: bool) -> Iterator[JsonObject]:
        """Yield every selected incident. No transaction stays open while the caller is suspended."""
        with open_snapshot(self.state_directory) as connection:
            numbers = select_numbers(connection, selection)
        for start in range(0, len(numbers), _READ_BATCH_SIZE):
            with open_snapshot(self.state_directory) as connection:
                batch = numbers[start : start + _READ_BATCH_SIZE]
                records = load_records(connection, batch, include_paths=include_paths)
            yield from records

    def count_incidents(self, selection: IncidentFilter) -> JsonObject:
        """Return the counts of openings by hour (0 to 23), by weekday (Monday first), by both, and by zone."""
        step_index = f"CAST(opened_at / {_UTC_OFFSET_STEP_SECONDS} AS INTEGER)"
        with open_snapshot(self.state_directory) as connection:
            step_counts = _select(connection, f"{step_index}, count(*)", selection, "GROUP BY 1").fetchall()
            zone_counts = _select(connection, "zone, count(*)", selection, "GROUP BY 1 ORDER BY 2 DESC").fetchall()
        counts = [[0] * 24 for _ in range(7)]
        for index, count in step_counts:
            local_time = datetime.fromtimestamp(index * _UTC_OFFSET_STEP_SECONDS, selection.timezone)
            counts[local_time.weekday()][local_time.hour] += count
        return {
            "total": sum(map(sum, counts)),
            "by_hour": list(map(sum, zip(*counts, strict=True))),
            "by_weekday": list(map(sum, counts)),
            "by_weekday_and_hour": counts,
            "by_zone": [{"zone": zone, "count": count} for zone, count in zone_counts],
        }


def select_numbers(
    connection: sqlite3.Connection, selection: IncidentFilter, offset: int = 0, limit: int = -1
) -> list[int]:
    """Return the row numbers of the selected incidents, newest first. A negative `limit` is no limit."""
    clauses = f"ORDER BY opened_at DESC, number DESC LIMIT {limit:d} OFFSET {offset:d}"
    # One row instead of thousands: the sqlite3 module releases and reacquires the GIL for each row.
    query = f"SELECT json_group_array(number) FROM ({_build_query('number', selection, clauses)})"
    return list(orjson.loads(connection.execute(query, vars(selection)).fetchone()[0]))


def load_records(connection: sqlite3.Connection, numbers: Sequence[int], *, include_paths: bool) -> list[JsonObject]:
    """Return the incidents with the row `numbers`, in that order."""
    (rows,) = connection.execute(
        f"""SELECT group_concat(printf('[%d,%d,%s,%s,%s]', selected.key, revision, record,
                                       ifnull(acknowledgement, 'null'), {"paths" if include_paths else "'null'"}))
            FROM json_each(?) AS selected
            CROSS JOIN incidents ON number = selected.value JOIN records USING (number)""",
        [orjson.dumps(numbers).decode()],
    ).fetchone()
    return [
        {**record, "revision": revision, "acknowledgement": acknowledgement}
        | ({"paths": paths} if include_paths else {})
        for _, revision, record, acknowledgement, paths in sorted(orjson.loads(f"[{rows or ''}]"))
    ]


def load_record(connection: sqlite3.Connection, incident_id: str) -> JsonObject | None:
    row = connection.execute("SELECT number FROM incidents WHERE id = ?", [incident_id]).fetchone()
    return load_records(connection, row, include_paths=True)[0] if row else None


def _build_query(columns: str, selection: IncidentFilter, clauses: str) -> str:
    conditions = [condition for name, condition in _CONDITIONS.items() if getattr(selection, name) is not None]
    return f"SELECT {columns} FROM incidents {'WHERE' if conditions else ''} {' AND '.join(conditions)} {clauses}"


def _select(
    connection: sqlite3.Connection, columns: str, selection: IncidentFilter, clauses: str = ""
) -> sqlite3.Cursor:
    return connection.execute(_build_query(columns, selection, clauses), vars(selection))
