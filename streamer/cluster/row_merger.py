"""Merges the partitions' rows into the order in which the gateways received their readings.

A manifest is released when each partition that it names has reported its entries. Its rows are then sorted by arrival,
and joined with its ticks and heartbeats. The output depends only on the log, so every monitor computes the same.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import structlog

from streamer.cluster.row_log import GatewaySignal, Manifest, RowBlock, decode_log_record, encode_log_record, join_rows
from streamer.incidents.rows import READING, IncidentRows, Signal
from streamer.tracking.locations import COLUMN_COUNT, Locations

MAX_BUFFERED_ROWS = 3_000_000
_MAX_BLOCK_GAP_SECONDS = 10.0
"""A longer gap between blocks counts as this long: while all workers are down, no partition is behind another."""
_NO_ROWS = IncidentRows(
    [],
    [],
    np.zeros(0, READING),
    Locations(np.zeros((0, COLUMN_COUNT)), ()),
    {},
    np.zeros((0, 0), np.intp),
    np.zeros((0, 0)),
    [],
)

log = structlog.get_logger()


class MergedRows(NamedTuple):
    parts: list[IncidentRows]
    """The monitor's input, in order. There are several only while workers differ in their models' outputs."""
    blocks: list[RowBlock]
    """The same rows by partition."""


@dataclass(slots=True)
class _PartitionState:
    last_key: tuple[int, int] = (0, 0)
    """The position and ordinal of the last row, up to which rows are duplicates."""
    reported_position: int = 0
    released_position: int = 0
    is_stalled: bool = False
    """Whether manifests are released without waiting for it."""


@dataclass(slots=True)
class _GatewayState:
    record_number: int = 0
    received: float = 0.0
    """This and `record_number` are those of its last signal."""
    tick_time: float = 0.0


class RowMerger:
    """A partition is waited for until others have reported for `timeout_seconds`, and a gateway's tick for
    `expire_seconds`.
    """

    def __init__(self, partition_count: int, timeout_seconds: float, expire_seconds: float) -> None:
        self.buffered_row_count = 0
        self._timeout_seconds, self._expire_seconds = timeout_seconds, expire_seconds
        self._partitions = [_PartitionState() for _ in range(partition_count)]
        self._gateways: dict[str, _GatewayState] = {}
        self._blocks: dict[int, deque[RowBlock]] = {}
        self._manifests: deque[Manifest] = deque()
        self._released_received = self._last_block_time = self._waited_seconds = 0.0

    @property
    def oldest_received(self) -> float | None:
        """The arrival time of the oldest readings that wait for a partition."""
        return self._manifests[0].received if self._manifests else None

    @property
    def stalled_partitions(self) -> list[int]:
        return [number for number, partition in enumerate(self._partitions) if partition.is_stalled]

    def add_record(self, record: RowBlock | Manifest, stored_time: float) -> Iterator[MergedRows]:
        """Add the log's next record, and yield the rows of each manifest that it completes."""
        if isinstance(record, Manifest):
            self._manifests.append(record)
        else:
            self._add_block(record)
            if self._manifests:
                self._waited_seconds += min(stored_time - self._last_block_time, _MAX_BLOCK_GAP_SECONDS)
            self._last_block_time = stored_time
        while self._manifests:
            if missing_numbers := self._list_missing_partitions(self._manifests[0]):
                if self._waited_seconds <= self._timeout_seconds and self.buffered_row_count <= MAX_BUFFERED_ROWS:
                    return
                log.warning("incidents continue without partitions that are behind", partitions=missing_numbers)
                for number in missing_numbers:
                    self._partitions[number].is_stalled = True
            self._waited_seconds = 0.0
            yield self._release_manifest(self._manifests.popleft())

    def create_snapshot(self) -> dict[str, Any]:
        records = [*(block for blocks in self._blocks.values() for block in blocks), *self._manifests]
        return {
            "partitions": [
                [*state.last_key, state.reported_position, state.released_position, state.is_stalled]
                for state in self._partitions
            ],
            "gateways": {
                name: [state.record_number, state.received, state.tick_time] for name, state in self._gateways.items()
            },
            "records": list(map(encode_log_record, records)),  # type: ignore[arg-type]
            "times": [self._released_received, self._last_block_time, self._waited_seconds],
        }

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None:
        """Continue from `snapshot`. Call it before `add_record`."""
        self._partitions = [
            _PartitionState((position, ordinal), *fields) for position, ordinal, *fields in snapshot["partitions"]
        ]
        self._gateways = {name: _GatewayState(*fields) for name, fields in snapshot["gateways"].items()}
        self._released_received, self._last_block_time, self._waited_seconds = snapshot["times"]
        for record in map(decode_log_record, snapshot["records"]):
            if isinstance(record, Manifest):
                self._manifests.append(record)
            else:
                self._buffer_block(record)

    def _add_block(self, block: RowBlock) -> None:
        partition, keys = self._partitions[block.partition], block.keys
        partition.reported_position = max(partition.reported_position, block.end_position)
        partition.is_stalled &= partition.reported_position < partition.released_position
        if len(keys) and keys[0].item()[:2] <= partition.last_key:
            position, ordinal = partition.last_key
            is_new = (keys["position"] > position) | (keys["position"] == position) & (keys["ordinal"] > ordinal)
            block = block.select_rows(np.flatnonzero(is_new))
        if block.rows:
            partition.last_key = block.keys[-1].item()[:2]
            self._buffer_block(block)

    def _buffer_block(self, block: RowBlock) -> None:
        self._blocks.setdefault(block.partition, deque()).append(block)
        self.buffered_row_count += len(block.keys)

    def _list_missing_partitions(self, manifest: Manifest) -> list[int]:
        return [
            number
            for number, position in manifest.positions.items()
            if self._partitions[number].reported_position < position and not self._partitions[number].is_stalled
        ]

    def _release_manifest(self, manifest: Manifest) -> MergedRows:
        for number, position in manifest.positions.items():
            self._partitions[number].released_position = max(self._partitions[number].released_position, position)
        self._released_received = max(self._released_received, manifest.received)
        blocks = [block for number in sorted(self._blocks) for block in self._pop_released_blocks(number)]
        groups = groupby(blocks, lambda block: block.rows and list(block.rows.states.items()))
        *first_parts, last_part = [_sort_rows(list(group)) for _, group in groups] or [_NO_ROWS]
        arrival_times = np.maximum.accumulate(last_part.readings["received"])
        signals = [
            Signal(int(arrival_times.searchsorted(signal.received, "right")), now, signal.sensor, signal.expires_tracks)
            for signal, now in self._iterate_new_signals(manifest)
        ]
        return MergedRows(
            [*first_parts, replace(last_part, signals=sorted(signals, key=lambda s: s.row_count))], blocks
        )

    def _pop_released_blocks(self, number: int) -> Iterator[RowBlock]:
        """The position is not sufficient: a crashed gateway may have stored later readings in one partition only."""
        blocks, max_position = self._blocks[number], self._partitions[number].released_position
        while blocks and (rows := (block := blocks.popleft()).rows):
            is_later = (block.keys["position"] > max_position) | (rows.readings["received"] > self._released_received)
            if is_later.any():
                released_indices, later_indices = np.split(np.arange(len(rows)), [is_later.argmax()])
                blocks.appendleft(block.select_rows(later_indices) if len(released_indices) else block)
                if len(released_indices):
                    self.buffered_row_count -= len(released_indices)
                    yield block.select_rows(released_indices)
                return
            self.buffered_row_count -= len(rows)
            yield block
        del self._blocks[number]

    def _iterate_new_signals(self, manifest: Manifest) -> Iterator[tuple[GatewaySignal, float]]:
        """Yield each signal that is no duplicate, with its time for the monitor."""
        gateway = self._gateways.setdefault(manifest.gateway_id, _GatewayState())
        last_number, last_received = gateway.record_number, gateway.received
        for signal in manifest.signals:
            record_number, received, sensor, _ = signal
            # A journal truncated by a power failure reuses its sequence numbers, but with later receive times.
            # One record's heartbeats may span manifests. Repeating the last ones is harmless.
            if record_number < last_number + (sensor is None) and received <= last_received:
                continue
            gateway.record_number, gateway.received, now = record_number, received, received
            if sensor is None:
                # A gateway that is down may have a backlog, so its incidents must not close on another's ticks.
                gateway.tick_time, min_time = received, received - self._expire_seconds
                now = min(state.tick_time for state in self._gateways.values() if state.tick_time >= min_time)
            yield signal, now


def _sort_rows(blocks: list[RowBlock]) -> IncidentRows:
    """Join `blocks`, which are grouped by partition, in arrival order. Each partition's rows keep their order."""
    parts = [block.rows for block in blocks if block.rows]
    if len(parts) == 1:
        return parts[0]
    rows, sizes = join_rows(parts), [len(part) for part in parts]
    event_numbers = np.concatenate([block.keys["event_number"] for block in blocks])
    ranks = np.empty(len(rows), np.intp)
    ranks[np.lexsort((event_numbers, rows.readings["received"]))] = np.arange(len(rows))
    # The offsets restart the running maximum at each partition.
    offsets = np.repeat([block.partition * len(rows) for block in blocks], sizes)
    order = np.argsort(np.maximum.accumulate(ranks + offsets) - offsets, kind="stable")
    return rows.select_rows(order)
