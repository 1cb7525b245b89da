"""Signal handling outside the event loop. It imports no third-party package, so that it can be installed first."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType

INTERRUPTED_EXIT_STATUS = 130
_LONG_RUNNING_COMMANDS = (["serve"], ["cluster", "gateway"], ["cluster", "worker"])
_UNINTERRUPTIBLE_MODULES = ("numba.", "llvmlite.", "importlib._bootstrap")
"""Under these modules, ctypes callbacks and C extensions print a KeyboardInterrupt or convert it to another error."""

_deferred_signals: set[int] = set()


@dataclass
class InterruptGuard:
    """A SIGINT handler that exits immediately during a compilation or an import, and otherwise calls `interrupt`."""

    interrupt: Callable[[], None]

    def __call__(self, _signal_number: int, _frame: FrameType | None) -> None:
        if any(map(_is_uninterruptible, sys._current_frames().values())):
            with contextlib.suppress(OSError, ValueError, RuntimeError):
                sys.stdout.flush()
            os._exit(INTERRUPTED_EXIT_STATUS)
        self.interrupt()


def raise_keyboard_interrupt() -> None:
    raise KeyboardInterrupt


def install_startup_handlers(arguments: list[str]) -> None:
    """Guard SIGINT and, if the command line `arguments` start a service or a cluster process, defer SIGHUP."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, InterruptGuard(raise_keyboard_interrupt))
    if hasattr(signal, "SIGHUP") and any(arguments[: len(command)] == command for command in _LONG_RUNNING_COMMANDS):
        signal.signal(signal.SIGHUP, lambda signal_number, _: _deferred_signals.add(signal_number))


def pop_deferred_signal(signal_number: int) -> bool:
    """Return whether `signal_number` has been deferred since the previous call."""
    is_deferred = signal_number in _deferred_signals
    _deferred_signals.discard(signal_number)
    return is_deferred


def _is_uninterruptible(frame: FrameType | None) -> bool:
    while frame and not frame.f_globals.get("__name__", "").startswith(_UNINTERRUPTIBLE_MODULES):
        frame = frame.f_back
    return frame is not None
