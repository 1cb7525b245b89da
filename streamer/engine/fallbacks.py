"""Copies of a track's state from just before a jump of its clock, to return to if a wrong clock caused the jump.

The kernels process many rows at a time, but a copy must be made between two rows of its track. So a batch is split into
segments, and each copy is made at the start of one.
"""

from collections.abc import Iterator
from typing import NamedTuple

from streamer.engine.slot_pool import SlotPool
from streamer.maths.array_types import Ints

MIN_MESSAGES_BETWEEN_FALLBACKS = 50
"""On a sparse track every reading is a jump, and a segment for each would be slow. A new sensor is exempt."""


class StateCopy(NamedTuple):
    row_index: int
    """The copy holds the state before this admitted row."""
    source_slot: int
    target_slot: int
    source_channels: list[int]
    target_channels: list[int]


def split_into_segments(copies: list[StateCopy], slots: Ints) -> Iterator[tuple[list[StateCopy], slice]]:
    """Yield each segment of the rows, whose tracks are `slots`, with the copies to make before it."""
    start = scanned = 0
    modified_slots: set[int] = set()
    segment_copies: list[StateCopy] = []
    for copy in copies:
        modified_slots.update(slots[scanned : copy.row_index].tolist())
        scanned = copy.row_index
        if copy.source_slot in modified_slots:
            yield segment_copies, slice(start, scanned)
            start, modified_slots, segment_copies = scanned, set(), []
        segment_copies.append(copy)
    yield segment_copies, slice(start, len(slots))


def apply_copies(copies: list[StateCopy], slots: SlotPool, channels: SlotPool) -> None:
    source_slots, target_slots = [copy.source_slot for copy in copies], [copy.target_slot for copy in copies]
    source_channels = [row for copy in copies for row in copy.source_channels]
    target_channels = [row for copy in copies for row in copy.target_channels]
    for array in slots.arrays.values():
        array[target_slots] = array[source_slots]
    for array in channels.arrays.values():
        array[target_channels] = array[source_channels]
