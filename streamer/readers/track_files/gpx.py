"""Reads the track points of GPX 1.0 and 1.1."""

from collections.abc import Iterator
from typing import Any

from streamer.readers.input_file import InputFile
from streamer.readers.track_files.fixes import FixBuilder, NumberedFix
from streamer.readers.track_files.xml_stream import iterate_elements

_COLUMN_NAMES = {"ele": "altitude_m"}


def read_gpx(file: InputFile) -> Iterator[NumberedFix]:
    """Yield a fix for each `trkpt`, with a column for each of its fields and extensions, and its track's `type`."""
    builder = FixBuilder(file)
    track_id = track_name = None
    track_cells: dict[str, Any] = {}
    point_cells: dict[str, Any] = {}
    for element in iterate_elements(file, file.stream):
        if element.name == "trkpt":
            track_id = track_id or builder.allocate_track_id(track_name)
            position = {name: element.attributes.get(name) for name in ("lat", "lon")}
            yield element.line, {**track_cells, **point_cells, "track_id": track_id, **position}
            point_cells = {}
        elif "trkpt" in element.ancestors:
            if element.text:
                column = builder.register_column(_COLUMN_NAMES.get(element.name, element.name), element.line)
                point_cells.setdefault(column, element.text)
        elif element.name == "trk":
            track_id, track_name, track_cells = None, None, {}
        elif element.parent == "trk" and element.name == "name":
            track_name = element.text
        elif element.parent == "trk" and element.name == "type":
            track_cells["type"] = element.text
