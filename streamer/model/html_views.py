"""The HTML that notebooks show for a model and for results. `_format_cell` escapes all text."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

from streamer.model.result import Result

if TYPE_CHECKING:
    from streamer.model.model import Model

MAX_CASES = 10
MAX_ROWS = 100


def render_model(model: "Model") -> str:
    """Return the model's name and description, and tables of its outputs, fields and stages."""
    title = _format_cell("b", model.name) + _format_cell("span", f" (model {model.fingerprint})")
    outputs = [(name, ", ".join(model.states[name])) for name in model.outputs]
    fields = [(name, model.fields[name], ", ".join(model.states.get(name, ()))) for name in model.list_raw_fields()]
    stages = [(name, stage.description) for name, stage in model.spec.stages.items()]
    return (
        f"<div><p>{title}</p>{_format_cell('p', model.spec.description)}"
        + _format_table("", ["output", "states"], outputs)
        + _format_table("", ["input", "unit", "states"], fields)
        + (_format_table("", ["stage", "description"], stages) if stages else "")
        + "</div>"
    )


def render_result(result: Result, node: str = "") -> str:
    """Return a table with a row for each state of one case, or for each of the first cases of a batch."""
    prefix, case_count = f"{node}: " if node else "", result.matrix.shape[1]
    entries = result.to_entries(slice(MAX_CASES))
    scalar_keys = ["ignorance" if result.is_evidential else "coverage", "conflict"]
    if case_count != 1:
        rows = [
            (index, entry["state"], *entry["probability"].values(), *(entry[key] for key in scalar_keys))
            for index, entry in enumerate(entries)
        ]
        caption = f"{prefix}{case_count:,} cases" + (f", the first {MAX_CASES}" if case_count > MAX_CASES else "")
        return _format_table(caption, ["case", "verdict", *result.states, *scalar_keys], rows)
    (entry,) = entries
    keys = ["probability", "belief", "plausibility"] if result.is_evidential else ["probability"]
    summary = ", ".join(f"{key} {entry[key]:.3f}" for key in scalar_keys)
    return _format_table(
        f"{prefix}{entry['state'] or 'no verdict'} ({summary})",
        ["state", *keys],
        [(state, *(entry[key][state] for key in keys)) for state in result.states],
    )


def _format_table(caption: str, header: Iterable[str], rows: Sequence[Iterable[object]]) -> str:
    if len(rows) > MAX_ROWS:
        rows = [*rows[:MAX_ROWS], [f"and {len(rows) - MAX_ROWS:,} more"]]
    head = "".join(_format_cell("th", name) for name in header)
    body = "".join(f"<tr>{''.join(_format_cell('td', cell) for cell in row)}</tr>" for row in rows)
    return (
        f"<table>{_format_cell('caption', caption) if caption else ''}"
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def _format_cell(tag: str, value: object) -> str:
    """The classes keep a notebook's MathJax from typesetting text between dollar signs."""
    text = f"{value:.3f}" if isinstance(value, float) else "" if value is None else str(value)
    attributes = ' class="tex2jax_ignore mathjax_ignore"' if "$" in text or "\\" in text else ""
    return f"<{tag}{attributes}>{escape(text)}</{tag}>"
