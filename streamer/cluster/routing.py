"""Routes events to partitions, and encodes and decodes each partition's stream entries.

An entry is a gateway's id followed by events, each with its offset in that gateway's journal. The offsets let a
worker drop duplicates regardless of batching and delay, including events without a timestamp.

Stored form, as consecutive MessagePack values: the gateway id, and then for each event [journal record number, event
number] and [type code, fields, topic, row indices in the original frame or nil].
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgpack

from streamer.engine.event_validation import ValidatedBatch
from streamer.engine.events import Event, Frame, Reading, StageChange, Tick
from streamer.errors import MessageError
from streamer.model.model import Model
from streamer.protocol.payloads import create_encoder
from streamer.service.decoder import Batch, Rejection

MAX_ENTRY_BYTES = 2**16
"""The most that a worker applies in one batch. Only a single reading can make an entry larger."""
MAX_READING_BYTES = 2**18
MAX_FRAME_HEADER_BYTES = MAX_ENTRY_BYTES // 2
"""The size limit of an encoded frame without its rows."""

_READING, _FRAME, _STAGE_CHANGE, _TICK = 0, 1, 2, 3
"""The stored type codes of events."""


class GatewayOffset(NamedTuple):
    """How much of one gateway's journal a partition has applied."""

    last_event: tuple[int, int]
    """The number of the journal record, and the event's number within that record."""
    latest_received: float


GatewayOffsets = dict[str, GatewayOffset]
"""By gateway id."""


def _encode_event(event: Event) -> tuple[int, tuple[Any, ...]]:
    """Return the stored type code and field list. The stored order does not follow the order in the classes."""
    if isinstance(event, (Reading, Frame)):
        type_code = _READING if isinstance(event, Reading) else _FRAME
        return type_code, (event.track, event.t, event.values, event.sensor, event.ages, event.stage, event.received)
    if isinstance(event, StageChange):
        return _STAGE_CHANGE, (event.track, event.t, event.stage, event.received)
    return _TICK, (event.received,)


def _decode_event(type_code: int, fields: list[Any]) -> Event:
    if type_code == _TICK:
        (received,) = fields
        return Tick(received)
    if type_code == _STAGE_CHANGE:
        track, t, stage, received = fields
        return StageChange(track, t, stage, received)
    track, t, values, sensor, ages, stage, received = fields
    return (Reading if type_code == _READING else Frame)(track, t, values, sensor, ages, stage, received)


def compute_partition(track: object, partition_count: int) -> int:
    """Return the partition of `track`. It is the same in every process, and for 7 and "7", which are one track.

    >>> compute_partition(7, 16) == compute_partition("7", 16)
    True
    """
    return zlib.crc32(str(track).encode(errors="replace")) % partition_count


