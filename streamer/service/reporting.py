"""What a process reports besides beliefs: its status, rejected messages, warnings and outcome counts."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import structlog

from streamer.engine.step_result import Step
from streamer.mqtt.connection import Message
from streamer.mqtt.outbox import Outbox
from streamer.protocol.payloads import Encoding, create_encoder
from streamer.protocol.topics import Topics
from streamer.readers.units import format_unknown_input
from streamer.service.decoder import Batch, Rejection
from streamer.site.binding import MISSING_SITE_WARNING, count_zones
from streamer.site.zones import Site

REJECTIONS_PER_SECOND = 10
MAX_REJECTION_BURST = 100
_MAX_WARNED_FIELDS = 100
_MAX_WARNED_SENSORS = 1000

FrameRows = Mapping[int, list[int]]
"""For each part of a split frame, keyed by its `id`, the indices of its rows in the frame that was sent."""

log = structlog.get_logger()


class StatusPublisher:
    """Publishes the retained status of the process `name`."""

    def __init__(self, outbox: Outbox, topics: Topics, name: str) -> None:
        self._outbox, self._topic = outbox, topics.build_topic("status", name)
        self.last_will = Message(self._topic, b"offline", True)

    def publish_status(self, online: bool) -> None:
        self._outbox.put(self._topic, b"online" if online else b"offline", True, "status")
        self._outbox.flush()


class OutcomeReporter:
    """Counts messages by outcome, and publishes rejections. A process has one, so its rate limit is per process."""

    def __init__(
        self,
        outbox: Outbox,
        topics: Topics,
        encoding: Encoding,
        on_rejection: Callable[[str, str], None] = lambda topic, reason: None,
    ) -> None:
        self.counts: Counter[str] = Counter()
        """Keyed by the `outcome` label of the metric streamer_messages."""
        self.too_old_count = self.evicted_count = 0
        self._outbox, self._topic, self._encode = outbox, topics.build_topic("rejected"), create_encoder(encoding)
        self._on_rejection = on_rejection
        self._tokens, self._refill_time, self._suppressed_count = float(MAX_REJECTION_BURST), time.monotonic(), 0
        self._warned_fields: set[str] = set()
        self._corrected_sensors: set[str] = set()
        self._has_warned_missing_site = False
        outbox.on_drop = self._publish_rejection

    def report_batch(self, batch: Batch) -> None:
        """Report the messages of `batch` that did not become events."""
        self.counts["stale"] += batch.stale_count
        self.counts["empty"] += batch.empty_count
        if batch.rejected:
            self._report_rejections(batch.rejected)

    def report_step(self, batch: Batch, step: Step, frame_rows: FrameRows | None = None) -> None:
        """Report `batch`, and the outcome of each of its events in `step`."""
        for row_error in step.refused:
            row = row_error.row
            if row is not None and frame_rows:
                row = frame_rows[id(batch.events[row_error.event])][row]
            reason = row_error.reason if row is None else f"row {row}: {row_error.reason}"
            batch.rejected.append(Rejection(batch.topics[row_error.event], reason))
        self.report_batch(batch)
        self.counts["applied"] += len(step)
        self.counts["duplicate"] += step.duplicates
        self.counts["late"] += step.late
        self.too_old_count += step.too_old
        self.evicted_count += step.evicted
        if step.clock_corrections:
            self._log_clock_corrections(step.clock_corrections)
        if step.ignored:
            self._warn_ignored_fields(step)
        if step.lacks_site and not self._has_warned_missing_site:
            self._has_warned_missing_site = True
            log.warning(MISSING_SITE_WARNING)

    def _report_rejections(self, rejections: Sequence[Rejection]) -> None:
        for topic, reason in rejections:
            self._publish_rejection(topic, reason)
            self._on_rejection(topic, reason)
        self.counts["rejected"] += len(rejections)
        self._outbox.flush()

    def _publish_rejection(self, topic: str, reason: str) -> None:
        """Publish and log one rejection, subject to a token-bucket rate limit."""
        now = time.monotonic()
        self._tokens = min(self._tokens + (now - self._refill_time) * REJECTIONS_PER_SECOND, MAX_REJECTION_BURST)
        self._refill_time = now
        if self._tokens < 1:
            self._suppressed_count += 1
            return
        self._tokens -= 1
        report = {"topic": topic[:1000], "reason": reason[:1000], "suppressed": self._suppressed_count}
        self._suppressed_count = 0
        self._outbox.put(self._topic, self._encode(report), role="diagnostic")
        log.warning("message rejected", **report)

    def _log_clock_corrections(self, corrections: Mapping[str, float]) -> None:
        """Log each sensor whose clock is first corrected, or needs no correction any more."""
        for sensor, seconds in corrections.items():
            if not seconds and sensor in self._corrected_sensors:
                self._corrected_sensors.remove(sensor)
                log.info("a sensor's clock needs no correction any more", sensor=sensor)
            elif (
                seconds and sensor not in self._corrected_sensors and len(self._corrected_sensors) < _MAX_WARNED_SENSORS
            ):
                self._corrected_sensors.add(sensor)
                log.warning("correcting a sensor's clock", sensor=sensor, seconds_ahead=round(seconds, 3))

    def _warn_ignored_fields(self, step: Step) -> None:
        for name in step.ignored - self._warned_fields:
            if len(self._warned_fields) < _MAX_WARNED_FIELDS:
                self._warned_fields.add(name)
                reason = format_unknown_input(name, step.model.fields)
                log.warning("ignoring a field that the model does not have", reason=reason)


def log_site(event: str, site: Site | None) -> None:
    """Log `event` with the zone count and origin of `site`, and then its warnings. Do nothing if `site` is None."""
    if site:
        log.info(event, zones=count_zones(site), lat=round(site.lat, 6), lon=round(site.lon, 6))
        for warning in site.warnings:
            log.warning("site warning", reason=warning)
