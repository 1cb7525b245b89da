"""Applies batches of events and publishes the results, for the service and for each partition of a cluster."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

from streamer.engine.engine import Engine
from streamer.engine.events import StageChange
from streamer.engine.step_result import Step
from streamer.model.model import Model
from streamer.mqtt.outbox import Outbox
from streamer.protocol.payloads import Encoding
from streamer.protocol.topics import Topics
from streamer.service.belief_publisher import BeliefPublisher
from streamer.service.decoder import Batch, Rejection, log_internal_error
from streamer.service.incident_stage import StepAnnotator
from streamer.service.reporting import FrameRows, OutcomeReporter
from streamer.site.zones import Site

CHECKPOINT_INTERVAL_SECONDS = 60


class ProcessorState(NamedTuple):
    """The part of a checkpoint that the service and the cluster have in common."""

    position: int
    engine_snapshot: dict[str, Any]
    retained_tracks: list[str]
    """The tracks for which the broker retains a belief."""
    incident_snapshot: dict[str, Any] | None = None


class _PendingBatch(NamedTuple):
    position: int
    message_count: int
    """The value of `Outbox.accepted_count` after the batch's messages were queued."""


class BatchProcessor:
    """Owns an engine, its publisher, the delivery watermark and the checkpoint state.

    The input is a durable log: the journal in the service, a JetStream subject in the cluster. A position is the
    sequence number of a record in that log. The output depends only on the log, so it can be recomputed after a crash.

    The commit protocol, which gives at-least-once delivery:

    1. Log. A message is appended to the log before it is acknowledged (`InboundQueue.put`, `Streams.append`).
    2. Apply. The engine, and then the incident stage, apply a batch of logged events (`process_batch`).
    3. Publish. The batch's beliefs, events and rejections are queued in the outbox (`process_batch`).
    4. Advance the watermark. When the broker has acknowledged all of a batch's output, the delivery watermark moves
       to the batch's position (`advance_watermark`). The caller stores it in the journal or in the lease.
    5. Snapshot. When `is_checkpoint_due`, the state at the last applied position is copied (`create_state`).
    6. Flush. The caller waits until the broker has acknowledged all output up to that position (`flush_output`),
       and until the incident updates are on disk (`AlertManager.wait_until_stored`).
    7. Commit. The caller stores the checkpoint atomically and calls `record_checkpoint`. Only then may it delete the
       log up to that position (`CheckpointManager.save`, `Partition._write_checkpoint`).

    Recovery restores the last checkpoint (`restore_state`), applies the log up to the stored watermark without
    publishing (`replay_batch`), and continues at step 2. A crash between steps 3 and 4 repeats output and loses none.
    """

    def __init__(
        self,
        engine: Engine,
        outbox: Outbox,
        topics: Topics,
        encoding: Encoding,
        reporter: OutcomeReporter,
        max_tracks: int | None = None,
        incidents: StepAnnotator | None = None,
    ) -> None:
        self.engine, self.outbox, self.reporter = engine, outbox, reporter
        """Recovery and reloads replace `engine`, so do not keep a reference to it."""
        self.publisher = BeliefPublisher(outbox, topics, encoding, lambda: self.engine)
        self.incidents = incidents
        if incidents:
            self.publisher.annotate_current_step = incidents.annotate_current_step
        self.max_tracks = max_tracks
        """The limit of each engine that replaces `engine`. None selects the default for its model."""
        self.max_stage_rows: int | None = None
        """If set, a stage change for all tracks is applied in parts of this many."""
        self.stage_remainder: Batch | None = None
        """The rest of such a change. Pass it to `process_batch` before any other batch, snapshot or reload."""
        self.position = 0
        """The position of the last record that the engine has applied."""
        self.has_unsaved_configuration = False
        """Whether the model or site differs from the last checkpoint's. Recovery must not apply old records with it."""
        self._topics, self._encoding = topics, encoding
        self._pending_batches: deque[_PendingBatch] = deque()
        self._checkpoint_time, self._checkpoint_bytes = time.monotonic(), 0

    def process_batch(
        self, batch: Batch, position: int, *, merge: bool = False, frame_rows: FrameRows | None = None
    ) -> list[tuple[Batch, Step]]:
        """Apply and publish `batch`, whose last record is at `position`. Return each engine step with its input.

        With `merge`, only the last belief of each track is published.
        """
        # Step 2: apply.
        steps = self._apply_batch(batch, position)
        # Step 3: publish.
        for step_input, step in steps:
            self.publisher.publish_step(step, step_input.events, merge=merge)
            self.reporter.report_step(step_input, step, frame_rows)
        if not self.stage_remainder:
            self._pending_batches.append(_PendingBatch(position, self.outbox.accepted_count))
        return steps

    def replay_batch(self, batch: Batch, position: int) -> None:
        """Apply a batch whose output an earlier process has delivered."""
        for step_input, step in self._apply_batch(batch, position, is_replayed=True):
            self.publisher.record_replayed_step(step, step_input.events)

    def simulate_batch(self, batch: Batch) -> None:
        """Apply and encode `batch` without publishing. This changes the engine, so call it only in a forked process."""
        outbox = Outbox()
        reporter = OutcomeReporter(outbox, self._topics, self._encoding)
        processor = BatchProcessor(self.engine, outbox, self._topics, self._encoding, reporter, None, self.incidents)
        processor.process_batch(batch, self.position)

    def get_current_step(self, tracks: Sequence[str]) -> Step:
        """Return `Engine.current`, with the annotations of the last published beliefs."""
        self.publisher.annotate_current_step(step := self.engine.current(tracks))
        return step

    def advance_watermark(self, watermark: int) -> int:
        """Return the position of the last batch delivered since the previous call, or `watermark` if there is none."""
        # Step 4: advance the watermark.
        while self._pending_batches and self._pending_batches[0].message_count <= self.outbox.delivered_count:
            watermark = self._pending_batches.popleft().position
        return watermark

    def is_checkpoint_due(self, unsaved_bytes: int, min_bytes: int) -> bool:
        """Decide from `unsaved_bytes`, the size of the log after the last checkpoint.

        Waiting until the log is as large as that checkpoint keeps the cost proportional to the traffic.
        """
        is_overdue = unsaved_bytes > 0 and time.monotonic() - self._checkpoint_time > CHECKPOINT_INTERVAL_SECONDS
        return self.has_unsaved_configuration or is_overdue or unsaved_bytes >= max(min_bytes, self._checkpoint_bytes)

    def create_state(self) -> ProcessorState:
        """Return a snapshot of the engine, its log position and the retained tracks."""
        # Step 5: snapshot.
        self.has_unsaved_configuration = False
        incidents = self.incidents.create_snapshot() if self.incidents else None
        return ProcessorState(self.position, self.engine.snapshot(), list(self.publisher.retained_tracks), incidents)

    async def flush_output(self) -> None:
        """Wait until the broker has acknowledged all output so far."""
        # Step 6: flush.
        await self.outbox.wait_until_drained()

    def record_checkpoint(self, size_bytes: int) -> None:
        """Restart the checkpoint interval after step 7."""
        self._checkpoint_time, self._checkpoint_bytes = time.monotonic(), size_bytes

    def restore_state(self, state: ProcessorState, site: Site | None) -> None:
        """Replace the engine with one restored from `state`, using the current model and `site`."""
        self.engine = Engine.restore(self.engine.model, state.engine_snapshot, self.max_tracks, site=site)
        self.position, self.publisher.retained_tracks = state.position, set(state.retained_tracks)
        if self.incidents and state.incident_snapshot:
            self.incidents.restore_snapshot(state.incident_snapshot)

    def reconfigure_engine(self, model: Model, site: Site | None) -> None:
        """Continue with the same tracks under `model` and `site`. If this raises, nothing has changed."""
        previous = self.engine
        self.engine = previous.transfer_tracks(model, self.max_tracks, site=site)
        self.has_unsaved_configuration |= model.fingerprint != previous.model.fingerprint or site is not previous.site

    def _apply_batch(self, batch: Batch, position: int, *, is_replayed: bool = False) -> list[tuple[Batch, Step]]:
        max_stage_rows = None if is_replayed or not _ends_with_only_global_stage(batch) else self.max_stage_rows
        steps, self.position, self.stage_remainder = self._run_engine(batch, max_stage_rows), position, None
        if max_stage_rows and (steps[0][1].event_index == len(batch.events) - 1).sum() == max_stage_rows:
            self.stage_remainder = Batch([replace(cast(StageChange, batch.events[-1]), t=None)], batch.topics[-1:])
        if self.incidents:
            for step_input, step in steps:
                self.incidents.process_step(step, step_input, is_replayed=is_replayed)
        return steps

    def _run_engine(self, batch: Batch, max_stage_rows: int | None) -> list[tuple[Batch, Step]]:
        """Run one engine step for `batch` or, if that raises, one for each event."""
        try:
            return [(batch, self.engine.step(batch.events, max_stage_rows=max_stage_rows))]
        except Exception:
            # If this were fatal, the log would deliver the same message again at every start.
            steps = []
            for event, topic in zip(batch.events, batch.topics, strict=True):
                try:
                    steps.append((Batch([event], [topic]), self.engine.step([event])))
                except Exception as error:
                    batch.rejected.append(Rejection(topic, log_internal_error(error)))
            return [*steps, (replace(batch, events=[], topics=[]), self.engine.step([]))]


def _ends_with_only_global_stage(batch: Batch) -> bool:
    """Return whether the last event, and no other, is a stage change for all tracks."""

    def is_global_stage(event: object) -> bool:
        return type(event) is StageChange and event.track is None

    return bool(batch.events) and is_global_stage(batch.events[-1]) and sum(map(is_global_stage, batch.events)) == 1
