"""A cluster's JetStream resources, all named after the topic prefix.

There is a stream of readings and a stream of checkpoints, each with one subject per partition, and two key-value
buckets for leases. The first monitor adds the row log and a bucket of live monitors.
"""

import asyncio
import contextlib
import re
import time
import zlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

import orjson
import structlog
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import Error as NatsError
from nats.js import api
from nats.js.errors import APIError, NotFoundError

from streamer.cluster.nats_client import NO_JETSTREAM_MESSAGE, REQUEST_TIMEOUT_SECONDS, NatsClient, raise_if_cancelled
from streamer.errors import ClusterError

VERSION = 1
"""The format version of entries, checkpoints and leases."""
CHUNK_BYTES = 2**19
MAX_PULL_BYTES = 2**19
PULL_TIMEOUT_SECONDS = 1
SETUP_SECONDS = 30
ROW_LOG_SECONDS = 86_400
_MAX_PULL_TIMEOUTS = 4
_STARTUP_ERROR_CODES = 10005, 10023
"""The codes for insufficient peers and resources, which servers also return during peer discovery."""
_STATUS_HEADER, _TIMEOUT_STATUS, _MAX_BYTES_DESCRIPTION = api.Header.STATUS, "408", "Message Size Exceeds MaxBytes"

log = structlog.get_logger()


@dataclass(frozen=True)
class ClusterLayout:
    """The parameters that `streamer cluster init` fixes. `lease` is in seconds."""

    prefix: str
    model: str
    partitions: int
    lease: float
    replicas: int
    backlog_gb: float

    def __str__(self) -> str:
        return (
            f"prefix {self.prefix!r}, model {self.model!r}, {self.partitions} partitions, lease {self.lease:g} s, "
            f"{self.replicas} replicas, backlog {self.backlog_gb:g} GB"
        )


def encode_layout(layout: ClusterLayout) -> str:
    """Return the stored form, which is the description of the readings stream. Keys do not follow attribute names."""
    stored = {
        "prefix": layout.prefix,
        "model": layout.model,
        "partitions": layout.partitions,
        "lease": layout.lease,
        "replicas": layout.replicas,
        "backlog_gb": layout.backlog_gb,
        "version": VERSION,
    }
    return orjson.dumps(stored).decode()


