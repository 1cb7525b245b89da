"""The MQTT broker's address, credentials and TLS settings."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from pydantic import SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from streamer.errors import InputError, format_unknown_name, format_value

ProtocolVersion = Literal["auto", "3.1.1", "5"]

_DEFAULT_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883, "ws": 80, "wss": 443}


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    scheme: str = "mqtt"
    path: str = ""
    protocol: ProtocolVersion = "auto"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    is_unrestricted: bool = False
    """True for the embedded broker, which has no ACL and no limits, so the checks for them are skipped."""

    @property
    def uses_websockets(self) -> bool:
        return self.scheme in ("ws", "wss")

    def __str__(self) -> str:
        """Return the URL without credentials."""
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}{self.path}"


class BrokerSettings(BaseSettings):
    """Connection settings for every command that connects. Each can come from a STREAMER_* variable."""

    model_config = SettingsConfigDict(
        env_prefix="STREAMER_", env_ignore_empty=True, extra="forbid", coerce_numbers_to_str=True
    )

    broker: SecretStr = SecretStr("mqtt://127.0.0.1:1883")
    protocol: ProtocolVersion = "auto"
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def resolve(self) -> Broker:
        """Parse the URL and load the password and certificate files. Raise InputError on an invalid setting."""
        url = self.broker.get_secret_value().strip()
        error_prefix = "broker " + format_value(re.sub(r"(^|(?<=://))(?!\w+://).*@", "", url))
        try:
            parts = urlsplit(url if "://" in url else f"mqtt://{url}")
            port = parts.port
            if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
                raise ValueError
            parts.hostname.encode("idna")
        except ValueError:
            raise InputError(
                f"{error_prefix}: not a broker's address; write mqtt://HOST:PORT, "
                "and give a password in STREAMER_PASSWORD"
            ) from None
        if parts.scheme not in _DEFAULT_PORTS:
            raise InputError(f"{error_prefix}: {format_unknown_name('scheme', parts.scheme, _DEFAULT_PORTS)}")
        uses_tls = parts.scheme in ("mqtts", "ssl", "wss")
        if not uses_tls and (self.ca_file or self.cert_file or self.key_file):
            raise InputError(
                f"{error_prefix}: certificates are given, but this scheme has no TLS; use mqtts:// or wss://"
            )
        username = unquote(parts.username) if parts.username else self.username
        password = unquote(parts.password) if parts.password else self._read_password()
        if password and not username:
            raise InputError(f"{error_prefix}: a password is given without a user; set STREAMER_USERNAME")
        path = (parts.path or "/mqtt") if parts.scheme in ("ws", "wss") else ""
        tls = self._create_tls_context() if uses_tls else None
        port = port or _DEFAULT_PORTS[parts.scheme]
        return Broker(parts.hostname, port, parts.scheme, path, self.protocol, username, password, tls)

    def _read_password(self) -> str | None:
        if self.password_file:
            return self.password_file.read_text("utf-8-sig", "replace").rstrip("\r\n")
        return self.password.get_secret_value() if self.password else None

    def _create_tls_context(self) -> ssl.SSLContext:
        if self.key_file and not self.cert_file:
            raise InputError(f"{self.key_file}: a key needs its certificate; set STREAMER_CERT_FILE too")
        file_names = str(self.ca_file)
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                file_names = f"{self.cert_file} and {self.key_file or 'its key'}"
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise InputError(f"{file_names}: {error.strerror}; give readable, unencrypted PEM files") from None
        return context


def resolve_broker(url: str | Broker) -> Broker:
    """Return the broker at `url`, with credentials and certificates from the environment."""
    if isinstance(url, Broker):
        return url
    try:
        return BrokerSettings(broker=SecretStr(url)).resolve()
    except ValidationError as error:
        first_error = error.errors()[0]
        raise InputError(f"STREAMER_{str(first_error['loc'][0]).upper()}: {first_error['msg']}") from None
