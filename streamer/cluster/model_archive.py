"""A copy of a partition's state from before a change of the model, which may drop readings and features.

The lease record lists one copy for each fingerprint. It is used again if that model returns before any new reading.
"""

import contextlib
from typing import NamedTuple

import msgpack

from streamer.cluster.leases import Lease, LeaseExpiredError
from streamer.cluster.streams import Entry, Streams
from streamer.engine.engine import Engine

_UNKNOWN_FINGERPRINT = "unknown"


class StoredState(NamedTuple):
    checkpoint: bytes | None
    entries: list[Entry]
    """Those after the checkpoint, up to the delivery watermark."""


async def read_entries(streams: Streams, partition: int, after_position: int, end_position: int) -> list[Entry]:
    """Return the entries after `after_position`, up to and including `end_position`."""
    entries: list[Entry] = []
    if after_position < end_position:
        consumer = streams.consume_entries(streams.readings_stream, partition, after_position)
        async with contextlib.aclosing(consumer) as deliveries:
            async for delivery in deliveries:
                entries += [entry for entry in delivery if entry.position <= end_position]
                if delivery[-1].position >= end_position:
                    break
    return entries


async def archive_state(streams: Streams, lease: Lease, state: StoredState) -> None:
    """Store `state` under the fingerprint in the lease record, in place of that model's earlier copy."""
    record, key = lease.record, f"archive-{lease.partition}-{lease.record.fingerprint or _UNKNOWN_FINGERPRINT}"
    entries = [(entry.position, entry.data) for entry in state.entries]
    chunks = await streams.save_checkpoint(key, msgpack.packb({"checkpoint": state.checkpoint, "entries": entries}))
    record.archives[record.fingerprint or _UNKNOWN_FINGERPRINT] = chunks
    if not await lease.write_record():
        raise LeaseExpiredError
    await streams.trim(streams.checkpoints_stream, key, chunks[0], [])


async def load_archived_state(streams: Streams, lease: Lease, fingerprint: str) -> StoredState | None:
    """Return the copy of the model `fingerprint`, or else that of a version which stored no fingerprint."""
    archives = lease.record.archives
    if not (chunks := archives.get(fingerprint) or archives.get(_UNKNOWN_FINGERPRINT)):
        return None
    stored = msgpack.unpackb(await streams.load_checkpoint(chunks))
    return StoredState(stored["checkpoint"], [Entry(position, data, 0.0, 0) for position, data in stored["entries"]])


def has_later_readings(engine: Engine, archived_engine: Engine) -> bool:
    """Return whether a track of `engine` has had a message that `archived_engine` lacks."""

    def get_last_received(item: Engine) -> float:
        return float(item.tracks.records["received"][item.tracks.get_indices(list(item.tracks))].max(initial=0))

    return get_last_received(engine) > get_last_received(archived_engine)
