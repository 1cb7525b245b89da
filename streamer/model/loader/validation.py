"""Validates a parsed file against `ModelSpec`, and rewrites pydantic's errors for someone who edits YAML."""

from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from streamer.errors import ModelError, format_unknown_name, format_value
from streamer.model.loader.yaml_document import Document, KeyPath
from streamer.model.schema.base import Section
from streamer.model.schema.model import FORMAT_VERSION, ModelSpec

_MESSAGES_BY_ERROR_TYPE = {
    "dict_type": "expected entries of the form `name: value`",
    "model_type": "expected entries of the form `name: value`",
    "list_type": "expected a list such as [a, b]",
    "float_parsing": "expected a number, with a decimal point",
    "float_type": "expected a number",
    "string_type": "expected text",
}


def build_json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a model file, for editors."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **ModelSpec.model_json_schema()}


def validate_document(document: Document) -> tuple[ModelSpec, set[str]]:
    """Return the spec without its invalid entries, and their names, so that the rest can be validated further.

    The errors are recorded in `document`. Raise ModelError if the rest is not a valid spec either.
    """
    version = str(document.data.get("format"))
    if version.isdecimal() and float(version) > FORMAT_VERSION:
        raise ModelError(
            f"{document.source}:{document.find_line(('format',))}: this model has format {version[:20]}, "
            f"and this release reads up to {FORMAT_VERSION}; upgrade streamer"
        )
    try:
        return ModelSpec.model_validate(document.data), set()
    except ValidationError as error:
        errors = _select_errors_by_path(error.errors(include_url=False), document.data)
    data = {key: dict(value) if isinstance(value, dict) else value for key, value in document.data.items()}
    invalid_names = set()
    for path, details in errors:
        document.add_error(path, _format_error(path, details))
        if len(path) > 1 and path[0] in ("inputs", "evidence", "bayesian", "stages"):
            if isinstance(data[path[0]], dict):
                data[path[0]].pop(path[1], None)
            invalid_names.add(str(path[1]))
        elif path and path[0] not in ("inputs", "evidence", "bayesian"):
            data.pop(path[0], None)
            if details["type"] == "extra_forbidden" and isinstance(document.data[path[0]], dict):
                invalid_names.update(document.data[path[0]])
    try:
        return ModelSpec.model_validate(data), invalid_names
    except ValidationError:
        raise ModelError("\n".join(document.format_messages(document.errors))) from None


def _select_errors_by_path(errors: list[ErrorDetails], data: Any) -> list[tuple[KeyPath, ErrorDetails]]:
    """Keep one error per key path. A union type fails once per member, so prefer an error other than a type error."""
    located_errors = [(_find_key_path(error["loc"], data), error) for error in errors]
    located_errors.sort(key=lambda pair: pair[1]["type"].endswith("_type"))
    enclosing_paths = {path[:k] for path, _ in located_errors for k in range(len(path))}
    selected_errors: dict[tuple[KeyPath, object], tuple[KeyPath, ErrorDetails]] = {}
    for path, error in located_errors:
        if error["type"] == "missing":
            selected_errors[path, error["loc"][-1]] = path, error
        elif path not in enclosing_paths:
            selected_errors.setdefault((path, None), (path, error))
    return list(selected_errors.values())


def _find_key_path(location: KeyPath, data: Any) -> KeyPath:
    path = []
    for part in location:
        in_list = isinstance(data, list) and isinstance(part, int) and part < len(data)
        if in_list or (isinstance(data, dict) and part in data):
            path.append(part)
            data = data[part]
    return tuple(path)


def _format_error(path: KeyPath, error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return f"{error['loc'][-1]!r} is missing" + ("; add `format: 1`" if error["loc"] == ("format",) else "")
    if error["type"] == "extra_forbidden":
        keys = {key for section in Section.__subclasses__() for key in section.model_fields} - {path[-1]}
        message = format_unknown_name("key", path[-1], sorted(keys))
        return message if message.endswith("?") else f"unknown key {format_value(path[-1])}; remove it"
    key = next((part for part in reversed(path) if isinstance(part, str)), "the model")
    cause = _MESSAGES_BY_ERROR_TYPE.get(error["type"]) or error["msg"].removeprefix("Value error, ").replace(
        "Input should", "must"
    )
    return f"{key}: {cause}" + ("" if error["type"] == "value_error" else f"; found {format_value(error['input'])}")
