"""The interface of this package to a service: it takes updates, stores them, and delivers their alerts.

1. `submit` appends updates to a list in memory.
2. The database thread stores them, and queues their alerts in the same transaction.
3. Each channel's dispatcher sends its alerts, and deletes each one after the receiver has accepted it.

The caller awaits `wait_until_stored` before it discards the input from which it can recompute the updates. A crash
before step 2 then loses nothing, and one after it repeats at most the alerts in flight, with the same keys.
"""

import asyncio
import contextlib
import math
import sqlite3
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import structlog
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamer.alerts.channels.base import Channel, TrackChannel
from streamer.alerts.channels.factory import create_channels
from streamer.alerts.channels.webhook import SECRET_FILE_NAME, write_secret_file
from streamer.alerts.dispatcher import Dispatcher
from streamer.alerts.history.queries import HistoryReader
from streamer.alerts.history.thread import DatabaseThread
from streamer.alerts.history.writer import HistoryWriter, Update
from streamer.alerts.settings import AlertSettings
from streamer.asyncio_helpers import wait_for_event
from streamer.engine.step_result import Step
from streamer.errors import StateError
from streamer.incidents.incident import JsonObject

MAX_UNSTORED_UPDATES = 50_000
STORE_BATCH_SIZE = 200
SHUTDOWN_TIMEOUT_SECONDS = 1.0
POLL_INTERVAL_SECONDS = 1.0
MAINTENANCE_INTERVAL_SECONDS = 60.0

_Job = Callable[[], Coroutine[Any, Any, None]]

log = structlog.get_logger()


