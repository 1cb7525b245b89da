"""Reads the fixes (B records) of an IGC flight recorder's file."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time

from streamer.readers.input_file import InputFile, get_file_stem
from streamer.readers.midnight_rollover import SECONDS_PER_DAY
from streamer.readers.track_files.fixes import NumberedFix

_FIX = re.compile(r"^B\d{13}[NS]\d{8}[EW][AV]([-\d]\d{4})[-\d]\d{4}", re.M)
_DATE_HEADER = re.compile(r"^H[FOP]DTE", re.M)
_MAX_LINE_CHARACTERS = 1 << 16


def is_igc(file: InputFile) -> bool:
    """Return whether `file` has IGC's date header and a fix, or starts with a recorder's A record and has either."""
    head = file.head_text
    return head.startswith("A") + bool(_DATE_HEADER.search(head)) + bool(_FIX.search(head)) >= 2


def read_igc(file: InputFile) -> Iterator[NumberedFix]:
    """Yield each fix. Its altitude is the pressure altitude, or the GNSS altitude if the recorder has no barometer."""
    from aerofiles.igc.reader import LowLevelReader

    has_barometer = any(map(int, _FIX.findall(file.head_text)))
    track_id, midnight, previous_seconds, previous_position = get_file_stem(file.name), 0.0, None, None
    for line_number, line in enumerate(iter(lambda: file.text.readline(_MAX_LINE_CHARACTERS), ""), 1):
        try:
            if _DATE_HEADER.match(line) and (date := LowLevelReader.decode_H_record(line)["utc_date"]):
                midnight, previous_seconds = datetime.combine(date, time(), UTC).timestamp(), None
            if not line.startswith("B"):
                continue
            if not _FIX.match(line):
                raise ValueError("it does not have the layout of a B record")
            fix = LowLevelReader.decode_B_record(line)
        except ValueError as error:
            file.report(f"{file.name}: line {line_number}: not a valid IGC record ({error}); correct or remove it")
            continue
        seconds = fix["time"].hour * 3600 + fix["time"].minute * 60 + fix["time"].second
        if previous_seconds is not None:
            midnight += SECONDS_PER_DAY * round((previous_seconds - seconds) / SECONDS_PER_DAY)
        # The validity V marks a 2D fix, which has no GNSS altitude, or no fix, which repeats the last position.
        is_3d, position = fix["validity"] == "A", (fix["lat"], fix["lon"])
        lat, lon = position if is_3d or position != previous_position else (None, None)
        altitude = fix["pressure_alt"] if has_barometer else fix["gps_alt"] if is_3d else None
        previous_seconds, previous_position = seconds, position
        yield (
            line_number,
            {"track_id": track_id, "time": midnight + seconds, "lat": lat, "lon": lon, "altitude_m": altitude},
        )
