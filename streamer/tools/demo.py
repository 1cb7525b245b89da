"""Runs the demo: an embedded broker, the service and the simulator, with temporary state only."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import SecretStr

from streamer.alerts.history.writer import Update
from streamer.alerts.text import get_reason, replace_unprintable
from streamer.asyncio_helpers import run_until_first_completed
from streamer.incidents.incident import IncidentUpdate
from streamer.protocol.payloads import InputEvent
from streamer.service.core import Service
from streamer.service.settings import Settings
from streamer.tools.belief_monitor import BeliefMonitor
from streamer.tools.embedded_broker import run_embedded_broker
from streamer.tools.event_publisher import publish_events


async def run_with_service(http: str | None, site_path: Path, callback: Callable[[Service], Awaitable[None]]) -> None:
    """Run `callback` on a ready service for the uav model and `site_path`, with its own broker and state directory."""

    async def run_callback(service: Service) -> None:
        await service.started.wait()
        await callback(service)
        service.stop()
        await asyncio.Future()

    with run_embedded_broker() as url, TemporaryDirectory(prefix="streamer-demo-") as state_directory:
        # Not Settings(...), which would read a real deployment's model and credentials from the environment.
        settings = Settings.model_construct(
            broker=SecretStr(url),
            site=site_path,
            protocol="3.1.1",
            state_dir=Path(state_directory),
            http=http,
            http_token=SecretStr(token) if (token := os.environ.get("STREAMER_HTTP_TOKEN")) else None,
        )
        service = Service(settings)
        service.broker = replace(service.broker, is_unrestricted=True)
        await run_until_first_completed(service.run(), run_callback(service))


def print_incidents(service: Service) -> None:
    """From now on, print a line when an incident of the running `service` opens, escalates or closes."""
    submit_updates = service.incidents.on_updates

    def print_updates(updates: Sequence[Update]) -> None:
        submit_updates(updates)
        for update in updates:
            if isinstance(update, IncidentUpdate) and update.kind != "updated":
                incident = update.incident
                details = {
                    "opened": get_reason(incident.to_json()),
                    "escalated": f"{incident.tracks[0]} entered {incident.zone}.",
                }
                print(replace_unprintable(f"Incident {update.kind}: {details.get(update.kind, incident.tracks[0])}"))

    service.incidents.on_updates = print_updates


async def publish_in_real_time(events: Iterable[InputEvent], monitor: BeliefMonitor) -> None:
    """Run `monitor`, and publish `events` in real time once it has subscribed."""
    subscribed = asyncio.Event()

    async def publish_when_subscribed() -> None:
        await subscribed.wait()
        await publish_events(events, monitor.broker, prefix=monitor.topics.prefix, speed=1)

    await run_until_first_completed(monitor.subscribe(subscribed.set), publish_when_subscribed())
