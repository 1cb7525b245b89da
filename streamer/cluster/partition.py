"""One partition while a worker owns it: checkpoint and entries -> engine -> broker and row log.

It follows the commit protocol in `BatchProcessor`, with the partition's entries as the log.
"""

import asyncio
import contextlib
import time
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field

import msgpack
import structlog

from streamer.asyncio_helpers import run_until_first_completed
from streamer.cluster.leases import Lease, LeaseExpiredError
from streamer.cluster.model_archive import (
    StoredState,
    archive_state,
    has_later_readings,
    load_archived_state,
    read_entries,
)
from streamer.cluster.partition_processor import AppliedStep, PartitionProcessor
from streamer.cluster.partition_requests import serve_requests
from streamer.cluster.routing import MAX_ENTRY_BYTES, GatewayOffset, GatewayOffsets
from streamer.cluster.row_log import RowWriter, create_block
from streamer.cluster.streams import Entry, Streams
from streamer.engine.engine import Engine
from streamer.model.model import Model
from streamer.mqtt.broker_settings import Broker
from streamer.mqtt.outbox import Outbox
from streamer.protocol.payloads import Encoding
from streamer.protocol.topics import Topics
from streamer.service.backlog_ages import BacklogAges
from streamer.service.processor import ProcessorState
from streamer.service.reporting import OutcomeReporter
from streamer.service.web.api import Api
from streamer.service.web.overview import Overview
from streamer.service.web.sensor_statistics import SensorStatistics
from streamer.site.zones import Site

MIN_UNSAVED_BYTES = 2**20
COPY_PART_SECONDS = 0.02
OVERVIEW_BUDGET_FACTOR = 4
"""The CPU time and memory of all partitions' overviews, as a multiple of the service's."""

log = structlog.get_logger()


def encode_checkpoint(state: ProcessorState, gateway_offsets: GatewayOffsets) -> bytes:
    """Return the stored form. Its keys do not follow attribute names."""
    stored = {
        "engine": state.engine_snapshot,
        "marks": {gateway: [offset.last_event, offset.latest_received] for gateway, offset in gateway_offsets.items()},
        "retained": state.retained_tracks,
        "position": state.position,
    }
    data: bytes = msgpack.packb(stored | ({"annotations": state.incident_snapshot} if state.incident_snapshot else {}))
    return data


def decode_checkpoint(data: bytes) -> tuple[ProcessorState, GatewayOffsets]:
    """Parse the result of `encode_checkpoint`."""
    stored = msgpack.unpackb(data, strict_map_key=False)
    state = ProcessorState(
        position=stored["position"],
        engine_snapshot=stored["engine"],
        retained_tracks=stored["retained"],
        incident_snapshot=stored.get("annotations"),
    )
    gateway_offsets = {
        gateway: GatewayOffset(last_event=tuple(last_event), latest_received=latest_received)
        for gateway, (last_event, latest_received) in stored["marks"].items()
    }
    return state, gateway_offsets


@dataclass
class PartitionContext:
    """What the partitions of one worker share."""

    model: Model
    site: Site | None
    """A reload replaces it, and each partition adopts it before its next batch."""
    streams: Streams
    broker: Broker
    topics: Topics
    encoding: Encoding
    reporter: OutcomeReporter
    sensor_statistics: SensorStatistics
    max_tracks: int | None = None
    """The limit of each partition's engine."""
    checkpoint_count: int = 0
    copy_lock: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)
    """Held while an engine's state is copied. That bounds the memory, and the engine must not be replaced meanwhile."""
    _compute_lock: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)

    @contextlib.asynccontextmanager
    async def acquire_compute_lock(self) -> AsyncIterator[None]:
        """Serialize CPU-bound work, and pause for 5% of its duration so that a backlog cannot starve lease renewal."""
        async with self._compute_lock:
            start_time = time.monotonic()
            yield
            await asyncio.sleep((time.monotonic() - start_time) / 20)


