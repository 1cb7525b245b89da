"""The `streamer serve` command."""

import gc
from pathlib import Path
from typing import Annotated, Any

import typer

from streamer.cli import incidents
from streamer.cli.options import FeedOption, SiteOption

commands = typer.Typer()


def _create_option(help_text: str, *names: str) -> Any:
    return typer.Option(*names, help=help_text, show_default=False)


@commands.command()
def serve(
    context: typer.Context,
    model: Annotated[
        str | None, _create_option("A model file or a shipped model. Default: uav.", "--model", "-m")
    ] = None,
    site: SiteOption = None,
    feed: FeedOption = None,
    authorized: incidents.AuthorizedOption = None,
    rule: incidents.RuleOption = None,
    quiet_seconds: incidents.QuietSecondsOption = None,
    sensor_timeout: incidents.SensorTimeoutOption = None,
    webhook: incidents.WebhookOption = None,
    webhook_secret: incidents.WebhookSecretOption = None,
    notify: incidents.NotifyOption = None,
    cot: incidents.CotOption = None,
    history_days: incidents.HistoryDaysOption = None,
    max_history_mb: incidents.MaxHistoryOption = None,
    broker: Annotated[str | None, _create_option("mqtt, mqtts, ws or wss URL. Default: mqtt://127.0.0.1:1883.")] = None,
    http: Annotated[str | None, _create_option("HOST:PORT to serve HTTP on. Default: 127.0.0.1:8080.")] = None,
    http_token: Annotated[
        str | None, _create_option("Opens the page beyond loopback; or set STREAMER_HTTP_TOKEN.")
    ] = None,
    state_dir: Annotated[
        str | None, _create_option("For the journal and checkpoint. Default: your state directory.")
    ] = None,
    max_journal_mb: Annotated[
        str | None, _create_option("Megabytes of messages that may wait in the journal. Default: 1000.")
    ] = None,
    max_tracks: Annotated[str | None, _create_option("The limit on live tracks. Default: what fits in 1 GB.")] = None,
    prefix: Annotated[str | None, _create_option("The root of all topics. Default: streamer.")] = None,
    encoding: Annotated[str | None, _create_option("Output encoding: msgpack (the default) or json.")] = None,
    worker: Annotated[str | None, _create_option("The name in the status topic. Default: the client id.")] = None,
    protocol: Annotated[str | None, _create_option("MQTT version: auto (the default), 3.1.1 or 5.")] = None,
    username: Annotated[str | None, _create_option("The broker's user.")] = None,
    password_file: Annotated[str | None, _create_option("A file with its password; or set STREAMER_PASSWORD.")] = None,
    ca_file: Annotated[str | None, _create_option("The broker's certificate authority. Default: the system's.")] = None,
    cert_file: Annotated[str | None, _create_option("A client certificate.")] = None,
    key_file: Annotated[str | None, _create_option("The client certificate's key.")] = None,
    log_level: Annotated[str | None, _create_option("debug, info (the default), warning or error.")] = None,
    log_format: Annotated[str | None, _create_option("json, text, or auto (the default): text on a terminal.")] = None,
    config: Annotated[Path | None, typer.Option(envvar="STREAMER_CONFIG", help="A YAML file of these options.")] = None,
) -> None:
    """Run the service: readings in over MQTT, beliefs and alerts out.

    Every option can also come from a variable, such as STREAMER_STATE_DIR.
    SIGHUP reloads the model, the site and the authorized list.
    """
    from streamer import asyncio_helpers, logging_config
    from streamer.service.core import Service
    from streamer.service.settings import load_settings

    settings = load_settings(context.params, config)
    logging_config.configure(settings.log_level, settings.log_format)
    service = Service(settings)
    # Garbage collection pauses message processing, so exclude the long-lived libraries and model from it.
    gc.freeze()
    asyncio_helpers.run(service.run(signals=True))
