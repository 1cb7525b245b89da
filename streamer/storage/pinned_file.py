"""A file that is kept open, so that its content can be recovered after its path is deleted or replaced."""

import os
from pathlib import Path

from streamer.file_writes import write_atomically


class PinnedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._open()

    def _open(self) -> None:
        self.reader = self.path.open("rb")
        self._status = os.fstat(self.reader.fileno())

    def is_linked(self) -> bool:
        """Return whether `path` still refers to the open file."""
        return is_same_file(self.path, self._status)

    def relink(self) -> None:
        """Copy the open file's content to `path`, and pin the copy."""
        self.reader.seek(0)
        write_atomically(self.path, self.reader.read(), temp_path=self.path.with_suffix(".new"))
        unlinked_reader = self.reader
        self._open()
        unlinked_reader.close()

    def __del__(self) -> None:
        if hasattr(self, "reader"):
            self.reader.close()


def is_same_file(path: Path, status: os.stat_result) -> bool:
    """Return whether `path` exists and is the file that `status` describes."""
    try:
        return os.path.samestat(path.stat(), status)
    except OSError:
        return False
