"""Collects the warnings about one file, for the top of its report."""

from collections import deque

_MESSAGES_PER_END = 4


class FileWarnings:
    """An error callback that retains the first and the last messages. That a file is cut short is among the last."""

    def __init__(self) -> None:
        self._first: list[str] = []
        self._last: deque[str] = deque(maxlen=_MESSAGES_PER_END)
        self._count = 0

    def __call__(self, message: str) -> None:
        self._count += 1
        (self._first if len(self._first) < _MESSAGES_PER_END else self._last).append(message)

    def list_messages(self) -> list[str]:
        """Return the retained messages, with the number of the others between them."""
        omitted_count = self._count - len(self._first) - len(self._last)
        return [
            *self._first,
            *([f"... and {omitted_count:,} more warnings about that file"] if omitted_count else []),
            *self._last,
        ]
