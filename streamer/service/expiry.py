"""Generates the ticks that expire inactive tracks and close incidents, and decides when a tick is safe."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from functools import partial

from streamer.service.decoder import INCIDENT_TICK
from streamer.service.inbound_queue import InboundQueue
from streamer.service.subscriber import Subscriber
from streamer.storage.journal import JournalError

POLL_INTERVAL_SECONDS = 0.5
MIN_IDLE_SECONDS = 2.0
MAX_POLL_GAP_SECONDS = 5.0
INCIDENT_GATE_SECONDS = 10.0
"""The time after an interruption in which an incident's track or a sensor can show that it is still live."""
INCIDENT_TICK_INTERVAL_SECONDS = 1.0


class ExpiryGate:
    """Suppresses ticks while the service is not receiving, or while a backlog may still arrive.

    After an interruption, ticks are suppressed for one expiry period, in which every live track sends a reading. After
    startup, `MIN_IDLE_SECONDS` without messages is sufficient, because the broker already has the backlog.
    """

    def __init__(self) -> None:
        self._listening_start_time: float | None = None
        self._last_poll_time = self._idle_seconds = 0.0
        self._received_count = self._connection_count = self._interruption_count = 0
        self._is_caught_up = False

    def allows_tick(
        self,
        now: float,
        expire_seconds: float,
        *,
        listening: bool,
        received: int,
        connections: int,
        waiting: bool = False,
    ) -> bool:
        """Update the state, and return whether a tick is allowed at monotonic time `now`. Call it at least every
        second.

        `received` and `connections` are cumulative counts. `waiting` is whether the inbound queue has messages.
        """
        elapsed_seconds = now - self._last_poll_time
        is_interrupted = (
            not listening or elapsed_seconds > MAX_POLL_GAP_SECONDS or connections != self._connection_count
        )
        if is_interrupted and self._listening_start_time is not None:
            self._listening_start_time, self._is_caught_up = None, False
            self._interruption_count += 1
        self._last_poll_time, self._connection_count = now, connections
        if not listening:
            return False
        # Time spent on a long batch is not idle time, so one call adds at most one second.
        is_idle = self._listening_start_time is not None and received == self._received_count and not waiting
        self._idle_seconds = self._idle_seconds + min(elapsed_seconds, 1) if is_idle else 0
        self._received_count = received
        if self._listening_start_time is None:
            self._listening_start_time = now
        self._is_caught_up |= now - self._listening_start_time >= expire_seconds or (
            not self._interruption_count and self._idle_seconds >= MIN_IDLE_SECONDS
        )
        return self._is_caught_up


class ExpiryTicker:
    """Appends ticks to the journal, so that every replay of it expires a track at the same position.

    While `needs_incident_ticks`, an `INCIDENT_TICK` stands in for the ticks that are suppressed.
    """

    def __init__(
        self,
        inbox: InboundQueue,
        subscriber: Subscriber,
        *,
        get_expire_seconds: Callable[[], float],
        is_ready: Callable[[], bool] = lambda: True,
        has_tracks: Callable[[], bool] = lambda: True,
        needs_incident_ticks: Callable[[], bool] = lambda: False,
        min_interval_seconds: float = 0.0,
    ) -> None:
        self._inbox, self._subscriber, self._min_interval_seconds = inbox, subscriber, min_interval_seconds
        self._get_expire_seconds, self._is_ready, self._has_tracks = get_expire_seconds, is_ready, has_tracks
        self._needs_incident_ticks = needs_incident_ticks

    async def run(self) -> None:
        """Poll the `ExpiryGate`, and append a tick whenever it allows one, until cancelled."""
        gate, inbox, subscriber, next_tick_time = ExpiryGate(), self._inbox, self._subscriber, 0.0
        incident_gate, next_incident_tick_time = ExpiryGate(), 0.0
        while True:
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            now = time.monotonic()
            allows_tick = partial(
                ExpiryGate.allows_tick,
                # While the inbox is full, readings stay in the broker, so a silent track may still be live.
                listening=subscriber.is_subscribed and self._is_ready() and inbox.load < 1,
                received=subscriber.received_count,
                connections=subscriber.connection_count,
                waiting=inbox.depth > 0,
            )
            can_expire = allows_tick(gate, now, self._get_expire_seconds())
            can_close = allows_tick(incident_gate, now, INCIDENT_GATE_SECONDS)
            if can_expire and now >= next_tick_time and self._has_tracks():
                next_tick_time, messages = now + self._min_interval_seconds, []
            elif can_close and now >= next_incident_tick_time and self._needs_incident_ticks():
                messages = [] if can_expire and not self._has_tracks() else [INCIDENT_TICK]
            else:
                continue
            next_incident_tick_time = now + INCIDENT_TICK_INTERVAL_SECONDS
            with contextlib.suppress(JournalError):
                inbox.put(messages)
