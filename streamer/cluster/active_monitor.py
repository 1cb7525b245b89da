"""A monitor while it has the lease: checkpoint and row log -> merged rows -> incidents -> history and alerts.

The incidents depend only on the row log. A successor computes those after the checkpoint again, with the same ids and
revisions, so the history ignores what it has, and a repeated alert has the same idempotency key.
"""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import structlog
from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamer.asyncio_helpers import run_until_first_completed, wait_for_event
from streamer.cluster.leases import Lease
from streamer.cluster.monitor_checkpoints import MonitorCheckpoints
from streamer.cluster.partition_processor import encode_annotations
from streamer.cluster.row_log import decode_log_record
from streamer.cluster.row_merger import MergedRows, RowMerger
from streamer.cluster.streams import Entry, Streams
from streamer.engine.step_result import Step
from streamer.errors import StateError
from streamer.incidents.annotations import Annotations
from streamer.incidents.incident import JsonObject
from streamer.incidents.monitor import IncidentMonitor
from streamer.incidents.rows import IncidentRows
from streamer.model.model import Model
from streamer.mqtt.outbox import Outbox
from streamer.service.alerting import Alerting
from streamer.service.incident_stage import IncidentStage
from streamer.service.processor import CHECKPOINT_INTERVAL_SECONDS
from streamer.service.reporting import OutcomeReporter
from streamer.service.settings import Settings
from streamer.service.web.incidents import IncidentApi
from streamer.storage.state_directory import StateDirectory

PARTITION_TIMEOUT_SECONDS = 60
"""How long, after the lease, incidents wait for a partition that is behind the others."""
CHECKPOINT_TIME_FRACTION = 0.05
"""A changed history is saved as often as takes this fraction of the time, and at most once a second."""
ACKNOWLEDGE_TIMEOUT_SECONDS = 30

log = structlog.get_logger()


@dataclass
class MonitorContext:
    settings: Settings
    model: Model
    streams: Streams
    state_directory: StateDirectory
    registry: CollectorRegistry
    reporter: OutcomeReporter
    configuration: IncidentMonitor
    """A monitor without state, which has the rules and the authorized list. A reload replaces it."""


class _RowBeliefs(NamedTuple):
    """The part of `Step` that a channel which shows tracks reads."""

    track: list[str]
    rows: IncidentRows
    annotations: Annotations

    def to_messages(self, indices: Sequence[int]) -> list[JsonObject]:
        messages: list[dict[str, Any]] = [
            {"track": self.track[index], "beliefs": self.rows.get_beliefs(index)}
            | {key: column[index] for key, column in self.annotations.items() if column[index]}
            for index in indices
        ]
        self.rows.locations.add_to_messages(messages, cast(Any, indices))
        for message in messages:
            if message.get("crewed"):
                message["beliefs"] = {}
        return messages


class _CheckpointedAlerting(Alerting):
    """Answers an acknowledgement only when a checkpoint has it, because the row log does not."""

    monitor: "ActiveMonitor"

    async def acknowledge(self, incident_id: str, name: str, note: str) -> JsonObject | None:
        incident = await super().acknowledge(incident_id, name, note)
        if incident and not await wait_for_event(self.monitor.request_checkpoint(), ACKNOWLEDGE_TIMEOUT_SECONDS):
            raise StateError("the acknowledgement could not be stored in NATS, and may be lost; send it again")
        return incident


