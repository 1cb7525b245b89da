"""Exports of the history. Each format is an iterator of byte chunks, so memory does not grow with the incidents."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import orjson
from defusedcsv import csv

from streamer.alerts.alert import format_timestamp
from streamer.alerts.history.queries import HistoryReader, IncidentFilter
from streamer.alerts.history.report import export_html
from streamer.alerts.text import get_reason, replace_unprintable
from streamer.errors import InputError, format_unknown_name
from streamer.incidents.incident import JsonObject

_COLUMNS = (
    *("id", "state", "severity", "zone", "tracks", "opened", "entered", "closed", "closest_distance", "lat", "lon"),
    *("cause", "reason", "acknowledged", "acknowledged_by", "note"),
)


class ExportFormat(NamedTuple):
    media_type: str
    export: Callable[[HistoryReader, IncidentFilter], Iterator[bytes]]


def get_export_format(name: str) -> ExportFormat:
    if name.lower() not in EXPORT_FORMATS:
        raise InputError(format_unknown_name("format", name, EXPORT_FORMATS))
    return EXPORT_FORMATS[name.lower()]


def _export_csv(history: HistoryReader, selection: IncidentFilter) -> Iterator[bytes]:
    """Text that a spreadsheet would run as a formula gets an apostrophe. Excel needs the BOM to read UTF-8."""
    yield f"\ufeff{','.join(_COLUMNS)}\r\n".encode()
    for incident in history.iterate_incidents(selection, include_paths=False):
        row = _flatten_incident(incident).values()
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(
            replace_unprintable(cell).strip() if isinstance(cell, str) else cell for cell in row
        )
        yield line.getvalue().encode()


def _export_json(history: HistoryReader, selection: IncidentFilter) -> Iterator[bytes]:
    return _encode_array(b'{"incidents":', history.iterate_incidents(selection, include_paths=True))


def _export_geojson(history: HistoryReader, selection: IncidentFilter) -> Iterator[bytes]:
    """One feature for each incident, with a line for each track. Local `x` and `y` give a null geometry."""
    features = (
        {
            "type": "Feature",
            "id": incident["id"],
            "geometry": _build_geometry(incident),
            "properties": _flatten_incident(incident),
        }
        for incident in history.iterate_incidents(selection, include_paths=True)
    )
    return _encode_array(b'{"type":"FeatureCollection","features":', features)


def _build_geometry(incident: JsonObject) -> JsonObject | None:
    paths = [[(point["lon"], point["lat"]) for point in path if "lat" in point] for path in incident["paths"].values()]
    # A line needs two positions, and one geometry type lets a GIS load the file as one layer.
    lines = [path if len(path) > 1 else path * 2 for path in paths if path]
    return {"type": "MultiLineString", "coordinates": lines} if lines else None


def _flatten_incident(incident: JsonObject) -> JsonObject:
    """Return the scalar values of `_COLUMNS`."""
    acknowledgement, position = incident["acknowledgement"] or {}, incident["position"] or {}
    times = {name: incident[f"{name}_at"] for name in ("opened", "entered", "closed")}
    times["acknowledged"] = acknowledgement.get("at")
    values = {
        **incident,
        **{name: seconds and format_timestamp(seconds) for name, seconds in times.items()},
        "tracks": ", ".join(incident["tracks"]),
        "lat": position.get("lat"),
        "lon": position.get("lon"),
        "reason": get_reason(incident),
        "acknowledged_by": acknowledgement.get("by"),
        "note": acknowledgement.get("note"),
    }
    return {column: values[column] for column in _COLUMNS}


def _encode_array(object_prefix: bytes, items: Iterable[JsonObject]) -> Iterator[bytes]:
    yield object_prefix + b"["
    for index, item in enumerate(items):
        yield (b",\n" if index else b"\n") + orjson.dumps(item)
    yield b"]}\n"


EXPORT_FORMATS = {
    "csv": ExportFormat("text/csv", _export_csv),
    "geojson": ExportFormat("application/geo+json", _export_geojson),
    "json": ExportFormat("application/json", _export_json),
    "html": ExportFormat("text/html", export_html),
}
