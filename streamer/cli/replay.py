"""The replay command."""

import math
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamer.cli.console import print_diagnostics, validate_output_path
from streamer.cli.incidents import AuthorizedOption, RuleOption
from streamer.cli.options import DateOrderOption, SiteOption, format_for_terminal, is_day_first
from streamer.cli.simulation import PrefixOption, publish_throttled
from streamer.errors import InputError, format_value

if TYPE_CHECKING:
    from streamer.engine.engine import Engine
    from streamer.engine.step_result import Step
    from streamer.offline.reports.mission_summary import Mission
    from streamer.readers.file_reader import LocatedEvent, Reader
    from streamer.readers.input_file import InputFile

commands = typer.Typer()

DEFAULT_MODEL = "uav"
MODEL_INDICATORS = {
    "vessel": {"ais-catcher", "mmsi"},
    "aircraft": {"readsb", "readsb-trace", "sbs", "opensky", "icao24", "hex"},
}
"""For a shipped model, the feeds and column names of the tracks that it is fitted to."""
MAX_PRINTED_WARNINGS = 20
PROGRESS_BAR_MIN_BYTES = 2**20


class _WarningPrinter:
    """Counts warnings, and prints the first MAX_PRINTED_WARNINGS of them."""

    def __init__(self) -> None:
        from streamer.offline.reports.file_warnings import FileWarnings

        self.count = 0
        self.retained = FileWarnings()

    def __call__(self, message: str) -> None:
        self.count += 1
        self.retained(message)
        if self.count <= MAX_PRINTED_WARNINGS:
            print_diagnostics(f"warning: {message}")