class ActiveMonitor:
    def __init__(self, context: MonitorContext, lease: Lease) -> None:
        self.outbox = Outbox(on_connect=self._handle_connect)
        self.incident_routes: list[web.RouteDef] = []
        """Empty until the history is open."""
        self._context, self._streams, self._lease = context, context.streams, lease
        self._stage, layout = IncidentStage(IncidentMonitor(context.model)), context.streams.layout
        self._stage.monitor.adopt_configuration(context.configuration)
        timeout_seconds = layout.lease + PARTITION_TIMEOUT_SECONDS
        self._merger = RowMerger(layout.partitions, timeout_seconds, context.model.spec.expire)
        self._checkpoints = MonitorCheckpoints(context.streams, lease, context.state_directory.path)
        self._position = self._recovery_position = self._lost_count = self._checkpoint_count = 0
        self._oldest_stored_time: float | None = None
        self._checkpoint_requested, self._next_checkpoint_saved = asyncio.Event(), asyncio.Event()

    @property
    def unready_reason(self) -> str | None:
        return self.outbox.denial_reason if self.incident_routes else "restoring the incidents"

    @property
    def silent_sensors(self) -> list[str]:
        return self._stage.monitor.silent_sensors

    async def run(self, stopping: asyncio.Event) -> None:
        """Process the row log until `stopping` is set. Then write a checkpoint, and release the lease."""
        context = self._context
        context.state_directory.repair()
        await self._restore_checkpoint()
        self._alerts = _CheckpointedAlerting(context.settings, context.state_directory.path, self._stage, self.outbox)
        self._alerts.monitor = self
        self._stage.log_configuration()
        with contextlib.closing(self._checkpoints):
            async with self._alerts.run(context.registry, lambda: self._position >= self._recovery_position):
                self.incident_routes = IncidentApi(self._alerts).create_routes()
                log.info("incidents claimed", open_incidents=len(self._stage.monitor.open_incidents))
                client_id = self._streams.build_client_id(self._lease.partition)
                try:
                    await run_until_first_completed(
                        stopping.wait(),
                        self.outbox.run(context.settings.resolve(), retry_initial_connect=True, client_id=client_id),
                        self._consume_records(),
                        self._checkpoint_periodically(),
                    )
                finally:
                    self.incident_routes = []
                await self._write_checkpoint()
        await self._lease.release()
        log.info("incidents handed over")

    def adopt_configuration(self) -> None:
        self._stage.monitor.adopt_configuration(self._context.configuration)
        self.request_checkpoint()

    def request_checkpoint(self) -> asyncio.Event:
        """Return an event that is set when a checkpoint that starts after this call is committed."""
        self._checkpoint_requested.set()
        return self._next_checkpoint_saved

    def collect_metrics(self) -> Iterator[Metric]:
        oldest_time = min(filter(None, (self._merger.oldest_received, self._oldest_stored_time, time.time())))
        for name, description, value in (
            ("lag_seconds", "Age of the oldest readings not yet checked.", time.time() - oldest_time),
            ("stalled_partitions", "Partitions no longer waited for.", len(self._merger.stalled_partitions)),
        ):
            yield GaugeMetricFamily(f"streamer_monitor_{name}", description, value)
        yield CounterMetricFamily("streamer_monitor_lost_records", "Records discarded unread.", self._lost_count)
        yield CounterMetricFamily("streamer_monitor_checkpoints", "Checkpoints committed.", self._checkpoint_count)

    def _handle_connect(self) -> None:
        self._lease.check_validity()
        self._alerts.schedule_republish()

    async def _restore_checkpoint(self) -> None:
        if state := await self._checkpoints.restore():
            self._position = state["position"]
            self._merger.restore_snapshot(state["merger"])
            self._stage.monitor.restore_snapshot(state["incidents"])
        self._recovery_position = await self._streams.read_row_log_end() or 0
        if self._recovery_position < self._position:
            log.warning("the row log ends before the checkpoint, as after its deletion; reading it from the start")
            self._position = 0

    async def _consume_records(self) -> None:
        streams = self._streams
        async with contextlib.aclosing(streams.consume_entries(streams.rows_stream, 0, self._position)) as deliveries:
            async for entries in deliveries:
                for entry in entries:
                    self._oldest_stored_time = entry.stored_time
                    await self._alerts.wait_for_capacity()
                    for partition, message in self._apply_entry(entry):
                        await streams.nats.publish_if_connected(
                            streams.build_core_subject("annotations", partition), message
                        )
                    await asyncio.sleep(0)
                self._oldest_stored_time = self._oldest_stored_time if entries[-1].lag_entries else None

    def _apply_entry(self, entry: Entry) -> list[tuple[int, bytes]]:
        """Return the annotation messages, each with its partition."""
        self._lease.check_validity()
        if lost_count := entry.position - self._position - 1:
            self._lost_count += lost_count
            log.error("the row log discarded records while no monitor read it", record_count=lost_count)
        self._position, messages = entry.position, list[tuple[int, bytes]]()
        try:
            for merged in self._merger.add_record(decode_log_record(entry.data), entry.stored_time):
                messages += self._apply_rows(merged)
        except Exception as error:
            # If this were fatal, every successor would fail on the same record.
            self._stage.record_error(error)
        return messages

    def _apply_rows(self, merged: MergedRows) -> Iterator[tuple[int, bytes]]:
        monitor = self._stage.monitor
        for rows in merged.parts:
            output = monitor.process_rows(rows)
            self._stage.submit_output(output)
            self._alerts.record_step(cast(Step, _RowBeliefs(rows.track, rows, output.annotations)))
            self._context.reporter.counts["applied"] += len(rows)
        for block in merged.blocks:
            tracks = list(dict.fromkeys(block.rows.track if block.rows else ()))
            if (annotations := monitor.get_annotations(tracks)) or block.has_annotations:
                yield block.partition, encode_annotations(block, tracks, annotations)

    async def _checkpoint_periodically(self) -> None:
        saved_time, saved_position, interval_seconds = time.monotonic(), self._position, 1.0
        while True:
            is_requested = await wait_for_event(self._checkpoint_requested, interval_seconds)
            start_time = time.monotonic()
            is_overdue = self._position > saved_position and start_time - saved_time > CHECKPOINT_INTERVAL_SECONDS
            try:
                self._context.state_directory.repair()
                if is_requested or is_overdue or self._checkpoints.has_unsaved_history():
                    saved_time, saved_position = start_time, self._position
                    await self._write_checkpoint()
                    interval_seconds = (time.monotonic() - start_time) / CHECKPOINT_TIME_FRACTION
                    interval_seconds = min(max(interval_seconds, 1.0), CHECKPOINT_INTERVAL_SECONDS)
            except (OSError, sqlite3.Error) as error:
                log.error("cannot copy the incident history for a checkpoint; check the disk", reason=str(error))

    async def _write_checkpoint(self) -> None:
        saved, self._next_checkpoint_saved = self._next_checkpoint_saved, asyncio.Event()
        self._checkpoint_requested.clear()
        state = {
            "position": self._position,
            "merger": self._merger.create_snapshot(),
            "incidents": self._stage.monitor.create_snapshot(),
        }
        await self._alerts.wait_until_stored()
        await self._checkpoints.save(state)
        self._checkpoint_count += 1
        saved.set()
