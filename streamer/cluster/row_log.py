"""The row log: the one stream from which the monitor computes incidents, and its two kinds of record.

A partition appends a `RowBlock` for each batch that it applies. A gateway appends a `Manifest` after each set of
entries, from which the monitor knows which blocks belong together. Either may be appended again after a crash.
"""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import msgpack
import numpy as np

from streamer.cluster.streams import MAX_PULL_BYTES, Streams
from streamer.engine.event_validation import MAX_NAME_LENGTH
from streamer.engine.events import Frame, Tick
from streamer.incidents.rows import IncidentRows
from streamer.maths.array_types import Ints, Records
from streamer.service.decoder import Batch
from streamer.tracking.locations import ZONE_INDEX, Locations

MAX_BLOCK_BYTES = MAX_PULL_BYTES - 2**12
MAX_PENDING_BYTES = 4 * 2**20
ROW_KEY = np.dtype([("position", "<i8"), ("ordinal", "<i4"), ("event_number", "<i4")])
"""A row's entry, its index among that entry's rows, and its event's number within the gateway's journal record."""

_MAX_BLOCK_ROWS = 1500
_MAX_SIGNALS = 400
_BLOCK, _MANIFEST = 0, 1
"""The stored type codes of records."""


@dataclass(frozen=True, slots=True)
class RowBlock:
    partition: int
    end_position: int
    """This block and earlier ones have all rows of the partition's entries up to this position."""
    keys: Records
    rows: IncidentRows | None
    """None if there are no `keys`."""
    has_annotations: bool = False
    """Whether the partition holds annotations from the monitor, which may have to be cleared."""

    def select_rows(self, indices: Ints) -> "RowBlock":
        rows = self.rows.select_rows(indices) if self.rows and len(indices) else None
        return replace(self, keys=self.keys[indices], rows=rows)


class GatewaySignal(NamedTuple):
    """A tick or, with `sensor`, a heartbeat."""

    record_number: int
    received: float
    sensor: str | None
    expires_tracks: bool = False


class Manifest(NamedTuple):
    gateway_id: str
    positions: dict[int, int]
    """By partition, the position of the last entry that these journal records were forwarded in."""
    received: float
    """The latest arrival time of these records."""
    signals: list[GatewaySignal]


def encode_log_record(record: RowBlock | Manifest) -> bytes:
    """Return the stored form: an array of the type code and the fields."""
    if isinstance(record, Manifest):
        return bytes(msgpack.packb([_MANIFEST, record.gateway_id, record.positions, record.received, record.signals]))
    keys, rows = record.keys.tobytes(), record.rows.to_bytes() if record.rows else None
    return bytes(msgpack.packb([_BLOCK, record.partition, record.end_position, keys, rows, record.has_annotations]))


def decode_log_record(data: bytes) -> RowBlock | Manifest:
    """Parse the result of `encode_log_record`."""
    type_code, *fields = msgpack.unpackb(data, strict_map_key=False)
    if type_code == _MANIFEST:
        gateway_id, positions, received, signals = fields
        return Manifest(gateway_id, positions, received, [GatewaySignal(*signal) for signal in signals])
    partition, end_position, keys, rows, has_annotations = fields
    decoded_rows = IncidentRows.from_bytes(rows) if rows else None
    return RowBlock(partition, end_position, np.frombuffer(keys, ROW_KEY), decoded_rows, has_annotations)


def list_signals(record_number: int, batch: Batch) -> list[GatewaySignal]:
    """Return the ticks and heartbeats of one journal record. A frame without rows is a heartbeat."""
    signals = [GatewaySignal(record_number, received, sensor) for _, received, sensor in batch.heartbeats]
    for event in batch.events:
        if isinstance(event, Tick):
            signals.append(GatewaySignal(record_number, event.received, None, expires_tracks=True))
        elif isinstance(event, Frame) and event.track == [] and isinstance(event.sensor, str):
            signals.append(GatewaySignal(record_number, event.received, event.sensor))
    return signals


def encode_manifests(manifest: Manifest) -> Iterator[bytes]:
    """Yield `manifest` as records of at most `MAX_BLOCK_BYTES`, each with some of its signals."""
    signals = [signal for signal in manifest.signals if len(signal.sensor or "") <= MAX_NAME_LENGTH]
    for start in range(0, len(signals) or 1, _MAX_SIGNALS):
        yield encode_log_record(manifest._replace(signals=signals[start : start + _MAX_SIGNALS]))


