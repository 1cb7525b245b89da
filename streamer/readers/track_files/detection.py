"""Detects track files from their content, and rejects the formats that no reader takes."""

import io
import re
import zipfile
from collections.abc import Iterator

from streamer.errors import InputError, format_value
from streamer.readers.input_file import InputFile
from streamer.readers.track_files.fixes import NumberedFix
from streamer.readers.track_files.gpx import read_gpx
from streamer.readers.track_files.igc import is_igc, read_igc
from streamer.readers.track_files.kml import find_kmz_document, read_kml, read_kmz
from streamer.readers.track_files.xml_stream import find_root_name

ZIP_SIGNATURE = b"PK\x03\x04"
EXPORT_ADVICE = "export the data as CSV, xlsx, JSON Lines, GPX, KML or IGC"
_WORKBOOK_MEMBER = re.compile(r"(?i)xl[/\\]|content\.xml$")
_AIS_SENTENCE = re.compile(r"(?m)^(?:\\[^\\\n]*\\)?![A-Z]{2}VD[MO],")
_NMEA_SENTENCE = re.compile(r"(?m)^\$G[A-Z](?:GGA|RMC),")


def create_unknown_format_error(file: InputFile, description: str, remedy: str = EXPORT_ADVICE) -> InputError:
    """Return the error for a file in a format that streamer does not read. `description` says what it contains."""
    return InputError(f"{file.name}: unknown format ({description}); {remedy}")


def open_track_archive(file: InputFile) -> Iterator[NumberedFix] | None:
    """Return the fixes of a ZIP archive that is a KMZ, or None if it may be a workbook. Reject any other archive."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(file.content))
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        if file.name.lower().endswith((".kmz", ".zip")):
            raise InputError(f"{file.name}: the archive is cut short or damaged ({error}); copy it again") from None
        return None
    if any(map(_WORKBOOK_MEMBER.match, archive.namelist())):
        return None
    if not find_kmz_document(archive):
        raise create_unknown_format_error(
            file, "a ZIP archive that is neither a workbook nor a KMZ", "extract it, and give one of its files"
        )
    return _require_fixes(file, read_kmz(file, file.content), "KMZ file has no track, timed points or line")


def open_track_text(file: InputFile) -> Iterator[NumberedFix] | None:
    """Return the fixes of a GPX, KML or IGC file, or None if `file` may be a table. Reject other known content."""
    sample = file.head_text[:4096]
    if file.head.startswith(b"%PDF-"):
        raise create_unknown_format_error(file, "a PDF document")
    if sample.count("\0") > 40 or sample.count("\ufffd") > 400:
        is_dji = re.search(r"(?i)flightrecord|FLY\d+\.DAT", file.name)
        remedy = "convert a DJI flight record to CSV with Airdata or PhantomHelp" if is_dji else EXPORT_ADVICE
        raise create_unknown_format_error(file, "binary data, not a table or a flight log that streamer reads", remedy)
    if (root_name := find_root_name(file.head_text)) == "gpx":
        return _require_fixes(file, read_gpx(file), "GPX file has no track points; routes and waypoints are not read")
    if root_name in ("kml", "Document", "Folder", "Placemark"):
        return _require_fixes(file, read_kml(file, file.stream), "KML file has no track, timed points or line")
    if root_name:
        raise create_unknown_format_error(file, f"XML or HTML with the root element {format_value(root_name)}")
    if _AIS_SENTENCE.search(sample):
        raise create_unknown_format_error(file, "AIS sentences in NMEA 0183", "decode them with `AIS-catcher -o 5`")
    if _NMEA_SENTENCE.search(sample):
        raise create_unknown_format_error(file, "GNSS sentences in NMEA 0183", "convert them to GPX")
    return _require_fixes(file, read_igc(file), "IGC file has no valid B record") if is_igc(file) else None


def _require_fixes(file: InputFile, fixes: Iterator[NumberedFix], problem: str) -> Iterator[NumberedFix]:
    if (first := next(fixes, None)) is None:
        raise InputError(f"{file.name}: the {problem}; export a recorded track")
    yield first
    yield from fixes
