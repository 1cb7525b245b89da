"""Builds and parses the topics under one prefix, and escapes names as topic levels."""

import re
from typing import Literal
from urllib.parse import quote, unquote

from streamer.errors import InputError, format_value

DEFAULT_PREFIX = "streamer"

Inbound = Literal["sensor", "frame", "stage"]
Kind = Inbound | Literal["belief", "belief-frame", "event", "rejected", "status", "incident", "silence"]
OUTBOUND = frozenset({"belief", "belief-frame", "event", "rejected", "status", "incident", "silence"})

# Wildcards, and the control characters and non-characters for which a broker drops the connection.
_FORBIDDEN_CHARACTERS = "+#\x00-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef" + "".join(
    chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF)
)
_UTF8_TAIL = "%[89AB][0-9A-F]"
_ESCAPE_CODE = f"2[35BF]|[01][0-9A-F]|7F|C2{_UTF8_TAIL}|E[DF](?:{_UTF8_TAIL}){{2}}|F[0-4](?:{_UTF8_TAIL}){{3}}"
_UNSAFE = re.compile(f"[/{_FORBIDDEN_CHARACTERS}]|%(?={_ESCAPE_CODE})")
_ESCAPED = re.compile(f"%(?:{_ESCAPE_CODE})")
_INVALID_PREFIX = re.compile(f"[{_FORBIDDEN_CHARACTERS}]|^[$]|^$")


def escape_level(name: str) -> str:
    """Encode `name` as one topic level. Only characters that are invalid in a level are percent-encoded.

    >>> escape_level("wing/2 #7 at 50%")
    'wing%2F2 %237 at 50%'
    """
    return _UNSAFE.sub(lambda match: quote(match[0], safe="", errors="surrogatepass"), name)


def has_banned_characters(topic: str) -> bool:
    """Return whether `topic` contains a wildcard, a control character or a Unicode non-character."""
    return bool(re.search(f"[{_FORBIDDEN_CHARACTERS}]", topic))


def unescape_level(level: str) -> str:
    """Decode a topic `level` that `escape_level` encoded."""
    return _ESCAPED.sub(lambda match: unquote(match[0]), level) if "%" in level else level


class Topics:
    """The topic tree under one prefix."""

    def __init__(self, prefix: str = DEFAULT_PREFIX) -> None:
        self.prefix = prefix.rstrip("/")
        if _INVALID_PREFIX.search(self.prefix):
            raise InputError(
                f"prefix {format_value(prefix)}: give a plain topic such as 'site/north', without +, # or $"
            )
        self._root = self.prefix + "/"

    @property
    def inbound_filters(self) -> list[str]:
        """The filters for readings, frames and stages. Stages come first, so retained ones precede readings."""
        return [f"{self._root}{kind}/#" for kind in ("stage", "sensor", "frame")]

    def build_topic(self, kind: Kind, name: str | None = None) -> str:
        """Return the topic of `kind` for the track, sensor or worker `name`."""
        return self._root + kind if name is None else f"{self._root}{kind}/{escape_level(name)}"

    def build_filter(self, kind: Kind) -> str:
        """Return the filter that matches all topics of `kind`."""
        return f"{self._root}{kind}/#"

    def parse_topic(self, topic: str) -> tuple[str | None, str | None]:
        """Return the kind and name of `topic`.

        The kind is None outside the prefix; the name is None if it is absent.
        """
        if not topic.startswith(self._root):
            return None, None
        kind, slash, level = topic[len(self._root) :].partition("/")
        return kind, unescape_level(level) if slash else None
