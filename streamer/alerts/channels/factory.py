"""Creates the channels that the settings name."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import SecretStr

from streamer.alerts.channels.base import Channel
from streamer.alerts.channels.notification import NotificationChannel
from streamer.alerts.channels.webhook import WebhookChannel, load_signer
from streamer.alerts.settings import AlertSettings
from streamer.errors import create_missing_extra_error


def create_channels(settings: AlertSettings, state_directory: Path) -> list[Channel]:
    """Return a channel for each distinct URL. Raise InputError for an invalid URL or a missing extra."""
    channels: list[Channel] = [NotificationChannel(*item) for item in _name_urls("notify", settings.notify)]
    if settings.webhook:
        signer = load_signer(settings.webhook_secret, state_directory)
        channels += [WebhookChannel(*item, signer) for item in _name_urls("webhook", settings.webhook)]
    if settings.cot:
        try:
            from streamer.alerts.channels.cot import CotChannel
        except ImportError:
            raise create_missing_extra_error("--cot", "tak") from None
        channels += [CotChannel(*item) for item in _name_urls("cot", settings.cot)]
    return channels


def _name_urls(option: str, urls: Sequence[SecretStr]) -> Iterator[tuple[str, str]]:
    for number, url in enumerate(dict.fromkeys(url.get_secret_value().strip() for url in urls), 1):
        yield f"{option}-{number}", url
