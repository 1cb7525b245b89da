"""Commands for live feeds: bridge and record."""

from pathlib import Path
from typing import Annotated

import typer

from streamer.cli.console import print_diagnostics
from streamer.cli.options import FeedOption
from streamer.cli.simulation import PrefixOption
from streamer.errors import InputError

commands = typer.Typer()

SecondsOption = Annotated[float | None, typer.Option(min=0.01, help="Stop after this long; by default, at Ctrl-C.")]
BrokerOption = Annotated[str, typer.Option(envvar="STREAMER_BROKER", help="The service's broker: mqtt://HOST:PORT.")]


@commands.command()
def bridge(
    source: Annotated[
        str,
        typer.Argument(
            help="The URL or path of an aircraft.json; sbs://HOST:PORT; udp:// or tcp://HOST:PORT for MAVLink."
        ),
    ],
    broker: BrokerOption = "mqtt://127.0.0.1",
    model: Annotated[
        str | None, typer.Option("--model", "-m", help="Send only its inputs, by its own mappings.")
    ] = None,
    sensor: Annotated[str, typer.Option(help="This receiver's name, where several see the same tracks.")] = "",
    interval: Annotated[
        float | None, typer.Option(min=0.01, max=3600, help="Seconds between polls; by default 1, or 10 for OpenSky.")
    ] = None,
    credentials_file: Annotated[
        Path | None, typer.Option(help="A JSON file with the clientId and clientSecret of an OpenSky API client.")
    ] = None,
    token_url: Annotated[
        str | None, typer.Option(help="Where those credentials get a token, if not at OpenSky.")
    ] = None,
    token_file: Annotated[Path | None, typer.Option(help="A file with a bearer token for the URL.")] = None,
    prefix: PrefixOption = "streamer",
    seconds: SecondsOption = None,
) -> None:
    """Publish a live receiver or telemetry link to the sensor topics."""
    from streamer import logging_config
    from streamer.asyncio_helpers import run, wait_for_stop_signal
    from streamer.model.model import load_model
    from streamer.mqtt.broker_settings import resolve_broker
    from streamer.readers.mapping.source import InputSchema
    from streamer.tools.bridge import Bridge, is_url
    from streamer.tools.source_tokens import create_token_provider

    logging_config.configure()
    if not is_url(source) and (credentials_file or token_url or token_file):
        raise InputError("--credentials-file, --token-url and --token-file apply only to a URL; remove them")
    tokens = create_token_provider(source, token_file, credentials_file, token_url) if is_url(source) else None
    schema = InputSchema.from_model(load_model(model)) if model else InputSchema()
    source_bridge = Bridge(source, schema, sensor=sensor, interval=interval, tokens=tokens)
    run(source_bridge.run(resolve_broker(broker), prefix, lambda: wait_for_stop_signal(seconds)))


@commands.command()
def record(
    out: Annotated[Path, typer.Option(help="The new recording; .gz is gzipped.")],
    broker: BrokerOption = "mqtt://127.0.0.1",
    model: Annotated[str, typer.Option("--model", "-m", help="Also record the topics of its own sources.")] = "uav",
    feed: FeedOption = None,
    prefix: PrefixOption = "streamer",
    seconds: SecondsOption = None,
) -> None:
    """Save live readings, frames and stage changes as a recording that replay reads."""
    from streamer import logging_config
    from streamer.asyncio_helpers import run, run_until_first_completed, wait_for_stop_signal
    from streamer.model.model import load_model
    from streamer.mqtt.broker_settings import resolve_broker
    from streamer.protocol.topics import Topics
    from streamer.readers.recordings import open_output
    from streamer.tools.recorder import Recorder

    if out.is_file() and out.stat().st_size:
        raise InputError(
            f"--out {out}: the file exists, and live traffic cannot be recorded again; name another, or remove it"
        )
    logging_config.configure()
    loaded_model, topics, address = load_model(model), Topics(prefix), resolve_broker(broker)
    recorder = Recorder(loaded_model, topics, feed or ())
    try:
        with open_output(out) as stream:
            run(run_until_first_completed(recorder.record_messages(address, stream), wait_for_stop_signal(seconds)))
    finally:
        if not recorder.lines.count and out.is_file():
            out.unlink()
    count = recorder.lines.count
    print_diagnostics(
        f"{out}: messages recorded: {count:,}" if count else "no messages were received, so nothing was saved"
    )
    if recorder.empty_count:
        print_diagnostics(f"messages without a measurement, such as a receiver's status: {recorder.empty_count:,}")
    if recorder.rejected_count:
        print_diagnostics(
            f"warning: {recorder.rejected_count:,} messages could not be read; the first: {recorder.first_error}"
        )
