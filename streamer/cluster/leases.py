"""Partition ownership, by leases in NATS key-value buckets.

A worker is live while its key is in a bucket with a TTL. Every worker computes the same assignment of partitions to
live workers. A partition's key stores its owner and its checkpoint, and is only written by compare-and-swap on its
revision. A claim therefore fences the previous owner, which can commit nothing more.

Monitors compete in the same way for the one key `MONITOR_KEY`, and have their own bucket of live processes.
"""

import asyncio
import contextlib
import secrets
import time
from dataclasses import dataclass, field
from functools import lru_cache, partial

import msgpack
from nats.js.errors import KeyNotFoundError, KeyWrongLastSequenceError

from streamer.asyncio_helpers import wait_for_event
from streamer.cluster.streams import Streams
from streamer.engine.event_validation import compute_stable_hash

MONITOR_KEY = "monitor"
HEARTBEAT_INTERVAL_SECONDS = 0.5


class LeaseExpiredError(Exception):
    """Another process may own the lease's key."""


@lru_cache(maxsize=1)
def assign_partitions(workers: frozenset[str], partition_count: int) -> dict[int, str]:
    """Return the owner of each partition, by rendezvous hashing with bounded loads.

    Loads differ by at most one, and most partitions keep their owner when `workers` changes.
    """
    min_load, remainder = divmod(partition_count, len(workers))
    owners: dict[int, str] = {}
    loads = dict.fromkeys(workers, 0)
    for _, partition, worker in sorted(
        (compute_stable_hash(f"{w} {p}"), p, w) for w in workers for p in range(partition_count)
    ):
        if partition not in owners and loads[worker] < min_load + bool(remainder):
            remainder -= loads[worker] == min_load
            owners[partition] = worker
            loads[worker] += 1
    return owners


@dataclass
class LeaseRecord:
    """The value of a partition's key."""

    owner: str | None = None
    checkpoint: list[int] = field(default_factory=list)
    """The stream positions of the checkpoint's chunks."""
    committed_position: int = 0
    """The delivery watermark: the broker has acknowledged all output of the entries up to this position."""
    fingerprint: str | None = None
    """The model that has applied the entries up to `committed_position`. The released version stored none."""
    archives: dict[str, list[int]] = field(default_factory=dict)
    """By fingerprint, the chunks of the state as it was when another model replaced that one."""


def encode_record(record: LeaseRecord) -> bytes:
    """Return the stored form. Its keys do not follow attribute names."""
    stored = {"owner": record.owner, "checkpoint": record.checkpoint, "settled": record.committed_position}
    model_keys = (
        {"fingerprint": record.fingerprint, "archives": record.archives}
        if record.fingerprint or record.archives
        else {}
    )
    data: bytes = msgpack.packb(stored | model_keys)
    return data


def decode_record(data: bytes) -> LeaseRecord:
    """Parse the result of `encode_record`."""
    stored = msgpack.unpackb(data)
    return LeaseRecord(
        stored["owner"], stored["checkpoint"], stored["settled"], stored.get("fingerprint"), stored.get("archives", {})
    )


