"""Commands that generate and display live traffic: demo, simulate and watch."""

import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from simulators.scenarios import DEFAULT_SCENARIO, SCENARIOS, Scenario
from streamer.errors import InputError, format_unknown_name

if TYPE_CHECKING:
    from simulators.airspace import Airspace
    from streamer.protocol.payloads import Encoding, InputEvent

commands = typer.Typer()

MAX_TRACKS = 100_000
DEMO_MAX_UNFRAMED_TRACKS = 100
"""Above this many tracks the demo sends frames, because the embedded broker is slow."""

ScenarioArgument = Annotated[str, typer.Argument(help=f"One of {', '.join(SCENARIOS)}.")]
TracksOption = Annotated[int, typer.Option(min=1, max=MAX_TRACKS, help="How many UAVs fly.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same traffic.")]
PrefixOption = Annotated[str, typer.Option(envvar="STREAMER_PREFIX", help="The first levels of every topic.")]
DurationOption = Annotated[float | None, typer.Option(help="Stop after this long; by default, at Ctrl-C.")]


@commands.command()
def demo(
    scenario: ScenarioArgument = DEFAULT_SCENARIO,
    seconds: DurationOption = None,
    http: Annotated[str | None, typer.Option(help="HOST:PORT of the page; by default 127.0.0.1:8080 if free.")] = None,
    tracks: TracksOption = 12,
    seed: SeedOption = 0,
    site: Annotated[
        Path | None, typer.Option(help="A GeoJSON or ED-269 file of zones; by default a demo site.")
    ] = None,
) -> None:
    """Watch beliefs and incidents live, with a broker, the service and simulated UAVs all started for you."""
    from simulators import traffic
    from streamer import logging_config
    from streamer.asyncio_helpers import run, run_until_first_completed, wait_for_stop_signal
    from streamer.cli.views.beliefs import display_beliefs
    from streamer.readers.feeds.simulator import traffic_to_events
    from streamer.service.core import Service
    from streamer.shipped import CONFIGS
    from streamer.tools.belief_monitor import BeliefMonitor
    from streamer.tools.demo import print_incidents, publish_in_real_time, run_with_service

    site = site or CONFIGS / "sites" / "demo.geojson"
    flights = traffic.simulate(
        _get_scenario(scenario), tracks=tracks, seconds=math.inf, seed=seed, airspace=_load_airspace(site)
    )
    events = traffic_to_events(flights, frames=tracks > DEMO_MAX_UNFRAMED_TRACKS)
    _check_duration(seconds)
    logging_config.configure("warning")

    async def run_demo(service: Service) -> None:
        print(f"Page and metrics: {service.url}\nBroker: {service.broker}\n", flush=True)
        print_incidents(service)
        monitor = BeliefMonitor(service.broker, service.topics)
        await run_until_first_completed(
            wait_for_stop_signal(seconds), display_beliefs(monitor), publish_in_real_time(events, monitor)
        )

    run(run_with_service(http, site, run_demo))


