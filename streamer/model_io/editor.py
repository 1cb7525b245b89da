"""Edits a model file and preserves its comments. The file is replaced atomically, and only by a valid model.

No other module imports ruamel.yaml. It has no public API for moving comments or for turning off scalar resolution, so
this one uses `ca.items`, `CommentToken` and `CommentMark`, and overrides `versioned_resolver`.
tests/model_io/test_editor.py covers each, and pyproject.toml caps the version.
"""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString
from ruamel.yaml.tokens import CommentToken

from streamer.errors import InputError, ModelError
from streamer.file_writes import write_atomically
from streamer.model.model import Model, load_model, parse_model
from streamer.model.schema.model import FORMAT_VERSION

KeyPath = Sequence[str | int]
"""The keys and list indices that lead to an entry."""

_NEEDS_NO_QUOTES = re.compile(r"(?!(?:null|true|false|yes|no|on|off)$)[^\W\d][\w ,|-]*(?<! )", re.I)
_MAX_FLOW_MAPPING_SIZE = 6


def save_model(path: Path, text: str) -> Model:
    """Validate `text` as a model, write it atomically to `path`, and return the model."""
    try:
        model = parse_model(text, source=str(path))
    except InputError as error:
        raise ModelError(f"{path} was not written, because the result would not be a valid model:\n{error}") from None
    replace_file(path, text)
    return model


def replace_file(path: Path, text: str) -> None:
    """Write `text` to `path` atomically: a concurrent reader or a crash never sees a partial file."""
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"{path}: there is no directory {target.parent}; create it first")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise InputError(f"{path}: not a writable regular file; give another path")
    write_atomically(target, text.encode(), temp_path=target.with_name(f".{target.name}.{os.getpid()}.tmp"))


class _StringScalarResolver(VersionedResolver):
    """Keeps scalars as strings, as the loader does. Otherwise True would be written back as true, and 1.50 as 1.5."""

    @property
    def versioned_resolver(self) -> Any:
        return {"<": [("tag:yaml.org,2002:merge", re.compile("^<<$"))]}


class ModelEditor:
    """A model file being edited."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model: Model | None = None
        """The model before any edit, or None for a new file."""
        self._yaml = YAML()
        self._yaml.Resolver = _StringScalarResolver
        self._yaml.preserve_quotes = True
        self._yaml.width = 100_000
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        self._newline = "\n"
        if path.exists():
            self.model = load_model(path)
            content = path.read_bytes()
            self._newline = "\r\n" if b"\r\n" in content else "\n"
            self._document = self._yaml.load(content.replace(b"\r\n", b"\n"))
        else:
            self._document = CommentedMap(
                format=str(FORMAT_VERSION), name=_to_yaml_node(path.stem), outputs=_to_yaml_node([])
            )

    def to_yaml(self) -> str:
        """Return the edited document as YAML, with the file's original line endings."""
        stream = io.StringIO()
        self._yaml.dump(self._document, stream)
        return stream.getvalue().replace("\n", self._newline)

    def get(self, *key_path: str | int) -> Any:
        """Return the entry at `key_path`, with scalars as strings, or None."""
        entry = self._document
        for key in key_path:
            if not isinstance(entry, dict | list) or not _has_key(entry, key):
                return None
            entry = entry[key]  # type: ignore[index]
        return entry

    def put(self, key_path: KeyPath, value: object) -> None:
        """Set the entry at `key_path`, or append it to a list. A mapping is merged into an existing mapping."""
        if isinstance(value, Mapping) and isinstance(self.get(*key_path), dict):
            for name, item in value.items():
                self.put([*key_path, name], item)
            return
        *parent_path, key = key_path
        if not isinstance(self.get(*parent_path), dict | list):
            self.put(parent_path, {key: value})
            return
        with self._preserve_comments(parent_path, key) as container:
            if isinstance(container, list) and key == len(container):
                container.append(_to_yaml_node(value))
            else:
                container[key if _has_key(container, key) else _to_yaml_node(key)] = _to_yaml_node(value)

    def remove(self, key_path: KeyPath) -> None:
        """Remove the entry at `key_path`, if it exists."""
        *parent_path, key = key_path
        if self.get(*key_path) is not None:
            with self._preserve_comments(parent_path, key) as container:
                del container[key]

    def _unshare_entry(self, key_path: KeyPath) -> Any:
        """Return the entry at `key_path`, after copying each container on the path that an anchor shares."""
        entry = self._document
        for key in key_path:
            is_merged = isinstance(entry, CommentedMap) and key not in _list_keys(entry)
            if is_merged or entry[key].yaml_anchor() is not None:
                entry[key] = _remove_anchors(deepcopy(entry[key]))
            entry = entry[key]
        return entry

    @contextmanager
    def _preserve_comments(self, key_path: KeyPath, key: str | int) -> Iterator[Any]:
        """Yield the container at `key_path` for an edit of `key`, and preserve the comment lines that follow it.

        ruamel attaches the lines between two entries to the last value of the first, so an edit must reattach them.
        """
        container = self._unshare_entry(key_path)
        keys = _list_keys(container)
        if container.fa.flow_style() or not keys:
            yield container
            return
        index = keys.index(key) if key in keys else len(keys)
        following_lines = _detach_lines(container, keys[min(index, len(keys) - 1)])
        yield container
        remaining_keys = _list_keys(container)
        index -= len(remaining_keys) < len(keys)
        if following_lines and index >= 0:
            _attach_lines(container, remaining_keys[index], following_lines)
        elif following_lines.strip():
            container.yaml_set_start_comment(following_lines.strip())


