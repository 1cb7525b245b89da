"""Sends alerts to people's chat, mail and push services through Apprise, and merges a burst into summaries."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from streamer.alerts.alert import Alert
from streamer.alerts.channels.base import Channel, DeliveryError
from streamer.alerts.text import format_details, format_summary, format_title
from streamer.errors import InputError, create_missing_extra_error

RATE_WINDOW_SECONDS = 180
MIN_INTERVAL_SECONDS = 1.0
MAX_INTERVAL_SECONDS = 30.0
_NOTIFY_TYPES = {"incident.escalated": "failure", "incident.opened": "warning", "sensor.silent": "warning"}


class NotificationChannel(Channel):
    batch_size = 2000
    sends_summaries = True

    def __init__(self, name: str, url: str) -> None:
        super().__init__(name, url)
        try:
            import apprise
        except ImportError:
            raise create_missing_extra_error("--notify", "notify") from None
        # Apprise's log records can quote the URL.
        logging.getLogger("apprise").propagate = False
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(app_id="streamer", app_desc="streamer"))
        if not self._apprise.add(apprise.Apprise.instantiate(url, self._apprise.asset) or []) or not self._apprise:
            raise InputError(f"{name}: Apprise does not accept the URL; see its list of services, as in ntfys://TOPIC")
        self._executor = ThreadPoolExecutor(1, name)
        self._send_times: list[float] = []

    def get_send_delay(self) -> float:
        """The minimum interval doubles with each message of the last `RATE_WINDOW_SECONDS`."""
        if not self._send_times:
            return 0
        interval = min(MIN_INTERVAL_SECONDS * 2.0 ** (len(self._send_times) - 1), MAX_INTERVAL_SECONDS)
        return max(self._send_times[-1] + interval - time.monotonic(), 0)

    async def send(self, alerts: Sequence[Alert]) -> None:
        title, text = (
            format_summary(alerts) if len(alerts) > 1 else (format_title(alerts[0]), format_details(alerts[0]))
        )
        alert_types = {alert.type for alert in alerts}
        notify_type = next((value for key, value in _NOTIFY_TYPES.items() if key in alert_types), "info")
        notify = partial(
            self._apprise.notify, _disable_mentions(text), _disable_mentions(title), notify_type, body_format="text"
        )
        if not await asyncio.get_running_loop().run_in_executor(self._executor, notify):
            raise DeliveryError(
                "the service is unreachable or rejected the message; diagnose with: apprise -vv -b x URL"
            )
        now = time.monotonic()
        self._send_times = [*(sent for sent in self._send_times if sent > now - RATE_WINDOW_SECONDS), now]

    async def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


def _disable_mentions(text: str) -> str:
    """Insert zero-width spaces, so that a track named `@everyone` or `<!channel>` notifies no chat group."""
    return text.replace("@", "@\u200b").replace("<", "<\u200b")
