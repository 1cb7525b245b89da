"""The incidents of `streamer replay`: their summary, and the file of `--incidents`. No alert is sent."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamer.cli.console import print_diagnostics, validate_output_path
from streamer.cli.options import format_for_terminal
from streamer.engine.engine import Engine
from streamer.engine.events import Event
from streamer.engine.step_result import Step
from streamer.errors import InputError
from streamer.incidents.authorization import MIN_DATED_SECONDS
from streamer.incidents.incident import Incident, IncidentUpdate
from streamer.incidents.replay import replay_incidents
from streamer.incidents.settings import IncidentSettings

MAX_PRINTED_INCIDENTS = 20
_INCIDENT_OPTIONS = ("authorized", "rule", "quiet_seconds", "incidents")


class IncidentReplay:
    """`options` are the command's parameters, which `validate_incident_options` has accepted."""

    def __init__(self, options: dict[str, Any], engine: Engine) -> None:
        settings = IncidentSettings(
            authorized=options["authorized"], rule=options["rule"] or (), quiet_seconds=options["quiet_seconds"]
        )
        self._monitor = settings.create_monitor(engine.model, engine.site, engine.max_tracks)
        self._output_path = options["incidents"] and Path(options["incidents"])
        self._first_incidents: list[Incident] = []
        self._count = self._entered_count = 0

    def annotate_steps(self, batches: Iterable[tuple[Step, Sequence[Event]]]) -> Iterator[Step]:
        """Yield the annotated steps. After the last, print the summary and write the file."""
        with contextlib.ExitStack() as stack:
            writer = None
            if self._output_path:
                from streamer.alerts.history.writer import HistoryWriter

                directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamer-replay-")))
                writer = stack.enter_context(contextlib.closing(HistoryWriter(directory)))

            def record_updates(updates: list[IncidentUpdate]) -> None:
                closings = [update for update in updates if update.kind == "closed"]
                self._count_incidents([update.incident for update in closings])
                if writer and closings:
                    writer.store_updates([replace(item, incident=_add_dates(item.incident)) for item in closings])

            has_beliefs = False
            for step in replay_incidents(self._monitor, batches, record_updates):
                has_beliefs |= bool(len(step))
                yield step
            if has_beliefs:
                self._print_summary()
                if writer:
                    _export_history(directory, self._output_path)

    def _count_incidents(self, incidents: list[Incident]) -> None:
        self._count += len(incidents)
        self._entered_count += sum(incident.entered_t is not None for incident in incidents)
        candidates = sorted([*self._first_incidents, *incidents], key=lambda incident: incident.opened_t)
        self._first_incidents = candidates[:MAX_PRINTED_INCIDENTS]

    def _print_summary(self) -> None:
        lines = list(map(_format_incident, self._first_incidents))
        total = f"incidents: {self._count:,}"
        if self._entered_count:
            total += f", of which {self._entered_count:,} entered a zone"
        if self._count > len(lines) and not self._output_path:
            total += f"; the first {len(lines)} are shown, and --incidents FILE writes all"
        if not self._monitor.rules:
            total += "; no rule applies to this model, and --rule gives one"
        print_diagnostics(*lines, total)


def validate_incident_options(options: dict[str, Any]) -> None:
    """Raise InputError if the command's parameters `options` conflict, or one of them is invalid."""
    names = [f"--{name.replace('_', '-')}" for name in _INCIDENT_OPTIONS if options[name] not in (None, (), [])]
    if names and (options["broker"] is not None or options["explain"] is not None or options["readings"]):
        raise InputError(f"{names[0]} requires beliefs; omit --broker, --explain and --readings")
    if (seconds := options["quiet_seconds"]) is not None and not 0 < seconds < float("inf"):
        raise InputError(f"--quiet-seconds {seconds:g}: give a duration above 0")
    paths = {name: options[name] and Path(options[name]) for name in ("file", "site", "authorized", "out", "report")}
    for name in ("out", "report") if paths["authorized"] else ():
        if paths[name]:
            validate_output_path(f"--{name}", paths[name], paths["authorized"])
    if options["incidents"]:
        from streamer.alerts.history.exports import get_export_format

        validate_output_path("--incidents", path := Path(options["incidents"]), *paths.values())
        try:
            get_export_format(path.suffix[1:])
        except InputError:
            raise InputError(f"--incidents {path}: end the name in .csv, .geojson, .json or .html") from None


def _format_incident(incident: Incident) -> str:
    entry = "" if incident.entered_t is None else f" Entered {incident.zone} at t={incident.entered_t:.1f}."
    others = f" Also seen as {', '.join(incident.tracks[1:])}." if len(incident.tracks) > 1 else ""
    summary = (incident.explanation or {}).get("summary")
    return format_for_terminal(f"incident at t={incident.opened_t:.1f}: {summary}{entry}{others}")


def _add_dates(incident: Incident) -> Incident:
    """Use event times that are Unix times as the wall-clock times, which the exports show."""
    if incident.opened_t < MIN_DATED_SECONDS:
        return incident
    return replace(
        incident,
        opened_at=incident.opened_t,
        entered_at=incident.entered_t,
        updated_at=incident.updated_t,
        closed_at=incident.closed_t,
    )


def _export_history(directory: Path, path: Path) -> None:
    from streamer.alerts.history.exports import get_export_format
    from streamer.alerts.history.queries import HistoryReader, IncidentFilter

    with path.open("wb") as file:
        file.writelines(get_export_format(path.suffix[1:]).export(HistoryReader(directory), IncidentFilter()))
