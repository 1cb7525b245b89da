"""Detects columns that would leak the label: identifiers, absolute positions, clocks and track ages."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.learning.column_roles import is_identifier_column
from streamer.maths.array_types import Floats, Ints
from streamer.readers.tabular.table import Table

_IDENTIFIER = re.compile(
    r".*\b(id|uuid|guid|icao|icao24|mmsi|imo|callsign|call sign|registration|serial|squawk|name|unnamed \d+)"
    r"|id\b.*|platform|airframe|tail( number)?|hex|flight|trip|track|index|row|seq|fold"
)
_POSITION = re.compile(r".*\b(lat|latitude|lon|lng|longitude|easting|northing)\b.*|long")
_CLOCK = re.compile(r".*\b(timestamp|date|datetime|epoch|utc)\b.*|time")
_TRACK_CLOCK = re.compile(
    r"((track|last|sample|sampling) )?(time|age|dt|interval|elapsed|duration|hour|minute|day|month|year|seen)( s| ms)?"
)


def find_exclusion_reason(table: Table, name: str, column: NDArray[Any], track: Ints, t: Floats | None) -> str | None:
    """Return the reason to exclude column `name` from the features, or None. If `t` is None, every row is a track."""
    normalized_name = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()))
    if _IDENTIFIER.fullmatch(normalized_name) or is_identifier_column(table, name):
        return "an identifier"
    if _POSITION.fullmatch(normalized_name):
        return "an absolute position"
    if _CLOCK.fullmatch(normalized_name) or (t is not None and _TRACK_CLOCK.fullmatch(normalized_name)):
        return "a clock"

    is_numeric = column.dtype.kind == "f"
    rows = np.flatnonzero(~np.isnan(column) if is_numeric else column.astype(bool))
    rows = rows[np.lexsort((rows if t is None else t[rows], track[rows]))]
    column, same_track = column[rows], np.diff(track[rows]) == 0
    distinct_count, track_count = len(set(column.tolist())), len(rows) - same_track.sum()
    if distinct_count < 2:
        return "it never changes"
    if not is_numeric and distinct_count > max(12, len(rows) / 2):
        return "an identifier"
    if t is None:
        if not is_numeric or distinct_count < len(rows) or distinct_count <= 12 or (column % 1).any():
            return None
        # Measurements as dense as this would have repeated a value about five times.
        is_serial = (np.diff(column) > 0).all() or distinct_count**2 > 10 * np.ptp(column)
        return "an identifier" if is_serial else None
    if same_track.any() and (column[1:] == column[:-1])[same_track].all():
        return "it tells the tracks apart" if distinct_count > max(3, track_count / 5) else None
    if is_numeric and same_track.sum() > 2:
        steps, intervals = np.diff(column)[same_track], np.diff(t[rows])[same_track]
        matches_time = np.median(np.abs(column - t[rows])) < 1e-5 * np.median(t[rows])
        if matches_time or _is_proportional(steps, intervals) or _is_proportional(steps, 1 + 0 * steps):
            return "a clock"
        if _is_proportional(column[1:][same_track], intervals):
            return "the sampling interval"
    return None


def _is_proportional(a: Floats, b: Floats) -> bool:
    return bool(abs(a @ b) > 0.9999 * np.sqrt((a @ a) * (b @ b)))
