"""The list of authorized drones, and the reader of its table."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, time
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from streamer.errors import InputError, format_unknown_name, format_value
from streamer.names import find_name, normalize_column_name
from streamer.readers.tabular.cell_parsing import is_number, to_text
from streamer.readers.tabular.table import Table
from streamer.readers.tabular.table_reader import read_table
from streamer.site.zones import Site

MIN_DATED_SECONDS = 1e8
"""A smaller time counts from a device's start, not from 1970."""
_DAY_SECONDS = 86_400
_SPREADSHEET_DAYS = 43_831, 73_051
"""The years 2020 to 2099, as a spreadsheet writes a date that has lost its format."""
_MISTAKEN_NAMES = {
    "zone": ("zone", "zones", "zonename", "area"),
    "from": ("from", "form", "start", "starttime", "startdate", "validfrom", "begin", "since", "notbefore"),
    "until": ("until", "to", "end", "endtime", "enddate", "validuntil", "validto", "till", "expires", "expiry"),
}
"""Ignoring a column that was meant as a restriction would authorize too much."""


@dataclass(frozen=True, slots=True)
class Authorization:
    id: str
    name: str | None = None
    zone: str | None = None
    """None is every zone."""
    start: float = -math.inf
    end: float = math.inf
    """Exclusive."""

    def includes_time(self, t: float, received: float) -> bool:
        """A window with dates is compared with the arrival time if the track's clock has no date."""
        is_dated = any(MIN_DATED_SECONDS < bound < math.inf for bound in (self.start, self.end))
        return self.start <= (received if is_dated and t < MIN_DATED_SECONDS else t) < self.end


class AuthorizedList:
    """Ids match track names in any letter case. An id may have several entries."""

    def __init__(self, entries: Iterable[Authorization] = ()) -> None:
        self.entries = tuple(entries)
        self._entries_by_id: dict[str, list[Authorization]] = {}
        for entry in self.entries:
            self._entries_by_id.setdefault(entry.id.casefold(), []).append(entry)

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, track: str) -> bool:
        return track.casefold() in self._entries_by_id

    def find_entry(self, track: str, zone: str | None, t: float, received: float) -> Authorization | None:
        """Return the first entry that covers the track. A `zone` of None, for a track without one, matches any."""
        for entry in self._entries_by_id.get(track.casefold(), ()):
            if (zone is None or entry.zone in (None, zone)) and entry.includes_time(t, received):
                return entry
        return None


def load_authorized(path: str | Path, site: Site | None = None) -> AuthorizedList:
    """Read a table with the column `id`, and optionally `name`, `zone`, `from` and `until`. Raise InputError."""
    try:
        table = read_table(path)
    except InputError as error:
        # A header alone revokes every authorization.
        if str(error).endswith("no rows of data below the header"):
            return AuthorizedList()
        raise
    ids = table.get_text("id")
    _reject_mistaken_columns(table)
    if unit := table.units.get(table.require_column("id")):
        raise InputError(
            f"{table.source}: the first row, {format_value(unit)}, was read as units; put another drone first"
        )
    names = _read_optional_text(table, "name")
    columns = ids, names, _read_zones(table, site), _read_times(table, "from"), _read_times(table, "until")
    entries = []
    for row, (drone_id, name, zone, start, end) in enumerate(zip(*columns, strict=True)):
        if drone_id is None:
            raise InputError(f"{table.format_location(row, 'id')}: it is empty; give the drone's id, or delete the row")
        entry = Authorization(
            drone_id, name, zone, -math.inf if start is None else start, math.inf if end is None else end
        )
        if entry.end <= entry.start:
            raise InputError(f"{table.format_location(row, 'until')}: it is not after `from`; correct one of them")
        entries.append(entry)
    return AuthorizedList(entries)


def _reject_mistaken_columns(table: Table) -> None:
    for expected_name, mistaken_names in _MISTAKEN_NAMES.items():
        for name in () if table.find_column(expected_name) else table.names:
            key = normalize_column_name(name)
            if key.startswith(expected_name) or get_close_matches(key, mistaken_names, cutoff=0.85):
                raise InputError(
                    f"{table.source}: column {format_value(name)} would be ignored; rename it to {expected_name!r},"
                    " or remove it"
                )


def _read_optional_text(table: Table, name: str) -> list[str | None]:
    return table.get_text(name) if table.find_column(name) else [None] * len(table)


def _read_zones(table: Table, site: Site | None) -> list[str | None]:
    labels = _read_optional_text(table, "zone")
    if site is None:
        return labels
    zone_names = dict.fromkeys(zone.name for zone in site.zones)
    for row, label in enumerate(labels):
        if label is not None and label not in zone_names:
            labels[row] = find_name(label, zone_names)
            if labels[row] is None:
                raise InputError(
                    f"{table.format_location(row, 'zone')}: {format_unknown_name('zone', label, zone_names)}"
                    " (give one zone in each row, or none for all zones)"
                )
    return labels


def _read_times(table: Table, name: str) -> list[float | None]:
    """Return the column in seconds. An `until` that is a date alone includes that day."""
    if (column := table.find_column(name)) is None:
        return [None] * len(table)
    times: list[float | None] = []
    try:
        parsed_times = table.parse_times(column).tolist()
    except InputError as error:
        raise InputError(str(error).replace("give --date-order, or ", "").replace("--date-order or ", "")) from None
    for row, (cell, seconds) in enumerate(zip(table.columns[column], parsed_times, strict=True)):
        is_day_number = _SPREADSHEET_DAYS[0] <= seconds < _SPREADSHEET_DAYS[1]
        if is_day_number or (seconds < MIN_DATED_SECONDS and not is_number(cell)):
            raise InputError(
                f"{table.format_location(row, column)}: {format_value(to_text(cell))} has no date;"
                " write a time such as 2027-03-14T10:00:00+01:00"
            )
        includes_day = name == "until" and seconds % _DAY_SECONDS == 0 and _is_date(cell)
        times.append(None if math.isnan(seconds) else seconds + _DAY_SECONDS * includes_day)
    return times


def _is_date(cell: Any) -> bool:
    """A spreadsheet stores a date as a time at midnight."""
    if isinstance(cell, datetime):
        return cell.time() == time()
    return ":" not in str(cell) and not (is_number(cell) and len(to_text(cell) or "") != len("20270314"))
