"""Helpers for asyncio: the event loop, signal handlers, timeouts and concurrent tasks."""

import asyncio
import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from streamer.process_signals import InterruptGuard, pop_deferred_signal

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run `main` like `asyncio.run`, on uvloop or, on Windows, on the selector loop that the MQTT client requires."""
    if sys.platform == "win32":
        factory = asyncio.SelectorEventLoop
    else:
        from uvloop import new_event_loop as factory
    with asyncio.Runner(loop_factory=factory) as runner:
        guard = signal.getsignal(signal.SIGINT)
        if isinstance(guard, InterruptGuard) and threading.current_thread() is threading.main_thread():
            main = _cancel_on_interrupt(main, guard)
        return runner.run(main)


async def _cancel_on_interrupt(main: Coroutine[Any, Any, T], guard: InterruptGuard) -> T:
    """Make the first SIGINT cancel `main`. `asyncio.Runner` does that only under the default SIGINT handler."""
    task, previous_interrupt = asyncio.ensure_future(main), guard.interrupt

    def cancel_task() -> None:
        guard.interrupt = previous_interrupt
        task.get_loop().call_soon_threadsafe(task.cancel)

    guard.interrupt = cancel_task
    try:
        return await task
    except asyncio.CancelledError:
        if guard.interrupt is previous_interrupt:
            raise KeyboardInterrupt from None
        raise
    finally:
        guard.interrupt = previous_interrupt


def add_signal_handlers(**handlers: Callable[[], None]) -> None:
    """Register handlers by signal name, as in `SIGTERM=stop`. Signals that the platform lacks are skipped.

    A handler is called immediately if its signal was deferred during start-up.
    """
    for name, handler in handlers.items():
        with contextlib.suppress(AttributeError, NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(getattr(signal, name), handler)
            if pop_deferred_signal(getattr(signal, name)):
                handler()


async def wait_for_event(event: asyncio.Event, timeout_seconds: float | None) -> bool:
    """Wait until `event` is set or the timeout expires, and return whether it is set. None disables the timeout."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_seconds):
            await event.wait()
    return event.is_set()


async def wait_for_stop_signal(timeout_seconds: float | None) -> None:
    """Wait for SIGINT or SIGTERM, or until `timeout_seconds` have elapsed."""
    stop = asyncio.Event()
    add_signal_handlers(SIGINT=stop.set, SIGTERM=stop.set)
    await wait_for_event(stop, timeout_seconds)


async def run_until_first_completed(*coroutines: Coroutine[Any, Any, Any]) -> None:
    """Run `coroutines` until one ends, then cancel the others. Its exception is not wrapped in an ExceptionGroup."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()
