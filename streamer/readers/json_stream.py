"""Streams the values of JSON Lines, of one JSON document, or of concatenated documents."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import orjson
from pydantic_core import from_json

from streamer.readers.input_file import HEAD_BYTES, InputFile

MAX_DOCUMENT_CHARACTERS = 256 << 20
"""The maximum characters in a value that is parsed whole. The number of JSON Lines is unlimited."""

_JSON_START = re.compile(r'(\s*(//|#|```).*\n)*\s*(\{\s*["}]|\[\s*["{\[\]])')
_TRUNCATED = "the file is cut short here"
_TOO_LARGE = f"a value is over {MAX_DOCUMENT_CHARACTERS >> 20} MB; write JSON Lines"
_COMMENT_PREFIXES = ("//", "#", "```")


def is_json(file: InputFile) -> bool:
    """Return whether `file` starts like a JSON document or JSON Lines."""
    return bool(_JSON_START.match(file.head_text)) or _is_json_lines(file)


def read_json(file: InputFile, *, keep_object_lists: bool = False) -> Iterator[tuple[int, Any]]:
    """Yield (first line number, value) pairs. A top-level list of objects or lists is yielded item by item.

    With `keep_object_lists`, a list of objects is one value.
    """
    item_types = list if keep_object_lists else dict | list
    for line, value in _read_json_lines(file) if _is_json_lines(file) else _read_documents(file, keep_object_lists):
        if isinstance(value, list) and (not value or isinstance(value[0], item_types)):
            yield from ((line, item) for item in value)
        else:
            yield line, value


def iterate_lines(file: InputFile) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is neither empty nor a comment."""
    for number, line in enumerate(iter(lambda: file.text.readline(MAX_DOCUMENT_CHARACTERS), ""), 1):
        if (content := line.lstrip()) and not content.startswith(_COMMENT_PREFIXES):
            yield number, line


def flatten_record(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten the nested objects of `record` to dotted keys.

    >>> flatten_record({"gps": {"fix": 3}, "t": 1})
    {'gps.fix': 3, 't': 1}
    """
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < 16:
            flat.update(flatten_record(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def _is_json_lines(file: InputFile) -> bool:
    """Return whether `file` is JSON Lines. The first line may be partial, as in a fragment of a larger file."""
    lines = (line.strip() for line in file.head_text.split("\n", 20)[:20])
    first, second, *_ = [line for line in lines if line and not line.startswith(_COMMENT_PREFIXES)] + ["", ""]
    is_complete = [
        line.startswith('{"') and line.count("{") == line.count("}") for line in (first.replace(" ", ""), second)
    ]
    is_long = first.startswith("{") and not second and len(first) > HEAD_BYTES // 2
    return (
        is_complete[0]
        or is_long
        or (is_complete[1] and second.endswith("}") and not first.endswith(("[", "{", ",", ":")))
    )


def _read_json_lines(file: InputFile) -> Iterator[tuple[int, Any]]:
    for line_number, line in iterate_lines(file):
        try:
            yield line_number, orjson.loads(line)
        except orjson.JSONDecodeError:
            try:  # Python writes NaN, which orjson rejects
                yield line_number, json.loads(line.rstrip().rstrip(","))
            except (ValueError, RecursionError) as error:
                cause = _describe_error(error) if line.endswith("\n") else _TRUNCATED
                if cause == _TRUNCATED and (value := _recover_truncated_value(line)):
                    yield line_number, value
                file.report(f"{file.name}: line {line_number}: {cause}")


def _read_documents(file: InputFile, keep_object_lists: bool) -> Iterator[tuple[int, Any]]:
    """Yield values that span lines.

    A top-level list is parsed item by item, so that it streams and truncation loses only its last item.
    """
    item_start = r"[\[\]]" if keep_object_lists else r"[{\[\]]"
    decode, separator_pattern = (
        json.JSONDecoder().raw_decode,
        re.compile(rf"(?:[\s,\]]+|\[(?=\s*{item_start})|(?://|#|```).*)*"),
    )
    text, line = "", 1
    block = " "
    while block:
        block = file.text.read(max(1 << 20, len(text)))
        text, offset = text + block, 0
        while (start := separator_pattern.match(text, offset).end()) < len(text):  # type: ignore[union-attr]
            line, offset = line + text.count("\n", offset, start), start
            try:
                value, offset = decode(text, start)
            except (ValueError, RecursionError) as error:
                if block and len(text) - start < MAX_DOCUMENT_CHARACTERS:
                    break
                cause = _TOO_LARGE if block else _TRUNCATED if _is_truncation_error(error) else _describe_error(error)
                if cause == _TRUNCATED and (value := _recover_truncated_value(text[start:])):
                    yield line, value
                line += text.count("\n", start, getattr(error, "pos", start))
                file.report(f"{file.name}: line {line}: {cause}")
                return
            yield line, value
            line += text.count("\n", start, offset)
        text = text[offset:]


def _recover_truncated_value(text: str) -> Any:
    """Recover the complete items of a truncated object that ends in a list, such as a trace, or return None."""
    with suppress(ValueError):
        value = from_json(text, allow_partial=True)
        items = next(reversed(value.values()), None) if isinstance(value, dict) else None
        if isinstance(items, list) and len(items) > 1 and isinstance(items[0], dict | list):
            items.pop()
            return value
    return None


def _describe_error(error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "the JSON is nested too deeply, or holds a number that is too long"
    return f"not valid JSON at column {error.colno} ({error.msg}); fix or remove it"


def _is_truncation_error(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or bool(re.fullmatch(r"[-+.\w]*\s*", error.doc[error.pos :]))
    )