@commands.command()
def simulate(
    scenario: ScenarioArgument = DEFAULT_SCENARIO,
    tracks: TracksOption = 10,
    seconds: Annotated[float, typer.Option(help="Simulated time; with --broker, inf runs until Ctrl-C.")] = 60,
    seed: SeedOption = 0,
    broker: Annotated[str | None, typer.Option(help="Publish to this broker: mqtt://HOST:PORT.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write a recording, with the truth; .gz is gzipped.")] = None,
    speed: Annotated[
        float, typer.Option(help="Publish at this multiple of real time; 0 is as fast as the service goes.")
    ] = 1,
    frames: Annotated[bool, typer.Option("--frames", help="Publish each scan as one frame.")] = False,
    site: Annotated[
        Path | None, typer.Option(help="Fly around the zones of this site file, and report lat, lon and height.")
    ] = None,
    prefix: PrefixOption = "streamer",
    encoding: Annotated[Literal["msgpack", "json"], typer.Option(help="Of published messages.")] = "msgpack",
) -> None:
    """Make synthetic UAV traffic for the uav model."""
    from simulators import traffic

    selected_scenario = _get_scenario(scenario)
    _check_duration(seconds)
    airspace = None if site is None else _load_airspace(site)
    if out is not None and broker is None:
        from streamer.readers.recordings import write_recording

        if frames or math.isinf(seconds):
            option = "--frames" if frames else "--seconds inf"
            raise InputError(f"{option} is for --broker; a recording holds single readings, and has an end")
        count = write_recording(
            out, traffic.records(selected_scenario, tracks=tracks, seconds=seconds, seed=seed, airspace=airspace)
        )
        print(f"Wrote {count:,} messages to {out}", file=sys.stderr)
    elif broker is not None and out is None:
        from streamer import logging_config
        from streamer.asyncio_helpers import run
        from streamer.readers.feeds.simulator import traffic_to_events
        from streamer.tools.event_publisher import publish_events

        deliveries = traffic.simulate(selected_scenario, tracks=tracks, seconds=seconds, seed=seed, airspace=airspace)
        events = traffic_to_events(deliveries, frames=frames)
        logging_config.configure("warning")
        if 0 < speed <= 1:  # Like real sensors, publish without backpressure.
            count = run(publish_events(events, broker, prefix=prefix, speed=speed, encoding=encoding))
        else:
            count = publish_throttled(events, broker, prefix, speed, encoding)
        print(f"Published {count:,} messages", file=sys.stderr)
    else:
        raise InputError("simulate needs exactly one destination; give either --broker URL or --out FILE")


@commands.command()
def watch(
    broker: Annotated[str, typer.Option(envvar="STREAMER_BROKER", help="The service's broker.")] = "mqtt://127.0.0.1",
    prefix: PrefixOption = "streamer",
    seconds: DurationOption = None,
) -> None:
    """Show a running service's beliefs."""
    from streamer import logging_config
    from streamer.asyncio_helpers import run, run_until_first_completed, wait_for_stop_signal
    from streamer.cli.views.beliefs import display_beliefs
    from streamer.mqtt.broker_settings import resolve_broker
    from streamer.protocol.topics import Topics
    from streamer.tools.belief_monitor import BeliefMonitor

    monitor = BeliefMonitor(resolve_broker(broker), Topics(prefix))
    _check_duration(seconds)
    logging_config.configure("warning")
    run(run_until_first_completed(display_beliefs(monitor), monitor.subscribe(), wait_for_stop_signal(seconds)))


def publish_throttled(
    events: Iterable["InputEvent"], broker: str, prefix: str, speed: float, encoding: "Encoding" = "msgpack"
) -> int:
    """Publish `events` no faster than the service returns beliefs, and return the message count."""
    from streamer.asyncio_helpers import run
    from streamer.mqtt.broker_settings import resolve_broker
    from streamer.protocol.topics import Topics
    from streamer.tools.event_publisher import publish_events
    from streamer.tools.flow_control import Throttle

    throttle = Throttle(resolve_broker(broker), Topics(prefix))
    count = run(publish_events(throttle.throttle_events(events), broker, prefix=prefix, speed=speed, encoding=encoding))
    if throttle.timed_out:
        remedy = "check that `serve` runs with this broker, prefix and model"
        print(f"warning: no service answered with beliefs; {remedy}", file=sys.stderr)
    return count


def _get_scenario(name: str) -> Scenario:
    if name.lower() not in SCENARIOS:
        raise InputError(format_unknown_name("scenario", name, SCENARIOS))
    return SCENARIOS[name.lower()]


def _load_airspace(path: Path) -> "Airspace":
    from streamer.readers.feeds.simulator import build_airspace
    from streamer.site.loader import load_site

    return build_airspace(load_site(path))


def _check_duration(seconds: float | None) -> None:
    if seconds is not None and not seconds > 0:
        raise InputError(f"--seconds {seconds:g}: give a duration above 0")
