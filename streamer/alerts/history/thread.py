"""Runs the history's writes on one thread, so that a slow disk does not block the event loop."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import structlog

RETRY_INTERVAL_SECONDS = 1.0

T = TypeVar("T")

log = structlog.get_logger()


class DatabaseThread:
    def __init__(self) -> None:
        self.error_message: str | None = None
        """The cause of a failing write, while it is being retried."""
        self._executor = ThreadPoolExecutor(1, "history")

    async def call(self, function: Callable[..., T], *args: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, function, *args)

    async def call_with_retry(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function` until it raises no database or file error, such as that of a full disk."""
        has_failed = False
        while True:
            try:
                result = await self.call(function, *args)
            except (sqlite3.DatabaseError, OSError) as error:
                if not self.error_message:
                    log.error("the incident history cannot be written; alerts wait until it can", reason=str(error))
                self.error_message, has_failed = str(error), True
                await asyncio.sleep(RETRY_INTERVAL_SECONDS)
            else:
                if has_failed:
                    self.error_message = None
                return result

    def close(self) -> None:
        self._executor.shutdown(wait=False)