class LeaseManager:
    """One worker's access to the lease buckets. `worker_id` is unique to the process.

    `members_bucket` lists the live processes; by default, the workers.
    """

    def __init__(self, streams: Streams, members_bucket: str | None = None) -> None:
        self._members_bucket_name = members_bucket or streams.workers_bucket
        self.worker_id = secrets.token_hex(6)
        self.valid_until = 0.0
        """The monotonic time until which every other worker considers this one live."""
        self._streams, self._js, self._retry_request = streams, streams.nats.js, streams.nats.retry_request

    async def open(self) -> None:
        """Open the buckets of workers and owners."""
        self._workers_bucket = await self._retry_request(
            "find the leases", partial(self._js.key_value, self._members_bucket_name)
        )
        self._owners_bucket = await self._retry_request(
            "find the leases", partial(self._js.key_value, self._streams.owners_bucket)
        )

    async def send_heartbeat(self) -> None:
        """Rewrite this worker's key, which restarts its TTL, and extend `valid_until`."""

        async def put_heartbeat() -> None:
            start_time = time.monotonic()
            await self._workers_bucket.put(self.worker_id, b"")
            self.valid_until = start_time + self._streams.layout.lease

        await self._retry_request("renew the lease", put_heartbeat)

    async def deregister(self) -> None:
        """Remove this worker's key."""
        # Deleting the key would leave a tombstone, which counts as a subject. Unlike the streams, this bucket
        # tolerates a purge that removes too much: live workers rewrite their keys at the next heartbeat.
        bucket = self._members_bucket_name
        await self._retry_request(
            "end the lease", partial(self._js.purge_stream, f"KV_{bucket}", subject=f"$KV.{bucket}.{self.worker_id}")
        )

    async def list_live_workers(self) -> frozenset[str]:
        """Return the ids of the live workers, always including this one."""
        get_stream_info = partial(self._js.stream_info, f"KV_{self._members_bucket_name}", subjects_filter=">")
        subjects = (await self._retry_request("list the workers", get_stream_info)).state.subjects or {}
        return frozenset(subject.rpartition(".")[2] for subject in subjects) | {self.worker_id}

    async def claim_partition(self, partition: int | str) -> "Lease | None":
        """Return a lease on `partition`, or None if another live worker owns it or claims it first."""
        record, revision = await self.read_record(partition)
        # Check liveness after the read: an owner that returns after this check must change the revision first.
        if record.owner not in (None, self.worker_id) and record.owner in await self.list_live_workers():
            return None
        record.owner = self.worker_id
        lease = Lease(self, partition, record, revision)
        return lease if await lease.write_record() else None

    async def read_record(self, partition: int | str) -> tuple[LeaseRecord, int]:
        """Return the record of `partition` and its revision, which is 0 if the key does not exist."""

        async def get_record() -> tuple[LeaseRecord, int]:
            try:
                entry = await self._owners_bucket.get(str(partition))
            except KeyNotFoundError:
                return LeaseRecord(), 0
            return decode_record(entry.value or b""), entry.revision or 0

        return await self._retry_request("read a lease", get_record)

    async def compare_and_swap(self, partition: int | str, record: LeaseRecord, revision: int) -> int | None:
        """Store `record` if the key is still at `revision`. Return the new revision, or None on a conflict."""

        async def update_record() -> int | None:
            with contextlib.suppress(KeyWrongLastSequenceError):
                return await self._owners_bucket.update(str(partition), encode_record(record), revision)
            return None

        return await self._retry_request("write a lease", update_record)


class Lease:
    """One worker's ownership of one partition, at a known revision of that partition's key."""

    def __init__(self, leases: LeaseManager, partition: int | str, record: LeaseRecord, revision: int) -> None:
        self.partition, self.record = partition, record
        self._leases, self._revision = leases, revision
        self._valid_until = 0.0
        self._ended = asyncio.Event()
        self._write_lock = asyncio.Lock()

    @property
    def is_valid(self) -> bool:
        return not self._ended.is_set() and time.monotonic() < self._valid_until

    async def wait_for_expiry(self) -> None:
        """Wait until the lease has expired or been lost, after which another worker may own the partition."""
        while self.is_valid:
            await wait_for_event(self._ended, self._valid_until - time.monotonic())
        self._ended.set()

    def check_validity(self) -> None:
        if not self.is_valid:
            raise LeaseExpiredError

    async def write_record(self) -> bool:
        """Store the record, which also renews the lease. Return False if the lease has been lost."""
        leases = self._leases
        async with self._write_lock:
            while not self._ended.is_set():
                valid_until = leases.valid_until
                if revision := await leases.compare_and_swap(self.partition, self.record, self._revision):
                    self._revision, self._valid_until = revision, valid_until
                    return True
                # The revision also changes when this worker's write was applied but the response was lost.
                stored_record, revision = await leases.read_record(self.partition)
                if stored_record.owner == leases.worker_id:
                    self._revision = revision
                else:
                    self._ended.set()
            return False

    async def release(self) -> None:
        """Clear the owner, so that another worker can claim the partition immediately."""
        self.record.owner = None
        await self.write_record()
        self._ended.set()
