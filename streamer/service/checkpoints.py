"""The service's checkpoint file: steps 5 to 7 of the commit protocol in `BatchProcessor`, and model changes."""

import asyncio
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import structlog

from streamer.alerts.manager import AlertManager
from streamer.engine.engine import Engine
from streamer.errors import StateError
from streamer.incidents.monitor import IncidentMonitor
from streamer.model.model import Model
from streamer.protocol.topics import Topics
from streamer.service.backlog_ages import BacklogAges
from streamer.service.decoder import Decoder
from streamer.service.inbound_queue import InboundQueue
from streamer.service.processor import BatchProcessor, ProcessorState
from streamer.site.zones import Site
from streamer.storage.journal import Journal, list_segment_paths
from streamer.storage.state_directory import StateDirectory, read_state_file, write_state_file

MIN_JOURNAL_BYTES = 16 * 2**20
HISTORY_TIMEOUT_SECONDS = 5
_PART_SECONDS, _PAUSE_SECONDS = 0.005, 0.001

T = TypeVar("T")

log = structlog.get_logger()


class Checkpoint(NamedTuple):
    state: ProcessorState
    model_name: str
    model_fingerprint: str
    decoder_snapshot: dict[str, Any] | None
    delivery_delays: dict[str, tuple[float, float]]


