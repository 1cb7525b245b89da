"""The conditions under which an MQTT connection is closed as dead."""

import asyncio
import signal
import time

import pytest

from streamer import asyncio_helpers
from streamer.mqtt import connection as mqtt
from streamer.mqtt.broker_settings import resolve_broker


def test_only_the_brokers_own_silence_ends_a_connection(mosquitto, monkeypatch):
    monkeypatch.setattr(mqtt, "PING_SECONDS", 0.1)

    async def main():
        received = asyncio.Queue()
        async with mqtt.Connection(resolve_broker(mosquitto.url), v5=False, receive=received.put_nowait) as connection:
            await connection.update_subscriptions(["echo"])
            time.sleep(0.6)
            connection.pause_reading()
            await asyncio.sleep(0.6)
            connection.resume_reading()
            await asyncio.sleep(0.6)
            connection.send("echo", b"alive", False)
            assert await connection.await_while_connected(received.get()) == [("echo", b"alive", False)]
            mosquitto.process.send_signal(signal.SIGSTOP)
            with pytest.raises(mqtt.BrokerError, match="stopped answering"):
                await asyncio.wait_for(connection.wait_closed(), 10)

    asyncio_helpers.run(main())
    assert "k30" in mosquitto.log.read_text()


def test_packets_that_were_read_ahead_are_not_left_waiting(mosquitto, monkeypatch):
    monkeypatch.setattr(mqtt, "BURST_MESSAGES", 1)
    monkeypatch.setattr(mqtt, "PING_SECONDS", 60)
    sent = [("echo", bytes([k]) * size, False) for k, size in enumerate([1] * 20 + [200_000, 0, 1])]

    async def main():
        received, url = asyncio.Queue(), resolve_broker(mosquitto.url)
        async with (
            mqtt.Connection(url, v5=True, receive=received.put_nowait) as listener,
            mqtt.Connection(url, False) as sender,
        ):
            await listener.update_subscriptions(["echo"])
            listener.pause_reading()
            for message in sent:
                sender.send(*message)
            await asyncio.sleep(0.3)
            listener.resume_reading()
            assert [(await asyncio.wait_for(received.get(), 10))[0] for _ in sent] == sent

    asyncio_helpers.run(main())


def test_idle_connection_sends_pingreq_from_the_overridden_keepalive(monkeypatch):
    """Covers aiomqtt's `_client` and `_misc_loop`, and paho's `_send_pingreq`."""
    monkeypatch.setattr(mqtt, "PING_SECONDS", 0.05)

    async def main():
        packets = asyncio.Queue()

        async def accept_client(reader, writer):
            await reader.read(1024)
            writer.write(b"\x20\x02\x00\x00")  # CONNACK, MQTT 3.1.1 section 3.2
            packets.put_nowait(await reader.readexactly(2))
            writer.close()

        async with await asyncio.start_server(accept_client, "127.0.0.1", 0) as server:
            broker = resolve_broker(f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            async with mqtt.Connection(broker, v5=False):
                assert await asyncio.wait_for(packets.get(), 5) == b"\xc0\x00"  # PINGREQ, section 3.12

    asyncio_helpers.run(main())


def test_close_before_connack_fails_without_waiting_for_the_timeout():
    """Covers aiomqtt's `_connected`. A timeout would give another message."""

    async def close_client(reader, writer):
        await reader.read(1024)
        writer.close()

    async def main():
        async with await asyncio.start_server(close_client, "127.0.0.1", 0) as server:
            broker = resolve_broker(f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            with pytest.raises(mqtt.BrokerError, match="closed the connection without an answer"):
                await mqtt.Connection(broker, v5=False).__aenter__()

    asyncio_helpers.run(main())


def test_paho_reads_through_the_read_ahead_buffer(mosquitto, monkeypatch):
    """Covers paho's `_sock_recv`."""
    parts, recv = [], mqtt._ReadAhead.recv
    monkeypatch.setattr(mqtt._ReadAhead, "recv", lambda self, size: parts.append(recv(self, size)) or parts[-1])

    async def main():
        batches = asyncio.Queue()
        async with mqtt.Connection(resolve_broker(mosquitto.url), v5=False, receive=batches.put_nowait) as connection:
            await connection.update_subscriptions(["echo"])
            connection.send("echo", b"buffered payload", False)
            await asyncio.wait_for(batches.get(), 10)

    asyncio_helpers.run(main())
    assert b"buffered payload" in b"".join(parts)
