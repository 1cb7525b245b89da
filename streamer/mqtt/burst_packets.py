"""Parses consecutive PUBLISH packets and encodes their PUBACK packets in bulk (MQTT 3.1.1 and 5, sections 3.3 and 3.4).

paho needs more CPU time to receive and acknowledge a message than Mosquitto needs to accept one, so a burst would
overflow the broker's queue. Every packet that this module does not parse is left to paho.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

PUBACK = 0x40
_PUBLISH, _TYPE_AND_QOS_2_MASK, _QOS_1_FLAG, _RETAIN_FLAG = 0x30, 0xF4, 0x02, 0x01
_PUBACK_PACKET = struct.Struct("!BBH")


class PublishPacket(NamedTuple):
    """The fields are named like those of paho's MQTTMessage."""

    topic: str
    payload: bytes
    retain: int
    qos: int
    mid: int


def parse_publish_packets(
    data: bytes, offset: int, has_properties: bool, max_count: int
) -> tuple[list[PublishPacket], int]:
    """Return at most `max_count` PUBLISH packets from `offset` in `data`, and the offset after the last of them.

    Parsing ends at a packet that is incomplete, malformed, of another type, at QoS 2, or over 16,383 bytes.
    `has_properties` is True for MQTT 5. Properties are skipped.
    """
    packets: list[PublishPacket] = []
    while (
        len(packets) < max_count
        and offset + 5 <= len(data)
        and (flags := data[offset]) & _TYPE_AND_QOS_2_MASK == _PUBLISH
    ):
        size, start = _read_short_length(data, offset + 1)
        if size < 2 or (end := start + size) > len(data):
            break
        payload_start = topic_end = start + 2 + (data[start] << 8 | data[start + 1])
        if qos := (flags & _QOS_1_FLAG) >> 1:
            payload_start += 2
        if has_properties:
            if payload_start + 2 > end:
                break
            properties_size, payload_start = _read_short_length(data, payload_start)
            if properties_size < 0:
                break
            payload_start += properties_size
        if payload_start > end:
            break
        message_id = data[topic_end] << 8 | data[topic_end + 1] if qos else 0
        topic = data[start + 2 : topic_end].decode()
        packets.append(PublishPacket(topic, data[payload_start:end], flags & _RETAIN_FLAG, qos, message_id))
        offset = end
    return packets, offset


def _read_short_length(data: bytes, offset: int) -> tuple[int, int]:
    """Return the variable byte integer at `offset`, or -1 if it has over two bytes, and the offset after it."""
    if (low_byte := data[offset]) < 128:
        return low_byte, offset + 1
    high_byte = data[offset + 1]
    return (low_byte - 128 | high_byte << 7) if high_byte < 128 else -1, offset + 2


def encode_puback_packets(message_ids: Sequence[int]) -> bytes:
    return b"".join([_PUBACK_PACKET.pack(PUBACK, 2, message_id) for message_id in message_ids])
