"""Simulated traffic in which one clock is wrong, compared with the same traffic on right clocks."""

from typing import NamedTuple

import numpy as np

from simulators.scenarios import SCENARIOS
from simulators.traffic import records
from streamer import Engine
from streamer.engine.clock_offsets import STAGE_CLOCK
from streamer.protocol.payloads import from_record

CLOCKS = "radar-1", "radar-2", "rf", "telemetry", STAGE_CLOCK
RECEIVED = 2e9
"""A wall-clock time that says nothing about the sensors' clocks, as in a replay."""


class Trial(NamedTuple):
    agreement: dict[str, float]
    """For each output, the fraction of messages whose verdict equals the clean run's."""
    offsets: dict[str, float]


def simulate_records(track_count, seconds, seed):
    return list(records(SCENARIOS["mixed"], tracks=track_count, seconds=seconds, seed=seed))


def create_events(clean_records, clock=None, offset=0.0, start=0.0):
    """Return the events, in the same order, with `offset` added to the times of `clock` from `start` on."""
    return [
        from_record(
            record | {"t": record["t"] + offset}
            if record.get("sensor", STAGE_CLOCK) == clock and record["t"] >= start
            else record,
            RECEIVED,
        )
        for record in clean_records
    ]


def compare_verdicts(model, clean_records, clock, offset, start=0.0):
    engine = Engine(model)
    clean = Engine(model).step(create_events(clean_records))
    skewed = engine.step(create_events(clean_records, clock, offset, start))
    _, clean_rows, rows = np.intersect1d(clean.event_index, skewed.event_index, return_indices=True)
    agreement = {
        name: np.count_nonzero(result.verdict[clean_rows] == skewed.results[name].verdict[rows]) / len(clean)
        for name, result in clean.results.items()
    }
    return Trial(agreement, engine.clock_offsets)