@contextmanager
def edit_model(path: str | Path) -> Iterator[ModelEditor]:
    """Lock and open a model file, or start a new one, and save it when the block exits without an error."""
    path = Path(path)
    with FileLock(_get_lock_path(path)):
        editor = ModelEditor(path)
        yield editor
        save_model(path, editor.to_yaml())


def _get_lock_path(path: Path) -> Path:
    """Return the lock file that serialises edits of `path`. It is in the cache directory, not beside the model."""
    return user_cache_path("streamer", ensure_exists=True) / f"{sha256(bytes(path.resolve())).hexdigest()[:16]}.lock"


def _has_key(container: Any, key: str | int) -> bool:
    return key in (container if isinstance(container, dict) else range(len(container)))


def _list_keys(container: Any) -> list[Any]:
    if isinstance(container, dict):
        return [key for key, _ in container.non_merged_items()]  # type: ignore[attr-defined]
    return list(range(len(container)))


def _find_comment_slot(container: Any, key: Any) -> tuple[list[Any], int]:
    """Return the list and the index at which ruamel stores the comment that follows an entry."""
    while isinstance(value := container[key], dict | list) and _list_keys(value) and not value.fa.flow_style():  # type: ignore[union-attr]
        container, key = value, _list_keys(value)[-1]
    return container.ca.items.setdefault(key, [None] * 4), 2 if isinstance(container, dict) else 0


def _detach_lines(container: Any, key: Any) -> str:
    slots, index = _find_comment_slot(container, key)
    if slots[index] is None:
        return ""
    same_line, _, following_lines = slots[index].value.partition("\n")
    slots[index] = CommentToken(same_line + "\n", slots[index].start_mark) if same_line else None
    return str(following_lines)


def _attach_lines(container: Any, key: Any, lines: str) -> None:
    slots, index = _find_comment_slot(container, key)
    slots[index] = slots[index] or CommentToken("\n", CommentMark(0))
    slots[index].value += lines


def _remove_anchors(entry: Any) -> Any:
    if isinstance(entry, CommentedMap | CommentedSeq):
        entry.yaml_set_anchor(None)
        for key in _list_keys(entry):
            _remove_anchors(entry[key])
    return entry


def _to_yaml_node(value: object) -> Any:
    """Convert `value` to a YAML node. Lists of scalars, and short mappings of scalars, use flow style."""
    entry: Any
    if isinstance(value, str):
        return value if _NEEDS_NO_QUOTES.fullmatch(value) else DoubleQuotedScalarString(value)
    if isinstance(value, Mapping):
        entry = CommentedMap({_to_yaml_node(key): _to_yaml_node(item) for key, item in value.items()})
        use_flow_style = len(value) <= _MAX_FLOW_MAPPING_SIZE and not any(
            isinstance(v, Mapping | list) for v in value.values()
        )
    elif isinstance(value, Sequence):
        entry = CommentedSeq(map(_to_yaml_node, value))
        use_flow_style = not any(isinstance(item, Mapping) for item in value)
    else:
        return f"{value:.6g}"
    if use_flow_style:
        entry.fa.set_flow_style()
    return entry
