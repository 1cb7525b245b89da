"""Writes an evaluation as CSV, as JUnit XML and as an HTML report."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree import ElementTree

from streamer.model.description import describe_model
from streamer.offline.flights.evaluation import Evaluation
from streamer.offline.flights.results import Flight, get_output_key
from streamer.offline.reports.belief_history import list_levels
from streamer.offline.reports.html import write_report

_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
"""Where a spreadsheet can start a formula: at the start of a cell, or after a character that it may split cells at."""
_INVALID_XML_CHARACTER = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")

Row = dict[str, str | float | None]


def write_csv(path: Path, evaluation: Evaluation) -> None:
    """Write a row for each flight, and then one for each unreadable log."""
    rows = [_build_csv_row(flight, evaluation) for flight in evaluation.flights]
    columns = [*rows[0], "error"] if rows else ["file", "error"]
    rows += [{"file": error.file, "error": error.error} for error in evaluation.errors]
    table: list[Iterable[str | float | None]] = [columns, *(map(row.get, columns) for row in rows)]
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(
            [_FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in cells] for cells in table
        )


def _build_csv_row(flight: Flight, evaluation: Evaluation) -> Row:
    model, levels = evaluation.model, list_levels(evaluation.model)
    row: Row = {key: getattr(flight, key) for key in ("file", "track", "vehicle", "firmware", "headline")}
    row["seconds"] = flight.overall.seconds
    for name, rating in flight.overall.ratings.items():
        row |= {get_output_key(name): rating.level, f"{name}_score": rating.score}
        if name in levels:
            row[f"{name}_limited_by"] = ", ".join(limit.indicator for limit in rating.limiting)
    for stage in model.stages:
        period = flight.stages.get(stage)
        row[f"{stage}_seconds"] = period.seconds if period else 0
        for name in evaluation.shown_outputs:
            row[f"{stage}_{name}"] = period.ratings[name].level if period else None
            row[f"{stage}_{name}_score"] = period.ratings[name].score if period else None
    row |= {f"{kind}_count": count for kind, count in flight.event_counts.items()}
    row["events"] = ", ".join(map(str, flight.events))
    row["failed_requirements"] = ", ".join(result.requirement for result in flight.requirements if not result.passed)
    row["warnings"] = " | ".join(flight.warnings)
    return row


def write_junit(path: Path, evaluation: Evaluation) -> None:
    """Write a test case for each flight, each unreadable log, and each difference that `--fail-if-worse` tests."""
    suite = ElementTree.Element("testsuite", name="streamer evaluate")

    def add_case(class_name: str, name: str, problem_tag: str, problems: Iterable[str], details: str = "") -> None:
        case = ElementTree.SubElement(suite, "testcase", classname=class_name, name=name)
        if message := "; ".join(problems):
            ElementTree.SubElement(case, problem_tag, message=message).text = message
        if details:
            ElementTree.SubElement(case, "system-out").text = details

    for flight in evaluation.flights:
        ratings = (f"{name}: {flight.overall.ratings[name]}" for name in evaluation.shown_outputs)
        details = filter(None, (flight.headline, *ratings, *map(str, flight.events), *flight.warnings))
        failures = (str(result) for result in flight.requirements if not result.passed)
        add_case("flights", flight.name, "failure", failures, "\n".join(details))
    for error in evaluation.errors:
        add_case("flights", error.file, "error", [error.error])
    for entry in evaluation.list_gated_differences():
        add_case("baseline", entry.output, "failure", [str(entry)] if entry.fails_gate else [], str(entry))
    counts = {f"{tag}s": str(len(suite.findall(f"*/{tag}"))) for tag in ("failure", "error")}
    suite.attrib |= {"tests": str(len(suite)), **counts, "skipped": "0"}
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    text = _INVALID_XML_CHARACTER.sub("\ufffd", ElementTree.tostring(root, "unicode"))
    path.write_text(f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n', "utf-8")


def write_flights_report(path: Path, evaluation: Evaluation) -> None:
    """Write the report that compares the flights. They must have been evaluated with drawings."""
    model = evaluation.model
    data = evaluation.to_json() | {
        "model": describe_model(model),
        "outputs": [{"name": name, "key": get_output_key(name)} for name in evaluation.shown_outputs],
        "group_by": evaluation.group_by,
        "event_kinds": {kind: {"critical": spec.critical} for kind, spec in model.spec.events.items()},
        "drawings": [flight.drawing for flight in evaluation.flights],
    }
    write_report(path, "flights-report.js", "Flight evaluation", data, evaluation.list_warnings())
