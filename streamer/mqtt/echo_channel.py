"""Detects rejected messages under MQTT 3.1.1, in which a broker acknowledges a message that it then discards.

Messages are sent in bursts. The client subscribes to a sample of each burst, and reports the burst as delivered when
the broker has sent the sample back. A topic's parent, such as `streamer/belief`, is the unit of permission.

On a broker without MQTT 5, only the first message under each parent is checked, once per connection. amqtt, which has
a static ACL, sends each new client the retained messages of all filters that any session has subscribed to.
"""

import asyncio
import contextlib
import secrets
from collections import deque
from collections.abc import Callable
from itertools import count
from typing import NoReturn

import structlog

from streamer.asyncio_helpers import wait_for_event
from streamer.errors import BrokerError
from streamer.mqtt.broker_limits import NOT_AUTHORIZED, SUCCESS, Acknowledgement
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.connection import Connection, Message, SubscriptionDeniedError
from streamer.mqtt.reconnect import fetch_broker_limits

ECHO_TIMEOUT_SECONDS = 5.0
CHECKED_ECHO_TIMEOUT_SECONDS = 0.5
"""The timeout if the broker supports MQTT 5, so that a missing echo can be checked."""
_TIMEOUT_STEPS = 10
"""A timeout is divided into steps, so that one long block of the event loop cannot exhaust it."""

log = structlog.get_logger()


class EchoListener:
    """Waits for the broker to send given messages back on `connection`."""

    def __init__(self, connection: Connection) -> None:
        self._missing_echoes: set[tuple[str, bytes]] = set()
        self._has_all_echoes = asyncio.Event()
        connection.skip_retained, connection.receive = True, self.handle_messages

    def expect_echoes(self, messages: list[Message]) -> None:
        """Replace the expected messages with `messages`. Call this before they are sent."""
        self._missing_echoes = {(topic, payload) for topic, payload, _ in messages}
        self._has_all_echoes.clear()

    def handle_messages(self, messages: list[Message]) -> None:
        self._missing_echoes.difference_update((topic, payload) for topic, payload, _ in messages)
        if not self._missing_echoes:
            self._has_all_echoes.set()

    async def wait_for_echoes(self, timeout: float) -> bool:
        """Return whether every expected message arrives within `timeout` seconds."""
        for _ in range(_TIMEOUT_STEPS):
            if self._missing_echoes:
                await wait_for_event(self._has_all_echoes, timeout / _TIMEOUT_STEPS)
        return not self._missing_echoes


