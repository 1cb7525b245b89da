"""Publishes events to the sensor topics at QoS 1, in order, across reconnections."""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from numbers import Real

from streamer.asyncio_helpers import run_until_first_completed
from streamer.errors import BrokerError, InputError
from streamer.mqtt.broker_settings import Broker, resolve_broker
from streamer.mqtt.outbox import Outbox
from streamer.protocol.payloads import Encoding, InputEvent, create_encoder, to_message
from streamer.protocol.topics import DEFAULT_PREFIX, Topics

MAX_CLOCK_GAP_SECONDS = 600
"""An event time further than this from every known clock starts a new clock, and causes no delay."""
_MAX_BATCH_SIZE = 64


class Pacer:
    """Schedules events at `speed` times real time. Track clocks have arbitrary origins, so it models several."""

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._clocks: deque[list[float]] = deque(maxlen=64)
        """For each clock, [latest event time, wall-clock time at which that event was due]."""

    def compute_delay(self, t: float, now: float) -> float:
        """Return the seconds from `now` until the event at time `t` is due; negative if it is overdue."""
        for clock in self._clocks:
            latest_t, latest_due_time = clock
            if abs(elapsed := t - latest_t) <= MAX_CLOCK_GAP_SECONDS:
                due_time = latest_due_time + elapsed / self._speed
                if elapsed > 0:
                    clock[:] = t, due_time
                return due_time - now
        self._clocks.appendleft([t, now])
        return 0


async def publish_events(
    events: Iterable[InputEvent] | AsyncIterable[InputEvent],
    broker: str | Broker,
    *,
    prefix: str = DEFAULT_PREFIX,
    speed: float | None = None,
    encoding: Encoding = "msgpack",
    retry_initial_connect: bool = False,
    units: Mapping[str, str] | None = None,
) -> int:
    """Publish events, and return their number once the broker has acknowledged them all.

    With `speed`, event time passes that many times faster than the wall clock; None or 0 is as fast as possible.
    Raise BrokerError if the first connection fails or the broker denies a message, unless `retry_initial_connect`.
    A message states the `units` of those of its values that have one there.
    """
    if speed is not None and not speed >= 0:
        raise InputError(f"speed {speed}: give a factor above 0, or 0 for no pacing")
    topics, encode = Topics(prefix), create_encoder(encoding)
    loop = asyncio.get_running_loop()
    connected = asyncio.Event()
    outbox = Outbox(on_connect=connected.set)

    async def enqueue_events() -> None:
        await connected.wait()
        pacer = Pacer(speed) if speed else None
        batch_start = -1  # `outbox.accepted` when the pending flush was scheduled, or -1 if none is pending.

        def flush() -> None:
            nonlocal batch_start
            batch_start = -1
            outbox.flush()

        try:
            async for event in events if isinstance(events, AsyncIterable) else _to_async_iterator(events):
                if (
                    pacer
                    and (t := _get_event_time(event)) is not None
                    and (delay := pacer.compute_delay(t, loop.time())) > 0
                ):
                    await asyncio.sleep(delay)
                topic, payload = to_message(event, topics)
                if units and (stated := {name: units[name] for name in payload.get("values", ()) if name in units}):
                    payload["units"] = stated
                outbox.put(topic, encode(payload))
                if batch_start < 0:
                    batch_start = outbox.accepted_count
                    loop.call_soon(flush)
                if outbox.is_full or outbox.accepted_count - batch_start >= _MAX_BATCH_SIZE:
                    await asyncio.sleep(0)
                    await outbox.wait_for_capacity()
        except InputError:
            await outbox.wait_until_drained()
            raise
        await outbox.wait_until_drained()
        outbox.close()
        await loop.create_future()

    async def fail_on_denial() -> None:
        await (loop.create_future() if retry_initial_connect else outbox.wait_for_denial())
        raise BrokerError(outbox.denial_reason)

    await run_until_first_completed(
        outbox.run(resolve_broker(broker), retry_initial_connect=retry_initial_connect),
        enqueue_events(),
        fail_on_denial(),
    )
    if outbox.dropped_count:
        raise BrokerError(
            f"the broker rejected {outbox.dropped_count:,} of {outbox.accepted_count:,} messages; raise its size limit"
        )
    return outbox.accepted_count


async def _to_async_iterator(events: Iterable[InputEvent]) -> AsyncIterator[InputEvent]:
    for event in events:
        yield event


def _get_event_time(event: InputEvent) -> float | None:
    """Return the event's time, or that of a frame's last row. Return None if it is not a finite number."""
    t: object = event.t
    if hasattr(t, "__len__") and len(t):
        t = t[-1]  # type: ignore[index]
    return float(t) if isinstance(t, Real) and math.isfinite(t) else None
