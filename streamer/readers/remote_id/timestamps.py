"""Reading times from the timestamp of a Location message, which counts seconds since the full hour."""

import re
from typing import Any, NamedTuple

from streamer.readers.default_timestamps import MIN_INCREMENT_SECONDS, NominalClock

HOUR_SECONDS = 3600
MAX_RECEPTION_DELAY_SECONDS = 3
"""A timestamp further than this from the receiver's clock is not used."""
MAX_STEP_ERROR_SECONDS = 10
"""How far a timestamp may fall, or advance beyond the time between arrivals, before it counts as a clock jump."""
MAX_REPEAT_SECONDS = 3
MAX_REPEAT_COUNT = 30
"""A timestamp that repeats for longer, or more often, counts as a stopped clock."""

_MINUTES_AND_SECONDS = re.compile(r"(\d{1,2})\smin\s(\d{1,2}(?:\.\d+)?)\ss")


def parse_timestamp(text: Any) -> float | None:
    """Return the seconds since the full hour, or None if the timestamp is unknown.

    >>> parse_timestamp("12 min 3.1000000000000227 s"), parse_timestamp("Unknown")
    (723.1, None)
    """
    match = _MINUTES_AND_SECONDS.fullmatch(text) if isinstance(text, str) else None
    return round(60 * int(match[1]) + float(match[2]), 1) if match else None


def get_fix_time(timestamp: float, receiver_time: float) -> float | None:
    """Return `timestamp` as Unix time, or None if it is unset or disagrees with `receiver_time`.

    >>> get_fix_time(3599.5, 7200.25), get_fix_time(1800.0, 7200.25)
    (7199.5, None)
    """
    if not 0 < timestamp <= HOUR_SECONDS:
        return None
    fix_time = round((receiver_time - timestamp) / HOUR_SECONDS) * HOUR_SECONDS + round(timestamp, 1)
    return fix_time if abs(fix_time - receiver_time) <= MAX_RECEPTION_DELAY_SECONDS else None


class DroneClock(NamedTuple):
    """One track's time, for formats in which the timestamp is the only clock."""

    timestamp: float | None
    t: float
    """The reading time that was given to `timestamp`."""
    received: float | None
    """The arrival time of that reading; None in a file."""
    is_running: bool = False
    """Whether the timestamp has been advancing. Some transmitters send a constant."""
    repeat_count: int = 0


def advance_clock(
    clock: DroneClock | None, timestamp: float | None, received: float | None, nominal_clock: NominalClock
) -> DroneClock:
    """Return the track's clock after a message; its `t` is the reading's time.

    1. A track starts at `received` or, in a file, at `timestamp`.
    2. A new timestamp moves `t` by the same step, modulo one hour.
    3. A repeated timestamp of a running clock is a retransmitted fix, and keeps its `t`.
    4. If the timestamp is None, has stopped or has jumped, the step is the time between arrivals or, in a file, the
       nominal interval.
    """
    if clock is None:
        return DroneClock(timestamp, (timestamp or 0.0) if received is None else received, received)
    elapsed = None if received is None or clock.received is None else max(received - clock.received, 0)
    if timestamp is not None and clock.timestamp is not None:
        step = round((timestamp - clock.timestamp + MAX_STEP_ERROR_SECONDS) % HOUR_SECONDS - MAX_STEP_ERROR_SECONDS, 1)
        if step and step <= (HOUR_SECONDS / 2 if elapsed is None else elapsed + MAX_STEP_ERROR_SECONDS):
            return DroneClock(timestamp, round(clock.t + step, 6), received, is_running=True)
        is_retransmission = clock.repeat_count < MAX_REPEAT_COUNT and (elapsed or 0) <= MAX_REPEAT_SECONDS
        if not step and clock.is_running and is_retransmission:
            return clock._replace(repeat_count=clock.repeat_count + 1)
    if elapsed is None:
        nominal_clock.used = True
        elapsed = nominal_clock.interval
    # Messages of one journal record share their arrival time, and equal times would make them duplicates.
    return DroneClock(timestamp, clock.t + max(elapsed, MIN_INCREMENT_SECONDS), received)
