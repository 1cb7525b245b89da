"""Runs a file's events through the engine in batches."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamer.engine.engine import Engine
from streamer.engine.events import Event, Frame
from streamer.engine.step_result import Step
from streamer.model.model import Model
from streamer.readers.input_file import ErrorCallback
from streamer.readers.located_events import LocatedEvent, remap_locator
from streamer.site.zones import Site
from streamer.threads import count_available_cores

BATCH_ROWS = 8192


def create_replay_engine(model: Model, site: Site | None) -> Engine:
    """Return an engine that divides each large batch by track among all available cores."""
    return Engine(model, site=site, thread_count=count_available_cores())


def replay_events(
    events: Iterable[LocatedEvent], engine: Engine, report: ErrorCallback, *, observed: bool = False
) -> Iterator[Step]:
    """Yield the engine's step for each batch. Pass each rejected row to `report`, with its location in the file."""
    return (step for step, _ in replay_batches(events, engine, report, observed=observed))


def replay_batches(
    events: Iterable[LocatedEvent], engine: Engine, report: ErrorCallback, *, observed: bool = False
) -> Iterator[tuple[Step, list[Event]]]:
    """Like `replay_events`, but yield each step with its events."""
    # Observations take several kB for each row, and a frame of a table can have over 50,000 rows.
    for batch in _batch_events(_split_large_frames(events) if observed else events):
        batch_events: list[Event] = [event for event, _ in batch]
        step = engine.step(batch_events, observed=observed)
        for rejection in step.refused:
            report(f"{batch[rejection.event].row_locator(rejection.row or 0)}: {rejection.reason}")
        yield step, batch_events


def count_rows(step: Step) -> dict[str, int]:
    """Return the number of beliefs, and of each kind of loss other than rejection, by a label for users."""
    return {
        "beliefs": len(step),
        "duplicates": step.duplicates,
        "late stage changes": step.late,
        "readings too old to use": step.too_old,
        "tracks evicted": step.evicted,
    }


def select_events_until(events: Iterable[LocatedEvent], t: float) -> Iterator[LocatedEvent]:
    """Yield the events at or before time `t`, on each track's own clock, and those without a time."""
    for located_event in events:
        event, locate = located_event
        if isinstance(event, Frame) and isinstance(event.t, np.ndarray):
            rows = np.flatnonzero(~(event.t > t)).tolist()
            yield LocatedEvent(event.select_rows(rows), remap_locator(locate, rows))
        else:
            yield from (
                row
                for row in located_event.split_rows()
                if not isinstance(row.event.t, int | float) or row.event.t <= t
            )


def _split_large_frames(events: Iterable[LocatedEvent]) -> Iterator[LocatedEvent]:
    for located_event in events:
        event, locate = located_event
        if not isinstance(event, Frame) or len(event.track) <= BATCH_ROWS:
            yield located_event
            continue
        for start in range(0, len(event.track), BATCH_ROWS):
            rows = list(range(start, min(start + BATCH_ROWS, len(event.track))))
            yield LocatedEvent(event.select_rows(rows), remap_locator(locate, rows))


def _batch_events(events: Iterable[LocatedEvent]) -> Iterator[list[LocatedEvent]]:
    batch, row_count = [], 0
    for located_event in events:
        batch.append(located_event)
        row_count += len(located_event.event.track) if isinstance(located_event.event, Frame) else 1
        if row_count >= BATCH_ROWS:
            yield batch
            batch, row_count = [], 0
    if batch:
        yield batch
