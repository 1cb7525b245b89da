"""The stored queue of undelivered alerts, with one row for each alert and channel.

`due_time` is on the monotonic clock. It is NULL while an earlier alert of the same subject is queued, which keeps each
subject in order while a failing one blocks no other.
"""

import random
import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from streamer.alerts.alert import INCIDENT_UPDATED, Alert
from streamer.alerts.channels.base import Channel

MIN_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 30.0
MAX_RETRY_AFTER_SECONDS = 600.0
MAX_AGE_SECONDS = 86400.0


class QueuedAlert(NamedTuple):
    number: int
    queued_at: float
    attempt_count: int
    alert: Alert


class AlertQueue:
    def __init__(self, connection: sqlite3.Connection, channels: Sequence[Channel]) -> None:
        self.connection, self._channels = connection, channels
        with connection:
            connection.execute("UPDATE alerts SET due_time = 0 WHERE due_time > 0")

    def put(self, alert: Alert) -> None:
        """Queue `alert` for each channel that takes its type, within the caller's transaction."""
        for channel in self._channels:
            if channel.mirrors_state or alert.type != INCIDENT_UPDATED:
                self._put_for_channel(channel, alert)

    def _put_for_channel(self, channel: Channel, alert: Alert) -> None:
        body = alert.body if channel.includes_paths else {**alert.body, "paths": None}
        subject = channel.queue_name, alert.subject
        if channel.mirrors_state:
            self.connection.execute(
                "DELETE FROM alerts WHERE queue = ? AND subject = ? AND type = ?", (*subject, INCIDENT_UPDATED)
            )
        self.connection.execute(
            """INSERT INTO alerts (queue, subject, key, type, queued_at, body, due_time) VALUES (?1, ?2, ?3, ?4, ?5, ?6,
                   CASE WHEN NOT EXISTS (SELECT 1 FROM alerts WHERE queue = ?1 AND subject = ?2) THEN 0 END)""",
            (*subject, alert.key, alert.type, time.time(), orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)),
        )

    def load_batch(self, channel: Channel) -> tuple[list[QueuedAlert], float | None]:
        """Return the alerts to send now and, if there are none, the seconds until one is due (None if never)."""
        now, execute = time.monotonic(), self.connection.execute
        (due_time,) = execute("SELECT min(due_time) FROM alerts WHERE queue = ?", [channel.queue_name]).fetchone()
        if due_time is None or due_time > now:
            return [], due_time and due_time - now
        # A summary is one message, so it can contain several alerts of a subject without reordering them.
        clauses = "ORDER BY number" if channel.sends_summaries else "AND due_time <= :now ORDER BY due_time, number"
        rows = execute(
            f"""SELECT number, queued_at, attempt_count, key, subject, body FROM alerts
                WHERE queue = :queue {clauses} LIMIT :limit""",
            {"queue": channel.queue_name, "now": now, "limit": channel.batch_size},
        )
        return [
            QueuedAlert(number, queued_at, attempt_count, Alert(key, subject, orjson.loads(body)))
            for number, queued_at, attempt_count, key, subject, body in rows
        ], None

    def record_attempts(
        self, channel: Channel, delivered: Sequence[QueuedAlert], failed: Sequence[QueuedAlert], retry_after: float
    ) -> list[QueuedAlert]:
        """Remove `delivered`, and reschedule `failed` with exponential backoff, but at least `retry_after` seconds.

        Remove and return the failed alerts that are older than `MAX_AGE_SECONDS`.
        """
        expired = [item for item in failed if item.queued_at < time.time() - MAX_AGE_SECONDS]
        removed, retry_after = [*delivered, *expired], min(retry_after, MAX_RETRY_AFTER_SECONDS)
        with self.connection as connection:
            connection.executemany(
                # The sum is NULL for an alert that waits for an earlier one.
                "UPDATE alerts SET attempt_count = attempt_count + 1, due_time = 0 * due_time + ? WHERE number = ?",
                [(time.monotonic() + max(_compute_backoff(item), retry_after), item.number) for item in failed],
            )
            connection.executemany("DELETE FROM alerts WHERE number = ?", [(item.number,) for item in removed])
            connection.executemany(
                """UPDATE alerts SET due_time = 0 WHERE due_time IS NULL
                   AND number = (SELECT min(number) FROM alerts WHERE queue = ? AND subject = ?)""",
                {(channel.queue_name, item.alert.subject) for item in removed},
            )
        return expired

    def count_pending(self) -> dict[str, int]:
        """Return the number of queued alerts by `Channel.queue_name`."""
        return dict(self.connection.execute("SELECT queue, count(*) FROM alerts GROUP BY queue"))

    def delete_unconfigured(self) -> int:
        """Delete and count the queues of channels that are no longer configured, once all their alerts have expired."""
        with self.connection as connection:
            return connection.execute(
                """DELETE FROM alerts WHERE queue IN (
                       SELECT queue FROM alerts WHERE queue NOT IN (SELECT value FROM json_each(?))
                       GROUP BY queue HAVING max(queued_at) < ?)""",
                (orjson.dumps([item.queue_name for item in self._channels]).decode(), time.time() - MAX_AGE_SECONDS),
            ).rowcount


def _compute_backoff(item: QueuedAlert) -> float:
    return min(MIN_RETRY_SECONDS * 2.0 ** min(item.attempt_count, 30), MAX_RETRY_SECONDS) * random.uniform(0.7, 1)
