"""The NATS connection, with requests that are retried across JetStream leader elections.

The cluster package uses no underscore-prefixed name of nats-py, but depends on these undocumented details:

- `Client.options["max_reconnect_attempts"]` is changed after connecting (`NatsClient.connect`).
- A flush suppresses CancelledError (`raise_if_cancelled`).
- A rejected login is identified by its error text (`_describe_connect_error`).
- streams.py sends CONSUMER.MSG.NEXT and STREAM.MSG.DELETE requests itself, under `api.DEFAULT_PREFIX`.
- leases.py accesses a bucket through its stream `KV_<bucket>` and its subjects `$KV.<bucket>.<key>`.
"""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any, NoReturn, TypeVar
from urllib.parse import urlsplit

import structlog
from nats.aio.client import Client
from nats.aio.subscription import Subscription
from nats.errors import Error as NatsError
from nats.errors import SecureConnWantedError
from nats.js.errors import APIError
from pydantic_settings import SettingsConfigDict

from streamer.errors import ClusterError, InputError
from streamer.mqtt.broker_settings import BrokerSettings

REQUEST_TIMEOUT_SECONDS = 2.0
RETRY_INTERVAL_SECONDS = 0.2
NO_JETSTREAM_MESSAGE = "JetStream does not answer; enable it, and start a majority of the servers"

T = TypeVar("T")

log = structlog.get_logger()


class _Credentials(BrokerSettings):
    """The MQTT broker's credential settings, read from STREAMER_NATS_* variables."""

    model_config = SettingsConfigDict(env_prefix="STREAMER_NATS_")

    def build_connect_options(self, uses_tls: bool) -> dict[str, Any]:
        if not uses_tls and (self.ca_file or self.cert_file or self.key_file):
            raise InputError("--nats: certificates are given, but nats:// has no TLS; use tls://")
        if self.key_file and not self.cert_file:
            raise InputError(f"{self.key_file}: a key needs its certificate; set STREAMER_NATS_CERT_FILE too")
        return {
            "user": self.username,
            "password": self._read_password(),
            "tls": self._create_tls_context() if uses_tls else None,
        }


def _parse_server_url(address: str) -> str:
    if "@" in address:
        raise InputError("--nats: give credentials in STREAMER_NATS_USERNAME and STREAMER_NATS_PASSWORD, not in a URL")
    url = address if "://" in address else f"nats://{address}"
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0:
            return parts.geturl()
    raise InputError(f"--nats {address!r}: not a server's address; write nats://HOST:PORT or tls://HOST:PORT")


class NatsClient:
    """A NATS client. `servers` is a comma-separated list of URLs."""

    def __init__(self, servers: str) -> None:
        self.client = Client()
        self.js = self.client.jetstream(timeout=REQUEST_TIMEOUT_SECONDS)
        self._servers = [_parse_server_url(server) for server in servers.replace(",", " ").split() or [servers]]
        self._options = _Credentials().build_connect_options(any(server.startswith("tls:") for server in self._servers))
        self._closed = asyncio.Event()
        self._last_error: Exception | None = None
        self._has_connected = False
        self._next_warning_times: dict[str, float] = {}

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[None]:
        """Connect for the duration of the context. Initial attempts are limited; reconnection is unlimited."""
        try:
            await self.client.connect(
                self._servers,
                error_cb=self._handle_error,
                closed_cb=self._handle_closed,
                max_reconnect_attempts=2,
                reconnect_time_wait=1,
                ping_interval=2,
                **self._options,
            )
        except (NatsError, OSError) as error:
            raise ClusterError(
                f"NATS {','.join(self._servers)}: {_describe_connect_error(self._last_error or error)}"
            ) from None
        self.client.options["max_reconnect_attempts"], self._has_connected = -1, True
        try:
            yield
        finally:
            with contextlib.suppress(NatsError, OSError):
                await asyncio.wait_for(self.client.close(), REQUEST_TIMEOUT_SECONDS)

    async def wait_closed(self) -> NoReturn:
        """Wait until the connection is closed permanently, and raise ClusterError."""
        await self._closed.wait()
        raise ClusterError(f"NATS closed the connection ({self.client.last_error}); see the server's log")

    async def retry_request(self, operation_name: str, send_request: Callable[[], Awaitable[T]]) -> T:
        """Call `send_request` until it succeeds, and return its result. `operation_name` appears in log messages.

        `send_request` must be idempotent: the server may have applied a request that timed out.
        """
        while True:
            try:
                return await send_request()
            except (NatsError, OSError) as error:
                self._log_retry(operation_name, error)
            finally:
                raise_if_cancelled()
            await asyncio.sleep(RETRY_INTERVAL_SECONDS)

    @contextlib.asynccontextmanager
    async def subscribe(self, subject: str) -> AsyncIterator[Subscription]:
        """Subscribe to `subject` in core NATS for the duration of the context."""
        subscription = await self.retry_request("subscribe", partial(self.client.subscribe, subject))
        try:
            yield subscription
        finally:
            with contextlib.suppress(NatsError, OSError):
                await subscription.unsubscribe()

    async def consume_messages(self, subject: str, handle_message: Callable[[bytes], None]) -> NoReturn:
        """Call `handle_message` with the data of each core NATS message on `subject`, until cancelled."""
        async with self.subscribe(subject) as subscription:
            while True:
                handle_message((await subscription.next_msg(None)).data)

    async def publish_if_connected(self, subject: str, data: bytes) -> None:
        """Publish at most once, for a message that a later one supersedes."""
        if self.client.is_connected:
            try:
                await self.client.publish(subject, data)
            except (NatsError, OSError) as error:
                self._log_retry("publish", error)
            raise_if_cancelled()

    def _log_retry(self, operation_name: str, error: Exception) -> None:
        now = asyncio.get_running_loop().time()
        if now >= self._next_warning_times.get(operation_name, 0):
            self._next_warning_times[operation_name] = now + 10
            reason = (error.description or NO_JETSTREAM_MESSAGE) if isinstance(error, APIError) else str(error)
            log.warning(f"NATS cannot {operation_name}; trying again", reason=reason or "no answer")

    async def _handle_error(self, error: Exception) -> None:
        if self._has_connected:
            self._log_retry("be used", error)
        elif not self._last_error or isinstance(self._last_error, ConnectionRefusedError | TimeoutError):
            # Of several failed attempts, keep the most specific error.
            self._last_error = error

    async def _handle_closed(self) -> None:
        if self._has_connected:
            self._closed.set()


def raise_if_cancelled() -> None:
    """Raise CancelledError if the current task has been cancelled.

    nats-py suppresses a cancellation during a flush, which would let a fenced owner continue.
    """
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


def _describe_connect_error(error: Exception) -> str:
    remedy = "set STREAMER_NATS_USERNAME and STREAMER_NATS_PASSWORD"
    # nats-py raises its base class for a rejected login, with the text of the server's -ERR line.
    if "authorization" in str(error).lower():
        return f"it refused the login; {remedy}"
    # The disconnect can arrive before the server's error message.
    if isinstance(error, BrokenPipeError | ConnectionResetError):
        return f"it closed the connection, and may have refused the login; {remedy}"
    if isinstance(error, SecureConnWantedError):
        return "it offers no TLS; start it with nats-secure.conf, or use nats:// on a network that you trust"
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"its certificate was not accepted ({error.verify_message.rstrip('.')}); "
            "use the host name that it was issued for, and give its authority in STREAMER_NATS_CA_FILE"
        )
    return f"cannot connect ({str(error) or 'no answer'}); check that nats-server is running there"
