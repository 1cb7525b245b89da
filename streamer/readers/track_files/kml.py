"""Reads the tracks of KML and KMZ: `gx:Track`, or else placemarks with a time, or else lines."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, pairwise, zip_longest
from typing import IO, Any

from streamer.errors import InputError
from streamer.readers.input_file import InputFile
from streamer.readers.track_files.fixes import FixBuilder, NumberedFix
from streamer.readers.track_files.xml_stream import XmlElement, iterate_elements

MAX_VALUES = 5_000_000
"""The maximum count of times, coordinates and data values in a file, which is held in memory."""
MAX_KMZ_DOCUMENT_BYTES = 512 << 20
_GEOMETRY_PREFERENCE = ("Track", "Point", "LineString")
_COORDINATE_TUPLE = re.compile(r"[^\s,]+(?:\s*,\s*[^\s,]+)*")


@dataclass(slots=True)
class _Geometry:
    kind: str = ""
    altitude_mode: str = ""
    times: list[str] = field(default_factory=list)
    coordinates: list[tuple[int, str]] = field(default_factory=list)
    """The line number, and the text of longitude, latitude and optional altitude."""
    arrays: dict[str, list[str]] = field(default_factory=dict)


@dataclass(slots=True)
class _Placemark:
    folder_index: int = 0
    name: str = ""
    time: str = ""
    cells: dict[str, str] = field(default_factory=dict)
    geometries: list[_Geometry] = field(default_factory=list)


_Part = tuple[_Placemark, _Geometry]


def find_kmz_document(archive: zipfile.ZipFile) -> zipfile.ZipInfo | None:
    """Return the main document of a KMZ archive, which is its first .kml file of least depth, or None."""
    documents = [member for member in archive.infolist() if member.filename.lower().endswith(".kml")]
    return min(documents, key=lambda member: member.filename.count("/"), default=None)


def read_kmz(file: InputFile, content: bytes) -> Iterator[NumberedFix]:
    """Yield the fixes of the main document in the archive `content`."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    document = find_kmz_document(archive)
    assert document
    if document.file_size > MAX_KMZ_DOCUMENT_BYTES:
        raise InputError(f"{file.name}: its KML document is over {MAX_KMZ_DOCUMENT_BYTES >> 20} MB; split the file")
    try:
        with archive.open(document) as stream:
            yield from read_kml(file, stream)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{file.name}: not a readable KMZ archive ({error}); save it again as KML") from None


def read_kml(file: InputFile, stream: IO[bytes]) -> Iterator[NumberedFix]:
    """Yield the fixes of the most informative kind of geometry, since exporters write one path in several kinds."""
    builder = FixBuilder(file)
    placemarks = _collect_placemarks(file, stream, builder)
    kinds = {geometry.kind for placemark in placemarks for geometry in placemark.geometries}
    if sum(geometry.kind == "Point" for placemark in placemarks for geometry in placemark.geometries) <= 2:
        kinds = kinds - {"Point"} or kinds  # markers of the start and the end
    kind = next((kind for kind in _GEOMETRY_PREFERENCE if kind in kinds), None)
    paths = [[(placemark, part) for part in placemark.geometries if part.kind == kind] for placemark in placemarks]
    paths = [parts for parts in paths if parts]
    tracks = _group_points([parts[0] for parts in paths]) if kind == "Point" else ((p[0][0].name, p) for p in paths)
    for name, parts in tracks:
        yield from _convert_track(file, builder.allocate_track_id(name), parts)


def _group_points(points: list[_Part]) -> Iterator[tuple[str, list[_Part]]]:
    """Yield a track for each KML folder, or for each name in one where names recur and times repeat or go back."""
    for _, group in groupby(points, lambda point: point[0].folder_index):
        folder_points = list(group)
        points_by_name: dict[str, list[_Part]] = {}
        for point in folder_points:
            points_by_name.setdefault(point[0].name, []).append(point)
        is_sequence = all(first.time < second.time for (first, _), (second, _) in pairwise(folder_points))
        if not is_sequence and 2 * len(points_by_name) <= len(folder_points):
            yield from points_by_name.items()
        else:
            yield "", folder_points


