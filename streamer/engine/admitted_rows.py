"""The rows of a batch that the track registry has admitted, and the kernel that admits the usual ones."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamer.engine.clock_comparison import TOLERANCE_SECONDS
from streamer.engine.duplicate_filter import add_digest
from streamer.engine.event_validation import (
    KIND,
    READING,
    RECEIVED,
    SAME_STAGE,
    SENSOR_INDEX,
    STAGE_INDEX,
    TIME,
    Hashes,
)
from streamer.engine.fallbacks import StateCopy
from streamer.engine.track_clock import Track
from streamer.engine.track_table import MAX_SENSORS, TrackTable
from streamer.maths.array_types import Floats, Ints, Records
from streamer.maths.jit import compiled, inlined


class AdmittedColumns(NamedTuple):
    """The admitted rows as contiguous arrays of shape (row_count,)."""

    batch_row: Ints
    """The row's index in the `ValidatedBatch`."""
    track_index: Ints
    slot: Ints
    channel: Ints
    seq: Ints
    stage: Ints
    t: Floats
    """The row's own time."""
    track_t: Floats
    """The track's clock after the row."""
    shift: Floats
    """What to subtract from the track's times to publish them."""
    track_channels: Ints
    """Shape (row_count, MAX_SENSORS). The channels of the row's track, padded with 0."""


_INTEGER_COLUMN_COUNT, _TIME_COLUMN_COUNT = 6, 3
_TRACK_INDEX = 1
_ROW_COUNT, _DUPLICATE_COUNT = range(2)


class ExpiredTrack(NamedTuple):
    row_index: int
    """The number of admitted rows before it expired."""
    name: str
    id: str
    t: float
    seq: int


class AdmittedRows:
    """The rows to apply, and what happened to tracks between them."""

    def __init__(self, table: TrackTable, capacity: int) -> None:
        self.names: list[str] = []
        self.ids: list[str] = []
        self.appeared: list[int] = []
        self.restarted: list[tuple[int, int]] = []
        """(row index, the track's previous slot) for each clock restart and each return to a fallback."""
        self.copies: list[StateCopy] = []
        self.expired: list[ExpiredTrack] = []
        self.late = self.evicted = 0
        self.too_old_by_sensor: dict[str, int] = {}
        self._table, self._counts = table, np.zeros(2, np.intp)
        self._integers = np.empty((_INTEGER_COLUMN_COUNT, capacity), np.intp)
        self._times = np.empty((_TIME_COLUMN_COUNT, capacity))
        self._channels = np.zeros((capacity, MAX_SENSORS), np.intp)

    def __len__(self) -> int:
        return int(self._counts.item(_ROW_COUNT))

    @property
    def duplicates(self) -> int:
        return int(self._counts.item(_DUPLICATE_COUNT))

    def count_duplicate(self) -> None:
        self._counts[_DUPLICATE_COUNT] += 1

    def admit_in_sync_readings(self, start: int, *arguments: Any) -> int:
        """Admit the batch's rows from `start` on, and return the index of the first that needs `TrackRegistry`."""
        arrays = self._table.pool.arrays
        outputs = self._integers, self._times, self._channels, self._counts
        return _admit_in_sync_readings(start, arrays["record"], arrays["channels"], *outputs, *arguments)

    def append_row(self, batch_row: int, track_index: int, track: Track, channel: int, t: float) -> None:
        """Append a row for `track`, and advance its `seq`."""
        row = len(self)
        track.seq += 1
        self._integers[:, row] = batch_row, track_index, track.slot, channel, track.seq, track.stage
        self._times[:, row] = t, track.t, track.shift
        self._channels[row, : len(track.channels)] = [channel.row for channel in track.channels.values()]
        self._counts[_ROW_COUNT] = row + 1

    def append_stage_rows(self, batch_row: int, track_indices: Ints) -> None:
        """Append a row without values for each of `track_indices`, and enlarge the capacity by as many."""
        row, count, records = len(self), len(track_indices), self._table.records.take(track_indices)
        channels = self._table.get_channel_rows(track_indices)
        integers = (
            np.full(count, batch_row),
            track_indices,
            records["slot"],
            channels[:, 0],
            records["seq"],
            records["stage"],
        )
        times = records["t"], records["t"], records["shift"]
        self._integers = np.hstack((self._integers[:, :row], integers, self._integers[:, row:]))
        self._times = np.hstack((self._times[:, :row], times, self._times[:, row:]))
        self._channels = np.vstack((self._channels[:row], channels, self._channels[row:]))
        self._counts[_ROW_COUNT] += count

    def resolve_names(self) -> None:
        """Extend `names` and `ids` to all rows. Call it last, and before a track's row is reused."""
        indices, arrays = self._integers[_TRACK_INDEX, len(self.names) : len(self)], self._table.pool.arrays
        self.names += arrays["name"].take(indices).tolist()
        self.ids += arrays["id"].take(indices).tolist()

    def to_columns(self) -> AdmittedColumns:
        count = len(self)
        return AdmittedColumns._make((*self._integers[:, :count], *self._times[:, :count], self._channels[:count]))


