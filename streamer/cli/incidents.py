"""The `streamer incidents` commands, and the alert options that they share with `serve`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamer.cli.console import print_diagnostics, validate_output_path
from streamer.cli.options import JsonOption, print_json, print_table
from streamer.errors import InputError, format_value

if TYPE_CHECKING:
    from streamer.alerts.history.queries import HistoryReader, IncidentFilter

commands = typer.Typer()
_group = typer.Typer(help="Query and export the incident history, and test the alert channels.", no_args_is_help=True)
commands.add_typer(_group, name="incidents")

AuthorizedOption = Annotated[
    Path | None, typer.Option(help="A table of authorized drones: id, and optionally name, zone, from and until.")
]
RuleOption = Annotated[
    list[str] | None,
    typer.Option(help="Opens an incident, as in 'health<=II'; may be repeated, or be none. Default: threat>=high."),
]
QuietSecondsOption = Annotated[
    str | None,
    typer.Option(metavar="SECONDS", help="Close an incident when quiet for this long. Default: 30."),
]
SensorTimeoutOption = Annotated[
    list[str] | None,
    typer.Option(metavar="SENSOR=SECONDS", help="Alert when the sensor is silent for this long; may be repeated."),
]
WebhookOption = Annotated[
    list[str] | None, typer.Option(metavar="URL", help="Post each alert there as signed JSON; may be repeated.")
]
WebhookSecretOption = Annotated[
    str | None,
    typer.Option(help="The signing key; or set STREAMER_WEBHOOK_SECRET. Default: one in the state directory."),
]
NotifyOption = Annotated[
    list[str] | None, typer.Option(metavar="URL", help="An Apprise URL, for chat, mail or push; may be repeated.")
]
HistoryDaysOption = Annotated[str | None, typer.Option(help="Days for which incidents are kept. Default: 365.")]
MaxHistoryOption = Annotated[str | None, typer.Option(help="The size limit of the history. Default: 1000.")]
CotOption = Annotated[
    list[str] | None, typer.Option(metavar="URL", help="A tcp, tls or udp URL of a TAK receiver; may be repeated.")
]
_StateDirectory = Annotated[str | None, typer.Option(help="The service's. Default: that of its broker and prefix.")]
_Broker = Annotated[str | None, typer.Option(help="The service's broker, if it uses the default state directory.")]
_Prefix = Annotated[str | None, typer.Option(help="The service's prefix, if it uses the default state directory.")]
_Config = Annotated[Path | None, typer.Option(envvar="STREAMER_CONFIG", help="The service's YAML file.")]
_Since = Annotated[str | None, typer.Option(help="Opened at or after this time, such as 2027-01-08T22:00 or 12h.")]
_Until = Annotated[str | None, typer.Option(help="Opened before this time.")]
_Zone = Annotated[str | None, typer.Option(help="The name of a zone.")]
_Track = Annotated[str | None, typer.Option(help="The name of one of the incident's tracks.")]
_State = Annotated[str | None, typer.Option(help="open or closed.")]
_Timezone = Annotated[str | None, typer.Option(help="An IANA name, such as Europe/Zurich. Default: the system's.")]


@_group.command("list")
def list_incidents(
    context: typer.Context,
    since: _Since = None,
    until: _Until = None,
    zone: _Zone = None,
    track: _Track = None,
    state: _State = None,
    timezone: _Timezone = None,
    limit: Annotated[int, typer.Option(min=0, max=10**9, help="The maximum number of incidents.")] = 100,
    as_json: JsonOption = False,
    state_dir: _StateDirectory = None,
    broker: _Broker = None,
    prefix: _Prefix = None,
    config: _Config = None,
) -> None:
    """List incidents, newest first. The service may be running."""
    from streamer.alerts.history.report import format_local_time

    history, selection = _open_history(context.params)
    page = history.list_incidents(selection, limit=limit)
    if as_json:
        print_json(page)
        return
    rows = [
        (
            incident["id"],
            format_local_time(incident["opened_at"], selection.timezone),
            *(incident[key] for key in ("state", "severity", "zone")),
            ", ".join(incident["tracks"]),
            None if incident["closest_distance"] is None else f"{incident['closest_distance']:,.0f} m",
            incident["acknowledgement"] and (incident["acknowledgement"]["by"] or "yes"),
        )
        for incident in page["incidents"]
    ]
    if rows:
        print_table(("id", "opened", "state", "severity", "zone", "tracks", "closest", "acknowledged"), rows)
    if not page["total"]:
        print_diagnostics("No incidents match.")
    elif page["total"] > len(rows):
        print_diagnostics(f"These are the newest {len(rows):,} of {page['total']:,}; raise --limit for more.")


@_group.command("show")
def show_incident(
    context: typer.Context,
    incident_id: Annotated[str, typer.Argument(metavar="ID")],
    state_dir: _StateDirectory = None,
    broker: _Broker = None,
    prefix: _Prefix = None,
    config: _Config = None,
) -> None:
    """Print one incident as JSON, with its paths and explanation."""
    if (incident := _open_history(context.params)[0].get_incident(incident_id)) is None:
        raise InputError(f"no incident {format_value(incident_id)}; `streamer incidents list` gives the ids")
    print_json(incident)


@_group.command("export")
def export_incidents(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(help="The file to write. Default: standard output.")] = None,
    format_name: Annotated[
        str | None, typer.Option("--format", help="csv, geojson, json or html. Default: the suffix of --out, or csv.")
    ] = None,
    since: _Since = None,
    until: _Until = None,
    zone: _Zone = None,
    track: _Track = None,
    state: _State = None,
    timezone: _Timezone = None,
    state_dir: _StateDirectory = None,
    broker: _Broker = None,
    prefix: _Prefix = None,
    config: _Config = None,
) -> None:
    """Export incidents as CSV, GeoJSON, JSON or a one-file HTML report. The service may be running."""
    from streamer.alerts.history.database import FILE_NAME
    from streamer.alerts.history.exports import get_export_format

    export = get_export_format(format_name or (out.suffix[1:] if out else "") or "csv").export
    history, selection = _open_history(context.params)
    # This raises the error for a missing or unreadable history before `out` is truncated.
    total = history.list_incidents(selection, limit=0)["total"]
    if out is None:
        sys.stdout.buffer.writelines(export(history, selection))
        return
    validate_output_path("--out", out, history.state_directory / FILE_NAME, config)
    with out.open("wb") as file:
        file.writelines(export(history, selection))
    print_diagnostics(f"Wrote {total:,} incident{'' if total == 1 else 's'} to {out}")


@_group.command("test-alert")
def send_test_alert(
    context: typer.Context,
    webhook: WebhookOption = None,
    webhook_secret: WebhookSecretOption = None,
    notify: NotifyOption = None,
    cot: CotOption = None,
    state_dir: _StateDirectory = None,
    broker: _Broker = None,
    prefix: _Prefix = None,
    config: _Config = None,
) -> None:
    """Send one test alert to each channel. The exit status is 1 if any fails."""
    from streamer import asyncio_helpers
    from streamer.alerts.channels.factory import create_channels
    from streamer.alerts.channels.probe import probe_channels
    from streamer.service.settings import load_settings

    settings = load_settings(context.params, config)
    if not (channels := create_channels(settings, settings.get_state_directory())):
        raise InputError("no alert channel is set; give --webhook, --notify, --cot, or the service's --config")
    errors = asyncio_helpers.run(probe_channels(channels))
    print_table(
        ("channel", "result"), [(name, f"failed: {error}" if error else "sent") for name, error in errors.items()]
    )
    if any(errors.values()):
        raise typer.Exit(1)


def _open_history(options: dict[str, Any]) -> tuple["HistoryReader", "IncidentFilter"]:
    from streamer.alerts.history.queries import HistoryReader, parse_filter
    from streamer.service.settings import load_settings

    settings = load_settings(options, options["config"] and Path(options["config"]))
    return HistoryReader(settings.get_state_directory()), parse_filter(options, default_timezone=None)
