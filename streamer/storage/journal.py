"""The write-ahead log, to which each MQTT message is written before it is acknowledged.

A journal is a directory of segments, each named after its first record's sequence number. A record is stored as its
length, its CRC-32 and its MessagePack body. A completed write survives a process crash, and after `sync` also a power
failure. The journal is also the inbound queue: `read_next_record` returns each record once, in order.
"""

import contextlib
import struct
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import structlog

from streamer.file_writes import sync_path
from streamer.mqtt.connection import Message
from streamer.storage.pinned_file import PinnedFile

DEFAULT_SEGMENT_BYTES = 8 * 2**20
_HEADER = struct.Struct("<II")
_FREE_SPACE_PROBE_BYTES = 2**20

log = structlog.get_logger()


class JournalRecord(NamedTuple):
    """Messages that were read from the socket together. A record without messages is a wall-clock tick."""

    number: int
    received: float
    messages: list[Message]
    committed_sequence: int
    """The delivery watermark when this was written: all output of the records up to it was acknowledged."""


def _encode_record(record: JournalRecord) -> tuple[Any, ...]:
    """Return the stored form: [number, received, [[topic, payload, retained], ...], committed_sequence]."""
    return record.number, record.received, record.messages, record.committed_sequence


def _decode_record(stored: tuple[Any, ...]) -> JournalRecord:
    number, received, messages, committed_sequence = stored
    return JournalRecord(
        number=number,
        received=received,
        messages=list(map(Message._make, messages)),
        committed_sequence=committed_sequence,
    )


class JournalError(Exception):
    """The journal cannot be written, so nothing may be acknowledged."""