def decode_layout(description: str) -> ClusterLayout | None:
    """Return None if `description` is not a layout of format `VERSION`."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        stored = orjson.loads(description)
        if stored["version"] == VERSION:
            return ClusterLayout(
                prefix=stored["prefix"],
                model=stored["model"],
                partitions=stored["partitions"],
                lease=stored["lease"],
                replicas=stored["replicas"],
                backlog_gb=stored["backlog_gb"],
            )
    return None


class Entry(NamedTuple):
    position: int
    """Its sequence number in the stream."""
    data: bytes
    stored_time: float
    lag_entries: int
    """The number of later entries in the partition at the time of delivery."""


class Streams:
    layout: ClusterLayout

    def __init__(self, nats: NatsClient, prefix: str) -> None:
        self.nats, self._js, self._prefix = nats, nats.js, prefix
        self.name = re.sub(r"[^A-Za-z0-9_]", "-", prefix)
        self.readings_stream, self.checkpoints_stream = f"{self.name}-readings", f"{self.name}-checkpoints"
        self.workers_bucket, self.owners_bucket = f"{self.name}-workers", f"{self.name}-owners"
        self.rows_stream, self.monitors_bucket = f"{self.name}-rows", f"{self.name}-monitors"
        self.has_row_log = asyncio.Event()
        """Set once a monitor has created the row log. Until then, nothing is computed or stored for it."""

    def build_core_subject(self, kind: str, partition: int | None = None) -> str:
        """Return the subject of messages that no stream stores."""
        return f"{self.name}-{kind}" if partition is None else f"{self.name}-{kind}.{partition}"

    def build_client_id(self, lease_key: int | str) -> str:
        """Return the MQTT client id of all owners of a lease, so the broker drops the previous owner and its queue."""
        return f"streamer-{zlib.crc32(self._prefix.encode()):08x}-{lease_key}"

    async def create(self, layout: ClusterLayout) -> None:
        """Create the streams and buckets. This is idempotent.

        The readings stream is created first, so that nothing remains if the servers lack the storage for it.
        """
        replicas, backlog_bytes = layout.replicas, int(layout.backlog_gb * 1e9)
        create_bucket = partial(self._js.create_key_value, replicas=replicas)
        add_stream = partial(
            self._js.add_stream, num_replicas=replicas, discard=api.DiscardPolicy.NEW, duplicate_window=30
        )
        description = encode_layout(layout)

        async def create_resources() -> None:
            stored_layout = await self._read_layout()
            if stored_layout and stored_layout != layout:
                raise ClusterError(f"this cluster exists with {stored_layout}; keep that, or give another --prefix")
            if not stored_layout:
                subjects = [f"{self.readings_stream}.*"]
                await add_stream(
                    name=self.readings_stream, subjects=subjects, max_bytes=backlog_bytes, description=description
                )
            await add_stream(name=self.checkpoints_stream, subjects=[f"{self.checkpoints_stream}.*"])
            await create_bucket(bucket=self.owners_bucket)
            await create_bucket(bucket=self.workers_bucket, ttl=layout.lease)

        await self._run_setup(create_resources, "check --replicas and --backlog-gb against the servers")

    async def create_row_log(self) -> None:
        """Create the monitors' stream and bucket. This is idempotent.

        The stream discards its oldest records, so that the absence of a monitor stops no worker.
        """
        layout = self.layout

        async def create_resources() -> None:
            await self._js.create_key_value(bucket=self.monitors_bucket, ttl=layout.lease, replicas=layout.replicas)
            await self._js.add_stream(
                name=self.rows_stream,
                subjects=[f"{self.rows_stream}.*"],
                num_replicas=layout.replicas,
                max_bytes=int(layout.backlog_gb * 1e9),
                max_age=ROW_LOG_SECONDS,
                discard=api.DiscardPolicy.OLD,
            )

        if await self.read_row_log_end() is None:
            await self._run_setup(create_resources, f"the monitor needs {layout.backlog_gb:g} GB more on each server")
        self.has_row_log.set()

    async def read_row_log_end(self) -> int | None:
        """Return the position of the row log's last record, or None if the log does not exist. Set `has_row_log`."""

        async def get_last_position() -> int | None:
            with contextlib.suppress(NotFoundError):
                position = (await self._js.stream_info(self.rows_stream)).state.last_seq
                self.has_row_log.set()
                return position
            return None

        return await self.nats.retry_request("find the row log", get_last_position)

    async def _run_setup(self, create_resources: Callable[[], Awaitable[None]], remedy: str) -> None:
        """Retry `create_resources` while the servers start. Raise ClusterError with `remedy` if they reject it."""
        error_message = NO_JETSTREAM_MESSAGE

        async def attempt_setup() -> None:
            nonlocal error_message
            try:
                await create_resources()
            except APIError as error:
                error_message = f"{error.description}; {remedy}" if error.description else NO_JETSTREAM_MESSAGE
                if error.code == 503 or error.err_code in _STARTUP_ERROR_CODES:
                    raise
                raise ClusterError(f"NATS: {error_message}") from None

        try:
            await asyncio.wait_for(self.nats.retry_request("create the cluster", attempt_setup), SETUP_SECONDS)
        except TimeoutError:
            raise ClusterError(f"NATS: {error_message}") from None

    async def open(self, model_name: str) -> None:
        """Load `self.layout`. Raise ClusterError if the cluster is missing or its model is not `model_name`."""
        stored_layout = await self.nats.retry_request("find the cluster", self._read_layout)
        if not stored_layout or stored_layout.prefix != self._prefix:
            raise ClusterError(f"NATS has no cluster for the prefix {self._prefix!r}; run: streamer cluster init")
        if stored_layout.model != model_name:
            raise ClusterError(
                f"the cluster runs the model {stored_layout.model!r}, not {model_name!r}; give that one as --model"
            )
        self.layout = stored_layout

    async def _read_layout(self) -> ClusterLayout | None:
        try:
            info = await self._js.stream_info(self.readings_stream)
        except NotFoundError:
            return None
        if layout := decode_layout(info.config.description or ""):
            return layout
        raise ClusterError(
            f"the stream {self.readings_stream} is not in streamer's format {VERSION}; give another --prefix"
        )

    async def append(self, partition: int, entry: bytes) -> int:
        """Append `entry` to `partition`, and return its position. Its hash is the id that deduplicates a retry."""
        headers = {"Nats-Msg-Id": f"{partition}-{blake2b(entry, digest_size=16).hexdigest()}"}
        publish = partial(self._js.publish, f"{self.readings_stream}.{partition}", entry, headers=headers)
        return (await self.nats.retry_request("store readings", publish)).seq

    async def append_row_record(self, record: bytes) -> None:
        """Append `record` to the row log, which has the one partition 0. Its reader skips duplicates."""
        await self.nats.retry_request("store rows", partial(self._js.publish, f"{self.rows_stream}.0", record))

    async def consume_entries(self, stream: str, partition: int, after_position: int) -> AsyncGenerator[list[Entry]]:
        """Yield the entries of `partition` after `after_position`, in order and without gaps, in batches.

        The checkpoint stores the position, so the consumer is ephemeral and is recreated after any error.
        """
        while True:
            consumer = await self.nats.retry_request(
                "deliver readings", partial(self._create_consumer, stream, partition, after_position)
            )
            with contextlib.suppress(NatsError, OSError):
                async with self.nats.subscribe(self.nats.client.new_inbox()) as inbox:
                    async for entries in self._pull_entries(stream, consumer, inbox):
                        if entries := [entry for entry in entries if entry.position > after_position]:
                            after_position = entries[-1].position
                            yield entries
            raise_if_cancelled()
            log.info("the delivery of readings was interrupted; resuming", partition=partition, position=after_position)

    async def _create_consumer(self, stream: str, partition: int, after_position: int) -> str:
        config = api.ConsumerConfig(
            filter_subject=f"{stream}.{partition}",
            deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=after_position + 1,
            ack_policy=api.AckPolicy.NONE,
            inactive_threshold=30,
            num_replicas=1,
            mem_storage=True,
        )
        return (await self._js.add_consumer(stream, config)).name

    async def _pull_entries(self, stream: str, consumer: str, inbox: Subscription) -> AsyncGenerator[list[Entry]]:
        """Yield batches until a sequence gap or repeated timeouts. nats-py's `fetch` would wait to fill a batch."""
        subject = f"{api.DEFAULT_PREFIX}.CONSUMER.MSG.NEXT.{stream}.{consumer}"
        request = orjson.dumps({"batch": 10**6, "max_bytes": MAX_PULL_BYTES, "expires": PULL_TIMEOUT_SECONDS * 10**9})
        delivered_count, timeout_count, expiry_time = 0, 0, 0.0
        while timeout_count < _MAX_PULL_TIMEOUTS:
            # Use the local clock: a request that expires just as a message arrives may end without a status.
            if time.monotonic() >= expiry_time:
                expiry_time = time.monotonic() + PULL_TIMEOUT_SECONDS
                await self.nats.client.publish(subject, request, inbox.subject)
            messages: list[Msg] = []
            with contextlib.suppress(TimeoutError):
                messages.append(await inbox.next_msg(max(expiry_time - time.monotonic(), 0.005)))
            messages += [await inbox.next_msg() for _ in range(inbox.pending_msgs)]
            raise_if_cancelled()
            entries, timeout_count = [], 0 if messages else timeout_count + 1
            for message in messages:
                if not message.reply:
                    status = message.headers or {}
                    if status.get(api.Header.DESCRIPTION) == _MAX_BYTES_DESCRIPTION:
                        expiry_time = 0
                    elif status.get(_STATUS_HEADER) != _TIMEOUT_STATUS:
                        return
                    continue
                metadata, delivered_count = message.metadata, delivered_count + 1
                if metadata.sequence.consumer != delivered_count:
                    return
                entries.append(
                    Entry(metadata.sequence.stream, message.data, metadata.timestamp.timestamp(), metadata.num_pending)
                )
            yield entries

    async def save_checkpoint(self, key: int | str, state: bytes) -> list[int]:
        """Store a checkpoint under `key`, such as a partition, and return the stream positions of its chunks."""
        subject, chunks = f"{self.checkpoints_stream}.{key}", []
        for start in range(0, len(state), CHUNK_BYTES):
            publish = partial(self._js.publish, subject, state[start : start + CHUNK_BYTES])
            chunks.append((await self.nats.retry_request("store a checkpoint", publish)).seq)
        return chunks

    async def load_checkpoint(self, chunks: list[int]) -> bytes:
        """Return the checkpoint whose chunks are at the stream positions `chunks`."""
        get_message = partial(self._js.get_msg, self.checkpoints_stream)
        parts = [await self.nats.retry_request("read a checkpoint", partial(get_message, chunk)) for chunk in chunks]
        return b"".join(part.data or b"" for part in parts)

    async def iterate_checkpoint_chunks(self, key: str) -> AsyncGenerator[tuple[int, bytes]]:
        """Yield the position and data of each chunk that is stored under `key`."""
        position = 0
        while chunk := await self._find_next_message(self.checkpoints_stream, key, position + 1):
            position = chunk.seq or 0
            yield position, chunk.data or b""

    async def _find_next_message(self, stream: str, key: int | str, min_position: int) -> api.RawStreamMsg | None:
        async def get_message() -> api.RawStreamMsg | None:
            with contextlib.suppress(NotFoundError):
                return await self._js.get_msg(stream, min_position, f"{stream}.{key}", next=True)
            return None

        return await self.nats.retry_request("find stored entries", get_message)

    async def trim(self, stream: str, key: int | str, end_position: int, known_positions: list[int]) -> None:
        """Delete the messages of `key` before `end_position`. `known_positions` are deleted without a lookup.

        Messages are deleted individually. In nats-server 2.9.10, purging a subject makes other subjects' consumers skip
        messages, and after a restart it is replayed as a purge of the whole stream.
        """

        async def get_first_position() -> int:
            message = await self._find_next_message(stream, key, 1)
            return (message and message.seq) or end_position

        async def delete_message(position: int) -> None:
            # nats-py's `delete_msg` also overwrites the message. `get_first_position` detects a failure.
            request = orjson.dumps({"seq": position, "no_erase": True})
            await self.nats.client.request(
                f"{api.DEFAULT_PREFIX}.STREAM.MSG.DELETE.{stream}", request, REQUEST_TIMEOUT_SECONDS
            )

        for position in known_positions:
            await self.nats.retry_request("delete old entries", partial(delete_message, position))
        last_attempted_position = 0
        while (position := await get_first_position()) < end_position:
            if position <= last_attempted_position:  # The deletion failed; the next checkpoint retries it.
                break
            await self.nats.retry_request("delete old entries", partial(delete_message, position))
            last_attempted_position = position


async def create_cluster(servers: str, layout: ClusterLayout) -> None:
    """Connect to `servers` and create the JetStream resources for `layout`."""
    nats = NatsClient(servers)
    async with nats.connect():
        await Streams(nats, layout.prefix).create(layout)
