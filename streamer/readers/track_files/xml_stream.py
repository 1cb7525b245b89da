"""Streams the elements of an XML document, without entity expansion and in bounded memory."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple, NoReturn
from xml.parsers import expat

from streamer.errors import InputError
from streamer.readers.input_file import InputFile

MAX_DEPTH = 100
MAX_ELEMENT_BYTES = 64 << 20
"""The maximum distance between two end tags, which bounds the text of one element."""
_BLOCK_BYTES = 1 << 20
_XML_START = re.compile(r"\s*<[?!A-Za-z][^<>]*[<>]")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_START_TAG = re.compile(r"<(?:[\w.-]+:)?([A-Za-z][\w.-]*)")


class XmlElement(NamedTuple):
    name: str
    """Without the namespace prefix, as are the `ancestors`."""
    ancestors: tuple[str, ...]
    attributes: dict[str, str]
    text: str
    """The stripped text; empty if the element has children."""
    line: int

    @property
    def parent(self) -> str:
        return self.ancestors[-1] if self.ancestors else ""


def find_root_name(head_text: str) -> str | None:
    """Return the name of the root element, or None if `head_text` is not the start of an XML document."""
    if not _XML_START.match(head_text) or not (tag := _START_TAG.search(text := _COMMENT.sub("", head_text))):
        return None
    # A table's header, such as <DATE>,<TIME>, has no declaration, attribute or end tag.
    is_markup = text.lstrip().startswith(("<?", "<!")) or re.match(r"\s+[\w:]+\s*=", text[tag.end() :]) or "</" in text
    return tag[1] if is_markup else None


def iterate_elements(file: InputFile, stream: IO[bytes]) -> Iterator[XmlElement]:
    """Yield each element of `stream` at its end tag. A syntax error goes to `file.report`, and ends the stream."""
    parser = expat.ParserCreate()
    parser.buffer_text = True
    open_elements: list[tuple[tuple[str, ...], dict[str, str], int]] = []
    closed_elements: list[XmlElement] = []
    text_parts: list[str] = []

    def reject_document(reason: str) -> NoReturn:
        raise InputError(f"{file.name}: line {parser.CurrentLineNumber}: {reason}")

    def reject_declaration(*_: object) -> NoReturn:
        reject_document("the file declares XML entities or attributes, which no track needs; remove its DOCTYPE")

    def handle_start(name: str, attributes: dict[str, str]) -> None:
        if len(open_elements) == MAX_DEPTH:
            reject_document(f"elements are nested over {MAX_DEPTH} deep; export the track again")
        ancestors = open_elements[-1][0] if open_elements else ()
        open_elements.append(((*ancestors, name.rpartition(":")[2]), attributes, parser.CurrentLineNumber))
        text_parts.clear()

    def handle_end(_: str) -> None:
        path, attributes, line = open_elements.pop()
        closed_elements.append(XmlElement(path[-1], path[:-1], attributes, "".join(text_parts).strip(), line))
        text_parts.clear()

    parser.StartElementHandler, parser.EndElementHandler = handle_start, handle_end
    parser.CharacterDataHandler = text_parts.append
    parser.EntityDeclHandler, parser.AttlistDeclHandler = reject_declaration, reject_declaration
    block, pending_bytes = stream.read(_BLOCK_BYTES).lstrip(), 0
    while True:
        try:
            parser.Parse(block, not block)
        except expat.ExpatError as error:
            yield from closed_elements
            cause = f"not valid XML ({expat.ErrorString(error.code)})" if block else "the file is cut short here"
            file.report(f"{file.name}: line {error.lineno}: {cause}; the rest is not read until that is corrected")
            return
        except (LookupError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            reject_document(f"the declared encoding is not supported ({error}); save the file as UTF-8")
        pending_bytes = 0 if closed_elements else pending_bytes + len(block)
        if pending_bytes > MAX_ELEMENT_BYTES:
            reject_document(f"an element is over {MAX_ELEMENT_BYTES >> 20} MB; split the track")
        yield from closed_elements
        closed_elements.clear()
        if not block:
            return
        block = stream.read(_BLOCK_BYTES)