class EchoChannel:
    """Has the sending interface of `Connection`, and acknowledges messages with reason codes as MQTT 5 does."""

    def __init__(self, connection: Connection, broker: Broker) -> None:
        self.max_in_flight = connection.max_in_flight
        self.on_acknowledged: Callable[[list[Acknowledgement]], None] | None = None
        self._connection, self._broker, self._listener = connection, broker, EchoListener(connection)
        self._listener_id = f"streamer-{secrets.token_hex(6)}"
        self._queue: deque[tuple[int, Message]] = deque()
        self._message_ids = count()
        self._has_messages = asyncio.Event()
        self._subscribed_topics: set[str] = set()
        self._is_checked: dict[str, bool] = {}
        """For each parent topic with a delivered message, whether further messages are checked."""

    def send(self, topic: str, payload: bytes, retain: bool) -> int:
        """Queue a message, and return its id."""
        self._queue.append((message_id := next(self._message_ids), Message(topic, payload, retain)))
        return message_id

    def flush(self) -> None:
        if self._queue:
            self._has_messages.set()

    async def run(self) -> NoReturn:
        """Send the queued messages until cancelled."""
        while True:
            await self._has_messages.wait()
            self._has_messages.clear()
            while self._queue:
                burst = []
                while self._queue and _get_parent(self._queue[0][1]) in self._is_checked:
                    burst.append(self._queue.popleft())
                if len(burst) > 1 and await self._send_burst([message for _, message in burst]):
                    self._acknowledge([(message_id, SUCCESS) for message_id, _ in burst])
                else:
                    await self._send_individually(burst or [self._queue.popleft()])

    def _acknowledge(self, acknowledgements: list[Acknowledgement]) -> None:
        if self.on_acknowledged:
            self.on_acknowledged(acknowledgements)

    async def _send_individually(self, burst: list[tuple[int, Message]]) -> None:
        denied_parents = set()
        acknowledgements = []
        for message_id, message in burst:
            code = NOT_AUTHORIZED if _get_parent(message) in denied_parents else await self._send_message(message)
            if code == NOT_AUTHORIZED:
                denied_parents.add(_get_parent(message))
            acknowledgements.append((message_id, code))
        while self._queue and _get_parent(self._queue[0][1]) in denied_parents:
            acknowledgements.append((self._queue.popleft()[0], NOT_AUTHORIZED))
        self._acknowledge(acknowledgements)

    async def _send_message(self, message: Message) -> int:
        """Send `message`, and return its reason code."""
        parent, supports_v5 = _get_parent(message), self._connection.broker_supports_v5
        is_first_check = not supports_v5 and parent not in self._is_checked
        if await (self._send_with_temporary_listener(message) if is_first_check else self._send_burst([message])):
            self._is_checked.setdefault(parent, supports_v5)
            return SUCCESS
        if not supports_v5:
            if await fetch_broker_limits(self._broker) is None:
                return NOT_AUTHORIZED
            raise BrokerError("its answer to MQTT 5 had timed out; connecting again")
        # Mosquitto grants every subscription, so the echo is also missing if the ACL denies only reading.
        async with Connection(self._broker, v5=True) as connection:
            [code] = await connection.publish_messages([message])
        if code == SUCCESS and not await self._listener.wait_for_echoes(CHECKED_ECHO_TIMEOUT_SECONDS):
            self._mark_unreadable(message)
        return code

    async def _send_with_temporary_listener(self, message: Message) -> bool:
        """Send `message`. Return False if a subscriber on another connection does not receive it."""
        is_delivered = True
        async with contextlib.AsyncExitStack() as cleanup:
            cleanup.push_async_callback(self._delete_listener_session)
            try:
                connection = await cleanup.enter_async_context(
                    Connection(self._broker, False, client_id=self._listener_id)
                )
                listener = EchoListener(connection)
                await connection.update_subscriptions([message.topic])
            except BrokerError:
                self._mark_unreadable(message)
                await self._connection.publish_messages([message])
            else:
                listener.expect_echoes([message])
                await self._connection.publish_messages([message])
                is_delivered = await listener.wait_for_echoes(ECHO_TIMEOUT_SECONDS)
        return is_delivered

    async def _delete_listener_session(self) -> None:
        """amqtt deletes a session's filters only when its client id connects again."""
        with contextlib.suppress(BrokerError):
            async with Connection(self._broker, False, client_id=self._listener_id):
                pass

    async def _send_burst(self, messages: list[Message]) -> bool:
        """Send `messages`. Return whether the broker echoes the largest, and the last under each parent topic."""
        checked = [message for message in messages if self._is_checked.get(_get_parent(message), True)]
        samples = list({_get_parent(message): message for message in checked}.values())
        if checked:
            samples.append(max(checked, key=lambda message: len(message.payload)))
        previous_topics, topics = self._subscribed_topics, {message.topic for message in samples}
        self._subscribed_topics = topics
        try:
            await self._connection.update_subscriptions([*topics - previous_topics], [*previous_topics - topics])
        except SubscriptionDeniedError as error:
            self._subscribed_topics = topics - set(error.filters)
            for message in samples:
                if message.topic in error.filters:
                    self._mark_unreadable(message)
        self._listener.expect_echoes([message for message in samples if message.topic in self._subscribed_topics])
        await self._connection.publish_messages(messages)
        return await self._listener.wait_for_echoes(CHECKED_ECHO_TIMEOUT_SECONDS)

    def _mark_unreadable(self, message: Message) -> None:
        if self._is_checked.get(_get_parent(message), True):
            log.warning(
                "under MQTT 3.1.1, a denied message is detected only on a topic that this client may read;"
                " allow reading it in the broker's ACL, or use MQTT 5",
                topic=message.topic,
            )
        self._is_checked[_get_parent(message)] = False


def _get_parent(message: Message) -> str:
    return message.topic.rpartition("/")[0]
