"""Polls a URL for snapshots, within the server's rate limits."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import NoReturn

import aiohttp

from streamer.errors import InputError, format_value
from streamer.protocol.payloads import MAX_PAYLOAD_BYTES
from streamer.tools.source_tokens import TokenProvider

REQUEST_TIMEOUT_SECONDS = 10
MAX_BACKOFF_SECONDS = 60
MAX_RETRY_AFTER_SECONDS = 2 * 86400
"""OpenSky's credits are per day, so it can ask for a delay of up to one day."""
_RETRY_HEADERS = ("Retry-After", "X-Rate-Limit-Retry-After-Seconds")
_AUTHORIZATION_HINT = "check --credentials-file or --token-file"


def parse_retry_delay(headers: Mapping[str, str], now: float) -> float | None:
    """Return the longest delay in seconds that `headers` ask for, or None. `now` is used if they have no `Date`."""
    server_time = _parse_http_date(headers.get("Date", "")) or now
    delays = []
    for value in (headers.get(name, "").strip() for name in _RETRY_HEADERS):
        if value.replace(".", "", 1).isdecimal():
            delays.append(float(value))
        elif retry_time := _parse_http_date(value):
            delays.append(max(retry_time - server_time, 0))
    return min(max(delays), MAX_RETRY_AFTER_SECONDS) if delays else None


def _parse_http_date(value: str) -> float | None:
    with contextlib.suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(value)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return None


class UrlPoller:
    """`name` is `url` without its secrets. `report_failure` gets the reason for, and the delay after, an HTTP error."""

    def __init__(
        self,
        url: str,
        name: str,
        interval: float,
        tokens: TokenProvider | None,
        report_failure: Callable[[str, float], object],
    ) -> None:
        self._url, self._name, self._interval = url, name, interval
        self._tokens, self._report_failure = tokens, report_failure

    async def poll(self, process_snapshot: Callable[[bytes], Awaitable[None]]) -> NoReturn:
        """Pass each response body to `process_snapshot`. Raise OSError if a request gets no response."""
        backoff_seconds = self._interval
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT_SECONDS)) as session:
            while True:
                try:
                    body = await self._fetch_snapshot(session)
                except aiohttp.ClientResponseError as error:
                    requested_delay = parse_retry_delay(error.headers or {}, time.time())
                    delay = max(self._interval, backoff_seconds if requested_delay is None else requested_delay)
                    backoff_seconds = min(2 * backoff_seconds, MAX_BACKOFF_SECONDS)
                    hint = f"; {_AUTHORIZATION_HINT}" if error.status in (401, 403) else ""
                    self._report_failure(f"HTTP {error.status} from {error.request_info.url.host}{hint}", delay)
                except aiohttp.InvalidURL:
                    raise InputError(
                        f"{format_value(self._name)}: not a valid URL; write http://HOST:PORT/PATH"
                    ) from None
                except aiohttp.ClientError as error:  # Its message may contain the URL with credentials.
                    raise OSError(getattr(error, "strerror", None) or type(error).__name__) from None
                else:
                    await process_snapshot(body)
                    delay = backoff_seconds = self._interval
                await asyncio.sleep(delay)

    async def _fetch_snapshot(self, session: aiohttp.ClientSession) -> bytes:
        # aiohttp removes this header on a redirect to another scheme, host or port.
        headers = {"Authorization": f"Bearer {await self._tokens.get_token(session)}"} if self._tokens else {}
        async with session.get(self._url, headers=headers) as response:
            if response.status == 401 and self._tokens:
                self._tokens.discard_token()
            response.raise_for_status()
            body = bytearray()
            while len(body) <= MAX_PAYLOAD_BYTES and (chunk := await response.content.readany()):
                body += chunk
        return bytes(body)
