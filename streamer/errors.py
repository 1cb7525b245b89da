"""The errors that a user can correct, and helpers that format their messages."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches

_TRUNCATING_REPR = reprlib.Repr()
_TRUNCATING_REPR.maxstring = _TRUNCATING_REPR.maxother = 80
_TRUNCATING_REPR.maxlevel = 2


class InputError(ValueError):
    """Invalid input. The message gives the location, the cause and the fix."""


class ModelError(InputError):
    """A model file is invalid."""


class MessageError(InputError):
    """One message cannot be processed. It is rejected, and other messages are not affected."""


class StateError(InputError):
    """Stored state is locked, inaccessible, damaged or in an unsupported format version."""


class BrokerError(InputError):
    """The connection to the MQTT broker failed or ended, or the broker rejected a request."""


class ClusterError(InputError):
    """NATS is unreachable or rejects a request, or its cluster layout does not match the settings."""


def format_value(value: object) -> str:
    """Return a user's value quoted, escaped and truncated, for use in a message."""
    return _TRUNCATING_REPR.repr(value)


def format_unknown_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Return a message that `name` is not in `known`, with the closest match or else the choices.

    >>> format_unknown_name("parent", "Rnage", ["Range", "Speed"])
    "unknown parent 'Rnage'; did you mean 'Range'?"
    """
    choices = {choice.casefold(): choice for choice in known}
    message = f"unknown {kind} {format_value(name)}"
    if close_matches := get_close_matches(str(name)[:80].casefold(), choices, n=1):
        return f"{message}; did you mean {choices[close_matches[0]]!r}?"
    if not choices:
        return f"{message}; there are none"
    names = list(choices.values())
    return f"{message}; choose from {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}"


def create_missing_extra_error(operation: str, extra: str) -> InputError:
    """Return the error for an `operation` whose optional dependencies, the package's `extra`, are not installed."""
    command = f'pip install ".[{extra}]"'
    return InputError(f"{operation} needs the '{extra}' extra; in streamer's source directory, run: {command}")
