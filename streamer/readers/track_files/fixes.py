"""What the readers of track files share: the record of a fix, and the naming of tracks."""

from collections import Counter
from typing import Any

from streamer.errors import InputError
from streamer.readers.input_file import InputFile, get_file_stem

NumberedFix = tuple[int, dict[str, Any]]
"""The line number of a fix, and its cells by column name."""

MAX_EXTRA_COLUMNS = 200


class FixBuilder:
    """Names the tracks of one file, and bounds the number of its columns."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._name_counts: Counter[str] = Counter()
        self._extra_columns: set[str] = set()

    def allocate_track_id(self, name: str | None = None) -> str:
        """Return `name`, or else the file's stem. A repeated name gets a number, so that its tracks stay apart."""
        name = " ".join((name or "").split()) or get_file_stem(self._file.name)
        self._name_counts[name] += 1
        return name if self._name_counts[name] == 1 else f"{name} ({self._name_counts[name]})"

    def register_column(self, name: str, line: int) -> str:
        """Return `name`. Raise InputError if the file has more than MAX_EXTRA_COLUMNS such names."""
        self._extra_columns.add(name)
        if len(self._extra_columns) > MAX_EXTRA_COLUMNS:
            raise InputError(
                f"{self._file.name}: line {line}: the points have over {MAX_EXTRA_COLUMNS} different fields;"
                " export fewer"
            )
        return name