@commands.command()
def replay(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A recording, table, track file, feed or flight log; gzipped too.")],
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            "-m",
            help="A model file or a shipped model; by default flight-log for a flight log, or else uav.",
        ),
    ] = None,
    site: SiteOption = None,
    authorized: AuthorizedOption = None,
    rule: RuleOption = None,
    quiet_seconds: Annotated[float | None, typer.Option(help="Close an incident when quiet for this long.")] = None,
    incidents: Annotated[Path | None, typer.Option(help="Write the incidents: .csv, .geojson, .json or .html.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Write here, not to standard output; .gz is gzipped, and .parquet is a table.")
    ] = None,
    readings: Annotated[bool, typer.Option("--readings", help="Write the readings, as a recording.")] = False,
    explain: Annotated[
        str | None, typer.Option(metavar="TIME", help="Say why each track had its verdicts at this `t`, or UTC time.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(help="Write a mission report, one HTML file; beliefs then go only to --out.")
    ] = None,
    broker: Annotated[str | None, typer.Option(help="Publish the readings to a running service.")] = None,
    speed: Annotated[
        float, typer.Option(help="Publish at this multiple of real time; 0 is as fast as the service goes.")
    ] = 0,
    frames: Annotated[bool, typer.Option("--frames", help="Publish many rows as one frame.")] = False,
    interval: Annotated[float, typer.Option(help="Seconds between a track's readings in a file without times.")] = 1,
    date_order: DateOrderOption = None,
    prefix: PrefixOption = "streamer",
) -> None:
    """Run a file through a model: a belief message a line, as JSON Lines, or a Parquet table."""
    from streamer.model.model import load_model
    from streamer.offline.belief_output import is_parquet_path
    from streamer.offline.replay import create_replay_engine
    from streamer.readers.default_timestamps import NominalClock
    from streamer.readers.file_reader import Reader
    from streamer.readers.input_file import InputFile
    from streamer.readers.mapping.source import InputSchema
    from streamer.site.binding import load_site_for_model

    if not 0 < interval < math.inf:
        raise InputError(f"--interval {interval:g}: give a duration above 0")
    if broker is None and (speed or frames):
        raise InputError(f"{'--speed' if speed else '--frames'} is for publishing; add --broker URL")
    if (broker is not None) + (explain is not None) + bool(out or readings) > 1:
        raise InputError("--broker and --explain cannot be combined with each other, --out or --readings")
    if out:
        validate_output_path("--out", out, file, site)
    if readings and is_parquet_path(out):
        raise InputError(f"--out {out}: --readings writes a recording, which is JSON Lines; end the name in .jsonl")
    if report:
        if broker is not None or explain is not None or readings:
            raise InputError("--report requires beliefs; omit --broker, --explain and --readings")
        validate_output_path("--report", report, file, out, site)
    incident_options = None
    if site or authorized or rule or incidents or quiet_seconds is not None:
        from streamer.cli.replay_incidents import validate_incident_options

        validate_incident_options(incident_options := context.params)
    warning_printer, clock = _WarningPrinter(), NominalClock(interval)
    if site and broker is not None:
        print_diagnostics(
            "warning: --site has no effect with --broker, because the service holds the site; give it to `serve`"
        )
    elif site and readings:
        print_diagnostics("warning: --site has no effect with --readings, because a recording holds no beliefs")
    with InputFile(file, warning_printer, day_first=is_day_first(date_order)) as input_file:
        loaded_model = load_model(model or _choose_model(input_file, needs_default=bool(site) or broker is not None))
        loaded_site = load_site_for_model(site, loaded_model) if broker is None and not readings else None
        if loaded_site:
            print_diagnostics(*(f"warning: {warning}" for warning in loaded_site.warnings))
        reader = Reader(
            input_file, InputSchema.from_model(loaded_model), clock, lambda text: print_diagnostics(f"{file}: {text}")
        )
        events: Iterable[LocatedEvent] = reader
        mission = None
        if report:
            from streamer.offline.reports.mission_summary import Mission

            mission = Mission(loaded_model)
        if (
            input_file.size > PROGRESS_BAR_MIN_BYTES
            and sys.stderr.isatty()
            and (out or broker or not sys.stdout.isatty())
        ):
            events = _track_progress(events, input_file)
        if broker is not None:
            counts = _publish_readings(events, broker, prefix, speed, frames)
        elif explain is not None:
            counts = _explain_tracks(events, create_replay_engine(loaded_model, loaded_site), explain, warning_printer)
        elif readings:
            counts = _write_readings(events, out)
        else:
            counts = _write_beliefs(
                events,
                create_replay_engine(loaded_model, loaded_site),
                warning_printer,
                out,
                mission,
                file.name,
                incident_options,
            )
    # Closing the file reports whether it was cut short.
    if report and mission and counts["beliefs"]:
        from streamer.offline.flights.log_metadata import read_boot_time
        from streamer.offline.reports.html import write_mission_report

        write_mission_report(report, mission, file.name, warning_printer.retained.list_messages(), read_boot_time(file))
    if model is None and (suggested_model := _suggest_model(reader)):
        print_diagnostics(
            f"{file}: {DEFAULT_MODEL} is a model of drones; for these tracks, give --model {suggested_model}"
        )
    if clock.used:
        print_diagnostics(
            f"{file}: readings without a time were put {interval:g} s apart on each track; --interval changes that"
        )
    warning_summary = (
        f"; {warning_printer.count:,} warnings, of which {MAX_PRINTED_WARNINGS} are shown"
        if warning_printer.count > MAX_PRINTED_WARNINGS
        else ""
    )
    if not any(counts.values()):
        remedy = (
            "fix the errors above" if warning_printer.count else "check that it holds measurements for this --model"
        )
        remedy = remedy if explain is None else "give --explain a `t` from the file's beliefs"
        raise InputError(
            f"{file}: no reading that the model {format_for_terminal(loaded_model.name)} can"
            f" use{warning_summary}; {remedy}"
        )
    print_diagnostics(
        f"{file}: {', '.join(f'{label}: {count:,}' for label, count in counts.items() if count)}{warning_summary}"
    )


def _choose_model(file: "InputFile", *, needs_default: bool) -> str:
    """Print and return the model for `file`. A site, and a service with default settings, need the default model."""
    from streamer.readers.file_reader import detect_flight_log

    is_flight_log = not needs_default and detect_flight_log(file)
    name, reason = ("flight-log", "the default for a flight log") if is_flight_log else (DEFAULT_MODEL, "the default")
    print_diagnostics(f"{file.name}: using the model {name}, {reason}; --model chooses another")
    return name


def _suggest_model(reader: "Reader") -> str | None:
    """Return the shipped model for the vessels or aircraft that `reader` has read, or None for other tracks."""
    from streamer.names import normalize_column_name

    names = {reader.source.spec.feed} if reader.source else set(map(normalize_column_name, reader.column_names))
    return next((model for model, indicators in MODEL_INDICATORS.items() if names & indicators), None)