class AlertManager:
    """Use it with `async with`, in the one process that has locked `state_directory`. It is a Prometheus collector."""

    def __init__(self, settings: AlertSettings, state_directory: Path, extra_channels: Sequence[Channel] = ()) -> None:
        self.history = HistoryReader(state_directory)
        self._settings, self._state_directory = settings, state_directory
        self._channels = [*extra_channels, *create_channels(settings, state_directory)]
        self._secret_path = path = state_directory / SECRET_FILE_NAME
        self._stored_secret = path.read_bytes() if path.exists() else None
        self._track_channels = [channel for channel in self._channels if isinstance(channel, TrackChannel)]
        self._dispatchers = {channel: Dispatcher(channel) for channel in self._channels}
        self._database = DatabaseThread()
        self._unstored: list[Update] = []
        self._stored_count = self._invalid_count = self._deleted_count = 0
        self._pending_counts: dict[str, int] = {}
        self._submitted, self._stored, self._republish_requested = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def __aenter__(self) -> Self:
        """Open the history and start delivering. Raise StateError if the file is damaged or has a newer schema."""
        self._writer = writer = await self._database.call(HistoryWriter, self._state_directory, self._channels)
        jobs: list[_Job] = [
            self._store_batch,
            self._count_pending,
            self._apply_retention,
            self._republish_open_incidents,
            *(partial(item.run, writer.queue, self._database) for item in self._dispatchers.values()),
            *(partial(self._send_tracks, channel) for channel in self._track_channels),
        ]
        self._tasks = [asyncio.create_task(_repeat_job(job)) for job in jobs]
        return self

    async def __aexit__(self, *_: object) -> None:
        """Store and deliver for up to `SHUTDOWN_TIMEOUT_SECONDS`. The next start delivers the remaining alerts."""
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SHUTDOWN_TIMEOUT_SECONDS):
                    await self.wait_until_stored()
                    while not all(item.is_idle or item.error_message for item in self._dispatchers.values()):
                        await asyncio.sleep(0.01)
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await asyncio.gather(*(channel.close() for channel in self._channels))
            await self._database.call(self._writer.close)
            self._database.close()

    def submit(self, updates: Iterable[Update]) -> None:
        """Accept `updates` without blocking. Submitting one again, as after a crash, has no effect."""
        self._unstored += updates
        if self._unstored:
            self._submitted.set()

    def record_step(self, step: Step) -> None:
        """Pass the beliefs of `step` to the channels that show tracks."""
        for channel in self._track_channels:
            channel.record_step(step)

    def schedule_republish(self) -> None:
        """Send the open incidents to MQTT and TAK again, because a restarted broker may have lost them."""
        self._republish_requested.set()

    async def wait_for_capacity(self) -> None:
        """Wait while `MAX_UNSTORED_UPDATES` are in memory, which happens only if the disk fails or stalls."""
        await self._wait_until(lambda: len(self._unstored) < MAX_UNSTORED_UPDATES)

    async def wait_until_stored(self) -> None:
        """Wait until every update submitted so far is synced to disk with its alerts. No receiver is waited for."""
        await self._wait_until_committed()
        await self._database.call_with_retry(self._writer.sync)

    async def close_other_incidents(self, open_ids: Collection[str], updated_before: float = math.inf) -> None:
        """Close the stored incidents last updated before Unix time `updated_before`, and are not in `open_ids`."""
        await self._wait_until_committed()
        await self._database.call_with_retry(self._writer.close_other_incidents, frozenset(open_ids), updated_before)
        self._notify_dispatchers()

    async def acknowledge(self, incident_id: str, name: str, note: str) -> JsonObject | None:
        """Store who acknowledged the incident, and return it, or None if `incident_id` is unknown."""
        try:
            record = await self._database.call(self._writer.acknowledge, incident_id, name, note)
        except (sqlite3.DatabaseError, OSError) as error:
            raise StateError(f"the incident history cannot be written: {error}; check the disk") from None
        self._notify_dispatchers()
        return record

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics for a Prometheus scrape."""
        alerts = CounterMetricFamily(
            "streamer_alerts", "Alerts by outcome; `failed` counts attempts.", labels=["channel", "outcome"]
        )
        pending = GaugeMetricFamily("streamer_alerts_pending", "Alerts not yet delivered.", labels=["channel"])
        up = GaugeMetricFamily("streamer_alert_channel_up", "0 if the latest attempt failed.", labels=["channel"])
        for channel, dispatcher in self._dispatchers.items():
            for outcome in ("delivered", "failed", "expired"):
                alerts.add_metric([channel.name, outcome], dispatcher.counts[outcome])
            pending.add_metric([channel.name], self._pending_counts.get(channel.queue_name, 0))
            up.add_metric([channel.name], not dispatcher.error_message)
        yield from (alerts, pending, up)
        for name, description, total in (
            ("history_invalid_updates", "Updates that could not be encoded.", self._invalid_count),
            ("history_deleted", "Incidents deleted by retention.", self._deleted_count),
            ("cot_tracks", "Track events sent to TAK.", sum(item.sent_track_count for item in self._track_channels)),
        ):
            yield CounterMetricFamily(f"streamer_{name}", description, total)
        yield GaugeMetricFamily("streamer_history_backlog", "Updates not yet stored.", len(self._unstored))
        yield GaugeMetricFamily("streamer_history_writable", "0 while writes fail.", not self._database.error_message)

    async def _wait_until_committed(self) -> None:
        target_count = self._stored_count + len(self._unstored)
        await self._wait_until(lambda: self._stored_count >= target_count)

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._stored.wait()

    def _notify_dispatchers(self) -> None:
        for dispatcher in self._dispatchers.values():
            dispatcher.notify()

    async def _store_batch(self) -> None:
        await self._submitted.wait()
        batch = self._unstored[:STORE_BATCH_SIZE]
        self._invalid_count += await self._database.call_with_retry(self._writer.store_updates, batch)
        del self._unstored[: len(batch)]
        self._stored_count += len(batch)
        if not self._unstored:
            self._submitted.clear()
        self._stored.set()
        self._stored.clear()
        self._notify_dispatchers()

    def _repair_files(self) -> None:
        """Write back deleted files. A new signing key at the next start would make receivers reject every alert."""
        if self._stored_secret and not self._secret_path.exists():
            write_secret_file(self._secret_path, self._stored_secret)
        self._writer.repair()

    async def _count_pending(self) -> None:
        await self._database.call_with_retry(self._repair_files)
        self._pending_counts = await self._database.call_with_retry(self._writer.queue.count_pending)
        await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def _apply_retention(self) -> None:
        limits = self._settings.history_days * 86400, self._settings.max_history_mb * 1e6
        while deleted_count := await self._database.call_with_retry(self._writer.delete_expired_batch, *limits):
            self._deleted_count += deleted_count
        if alert_count := await self._database.call_with_retry(self._writer.queue.delete_unconfigured):
            log.warning("alerts expired for a URL that is no longer configured", count=alert_count)
        await asyncio.sleep(MAINTENANCE_INTERVAL_SECONDS)

    async def _republish_open_incidents(self) -> None:
        # TAK clients discard an alert at its stale time, so those channels also need a periodic repetition.
        await wait_for_event(self._republish_requested, MAINTENANCE_INTERVAL_SECONDS if self._track_channels else None)
        self._republish_requested.clear()
        await self._database.call_with_retry(self._writer.queue_open_incidents)
        self._notify_dispatchers()

    async def _send_tracks(self, channel: TrackChannel) -> None:
        previous_count = channel.sent_track_count
        try:
            await channel.send_tracks()
        except Exception as error:
            self._dispatchers[channel].record_outcome(error)
        else:
            if channel.sent_track_count > previous_count:
                self._dispatchers[channel].record_outcome(None)
        await asyncio.sleep(POLL_INTERVAL_SECONDS)


async def _repeat_job(run_job: _Job) -> None:
    """Call `run_job` until cancelled. An unexpected exception is logged, and stops neither it nor another job."""
    while True:
        try:
            await run_job()
        except Exception:
            log.exception("an alert task failed; restarting it")
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
