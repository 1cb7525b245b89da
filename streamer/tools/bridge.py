"""Publishes a live receiver or telemetry link to the sensor topics. It never sends anything to a vehicle."""

import asyncio
import contextlib
import math
import re
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import structlog

from streamer.asyncio_helpers import run_until_first_completed
from streamer.engine.events import Frame, Reading, StageChange
from streamer.errors import InputError, format_value
from streamer.mqtt.backoff import Backoff
from streamer.mqtt.broker_settings import Broker
from streamer.protocol.payloads import MAX_PAYLOAD_BYTES, InputEvent
from streamer.readers.default_timestamps import NominalClock
from streamer.readers.feeds.stream_decoders import AutodetectLink, MavlinkLink
from streamer.readers.file_reader import Reader
from streamer.readers.input_file import InputFile
from streamer.readers.mapping.source import InputSchema
from streamer.readers.mapping.stated_units import list_feed_units
from streamer.readers.mapping.unmatched_paths import is_unmatched_path_message
from streamer.tools.event_publisher import publish_events
from streamer.tools.source_tokens import OPENSKY_HOST, TokenProvider
from streamer.tools.url_poller import REQUEST_TIMEOUT_SECONDS, UrlPoller

BATCH_INTERVAL_SECONDS = 0.2
"""The interval over which a link's messages are batched into one frame."""
OPENSKY_INTERVAL_SECONDS = 10.0
"""The time resolution of OpenSky's anonymous API. Each request costs credits."""
IDLE_TIMEOUT_SECONDS = 120
"""A TCP connection that delivers no data for this long is reopened."""
SHUTDOWN_TIMEOUT_SECONDS = 3.0
STAGE_REPEAT_SECONDS = 10
"""The interval at which an unchanged stage is republished, for a service that started late."""

_SOCKET_ADDRESS_PATTERN = re.compile(
    r"(?:(sbs|tcp|udp|udpin|mavlink):(?://)?)?(\[[0-9a-f:]+\]|[\w.-]*?)(?::(\d{1,5}))?/?", re.I
)
_DEFAULT_PORTS = {"sbs": 30003, "udp": 14550, "udpin": 14550, "mavlink": 14550}

log = structlog.get_logger()


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