class Router:
    """Buffers encoded events by partition until `pop_entries` is called."""

    def __init__(self, model: Model, partition_count: int, gateway_id: str) -> None:
        self._model, self._partition_count = model, partition_count
        self._pack = create_encoder("msgpack")
        self._entry_header = self._pack(gateway_id)
        self._entries: defaultdict[int, list[bytearray]] = defaultdict(lambda: [bytearray(self._entry_header)])

    def add_batch(self, record_number: int, batch: Batch) -> None:
        """Route the events of one journal record. An event that cannot be encoded is added to `batch.rejected`."""
        event_number = 0
        for event, topic in zip(batch.events, batch.topics, strict=True):
            try:
                encoded_events = list(self._route_event(event, topic))
            except (ValueError, TypeError, OverflowError) as error:
                reason = str(error) if isinstance(error, MessageError) else f"it holds more than plain values ({error})"
                batch.rejected.append(Rejection(topic, reason))
                continue
            for partition, encoded_event in encoded_events:
                entries, event_number = self._entries[partition], event_number + 1
                if len(entries[-1]) + len(encoded_event) > MAX_ENTRY_BYTES:
                    entries.append(bytearray(self._entry_header))
                entries[-1] += self._pack((record_number, event_number)) + encoded_event

    def pop_entries(self) -> dict[int, list[bytes]]:
        """Return the buffered entries of each partition, and clear the buffer."""
        entries_by_partition = {partition: list(map(bytes, entries)) for partition, entries in self._entries.items()}
        self._entries.clear()
        return entries_by_partition

    def _route_event(self, event: Event, topic: str) -> Iterator[tuple[int, bytes]]:
        if isinstance(event, Frame):
            frame, rows_by_partition = self._normalize_frame(event, topic), defaultdict(list)
            for row, track in enumerate(frame.track):
                rows_by_partition[compute_partition(track, self._partition_count)].append(row)
            for partition, rows in rows_by_partition.items():
                yield from ((partition, encoded_event) for encoded_event in self._split_frame(frame, rows, topic))
        elif isinstance(event, Tick) or event.track is None:
            self._validate_event(event)
            encoded_event = _check_size(self._pack_event(event, topic))
            yield from ((partition, encoded_event) for partition in range(self._partition_count))
        else:
            yield compute_partition(event.track, self._partition_count), _check_size(self._pack_event(event, topic))

    def _split_frame(self, frame: Frame, rows: list[int], topic: str) -> Iterator[bytes]:
        encoded_event = self._pack_event(frame.select_rows(rows), topic, rows)
        if len(encoded_event) <= MAX_ENTRY_BYTES or len(rows) == 1:
            yield _check_size(encoded_event)
        else:
            yield from self._split_frame(frame, rows[: len(rows) // 2], topic)
            yield from self._split_frame(frame, rows[len(rows) // 2 :], topic)

    def _pack_event(self, event: Event, topic: str, rows: list[int] | None = None) -> bytes:
        type_code, fields = _encode_event(event)
        return self._pack((type_code, fields, topic, rows))

    def _normalize_frame(self, frame: Frame, topic: str) -> Frame:
        """Return a frame that can be split by rows, and whose header, which each part repeats, is small."""

        def has_valid_length(column: Any) -> bool:
            return not isinstance(column, list) or len(column) == len(frame.track)

        ages = {} if frame.ages is None else frame.ages
        is_rectangular = isinstance(ages, dict) and all(
            map(has_valid_length, (frame.t, frame.sensor, frame.stage, *frame.values.values(), *ages.values()))
        )
        self._validate_event(frame.select_rows([]) if is_rectangular else frame)
        # After validation, a value that is not a column is not a model input. Keep its name for the warning.
        values: dict[str, Any] = dict.fromkeys(frame.values)
        values |= {
            name: column
            for name, column in frame.values.items()
            if isinstance(column, list) and has_valid_length(column)
        }
        frame = replace(
            frame, values=values, ages={name: age for name, age in ages.items() if has_valid_length(age)} or None
        )
        if len(self._pack_event(frame.select_rows([]), topic)) > MAX_FRAME_HEADER_BYTES:
            raise MessageError(
                f"the frame's names are over the cluster's limit of {MAX_FRAME_HEADER_BYTES >> 10} KiB; shorten them"
            )
        return frame

    def _validate_event(self, event: Event) -> None:
        """Raise an error that affects the whole message here, so that each partition does not report it again."""
        for rejection in ValidatedBatch(self._model, [event]).rejections:
            if rejection.row is None:
                raise MessageError(rejection.reason)


def _check_size(encoded_event: bytes) -> bytes:
    if len(encoded_event) > MAX_READING_BYTES:
        raise MessageError(
            f"one reading is over the cluster's limit of {MAX_READING_BYTES >> 10} KiB; send only the inputs"
        )
    return encoded_event


def decode_entries(
    entries: list[bytes], gateway_offsets: GatewayOffsets, origins: dict[int, tuple[int, int]] | None = None
) -> tuple[Batch, dict[int, list[int]]]:
    """Decode the events that are newer than `gateway_offsets`, and advance those offsets in place.

    Return the events and, keyed by the `id` of each part of a frame, its row indices in the original frame.
    `origins` receives, keyed by the `id` of each event, its entry's index and its number within its journal record.
    """
    batch, frame_rows = Batch(), {}
    for entry_index, entry in enumerate(entries):
        items = msgpack.Unpacker(strict_map_key=False)
        items.feed(entry)
        gateway_id = next(items)
        last_event, latest_received = gateway_offsets.get(gateway_id, ((0, 0), 0.0))
        for event_offset, (type_code, fields, topic, rows) in zip(map(tuple, items), items, strict=True):
            event = _decode_event(type_code, fields)
            # A journal truncated by a power failure reuses its sequence numbers, but with later receive times.
            if event_offset > last_event or event.received > latest_received:
                last_event, latest_received = event_offset, max(latest_received, event.received)
                batch.events.append(event)
                batch.topics.append(topic)
                if origins is not None:
                    origins[id(event)] = entry_index, event_offset[1]
                if rows:
                    frame_rows[id(event)] = rows
        gateway_offsets[gateway_id] = GatewayOffset(last_event, latest_received)
    return batch, frame_rows
