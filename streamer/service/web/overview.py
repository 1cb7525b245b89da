"""The summary of the service that the page displays, computed once for all subscribers.

A subscriber receives only the latest overview, so a slow one skips updates and blocks nothing.
"""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from itertools import chain
from typing import Any

import orjson
import structlog

from streamer.asyncio_helpers import wait_for_event
from streamer.engine.events import Event
from streamer.engine.step_result import Step
from streamer.service.backlog_ages import BacklogAges
from streamer.service.processor import BatchProcessor
from streamer.service.web.history import RING_BYTES, History
from streamer.service.web.track_locations import TrackLocations
from streamer.site.zones import Site

MIN_REFRESH_INTERVAL_SECONDS = 1.0
ACTIVE_CPU_FRACTION, IDLE_CPU_FRACTION = 0.02, 0.003
"""The CPU budget for refreshes, with and without subscribers. The interval grows to stay within it."""
MAX_RECENT_ENTRIES = 50
_KEEPALIVE_SECONDS = 1.5
_RATE_WINDOW_SECONDS = 6
_MAX_TEXT_LENGTH = 400

log = structlog.get_logger()


def to_json(value: object) -> bytes:
    """Encode `value`, which may contain NumPy arrays, as JSON."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


class Overview:
    def __init__(
        self,
        processor: BatchProcessor,
        prefix: str,
        get_unready_reason: Callable[[], str | None],
        ages: BacklogAges,
        budget_fraction: float = 1.0,
    ) -> None:
        """`budget_fraction` scales the CPU and memory budgets, for a process that has several overviews."""
        self._ages, self._budget_fraction = ages, budget_fraction
        self._processor, self._prefix, self._get_unready_reason = processor, prefix, get_unready_reason
        self._model = processor.engine.model
        self.history = History(self._model, round(RING_BYTES * budget_fraction))
        self._locations = TrackLocations(processor.engine)
        self._site, self._site_revision = processor.engine.site, 0
        self.subscriber_count = 0
        self._changes: deque[tuple[float, dict[str, Any]]] = deque(maxlen=MAX_RECENT_ENTRIES)
        self._rejections: deque[tuple[float, dict[str, Any]]] = deque(maxlen=MAX_RECENT_ENTRIES)
        self._latencies: deque[float] = deque(maxlen=200)
        self._applied_counts: deque[tuple[float, int]] = deque(maxlen=6)
        self._interval_seconds = MIN_REFRESH_INTERVAL_SECONDS
        self._encoded: bytes | None = None
        self._refreshed = asyncio.Event()
        self._idle_wakeup: asyncio.Event | None = None
        self._closed = False

    def get_site(self) -> Site | None:
        return self._processor.engine.site

    def get_local_origin(self) -> tuple[float, float]:
        """Return the `x` and `y` that readings give for the site's origin."""
        motion = self._processor.engine.model.spec.motion
        return (motion.site.x, motion.site.y) if motion else (0.0, 0.0)

    def record_step(self, step: Step, events: Sequence[Event]) -> None:
        """Record the latency and the verdict changes of `step`."""
        if step.track:
            now = time.time()
            self._latencies.append(now - events[0].received)
            if step.notices:
                changes = [notice for notice in step.notices if notice["event"] == "verdict"][-MAX_RECENT_ENTRIES:]
                self._changes.extend((self._estimate_change_time(notice, now), notice) for notice in changes)

    def _estimate_change_time(self, notice: dict[str, Any], now: float) -> float:
        track = self._processor.engine.tracks.get(notice["track"])
        return self._ages.get_send_time(track) - max(track.published_t - float(notice["t"]), 0) if track else now

    def get_track_age(self, name: str) -> float:
        """Return the seconds since the last message of track `name` was sent."""
        return max(time.time() - self._ages.get_send_time(self._processor.engine.tracks[name]), 0)

    def record_rejection(self, topic: str, reason: str) -> None:
        """Add a rejection to the list of recent ones."""
        self._rejections.append((time.time(), {"topic": _truncate_text(topic), "reason": _truncate_text(reason)}))

    async def run(self) -> None:
        """Refresh the overview periodically, within the CPU budget, until cancelled."""
        while True:
            try:
                cpu_seconds = await self._refresh() / self._budget_fraction
            except Exception:
                log.exception("cannot refresh the page's overview")
                cpu_seconds = 0
            self._notify_subscribers()
            self._interval_seconds = max(MIN_REFRESH_INTERVAL_SECONDS, cpu_seconds / ACTIVE_CPU_FRACTION)
            await asyncio.sleep(self._interval_seconds)
            if (
                not self.subscriber_count
                and (idle_seconds := cpu_seconds / IDLE_CPU_FRACTION - self._interval_seconds) > 0
            ):
                self._idle_wakeup = asyncio.Event()
                await wait_for_event(self._idle_wakeup, idle_seconds)

    async def _refresh(self) -> float:
        """Sample the tracks, and return the CPU time used, in seconds."""
        engine = self._processor.engine
        history = self.history.convert_to(engine.model)
        start_time, other_task_seconds = time.thread_time(), 0.0
        locations = TrackLocations(engine)
        for _ in chain(
            locations.sample_tracks(self._processor.get_current_step),
            history.sample_tracks(engine, self._ages.get_send_time),
        ):
            pause_time = time.thread_time()
            # Under load other tasks run for long and a request may be waiting, so use as much time as they do.
            if pause_time - start_time - other_task_seconds > other_task_seconds:
                await asyncio.sleep(0)
                other_task_seconds += time.thread_time() - pause_time
                if self._processor.engine is not engine:  # A reload has moved the tracks to another engine.
                    return 0.0
        self.history, self._locations, self._model, self._encoded = history, locations, engine.model, None
        if self._site is not self._processor.engine.site:
            self._site, self._site_revision = self._processor.engine.site, self._site_revision + 1
        self._applied_counts.append((time.monotonic(), self._processor.reporter.counts["applied"]))
        if self.subscriber_count:
            self._encode_overview()
        return time.thread_time() - start_time - other_task_seconds

    async def get_latest_json(self) -> bytes:
        """Return the overview as JSON. Refresh it first if refreshes were delayed for lack of subscribers."""
        if self._idle_wakeup and not self._closed:
            self._idle_wakeup.set()
            await self._refreshed.wait()
        return self._encode_overview()

    def _encode_overview(self) -> bytes:
        if self._encoded is None:
            now = time.time()
            self._encoded = to_json(
                {
                    "model": self._model.fingerprint,
                    "time": round(now, 2),
                    "site_revision": self._site_revision,
                    "status": self._build_status(),
                    "tracks": self._locations.extend_columns(self.history.get_latest(now)),
                    "changes": _add_ages(self._changes, now),
                    "refusals": _add_ages(self._rejections, now),
                }
            )
        return self._encoded

    def _build_status(self) -> dict[str, Any]:
        rate = 0.0
        if len(self._applied_counts) > 1:
            *earlier_samples, (now, latest_count) = self._applied_counts
            start_time, start_count = next(
                ((t, count) for t, count in earlier_samples if now - t < _RATE_WINDOW_SECONDS), earlier_samples[-1]
            )
            rate = (latest_count - start_count) / (now - start_time)
        return {
            "unready": self._get_unready_reason(),
            "prefix": self._prefix,
            "rate": round(rate, 1),
            "latency": max(statistics.median(self._latencies), 0) if rate and self._latencies else None,
            "refused": self._processor.reporter.counts["rejected"],
            "interval": round(self._interval_seconds, 1),
        }

    def get_series(self, track: str) -> dict[str, Any]:
        """Return the history of `track`, for the outputs and stages of the current model."""
        return self.history.convert_to(self._processor.engine.model).get_series(track)

    async def subscribe(self) -> AsyncIterator[bytes | None]:
        """Yield the overview now and after each refresh, until `close`. Yield None as a keepalive."""
        while not self._closed:
            refreshed = self._refreshed
            if self._idle_wakeup:
                self._idle_wakeup.set()
            else:
                yield self._encode_overview()
            while not await wait_for_event(refreshed, _KEEPALIVE_SECONDS):
                yield None

    def close(self) -> None:
        """End all subscriptions."""
        self._closed = True
        self._notify_subscribers()

    def _notify_subscribers(self) -> None:
        self._idle_wakeup = None
        self._refreshed.set()
        self._refreshed = asyncio.Event()


def _truncate_text(text: str) -> str:
    """Truncate `text`, and replace lone surrogates, which JSON cannot encode."""
    return text[:_MAX_TEXT_LENGTH].encode(errors="replace").decode()


def _add_ages(entries: deque[tuple[float, dict[str, Any]]], now: float) -> list[dict[str, Any]]:
    return [{**entry, "age": round(max(now - timestamp, 0), 1)} for timestamp, entry in reversed(entries)]