class Bridge:
    """Reads `source` (a URL, a file or a socket address), retries after I/O errors, and publishes its events."""

    def __init__(
        self,
        source: str,
        input_schema: InputSchema,
        *,
        sensor: str = "",
        interval: float | None = None,
        tokens: TokenProvider | None = None,
    ) -> None:
        self._input_schema, self._sensor = input_schema, sensor
        self._interval = interval or (OPENSKY_INTERVAL_SECONDS if f"{OPENSKY_HOST}/" in source.lower() else 1.0)
        self._source_name = re.sub(r"(?<=://)[^/]*@|\?.*", "", source)  # Strip credentials and the query string.
        self._read_source = self._select_reader(source, tokens)
        self._events: asyncio.Queue[InputEvent | None] = asyncio.Queue(1024)
        self._pending_events: deque[InputEvent] = deque()
        """Events that wait for capacity in `_events`. They are stored here to survive cancellation of the reader."""
        self._stages: dict[str, tuple[str, float]] = {}
        self._last_snapshot = b""
        self._has_received = False
        self._last_error_message = ""
        self._unmatched_path_messages: set[str] = set()
        self._last_warning_time = self._last_drain_time = -math.inf

    async def run(self, broker: Broker, prefix: str, wait_for_stop: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        """Publish events until `wait_for_stop()` returns, then flush for at most SHUTDOWN_TIMEOUT_SECONDS."""

        async def dequeue_events() -> AsyncIterator[InputEvent]:
            while event := await self._events.get():
                yield event

        async def read_until_stopped() -> None:
            await run_until_first_completed(self._read_with_retry(), wait_for_stop())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(SHUTDOWN_TIMEOUT_SECONDS):  # Flush the events in flight.
                    await self._flush_pending()
                    await self._events.put(None)
                    await asyncio.Future()
            if self._has_received:
                log.warning(
                    "stopped without the broker's acknowledgement; the last readings may be lost",
                    source=self._source_name,
                )

        units = list_feed_units("mavlink") if self._input_schema.fields is None else None
        await run_until_first_completed(
            publish_events(dequeue_events(), broker, prefix=prefix, retry_initial_connect=True, units=units),
            read_until_stopped(),
        )

    def _select_reader(self, source: str, tokens: TokenProvider | None) -> Callable[[], Coroutine[Any, Any, None]]:
        if is_url(source):
            poller = UrlPoller(source, self._source_name, self._interval, tokens, self._report_failure)
            return lambda: poller.poll(self._process_snapshot)
        if (path := Path(source.removeprefix("file://"))).is_file():
            return lambda: self._poll_file(path)
        if match := _SOCKET_ADDRESS_PATTERN.fullmatch(source):
            scheme, host = (match[1] or "tcp").lower(), match[2].strip("[]") or "127.0.0.1"
            if 0 < (port := int(match[3] or _DEFAULT_PORTS.get(scheme, 0))) < 65536:
                return lambda: self._read_tcp(host, port) if scheme in ("tcp", "sbs") else self._read_udp(host, port)
        raise InputError(
            f"{format_value(self._source_name)}: no such file, and not an address; give the path or http:// URL of an"
            " aircraft.json, sbs://HOST:PORT, or udp://HOST:PORT or tcp://HOST:PORT for MAVLink"
        )

    async def _read_with_retry(self) -> None:
        backoff = Backoff()
        while True:
            try:
                await self._read_source()
            except OSError as error:
                if self._report_failure(error.strerror or str(error) or "no answer"):
                    backoff.reset()
            await self._flush_pending()
            await backoff.wait_before_retry()

    def _report_failure(self, reason: str, delay_seconds: float | None = None) -> bool:
        """Log `reason` unless it repeats the last one, and return whether it was logged."""
        if is_new := reason != self._last_error_message:
            details = {} if delay_seconds is None else {"delay_seconds": round(delay_seconds, 2)}
            log.warning("source unavailable; trying again", source=self._source_name, reason=reason, **details)
            self._last_error_message = reason
        return is_new

    async def _poll_file(self, path: Path) -> None:
        while True:
            with path.open("rb") as file:
                content = file.read(MAX_PAYLOAD_BYTES + 1)
            await self._process_snapshot(content)
            await asyncio.sleep(self._interval)

    async def _process_snapshot(self, content: bytes) -> None:
        if len(content) > MAX_PAYLOAD_BYTES:
            raise InputError(
                f"{self._source_name}: over {MAX_PAYLOAD_BYTES >> 20} MiB, so not a snapshot; give it to replay"
            )
        if content and content != self._last_snapshot:
            self._last_snapshot = content
            try:
                with InputFile(self._source_name, self._warn, content) as file:
                    self._buffer_events(
                        event for event, _ in Reader(file, self._input_schema, NominalClock(0, start=time.time()))
                    )
            except InputError as error:
                if not self._has_received:
                    raise
                self._warn(str(error))
        await self._flush_pending()

    async def _read_tcp(self, host: str, port: int) -> None:
        reader, writer = await asyncio.wait_for(asyncio.open_connection(host, port), REQUEST_TIMEOUT_SECONDS)
        decoder = AutodetectLink(self._input_schema, self._warn)
        try:
            last_data_time = time.monotonic()
            while not reader.at_eof():
                data = b""
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(BATCH_INTERVAL_SECONDS):
                        data = await reader.read(1 << 16)
                if data:
                    last_data_time = time.monotonic()
                    decoder.feed(data, time.time())
                elif time.monotonic() - last_data_time > IDLE_TIMEOUT_SECONDS:
                    raise OSError(f"silent for {IDLE_TIMEOUT_SECONDS} s")
                await self._drain_decoder(decoder)
            decoder.finish(time.time())
            raise OSError("it closed the connection")
        finally:
            writer.close()
            self._buffer_events(decoder.pop_events(math.inf))

    async def _read_udp(self, host: str, port: int) -> None:
        decoder = MavlinkLink(self._input_schema, self._warn)

        class Listener(asyncio.DatagramProtocol):
            def datagram_received(self, data: bytes, sender: Any) -> None:
                decoder.feed(data, time.time())

        try:
            transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(Listener, local_addr=(host, port))
        except OSError as error:
            raise InputError(
                f"{self._source_name}: cannot listen there ({error.strerror}); give a free port of this machine"
            ) from None
        log.info("listening", source=self._source_name)
        try:
            while True:
                await asyncio.sleep(BATCH_INTERVAL_SECONDS / 2)
                await self._drain_decoder(decoder)
        finally:
            transport.close()
            self._buffer_events(decoder.pop_events(math.inf))

    async def _drain_decoder(self, decoder: AutodetectLink | MavlinkLink) -> None:
        if time.monotonic() - self._last_drain_time >= BATCH_INTERVAL_SECONDS:
            self._last_drain_time = time.monotonic()
            self._buffer_events(decoder.pop_events(time.time()))
            await self._flush_pending()

    def _buffer_events(self, events: Iterable[InputEvent]) -> None:
        for event in events:
            self._pending_events += self._prepare_event(event)

    async def _flush_pending(self) -> None:
        while self._pending_events:
            await self._events.put(self._pending_events[0])
            self._pending_events.popleft()

    def _prepare_event(self, event: InputEvent) -> Iterator[InputEvent]:
        if self._last_error_message or not self._has_received:
            log.info("receiving", source=self._source_name)
        self._has_received, self._last_error_message = True, ""
        # Publish the stage separately, so that a model without that stage still accepts the values.
        if isinstance(event, Reading) and event.stage:
            stage, last_sent_time = self._stages.get(event.track, ("", 0.0))
            if stage != event.stage or event.received - last_sent_time > STAGE_REPEAT_SECONDS:
                self._stages[event.track] = (event.stage, event.received)
                yield StageChange(event.track, event.t, event.stage)
            event = replace(event, stage=None)
        yield replace(event, sensor=self._sensor) if self._sensor and isinstance(event, Reading | Frame) else event

    def _warn(self, reason: str) -> None:
        """Log `reason`: once for each unmatched path, and otherwise at most once a second."""
        if is_unmatched_path_message(reason):
            if (key := reason.rpartition("; ")[0]) not in self._unmatched_path_messages:
                self._unmatched_path_messages.add(key)
                log.warning("no match so far", source=self._source_name, reason=reason)
        elif time.monotonic() - self._last_warning_time > 1:
            self._last_warning_time = time.monotonic()
            log.warning("left out", source=self._source_name, reason=reason)
