"""Detects input that the broker does not deliver: messages that it drops, and subscriptions that its ACL denies.

The monitor has a connection of its own, because a broker that drops a client's messages drops its reports too.
"""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import NoReturn

import structlog

from streamer.errors import BrokerError
from streamer.mqtt.broker_limits import SUCCESS
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.connection import PROBE_LEVEL, Connection, Message, SubscriptionDeniedError
from streamer.mqtt.reconnect import fetch_broker_limits

DROPPED_TOPIC = "$SYS/broker/publish/messages/dropped"
"""Mosquitto's count, for all clients since it started. It is retained, and updated every `sys_interval` seconds."""
VERSION_TOPIC = "$SYS/broker/version"
"""A retained topic that the service has no other use for. A client that can read it is taken to have no ACL."""
CHECK_INTERVAL_SECONDS = 2.0
PROBE_INTERVAL_SECONDS = 30.0
"""The interval between checks of an idle subscription that is not known to be denied."""
RECONNECT_INTERVAL_SECONDS = 60.0
_INPUT_FILTER_SUFFIXES = ("/sensor/#", "/frame/#", "/stage/#")

log = structlog.get_logger()


class BrokerMonitor:
    """`broker_total` is the last value of DROPPED_TOPIC that an earlier process passed to `store_total`, if any.

    `on_recovery` is called when a subscription that delivered nothing is no longer denied.
    """

    def __init__(
        self,
        broker: Broker,
        broker_total: int | None,
        store_total: Callable[[int], object],
        on_recovery: Callable[[], None],
    ) -> None:
        self.dropped_count = 0
        """The number of messages that the broker has dropped since `broker_total`."""
        self.has_drop_reports = False
        self.denied_count = 0
        """The number of checks that found the subscription denied."""
        self.denial_reason: str | None = None
        self._on_recovery = on_recovery
        self._broker, self._broker_total, self._store_total = broker, broker_total, store_total
        self._has_version = self._has_warned_unchecked = False
        self._task: asyncio.Task[None] | None = None

    def record_connection_error(self, error: BrokerError) -> None:
        """Record why the subscriber's connection ended."""
        if isinstance(error, SubscriptionDeniedError):
            self.denied_count += 1
            self.denial_reason = str(error)

    def start(self, subscription: Connection, filters: Sequence[str]) -> None:
        """Monitor the broker until `subscription`, which has been granted `filters`, closes."""
        self.denial_reason = None
        if self._task:
            self._task.cancel()
        if not self._broker.is_unrestricted:
            self._task = asyncio.create_task(self._run_while_connected(subscription, filters))

    async def _run_while_connected(self, subscription: Connection, filters: Sequence[str]) -> None:
        with contextlib.suppress(Exception):  # The subscriber handles the reason for which its connection closed.
            await subscription.await_while_connected(self._run(subscription, filters))

    async def _run(self, subscription: Connection, filters: Sequence[str]) -> NoReturn:
        # Probes are never sent to the topics of feeds and sources, which belong to other programs.
        has_only_own_topics = all(topic_filter.endswith(_INPUT_FILTER_SUFFIXES) for topic_filter in filters)
        while True:
            try:
                use_v5 = subscription.is_v5 or await fetch_broker_limits(self._broker) is not None
                can_probe = use_v5 and has_only_own_topics
                probe_topics = [topic_filter[:-1] + PROBE_LEVEL for topic_filter in filters] if can_probe else []
                async with Connection(self._broker, use_v5, receive=self._handle_messages) as connection:
                    await connection.await_while_connected(self._monitor(connection, subscription, probe_topics))
            except BrokerError as error:
                log.info("cannot monitor the broker for dropped messages", reason=str(error))
            await asyncio.sleep(RECONNECT_INTERVAL_SECONDS)

    async def _monitor(self, connection: Connection, subscription: Connection, probe_topics: list[str]) -> NoReturn:
        with contextlib.suppress(SubscriptionDeniedError):
            await connection.update_subscriptions([DROPPED_TOPIC])
        await asyncio.sleep(CHECK_INTERVAL_SECONDS / 2)
        if not self.has_drop_reports:
            log.info(f"the broker has not reported {DROPPED_TOPIC}, so messages that it drops may go uncounted")
        previous_count = 0
        while probe_topics:
            if subscription.received_count > previous_count:
                self._clear_denial()
            elif not await self._can_read_version(connection) or self.denial_reason:
                await self._probe_subscription(connection, subscription, probe_topics)
            previous_count = subscription.received_count
            await asyncio.sleep(CHECK_INTERVAL_SECONDS if self.denial_reason else PROBE_INTERVAL_SECONDS)
        await connection.wait_closed()

    async def _can_read_version(self, connection: Connection) -> bool:
        self._has_version = False
        with contextlib.suppress(SubscriptionDeniedError):
            await connection.update_subscriptions([VERSION_TOPIC])
        # The retained message precedes the answer to the next request.
        await connection.update_subscriptions([], [VERSION_TOPIC])
        return self._has_version

    async def _probe_subscription(self, connection: Connection, subscription: Connection, topics: list[str]) -> None:
        """Publish an empty message to each of `topics`, and check that `subscription` receives one.

        Mosquitto grants a subscription that its `acl_file` denies, and delivers nothing.
        """
        previous_count = subscription.probe_count + subscription.received_count
        if connection.limits.max_qos == 0 or not subscription.is_reading:
            return
        if SUCCESS not in await connection.publish_messages([Message(topic, b"", False) for topic in topics]):
            if not self._has_warned_unchecked and not subscription.received_count:
                self._has_warned_unchecked = True
                log.warning(
                    "no message has arrived, and the subscription cannot be checked; see that the broker's ACL allows"
                    f" reading the input topics, and allow writing to {topics[0]} for this check"
                )
            return
        for _ in range(20):
            await asyncio.sleep(CHECK_INTERVAL_SECONDS / 20)
            if subscription.probe_count + subscription.received_count > previous_count:
                self._clear_denial()
                return
        filters = ", ".join(topic.removesuffix(PROBE_LEVEL) + "#" for topic in topics)
        reason = f"the broker delivers nothing from {filters}; allow reading them in the broker's ACL"
        if not self.denial_reason:
            log.error(reason)
        self.denied_count += 1
        self.denial_reason = reason

    def _clear_denial(self) -> None:
        if self.denial_reason:
            self.denial_reason = None
            self._on_recovery()

    def _handle_messages(self, messages: list[Message]) -> None:
        for topic, payload, retained in messages:
            if topic == VERSION_TOPIC:
                self._has_version = True
            elif topic == DROPPED_TOPIC and payload.isdigit():
                self._record_total(int(payload), retained)

    def _record_total(self, total: int, retained: bool) -> None:
        self.has_drop_reports = True
        if total == (previous_total := self._broker_total):
            return
        if previous_total is None:
            # A retained total on the first start predates this service's session.
            previous_total = total if retained else 0
        # The total decreases only when the broker restarts.
        if new_count := total - previous_total if total >= previous_total else total:
            self.dropped_count += new_count
            log.error(
                "the broker has dropped messages for this service or another client;"
                " raise its max_queued_messages and max_queued_bytes",
                dropped=new_count,
            )
        self._broker_total = total
        with contextlib.suppress(OSError):  # The only effect is that the next start counts these messages again.
            self._store_total(total)
