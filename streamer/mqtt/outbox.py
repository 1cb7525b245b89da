"""The ordered queue of outgoing MQTT messages. Each stays queued until the broker has accepted it."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Literal, NoReturn

import structlog

from streamer.asyncio_helpers import run_until_first_completed
from streamer.errors import BrokerError
from streamer.mqtt.broker_limits import (
    MAX_PACKET_BYTES,
    NOT_AUTHORIZED,
    PACKET_TOO_LARGE,
    QUOTA_EXCEEDED,
    Acknowledgement,
    BrokerLimits,
)
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.connection import BrokerRejectedError, Connection, Message
from streamer.mqtt.echo_channel import EchoChannel
from streamer.mqtt.reconnect import run_with_reconnect
from streamer.protocol.payload_splitting import split_frame_payload

MAX_PENDING_MESSAGES = 4096
MAX_PENDING_BYTES = 8 * 2**20
MAX_ATTEMPTS = 6
RETRY_INTERVAL_SECONDS = 1.0
_MAX_TOPIC_BYTES = 65_535
_MIN_OVERSIZED_BYTES = 4096
"""A disconnection is not attributed to the size of a payload that is smaller than this."""
_DENIAL_FORMATS = {
    NOT_AUTHORIZED: "the broker denies publishing to {}; allow it in the broker's ACL",
    QUOTA_EXCEEDED: "the broker's quota does not allow publishing to {}; raise the quota",
}

Role = Literal["data", "status", "diagnostic", "part"]
"""Determines what happens to a denied message.

