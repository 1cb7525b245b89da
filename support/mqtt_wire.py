"""A minimal MQTT 3.1.1 client for load generation. It is far cheaper than the service, so never the bottleneck."""

import select
import socket
import struct


def _encode_string(value: str) -> bytes:
    data = value.encode()
    return struct.pack("!H", len(data)) + data


def _encode_packet(kind: int, body: bytes) -> bytes:
    header, size = bytearray([kind]), len(body)
    while size > 127:
        header.append(size & 127 | 128)
        size >>= 7
    return bytes([*header, size]) + body


def encode_publish_packets(messages: list[tuple[str, bytes]]) -> list[bytes]:
    """Encode (topic, payload) pairs as PUBLISH packets at QoS 1."""
    return [
        _encode_packet(0x32, _encode_string(topic) + struct.pack("!H", n % 65535 + 1) + payload)
        for n, (topic, payload) in enumerate(messages)
    ]


class RawMqttClient:
    """A blocking connection, subscribed to `filters` at QoS 1. `acknowledged` counts the PUBACK packets received."""

    def __init__(self, port: int, *filters: str) -> None:
        self.acknowledged = 0
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = b""
        self._control_packet_count = 0
        self.send(_encode_packet(0x10, _encode_string("MQTT") + b"\x04\x02\xff\xff" + _encode_string("")))
        if filters:
            self.send(
                _encode_packet(
                    0x82, b"\x00\x01" + b"".join(_encode_string(topic_filter) + b"\x01" for topic_filter in filters)
                )
            )
        self._pending_messages: list[tuple[str, bytes]] = []
        while self._control_packet_count < 1 + bool(filters):
            self._pending_messages = self.receive(10)

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self, timeout: float) -> list[tuple[str, bytes]]:
        """Wait up to `timeout` seconds for data, and return the (topic, payload) of each complete PUBLISH packet."""
        messages, self._pending_messages = self._pending_messages, []
        if not select.select([self._socket], [], [], timeout)[0]:
            return messages
        if not (chunk := self._socket.recv(1 << 22)):
            raise ConnectionError("the broker closed the connection")
        data, offset, acks = self._buffer + chunk, 0, []
        while offset + 2 <= len(data):
            start, size, shift = offset + 1, 0, 0
            while start < len(data):
                size |= (data[start] & 127) << shift
                start, shift = start + 1, shift + 7
                if data[start - 1] < 128:
                    break
            if data[start - 1] > 127 or start + size > len(data):
                break
            kind, offset = data[offset], start + size
            if kind >> 4 == 3:
                body = start + 2 + (data[start] << 8 | data[start + 1])
                topic = data[start + 2 : body].decode()
                if kind & 6:
                    acks.append(b"\x40\x02" + data[body : body + 2])
                    body += 2
                messages.append((topic, data[body:offset]))
            elif kind >> 4 == 4:
                self.acknowledged += 1
            else:
                self._control_packet_count += 1
        self._buffer = data[offset:]
        if acks:
            self.send(b"".join(acks))
        return messages

    def close(self) -> None:
        self._socket.close()
