"""Posts each alert as JSON, signed as the Standard Webhooks specification describes."""

import base64
import os
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import orjson
from pydantic import SecretStr
from standardwebhooks import Webhook

from streamer.alerts.alert import Alert
from streamer.alerts.channels import base
from streamer.alerts.channels.base import Channel, DeliveryError, parse_url
from streamer.errors import InputError
from streamer.file_writes import write_atomically

SECRET_FILE_NAME = "webhook-secret"
MIN_SECRET_BYTES = 24
_SECRET_PREFIX = "whsec_"


class WebhookChannel(Channel):
    batch_size = 4
    includes_paths = True

    def __init__(self, name: str, url: str, signer: Webhook) -> None:
        super().__init__(name, url)
        parse_url(name, url, ("http", "https"), "https://example.org/hook")
        self._url, self._signer = url, signer
        self._session: aiohttp.ClientSession | None = None

    async def send(self, alerts: Sequence[Alert]) -> None:
        (alert,) = alerts
        self._session = self._session or aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        body, now = orjson.dumps(alert.body), datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "User-Agent": "streamer",
            "webhook-id": alert.key,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(alert.key, now, body.decode()),
        }
        timeout = aiohttp.ClientTimeout(total=base.SEND_TIMEOUT_SECONDS)
        async with self._session.post(
            self._url, data=body, headers=headers, allow_redirects=False, timeout=timeout
        ) as response:
            if not 200 <= response.status < 300:
                retry_after = response.headers.get("Retry-After", "")
                raise DeliveryError(f"HTTP {response.status}", float(retry_after) if retry_after.isdecimal() else 0)

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def write_secret_file(path: Path, content: bytes) -> None:
    """Create `path` atomically, readable only by its owner."""
    temp_path = path.with_suffix(f".{os.getpid()}")
    temp_path.touch(mode=0o600)
    write_atomically(path, content, temp_path=temp_path)


def load_signer(secret: SecretStr | None, state_directory: Path) -> Webhook:
    """Return a signer with `secret` or, by default, with the key in `state_directory`, generated on first use."""
    path = state_directory / SECRET_FILE_NAME
    if not secret and not path.exists():
        state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_secret_file(path, _SECRET_PREFIX.encode() + base64.b64encode(secrets.token_bytes(32)) + b"\n")
    text = secret.get_secret_value() if secret else path.read_text("ascii", "replace")
    encoded_key = text.strip().removeprefix(_SECRET_PREFIX).rstrip("=")
    try:
        key = base64.b64decode(encoded_key + "=" * (-len(encoded_key) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_SECRET_BYTES:
        raise InputError(
            f"{'webhook_secret' if secret else path}: not the base64 of at least {MIN_SECRET_BYTES} bytes; "
            f"generate one with: echo {_SECRET_PREFIX}$(openssl rand -base64 32)"
        )
    return Webhook(key)
