"""Bearer tokens for a polled URL: a fixed token, or OAuth 2.0's client credentials grant (RFC 6749, section 4.4).

No message of this module contains a token, a secret or a response body.
"""

import ipaddress
import math
import os
import re
import time
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

import aiohttp
import orjson

from streamer.errors import InputError

OPENSKY_HOST = "opensky-network.org"
OPENSKY_TOKEN_URL = "https://auth.opensky-network.org/auth/realms/opensky-network/protocol/openid-connect/token"
DEFAULT_LIFETIME_SECONDS = 1800
"""The lifetime of OpenSky's tokens, assumed for a response without `expires_in`."""
_MAX_SECRET_BYTES = 65_536
_TOKEN_PATTERN = re.compile(r"[!-~]+")


class TokenProvider(Protocol):
    async def get_token(self, session: aiohttp.ClientSession) -> str:
        """Return the token for the next request."""

    def discard_token(self) -> None:
        """Forget a token that the source has rejected."""


class FixedToken:
    """The token in `path`, which is read for each request so that another program can renew it, or else `token`."""

    def __init__(self, path: Path | None, token: str) -> None:
        self._path, self._token = path, token
        self._read_token()

    async def get_token(self, session: aiohttp.ClientSession) -> str:
        try:
            return self._read_token()
        except InputError as error:  # The file may be in the middle of its renewal.
            raise OSError(str(error)) from None

    def discard_token(self) -> None:
        """Do nothing: no token is cached."""

    def _read_token(self) -> str:
        token = (_read_secret_file(self._path) if self._path else self._token).strip().removeprefix("Bearer ")
        if not _TOKEN_PATTERN.fullmatch(token):
            raise InputError(f"{self._path or 'STREAMER_SOURCE_TOKEN'}: not a token; give only the token, on one line")
        return token


class ClientCredentials:
    """Requests tokens from `token_url`, and renews each after 90% of its lifetime."""

    def __init__(self, token_url: str, client_id: str, client_secret: str) -> None:
        self._token_url = token_url
        self._form = {"grant_type": "client_credentials", "client_id": client_id, "client_secret": client_secret}
        self._token, self._renewal_time = "", -math.inf

    async def get_token(self, session: aiohttp.ClientSession) -> str:
        if (request_time := time.monotonic()) < self._renewal_time:
            return self._token
        # A redirect with status 307 would send the secret to another URL.
        async with session.post(self._token_url, data=self._form, allow_redirects=False) as response:
            if response.status in (400, 401) and not self._token:
                raise InputError(
                    f"{urlsplit(self._token_url).hostname} rejected the client id and secret"
                    f" (HTTP {response.status}); check them in the account's API client"
                )
            response.raise_for_status()
            try:
                body = orjson.loads(await response.read())
                token, lifetime = body["access_token"], float(body.get("expires_in", DEFAULT_LIFETIME_SECONDS))
                if not _TOKEN_PATTERN.fullmatch(token):
                    raise ValueError
            except (ValueError, KeyError, TypeError):
                raise OSError(
                    f"the token URL gave no access_token (HTTP {response.status}); check --token-url"
                ) from None
        self._token, self._renewal_time = str(token), request_time + 0.9 * lifetime
        return self._token

    def discard_token(self) -> None:
        self._renewal_time = -math.inf


def create_token_provider(
    source_url: str, token_file: Path | None, credentials_file: Path | None, token_url: str | None
) -> TokenProvider | None:
    """Return the provider that the arguments or the STREAMER_SOURCE_* variables configure, or None if they set none."""
    token, client_id, client_secret = (
        os.environ.get(f"STREAMER_SOURCE_{name}", "") for name in ("TOKEN", "CLIENT_ID", "CLIENT_SECRET")
    )
    has_token, has_credentials = token_file or token, credentials_file or client_id or client_secret or token_url
    if not has_token and not has_credentials:
        return None
    if has_token and has_credentials:
        raise InputError("both a token and client credentials are given; give one of them")
    host = _get_secure_host(source_url, "the source")
    if has_token:
        return FixedToken(token_file, token)
    if credentials_file:
        client_id, client_secret = _read_credentials(credentials_file)
    if not client_id or not client_secret:
        raise InputError("give --credentials-file, or both STREAMER_SOURCE_CLIENT_ID and STREAMER_SOURCE_CLIENT_SECRET")
    if not token_url and host.removeprefix("www.") != OPENSKY_HOST:
        raise InputError(f"{host} is not {OPENSKY_HOST}; give the URL that issues its tokens in --token-url")
    _get_secure_host(token_url := token_url or OPENSKY_TOKEN_URL, "--token-url")
    return ClientCredentials(token_url, client_id, client_secret)


def _get_secure_host(url: str, name: str) -> str:
    """Return the host of `url`. Raise InputError, with `name` as the location, unless a secret can be sent to it."""
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        if parts.scheme != "https" and host != "localhost" and not ipaddress.ip_address(host).is_loopback:
            raise ValueError
    except ValueError:
        raise InputError(f"{name}: a secret is sent only over https:// or to this machine; change the URL") from None
    if parts.username is not None:
        raise InputError(f"{name}: the URL has a user name, which cannot be combined with a token; remove it")
    return host


def _read_secret_file(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_MAX_SECRET_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a readable file") from None


def _read_credentials(path: Path) -> tuple[str, str]:
    text = _read_secret_file(path)
    try:
        fields = {key.replace("_", "").lower(): value for key, value in orjson.loads(text).items()}
        return fields["clientid"].strip(), fields["clientsecret"].strip()
    except (ValueError, KeyError, AttributeError):
        raise InputError(
            f'{path}: not a credentials file; write {{"clientId": "...", "clientSecret": "..."}}'
        ) from None