def join_rows(parts: Sequence[IncidentRows]) -> IncidentRows:
    """Concatenate rows that have the same outputs, without signals. Each part may have its own list of zones."""
    locations, zone_names = np.concatenate([part.locations.values for part in parts]), parts[0].locations.zone_names
    if any(part.locations.zone_names is not zone_names for part in parts):
        zone_names = [name for part in parts for name in part.locations.zone_names]
        zone_counts = [len(part.locations.zone_names) for part in parts]
        locations[:, ZONE_INDEX] += np.repeat(np.cumsum(zone_counts) - zone_counts, list(map(len, parts)))
    return IncidentRows(
        [name for part in parts for name in part.track],
        [name for part in parts for name in part.sensor],
        np.concatenate([part.readings for part in parts]),
        Locations(locations, zone_names),
        parts[0].states,
        np.concatenate([part.verdicts for part in parts]),
        np.concatenate([part.probabilities for part in parts]),
        [],
    )


def create_block(
    partition: int, end_position: int, parts: Sequence[tuple[IncidentRows, Ints]], has_annotations: bool = False
) -> RowBlock:
    """Join the rows of one batch. Each part has, for each row, the position of its entry and its event number."""
    if not (parts := [part for part in parts if len(part[0])]):
        return RowBlock(partition, end_position, np.zeros(0, ROW_KEY), None)
    positions, event_numbers = np.concatenate([origins for _, origins in parts]).T
    keys = np.zeros(len(positions), ROW_KEY)
    keys["position"], keys["event_number"] = positions, event_numbers
    keys["ordinal"] = np.arange(len(positions)) - positions.searchsorted(positions)
    return RowBlock(partition, end_position, keys, join_rows([rows for rows, _ in parts]), has_annotations)


def encode_blocks(block: RowBlock) -> Iterator[bytes]:
    """Yield `block` as records of at most `MAX_BLOCK_BYTES`. Only the last one has its `end_position`."""
    row_count = len(block.keys)
    if row_count <= _MAX_BLOCK_ROWS and (len(data := encode_log_record(block)) <= MAX_BLOCK_BYTES or row_count == 1):
        yield data
        return
    *first_parts, last_part = np.array_split(np.arange(row_count), max(row_count // _MAX_BLOCK_ROWS + 1, 2))
    for indices in first_parts:
        yield from encode_blocks(replace(block.select_rows(indices), end_position=0))
    yield from encode_blocks(block.select_rows(last_part))


class _PendingRecord(NamedTuple):
    start_position: int
    """The partition's position before the batch of this record."""
    data: bytes


class RowWriter:
    """Appends one partition's blocks in order, without delaying its beliefs."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._pending: deque[_PendingRecord] = deque()
        self._pending_bytes = self._stored_count = 0
        self._progress = asyncio.Event()

    def put(self, block: RowBlock, start_position: int) -> None:
        """Queue the rows of the entries after `start_position`."""
        for data in encode_blocks(block):
            self._pending.append(_PendingRecord(start_position, data))
            self._pending_bytes += len(data)
        self._notify_waiters()

    def limit_watermark(self, watermark: int) -> int:
        """Return `watermark`, or an earlier position after which the next owner must compute rows again."""
        return min(watermark, self._pending[0].start_position) if self._pending else watermark

    async def wait_for_capacity(self) -> None:
        while self._pending_bytes >= MAX_PENDING_BYTES:
            await self._progress.wait()

    async def wait_until_stored(self) -> None:
        """Wait until JetStream has acknowledged every block queued so far."""
        target_count = self._stored_count + len(self._pending)
        while self._stored_count < target_count:
            await self._progress.wait()

    async def run(self) -> NoReturn:
        while True:
            while not self._pending:
                await self._progress.wait()
            await self._streams.append_row_record(self._pending[0].data)
            self._pending_bytes -= len(self._pending.popleft().data)
            self._stored_count += 1
            self._notify_waiters()

    def _notify_waiters(self) -> None:
        self._progress.set()
        self._progress.clear()
