"""Sends tracks and alerts to a TAK server or to TAK clients, through PyTAK."""

import asyncio
import contextlib
import os
import time
from collections.abc import Sequence
from configparser import ConfigParser
from itertools import chain, count, islice, repeat
from typing import Any

import pytak
from pytak.client_functions import get_ssl_ctx, get_tls_config

from streamer.alerts.alert import Alert
from streamer.alerts.channels import base
from streamer.alerts.channels.base import TrackChannel, parse_url
from streamer.alerts.channels.cot_events import encode_alert, encode_track
from streamer.engine.step_result import Step
from streamer.errors import InputError

MAX_CPU_FRACTION = 0.05
_TRACK_BATCH_SIZE = 20
_PYTAK_SCHEMES = {"tcp": "tcp", "tls": "tls", "ssl": "tls", "udp": "udp+wo", "udp+wo": "udp+wo"}
"""Without `+wo` (write only), PyTAK would also bind the UDP port."""


class CotChannel(TrackChannel):
    """CoT has no acknowledgement, so an event counts as delivered once it is written to an open connection."""

    batch_size = 16
    mirrors_state = True

    def __init__(self, name: str, url: str) -> None:
        super().__init__(name, url)
        parts = parse_url(name, url, list(_PYTAK_SCHEMES), "tcp://tak.example.org:8087")
        scheme = _PYTAK_SCHEMES[parts.scheme]
        if not parts.port or "@" in parts.netloc:
            raise InputError(f"{name}: give the URL a port and no user name, as in tcp://tak.example.org:8087")
        options = {key: value for key, value in os.environ.items() if key.startswith("PYTAK_")}
        self._config = ConfigParser({**options, "COT_URL": f"{scheme}://{parts.netloc}"}, interpolation=None)["DEFAULT"]
        if scheme == "tls":
            try:
                get_ssl_ctx(get_tls_config(self._config))
            except (SyntaxError, ValueError, OSError, ImportError):
                raise InputError(
                    f"{name}: the TLS files are unset or unreadable; set PYTAK_TLS_CLIENT_CERT, PYTAK_TLS_CLIENT_KEY "
                    "and PYTAK_TLS_CLIENT_CAFILE to PEM files, and PYTAK_TLS_CLIENT_PASSWORD for an encrypted key"
                ) from None
        self._latest_rows: dict[str, tuple[Step, int]] = {}
        self._tracks_by_open_incident: dict[str, list[str]] = {}
        self._writer: Any = None
        self._reader_task: asyncio.Task[None] | None = None
        self._write_lock = asyncio.Lock()

    async def send(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            if alert.body.get("state") == "open":
                self._tracks_by_open_incident[alert.subject] = alert.body["tracks"]
            else:
                self._tracks_by_open_incident.pop(alert.subject, None)
        await self._write_events([encode_alert(alert) for alert in alerts])

    def record_step(self, step: Step) -> None:
        self._latest_rows.update(zip(step.track, zip(repeat(step), count()), strict=False))

    async def send_tracks(self) -> None:
        """Pauses limit the encoding to `MAX_CPU_FRACTION` of a core."""
        tracks = iter(list(self._latest_rows))
        suspects = set(chain.from_iterable(self._tracks_by_open_incident.values()))
        try:
            while batch := list(islice(tracks, _TRACK_BATCH_SIZE)):
                start_time = time.thread_time()
                beliefs = (step.to_messages([row])[0] for step, row in map(self._latest_rows.pop, batch))
                events = [event for belief in beliefs if (event := encode_track(belief, belief["track"] in suspects))]
                cpu_seconds = time.thread_time() - start_time
                await self._write_events(events)
                self.sent_track_count += len(events)
                await asyncio.sleep(cpu_seconds / MAX_CPU_FRACTION)
        except Exception:
            self._latest_rows.clear()
            raise

    async def close(self) -> None:
        if self._reader_task:
            self._reader_task.cancel()
        if self._writer:
            self._writer.close()
        self._writer = self._reader_task = None

    async def _write_events(self, events: Sequence[bytes]) -> None:
        async with asyncio.timeout(base.SEND_TIMEOUT_SECONDS), self._write_lock:
            try:
                for event in filter(None, events):
                    await self._write_event(event)
            except BaseException:
                if isinstance(self._writer, asyncio.StreamWriter):
                    self._writer.transport.abort()
                await self.close()
                raise

    async def _write_event(self, event: bytes) -> None:
        if self._reader_task and self._reader_task.done():
            await self.close()
        if not self._writer:
            reader, self._writer = await pytak.protocol_factory(self._config)
            self._reader_task = reader and asyncio.create_task(_discard_input(reader))
        if isinstance(self._writer, asyncio.StreamWriter):
            self._writer.write(event)
            await self._writer.drain()
        else:
            await self._writer.send(event)


async def _discard_input(reader: asyncio.StreamReader) -> None:
    """Read until the connection ends. A TAK server sends every client's events to each client."""
    with contextlib.suppress(OSError):
        while await reader.read(2**16):
            pass
