"""The state directory: its lock, the MQTT session's identity, the checkpoint file, and repair after a deletion."""

import contextlib
import os
import secrets
import shutil
import sys
import threading
import time
import zlib
from pathlib import Path
from typing import Any, Self

import msgpack
import structlog
from filelock import FileLock, Timeout

from streamer.errors import StateError
from streamer.file_writes import sync_path, write_atomically
from streamer.storage.archive import Archive
from streamer.storage.chunked_encoding import encode_in_chunks
from streamer.storage.journal import DEFAULT_SEGMENT_BYTES, Journal, list_segment_paths
from streamer.storage.pinned_file import PinnedFile, is_same_file

VERSION = 1
"""The format version of every file in the directory, including the journal."""
REPAIR_DELAY_SECONDS = 0.25
"""The time allowed for a recursive deletion to finish. It would fail if files reappeared during it."""
_MAX_SEGMENT_COUNT = 128
"""The number of segments, and so of open files, in a full journal."""
_FILE_NAMES = ("session", "checkpoint", "forwarded", "broker-drops")

log = structlog.get_logger()


class StateDirectory:
    """A directory that one process locks at a time. Files are replaced atomically, and kept open for `repair`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal_directory, self.quarantine_directory = path / "journal", path / "quarantine"
        self.archive = Archive(path)
        self.repair_count = 0
        self._lock_path = path / "lock"
        self._lock = FileLock(self._lock_path, timeout=0, thread_local=False)
        self._lock_status: os.stat_result | None = None
        self._write_lock = threading.Lock()
        self._pinned_files: dict[str, PinnedFile] = {}
        self._journal: Journal | None = None

    def __enter__(self) -> Self:
        try:
            self._acquire_lock()
            self.archive.complete_transfer()
        except Timeout:
            raise StateError(
                f"{self.path}: another streamer process has this state directory; stop it, or give another --state-dir"
            ) from None
        except OSError as error:
            raise StateError(f"{self.path}: {error.strerror}; give --state-dir a writable directory") from None
        return self

    def __exit__(self, *_: object) -> None:
        if self._journal:
            self._journal.rotate()
        self._journal, self._pinned_files = None, {}
        self._lock.release()

    def _acquire_lock(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock.acquire()
        self._lock_status = self._lock_path.stat()

    def _has_lock(self) -> bool:
        status = self._lock_status
        return self._lock.is_locked and status is not None and is_same_file(self._lock_path, status)

    def open_journal(self, max_bytes: int) -> Journal:
        """Return the directory's journal, with a segment size that suits a backlog of `max_bytes`."""
        segment_bytes = max(max_bytes // _MAX_SEGMENT_COUNT, DEFAULT_SEGMENT_BYTES)
        self._journal = Journal(self.journal_directory, segment_bytes, self.repair)
        return self._journal

    def preserve_damaged_segments(self) -> None:
        """Copy the journal's damaged segments to `quarantine_directory`, because a checkpoint will delete them."""
        for path in self._journal.damaged_paths if self._journal else ():
            self.quarantine_directory.mkdir(exist_ok=True)
            copy_path = self.quarantine_directory / f"{zlib.crc32(path.read_bytes()):08x}-{path.name}"
            shutil.copyfile(path, copy_path)
            log.warning("skipped a truncated or damaged part of the journal", file=str(path), kept=str(copy_path))

    def repair(self) -> None:
        """Write back each file that has been deleted or replaced since it was opened. Raise OSError on failure.

        The files of a replacement are moved to the archive.
        """
        if self._is_intact():
            return
        with self._write_lock:
            if self._is_intact():  # Another thread was replacing the checkpoint.
                return
            time.sleep(REPAIR_DELAY_SECONDS)
            if not self._has_lock():
                self._lock.release()
                self._acquire_lock()
            self.journal_directory.mkdir(exist_ok=True)
            linked_paths = {file.path for file in self._list_pinned_files() if file.is_linked()}
            paths = [*(self.path / name for name in _FILE_NAMES), *list_segment_paths(self.journal_directory)]
            if foreign_paths := [path for path in paths if path.exists() and path not in linked_paths]:
                archive_path = self.archive.move_files(foreign_paths)
                log.warning("moved another state's files out of the state directory", kept=str(archive_path))
            if self._journal:
                self._journal.rotate()
            for file in self._list_pinned_files():
                if file.path not in linked_paths:
                    file.relink()
            sync_path(self.path.parent)
            self.repair_count += 1
            log.warning("the state directory was deleted or replaced, and has been restored", state_dir=str(self.path))

    def _list_pinned_files(self) -> list[PinnedFile]:
        return [*self._pinned_files.values(), *(self._journal.segments if self._journal else ())]

    def _is_intact(self) -> bool:
        return self._has_lock() and all(file.is_linked() for file in self._list_pinned_files())

    def get_heartbeat_time(self) -> float:
        """Return the Unix time of the last `record_heartbeat`, which is the session file's modification time."""
        return os.fstat(self._pinned_files["session"].reader.fileno()).st_mtime

    def record_heartbeat(self) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.path / "session")

    def load_session(self) -> dict[str, Any]:
        """Return the stored client id and its subscribed topic filters. Create the session on first use."""
        if (session := self.read("session")) is None:
            session = {"client_id": f"streamer-{secrets.token_hex(5)}", "filters": []}
            self.write("session", session)
        return session

    def move_to_archive(self, model_name: str) -> Path:
        """Move the checkpoint and the journal to a new archive entry for `model_name`, and return its path."""
        self._pinned_files.pop("checkpoint", None)
        return self.archive.move_state(model_name)

    def read(self, name: str) -> dict[str, Any] | None:
        """Return the content of file `name`, or None if it is missing. Raise StateError on a bad CRC or version."""
        if not (path := self.path / name).exists():
            return None
        self._pinned_files[name] = PinnedFile(path)
        return read_state_file(path)

    def write(self, name: str, content: dict[str, Any]) -> int:
        """Replace file `name` atomically with `content`, and return its size in bytes. This may run on any thread."""
        with self._write_lock:
            if self._lock_status and not self._has_lock():
                raise FileNotFoundError(f"{self.path} has been deleted or replaced")
            if sys.platform == "win32":  # Windows cannot replace an open file.
                self._pinned_files.pop(name, None)
            size_bytes = write_state_file(self.path / name, content)
            self._pinned_files[name] = PinnedFile(self.path / name)
        return size_bytes


def read_state_file(path: Path) -> dict[str, Any]:
    """Return the content that `write_state_file` stored. Raise StateError on a bad CRC or version."""
    data = memoryview(path.read_bytes())
    remedy = "move the state directory away to start without its tracks"
    if len(data) <= 4 or zlib.crc32(data[4:]).to_bytes(4) != data[:4]:
        raise StateError(f"{path}: the file is damaged; restore it, or {remedy}")
    content: dict[str, Any] = msgpack.unpackb(data[4:], strict_map_key=False)
    if (version := content.pop("version")) != VERSION:
        raise StateError(f"{path}: format version {version}, but this streamer reads {VERSION}; {remedy}")
    return content


def write_state_file(path: Path, content: dict[str, Any]) -> int:
    """Replace `path` atomically with a CRC-32 and `content`, and return the body's size in bytes."""
    chunks, checksum = list(encode_in_chunks({"version": VERSION, **content})), 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    write_atomically(path, checksum.to_bytes(4), *chunks, temp_path=path.with_suffix(".new"))
    return sum(memoryview(chunk).nbytes for chunk in chunks)
