"""The MQTT subscription: a persistent session that fills the inbound queue.

It has its own connection, so that it can stop reading under overload while beliefs are still published.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence

import structlog

from streamer.asyncio_helpers import run_until_first_completed
from streamer.errors import StateError, format_value
from streamer.mqtt.broker_monitor import BrokerMonitor
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.connection import Connection, Message, matches_topic_filter
from streamer.mqtt.reconnect import run_with_reconnect
from streamer.service.inbound_queue import InboundQueue
from streamer.storage.journal import Journal, JournalError
from streamer.storage.state_directory import StateDirectory

REPAIR_INTERVAL_SECONDS = 0.25
MIN_BURST_MESSAGES = 64
MAX_READ_PRIORITY_SECONDS = 1.0

log = structlog.get_logger()


class Subscriber:
    def __init__(
        self,
        broker: Broker,
        state: StateDirectory,
        inbox: InboundQueue,
        filters: Sequence[str],
        on_subscribed: Callable[[], None] = lambda: None,
    ) -> None:
        self.is_subscribed = False
        self.journal_error: str | None = None
        """The reason why the journal cannot be written, or None if it can."""
        self.received_count = 0
        self.connection_count = 0
        self._on_subscribed = on_subscribed
        self._broker, self._state, self._inbox = broker, state, inbox
        self._session = state.load_session()
        self.client_id: str = self._session["client_id"]
        self.monitor = BrokerMonitor(
            broker,
            (state.read("broker-drops") or {}).get("total"),
            store_total=lambda total: state.write("broker-drops", {"total": total}),
            on_recovery=on_subscribed,
        )
        self._filters = list(filters)
        self._filters_changed = asyncio.Event()
        self._connection: Connection | None = None
        inbox.on_full = self._apply_backpressure

    def set_filters(self, filters: Sequence[str]) -> None:
        """Replace the subscribed topic filters with `filters`."""
        if list(filters) != self._filters:
            self._filters = list(filters)
            self._filters_changed.set()

    async def run(self) -> None:
        """Receive messages until cancelled. After a write error, disconnect until the journal is writable again."""
        while True:
            try:
                receive_messages = run_with_reconnect(
                    self._broker,
                    self._handle_connection,
                    retry_initial_connect=True,
                    on_error=self.monitor.record_connection_error,
                    client_id=self.client_id,
                    persistent=True,
                    receive=self._handle_messages,
                )
                await run_until_first_completed(receive_messages, self._repair_state_periodically())
            except (JournalError, OSError) as error:
                self.journal_error = f"cannot write the state directory ({error}); messages stay queued in the broker"
            log.error(self.journal_error)
            await asyncio.sleep(1)
            while not self._inbox.journal.has_free_space():
                await asyncio.sleep(1)
            self.journal_error = None

    async def _repair_state_periodically(self) -> None:
        while True:
            await asyncio.sleep(REPAIR_INTERVAL_SECONDS)
            self._state.repair()

    async def yield_to_socket(self) -> None:
        """Return once the socket has no burst of messages left, or after `MAX_READ_PRIORITY_SECONDS`.

        The broker drops messages when its queue is full, so moving them to the journal precedes processing them.
        """
        deadline = time.monotonic() + MAX_READ_PRIORITY_SECONDS
        while time.monotonic() < deadline:
            previous_count = self.received_count
            # The event loop polls the socket between two iterations.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            if self.received_count - previous_count < MIN_BURST_MESSAGES:
                return

    def check_journal_topics(self, after_sequence: int, decodable_filters: Sequence[str]) -> None:
        """Raise StateError if a record after `after_sequence` has a subscribed topic outside `decodable_filters`.

        The decoder would ignore that message, and the next checkpoint would delete it.
        """
        if not (removed_filters := set(self._session["filters"]) - set(decodable_filters)):
            return
        for record in Journal(self._state.journal_directory).recover(after_sequence):
            for topic in {message.topic for message in record.messages}:
                if _matches_any_filter(topic, removed_filters) and not _matches_any_filter(topic, decodable_filters):
                    raise StateError(
                        f"{self._state.path}: the journal has messages on {format_value(topic)}, which these settings "
                        "do not read; start with the previous --prefix, --feed and --model and stop with SIGTERM "
                        "before changing them, or give another --state-dir"
                    )

    async def _handle_connection(self, connection: Connection) -> None:
        self._connection = connection
        self.connection_count += 1
        if self._session["filters"] and not connection.session_resumed:
            log.warning("the broker has lost the session: what was sent to it meanwhile is gone")
        session_filters = self._session["filters"] if connection.session_resumed else []
        new_filters = self._filters
        try:
            while True:
                self._filters_changed.clear()
                filters = self._filters
                # A session with these filters has already received each retained message when it was published.
                connection.skip_retained = set(filters) <= set(session_filters)
                await connection.update_subscriptions(
                    new_filters,
                    removed_filters=[topic_filter for topic_filter in session_filters if topic_filter not in filters],
                )
                if self._session["filters"] != filters:
                    self._state.repair()
                    self._state.write("session", self._session | {"filters": filters})
                session_filters = self._session["filters"] = filters
                self.is_subscribed = True
                self.monitor.start(connection, filters)
                self._on_subscribed()
                await connection.await_while_connected(self._filters_changed.wait())
                new_filters = [topic_filter for topic_filter in self._filters if topic_filter not in session_filters]
        finally:
            self.is_subscribed, self._connection = False, None

    def _handle_messages(self, messages: list[Message]) -> None:
        self._inbox.put(messages)
        self.received_count += len(messages)

    def _apply_backpressure(self, is_full: bool) -> None:
        if self._connection:
            (self._connection.pause_reading if is_full else self._connection.resume_reading)()


def _matches_any_filter(topic: str, filters: Iterable[str]) -> bool:
    return any(matches_topic_filter(topic_filter, topic) for topic_filter in filters)
