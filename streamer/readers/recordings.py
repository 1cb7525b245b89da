"""Recordings: JSON Lines of readings, frames and stage changes, each a payload with `track` added.

The first line also carries `"format": 1`. A line may add `truth`, for scoring, and `received`, the wall clock at which
it arrived, so that a reading without `t` is stamped as it was live.
"""

import gzip
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from streamer.engine.events import Frame, Reading
from streamer.errors import InputError, format_value
from streamer.protocol.payloads import InputEvent, create_encoder, from_record
from streamer.readers.default_timestamps import NominalClock
from streamer.readers.input_file import InputFile
from streamer.readers.json_stream import is_json, read_json

FORMAT = 1


class RecordedEvent(NamedTuple):
    """One parsed line of a recording."""

    line: int
    event: InputEvent
    truth: Any
    """The line's `truth`, such as {"intent": "survey"}, or None. In a frame its values are columns."""


def open_output(path: str | Path) -> IO[bytes]:
    """Open `path` for writing, with gzip compression if its name ends in .gz."""
    if str(path).lower().endswith(".gz"):
        return cast(IO[bytes], gzip.GzipFile(path, "wb", compresslevel=1, mtime=0))
    return Path(path).open("wb")


class RecordingEncoder:
    """Serializes the lines of one recording."""

    def __init__(self) -> None:
        self.count = 0
        self._encode = create_encoder("json")

    def encode_line(self, record: Mapping[str, Any]) -> bytes:
        """Serialize `record` as one line. The first line also gets the `format` key."""
        line = self._encode(record if self.count else {**record, "format": FORMAT}) + b"\n"
        self.count += 1
        return line


def write_recording(path: str | Path, records: Iterable[Mapping[str, Any]]) -> int:
    """Write `records`, in the form that `payloads.to_record` returns. Return the number of lines."""
    lines = RecordingEncoder()
    with open_output(path) as stream:
        stream.writelines(map(lines.encode_line, records))
    return lines.count


def is_recording(file: InputFile) -> bool:
    """Return whether `file` is a recording.

    A large frame's `values` may start after the file's head, so an unterminated list of tracks also counts.
    """
    text = file.head_text
    has_values = re.search(r'"track"\s*:', text) and re.search(r'"values"\s*:\s*\{', text)
    return is_json(file) and bool(has_values or re.match(r'[^\[]*"track"\s*:\s*\[[^\n]*$', text))


def read_recording(file: InputFile, clock: NominalClock | None = None) -> Iterator[RecordedEvent]:
    """Yield the parsed lines in order. An invalid line is passed to the file's `report`."""
    clock = clock or NominalClock()
    now = time.time()
    for line, record in read_json(file):
        try:
            received = record.get("received") if isinstance(record, dict) else None
            event = from_record(record, received if type(received) in (int, float) else now)  # type: ignore[arg-type]
        except InputError as error:
            file.report(f"{file.name}: line {line}: {error}")
            continue
        if record.get("format", FORMAT) != FORMAT:
            raise InputError(
                f"{file.name}: line {line}: a recording of format {format_value(record['format'])};"
                f" this streamer reads format {FORMAT}, so install a newer one"
            )
        if received is None and isinstance(event, Reading | Frame):
            clock.stamp_event(event)
        yield RecordedEvent(line, event, record.get("truth"))
