"""Finds gaps in a mission's data: intervals in which a track has no readings, or some of its inputs are stale."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamer.maths.array_types import Bools, Floats


@dataclass(frozen=True)
class Gap:
    t: float
    """Its start, on the track's clock."""
    seconds: float
    inputs: list[str] | None
    """The inputs without a fresh reading; None if the track has no readings at all."""


def find_gaps(t: Floats, precedes_gap: Bools, fresh: Bools, inputs: Sequence[str], min_seconds: float) -> list[Gap]:
    """Find the gaps of one track. `precedes_gap` marks the last row before each outage; `fresh` is (rows, inputs).

    An input that was never measured has no gaps. Inputs that are stale over the same interval share one gap.
    """
    gaps = [Gap(t[row], t[row + 1] - t[row], None) for row in np.flatnonzero(precedes_gap).tolist()]
    is_stale = np.logical_or.accumulate(fresh) & ~fresh
    inputs_by_interval = defaultdict(list)
    for column in np.flatnonzero(is_stale.any(axis=0)).tolist():
        edges = np.flatnonzero(np.diff(is_stale[:, column], prepend=False, append=False)).clip(max=len(t) - 1)
        for start, end in edges.reshape(-1, 2).tolist():
            if t[end] - t[start] > min_seconds:
                inputs_by_interval[start, end].append(inputs[column])
    return gaps + [Gap(t[start], t[end] - t[start], names) for (start, end), names in inputs_by_interval.items()]
