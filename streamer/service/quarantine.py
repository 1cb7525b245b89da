"""Prevents a crash loop on a journalled message that kills the process.

A marker file names the records that are being processed. If a start finds it set, the previous process died during
those records, which an external SIGKILL can also cause. They are therefore tested in a forked process, and a message
is quarantined only if this process survives to see it kill two forked processes.
"""

import bisect
import contextlib
import gc
import os
import re
import signal
import struct
import sys
import zlib
from collections.abc import Callable, Iterator
from io import FileIO
from pathlib import Path

import msgpack
import structlog

from streamer.file_writes import write_atomically
from streamer.mqtt.connection import Message
from streamer.service.decoder import Rejection
from streamer.storage.journal import JournalRecord
from streamer.storage.state_directory import StateDirectory

TRIAL_TIMEOUT_SECONDS = 120
_MARKER = struct.Struct("<QQ")
"""The numbers of the first and last record of the batch in progress, or zeros."""
_FILE_NAME = re.compile(r"(\d+)-(\d+)-[0-9a-f]{8}\.msgpack")

Trial = Callable[[list[JournalRecord]], object]
"""Processes records without any effect outside its own process."""
_MessageIndex = tuple[int, int]
"""The number of a record, and the index of a message in it."""

log = structlog.get_logger()


class Quarantine:
    def __init__(self, state: StateDirectory) -> None:
        self.message_count = 0
        """The number of messages that this process has quarantined."""
        self._state, self._marker_path = state, state.path / "processing"
        self._marker_file: FileIO | None = None
        self._repair_count = state.repair_count
        marker = self._marker_path.read_bytes() if self._marker_path.exists() else b""
        first_number, last_number = _MARKER.unpack(marker) if len(marker) == _MARKER.size else (0, 0)
        self._suspect_numbers = range(first_number, last_number + 1)
        self._file_names = {path.name for path in state.quarantine_directory.glob("*.msgpack")}
        self._record_numbers = {int(match[1]) for match in map(_FILE_NAME.fullmatch, self._file_names) if match}

    def __del__(self) -> None:
        if self._marker_file:
            self._marker_file.close()

    @contextlib.contextmanager
    def guard_batch(
        self, records: list[JournalRecord], trial: Trial
    ) -> Iterator[tuple[list[JournalRecord], list[Rejection]]]:
        """Yield `records` without their quarantined messages, and a rejection for each of those.

        The marker is set until the block completes without an exception.
        """
        self._write_marker(records[0].number, records[-1].number)
        if any(record.number in self._suspect_numbers for record in records):
            while message_index := _find_fatal_message(self._remove_quarantined(records)[0], trial):
                self._quarantine_message(records, message_index)
        yield self._remove_quarantined(records) if self._record_numbers else (records, [])
        self._write_marker(0, 0)

    def _write_marker(self, first_number: int, last_number: int) -> None:
        # Without the marker, processing is still correct. The journal reports the cause of a write error.
        with contextlib.suppress(OSError):
            if self._marker_file is None or self._repair_count != self._state.repair_count:
                previous_file, self._marker_file = self._marker_file, FileIO(self._marker_path, "w")
                self._repair_count = self._state.repair_count
                if previous_file:
                    previous_file.close()
            self._marker_file.seek(0)
            self._marker_file.write(_MARKER.pack(first_number, last_number))

    def _remove_quarantined(self, records: list[JournalRecord]) -> tuple[list[JournalRecord], list[Rejection]]:
        rejections = {
            (record.number, index): Rejection(message.topic, f"it crashes the process; it is kept in quarantine/{name}")
            for record in records
            if record.number in self._record_numbers
            for index, message in enumerate(record.messages)
            if (name := _format_file_name(record.number, index, message)) in self._file_names
        }
        return _clear_payloads(records, set(rejections)), list(rejections.values())

    def _quarantine_message(self, records: list[JournalRecord], message_index: _MessageIndex) -> None:
        number, index = message_index
        record = next(record for record in records if record.number == number)
        message = record.messages[index]
        path = self._state.quarantine_directory / _format_file_name(number, index, message)
        path.parent.mkdir(exist_ok=True)
        stored = {"topic": message.topic, "payload": message.payload, "received": record.received}
        write_atomically(path, msgpack.packb(stored), temp_path=path.with_suffix(".new"))
        self._file_names.add(path.name)
        self._record_numbers.add(number)
        self.message_count += 1
        log.error("quarantined a message that crashes the process", topic=message.topic[:1000], kept=str(path))


def _format_file_name(record_number: int, index: int, message: Message) -> str:
    """Include a checksum, because another model's journal reuses the record numbers."""
    return f"{record_number}-{index}-{zlib.crc32(message.payload, zlib.crc32(message.topic.encode())):08x}.msgpack"


def _clear_payloads(records: list[JournalRecord], message_indices: set[_MessageIndex]) -> list[JournalRecord]:
    """Return `records` with an empty payload, which the decoder skips, at each of `message_indices`."""
    return [
        record._replace(
            messages=[
                message._replace(payload=b"") if (record.number, index) in message_indices else message
                for index, message in enumerate(record.messages)
            ]
        )
        for record in records
    ]


def _find_fatal_message(records: list[JournalRecord], trial: Trial) -> _MessageIndex | None:
    """Return the first message that kills `trial` after the messages before it, or None if there is none."""
    indices = [
        (record.number, index) for record in records for index, message in enumerate(record.messages) if message.payload
    ]

    def is_prefix_fatal(message_count: int) -> bool:
        prefix = _clear_payloads(records, set(indices[message_count:]))
        return _is_fatal(trial, prefix) and _is_fatal(trial, prefix)

    # If the trial dies without any message, the cause is not a message.
    if not is_prefix_fatal(len(indices)) or is_prefix_fatal(0):
        return None
    fatal_count = bisect.bisect_left(range(len(indices) + 1), True, 1, len(indices), key=is_prefix_fatal)
    return indices[fatal_count - 1] if is_prefix_fatal(fatal_count) else None


def _is_fatal(trial: Trial, records: list[JournalRecord]) -> bool:
    """Run `trial` on `records` in a forked process, and return whether that process died or raised an exception."""
    if sys.platform == "win32":
        return False
    try:
        process_id = os.fork()
    except OSError:
        return False
    if process_id:
        return os.waitpid(process_id, 0)[1] != 0
    exit_status = 1
    try:
        _isolate_forked_process()
        trial(records)
        exit_status = 0
    finally:
        os._exit(exit_status)


def _isolate_forked_process() -> None:
    """Release the parent's sockets and lock, discard output, and become the out-of-memory killer's first choice."""
    gc.disable()  # A collection would copy the parent's memory pages.
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(null_descriptor, descriptor)
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(TRIAL_TIMEOUT_SECONDS)
