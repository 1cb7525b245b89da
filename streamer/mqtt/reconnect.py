"""Reconnects to the MQTT broker with exponential backoff."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

import structlog

from streamer.errors import BrokerError
from streamer.mqtt.backoff import MAX_DELAY_SECONDS, Backoff
from streamer.mqtt.broker_limits import BrokerLimits
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.connection import (
    BrokerRejectedError,
    Connection,
    MessageHandler,
    SubscriptionDeniedError,
    UnsupportedProtocolError,
)

log = structlog.get_logger()


async def fetch_broker_limits(broker: Broker, client_id: str = "") -> BrokerLimits | None:
    """Return the limits that `broker` states under MQTT 5, or None if an MQTT 5 connection fails."""
    try:
        async with Connection(replace(broker, protocol="auto"), v5=True, client_id=client_id) as connection:
            return connection.limits
    except BrokerError:
        return None


async def run_with_reconnect(
    broker: Broker,
    handle_connection: Callable[[Connection], Awaitable[None]],
    *,
    retry_initial_connect: bool,
    is_publisher: bool = False,
    on_error: Callable[[BrokerError], None] = lambda error: None,
    **options: Any,
) -> None:
    """Call `handle_connection` with each new connection until it returns. `options` are passed to `Connection`.

    Before the first successful connection, a rejected connection raises BrokerError. So does any other failure, unless
    `retry_initial_connect` is set. `on_error` is called with each failure that is retried. With `is_publisher`, the
    connection has the broker's limits, and a broker without QoS 1 counts as a rejection.
    """
    use_v5 = prefer_v5 = broker.protocol != "3.1.1"
    client_id = options.get("client_id", "")
    clock = asyncio.get_running_loop().time
    backoff, last_error_message, has_connected = Backoff(), "", False
    while True:
        connect_time = None
        try:
            limits = None
            # These connections need the limits before CONNECT, or do not get them in CONNACK.
            if use_v5 and options.get("will"):
                async with Connection(broker, v5=True, client_id=client_id) as connection:
                    limits = connection.limits
            elif is_publisher and not prefer_v5 and not broker.is_unrestricted:
                limits = await fetch_broker_limits(broker, client_id)
            _require_qos_1(limits)
            async with Connection(broker, use_v5, limits=limits, **options) as connection:
                if is_publisher:
                    _require_qos_1(connection.limits)
                connect_time = clock()
                return await handle_connection(connection)
        except BrokerError as error:
            if isinstance(error, UnsupportedProtocolError) and broker.protocol == "auto":
                use_v5 = False
                continue
            is_rejected = isinstance(error, BrokerRejectedError)
            if isinstance(error, SubscriptionDeniedError) and retry_initial_connect:
                is_rejected = False
            has_connected |= connect_time is not None and not is_rejected
            if not has_connected and (is_rejected or not retry_initial_connect):
                raise BrokerError(f"broker {broker}: {error}") from None
            on_error(error)
            if connect_time is not None and clock() - connect_time > MAX_DELAY_SECONDS:
                backoff.reset()
                last_error_message = ""
            if str(error) != last_error_message:
                last_error_message = str(error)
                log.warning("broker unavailable; trying again", broker=str(broker), reason=last_error_message)
        use_v5 = prefer_v5
        await backoff.wait_before_retry()


def _require_qos_1(limits: BrokerLimits | None) -> None:
    if limits and limits.max_qos == 0:
        raise BrokerRejectedError(
            "it is limited to QoS 0, at which messages are lost without notice; allow QoS 1 (`max_qos 1` in Mosquitto)"
        )


async def consume_messages(
    broker: Broker, filters: Sequence[str], receive: MessageHandler, on_subscribed: Callable[[], None] = lambda: None
) -> None:
    """Subscribe to `filters` and pass each batch of messages to `receive`, across reconnections, until cancelled."""

    async def handle_connection(connection: Connection) -> None:
        await connection.update_subscriptions(filters)
        on_subscribed()
        await connection.wait_closed()

    await run_with_reconnect(broker, handle_connection, retry_initial_connect=False, receive=receive)
