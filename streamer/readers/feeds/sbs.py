"""Parses SBS (BaseStation) lines, from port 30003 of most ADS-B receivers, as records for the `sbs` feed."""

import re
from collections.abc import Iterator

from streamer.errors import InputError, format_value
from streamer.readers.feeds.binary_framing import Record
from streamer.readers.input_file import InputFile

_LINE = re.compile(r"""(?mi)^"?(MSG|MLAT)"?([,;\t])([ "]*\w*"?\2){3}[ "]*~?[0-9A-F]{6}"?\2""")
_IGNORED_PREFIXES = ("SEL", "ID", "AIR", "STA", "CLK", "SEP=", "#", "```")
_HEX_IDENT_INDEX = 4
_DATE_INDICES = (("generated", 6), ("logged", 8))
"""The index of each date field. The next field is its time of day."""
_FIELD_INDICES = {
    "callsign": 10,
    "altitude": 11,
    "ground_speed": 12,
    "track": 13,
    "latitude": 14,
    "longitude": 15,
    "vertical_rate": 16,
    "squawk": 17,
    "is_on_ground": 21,
}


def is_sbs(file: InputFile) -> bool:
    """Return whether the first 4096 characters of `file` contain an SBS line."""
    return bool(_LINE.search(file.head_text[:4096]))


def parse_line(line: str) -> Record | None:
    """Parse one line. Return None if it has no motion data; raise InputError if it is malformed."""
    separator = "\t" if "\t" in line else ";" if ";" in line else ","  # the others, if a spreadsheet saved it
    cells = [cell.strip(' "\r\n') for cell in line.split(separator)]
    if not any(cells) or cells[0].upper().startswith(_IGNORED_PREFIXES):
        return None
    if cells[0].upper() not in ("MSG", "MLAT") or len(cells) < 18 or ('"' in line and len(cells) > 22):
        raise InputError(
            f"{format_value(line.strip())} is not a whole SBS line, which starts with MSG and has 22 fields"
        )
    record = {name: cells[index] for name, index in _FIELD_INDICES.items() if index < len(cells) and cells[index]}
    for name in ("altitude", "vertical_rate"):
        if name in record:
            record[name] = record[name].removesuffix("H")  # dump1090's suffix for a value from GNSS
            if separator == ";":  # these are integers, so a point is a thousands separator
                record[name] = re.sub(r"\.(?=\d{3}$)", "", record[name])
    for name, index in _DATE_INDICES:
        if cells[index + 1]:
            record[name] = f"{cells[index].replace('/', '-')} {cells[index + 1]}".strip()
    return record | {"hex_ident": cells[_HEX_IDENT_INDEX].lower()}


def read_sbs(file: InputFile) -> Iterator[tuple[int, Record]]:
    """Yield (line number, record) pairs. Malformed lines are passed to the file's `report`."""
    for line_number, line in enumerate(iter(lambda: file.text.readline(4096), ""), 1):
        try:
            if record := parse_line(line):
                yield line_number, record
        except InputError as error:
            file.report(
                f"{file.name}: line {line_number}: {error if line.endswith(chr(10)) else 'the file is cut short here'}"
            )
