"""Reports the paths of a user's mapping that match nothing in a file or on a link."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from streamer.errors import format_value
from streamer.readers.mapping.record_batch import Records

_MAX_SUGGESTIONS, _MAX_CANDIDATES = 3, 20_000
_UNMATCHED_PHRASE = "of the model's `sources` matches nothing"


def describe_unmatched_paths(paths: Iterable[str], file_paths: Collection[str]) -> Iterator[str]:
    """Yield a message for each of `paths` that is not in `file_paths`, with the nearest names."""
    candidates = {path.casefold(): path for path in sorted(file_paths)[:_MAX_CANDIDATES]}
    for path in paths:
        if path in file_paths:
            continue
        matches = get_close_matches(path[:200].casefold(), candidates, _MAX_SUGGESTIONS)
        names = ", ".join(format_value(candidates[match]) for match in matches)
        remedy = f"the nearest names are {names}" if matches else "check that it is recorded, or remove the rule"
        yield f"the path {format_value(path)} {_UNMATCHED_PHRASE}; {remedy}"


def is_unmatched_path_message(message: str) -> bool:
    """Return whether `message` contains a message of `describe_unmatched_paths`."""
    return _UNMATCHED_PHRASE in message


class PathChecker:
    """Collects which of `paths` occur in the batches of a table or JSON file."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._unmatched_paths = list(paths)
        self._file_paths: set[str] = set()

    def add_records(self, records: Records) -> None:
        self._unmatched_paths = [path for path in self._unmatched_paths if not records.get_cells(path)]
        if self._unmatched_paths and len(self._file_paths) < _MAX_CANDIDATES:
            self._file_paths |= records.list_paths()

    def describe_paths(self) -> Iterator[str]:
        """Yield a message for each path that no batch had."""
        return describe_unmatched_paths(self._unmatched_paths, self._file_paths)
