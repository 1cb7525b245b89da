"""What a broker supports, and the reason codes with which it rejects a request."""

from typing import Any, NamedTuple, Self

MAX_PACKET_BYTES = 2**28
_PUBLISH_HEADER_BYTES = 10
"""The fixed header, and the fields for topic length, packet id and property length."""

# Reason codes of MQTT 5, in which paho also reports those of 3.1.1.
SUCCESS, MIN_FAILURE_CODE, BAD_VERSION, BAD_LOGIN, NOT_AUTHORIZED = 0, 128, 132, 134, 135
SESSION_TAKEN_OVER, PACKET_TOO_LARGE, QUOTA_EXCEEDED = 142, 149, 151

Acknowledgement = tuple[int, int]
"""A message id, with SUCCESS or the reason code of its rejection."""


class BrokerLimits(NamedTuple):
    """The limits that an MQTT 5 broker states in CONNACK. They also apply to its 3.1.1 clients."""

    max_packet_bytes: int = MAX_PACKET_BYTES
    max_qos: int = 2
    supports_retain: bool = True

    @classmethod
    def from_properties(cls, properties: Any) -> Self:
        return cls(
            getattr(properties, "MaximumPacketSize", MAX_PACKET_BYTES),
            getattr(properties, "MaximumQoS", 2),
            bool(getattr(properties, "RetainAvailable", True)),
        )

    def get_max_payload_bytes(self, topic: str) -> int:
        return self.max_packet_bytes - _PUBLISH_HEADER_BYTES - len(topic.encode())
