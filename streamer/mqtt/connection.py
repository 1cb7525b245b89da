"""One MQTT connection. No other file imports aiomqtt or paho.

aiomqtt connects and subscribes. Its task, event and queue for each message cost more than the inference does, so
messages go through the callbacks of the paho client inside it, in batches. Everything is at QoS 1.

These private names have no public equivalent. tests/mqtt/test_connection.py tests each, and pyproject.toml caps
both libraries at the tested minor version.

- aiomqtt `_client`: the paho client.
- aiomqtt `_misc_loop`: overridden, to replace the keepalive.
- aiomqtt `_connected`: failed at once if the broker closes the socket before CONNACK.
- paho `_send_pingreq`: sends the keepalive's PINGREQ.
- paho `_packet_queue`: queues packets that are encoded here, such as all of a batch's PUBACK packets at once.
- paho `_sock_recv`: replaced by a buffered read.
- paho `_mid_generate`, `_handle_pubackcomp`, `_in_packet`: publish without paho's objects for each message.
"""

import asyncio
import contextlib
import io
import secrets
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import aiomqtt
from paho.mqtt.client import topic_matches_sub
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from streamer.errors import BrokerError
from streamer.mqtt.broker_limits import (
    BAD_LOGIN,
    BAD_VERSION,
    NOT_AUTHORIZED,
    SESSION_TAKEN_OVER,
    Acknowledgement,
    BrokerLimits,
)
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.burst_packets import PUBACK, PublishPacket, encode_puback_packets, parse_publish_packets
from streamer.mqtt.publish_packets import PUBLISH, decode_puback_body, encode_publish_packet

KEEPALIVE_SECONDS = 30
"""The broker tolerates 1.5 times this idle time, which covers a step or a snapshot of a million tracks."""
PING_SECONDS = 2.5
MAX_UNANSWERED_PINGS = 3
RESPONSE_TIMEOUT_SECONDS = 10
SESSION_EXPIRY_SECONDS = 7 * 86400
BURST_MESSAGES = 2048
MAX_BATCH_BYTES = 2**20
_V5_CONNECT_TIMEOUT_SECONDS = 1.0
"""amqtt does not reject an MQTT 5 CONNECT: it never responds."""
PROBE_LEVEL = "$probe"
"""The last topic level of the empty messages that test a subscription. They are counted, and not passed on."""
_HANDSHAKE_CLOSED_MESSAGE = "it closed the connection without an answer"


class Message(NamedTuple):
    """The journal stores these fields in this order."""

    topic: str
    payload: bytes
    retained: bool


MessageHandler = Callable[[list[Message]], None]


class _HandshakeClosedError(aiomqtt.MqttError):
    """The broker closed the connection before it sent CONNACK."""


class BrokerRejectedError(BrokerError):
    """A failure that a retry cannot fix: credentials, certificates or permissions."""


class SubscriptionDeniedError(BrokerRejectedError):
    """The broker answered the subscription to `filters` with a failure code."""

    def __init__(self, filters: list[str]) -> None:
        super().__init__(f"may not subscribe to {', '.join(filters)}; allow it in the broker's ACL")
        self.filters = filters


class UnsupportedProtocolError(BrokerError):
    """The broker is reachable, but did not accept MQTT 5."""


class _ReadAhead:
    """A read buffer. paho calls `recv` for each part of a packet; this makes one system call for many packets."""

    def __init__(self, recv: Callable[[int], bytes]) -> None:
        self._recv, self._buffer, self._size = recv, io.BytesIO(), 0

    def recv(self, size: int) -> bytes:
        if chunk := self._buffer.read(size):
            return chunk
        data = self._recv(max(size, 2**16))
        self._buffer, self._size = io.BytesIO(data), len(data)
        return self._buffer.read(size)

    def pop_publish_packets(self, has_properties: bool, max_count: int) -> list[PublishPacket]:
        """Remove and return at most `max_count` complete PUBLISH packets at the start of the buffer."""
        packets, offset = parse_publish_packets(self._buffer.getvalue(), self._buffer.tell(), has_properties, max_count)
        self._buffer.seek(offset)
        return packets

    def pending(self) -> bool:
        return self._buffer.tell() < self._size


