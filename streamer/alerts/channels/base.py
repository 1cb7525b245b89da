"""The interface of a channel, which sends alerts to one receiver."""

import hashlib
import os
import socket
import ssl
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar
from urllib.parse import SplitResult, urlsplit

from streamer.alerts.alert import Alert
from streamer.engine.step_result import Step
from streamer.errors import InputError

SEND_TIMEOUT_SECONDS = 10.0


class DeliveryError(Exception):
    """A receiver did not accept an alert. The message is logged, so it must not contain the URL."""

    def __init__(self, reason: str, retry_after_seconds: float = 0) -> None:
        super().__init__(reason)
        self.retry_after_seconds = retry_after_seconds


class Channel(ABC):
    batch_size: ClassVar[int]
    """The maximum number of alerts in flight."""
    sends_summaries: ClassVar[bool] = False
    """If true, one call of `send` gets the whole batch. Otherwise concurrent calls get one alert each."""
    mirrors_state: ClassVar[bool] = False
    """If true, the receiver shows the open incidents, so it also gets `incident.updated`."""
    includes_paths: ClassVar[bool] = False

    def __init__(self, name: str, url: str = "") -> None:
        self.name = name
        """The label in logs and metrics, such as `webhook-1`."""
        self.queue_name = f"{name.partition('-')[0]}-{hashlib.sha256(url.encode(errors='replace')).hexdigest()[:8]}"
        """Identifies the stored queue, independently of the order of the options and without revealing `url`."""

    @abstractmethod
    async def send(self, alerts: Sequence[Alert]) -> None:
        """Return when the receiver has accepted `alerts`. Any exception is a failed attempt."""

    def get_send_delay(self) -> float:
        """Return the seconds until the channel's rate limit allows the next `send`."""
        return 0

    async def close(self) -> None:  # noqa: B027
        """Release connections and threads."""


class TrackChannel(Channel):
    """A channel whose receiver also shows the tracks. They are not stored or retried: a newer belief follows."""

    sent_track_count = 0

    @abstractmethod
    def record_step(self, step: Step) -> None:
        """Mark the tracks of `step` for `send_tracks`. A track's newer belief replaces one that is not yet sent."""

    @abstractmethod
    async def send_tracks(self) -> None:
        """Send each marked track once."""


def describe_error(error: BaseException) -> str:
    """Return the cause of a failed attempt. The text of a library's exception is not used: it may quote the URL."""
    cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
    if isinstance(cause, DeliveryError):
        return str(cause)
    if isinstance(cause, TimeoutError):
        return f"no response within {SEND_TIMEOUT_SECONDS:g} s"
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed: {getattr(cause, 'reason', type(cause).__name__)}"
    if isinstance(cause, socket.gaierror):
        return "the host name does not resolve"
    return os.strerror(cause.errno) if isinstance(cause, OSError) and cause.errno else type(cause).__name__


def parse_url(name: str, url: str, schemes: Sequence[str], example: str) -> SplitResult:
    """Parse the URL of channel `name`. The InputError for an invalid one does not quote it."""
    try:
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.hostname.encode("idna") and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise InputError(f"{name}: the URL needs a scheme ({', '.join(schemes)}), a host and a valid port, as in {example}")
