"""Opens a user's file as a stream: optionally gzipped, in any text encoding, and readable up to a truncation."""

import functools
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NoReturn, Self, TextIO

from streamer.errors import InputError

ErrorCallback = Callable[[str], None]
"""A callback for an error message, with its location, that affects only a part of a file."""

HEAD_BYTES = 1 << 18
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "cp1250", "cp1251", "gb18030", "cp932"]


def raise_input_error(message: str) -> NoReturn:
    """Raise InputError with `message`. This is the error callback for callers that need the whole file."""
    raise InputError(message)


def get_file_stem(name: str) -> str:
    """Return the file name without directories and extensions. It is the default track name."""
    return Path(re.sub(r"(?i)\.gz$", "", name)).stem


class InputFile:
    """An open file. `head` holds its first bytes without consuming them, so that a pipe can be read too."""

    def __init__(
        self,
        path: str | Path,
        report: ErrorCallback = raise_input_error,
        content: bytes | None = None,
        *,
        day_first: bool | None = None,
    ) -> None:
        self.name = str(path)
        self.report = report
        self.day_first = day_first
        """Whether a date such as 04/06/2025 starts with the day; None if the file must show it."""
        self._raw_stream = io.BufferedReader(io.FileIO(path) if content is None else io.BytesIO(content))
        self.size = os.fstat(self._raw_stream.fileno()).st_size if content is None else len(content)
        self.gzipped = self._raw_stream.peek(2).startswith(b"\x1f\x8b")
        self._content = _TruncationTolerantStream(
            gzip.GzipFile(fileobj=self._raw_stream) if self.gzipped else self._raw_stream
        )
        self.stream = io.BufferedReader(self._content, HEAD_BYTES)
        self.head = self.stream.peek(HEAD_BYTES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        self._raw_stream.close()
        if self._content.error_message and exception_type is None:
            self.report(
                f"{self.name}: cut short or damaged ({self._content.error_message}); copy the file again for the rest"
            )

    @property
    def position(self) -> int:
        """The number of stored bytes read so far, out of `size`."""
        return self._raw_stream.tell() if self.size else 0

    @property
    def is_corrupt(self) -> bool:
        return bool(self._content.error_message)

    @functools.cached_property
    def content(self) -> bytes:
        """All bytes, for formats that cannot be streamed. This consumes `stream`."""
        return self.stream.read()

    def open_seekable(self) -> BinaryIO:
        """Return all bytes as a seekable stream. Only a pipe or a gzipped file is read into memory for that."""
        return io.BytesIO(self.content) if self.gzipped or not self._raw_stream.seekable() else self._raw_stream

    @functools.cached_property
    def encoding(self) -> str:
        from charset_normalizer import from_bytes

        whole_characters = (
            self.head
            if len(self.head) < HEAD_BYTES or 0 in self.head[:4]
            else self.head.rstrip(_MULTIBYTE_CHARACTER_BYTES)
        )
        # A table is not prose, so language coherence must not outweigh the two most common encodings.
        matches = from_bytes(whole_characters, threshold=10, cp_isolation=_ENCODINGS)
        ranked = [(name, match) for match in matches for name in match.could_be_from_charset]
        if not ranked or (any(name in ("ascii", "utf_8") for name, _ in ranked) and 0 not in self.head[:4]):
            return "utf_8_sig"
        return min(ranked, key=lambda pair: (round(pair[1].chaos, 1), pair[0] != "cp1252"))[0]

    @functools.cached_property
    def head_text(self) -> str:
        """`head` as text, with universal newlines."""
        return io.TextIOWrapper(io.BytesIO(self.head), self.encoding, "replace").read()

    @functools.cached_property
    def text(self) -> TextIO:
        return io.TextIOWrapper(self.stream, self.encoding, "replace")


_MULTIBYTE_CHARACTER_BYTES = bytes(range(0x40, 0x100))


class _TruncationTolerantStream(io.RawIOBase):
    """A stream that fills every read, and treats truncated or corrupt gzip data as the end of the file."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self.error_message = ""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        try:
            while filled < len(view) and not self.error_message and (count := self._stream.readinto1(view[filled:])):
                filled += count
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.error_message = str(error)
        return filled