@compiled
def _admit_in_sync_readings(
    start: int,
    records: Records,
    channels: Records,
    integers: Ints,
    times: Floats,
    track_channels: Ints,
    counts: Ints,
    metadata: Floats,
    track_indices: Ints,
    sensor_hashes: Hashes,
    row_digests: Hashes,
    horizon: float,
    max_digest_count: int,
    digest_table: Hashes,
    digests: Hashes,
    digest_count: Ints,
    older_digest_table: Hashes,
) -> int:
    """This is transition 1 of `track_clock`, for a reading on a known channel that starts no clock comparison."""
    for batch_row in range(start, len(metadata)):
        track_index, raw_t, received = (
            track_indices[batch_row],
            metadata[batch_row, TIME],
            metadata[batch_row, RECEIVED],
        )
        track, stage = records[track_index], int(metadata[batch_row, STAGE_INDEX])
        if (
            metadata[batch_row, KIND] != READING
            or not (track.serial and track.is_in_sync)
            or digest_count[0] >= max_digest_count
        ):
            return batch_row
        position, sensor = 0, sensor_hashes[int(metadata[batch_row, SENSOR_INDEX])]
        while position < track.channel_count and channels[track_index, position].sensor != sensor:
            position += 1
        if position == track.channel_count:
            return batch_row
        channel = channels[track_index, position]
        if math.isnan(raw_t):
            t = track.t + max(received - track.received, 0.0)
        else:
            t = raw_t - channel.offset
            if not _is_in_sync(track, t, horizon) or (stage != SAME_STAGE and t - track.shift < track.stage_t):
                return batch_row
            digest = row_digests[batch_row] ^ channel.salt
            if not add_digest(digest, digest_table, digests, digest_count, older_digest_table):
                counts[_DUPLICATE_COUNT] += 1
                continue
            track.last_reading_t = max(track.last_reading_t, t)
            if stage != SAME_STAGE:
                track.stage_t = t - track.shift
        if stage != SAME_STAGE:
            track.stage = stage
        track.t, channel.t, track.received, track.seq = max(track.t, t), max(channel.t, t), received, track.seq + 1
        row = counts[_ROW_COUNT]
        integers[0, row], integers[1, row], integers[2, row] = batch_row, track_index, track.slot
        integers[3, row], integers[4, row], integers[5, row] = channel.row, track.seq, track.stage
        times[0, row], times[1, row], times[2, row] = t, track.t, track.shift
        for position in range(track.channel_count):
            track_channels[row, position] = channels[track_index, position].row
        counts[_ROW_COUNT] += 1
    return len(metadata)


@inlined
def _is_in_sync(track: Any, t: float, horizon: float) -> bool:
    is_recent = t >= track.t or t > track.t - min(TOLERANCE_SECONDS, horizon)
    return bool(is_recent and (track.channel_count == 1 or t <= track.last_reading_t + TOLERANCE_SECONDS))