def _print_step_notes(steps: Iterable["Step"]) -> Iterator["Step"]:
    """Yield `steps`. Warn at the first that has positions and no site, and after the last about corrected clocks."""
    from streamer.site.binding import MISSING_SITE_WARNING

    has_warned = False
    clock_offsets: dict[str, float] = {}
    for step in steps:
        if step.lacks_site and not has_warned:
            has_warned = True
            print_diagnostics(f"warning: {MISSING_SITE_WARNING}")
        # An offset of 0 means that the clock is right again, but earlier readings were still corrected.
        clock_offsets |= {sensor: offset for sensor, offset in step.clock_corrections.items() if offset}
        yield step
    for sensor, offset in islice(clock_offsets.items(), MAX_PRINTED_WARNINGS):
        print_diagnostics(
            f"warning: the clock of {format_value(sensor)} ran {abs(offset):,.1f} s"
            f" {'ahead' if offset > 0 else 'behind'}; its times were corrected"
        )
    if len(clock_offsets) > MAX_PRINTED_WARNINGS:
        print_diagnostics(f"warning: {len(clock_offsets) - MAX_PRINTED_WARNINGS:,} further clocks were corrected")


def _write_beliefs(
    events: Iterable["LocatedEvent"],
    engine: "Engine",
    warning_printer: _WarningPrinter,
    out: Path | None,
    mission: "Mission | None",
    source_name: str,
    incident_options: dict[str, Any] | None,
) -> Counter[str]:
    from streamer.offline.belief_output import write_beliefs
    from streamer.offline.replay import count_rows, replay_batches
    from streamer.readers.units import format_unknown_input

    counts: Counter[str] = Counter()
    model = engine.model
    ignored: set[str] = set()
    raw_fields = {name: model.fields[name] for name in model.list_raw_fields()}

    batches = replay_batches(events, engine, warning_printer, observed=bool(mission))
    steps: Iterable[Step] = (step for step, _ in batches)
    if incident_options:
        from streamer.cli.replay_incidents import IncidentReplay

        steps = IncidentReplay(incident_options, engine).annotate_steps(batches)

    def generate_steps() -> Iterator["Step"]:
        for step in _print_step_notes(steps):
            for field in sorted(step.ignored - ignored)[: MAX_PRINTED_WARNINGS - len(ignored)]:
                ignored.add(field)
                print_diagnostics(f"{source_name}: values left out: {format_unknown_input(field, raw_fields)}")
            if mission is not None:
                mission.add_step(step)
            counts.update(count_rows(step))
            if out or not mission:
                yield step

    write_beliefs(generate_steps(), out)
    return counts


def _write_readings(events: Iterable["LocatedEvent"], out: Path | None) -> Counter[str]:
    from streamer.offline.belief_output import write_chunks
    from streamer.protocol.frame_splitting import split_into_rows
    from streamer.protocol.payloads import to_record
    from streamer.readers.recordings import RecordingEncoder

    lines = RecordingEncoder()
    write_chunks(
        (lines.encode_line(to_record(row_event)) for event, _ in events for row_event in split_into_rows(event)), out
    )
    return Counter(readings=lines.count)


def _publish_readings(
    events: Iterable["LocatedEvent"], broker: str, prefix: str, speed: float, frames: bool
) -> Counter[str]:
    from streamer.protocol.frame_splitting import split_for_publishing

    outgoing_events = split_for_publishing((event for event, _ in events), frames=frames, paced=bool(speed))
    return Counter({"messages published": publish_throttled(outgoing_events, broker, prefix, speed)})


def _explain_tracks(
    events: Iterable["LocatedEvent"], engine: "Engine", time: str, warning_printer: _WarningPrinter
) -> Counter[str]:
    from streamer.cli.views.explanations import print_explanations
    from streamer.offline.replay import replay_events
    from streamer.offline.reports.clock import select_events_until_time

    deque(_print_step_notes(replay_events(select_events_until_time(events, time), engine, warning_printer)), maxlen=0)
    print_explanations(engine)
    return Counter({"tracks explained": len(engine.tracks)})


def _track_progress(events: Iterable["LocatedEvent"], file: "InputFile") -> Iterator["LocatedEvent"]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task, reported_position = progress.add_task("Replaying", total=file.size), 0
        for event in events:
            yield event
            if file.position != reported_position:
                progress.update(task, completed=(reported_position := file.position))
