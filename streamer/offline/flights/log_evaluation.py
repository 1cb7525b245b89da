"""Evaluates one log, table or recording."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from streamer.engine.engine import Engine
from streamer.errors import InputError
from streamer.model.model import Model
from streamer.offline.flights.drawing import build_drawing, extract_positions
from streamer.offline.flights.events import classify_event_fields
from streamer.offline.flights.log_metadata import read_boot_time, read_identities
from streamer.offline.flights.rating import rate_flight
from streamer.offline.flights.results import Flight, LogError
from streamer.offline.replay import replay_events
from streamer.offline.reports.belief_history import BeliefHistory, Run
from streamer.offline.reports.file_warnings import FileWarnings
from streamer.offline.reports.html import sanitize_file_name
from streamer.readers.file_reader import Reader, detect_flight_log
from streamer.readers.input_file import InputFile
from streamer.readers.located_events import LocatedEvent
from streamer.readers.mapping.source import InputSchema
from streamer.readers.units import format_unknown_input

LogResult = list[Flight] | LogError


@dataclass(frozen=True)
class LogOptions:
    with_drawings: bool = False
    day_first: bool | None = None
    """The order of a table's ambiguous dates."""


def evaluate_log(path: Path, model: Model, options: LogOptions) -> LogResult:
    """Return a flight for each track in the file at `path`, or why the file cannot be read."""
    try:
        return _evaluate_flights(path, model, options)
    except InputError as error:
        message = str(error)
    except OSError as error:
        message = f"{path}: {error.strerror or error}"
    except Exception as error:  # A damaged log can fail anywhere in a parser, and must not stop the other logs.
        message = f"{path}: cannot be read ({type(error).__name__}: {error}); fetch the log again"
    return create_log_error(path, message)


def create_log_error(path: Path, message: str) -> LogError:
    """Return the error of the log at `path`, in text that can be encoded."""
    return LogError(sanitize_file_name(str(path)), sanitize_file_name(message))


def _evaluate_flights(path: Path, model: Model, options: LogOptions) -> list[Flight]:
    warnings, history, with_drawings = FileWarnings(), BeliefHistory(model), options.with_drawings
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path}: the file is empty; fetch the log again")
    with InputFile(path, warnings, day_first=options.day_first) as file:
        is_flight_log = bool(detect_flight_log(file))
        ignored_fields = _replay_file(file, history, with_drawings)
    for name in sorted(ignored_fields):
        warnings(f"{path}: values left out: {format_unknown_input(name, model.fields)}")
    if not (runs := history.split_runs()):
        cause = next(iter(warnings.list_messages()), "check that it holds measurements for this --model")
        raise InputError(f"{path}: no reading that the model {model.name} can use; {cause.removeprefix(f'{path}: ')}")
    # A flight log is from one boot, so a clock that goes back is a damaged timestamp and not another flight.
    run_groups = [list(group) for _, group in groupby(runs, lambda run: run.track if is_flight_log else run.name)]
    if len(run_groups) < len(runs):
        warnings(f"{path}: its timestamps are damaged or go back; all of it is rated, and the longest part is drawn")
    get_identity, boot_time = read_identities(path), read_boot_time(path) if with_drawings else None
    flights = []
    for group in run_groups:
        run, longest_run = _join_runs(group), max(group, key=lambda run: len(run.rows))
        flight = rate_flight(history, run, sanitize_file_name(str(path)), run.name if len(run_groups) > 1 else None)
        identity = get_identity(run.track)
        flight.vehicle, flight.firmware = identity.vehicle, identity.firmware
        flight.warnings = list(map(sanitize_file_name, warnings.list_messages()))
        flight.drawing = build_drawing(history, longest_run, boot_time) if with_drawings else None
        flights.append(flight)
    return flights


def _join_runs(runs: list[Run]) -> Run:
    columns = zip(*((run.rows, run.seconds, run.precedes_gap) for run in runs), strict=True)
    return Run(runs[0].name, runs[0].track, *map(np.concatenate, columns))


def _replay_file(file: InputFile, history: BeliefHistory, with_positions: bool) -> set[str]:
    """Add the beliefs of `file` to `history`. Return the names of its values that are no field of the model."""
    model, ignored_fields = history.model, set()
    batch: list[LocatedEvent] = []

    def record_batch(events: Iterable[LocatedEvent]) -> Iterator[LocatedEvent]:
        for event in events:
            batch.append(event)
            yield event

    # `replay_events` does not read ahead, so the events recorded since the last step are this step's batch.
    events = record_batch(Reader(file, InputSchema.from_model(model)))
    for step in replay_events(events, Engine(model), file.report, observed=True):
        if len(step):
            positions = {"position": extract_positions(step, batch)} if with_positions else {}
            history.add_step(step, conditions=classify_event_fields(step), **positions)
        ignored_fields |= step.ignored
        batch.clear()
    return ignored_fields
