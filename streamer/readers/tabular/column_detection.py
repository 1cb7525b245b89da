"""Detects the role of each table column from its name and unit suffix."""

import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from streamer.errors import InputError, format_value
from streamer.maths.array_types import Floats
from streamer.model.schema.motion import FIELDS
from streamer.names import normalize_column_name
from streamer.readers.tabular.column_aliases import (
    ADDRESS_ALIASES,
    DATE_ALIASES,
    TIME_ALIASES,
    TRACK_ALIASES,
    get_field_aliases,
    split_column_unit,
)
from streamer.readers.tabular.layout import ColumnBinding, Layout
from streamer.readers.tabular.table import Table
from streamer.readers.tabular.track_column import is_course
from streamer.readers.tabular.unit_verification import verify_units
from streamer.readers.units import get_base_unit, get_conversion_factor, is_unit

_UNAMBIGUOUS_TRACK_ALIASES = TRACK_ALIASES.replace(" track ", " ")
# These identify a track and a time only in a table with positions; in other tables they may be attributes.
_VEHICLE_ID_PATTERN = re.compile(
    r"(sortie|voyage|journey|trajectory|traj|flight|trip|vessel|ship|boat|aircraft|uav|drone|vehicle)"
    r"(id|no|nr|num|number|name)?|(mission|run|session)id|track(no|nr|num|number|name)"
)
_DATE_AND_TIME = re.compile(r"\d+[-/.]\d+[-/.]\d+[ T]\d+:\d\d")
# dump1090's `hex`, or `groundspeed` or `gs` beside any other address, marks a table in the units that ADS-B sends.
_ADS_B_UNITS = {"altitude": "ft", "speed": "kn", "vertical_rate": "fpm"}
_AIS_UNITS = {"speed": "kn"}
# ITU-R M.1371: what AIS sends for "not available". AIS-catcher prints 102.3 from a 32-bit float.
_AIS_MISSING_CODES = {"lat": (91.0,), "lon": (181.0,), "speed": (102.3, 102.300003), "course": (360.0, 511.0)}
_ON_GROUND_LABELS = frozenset({"ground"})

__all__ = ["ColumnBinding", "Layout", "detect_columns"]


def detect_columns(
    table: Table,
    fields: Mapping[str, str] = FIELDS,
    text: Collection[str] = (),
    skip: Collection[str] = (),
    states: Mapping[str, Collection[str]] | None = None,
) -> Layout:
    """Detect the columns of the track, the time and the `fields` ({name: unit}), excluding those in `skip`.

    A column with exactly a field's name is that field. Fields in `text` are categorical, even if their cells are
    numbers. A numeric field's cell may name one of its `states`. An assumed unit is checked against the positions.
    """
    layout = _bind_columns(table, fields, text, skip, states, TRACK_ALIASES)
    if layout.track and normalize_column_name(layout.track) == "track" and _is_course_column(table, layout.track, skip):
        layout = _bind_columns(table, fields, text, skip, states, _UNAMBIGUOUS_TRACK_ALIASES)
    return verify_units(table, layout, fields)


def _is_course_column(table: Table, column: str, skip: Collection[str]) -> bool:
    """Return whether `column`, which is named `track`, is an aircraft's course instead of an identifier."""
    if not table.is_numeric(column) or not 0 <= np.nanmax(numbers := table.parse_numbers(column, {})) <= 360:
        return False
    columns = _UnboundColumns(table, skip)
    if (
        np.nanmax(numbers % 1) > 0
        or is_unit(table.units.get(column, ""))
        or any(columns.find_by_names(ADDRESS_ALIASES))
    ):
        return True
    try:
        motion = _bind_columns(table, FIELDS, (), skip, None, _UNAMBIGUOUS_TRACK_ALIASES)
    except InputError:  # the unit of a column that is not a model input
        motion = _bind_columns(table, {"course": FIELDS["course"]}, (), skip, None, _UNAMBIGUOUS_TRACK_ALIASES)
    if "course" not in motion.values or motion.values["course"].column != column:
        return False
    if (result := is_course(motion.build_frame(table, {}))) is None:
        raise InputError(
            f"{table.source}: column {format_value(column)} may hold the course or numbers of tracks;"
            " rename it to course or to track_id"
        )
    return result


