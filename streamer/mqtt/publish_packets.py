"""Encodes PUBLISH packets at QoS 1 and decodes their PUBACK packets (MQTT 3.1.1 and 5, sections 3.3 and 3.4).

paho creates several objects for each of these packets, more of them under MQTT 5, which costs more than the inference.
"""

from streamer.mqtt.broker_limits import MIN_FAILURE_CODE, SUCCESS, Acknowledgement

PUBLISH = 0x30
_QOS_1_FLAG = 0x02


def encode_publish_packet(topic: str, payload: bytes, retain: bool, message_id: int, is_v5: bool) -> bytes:
    """Return the packet. `topic` must be a valid topic name."""
    topic_bytes, properties = topic.encode(), b"\x00" if is_v5 else b""
    header, size = bytearray([PUBLISH | _QOS_1_FLAG | retain]), 4 + len(topic_bytes) + len(properties) + len(payload)
    while size > 127:
        size, low_bits = divmod(size, 128)
        header.append(low_bits + 128)
    header.append(size)
    return b"".join((header, len(topic_bytes).to_bytes(2), topic_bytes, message_id.to_bytes(2), properties, payload))


def decode_puback_body(body: bytes | bytearray) -> Acknowledgement:
    """Decode the bytes after the fixed header. The reason code is absent under 3.1.1, and optional on success."""
    return int.from_bytes(body[:2]), body[2] if len(body) > 2 and body[2] >= MIN_FAILURE_CODE else SUCCESS
