"""Opens the history's SQLite file, and creates or checks its schema."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from streamer.errors import StateError

FILE_NAME = "incidents.sqlite"
SCHEMA_VERSION = 1

# `incidents` has only the columns that filter and sort, so that a scan reads few pages.
_SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE incidents (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL,
    state TEXT NOT NULL,
    zone TEXT,
    opened_at REAL NOT NULL,
    stored_at REAL NOT NULL
);
CREATE INDEX incidents_by_time ON incidents (opened_at);
CREATE INDEX incidents_by_zone ON incidents (zone, opened_at);
CREATE INDEX incidents_by_state ON incidents (state, opened_at);
CREATE TABLE records (
    number INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE,
    acknowledgement TEXT,
    record TEXT NOT NULL,
    paths TEXT NOT NULL
);
CREATE TABLE tracks (
    number INTEGER REFERENCES incidents ON DELETE CASCADE,
    track TEXT,
    PRIMARY KEY (number, track)
) WITHOUT ROWID;
CREATE INDEX tracks_by_name ON tracks (track);
CREATE TABLE sensor_updates (key TEXT PRIMARY KEY, stored_at REAL NOT NULL, record TEXT NOT NULL);
CREATE TABLE alerts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    queue TEXT NOT NULL,
    subject TEXT NOT NULL,
    key TEXT NOT NULL,
    type TEXT NOT NULL,
    queued_at REAL NOT NULL,
    attempt_count INTEGER NOT NULL DEFAULT 0,
    due_time REAL,
    body BLOB NOT NULL
);
CREATE INDEX alerts_by_subject ON alerts (queue, subject);
CREATE INDEX alerts_by_due_time ON alerts (queue, due_time);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""


def open_for_writing(state_directory: Path) -> sqlite3.Connection:
    """Open or create the database. A commit survives SIGKILL at once, and a power failure after the WAL is synced."""
    path = state_directory / FILE_NAME
    state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _convert_errors(path), contextlib.ExitStack() as cleanup:
        connection = cleanup.enter_context(contextlib.closing(sqlite3.connect(path)))
        if not _has_schema(connection, path):
            connection.executescript(_SCHEMA)
        connection.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 4194304"
        )
        cleanup.pop_all()
    return connection


def get_file_id(state_directory: Path) -> tuple[int, int] | None:
    """Return the device and inode of the database, or None if it is missing."""
    try:
        status = (state_directory / FILE_NAME).stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


def rewrite_database(connection: sqlite3.Connection, state_directory: Path) -> sqlite3.Connection:
    """Copy the unlinked database of `connection` to its path, and reopen it. A database at that path is renamed."""
    path, temp_path = state_directory / FILE_NAME, state_directory / f"{FILE_NAME}.new"
    with contextlib.closing(sqlite3.connect(temp_path)) as copy:
        connection.backup(copy)
    is_replaced, backup_name = path.exists(), f"replaced-{time.time_ns()}-{FILE_NAME}"
    for suffix in ("", "-wal", "-shm"):
        with contextlib.suppress(FileNotFoundError):
            if is_replaced:
                (state_directory / (FILE_NAME + suffix)).rename(state_directory / (backup_name + suffix))
            else:
                (state_directory / (FILE_NAME + suffix)).unlink()
    connection.close()
    temp_path.rename(path)
    return open_for_writing(state_directory)


@contextlib.contextmanager
def open_snapshot(state_directory: Path) -> Iterator[sqlite3.Connection]:
    """Yield a read-only connection in one transaction. It neither blocks the writer nor waits for it."""
    path = state_directory / FILE_NAME
    missing_error = StateError(f"{path}: no incident history; give the --state-dir or --config of the service")
    if not path.is_file():
        raise missing_error
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with _convert_errors(path), contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
        connection.execute("BEGIN")
        if not _has_schema(connection, path):
            raise missing_error
        yield connection


def _has_schema(connection: sqlite3.Connection, path: Path) -> bool:
    """Return False for an empty database. Raise StateError for any schema but `SCHEMA_VERSION`."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > SCHEMA_VERSION:
        raise StateError(
            f"{path}: schema version {version}, but this streamer reads {SCHEMA_VERSION}; "
            "upgrade streamer, or move the file away to start a new history"
        )
    if version < SCHEMA_VERSION and connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise StateError(f"{path}: another program's database; move the file away")
    return bool(version == SCHEMA_VERSION)


@contextlib.contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StateError(f"{path}: {error}; check the directory's permissions and free space") from None
    except sqlite3.DatabaseError as error:
        raise StateError(f"{path}: {error}; restore the file, or move it away to start a new history") from None