class _Segment(PinnedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.size_bytes = path.stat().st_size
        self.read_offset = 0

    def read_record(self, offset: int) -> tuple[JournalRecord | None, int]:
        """Return the record at `offset`, or None if it is damaged, and the offset of the next record."""
        self.reader.seek(offset)
        if len(header := self.reader.read(_HEADER.size)) < _HEADER.size:
            return None, self.size_bytes
        size, checksum = _HEADER.unpack(header)
        if (end_offset := offset + _HEADER.size + size) > self.size_bytes:
            return None, self.size_bytes
        if not size or zlib.crc32(body := self.reader.read(size)) != checksum:
            return None, end_offset
        return _decode_record(msgpack.unpackb(body, use_list=False)), end_offset


def list_segment_paths(directory: Path) -> list[Path]:
    """Return the segment files of the journal in `directory`, oldest first."""
    return sorted(directory.glob("[0-9]" * 16 + ".log"))


class Journal:
    """`repair` must relink every file in `segments` that has been deleted or replaced, or raise OSError."""

    def __init__(
        self, directory: Path, segment_bytes: int = DEFAULT_SEGMENT_BYTES, repair: Callable[[], None] = lambda: None
    ) -> None:
        self.directory = directory
        self.last_sequence = 0
        self.committed_sequence = 0
        """The highest delivery watermark in any record."""
        self.read_bytes = 0
        """The size of the records that `read_next_record` has returned. The consumer resets it at each checkpoint."""
        self.segments: list[_Segment] = []
        self.damaged_paths: list[Path] = []
        """The segments in which `recover` skipped bytes."""
        self._segment_bytes, self._repair = segment_bytes, repair
        self._unread_segments: deque[_Segment] = deque()
        self._read_sequence = 0
        self._file: FileIO | None = None
        self._unsynced_paths: set[Path] = set()
        self._pack = msgpack.Packer().pack
        directory.mkdir(exist_ok=True)

    @property
    def written_bytes(self) -> int:
        """The size of all segments."""
        return sum(segment.size_bytes for segment in self.segments)

    @property
    def unread_bytes(self) -> int:
        return sum(segment.size_bytes - segment.read_offset for segment in self._unread_segments)

    def recover(self, after_sequence: int) -> Iterator[JournalRecord]:
        """Yield the intact records numbered above `after_sequence`, which `read_next_record` will also return.

        Exhaust the iterator before calling `append`.
        """
        self.last_sequence = self.committed_sequence = self._read_sequence = after_sequence
        self.segments = list(map(_Segment, list_segment_paths(self.directory)))
        self._unread_segments = deque(self.segments)
        for segment in self.segments:
            offset = damaged_bytes = 0
            while offset < segment.size_bytes:
                record, end_offset = segment.read_record(offset)
                if record is None:
                    damaged_bytes += end_offset - offset
                else:
                    self.committed_sequence = max(self.committed_sequence, record.committed_sequence)
                    if record.number > self.last_sequence:
                        self.last_sequence = record.number
                        yield record
                offset = end_offset
                if self.last_sequence == after_sequence:
                    segment.read_offset = offset
            if damaged_bytes:
                self.damaged_paths.append(segment.path)
        # Do not reuse a damaged record's number: the new record would be treated as already committed.
        self.last_sequence = max(self.last_sequence, self.committed_sequence)

    def read_next_record(self) -> JournalRecord | None:
        """Return the oldest intact record that has not been returned yet, or None if there is none."""
        while self._unread_segments:
            segment = self._unread_segments[0]
            if (offset := segment.read_offset) < segment.size_bytes:
                record, segment.read_offset = segment.read_record(offset)
                if record is None and segment.path not in self.damaged_paths:
                    self.damaged_paths.append(segment.path)
                    log.error("skipped a journal record that was damaged after it was written", file=str(segment.path))
                if record and record.number > self._read_sequence:
                    self._read_sequence = record.number
                    self.read_bytes += segment.read_offset - offset
                    return record
            elif len(self._unread_segments) > 1:
                self._unread_segments.popleft()
            else:
                break
        return None

    def append(self, received: float, messages: list[Message], committed_sequence: int) -> JournalRecord:
        """Write and return a record of `messages`, received at Unix time `received`. Raise JournalError on failure."""
        record = JournalRecord(self.last_sequence + 1, received, messages, committed_sequence)
        self._write_record(record)
        self.last_sequence += 1
        if self.segments[-1].size_bytes >= self._segment_bytes:
            self.rotate()
        return record

    def write_watermark(self, committed_sequence: int) -> None:
        """Store the watermark in a record without messages. A failure is ignored: it only causes duplicate output."""
        if committed_sequence > self.committed_sequence:
            with contextlib.suppress(JournalError):
                self._write_record(JournalRecord(0, 0.0, [], committed_sequence))

    def _write_record(self, record: JournalRecord) -> None:
        body = self._pack(_encode_record(record))
        self._write_bytes(_HEADER.pack(len(body), zlib.crc32(body)) + body, retain=True)
        self.committed_sequence = record.committed_sequence

    def has_free_space(self) -> bool:
        """Return whether a probe of `_FREE_SPACE_PROBE_BYTES` can be written. The probe is removed again."""
        try:
            self._write_bytes(bytes(_FREE_SPACE_PROBE_BYTES), retain=False)
        except JournalError:
            return False
        return True

    def _write_bytes(self, data: bytes, retain: bool) -> None:
        try:
            if not self._write_to_segment(data, retain):
                self._repair()
                self.rotate()
                if not self._write_to_segment(data, retain):
                    raise JournalError(f"{self.directory}: the directory is being deleted")
        except OSError as error:
            raise JournalError(f"{self.directory}: {error.strerror or error}") from None

    def _write_to_segment(self, data: bytes, retain: bool) -> bool:
        """Append `data`, and return whether the segment is still linked. Keep `data` only if it is and `retain`."""
        file = self._file or self._open_segment()
        segment, written_count, is_linked = self.segments[-1], 0, False
        try:
            while written_count < len(data):
                written_count += file.write(data[written_count:])
            is_linked = segment.is_linked()
        finally:
            if is_linked and retain:
                segment.size_bytes += written_count
                self._unsynced_paths.add(segment.path)
            elif written_count:
                try:
                    file.truncate(segment.size_bytes)
                except OSError:
                    self.rotate()
        return is_linked

    def _open_segment(self) -> FileIO:
        self._repair()
        path = self.directory / f"{self.last_sequence + 1:016d}.log"
        # An existing segment of this name has no intact record other than watermarks.
        if self.segments and self.segments[-1].path == path:
            self._delete_segment(self.segments[-1])
        path.write_bytes(b"")
        segment, self._file = _Segment(path), FileIO(path, "a")
        self.segments.append(segment)
        self._unread_segments.append(segment)
        self._unsynced_paths.add(self.directory)
        return self._file

    def rotate(self) -> None:
        """Close the segment for writing. The next record starts a new one."""
        if self._file:
            self._file.close()
        self._file = None

    def trim(self, max_sequence: int) -> None:
        """Delete the segments that have no record numbered above `max_sequence`."""
        last_sequences = [int(segment.path.stem) - 1 for segment in self.segments[1:]] + [
            max_sequence + 1 if self._file else self.last_sequence
        ]
        for segment, last_sequence in zip(list(self.segments), last_sequences, strict=False):
            if last_sequence <= max_sequence:
                self._delete_segment(segment)

    def _delete_segment(self, segment: _Segment) -> None:
        self.segments.remove(segment)
        if segment in self._unread_segments:
            self._unread_segments.remove(segment)
        is_linked = segment.is_linked()
        segment.reader.close()
        if is_linked:
            segment.path.unlink(missing_ok=True)

    def sync(self) -> None:
        """Flush written segments to disk with fsync. This may run on another thread."""
        for path in list(self._unsynced_paths):
            self._unsynced_paths.discard(path)
            sync_path(path)
