"""Splits MQTT payloads and files into messages. A DroneID pack, which is a JSON list, stays one message."""

import json
import lzma
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from streamer.errors import InputError
from streamer.protocol.decoded_size import check_json_size
from streamer.protocol.payloads import MAX_PAYLOAD_BYTES, decode_payload
from streamer.readers.input_file import ErrorCallback, InputFile
from streamer.readers.json_stream import iterate_lines, read_json
from streamer.readers.remote_id.receivers import is_pack, is_status_text

MAX_MESSAGES_PER_PAYLOAD = 10_000
MAX_SYNTAX_ERRORS_PER_PAYLOAD = 10
LZMA_MEMORY_LIMIT_BYTES = 128 << 20
"""The highest preset of xz needs 65 MiB."""

_LZMA_SIGNATURES = (b"\xfd7zXZ\0", b"\x5d\0\0")
_SEPARATOR = re.compile(r"[\s\0,]*")
_DOCUMENT_BOUNDARY = re.compile(r"[}\]][\s\0]*(?=[{\[])|[\n\0](?=[{\[])")
_MULTILINE_START = re.compile(r"[\[{]+")
_PACK_KEY = re.compile(r'"(Basic ID|Location/Vector Message)"\s*:')


def split_payload(payload: bytes, report: ErrorCallback) -> list[Any]:
    """Return the messages of one MQTT payload, and pass each syntax error to `report`.

    DroneScout may compress a payload with LZMA, end it with NUL, and concatenate JSON documents with no separator.
    """
    if payload.startswith(_LZMA_SIGNATURES):
        payload = _decompress_lzma(payload)
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise InputError(
            f"the payload is over the limit of {MAX_PAYLOAD_BYTES >> 20} MiB uncompressed; send it in parts"
        )
    return [message for document in _parse_documents(payload, report) for message in _expand_list(document)]


def read_messages(file: InputFile) -> Iterator[tuple[int, Any]]:
    """Yield the line number and value of each message in a file of one payload per line, or of indented JSON."""
    if _has_payload_per_line(file.head_text):
        documents = _read_payload_lines(file)
    else:
        documents = read_json(file, keep_object_lists=bool(_PACK_KEY.search(file.head_text)))
    return ((line_number, message) for line_number, document in documents for message in _expand_list(document))


def _has_payload_per_line(text: str) -> bool:
    """Return whether one of the first 20 lines is a whole payload, and none opens an indented document."""
    lines = [line.strip(" \t\0") for line in text.split("\n", 20)[:20]]
    return not any(map(_MULTILINE_START.fullmatch, lines)) and any(
        line.startswith(("{", "[{"))
        and line.endswith(("}", "]"))
        and all(line.count(opening) == line.count(closing) for opening, closing in ("{}", "[]"))
        for line in lines
    )


def _read_payload_lines(file: InputFile) -> Iterator[tuple[int, Any]]:
    for line_number, line in iterate_lines(file):
        errors: list[str] = []
        try:
            # A line may be a whole export, to which the limits of an MQTT payload do not apply.
            documents = [orjson.loads(line)]
        except orjson.JSONDecodeError:
            documents = _parse_documents(line.encode(), errors.append)
        for error in errors:
            file.report(f"{file.name}: line {line_number}: {error}")
        yield from ((line_number, document) for document in documents)


def _expand_list(document: Any) -> list[Any]:
    return document if isinstance(document, list) and document and not is_pack(document) else [document]


def _decompress_lzma(payload: bytes) -> bytes:
    """Return at most MAX_PAYLOAD + 1 bytes."""
    decompressor = lzma.LZMADecompressor(memlimit=LZMA_MEMORY_LIMIT_BYTES)
    try:
        content = decompressor.decompress(payload, MAX_PAYLOAD_BYTES + 1)
    except lzma.LZMAError as error:
        raise InputError(f"the payload is not valid LZMA ({error}); check the receiver's compression") from None
    if len(content) <= MAX_PAYLOAD_BYTES and (not decompressor.eof or decompressor.unused_data.strip(b"\0\n")):
        raise InputError("the payload is not exactly one complete LZMA stream; check the receiver's compression")
    return content


def _parse_documents(payload: bytes, report: ErrorCallback) -> list[Any]:
    with suppress(InputError):
        return [decode_payload(payload)]
    check_json_size(payload)
    # Latin-1 keeps byte offsets. `raw_decode` only finds the end of a document, which `decode` then parses.
    text, decoder = payload.decode("latin-1"), json.JSONDecoder(strict=False)
    if is_status_text(text):
        return [text]
    documents: list[Any] = []
    offset = error_count = 0
    while (start := _SEPARATOR.match(text, offset).end()) < len(text):  # type: ignore[union-attr]
        if len(documents) > MAX_MESSAGES_PER_PAYLOAD or error_count == MAX_SYNTAX_ERRORS_PER_PAYLOAD:
            report(f"the payload has too many messages or syntax errors; it is not read from byte {start + 1:,} on")
            break
        try:
            offset = decoder.raw_decode(text, start)[1]
            documents.append(decode_payload(payload[start:offset]))
        except (ValueError, RecursionError):
            report(f"the message at byte {start + 1:,} is not valid JSON; send the receiver's output unchanged")
            error_count += 1
            boundary = _DOCUMENT_BOUNDARY.search(text, start)
            offset = boundary.end() if boundary else len(text)
    return documents
