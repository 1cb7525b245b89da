"""Delivers the stored alerts of one channel, at least once."""

import asyncio
from collections import Counter
from collections.abc import Sequence

import structlog

from streamer.alerts.channels.base import Channel, DeliveryError, describe_error
from streamer.alerts.history.alert_queue import AlertQueue, QueuedAlert
from streamer.alerts.history.thread import DatabaseThread
from streamer.asyncio_helpers import wait_for_event

FAILED_BATCH_PAUSE_SECONDS = 0.25
"""Bounds the request rate to a failing receiver, however many alerts are due."""

log = structlog.get_logger()


class Dispatcher:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.counts: Counter[str] = Counter()
        """Alerts by outcome: `delivered`, `failed` (once for each attempt) and `expired`."""
        self.error_message: str | None = None
        """The cause of the latest failure, or None after a success."""
        self.is_idle = False
        """Whether no alert is due."""
        self._queue_changed = asyncio.Event()

    def notify(self) -> None:
        """Signal that alerts were queued."""
        self.is_idle = False
        self._queue_changed.set()

    def record_outcome(self, error: BaseException | None) -> None:
        """Set `error_message`, and log if it changed."""
        error_message = describe_error(error) if error else None
        if error_message and error_message != self.error_message:
            log.warning("an alert channel fails; retrying", channel=self.channel.name, reason=error_message)
        elif self.error_message and not error_message:
            log.info("an alert channel has recovered", channel=self.channel.name)
        self.error_message = error_message

    async def run(self, queue: AlertQueue, database: DatabaseThread) -> None:
        """Send batches until cancelled. An alert leaves `queue` only after the receiver has accepted it."""
        while True:
            if send_delay := self.channel.get_send_delay():
                await asyncio.sleep(send_delay)
            self._queue_changed.clear()
            batch, due_in_seconds = await database.call_with_retry(queue.load_batch, self.channel)
            if not batch:
                self.is_idle = not self._queue_changed.is_set()
                await wait_for_event(self._queue_changed, due_in_seconds)
                continue
            delivered, failed, retry_after = await self._send_batch(batch)
            expired = await database.call_with_retry(
                queue.record_attempts, self.channel, delivered, failed, retry_after
            )
            self.counts.update(delivered=len(delivered), failed=len(failed), expired=len(expired))
            for item in expired:
                log.error("an alert expired undelivered", channel=self.channel.name, key=item.alert.key)
            if not delivered:
                await wait_for_event(self._queue_changed, FAILED_BATCH_PAUSE_SECONDS)

    async def _send_batch(self, batch: Sequence[QueuedAlert]) -> tuple[list[QueuedAlert], list[QueuedAlert], float]:
        """Return the delivered alerts, the failed ones, and the retry delay in seconds that the receiver requested."""
        groups = [batch] if self.channel.sends_summaries else [[item] for item in batch]
        errors = await asyncio.gather(
            *(self.channel.send([item.alert for item in group]) for group in groups), return_exceptions=True
        )
        delivered: list[QueuedAlert] = []
        failed: list[QueuedAlert] = []
        for group, error in zip(groups, errors, strict=True):
            (failed if error else delivered).extend(group)
        self.record_outcome(next(filter(None, errors), None))
        delays = [error.retry_after_seconds for error in errors if isinstance(error, DeliveryError)]
        return delivered, failed, max(delays, default=0)
