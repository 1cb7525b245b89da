"""Query times over a large incident history, and the latency of a webhook: python -m benchmarks.incident_history

The incidents are synthetic. Requests go through the HTTP server on loopback, and times are wall-clock times.
"""

import argparse
import asyncio
import contextlib
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import aiohttp
from aiohttp import web

from streamer import Engine, Reading, asyncio_helpers, load_model
from streamer.alerts.history.database import FILE_NAME
from streamer.alerts.history.writer import HistoryWriter
from streamer.alerts.manager import AlertManager
from streamer.alerts.settings import AlertSettings
from streamer.cli.options import print_table
from streamer.service.web.incidents import IncidentApi
from streamer.service.web.server import serve_app
from support.alert_receivers import WebhookReceiver, create_update

YEAR_SECONDS = 365 * 86400
TRACK_COUNT = 1000
STEPS_PER_SECOND = 100


def fill_history(directory, incident_count):
    """Store a year of incidents in 10 zones. One in 10,000 is open, and one in 10 has the track `frequent`."""
    start_time = time.time() - YEAR_SECONDS
    with contextlib.closing(HistoryWriter(directory)) as writer:
        for start in range(0, incident_count, 1000):
            updates = [
                create_update(
                    number,
                    "closed" if number % 10_000 else "opened",
                    path_length=20,
                    zone=f"zone-{number % 10}",
                    tracks=(f"uav-{number}", f"radar-{number}" if number % 10 else "frequent"),
                    opened_at=start_time + YEAR_SECONDS * number / incident_count,
                )
                for number in range(start, min(start + 1000, incident_count))
            ]
            writer.store_updates(updates)


async def measure_queries(alerts, incident_count):
    app = web.Application()
    app.add_routes(IncidentApi(alerts).create_routes())
    queries = ["", "?limit=1000", f"?offset={incident_count - 100}", "?since=30d", "?zone=zone-3", "?state=open"]
    queries += ["?track=uav-7", "?track=frequent", "?track=frequent&zone=zone-0&state=closed", "/i-7", "/counts"]
    rows = []
    async with serve_app(app, "127.0.0.1:0") as url, aiohttp.ClientSession(raise_for_status=True) as session:
        for query, repeat_count in [*((query, 11) for query in queries), ("/export?format=csv", 1)]:
            durations, start_cpu_time = [], time.process_time()
            for _ in range(repeat_count):
                start_time = time.perf_counter()
                async with session.get(f"{url}/api/incidents{query}") as response:
                    await response.read()
                durations.append(time.perf_counter() - start_time)
            cpu_seconds = (time.process_time() - start_cpu_time) / repeat_count
            rows.append(
                (f"/api/incidents{query}", *map(format_milliseconds, (statistics.median(durations), cpu_seconds)))
            )
    print_table(("request", "median ms", "CPU ms"), rows, f"Queries over {incident_count:,} incidents")


async def step_engine_forever(engine):
    """Apply one reading a second for each of `TRACK_COUNT` tracks, on the event loop."""
    for index in range(10**9):
        tracks = range(index % STEPS_PER_SECOND, TRACK_COUNT, STEPS_PER_SECOND)
        engine.step([Reading(str(track), index / STEPS_PER_SECOND, {"speed": 10.0}) for track in tracks]).to_messages()
        await asyncio.sleep(1 / STEPS_PER_SECOND)


async def measure_webhook_latency(alerts, receiver, first_number):
    load_task = asyncio.create_task(step_engine_forever(Engine(load_model("uav"))))
    submit_times = {}
    for update in map(partial(create_update, path_length=60), range(first_number, first_number + 200)):
        submit_times[update.incident.id] = time.perf_counter()
        alerts.submit([update])
        await asyncio.sleep(0.03)
    while len(receiver.requests) < len(submit_times):
        await asyncio.sleep(0.1)
    load_task.cancel()
    latencies = [request.arrival_time - submit_times[request.body["id"]] for request in receiver.requests]
    percentiles = statistics.quantiles(latencies, n=100)
    print_table(
        ("median ms", "95th percentile ms"),
        [(format_milliseconds(percentiles[49]), format_milliseconds(percentiles[94]))],
        "From update to webhook",
    )


def format_milliseconds(seconds):
    return f"{seconds * 1000:,.1f}"


async def run_benchmark(directory, incident_count):
    fill_history(directory, incident_count)
    print(f"{(directory / FILE_NAME).stat().st_size / 1e6:,.0f} MB on disk")
    with WebhookReceiver() as receiver, WebhookReceiver(lambda _: None) as hanging_receiver:
        settings = AlertSettings(webhook=[hanging_receiver.url, receiver.url], max_history_mb=1e6)
        async with AlertManager(settings, directory) as alerts:
            await measure_queries(alerts, incident_count)
            await measure_webhook_latency(alerts, receiver, incident_count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as temp_directory:
        asyncio_helpers.run(run_benchmark(Path(temp_directory), parser.parse_args().incidents))
