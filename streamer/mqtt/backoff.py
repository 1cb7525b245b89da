"""Exponential backoff with jitter, for reconnection attempts."""

import asyncio
import random

MIN_DELAY_SECONDS = 0.1
MAX_DELAY_SECONDS = 3.0


class Backoff:
    def __init__(self) -> None:
        self._delay_seconds = 0.0

    def reset(self) -> None:
        """Make the next delay `MIN_DELAY_SECONDS`."""
        self._delay_seconds = 0.0

    async def wait_before_retry(self) -> None:
        """Double the delay, within its limits, and sleep for a random 50 to 100% of it."""
        self._delay_seconds = min(max(2 * self._delay_seconds, MIN_DELAY_SECONDS), MAX_DELAY_SECONDS)
        await asyncio.sleep(self._delay_seconds * random.uniform(0.5, 1))
