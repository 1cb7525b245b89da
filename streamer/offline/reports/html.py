"""Writes reports as self-contained HTML files, which embed the web page's JavaScript modules."""

import base64
import html
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from streamer.errors import format_value

if TYPE_CHECKING:
    from streamer.learning.fitting.metrics import Score
    from streamer.offline.reports.mission_summary import Mission

PAGE_DIRECTORY = Path(str(files("streamer") / "page"))
_MAX_LISTED_NAMES = 12
_IMPORT = re.compile(r'from "\./([\w-]+\.js)"')


def write_mission_report(
    path: Path,
    mission: "Mission",
    source: str,
    warnings: Sequence[str] = (),
    boot_time: float | None = None,
) -> None:
    """Write the report of `mission` to `path`. `source` is the name of the replayed file.

    `warnings` head the report. `boot_time` is the Unix time at which the file's clock was 0, if it has its own.
    """
    data = {"source": sanitize_file_name(source), "boot_time": boot_time, **mission.build_summary()}
    write_report(path, "mission-report.js", f"Mission report: {source}", data, warnings)


def write_score_report(path: Path, score: "Score", source: str, model: str | None) -> None:
    """Write the report of `score` to `path`. `model` is None for a cross-validation."""
    warnings = []
    if score.unknown_states:
        labels = ", ".join(map(format_value, score.unknown_states[:_MAX_LISTED_NAMES]))
        states = ", ".join(score.states[: -len(score.unknown_states)][:_MAX_LISTED_NAMES])
        warnings.append(
            f"Some labels do not match the model's states, so their readings count as wrong: {labels}. The model has"
            f" {states}. Rename the labels, or check --label and --model."
        )
    data = {"source": sanitize_file_name(source), "model": model, "score": score}
    write_report(path, "score-report.js", f"Score report: {source}", data, warnings)


def sanitize_file_name(name: str) -> str:
    """Replace the surrogates that stand for undecodable bytes in a file name."""
    return name.encode(errors="replace").decode()


def _render_warnings(warnings: Sequence[str]) -> str:
    items = "".join(f"<li>{html.escape(sanitize_file_name(warning))}</li>" for warning in warnings)
    return items and f'<section class="warnings" role="alert"><h2>Warnings</h2><ul>{items}</ul></section>'


def write_report(path: Path, script: str, title: str, data: object, warnings: Sequence[str]) -> None:
    """Write a report that the page's module `script` draws from `data`, below `warnings`."""
    substitutions = {
        "title": html.escape(sanitize_file_name(title)),
        "icon": _encode_data_url("image/svg+xml", (PAGE_DIRECTORY / "icon.svg").read_text("utf-8")),
        "style": "".join((PAGE_DIRECTORY / name).read_text("utf-8") for name in ("style.css", "report.css")),
        "warnings": _render_warnings(warnings),
        "data": orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode().replace("<", "\\u003c"),
        "modules": orjson.dumps({"imports": _build_import_map(script)}).decode(),
        "script": script,
    }
    template = (PAGE_DIRECTORY / "report.html").read_text("utf-8")
    path.write_text(re.sub(r"\{(\w+)\}", lambda match: substitutions[match[1]], template), "utf-8")


def _build_import_map(script: str) -> dict[str, str]:
    """Build an import map of `script` and its transitive imports. A data URL can import only bare specifiers."""
    import_map, pending = {}, [script]
    while pending:
        if (name := pending.pop()) not in import_map:
            source = (PAGE_DIRECTORY / name).read_text("utf-8")
            import_map[name] = _encode_data_url("text/javascript", _IMPORT.sub(r'from "\1"', source))
            pending += _IMPORT.findall(source)
    return import_map


def _encode_data_url(media_type: str, text: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(text.encode()).decode()}"
