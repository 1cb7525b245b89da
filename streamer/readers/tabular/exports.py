"""Normalizes the tables of programs whose header alone does not say how to read them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamer.names import normalize_column_name
from streamer.readers.input_file import get_file_stem
from streamer.readers.tabular.table import Table
from streamer.readers.units import is_unit

_THOUSANDS_SEPARATOR = re.compile(r"[.,](?=\d{3}$)")
_EDGETX_COLUMN = re.compile(r"(GSpd|Hdg|G?Alt|VSpd)\((.+)\)")
_EDGETX_UNITS = {"f/s": "ft/s", "f": "ft"}
"""The unit names that only EdgeTX and OpenTX use."""
_DANISH_AIS_COLUMNS = {"timestamp", "typeofmobile", "mmsi"}


def normalize_export(table: Table) -> Table:
    """Return `table` with the columns, units and date order of the program that wrote it, if that is recognised."""
    names = {normalize_column_name(name): name for name in table.names}
    if names.keys() >= _DANISH_AIS_COLUMNS:  # the Danish Maritime Authority's AIS archive
        return replace(table, default_day_first=True)
    if "customdatelocal" in names:  # a DJI flight record from PhantomHelp
        return replace(table, default_day_first=False)
    if "gps" in names and _is_edgetx(table.names):
        return _normalize_edgetx(table, names["gps"])
    return _normalize_flightradar(table, names)


def rename_repeated_columns(names: list[str]) -> list[str]:
    """Number the repeated `names` of an EdgeTX or DJI export, in which two sensors may have one name."""
    if not _is_edgetx(names) and "OSD.latitude" not in names:
        return names
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        unique_names.append(f"{name} #{counts[name]}" if name and counts[name] > 1 else name)
    return unique_names


def _is_edgetx(names: list[str]) -> bool:
    keys = set(map(normalize_column_name, names))
    return "time" in keys and any(key.startswith(("txbat", "gspd", "rqly", "rxbt")) for key in keys)


def _normalize_edgetx(table: Table, gps_column: str) -> Table:
    """Split the "lat lon" column of an EdgeTX or OpenTX log, which is empty without a fix, and translate its units."""
    pairs = [(cell or "").partition(" ") for cell in table.get_text(gps_column)]
    columns: dict[str, Sequence[Any]] = {}
    for name, cells in table.columns.items():
        if name == gps_column:
            columns |= {"GPS latitude": [lat for lat, _, _ in pairs], "GPS longitude": [lon for _, _, lon in pairs]}
            continue
        columns[name] = cells
        if (match := _EDGETX_COLUMN.fullmatch(name)) and (
            match[2] in _EDGETX_UNITS or (match[1] == "Hdg" and not is_unit(match[2]))
        ):
            # The degree sign depends on the firmware's font. The original column stays, for users' mappings.
            columns[f"{match[1]}({_EDGETX_UNITS.get(match[2], 'deg')})"] = cells
    return replace(table, columns=columns)


def _normalize_flightradar(table: Table, names: Mapping[str, str]) -> Table:
    """Split the "lat,lon" column of a Flightradar24 table and set its units to feet and knots.

    Return any other table unchanged.
    """
    if not names.keys() >= {"position", "altitude", "speed", "direction"} or not names.keys() & {"utc", "callsign"}:
        return table
    pairs = [(cell or "").partition(",") for cell in table.get_text(names["position"])]
    if not any(comma for _, comma, _ in pairs):
        return table
    columns = {name: cells for name, cells in table.columns.items() if name != names["position"]}
    columns |= {"Latitude": [lat for lat, _, _ in pairs], "Longitude": [lon for _, _, lon in pairs]}
    # Altitudes are whole feet, and 0 means "on the ground", at any airfield's height.
    cells = zip(table.get_text(names["altitude"]), table.parse_numbers(names["altitude"], {}), strict=True)
    columns[names["altitude"]] = [
        _THOUSANDS_SEPARATOR.sub("", cell) if cell and feet != 0 else "" for cell, feet in cells
    ]
    if "callsign" in names:  # empty until it is first received
        callsigns = table.get_text(names["callsign"])
        last = next(filter(None, callsigns), get_file_stem(table.source))
        columns[names["callsign"]] = [last := callsign or last for callsign in callsigns]
    return replace(table, columns=columns, units={names["altitude"]: "ft", names["speed"]: "kn"} | table.units)