class Partition:
    def __init__(self, context: PartitionContext, lease: Lease) -> None:
        self.lease, self.number = lease, int(lease.partition)
        self.outbox = Outbox(on_connect=self._handle_connect)
        self._context, self._streams, self._initial_site = context, context.streams, context.site
        self.processor = self._create_processor(self.outbox)
        self.release_requested = asyncio.Event()
        """Set this to checkpoint the partition and release its lease."""
        self.lag_entries = 0
        self._row_writer = RowWriter(context.streams)
        self._overview: Overview | None = None
        self._published_position = lease.record.committed_position
        self._checkpoint_position = self._unsaved_bytes = 0
        self._unsaved_positions: list[int] = []
        self._oldest_stored_time: float | None = None
        self._caught_up = asyncio.Event()
        """Set when the engine has reached the previous owner's delivery watermark."""

    @property
    def lag_seconds(self) -> float:
        """Seconds since the entry that is being processed was stored."""
        return max(time.time() - self._oldest_stored_time, 0) if self._oldest_stored_time else 0

    async def run(self) -> None:
        """Process the partition until it is released or its lease expires."""
        with contextlib.suppress(LeaseExpiredError):
            await run_until_first_completed(
                self.lease.wait_for_expiry(), self._run_outbox(), self._row_writer.run(), self._run_until_released()
            )
        if self.lease.record.owner:
            log.warning("partition lost: its lease has lapsed", partition=self.number)

    async def renew_lease(self) -> None:
        """Renew the lease, and store the current delivery watermark in it."""
        # Step 4 of the commit protocol: the lease stores the watermark, which covers both beliefs and rows.
        self._published_position = self.processor.advance_watermark(self._published_position)
        self.lease.record.committed_position = self._row_writer.limit_watermark(self._published_position)
        await self.lease.write_record()

    def _create_processor(self, outbox: Outbox) -> PartitionProcessor:
        """`_load_checkpoint` adds the site: indexing a large one here would delay the lease renewal."""
        context = self._context
        engine = Engine(context.model, context.max_tracks)
        return PartitionProcessor(
            engine, outbox, context.topics, context.encoding, context.reporter, context.max_tracks
        )

    async def _run_outbox(self) -> None:
        await self._caught_up.wait()
        client_id = self._streams.build_client_id(self.number)
        await self.outbox.run(self._context.broker, retry_initial_connect=True, client_id=client_id)

    def _handle_connect(self) -> None:
        self.lease.check_validity()
        self.processor.publisher.schedule_republish()
        if not self.outbox:
            self.outbox.on_empty()

    async def _run_until_released(self) -> None:
        await self._restore_checkpoint()
        await run_until_first_completed(
            self.release_requested.wait(),
            self._consume_entries(),
            self._checkpoint_periodically(),
            self._serve_monitor(),
        )
        await self._write_checkpoint()
        await self.lease.release()
        log.info("partition handed over", partition=self.number)

    async def _restore_checkpoint(self) -> None:
        processor, record = self.processor, self.lease.record
        data = await self._streams.load_checkpoint(record.checkpoint) if record.checkpoint else None
        await self._load_checkpoint(processor, data)
        self._checkpoint_position = processor.position
        processor.record_checkpoint(len(data or b""))
        if not data and not record.committed_position:
            record.fingerprint = self._context.model.fingerprint
        elif record.fingerprint != self._context.model.fingerprint:
            await self._change_model(data)
        log.info(
            "partition claimed",
            partition=self.number,
            tracks=len(processor.engine.tracks),
            position=self._checkpoint_position,
        )

    async def _load_checkpoint(self, processor: PartitionProcessor, data: bytes | None) -> None:
        if data:
            async with self._context.acquire_compute_lock():
                state, processor.gateway_offsets = decode_checkpoint(data)
                processor.restore_state(state, self._initial_site)
        elif self._initial_site:
            async with self._context.acquire_compute_lock():
                processor.engine = Engine(self._context.model, self._context.max_tracks, site=self._initial_site)

    async def _replay_entries(self, processor: PartitionProcessor, entries: list[Entry]) -> None:
        for batch in _split_batches(entries, 0) if entries else ():
            async with self._context.acquire_compute_lock():
                processor.replay_entries(batch)

    async def _change_model(self, checkpoint: bytes | None) -> None:
        """Archive the previous model's state, and commit a checkpoint of this model's."""
        streams, processor, lease = self._streams, self.processor, self.lease
        entries = await read_entries(streams, self.number, processor.position, lease.record.committed_position)
        archived_state = await load_archived_state(streams, lease, self._context.model.fingerprint)
        await archive_state(streams, lease, StoredState(checkpoint, entries))
        log.warning(
            "the model has changed; tracks are kept, and their state is archived",
            partition=self.number,
            was=lease.record.fingerprint,
        )
        await self._replay_entries(processor, entries)
        if archived_state and processor.engine.tracks:
            archived = self._create_processor(Outbox())
            await self._load_checkpoint(archived, archived_state.checkpoint)
            await self._replay_entries(archived, archived_state.entries)
            if not has_later_readings(processor.engine, archived.engine):
                processor.engine = archived.engine
                log.info("restored this model's state from the archive", partition=self.number)
        await self._write_checkpoint()

    async def _serve_monitor(self) -> None:
        """Once the cluster has had a monitor, receive its annotations and answer its requests."""
        streams, processor = self._streams, self.processor
        await streams.has_row_log.wait()
        await self._caught_up.wait()
        # The monitor may be waiting for entries that were applied before the row log existed.
        self._report_steps([], processor.position)
        ages, prefix = BacklogAges(lambda: processor.engine.tracks), self._context.topics.prefix
        budget_fraction = min(OVERVIEW_BUDGET_FACTOR / streams.layout.partitions, 1)
        self._overview = overview = Overview(
            processor, prefix, lambda: self.outbox.unready_reason, ages, budget_fraction
        )
        with contextlib.closing(Api(processor, overview)) as api:
            await run_until_first_completed(
                overview.run(),
                serve_requests(streams, self.number, api),
                streams.nats.consume_messages(
                    streams.build_core_subject("annotations", self.number),
                    lambda data: processor.annotations.apply_message(data, processor.engine.tracks),
                ),
            )

    async def _consume_entries(self) -> None:
        streams, watermark = self._streams, self.lease.record.committed_position
        if self.processor.position >= watermark:
            self._caught_up.set()
        consumer = streams.consume_entries(streams.readings_stream, self.number, self.processor.position)
        async with contextlib.aclosing(consumer) as deliveries:
            async for delivery in deliveries:
                for entries in _split_batches(delivery, watermark):
                    self._oldest_stored_time, self.lag_entries = entries[0].stored_time, entries[0].lag_entries + 1
                    await self.outbox.wait_for_capacity()
                    await self._row_writer.wait_for_capacity()
                    await self._adopt_site()
                    async with self._context.acquire_compute_lock():
                        self._apply_entries(entries, publish=entries[0].position > watermark)
                    if self.processor.position >= watermark:
                        self._caught_up.set()
                self.lag_entries = delivery[-1].lag_entries
                self._oldest_stored_time = self._oldest_stored_time if self.lag_entries else None

    async def _adopt_site(self) -> None:
        context = self._context
        if self.processor.engine.site is not context.site:
            async with context.copy_lock, context.acquire_compute_lock():
                self.processor.reconfigure_engine(context.model, context.site)

    def _apply_entries(self, entries: list[Entry], publish: bool) -> None:
        self.lease.check_validity()
        processor, start_position = self.processor, self.processor.position
        if publish:
            applied_steps = processor.process_entries(entries)
            if self._streams.has_row_log.is_set():
                self._report_steps(applied_steps, start_position)
        else:
            processor.replay_entries(entries)
        self._unsaved_positions += [entry.position for entry in entries]
        self._unsaved_bytes += sum(len(entry.data) for entry in entries)

    def _report_steps(self, applied_steps: list[AppliedStep], start_position: int) -> None:
        """Queue the rows for the monitor, and record the steps for its page."""
        processor, parts = self.processor, [(item.rows, item.origins) for item in applied_steps]
        block = create_block(self.number, processor.position, parts, processor.annotations.has_monitor_values)
        self._row_writer.put(block, start_position)
        for item in applied_steps:
            self._context.sensor_statistics.record_step(item.step, item.events)
            if self._overview:
                self._overview.record_step(item.step, item.events)

    async def _checkpoint_periodically(self) -> None:
        """Write a checkpoint whenever one is due, and delete the entries and the checkpoint that it replaces."""
        streams, record = self._streams, self.lease.record
        covered_positions: list[int] = []
        replaced_chunks: list[int] = []
        while True:
            if record.checkpoint:
                await streams.trim(
                    streams.readings_stream, self.number, self._checkpoint_position + 1, covered_positions
                )
                await streams.trim(streams.checkpoints_stream, self.number, record.checkpoint[0], replaced_chunks)
            while not self.processor.is_checkpoint_due(self._unsaved_bytes, MIN_UNSAVED_BYTES):
                await asyncio.sleep(0.5)
            replaced_chunks = record.checkpoint
            covered_positions = await self._write_checkpoint()

    async def _encode_state(self) -> tuple[int, bytes]:
        """Return the current position and its checkpoint. Batches are applied between the parts of the copy."""
        processor, acquire_compute_lock = self.processor, self._context.acquire_compute_lock
        with contextlib.closing(processor.engine.iterate_snapshot()) as parts:
            async with acquire_compute_lock():
                snapshot, gateway_offsets = next(parts), dict(processor.gateway_offsets)
                retained_tracks = list(processor.publisher.retained_tracks)
                state = ProcessorState(processor.position, {}, retained_tracks, processor.annotations.create_snapshot())
                processor.has_unsaved_configuration, self._unsaved_bytes = False, 0
            while snapshot is None:
                async with acquire_compute_lock():
                    deadline = time.monotonic() + COPY_PART_SECONDS
                    while snapshot is None and time.monotonic() < deadline:
                        snapshot = next(parts)
        async with acquire_compute_lock():
            return state.position, encode_checkpoint(state._replace(engine_snapshot=snapshot), gateway_offsets)

    async def _write_checkpoint(self) -> list[int]:
        """Commit a checkpoint, and return the positions of the entries applied since the previous one."""
        processor, record = self.processor, self.lease.record
        # Step 5: snapshot.
        async with self._context.copy_lock:
            position, data = await self._encode_state()
        covered_count = bisect_right(self._unsaved_positions, position)
        covered_positions = self._unsaved_positions[:covered_count]
        del self._unsaved_positions[:covered_count]
        # Step 6: flush.
        await processor.flush_output()
        await self._row_writer.wait_until_stored()
        # Step 7: commit. The lease write fails if another worker has claimed the partition.
        record.checkpoint = await self._streams.save_checkpoint(self.number, data)
        record.fingerprint = self._context.model.fingerprint
        if not await self.lease.write_record():
            raise LeaseExpiredError
        self._checkpoint_position = position
        processor.record_checkpoint(len(data))
        self._context.checkpoint_count += 1
        return covered_positions


def _split_batches(entries: list[Entry], watermark: int) -> Iterator[list[Entry]]:
    """Split `entries` into batches of at most `MAX_ENTRY_BYTES`, none of which spans `watermark`."""
    batch: list[Entry] = []
    size_bytes = 0
    for entry in entries:
        if batch and (
            size_bytes + len(entry.data) > MAX_ENTRY_BYTES or batch[-1].position <= watermark < entry.position
        ):
            yield batch
            batch, size_bytes = [], 0
        batch.append(entry)
        size_bytes += len(entry.data)
    yield batch
