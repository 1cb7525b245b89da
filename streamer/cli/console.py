"""Diagnostics on standard error, and validation of output paths."""

from pathlib import Path

import typer

from streamer.cli.options import format_for_terminal
from streamer.errors import InputError


def print_diagnostics(*lines: str) -> None:
    """Print each line to standard error, with control characters escaped."""
    for line in lines:
        typer.echo(format_for_terminal(line), err=True)


def validate_output_path(option: str, path: Path, *reserved_paths: Path | None) -> None:
    """Raise InputError if `path` is a directory, has no parent directory, or is one of `reserved_paths`.

    Call this before any slow work. `option` is the flag that the error message names.
    """
    if path.is_dir() or not path.resolve().parent.is_dir():
        raise InputError(f"{option} {path}: give a file path in an existing directory")
    for reserved_path in filter(None, reserved_paths):
        if path.resolve() == reserved_path.resolve() or (
            path.exists() and reserved_path.exists() and path.samefile(reserved_path)
        ):
            raise InputError(f"{option} {path}: this command already uses that file; name another")