class Connection(aiomqtt.Client):
    """An MQTT connection. `receive` is called with each batch of messages, which is acknowledged after it returns.

    `limits` is the result of an earlier MQTT 5 connection, if any. A 3.1.1 broker states none, and a broker that does
    not support retained messages rejects a retained `will`.
    """

    def __init__(
        self,
        broker: Broker,
        v5: bool,
        *,
        client_id: str = "",
        persistent: bool = False,
        will: Message | None = None,
        receive: MessageHandler | None = None,
        limits: BrokerLimits | None = None,
    ) -> None:
        self.limits, self.is_v5, self.broker_supports_v5 = limits or BrokerLimits(), v5, v5 or limits is not None
        session: dict[str, Any] = {"clean_session": not persistent}
        if v5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = SESSION_EXPIRY_SECONDS if persistent else 0
            # By default Mosquitto allows 20 messages in flight, queues 1,000 more and drops the rest.
            # Those in flight and those queued must have distinct 16-bit packet identifiers.
            properties.ReceiveMaximum = 64_000
            session = {"clean_start": not persistent, "properties": properties}
        super().__init__(
            broker.host,
            broker.port,
            username=broker.username,
            password=broker.password,
            identifier=client_id or f"streamer-{secrets.token_hex(6)}",
            protocol=aiomqtt.ProtocolVersion.V5 if v5 else aiomqtt.ProtocolVersion.V311,
            will=will and aiomqtt.Will(will.topic, will.payload, 1, will.retained and self.limits.supports_retain),
            transport="websockets" if broker.uses_websockets else "tcp",
            websocket_path=broker.path or None,
            tls_context=broker.tls,
            timeout=RESPONSE_TIMEOUT_SECONDS,
            keepalive=KEEPALIVE_SECONDS,
            max_inflight_messages=0,
            **session,
        )
        self.session_resumed = False
        """Whether the broker still had this client's session."""
        self.skip_retained = False
        self.max_in_flight = 1000
        """The maximum number of unacknowledged outgoing messages."""
        self.on_acknowledged: Callable[[list[Acknowledgement]], None] | None = None
        self.received_count = self.probe_count = 0
        self._broker, self.receive = broker, receive
        self._has_will = will is not None
        self._event_loop = asyncio.get_running_loop()
        self._close_reason: asyncio.Future[Exception] = self._event_loop.create_future()
        self._message_batch: list[Message] = []
        self._unacknowledged_ids: list[int] = []
        self._batch_bytes = self._packet_count = self._unanswered_pings = 0
        self._acknowledgements: list[Acknowledgement] = []
        self._in_flight_ids: set[int] = set()
        self._socket: socket.socket | None = None
        self._fd = -1
        self.is_reading = self._is_write_blocked = self._has_subscribed = False
        self._paho = paho = self._client
        self._aiomqtt_on_connect: Any = paho.on_connect
        self._aiomqtt_on_subscribe: Any = paho.on_subscribe
        self._read_buffer = _ReadAhead(paho._sock_recv)
        paho.disable_logger()
        paho.manual_ack_set(True)
        paho.on_connect, paho.on_disconnect = self._handle_connack, self._handle_disconnect
        paho.on_message = self._handle_message
        paho._handle_pubackcomp = self._handle_puback  # type: ignore[method-assign]
        paho.on_subscribe = self._handle_suback
        if v5 and broker.protocol == "auto":
            self.timeout = _V5_CONNECT_TIMEOUT_SECONDS

    async def __aenter__(self) -> Self:
        try:
            await super().__aenter__()
        except BaseException as error:
            self._abort()
            if not isinstance(error, aiomqtt.MqttError):
                raise
            raise self._convert_connect_error(error) from None
        self.timeout = RESPONSE_TIMEOUT_SECONDS
        return self

    async def __aexit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        # Without a DISCONNECT packet the broker sends the last will.
        if exception_type is None and not self._close_reason.done():
            self._paho.disconnect()
            self.flush()
        self._abort()

    async def update_subscriptions(self, filters: Sequence[str], removed_filters: Sequence[str] = ()) -> None:
        """Subscribe to `filters`, after unsubscribing from `removed_filters`, which the session may still have."""
        try:
            if removed_filters:
                await self.await_while_connected(self.unsubscribe(list(removed_filters)))
            codes = (
                await self.await_while_connected(self.subscribe([(topic_filter, 1) for topic_filter in filters]))
                if filters
                else ()
            )
        except aiomqtt.MqttError as error:
            raise BrokerError(f"no answer to the subscription ({error})") from None
        if denied_filters := [
            topic_filter for topic_filter, code in zip(filters, codes, strict=False) if code.is_failure
        ]:
            raise SubscriptionDeniedError(denied_filters)

    async def await_while_connected(self, awaitable: Awaitable[Any]) -> Any:
        """Return the result of `awaitable`. If the connection closes first, cancel it and raise the close reason."""
        task = asyncio.ensure_future(awaitable)
        try:
            await asyncio.wait((task, self._close_reason), return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            raise self._close_reason.result()
        finally:
            task.cancel()

    async def wait_closed(self) -> NoReturn:
        """Wait until the connection closes, and raise the reason."""
        raise await asyncio.shield(self._close_reason)

    def send(self, topic: str, payload: bytes, retain: bool) -> int:
        """Queue a message, and return its id."""
        self._in_flight_ids.add(message_id := self._paho._mid_generate())
        packet = encode_publish_packet(topic, payload, retain, message_id, self.is_v5)
        self._paho._packet_queue(PUBLISH, packet, message_id, 1)
        return message_id

    async def publish_messages(self, messages: Sequence[Message]) -> list[int]:
        """Send `messages`, and return their reason codes. This replaces `on_acknowledged`."""
        codes: dict[int, int] = {}
        is_complete = asyncio.Event()

        def record_codes(acknowledgements: list[Acknowledgement]) -> None:
            codes.update(acknowledgements)
            if len(codes) >= len(messages):
                is_complete.set()

        self.on_acknowledged = record_codes
        message_ids = [self.send(*message) for message in messages]
        self.flush()
        await self.await_while_connected(is_complete.wait())
        return [codes[message_id] for message_id in message_ids]

    def flush(self) -> None:
        """Write queued packets until the socket would block."""
        paho = self._paho
        if self._socket is None:
            return
        if paho.want_write():
            paho.loop_write()
        if not self._close_reason.done() and paho.want_write() != self._is_write_blocked:
            self._is_write_blocked = not self._is_write_blocked
            if self._is_write_blocked:
                self._event_loop.add_writer(self._fd, self._handle_writable)
            else:
                self._event_loop.remove_writer(self._fd)

    def pause_reading(self) -> None:
        """Stop reading, so that further messages wait in the broker."""
        if self.is_reading and not self._close_reason.done():
            self.is_reading = False
            self._event_loop.remove_reader(self._fd)

    def resume_reading(self) -> None:
        """Resume reading from the socket."""
        if not self.is_reading and not self._close_reason.done():
            self.is_reading = True
            self._event_loop.add_reader(self._fd, self._handle_readable)
            self._event_loop.call_soon(self._handle_readable)

    async def _misc_loop(self) -> None:
        """Replace paho's keepalive, which uses elapsed time and so times out while this process is busy or paused."""
        while not self._close_reason.done():
            await asyncio.sleep(PING_SECONDS)
            if self._unanswered_pings >= MAX_UNANSWERED_PINGS:
                self._set_close_reason(BrokerError("the connection was lost: it stopped answering"))
            elif self._socket:
                self._unanswered_pings += self.is_reading
                self._paho._send_pingreq()

    def _handle_writable(self) -> None:
        """Continue a blocked write. Progress shows that the broker is alive, although pings are still queued."""
        self._unanswered_pings = 0
        self.flush()

    def _handle_readable(self) -> None:
        paho, message_batch, acknowledgements = self._paho, self._message_batch, self._acknowledgements
        if not self.is_reading or self._close_reason.done():
            return
        self._unanswered_pings = 0
        try:
            while len(message_batch) < BURST_MESSAGES and self._batch_bytes < MAX_BATCH_BYTES:
                packet_count = self._packet_count
                paho.loop_read()
                if self._packet_count == packet_count:
                    break
                # paho has completed a packet, so the buffer starts with a packet or is empty.
                for packet in self._read_buffer.pop_publish_packets(self.is_v5, BURST_MESSAGES - len(message_batch)):
                    self._handle_message(None, None, packet)
        except Exception as error:
            self._set_close_reason(BrokerError(f"the connection failed ({error!r})"))
        try:
            message_ids = self._unacknowledged_ids
            self._message_batch, self._unacknowledged_ids, self._batch_bytes = [], [], 0
            self.received_count += len(message_batch)
            if message_batch and self.receive:
                self.receive(message_batch)
            if message_ids:
                paho._packet_queue(PUBACK, encode_puback_packets(message_ids), 0, 1)
            if acknowledgements and self.on_acknowledged:
                self._acknowledgements = []
                self.on_acknowledged(acknowledgements)
        except Exception as error:
            self._set_close_reason(error)
        # The socket does not become readable for bytes that are already in the read buffer or the TLS buffer.
        if self._read_buffer.pending() or (self._broker.tls and (stream := paho.socket()) and stream.pending()):  # type: ignore[attr-defined]
            self._event_loop.call_soon(self._handle_readable)

    def _handle_message(self, _client: object, _data: object, message: Any) -> None:
        self._packet_count += 1
        retained = bool(message.retain)
        if retained and message.qos and self.session_resumed and not (self._has_subscribed or self.is_v5):
            retained = False  # amqtt sets the retain flag on a session's backlog, which precedes any SUBACK.
        if not message.payload and message.topic.endswith(PROBE_LEVEL):
            self.probe_count += 1
        elif not (retained and self.skip_retained):
            self._message_batch.append(Message(message.topic, message.payload, retained))
            self._batch_bytes += len(message.payload)
        if message.qos:
            self._unacknowledged_ids.append(message.mid)

    def _handle_suback(self, *callback_args: Any) -> None:
        self._has_subscribed = True
        self._aiomqtt_on_subscribe(*callback_args)

    def _handle_puback(self, cmd: str) -> MQTTErrorCode:
        self._packet_count += 1
        message_id, code = decode_puback_body(self._paho._in_packet["packet"])
        if message_id in self._in_flight_ids:
            self._in_flight_ids.remove(message_id)
            self._acknowledgements.append((message_id, code))
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _handle_connack(self, client: Any, data: object, flags: Any, reason: Any, properties: Any) -> None:
        self._aiomqtt_on_connect(client, data, flags, reason, properties)
        if reason.is_failure:
            return
        self.session_resumed = flags.session_present
        if self.is_v5:
            self.limits = BrokerLimits.from_properties(properties)
        self.max_in_flight = min(self.max_in_flight, getattr(properties, "ReceiveMaximum", self.max_in_flight))
        self._fd = client.socket().fileno()
        # A duplicate descriptor gives access to the TCP options under both TLS and WebSockets.
        self._socket = socket.socket(fileno=socket.dup(self._fd))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._event_loop.remove_writer(self._fd)
        client.on_socket_register_write = lambda *_: self._event_loop.call_soon(self.flush)
        client.on_socket_unregister_write = None
        client._sock_recv = self._read_buffer.recv
        self.resume_reading()

    def _handle_disconnect(
        self, _client: object, _data: object, _flags: object, reason: Any, _properties: object
    ) -> None:
        if not self._connected.done():
            self._connected.set_exception(_HandshakeClosedError(_HANDSHAKE_CLOSED_MESSAGE))
        cause = ": another client took this client id" if reason.value == SESSION_TAKEN_OVER else ""
        self._set_close_reason(BrokerError(f"the connection was lost{cause}"))

    def _set_close_reason(self, error: Exception) -> None:
        if not self._close_reason.done():
            self._close_reason.set_result(error)
            if self._socket:
                self._event_loop.remove_reader(self._fd)
                self._event_loop.remove_writer(self._fd)

    def _abort(self) -> None:
        paho = self._paho
        paho.on_disconnect = None
        self._set_close_reason(BrokerError("the connection was closed"))
        if stream := paho.socket():
            with contextlib.suppress(OSError), socket.socket(fileno=socket.dup(stream.fileno())) as raw_socket:
                raw_socket.shutdown(socket.SHUT_RDWR)
            # paho has no call to drop a connection, but closes a socket to which it cannot write.
            paho.on_socket_register_write = None
            paho.disconnect()
        if self._socket:
            self._socket.close()
            self._socket = None

    def _convert_connect_error(self, error: aiomqtt.MqttError) -> BrokerError:
        code = getattr(getattr(error, "rc", None), "value", None)
        if code in (BAD_LOGIN, NOT_AUTHORIZED):
            if self._broker.username is None:
                return BrokerRejectedError(
                    "it requires a user name and password; set STREAMER_USERNAME and STREAMER_PASSWORD"
                )
            return BrokerRejectedError(
                f"wrong user name or password for {self._broker.username!r}, or that user is not authorized"
            )
        if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
            return BrokerRejectedError(
                f"its certificate was not accepted ({cause.verify_message.rstrip('.')}); "
                "use the host name that it was issued for, and give its authority in STREAMER_CA_FILE"
            )
        if isinstance(error, _HandshakeClosedError) or code == BAD_VERSION:
            hint = "it may want a client certificate (STREAMER_CERT_FILE)" if self._broker.tls else "it may want TLS"
            if self._has_will and not self.broker_supports_v5:
                hint = f"it may not support QoS 1 or retained messages, which the last will needs, or {hint}"
            return (UnsupportedProtocolError if self.is_v5 else BrokerError)(
                f"{_HANDSHAKE_CLOSED_MESSAGE}; {hint}, or another protocol"
            )
        if self.is_v5 and self._broker.protocol == "auto" and isinstance(cause, TimeoutError):
            return UnsupportedProtocolError()
        return BrokerError(f"cannot connect ({error}); check that a broker is running there")


def matches_topic_filter(topic_filter: str, topic: str) -> bool:
    """Return whether `topic` matches `topic_filter`, which may contain the wildcards + and #."""
    return topic_matches_sub(topic_filter, topic)
