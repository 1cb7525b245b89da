"""Evaluates many logs in worker processes."""

import signal
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path

from streamer.engine.engine import Engine
from streamer.model.model import Model
from streamer.offline.flights.log_evaluation import LogOptions, LogResult, create_log_error, evaluate_log

_worker_arguments: tuple[Model, LogOptions]


def evaluate_logs(
    paths: Sequence[Path], model: Model, options: LogOptions, job_count: int
) -> Iterator[tuple[int, LogResult]]:
    """Yield the index and the result of each of `paths`, in order of completion."""
    if min(job_count, len(paths)) <= 1:
        yield from ((index, evaluate_log(path, model, options)) for index, path in enumerate(paths))
        return
    Engine(model)  # Load the kernels once, before the workers are forked.
    pending = deque(enumerate(paths))
    while pending:
        interrupted = yield from _run_pool(pending, model, options, min(job_count, len(pending)))
        # A worker that is killed fails every running log. Repeat each alone to find the one that caused it.
        for index, path in interrupted:
            if (yield from _run_pool(deque([(index, path)]), model, options, 1)):
                message = f"{path}: the process that read it was killed; check the log and the free memory"
                yield index, create_log_error(path, message)


def _run_pool(
    pending: deque[tuple[int, Path]], model: Model, options: LogOptions, job_count: int
) -> Generator[tuple[int, LogResult], None, list[tuple[int, Path]]]:
    """Consume `pending` until it is empty or a worker dies. Return the logs that were unfinished then."""
    running: dict[Future[LogResult], tuple[int, Path]] = {}
    with (
        ProcessPoolExecutor(job_count, initializer=_initialize_worker, initargs=(model, options)) as pool,
        suppress(BrokenProcessPool),
    ):
        while pending or running:
            while pending and len(running) < job_count:
                future = pool.submit(_evaluate_in_worker, pending[0][1])
                running[future] = pending.popleft()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                result = future.result()
                yield running.pop(future)[0], result
    return list(running.values())


def _initialize_worker(model: Model, options: LogOptions) -> None:
    global _worker_arguments
    _worker_arguments = model, options
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, without a traceback.


def _evaluate_in_worker(path: Path) -> LogResult:
    return evaluate_log(path, *_worker_arguments)