- data: it is retried, and blocks the messages after it.
- status: the newest is retried, and blocks nothing. It sets `denial_reason` if the connection has delivered nothing.
- diagnostic: it is dropped.
- part: like data, for each part of a split frame but the last. It does not advance `delivered_count`.
"""
_QueuedMessage = tuple[str, bytes, bool, Role]
"""Topic, payload, retain flag and role, in a plain tuple, which is cheap to create for each belief."""

log = structlog.get_logger()


class Outbox:
    """`put` never blocks or drops, so a producer must bound memory by awaiting `wait_for_capacity` between batches.

    `on_connect` is called after each connection, and when the broker accepts messages again after denying them.
    """

    def __init__(self, on_connect: Callable[[], None] = lambda: None) -> None:
        self.accepted_count = 0
        self.delivered_count = 0
        """The number of messages from `put`, counted in order, that the broker has accepted or that were dropped."""
        self.published_count = 0
        """The number of packets that the broker has accepted. Each part of a split frame is one."""
        self.denied_count = 0
        """The number of attempts to publish that the broker's ACL or quota has denied."""
        self.dropped_count = 0
        """The number of messages that the broker can never accept, such as those over its size limit."""
        self.denial_reason: str | None = None
        """Why the broker accepts no message, or None if it does."""
        self._on_connect = on_connect
        self.on_empty: Callable[[], None] = lambda: None
        self.on_drop: Callable[[str, str], None] = lambda topic, reason: None
        """Called with the topic of a dropped data message and the reason."""
        self._queue: deque[_QueuedMessage] = deque()
        self._in_flight: dict[int, _QueuedMessage] = {}
        self._to_resend: list[_QueuedMessage] = []
        """A rejected message and those sent after it. They return to the queue when none is in flight."""
        self._denied_status: _QueuedMessage | None = None
        self._pending_bytes = self._max_accepted_bytes = 0
        self._split_bytes = MAX_PACKET_BYTES
        """The payload size above which frames are split, inferred from rejections by a broker that states no limit."""
        self._channel: Connection | EchoChannel | None = None
        self._limits = BrokerLimits()
        self._progress, self._closing, self._retry_requested = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._is_paused = False
        self._published_count_at_connect = 0
        self._retry_state = (0, 0)
        self._last_logged_reason = ""

    def __len__(self) -> int:
        return self.accepted_count - self.delivered_count

    @property
    def is_connected(self) -> bool:
        return self._channel is not None

    @property
    def unready_reason(self) -> str | None:
        """The reason why messages cannot be published, or None if they can."""
        return self.denial_reason or (None if self.is_connected else "not connected to the broker")

    @property
    def is_full(self) -> bool:
        return len(self) >= MAX_PENDING_MESSAGES or self._pending_bytes >= MAX_PENDING_BYTES

    def put(self, topic: str, payload: bytes, retain: bool = False, role: Role = "data") -> None:
        """Queue a message. Call `flush` to send it."""
        self._queue.append((topic, payload, retain, role))
        self._pending_bytes += len(payload)
        self.accepted_count += 1
        if role == "status":
            self._denied_status = None

    def flush(self) -> None:
        """Send queued messages up to the in-flight limit. The rest are sent as acknowledgements arrive."""
        if not (channel := self._channel) or self._to_resend or self._is_paused:
            return
        queue, in_flight, supports_retain = self._queue, self._in_flight, self._limits.supports_retain
        max_in_flight = 1 if self.denial_reason else channel.max_in_flight
        unchecked_bytes = min(self._split_bytes, self._limits.max_packet_bytes - 2 * _MAX_TOPIC_BYTES)
        while queue and len(in_flight) < max_in_flight:
            topic, payload, retain, _ = message = queue.popleft()
            if len(payload) > unchecked_bytes:
                max_bytes = self._limits.get_max_payload_bytes(topic)
                if parts := self._split_message(message, min(max_bytes, self._split_bytes)):
                    queue.extendleft(reversed(parts))
                    continue
                if len(payload) > max_bytes:
                    if in_flight:  # `delivered_count` must advance in order.
                        queue.appendleft(message)
                        break
                    limit = self._limits.max_packet_bytes
                    self._drop_message(message, f"it is over the broker's limit of {limit:,} bytes a packet; raise it")
                    continue
            in_flight[channel.send(topic, payload, retain and supports_retain)] = message
        channel.flush()

    async def wait_for_capacity(self) -> None:
        """Wait until the backlog is below `MAX_PENDING_MESSAGES` and `MAX_PENDING_BYTES`."""
        await self._wait_until(lambda: not self.is_full)

    async def wait_until_drained(self) -> None:
        """Wait until every message queued so far is delivered."""
        target_count = self.accepted_count
        self.flush()
        await self._wait_until(lambda: self.delivered_count >= target_count)

    async def wait_for_denial(self) -> None:
        """Wait until `denial_reason` is set."""
        await self._wait_until(lambda: bool(self.denial_reason))

    def close(self) -> None:
        """Make `run` disconnect cleanly, so that the broker does not publish the last will."""
        self._closing.set()

    async def run(
        self, broker: Broker, *, retry_initial_connect: bool, client_id: str = "", will: Message | None = None
    ) -> None:
        """Connect to `broker` and deliver messages, across reconnections, until `close` is called."""

        async def handle_connection(connection: Connection) -> None:
            if connection.is_v5 or broker.is_unrestricted:
                await self._deliver_messages(connection, connection)
            else:
                channel = EchoChannel(connection, broker)
                await run_until_first_completed(self._deliver_messages(connection, channel), channel.run())

        await run_with_reconnect(
            broker,
            handle_connection,
            retry_initial_connect=retry_initial_connect,
            is_publisher=True,
            on_error=self._handle_connection_error,
            client_id=client_id,
            will=will,
        )

    async def _deliver_messages(self, connection: Connection, channel: Connection | EchoChannel) -> None:
        if self._limits.supports_retain and not connection.limits.supports_retain:
            log.warning(
                "the broker does not support retained messages, so a new subscriber gets no earlier belief or status;"
                " set `retain_available true` in Mosquitto"
            )
        channel.on_acknowledged = self._handle_acknowledgements
        self._channel, self._limits, self._is_paused = channel, connection.limits, False
        self._published_count_at_connect = self.published_count
        if not self._queue:
            self.denial_reason = None
        try:
            self._on_connect()
            self.flush()
            await connection.await_while_connected(
                run_until_first_completed(self._closing.wait(), self._retry_denied_messages())
            )
        finally:
            self._channel = channel.on_acknowledged = None
            unacknowledged_count = len(self._to_resend) + len(self._in_flight) if self._in_flight else 0
            self._queue.extendleft(reversed([*self._to_resend, *self._in_flight.values()]))
            self._to_resend.clear()
            self._in_flight.clear()
            self._diagnose_disconnection(unacknowledged_count)

    async def _retry_denied_messages(self) -> NoReturn:
        while True:
            await self._retry_requested.wait()
            await asyncio.sleep(RETRY_INTERVAL_SECONDS)
            self._retry_requested.clear()
            self._is_paused = False
            if self._denied_status:
                self.put(*self._denied_status)
            self.flush()

    def _handle_connection_error(self, error: BrokerError) -> None:
        if isinstance(error, BrokerRejectedError):
            self.denial_reason = f"the broker rejects the connection: {error}"

    def _diagnose_disconnection(self, unacknowledged_count: int) -> None:
        """Handle a broker that disconnects instead of rejecting one of the first `unacknowledged_count` messages."""
        previous_published_count, attempt_count = self._retry_state
        has_progress = previous_published_count != self.published_count
        attempt_count = attempt_count + 1 if unacknowledged_count and not has_progress else 0
        self._retry_state = self.published_count, attempt_count
        if attempt_count < 2:
            return
        index = max(range(unacknowledged_count), key=lambda index: len(self._queue[index][1]))
        topic, payload, _, _ = message = self._queue[index]
        is_oversized = len(payload) > max(self._max_accepted_bytes, _MIN_OVERSIZED_BYTES)
        if is_oversized and len(payload) <= self._split_bytes:
            self._split_bytes = len(payload) // 4
            self._retry_state = self.published_count, 1
        elif attempt_count >= MAX_ATTEMPTS and is_oversized:
            del self._queue[index]
            self._drop_message(message, "the broker disconnects on every attempt; raise its limit on packet size")
            self._retry_state = self.published_count, 0
        elif attempt_count >= MAX_ATTEMPTS:
            self.denied_count += 1
            self._set_denial_reason(
                "the broker disconnects on every attempt to publish to {};"
                " check its ACL, its limit on packet size, and that it allows QoS 1 and retained messages",
                topic,
            )

    def _handle_acknowledgements(self, acknowledgements: list[Acknowledgement]) -> None:
        was_denied = bool(self.denial_reason)
        for message_id, code in acknowledgements:
            message = self._in_flight.pop(message_id)
            if self._to_resend:
                self.denied_count += code in _DENIAL_FORMATS
                self._to_resend.append(message)
            elif code:
                self._handle_rejection(message, code)
            else:
                self.published_count += 1
                self.denial_reason = None
                if (size := len(message[1])) > self._max_accepted_bytes:
                    self._max_accepted_bytes = size
                self._pending_bytes -= size
                self.delivered_count += message[3] != "part"
        if self._to_resend and not self._in_flight:
            self._queue.extendleft(reversed(self._to_resend))
            self._to_resend.clear()
        if was_denied and not self.denial_reason:
            log.info("the broker accepts messages again")
            self._on_connect()
        if not self._queue and not self._to_resend:
            self.on_empty()
        if self._queue:
            self.flush()
        self._progress.set()

    def _handle_rejection(self, message: _QueuedMessage, code: int) -> None:
        topic, payload, _, role = message
        if code not in _DENIAL_FORMATS:
            if parts := self._split_message(message, len(payload) // 4):
                self._split_bytes = min(self._split_bytes, len(payload) // 2)
                self._to_resend += parts
            else:
                cause = "it is over the broker's size limit" if code == PACKET_TOO_LARGE else f"reason code {code:#x}"
                self._drop_message(message, f"{cause}; see the broker's log and limits")
            return
        self.denied_count += 1
        self._retry_requested.set()
        if role == "diagnostic" or (role == "status" and self.published_count > self._published_count_at_connect):
            self._log_once(_DENIAL_FORMATS[code].format(topic))
        else:
            self._set_denial_reason(_DENIAL_FORMATS[code], topic)
        if role in ("data", "part"):
            self._to_resend.append(message)
            self._is_paused = True
        else:
            self._denied_status = message if role == "status" else self._denied_status
            self._remove_message(message)

    def _split_message(self, message: _QueuedMessage, max_bytes: int) -> list[_QueuedMessage]:
        """Return the parts that replace `message`, or [] if it is within `max_bytes` or cannot be split."""
        topic, payload, retain, role = message
        if len(payload) <= max_bytes or not (parts := split_frame_payload(payload, max_bytes)):
            return []
        self._pending_bytes += sum(map(len, parts)) - len(payload)
        return [*((topic, part, retain, "part") for part in parts[:-1]), (topic, parts[-1], retain, role)]

    def _drop_message(self, message: _QueuedMessage, reason: str) -> None:
        topic, payload, _, role = message
        self.dropped_count += 1
        self._remove_message(message)
        self._log_once(f"a message was dropped: {reason}", topic=topic, size=len(payload))
        if role in ("data", "part"):
            self.on_drop(topic, f"this output of {len(payload):,} bytes was dropped: {reason}")

    def _remove_message(self, message: _QueuedMessage) -> None:
        self._pending_bytes -= len(message[1])
        self.delivered_count += message[3] != "part"
        self._progress.set()

    def _set_denial_reason(self, reason_format: str, topic: str) -> None:
        # The last level is a track's name, which /readyz must not disclose.
        reason = reason_format.format(topic.rpartition("/")[0] + "/#")
        if reason != self.denial_reason:
            log.error(reason, topic=topic)
        self.denial_reason = reason
        self._progress.set()

    def _log_once(self, reason: str, **details: object) -> None:
        if reason != self._last_logged_reason:
            self._last_logged_reason = reason
            log.error(reason, **details)

    async def _wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._progress.clear()
            await self._progress.wait()
