"""Expands the arguments of `evaluate` to files."""

import glob
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from streamer.errors import InputError

LOG_SUFFIXES = ".ulg", ".bin", ".tlog"
TABLE_SUFFIXES = ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".parquet"


def expand_paths(
    arguments: Iterable[Path], excluded_paths: Collection[Path], log_info: Callable[[str], None]
) -> list[Path]:
    """Replace each directory by the logs below it, and each pattern by its matches, without `excluded_paths`.

    A directory without flight logs stands for its tables and recordings. Other arguments are kept as they are.
    """
    excluded, paths = {path.resolve() for path in excluded_paths}, []
    for argument in arguments:
        if argument.is_dir():
            paths += _list_directory(argument, excluded, log_info)
        else:
            matches = [] if argument.exists() else glob.glob(str(argument), recursive=True)  # noqa: PTH207
            paths += _sort_naturally(map(Path, matches)) or [argument]
    return paths


def _list_directory(directory: Path, excluded: Collection[Path], log_info: Callable[[str], None]) -> list[Path]:
    files = [
        path
        for path in directory.rglob("*")
        if not any(part.startswith(".") for part in path.relative_to(directory).parts)
        and (path.is_file() or not path.exists())  # A broken link is reported. A FIFO would block.
        and path.resolve() not in excluded
    ]
    for suffixes in (LOG_SUFFIXES, TABLE_SUFFIXES):
        if logs := [path for path in files if path.name.lower().removesuffix(".gz").endswith(suffixes)]:
            if skipped_count := len(files) - len(logs):
                log_info(f"{directory}: files skipped, because they are not {', '.join(suffixes)}: {skipped_count:,}")
            return _sort_naturally(logs)
    raise InputError(
        f"{directory}: no file ends in {', '.join(LOG_SUFFIXES + TABLE_SUFFIXES)}; name the files to evaluate"
    )


def _sort_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sort so that log_9 precedes log_10."""
    return sorted(paths, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), path))
