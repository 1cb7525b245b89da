"""Compare the bulk PUBLISH parser with what paho sent through Mosquitto, and with the byte layout in the standard."""

import asyncio
import random

import paho.mqtt.client as paho
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamer import asyncio_helpers
from streamer.mqtt.broker_settings import BrokerSettings
from streamer.mqtt.burst_packets import parse_publish_packets
from streamer.mqtt.connection import Connection
from support.brokers import Mosquitto

PUBLISH_PACKET = b"\x33\x0a\x00\x03a/b\x00\x0a\x00hi"
"""MQTT 5, QoS 1, retained, topic a/b, packet identifier 10, no properties."""


def test_only_complete_publish_packets_are_parsed():
    data = PUBLISH_PACKET * 2 + b"\xd0\x00" + PUBLISH_PACKET
    for size in range(len(data) + 1):
        count = min(size // len(PUBLISH_PACKET), 2)
        expected = [("a/b", b"hi", 1, 1, 10)] * count, count * len(PUBLISH_PACKET)
        assert parse_publish_packets(data[:size], 0, has_properties=True, max_count=9) == expected


@pytest.mark.parametrize("is_v5", [False, True])
def test_a_burst_of_mixed_sizes_qos_levels_and_properties_arrives_unchanged(tmp_path, is_v5):
    """Covers paho's `_packet_queue`: under 3.1.1, the broker sends the 21st message only after a PUBACK."""
    rng = random.Random(1)
    sizes = [0, 1, 2, 110, 120, 130, 16_360, 16_384, 70_000]
    expected = [(f"t/é{index}", rng.randbytes(rng.choice(sizes)), False) for index in range(300)]

    async def receive_burst(broker):
        received = []
        async with Connection(BrokerSettings(broker=broker.url).resolve(), is_v5, receive=received.extend) as client:
            await client.update_subscriptions(["t/#"])
            sender = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
            sender.connect("127.0.0.1", broker.port)
            sender.loop_start()
            for topic, payload, _ in expected:
                properties = Properties(PacketTypes.PUBLISH)
                if size := rng.choice([0, 5, 200]):
                    properties.UserProperty = "key", "v" * size
                sender.publish(topic, payload, rng.choice([0, 1]), properties=properties)
            async with asyncio.timeout(30):
                while len(received) < len(expected):
                    await asyncio.sleep(0.01)
            sender.disconnect()
            sender.loop_stop()
        return received

    with Mosquitto(tmp_path, "set_tcp_nodelay true", stock=True) as broker:
        assert sorted(asyncio_helpers.run(receive_burst(broker))) == sorted(expected)
