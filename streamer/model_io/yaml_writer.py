"""Formats a new model file as YAML. editor.py edits existing files, and preserves their comments."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml


class _ModelDumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Writes clouds and lists of numbers in flow style, whole numbers without a fraction, and no aliases."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_model_mapping(self, entry: dict[str, Any]) -> Any:
        flow_style = {"ex", "en"} <= entry.keys() or None
        return self.represent_mapping("tag:yaml.org,2002:map", entry, flow_style=flow_style)

    def represent_model_sequence(self, entries: Sequence[Any]) -> Any:
        flow_style = not any(isinstance(entry, dict) for entry in entries)
        return self.represent_sequence("tag:yaml.org,2002:seq", entries, flow_style=flow_style)

    def represent_number(self, value: float) -> Any:
        return self.represent_int(int(value)) if value % 1 == 0 and abs(value) < 1e15 else self.represent_float(value)


_ModelDumper.add_representer(dict, _ModelDumper.represent_model_mapping)
_ModelDumper.add_representer(list, _ModelDumper.represent_model_sequence)
_ModelDumper.add_representer(float, _ModelDumper.represent_number)


def format_model_yaml(document: Mapping[str, Any]) -> str:
    """Return `document` as YAML, with a blank line before each main section."""
    text = yaml.dump(
        dict(document), Dumper=_ModelDumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=118
    )
    return re.sub(r"\n(?=(outputs|ageing|motion|inputs|evidence):)", "\n\n", text)
