"""Limits a publisher to the service's throughput, using belief messages as acknowledgements.

A broker acknowledges faster than a service reads, and Mosquitto silently drops messages once 1,000 are queued.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable

from streamer.asyncio_helpers import wait_for_event
from streamer.engine.events import Frame
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.connection import Message
from streamer.mqtt.reconnect import consume_messages
from streamer.protocol.payloads import InputEvent, get_frame_topic_level
from streamer.protocol.topics import Topics

MAX_IN_FLIGHT_MESSAGES = 800
RESPONSE_TIMEOUT_SECONDS = 3.0
"""After this long without a belief, the in-flight count is reset: duplicate and rejected readings produce none."""


class Throttle:
    def __init__(self, broker: Broker, topics: Topics) -> None:
        self._broker, self._topics = broker, topics
        self._expected_topics: set[tuple[str | None, str | None]] = set()
        self._in_flight_count = 0
        self._progress = asyncio.Event()
        self._has_response = False
        self.timed_out = False
        """Whether throttling was disabled because no service ever responded."""

    async def throttle_events(self, events: Iterable[InputEvent]) -> AsyncIterator[InputEvent]:
        """Yield `events`, and wait whenever MAX_IN_FLIGHT_MESSAGES of them have not yet produced a belief."""
        filters = [self._topics.build_filter(kind) for kind in ("belief", "belief-frame")]
        listener = asyncio.create_task(
            consume_messages(self._broker, filters, self._handle_messages, self._progress.set)
        )
        try:
            await self._wait_for_progress()
            for event in events:
                while self._in_flight_count >= MAX_IN_FLIGHT_MESSAGES and not self.timed_out:
                    if not await self._wait_for_progress():
                        self._in_flight_count, self.timed_out = 0, not self._has_response
                if isinstance(event, Frame):
                    self._expected_topics.add(("belief-frame", get_frame_topic_level(event)))
                else:
                    self._expected_topics.add(("belief", str(event.track)))
                self._in_flight_count += 1
                yield event
        finally:
            listener.cancel()
            await asyncio.gather(listener, return_exceptions=True)  # An ACL may deny the subscription.

    async def _wait_for_progress(self) -> bool:
        self._progress.clear()
        return await wait_for_event(self._progress, RESPONSE_TIMEOUT_SECONDS)

    def _handle_messages(self, messages: list[Message]) -> None:
        if count := sum(
            not retained and self._topics.parse_topic(topic) in self._expected_topics for topic, _, retained in messages
        ):
            self._in_flight_count, self._has_response = max(self._in_flight_count - count, 0), True
            self._progress.set()
