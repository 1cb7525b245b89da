"""The outbox against brokers that deny, limit or discard messages."""

import asyncio
import contextlib
from dataclasses import replace

import pytest

from streamer import InputError, Reading, asyncio_helpers
from streamer.engine.events import Frame
from streamer.mqtt import echo_channel
from streamer.mqtt import outbox as outbox_module
from streamer.mqtt.broker_settings import BrokerSettings
from streamer.mqtt.connection import Message
from streamer.mqtt.outbox import Outbox
from streamer.protocol.payloads import create_encoder
from streamer.tools.event_publisher import publish_events
from support.brokers import Amqtt, Client, Mosquitto, wait_until

each_protocol = pytest.mark.parametrize("protocol", ["auto", "3.1.1"])


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    monkeypatch.setattr(outbox_module, "RETRY_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(echo_channel, "CHECKED_ECHO_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr("streamer.mqtt.backoff.MAX_DELAY_SECONDS", 0.02)


@contextlib.asynccontextmanager
async def run_outbox(outbox, broker, protocol):
    """The `protocol` "unchecked" is 3.1.1 without the checks, like a broker that states no limits."""
    version = protocol.replace("unchecked", "3.1.1")
    address = BrokerSettings(broker=broker.url, protocol=version, username="service").resolve()
    address = replace(address, is_unrestricted=protocol == "unchecked")
    task = asyncio.create_task(outbox.run(address, retry_initial_connect=True, will=Message("s/status/w", b"x", True)))
    try:
        async with asyncio.timeout(30):
            yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


def deliver_messages(outbox, broker, protocol):
    async def main():
        async with run_outbox(outbox, broker, protocol):
            await outbox.wait_until_drained()

    asyncio_helpers.run(main())


def write_acl(directory, *rules):
    lines = ["topic readwrite #", "user service", *(f"topic {rule}" for rule in rules)]
    (directory / "acl").write_text("\n".join(lines) + "\n")
    return f"acl_file {directory / 'acl'}"


def create_frame(row_count):
    rows = range(row_count)
    return {"track": [f"t{row}" for row in rows], "beliefs": {"p": [row / 7 for row in rows]}, "model": "m"} | {
        "id": f"abc-1-rows-0-{row_count}"
    }


@each_protocol
def test_messages_denied_after_a_reload_arrive_in_order_once_allowed(tmp_path, protocol):
    async def main():
        outbox = Outbox()
        async with run_outbox(outbox, broker, protocol):
            for number in range(60):
                if number == 20:
                    await outbox.wait_until_drained()
                    write_acl(tmp_path, "readwrite s/event/#")
                    broker.reload()
                outbox.put(f"s/belief/{number % 3}", b"%d" % number, True)
                outbox.put("s/event/a", b"%d" % number)
            outbox.flush()
            await outbox.wait_for_denial()
            assert outbox.unready_reason == "the broker denies publishing to s/belief/#; allow it in the broker's ACL"
            assert outbox.delivered_count == 40 and outbox.denied_count > 0
            write_acl(tmp_path, "readwrite s/#")
            broker.reload()
            await outbox.wait_until_drained()
            assert (outbox.unready_reason, outbox.dropped_count) == (None, 0)

    with (
        Mosquitto(tmp_path / "broker", write_acl(tmp_path, "readwrite s/#")) as broker,
        Client(broker, "s/#") as client,
    ):
        asyncio_helpers.run(main())
        for kind in ("belief", "event"):
            wait_until(lambda kind=kind: client.get_messages(f"s/{kind}")[-1] == "59")
            assert list(dict.fromkeys(client.get_messages(f"s/{kind}"))) == [str(number) for number in range(60)]


@each_protocol
def test_a_write_only_acl_without_status_and_diagnostics_blocks_no_data(tmp_path, protocol):
    outbox = Outbox(on_connect=lambda: outbox.put("s/status/w", b"online", True, "status"))
    for number in range(30):
        outbox.put("s/belief/a", b"%d" % number)
        if number == 10:
            outbox.put("s/rejected", b"reason", role="diagnostic")
    with (
        Mosquitto(tmp_path / "broker", write_acl(tmp_path, "write s/belief/#")) as broker,
        Client(broker, "#") as client,
    ):
        deliver_messages(outbox, broker, protocol)
        wait_until(lambda: set(client.get_messages("")) == {str(number) for number in range(30)})
    assert outbox.denied_count > 0 and outbox.unready_reason == "not connected to the broker"


@pytest.mark.slow
def test_a_silent_denial_by_amqtt_is_detected(tmp_path, monkeypatch):
    monkeypatch.setattr(echo_channel, "ECHO_TIMEOUT_SECONDS", 0.5)
    broker = Amqtt(tmp_path)
    broker.acl = {"publish_acl": {"service": ["s/event/#"]}, "acl": {"service": ["s/#"]}}

    async def main():
        outbox = Outbox()
        outbox.put("s/belief/a", b"1", True)
        async with run_outbox(outbox, broker, "auto"):
            await outbox.wait_for_denial()
            assert len(outbox) == 1
            broker.kill()
            broker.acl = None
            broker.start()
            await outbox.wait_until_drained()

    with broker:
        asyncio_helpers.run(main())
        with Client(broker, "other") as client:
            client.publish("other", "only this")
            assert client.wait_for_messages("") == ["only this"]
        with Client(broker, "s/belief/#") as client:
            assert client.wait_for_messages("s/belief/")[0] == "1"


@pytest.mark.parametrize(
    ("protocol", "setting", "encoding"),
    [
        ("auto", "max_packet_size", "json"),
        ("3.1.1", "max_packet_size", "msgpack"),
        ("unchecked", "max_packet_size", "msgpack"),
        ("auto", "message_size_limit", "msgpack"),
        ("3.1.1", "message_size_limit", "json"),
    ],
)
def test_a_frame_queued_before_connecting_is_split_and_an_oversized_message_is_reported(
    tmp_path, protocol, setting, encoding
):
    outbox, frame, dropped_topics = Outbox(), create_frame(2000), []
    outbox.on_drop = lambda topic, reason: dropped_topics.append(topic)
    outbox.put("s/belief-frame/r", create_encoder(encoding)(frame))
    outbox.put("s/belief/large", b"x" * 20_000)
    outbox.put("s/belief/small", b"x")
    with Mosquitto(tmp_path, f"{setting} 5000") as broker, Client(broker, "s/#") as client:
        deliver_messages(outbox, broker, protocol)
        client.wait_for_messages("s/belief/small")
    parts = list({part["id"]: part for part in client.get_messages("s/belief-frame/")}.values())
    assert [track for part in parts for track in part["track"]] == frame["track"]
    assert [value for part in parts for value in part["beliefs"]["p"]] == frame["beliefs"]["p"]
    assert {part["model"] for part in parts} == {"m"}
    assert (dropped_topics, outbox.dropped_count, outbox.delivered_count) == (["s/belief/large"], 1, 3)


@each_protocol
def test_a_broker_without_retained_messages_works(tmp_path, protocol):
    outbox = Outbox()
    outbox.put("s/belief/a", b"1", True)
    with Mosquitto(tmp_path, "retain_available false") as broker, Client(broker, "s/belief/#") as client:
        deliver_messages(outbox, broker, protocol)
        assert client.wait_for_messages("") == ["1"]


@each_protocol
def test_a_broker_limited_to_qos_0_is_named(tmp_path, protocol):
    with Mosquitto(tmp_path, "max_qos 0") as broker:
        address = BrokerSettings(broker=broker.url, protocol=protocol).resolve()
        with pytest.raises(InputError, match="limited to QoS 0"):
            asyncio_helpers.run(publish_events([Reading("a", 1, {})], address))
        with pytest.raises(InputError, match="limited to QoS 0"):
            asyncio_helpers.run(Outbox().run(address, retry_initial_connect=True, will=Message("w", b"x", True)))


@each_protocol
def test_payloads_at_each_boundary_of_the_length_field_arrive_unchanged(mosquitto, protocol):
    """Covers paho's `_mid_generate`, `_packet_queue`, `_handle_pubackcomp` and `_in_packet`."""
    outbox = Outbox()
    expected = [("s/é", "x" * size) for size in (0, *range(115, 125), *range(16_370, 16_380), 2**21)]
    for topic, payload in expected:
        outbox.put(topic, payload.encode())
    with Client(mosquitto, "s/é") as client:
        deliver_messages(outbox, mosquitto, protocol)
        client.wait_for_messages("", len(expected))
    assert client.messages == expected


def test_a_published_input_frame_is_split_too(tmp_path):
    tracks = [f"t{row}" for row in range(1000)]
    with Mosquitto(tmp_path, "max_packet_size 2000") as broker, Client(broker, "streamer/#") as client:
        asyncio_helpers.run(publish_events([Frame(tracks, 5.0, {"range": [1.0] * 1000})], broker.url))
        wait_until(lambda: [track for part in client.get_messages("") for track in part["track"]] == tracks)
        assert {part["t"] for part in client.get_messages("")} == {5.0}
