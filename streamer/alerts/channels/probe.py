"""Sends a test alert."""

import asyncio
from collections.abc import Sequence

from streamer.alerts.alert import create_test_alert
from streamer.alerts.channels.base import Channel, describe_error


async def probe_channels(channels: Sequence[Channel]) -> dict[str, str | None]:
    """Send a test alert to each channel once, close the channels, and return each one's error or None, by name."""
    alert = create_test_alert()
    errors = await asyncio.gather(*(channel.send([alert]) for channel in channels), return_exceptions=True)
    await asyncio.gather(*(channel.close() for channel in channels))
    return {
        channel.name: describe_error(error) if error else None for channel, error in zip(channels, errors, strict=True)
    }
