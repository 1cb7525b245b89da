"""Parses YAML text to built-in types, and records the line of every entry.

Every scalar stays a string (or None), so names keep their spelling. Tags are rejected, so a file cannot run code.
Values are counted with aliases expanded, so a file cannot exhaust memory.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from streamer.errors import ModelError, format_value

MAX_BYTES = 32 << 20
MAX_VALUES = 2_000_000
MAX_DEPTH = 32

KeyPath = tuple[str | int, ...]
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class _Collection:
    """A list or mapping that is being parsed, with the line of each entry."""

    value: Any
    anchor: str | None
    start_value_count: int
    flow: bool = False
    key: str | None = None
    lines: dict[str | int, int] = field(default_factory=dict)


class Document:
    """A parsed file, with the errors and warnings recorded so far as (line, message)."""

    def __init__(self, text: str | bytes, source: str) -> None:
        self.text, self.source = text, source
        self.errors: list[tuple[int, str]] = []
        self.warnings: list[tuple[int, str]] = []
        self._collections_by_id: dict[int, _Collection] = {}
        self.data: Any = None
        if len(text) > MAX_BYTES:
            raise ModelError(f"{source}: a model file may have at most {MAX_BYTES >> 20} MB")
        try:
            self._parse(text)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            context = f" ({error.context}, line {error.context_mark.line + 1})" if error.context_mark else ""
            raise ModelError(f"{source}:{line}: not valid YAML: {error.problem}{context}") from None
        except yaml.YAMLError as error:
            raise ModelError(f"{source}: not text in UTF-8; save it as such ({str(error).splitlines()[0]})") from None

    def find_line(self, path: KeyPath) -> int:
        """Return the line number of the entry at `path`, or of the nearest enclosing entry that exists."""
        line, value = 1, self.data
        for part in path:
            if id(value) not in self._collections_by_id or part not in self._collections_by_id[id(value)].lines:
                break
            line = self._collections_by_id[id(value)].lines[part]
            value = value.get(part) if isinstance(value, dict) else value[part]
        return line

    def add_error(self, path: KeyPath, message: str) -> None:
        """Record an error at the line of `path`."""
        self.errors.append((self.find_line(path), _format_subject(path) + message))

    def warn(self, path: KeyPath, message: str) -> None:
        """Record a warning at the line of `path`."""
        self.warnings.append((self.find_line(path), _format_subject(path) + message))

    def format_messages(self, messages: list[tuple[int, str]]) -> list[str]:
        """Format `messages` as `source:line: message`, sorted and without duplicates."""
        return [f"{self.source}:{line}: {message}" for line, message in sorted(set(messages))]

    def raise_errors(self) -> None:
        """Raise one ModelError that lists all recorded errors, if there are any."""
        if self.errors:
            raise ModelError("\n".join(self.format_messages(self.errors)))

    def _parse(self, text: str | bytes) -> None:
        stack = [_Collection([], None, 0)]
        anchors: dict[str | None, tuple[Any, int]] = {}
        value_count = 0
        for event in yaml.parse(text, _LOADER):
            line = event.start_mark.line + 1 if event.start_mark else 1
            value_count += 1
            if isinstance(event, yaml.ScalarEvent):
                is_value = isinstance(stack[-1].value, list) or stack[-1].key is not None
                is_null = is_value and not event.style and event.value in ("", "~", "null")
                anchors[event.anchor] = None if is_null else event.value, 1
                self._add_value(stack[-1], anchors[event.anchor][0], line)
            elif isinstance(event, yaml.CollectionStartEvent):
                opened = _Collection({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor, value_count)
                opened.flow = bool(event.flow_style)
                self._collections_by_id[id(opened.value)] = opened
                self._add_value(stack[-1], opened.value, line)
                stack.append(opened)
            elif isinstance(event, yaml.CollectionEndEvent):
                closed = stack.pop()
                anchors[closed.anchor] = closed.value, value_count - closed.start_value_count
                if isinstance(closed.value, dict) and isinstance(closed.value.get("<<"), dict):
                    for key, value in closed.value.pop("<<").items():
                        closed.value.setdefault(key, value)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise ModelError(f"{self.source}:{line}: no anchor &{event.anchor} is complete before this alias")
                value_count += anchors[event.anchor][1]
                self._add_value(stack[-1], anchors[event.anchor][0], line)
            if (tag := getattr(event, "tag", None)) not in (None, "!", "tag:yaml.org,2002:str"):
                raise ModelError(f"{self.source}:{line}: a model is plain data; remove the tag {format_value(tag)}")
            if value_count > MAX_VALUES or len(stack) > MAX_DEPTH:
                raise ModelError(
                    f"{self.source}:{line}: a model may have {MAX_VALUES:,} values, counting each use of an alias, "
                    f"nested at most {MAX_DEPTH} deep"
                )
        documents = [document for document in stack[0].value if document is not None]
        if len(documents) != 1 or not isinstance(documents[0], dict):
            raise ModelError(f"{self.source}:1: expected one model, with the keys format, name, outputs and inputs")
        self.data = documents[0]

    def _add_value(self, parent: _Collection, value: Any, line: int) -> None:
        if isinstance(parent.value, list):
            parent.lines[len(parent.value)] = line
            parent.value.append(value)
        elif parent.key is not None:
            if value is None and (":" in parent.key or (parent.key.isdecimal() and parent.flow)):
                hint = "put a space after the colon" if ":" in parent.key else "write decimals with a point"
                raise ModelError(
                    f"{self.source}:{line}: {format_value(parent.key)} reads as a key with no value; {hint}"
                )
            parent.value[parent.key] = value
            parent.key = None
        elif isinstance(value, str):
            if value in parent.lines:
                self.errors.append(
                    (line, f"{format_value(value)} is already given on line {parent.lines[value]}; keep one")
                )
            parent.key, parent.lines[value] = value, line
        else:
            raise ModelError(f"{self.source}:{line}: a key must be text; write a row's states as `a, b`, unbracketed")


def _format_subject(path: KeyPath) -> str:
    kinds = {"inputs": "input", "evidence": "node", "bayesian": "node", "stages": "stage"}
    return f"{kinds[str(path[0])]} {path[1]}: " if len(path) > 1 and path[0] in kinds else ""