def _convert_track(file: InputFile, track_id: str, parts: list[_Part]) -> Iterator[NumberedFix]:
    # A path that is drawn on the ground has the altitude 0 throughout.
    has_altitude = any(
        "".join(_split_coordinates(text)[2:]).strip("-0.") for _, geometry in parts for _, text in geometry.coordinates
    )
    for placemark, geometry in parts:
        times = [placemark.time] if geometry.kind == "Point" else geometry.times
        if times and len(times) != len(geometry.coordinates):
            file.report(
                f"{file.name}: line {geometry.coordinates[0][0]}: {len(times):,} times for"
                f" {len(geometry.coordinates):,} coordinates, so this path is not read; give each coordinate one `when`"
            )
            continue
        columns = ["lon", "lat", "height_m" if geometry.altitude_mode == "relativeToGround" else "altitude_m"]
        for index, (line, text) in enumerate(geometry.coordinates):
            cells: dict[str, Any] = {
                name: cells[index] for name, cells in geometry.arrays.items() if index < len(cells)
            }
            cells |= zip_longest(columns[: 2 + has_altitude], _split_coordinates(text)[: 2 + has_altitude])
            yield line, {**placemark.cells, **cells, "track_id": track_id, **({"time": times[index]} if times else {})}


def _split_coordinates(text: str) -> list[str]:
    return text.replace(",", " ").split(maxsplit=3)[:3]


def _collect_placemarks(file: InputFile, stream: IO[bytes], builder: FixBuilder) -> list[_Placemark]:
    placemarks: list[_Placemark] = []
    placemark, geometry = _Placemark(), _Geometry()
    values: list[str] = []
    value_count = 0

    def count_value(element: XmlElement) -> None:
        nonlocal value_count
        if (value_count := value_count + 1) > MAX_VALUES:
            raise InputError(f"{file.name}: line {element.line}: over {MAX_VALUES:,} values; split the file")

    def close_geometry(kind: str) -> _Geometry:
        geometry.kind = kind
        if geometry.coordinates:
            placemark.geometries.append(geometry)
        return _Geometry()

    def close_placemark() -> _Placemark:
        # A point without a time is a marker, not a fix.
        placemark.geometries = [part for part in placemark.geometries if part.kind != "Point" or placemark.time]
        if placemark.geometries:
            placemarks.append(placemark)
        return _Placemark(placemark.folder_index)

    for element in iterate_elements(file, stream):
        match element.parent, element.name:
            case "Track", "when":
                count_value(element)
                geometry.times.append(element.text)
            case ("Track", "coord") | ("Point", "coordinates"):
                count_value(element)
                geometry.coordinates.append((element.line, element.text))
            case "LineString", "coordinates":
                for match in _COORDINATE_TUPLE.finditer(element.text):
                    count_value(element)
                    geometry.coordinates.append((element.line, match[0]))
            case "Track" | "Point" | "LineString" | "MultiTrack", "altitudeMode":
                geometry.altitude_mode = element.text
            case "SimpleArrayData" | "Data", "value":
                count_value(element)
                values.append(element.text)
            case _, "SimpleArrayData" | "Data" | "SimpleData":
                if "Placemark" in element.ancestors and (name := element.attributes.get("name")):
                    builder.register_column(name, element.line)
                    if element.name == "SimpleArrayData":
                        geometry.arrays[name] = values
                    else:
                        placemark.cells[name] = values[0] if values else element.text
                values = []
            case _, "Track" | "Point" | "LineString":
                altitude_mode, geometry = geometry.altitude_mode, close_geometry(element.name)
                geometry.altitude_mode = altitude_mode if element.parent == "MultiTrack" else ""
            case "Placemark", "name":
                placemark.name = element.text
            case ("TimeStamp", "when") | ("TimeSpan", "begin") if element.ancestors[-2:-1] == ("Placemark",):
                placemark.time = element.text
            case _, "Placemark":
                placemark, geometry = close_placemark(), _Geometry()
            case _, "Folder" | "Document":
                placemark.folder_index += 1
    if geometry.times:  # the file is cut short
        del geometry.times[len(geometry.coordinates) :]
        close_geometry("Track")
    close_placemark()
    return placemarks
