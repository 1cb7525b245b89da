"""The monitor's checkpoints in JetStream: its state, and a copy of the incident history.

The history's SQLite file, which includes acknowledgements and undelivered alerts, is stored in chunks, and a checkpoint
stores only the chunks that have changed. The file in the state directory is a working copy, which a take-over replaces.
"""

import asyncio
import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from streamer.alerts.channels.webhook import SECRET_FILE_NAME
from streamer.alerts.history.database import FILE_NAME, get_file_id
from streamer.cluster.leases import Lease, LeaseExpiredError
from streamer.cluster.streams import Streams
from streamer.errors import ClusterError

VERSION = 1
HISTORY_CHUNK_BYTES = 2**17
_HISTORY_SUBJECT = "history"
_COPY_LOCK = threading.Lock()
"""The thread of a cancelled checkpoint may still be writing the copy."""


class _Chunk(NamedTuple):
    digest: bytes
    position: int


class MonitorCheckpoints:
    def __init__(self, streams: Streams, lease: Lease, directory: Path) -> None:
        self._streams, self._lease = streams, lease
        self._history_path, self._secret_path = directory / FILE_NAME, directory / SECRET_FILE_NAME
        self._copy_path, self._download_path = directory / f"{FILE_NAME}.copy", directory / f"{FILE_NAME}.download"
        self._chunks: list[_Chunk] = []
        self._unused_positions: list[int] = []
        """Chunks to delete after the next commit. A successor refers to none of them."""
        self._connection: sqlite3.Connection | None = None
        self._file_id: object = None
        self._saved_data_version: object = None

    def has_unsaved_history(self) -> bool:
        return self._read_data_version() != self._saved_data_version

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    async def restore(self) -> dict[str, Any] | None:
        """Write the last checkpoint's files to the directory, and return its state, or None if there is none."""
        if not self._lease.record.checkpoint:
            return None
        data = await self._streams.load_checkpoint(self._lease.record.checkpoint)
        stored = msgpack.unpackb(data, strict_map_key=False)
        if stored["version"] != VERSION:
            raise ClusterError(
                f"the monitor's checkpoint has format {stored['version']}, and this version reads {VERSION};"
                " run the version that wrote it"
            )
        self._chunks = [_Chunk(*chunk) for chunk in stored["history"]]
        await self._download_history()
        if stored["secret"]:
            self._secret_path.touch(mode=0o600)
            self._secret_path.write_bytes(stored["secret"])
        return dict(stored["state"])

    async def save(self, state: dict[str, Any]) -> None:
        """Commit `state` with the history, which must be open and contain every update up to that state."""
        streams, record = self._streams, self._lease.record
        data_version = self._read_data_version()
        chunks = self._chunks if data_version == self._saved_data_version else await self._upload_history()
        secret = self._secret_path.read_bytes() if self._secret_path.exists() else None
        data = msgpack.packb({"version": VERSION, "state": state, "history": chunks, "secret": secret})
        replaced_positions = list(record.checkpoint)
        record.checkpoint = await streams.save_checkpoint(self._lease.partition, data)
        if not await self._lease.write_record():
            raise LeaseExpiredError
        replaced_positions += self._unused_positions + [chunk.position for chunk in set(self._chunks) - set(chunks)]
        self._chunks, self._saved_data_version, self._unused_positions = chunks, data_version, []
        await streams.trim(streams.checkpoints_stream, self._lease.partition, record.checkpoint[0], replaced_positions)

    def _read_data_version(self) -> object:
        """Return a value that changes when another connection commits, or the file is replaced."""
        if (file_id := get_file_id(self._history_path.parent)) != self._file_id or not self._connection:
            self.close()
            self._connection, self._file_id = self._open_history(), file_id
        return file_id, self._connection.execute("PRAGMA data_version").fetchone()

    def _open_history(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self._history_path.resolve().as_uri()}?mode=ro", uri=True)

    async def _download_history(self) -> None:
        missing_indices = {chunk.position: index for index, chunk in enumerate(self._chunks)}
        with self._download_path.open("wb") as file:
            async for position, data in self._streams.iterate_checkpoint_chunks(_HISTORY_SUBJECT):
                if position in missing_indices:
                    file.seek(missing_indices.pop(position) * HISTORY_CHUNK_BYTES)
                    file.write(data)
                else:
                    self._unused_positions.append(position)
        if missing_indices:
            self._lease.check_validity()
            raise ClusterError(
                f"the stream {self._streams.checkpoints_stream} lacks {len(missing_indices)} chunks of the incident"
                " history; start the monitor again, or restore the NATS servers' stores"
            )
        for suffix in ("-wal", "-shm"):
            Path(f"{self._history_path}{suffix}").unlink(missing_ok=True)
        self._download_path.replace(self._history_path)

    async def _upload_history(self) -> list[_Chunk]:
        digests = await asyncio.to_thread(self._copy_history)
        chunks = self._chunks[: len(digests)]
        with self._copy_path.open("rb") as file:
            for index, digest in enumerate(digests):
                if index >= len(chunks) or chunks[index].digest != digest:
                    file.seek(index * HISTORY_CHUNK_BYTES)
                    (position,) = await self._streams.save_checkpoint(_HISTORY_SUBJECT, file.read(HISTORY_CHUNK_BYTES))
                    chunks[index : index + 1] = [_Chunk(digest, position)]
        self._copy_path.unlink()
        return chunks

    def _copy_history(self) -> list[bytes]:
        """Write a consistent copy of the database, page for page, and return the digests of its chunks."""
        with _COPY_LOCK:
            self._copy_path.unlink(missing_ok=True)
            with (
                contextlib.closing(self._open_history()) as source,
                contextlib.closing(sqlite3.connect(self._copy_path)) as target,
            ):
                target.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                source.backup(target)
            return [sha256(data).digest() for data in _read_chunks(self._copy_path)]


def _read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while data := file.read(HISTORY_CHUNK_BYTES):
            yield data