def _bind_columns(
    table: Table,
    fields: Mapping[str, str],
    text: Collection[str],
    skip: Collection[str],
    states: Mapping[str, Collection[str]] | None,
    track_aliases: str,
) -> Layout:
    columns = _UnboundColumns(table, skip)
    is_ads_b = any(columns.find_by_names(ADDRESS_ALIASES)) and any(columns.find_by_names("groundspeed gs hex"))
    is_ais = any(columns.find_by_names("mmsi"))
    default_units = _ADS_B_UNITS if is_ads_b else _AIS_UNITS if is_ais else {}
    exact_matches = {name: column for name in fields if (column := columns.bind_exact_match(name))}
    track = columns.bind(
        next((c for c, _ in columns.find_by_names(track_aliases) if not _is_row_id_column(table, c)), None)
    )
    time, date = _detect_time_columns(columns)
    values = {}
    for name, unit in fields.items():
        aliases = get_field_aliases(name, fields)
        candidates = (
            [(exact_matches[name], table.units.get(exact_matches[name]))]
            if name in exact_matches
            else columns.find_by_quantity(name, aliases, unit)
        )
        state_names = frozenset(map(str.casefold, (states or {}).get(name, ())))
        for column, stated_unit in candidates:
            columns.bind(column)
            if name in text or (
                not aliases and not state_names and not table.is_numeric(column) and any(table.get_text(column))
            ):
                values[name] = ColumnBinding(column, is_text=True)
                break
            if name in ("lat", "lon") and not is_unit(stated_unit or ""):  # such as °N or WGS84
                stated_unit = None
            source_unit = stated_unit or (default_units.get(name) if aliases else None) or unit
            try:
                scale = get_conversion_factor(source_unit, unit) if unit else 1.0
            except InputError as error:
                raise InputError(f"{table.source}: column {format_value(column)}: {error}") from None
            missing_codes = _AIS_MISSING_CODES.get(name, ()) if is_ais else ()
            values[name] = ColumnBinding(
                column,
                source_unit,
                scale,
                "" if stated_unit or name in ("lat", "lon") else " assumed",
                missing_codes,
                _ON_GROUND_LABELS if name == "altitude" else frozenset(),
                states=state_names,
            )
            break
    sensor, stage = (
        columns.bind(next((c for c, _ in columns.find_by_names(name)), None)) for name in ("sensor", "stage")
    )
    if {"lat", "lon"} <= values.keys() or {"x", "y"} <= values.keys():
        track = track or columns.bind(
            next((c for c in columns.unbound if _VEHICLE_ID_PATTERN.fullmatch(normalize_column_name(c))), None)
        )
        if not time and len(date_columns := [c for c in columns.unbound if _is_datetime_column(table, c)]) == 1:
            time = ColumnBinding(date_columns[0])
    return Layout(track, time, date, sensor, stage, values)


class _UnboundColumns:
    """The columns that are not bound yet."""

    def __init__(self, table: Table, skip: Collection[str]) -> None:
        self.table = table
        skipped = set(map(table.find_column, skip))
        self.unbound = [name for name in table.names if name not in skipped]

    def bind(self, column: str | None) -> str | None:
        self.unbound = [name for name in self.unbound if name != column]
        return column

    def bind_exact_match(self, name: str) -> str | None:
        column = self.table.find_column(name) or self.table.find_column(f"values.{name}")
        return self.bind(column) if column in self.unbound else None

    def find_by_names(self, names: str) -> Iterator[tuple[str, str | None]]:
        """Yield the columns that match `names`, each with the unit from the row of units or implied by its name."""
        for name, _, implied in (entry.partition(":") for entry in names.split()):
            for column in self.unbound:
                if normalize_column_name(column.removeprefix("# ").removeprefix("values.")) == normalize_column_name(
                    name
                ):
                    yield column, self.table.units.get(column, implied or None)

    def find_by_quantity(self, name: str, aliases: str, unit: str) -> Iterator[tuple[str, str | None]]:
        """Yield as `find_by_names` does, and also columns whose name ends in a unit compatible with `unit`."""
        for entry in [name.replace(" ", "_").replace(":", ""), *aliases.split()]:
            yield from self.find_by_names(entry)
            for column in self.unbound:
                base_name, suffix_unit = split_column_unit(column)
                if suffix_unit and normalize_column_name(base_name) == normalize_column_name(entry.partition(":")[0]):
                    suffix_unit = (
                        "m/s" if suffix_unit.casefold() == "ms" and get_base_unit(unit) == "m/s" else suffix_unit
                    )
                    if get_base_unit(suffix_unit) == get_base_unit(unit):
                        yield column, suffix_unit


def _is_row_id_column(table: Table, column: str) -> bool:
    return normalize_column_name(column) == "id" and len(set(table.get_text(column))) == len(table)


def _is_datetime_column(table: Table, column: str) -> bool:
    return bool(_DATE_AND_TIME.match(next(filter(None, table.get_text(column)), "")))


def _detect_time_columns(columns: _UnboundColumns) -> tuple[ColumnBinding | None, str | None]:
    table = columns.table
    column, unit = next(columns.find_by_quantity("t", TIME_ALIASES, "s"), (None, None))
    if column is None:
        return None, None
    columns.bind(column)
    if table.is_numeric(column):
        if not unit and _may_be_serial_dates(table.parse_numbers(column, {})):
            raise InputError(
                f"{table.format_location(0, column)}: {format_value(table.columns[column][0])} may be"
                " seconds or a spreadsheet's count"
                " of days; format the cells as dates, or end the column's name in _s or _days"
            )
        return ColumnBinding(
            column, unit or "", get_conversion_factor(unit, "s") if unit and get_base_unit(unit) == "s" else 1.0
        ), None
    date = next((name for name, _ in columns.find_by_names(DATE_ALIASES)), None)
    is_time_of_day = date and not (table.parse_times(column, {}) > 86_400).any()
    return ColumnBinding(column), columns.bind(date) if is_time_of_day else None


def _may_be_serial_dates(times: Floats) -> bool:
    """Return whether `times` may be spreadsheet serial dates: days since 1900, with very small increments."""
    steps = np.diff(np.unique(times[~np.isnan(times)]))
    return bool(len(steps) and 30_000 < np.nanmin(times) < np.nanmax(times) < 60_000 and np.median(steps) < 0.009)
