"""File writes that survive a crash or a power cut."""

import contextlib
import os
import shutil
from pathlib import Path


def write_atomically(path: Path, *chunks: bytes | memoryview, temp_path: Path) -> None:
    """Replace the content of `path` with `chunks`. A reader or a crash sees the old content or the new, never a part.

    `temp_path` must be in the directory of `path`, and must not be shared with a concurrent writer.
    An existing file keeps its permissions.
    """
    try:
        with temp_path.open("wb") as file:
            if path.exists():
                shutil.copymode(path, temp_path)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)
    sync_path(path.parent)


def sync_path(path: Path) -> None:
    """Call fsync on a file or directory, unless it is deleted or, like a directory on Windows, cannot be opened."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
