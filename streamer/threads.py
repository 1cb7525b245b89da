"""Helpers for using several cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Output = TypeVar("Output")


def count_available_cores() -> int:
    """Return the number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_background(function: Callable[[Item], Output], items: Iterable[Item]) -> Iterator[Output]:
    """Do as `map`, but call `function` in another thread, while the caller's thread produces and consumes items.

    The calls are sequential, and at most one item ahead. If `items` raises, the outputs so far are yielded first.
    """
    pending: list[Future[Output]] = []
    iterator = iter(items)
    with ThreadPoolExecutor(1) as executor:
        while True:
            try:
                item = next(iterator)
            except Exception as error:
                yield from map(Future.result, pending)
                if isinstance(error, StopIteration):
                    return
                raise
            outputs = [future.result() for future in pending]
            pending = [executor.submit(function, item)]
            yield from outputs
