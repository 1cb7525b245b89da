"""The subdirectory `previous`: the checkpoints and journals of other models. No entry is ever overwritten or deleted.

Each entry is a directory named NUMBER-MODEL-HASH, where NUMBER increases with each entry.
"""

import contextlib
import filecmp
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

from streamer.file_writes import sync_path
from streamer.storage.journal import list_segment_paths

_ENTRY_NAME = re.compile(r"(\d+)-(.+)")


class Archive:
    def __init__(self, state_path: Path) -> None:
        self._state_path, self._path = state_path, state_path / "previous"
        self._transfer_path = state_path / "transfer"
        """A state that is being moved in or out. Its files belong to the state directory until it is renamed."""

    def find_latest(self, model_name: str) -> Path | None:
        """Return the newest entry of `model_name`, or None if there is none."""
        label = _format_label(model_name)
        paths = [path for _, entry_label, path in self._list_entries() if entry_label == label]
        return next((path for path in reversed(paths) if (path / "checkpoint").exists()), None)

    def move_state(self, model_name: str) -> Path:
        """Move the checkpoint and the journal to a new entry, and return it. A crash leaves both or neither there."""
        self._transfer_path.mkdir()
        for name in ("checkpoint", "journal"):
            _rename(self._state_path / name, self._transfer_path / name)
        entry_path = self._get_next_path(_format_label(model_name))
        _rename(self._transfer_path, entry_path)
        (self._state_path / "journal").mkdir()
        return entry_path

    def restore_state(self, entry_path: Path) -> None:
        """Move an entry's files to the state directory, which must have no checkpoint and an empty journal."""
        _rename(entry_path, self._transfer_path)
        self.complete_transfer()

    def complete_transfer(self) -> None:
        """Move the files of an unfinished transfer, if there is one, to the state directory."""
        if self._transfer_path.exists():
            for path in self._list_state_files(self._transfer_path):
                _rename(path, self._state_path / path.relative_to(self._transfer_path))
            shutil.rmtree(self._transfer_path)

    def copy_state(self, model_name: str) -> Path:
        """Copy the checkpoint and the journal to a new entry, unless the newest has this checkpoint. Return it."""
        latest_path = self.find_latest(model_name)
        if latest_path and filecmp.cmp(latest_path / "checkpoint", self._state_path / "checkpoint", shallow=False):
            return latest_path
        entry_path = self._get_next_path(_format_label(model_name))
        with self.create_entry(model_name) as directory:
            for path in self._list_state_files(self._state_path):
                sync_path(shutil.copyfile(path, directory / path.relative_to(self._state_path)))
        return entry_path

    @contextlib.contextmanager
    def create_entry(self, model_name: str) -> Iterator[Path]:
        """Yield a directory with an empty journal. It becomes an entry if the block completes."""
        directory = self._path / "incomplete"
        shutil.rmtree(directory, ignore_errors=True)
        (directory / "journal").mkdir(parents=True)
        yield directory
        _rename(directory, self._get_next_path(_format_label(model_name)))

    def move_files(self, paths: list[Path]) -> Path:
        """Move files of the state directory to a new entry that belongs to no model, and return it."""
        entry_path = self._get_next_path("replaced")
        for path in paths:
            _rename(path, entry_path / path.relative_to(self._state_path))
        return entry_path

    def _list_state_files(self, directory: Path) -> list[Path]:
        return [*directory.glob("checkpoint"), *list_segment_paths(directory / "journal")]

    def _list_entries(self) -> list[tuple[int, str, Path]]:
        matches = ((_ENTRY_NAME.fullmatch(path.name), path) for path in self._path.glob("*"))
        return sorted((int(match[1]), match[2], path) for match, path in matches if match)

    def _get_next_path(self, label: str) -> Path:
        number = max((number for number, _, _ in self._list_entries()), default=0) + 1
        return self._path / f"{number:04d}-{label}"


def _format_label(model_name: str) -> str:
    """Return a portable file name for `model_name`. The hash distinguishes names that differ in replaced characters."""
    return f"{re.sub(r'[^A-Za-z0-9-]', '_', model_name)[:40]}-{zlib.crc32(model_name.encode()):08x}"


def _rename(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)
    sync_path(target.parent)