def encode_checkpoint(checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the stored form. Its keys do not follow attribute names."""
    return {
        "applied": checkpoint.state.position,
        "model": checkpoint.model_name,
        "fingerprint": checkpoint.model_fingerprint,
        "engine": checkpoint.state.engine_snapshot,
        "decoder": checkpoint.decoder_snapshot,
        "retained": checkpoint.state.retained_tracks,
        "delays": checkpoint.delivery_delays,
        "incidents": checkpoint.state.incident_snapshot,
    }


def decode_checkpoint(stored: dict[str, Any]) -> Checkpoint:
    """Parse the result of `encode_checkpoint`."""
    return Checkpoint(
        ProcessorState(
            position=stored["applied"],
            engine_snapshot=stored["engine"],
            retained_tracks=stored["retained"],
            incident_snapshot=stored.get("incidents"),
        ),
        model_name=stored["model"],
        model_fingerprint=stored["fingerprint"],
        decoder_snapshot=stored.get("decoder"),
        delivery_delays=stored.get("delays", {}),
    )


class CheckpointManager:
    """`get_decoder` returns the current decoder, which a reload replaces. `on_save` receives True on success."""

    def __init__(
        self,
        processor: BatchProcessor,
        inbox: InboundQueue,
        directory: StateDirectory,
        topics: Topics,
        get_decoder: Callable[[], Decoder],
        on_save: Callable[[bool], None],
        ages: BacklogAges,
        monitor: IncidentMonitor,
        alerts: AlertManager,
    ) -> None:
        self._monitor, self._alerts = monitor, alerts
        self._processor, self._inbox, self._directory, self._topics = processor, inbox, directory, topics
        self._get_decoder, self._on_save, self._ages = get_decoder, on_save, ages
        self._previous_archive: Path | None = None
        """The entry from which `undo_model_change` may restore the engine."""
        self._applied_count_at_change = 0
        self._copy_lock = asyncio.Lock()
        """Held while the state is copied, when neither another copy nor a new engine is allowed."""

    async def save_periodically(self) -> None:
        """Save a checkpoint whenever one is due, until cancelled."""
        while True:
            is_due = self._processor.is_checkpoint_due(self._inbox.journal.read_bytes, MIN_JOURNAL_BYTES)
            if is_due or self._ages.has_unsaved_delays:
                await self.save()
            await asyncio.sleep(0.25)

    async def save(self) -> None:
        """Write a checkpoint and trim the journal. A write error is logged, and leaves the journal complete."""
        processor, journal = self._processor, self._inbox.journal
        # Step 5: snapshot.
        async with self._copy_lock:
            await _run_in_parts(self._ages.discard_superseded_delays())
            await self._wait_for_complete_batch()
            position, journal.read_bytes = processor.position, 0
            processor.has_unsaved_configuration = self._ages.has_unsaved_delays = False
            stored = await _run_in_parts(self._iterate_checkpoint())
        # Step 6: flush.
        await processor.flush_output()
        try:
            self._directory.repair()
            async with asyncio.timeout(HISTORY_TIMEOUT_SECONDS):
                await self._alerts.wait_until_stored()
            # Step 7: commit.
            size_bytes = await _run_write(self._directory.write, "checkpoint", stored)
            journal.rotate()
            journal.trim(position)
        except OSError as error:
            log.error(
                "cannot write a checkpoint; the journal is kept", reason=str(error) or "the history is not stored"
            )
            size_bytes = 0
        processor.record_checkpoint(size_bytes)
        self._on_save(size_bytes > 0)

    async def _wait_for_complete_batch(self) -> None:
        while self._processor.stage_remainder:
            await asyncio.sleep(_PART_SECONDS)

    def _iterate_checkpoint(self) -> Iterator[dict[str, Any] | None]:
        """Copy the state as it is at the first `next`. Batches may run at each None. The last item is the result."""
        processor, model = self._processor, self._processor.engine.model
        position, retained_tracks = processor.position, list(processor.publisher.retained_tracks)
        decoder_snapshot, delays = self._get_decoder().create_snapshot(), self._ages.create_snapshot()
        copies = processor.engine.iterate_snapshot(), self._monitor.iterate_snapshot()
        snapshots = [next(parts) for parts in copies]
        for index, parts in enumerate(copies):
            for snapshots[index] in parts:
                yield None
        state = ProcessorState(position, snapshots[0] or {}, retained_tracks, snapshots[1])
        yield encode_checkpoint(Checkpoint(state, model.name, model.fingerprint, decoder_snapshot, delays))

    def restore(self) -> None:
        """Restore the checkpoint of the current model's name. The state of any other model is moved to the archive."""
        processor, directory, model = self._processor, self._directory, self._processor.engine.model
        checkpoint = self._read_checkpoint()
        if checkpoint and checkpoint.model_name != model.name:
            self._archive_other_model(checkpoint)
            checkpoint = None
        is_empty = not checkpoint and not list_segment_paths(directory.journal_directory)
        if is_empty and (archive_path := directory.archive.find_latest(model.name)):
            directory.archive.restore_state(archive_path)
            log.info("restored this model's state from the archive", archive=str(archive_path))
            checkpoint = self._read_checkpoint()
        if not checkpoint:
            # The checkpoint names the model of the journal's records, so it must precede the first of them.
            directory.write("checkpoint", next(filter(None, self._iterate_checkpoint())))
            return
        processor.restore_state(checkpoint.state, processor.engine.site)
        self._get_decoder().restore_snapshot(checkpoint.decoder_snapshot)
        self._ages.restore_snapshot(checkpoint.delivery_delays)
        if checkpoint.model_fingerprint != model.fingerprint:
            processor.has_unsaved_configuration = True
            self._previous_archive = directory.archive.find_latest(model.name)
            has_state = processor.engine.tracks or list_segment_paths(directory.journal_directory)
            log.warning(
                "the model has changed since the checkpoint; tracks are kept",
                was=checkpoint.model_fingerprint,
                backup=str(directory.archive.copy_state(model.name)) if has_state else None,
            )

    async def change_model(self, model: Model, site: Site | None) -> None:
        """Continue under `model` and `site`, after archiving the state of another model. On error nothing changes."""
        processor, archive, previous_model = self._processor, self._directory.archive, self._processor.engine.model
        previous_archive, is_new_model = None, model.fingerprint != previous_model.fingerprint
        async with self._copy_lock:
            if is_new_model and processor.engine.tracks:
                self._directory.repair()
                previous_archive = archive.find_latest(model.name)
                with archive.create_entry(previous_model.name) as entry_directory:
                    await self._wait_for_complete_batch()
                    stored = await _run_in_parts(self._iterate_checkpoint())
                    await _run_write(write_state_file, entry_directory / "checkpoint", stored)
                del stored
                await asyncio.sleep(0)
            await self._wait_for_complete_batch()
            processor.reconfigure_engine(model, site)
        applied_count = processor.reporter.counts["applied"]
        # Reading the archive blocks the event loop, and is futile if a track has been updated since it was written.
        if applied_count == self._applied_count_at_change:
            self._previous_archive = previous_archive
            self.undo_model_change()
        if is_new_model:
            self._applied_count_at_change = applied_count

    def undo_model_change(self) -> None:
        """After a change back to an archived model, restore its engine if no track has been updated since.

        This recovers the readings and features that the intermediate model did not have.
        """
        archive_path, self._previous_archive = self._previous_archive, None
        processor, engine = self._processor, self._processor.engine
        if not archive_path:
            return
        try:
            checkpoint = decode_checkpoint(read_state_file(archive_path / "checkpoint"))
        except (OSError, StateError) as error:
            log.warning("cannot read an archived checkpoint", reason=str(error))
            return
        if checkpoint.model_fingerprint == engine.model.fingerprint:
            snapshot = checkpoint.state.engine_snapshot
            archived_engine = Engine.restore(engine.model, snapshot, processor.max_tracks, site=engine.site)
            if engine.tracks and _get_track_versions(archived_engine) == _get_track_versions(engine):
                processor.engine = archived_engine
                log.info("restored this model's state from the archive", archive=str(archive_path))

    def _read_checkpoint(self) -> Checkpoint | None:
        stored = self._directory.read("checkpoint")
        return decode_checkpoint(stored) if stored else None

    def _archive_other_model(self, checkpoint: Checkpoint) -> None:
        """Archive the state of another model, and clear its retained beliefs from the broker."""
        outputs = self._processor.publisher
        outputs.retained_tracks = set(checkpoint.state.retained_tracks)
        for record in Journal(self._directory.journal_directory).recover(checkpoint.state.position):
            topic_parts = (self._topics.parse_topic(topic) for topic, _, _ in record.messages)
            outputs.retained_tracks.update(name for kind, name in topic_parts if name and kind in ("sensor", "stage"))
        outputs.clear_retained(list(outputs.retained_tracks))
        log.warning(
            "the state is of another model; it is archived until that model is started again",
            model=checkpoint.model_name,
            kept=str(self._directory.move_to_archive(checkpoint.model_name)),
        )


async def _run_in_parts(parts: Iterator[T | None]) -> T:
    """Exhaust `parts`, run the event loop's other tasks after every `_PART_SECONDS`, and return the last item."""
    deadline, item = time.monotonic() + _PART_SECONDS, None
    for item in parts:  # noqa: B007
        if time.monotonic() > deadline:
            # A reading takes several iterations of the event loop to become a belief.
            await asyncio.sleep(_PAUSE_SECONDS)
            deadline = time.monotonic() + _PART_SECONDS
    return cast(T, item)


async def _run_write(write: Callable[..., int], *args: object) -> int:
    """Call `write` on a thread. If cancelled, still wait for it: it must not overlap the next write."""
    task = asyncio.ensure_future(asyncio.to_thread(write, *args))
    try:
        return await asyncio.shield(task)
    finally:
        await asyncio.wait([task])


def _get_track_versions(engine: Engine) -> dict[str, tuple[int, int]]:
    return {name: (track.serial, track.seq) for name, track in engine.tracks.items()}
