"""The one clock of reports, `--explain` and flight results: a track's own `t`, shown as UTC where it is Unix time."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, time
from itertools import chain

import numpy as np

from streamer.errors import InputError, format_value
from streamer.offline.replay import select_events_until
from streamer.readers.located_events import LocatedEvent

MIN_UNIX_TIME = 1e8
"""A smaller `t`, about three years, counts from a boot or from a file's start. page/report-clock.js has it too."""
_MAX_UNIX_TIME = 1e11
_DAY_SECONDS = 86_400


def format_event_time(t: float) -> str:
    """Format `t` as reports show it. It is rounded up, so that `--explain` with that time includes the reading at `t`.

    >>> format_event_time(239.04), format_event_time(1_700_000_000)
    ('239.1 s', '2023-11-14 22:13:20 UTC')
    """
    if MIN_UNIX_TIME <= t < _MAX_UNIX_TIME:
        return f"{datetime.fromtimestamp(math.ceil(t), UTC):%Y-%m-%d %H:%M:%S} UTC"
    return f"{math.ceil(round(t * 10, 6)) / 10:.1f} s"


def parse_event_time(text: str, first_t: float) -> float:
    """Return the `t` that `text` names: seconds, an ISO date and time, or the first such time of day from `first_t`.

    >>> parse_event_time("239 s", 0), parse_event_time("22:14:00", 1_700_000_000)
    (239.0, 1700000040.0)
    """
    with suppress(ValueError):
        if not math.isnan(seconds := float(text.removesuffix("s"))):
            return seconds
    iso_text = text.removesuffix("UTC").strip()
    if first_t >= MIN_UNIX_TIME:
        with suppress(ValueError):
            moment = datetime.fromisoformat(iso_text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        with suppress(ValueError):
            time_of_day = time.fromisoformat(iso_text)
            seconds = datetime.combine(
                datetime.fromtimestamp(0, UTC), time_of_day, time_of_day.tzinfo or UTC
            ).timestamp()
            return math.floor(first_t) + (seconds - math.floor(first_t)) % _DAY_SECONDS
    raise InputError(
        f"--explain {format_value(text)}: give a time as the report shows it; the file starts at"
        f" {format_event_time(first_t)}"
    )


def select_events_until_time(events: Iterable[LocatedEvent], text: str) -> Iterator[LocatedEvent]:
    """Yield the events up to the time `text`, which `parse_event_time` reads."""
    iterator = iter(events)
    if (first := next(iterator, None)) is not None:
        first_t = next((t for t in np.ravel(np.array(first.event.t, object)) if isinstance(t, int | float)), 0)
        yield from select_events_until(chain([first], iterator), parse_event_time(text, first_t))
