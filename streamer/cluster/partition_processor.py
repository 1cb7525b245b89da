"""A partition's `BatchProcessor`: in place of an incident monitor, it has the rows for one and the annotations from it.

The monitor sees a reading after its belief is published, so a belief carries the annotations of an earlier reading.
Only `crewed` of a track that reports it itself is known here at once.
"""

from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import msgpack
import numpy as np

from streamer.cluster.routing import GatewayOffsets, decode_entries
from streamer.cluster.row_log import RowBlock
from streamer.cluster.streams import Entry
from streamer.engine.engine import Engine
from streamer.engine.events import Event
from streamer.engine.step_result import Step
from streamer.incidents.annotations import AUTHORIZED, CREWED, SAME_AS, Annotations, annotate_step
from streamer.incidents.association import CREWED as CREWED_EMITTER
from streamer.incidents.rows import IncidentRows, build_rows
from streamer.maths.array_types import Ints
from streamer.mqtt.outbox import Outbox
from streamer.protocol.payloads import Encoding
from streamer.protocol.topics import Topics
from streamer.service.decoder import Batch
from streamer.service.processor import BatchProcessor
from streamer.service.reporting import OutcomeReporter


def encode_annotations(block: RowBlock, tracks: Sequence[str], annotations: Annotations) -> bytes:
    """Return the monitor's message to a partition: the current `annotations` of the `tracks` of `block`."""
    return bytes(msgpack.packb([block.keys[-1].item()[:2], tracks, annotations]))


class AppliedStep(NamedTuple):
    events: list[Event]
    step: Step
    rows: IncidentRows
    origins: Ints
    """For each row, the position of its entry and its event number."""


class TrackAnnotations:
    """The `StepAnnotator` of one partition."""

    def __init__(self) -> None:
        self.step_rows: list[IncidentRows] = []
        """The rows of each published step, from before its annotation. The caller removes them."""
        self._values: dict[str, dict[str, Any]] = {SAME_AS: {}, AUTHORIZED: {}, CREWED: {}}
        self._emitters: dict[str, int] = {}
        self._last_row_key = [0, 0]

    @property
    def has_monitor_values(self) -> bool:
        return any(self._values.values())

    def apply_message(self, data: bytes, live_tracks: Container[str]) -> None:
        """Apply a result of `encode_annotations`, unless it is outdated, as while a new monitor catches up."""
        row_key, tracks, annotations = msgpack.unpackb(data)
        if row_key < self._last_row_key:
            return
        self._last_row_key = row_key
        for key, values in self._values.items():
            for name in values.keys() & tracks:
                del values[name]
            column = annotations.get(key, ())
            values.update(item for item in zip(tracks, column, strict=False) if item[1] and item[0] in live_tracks)

    def process_step(self, step: Step, batch: Batch, *, is_replayed: bool = False) -> None:
        """Annotate `step`, and discard what is known of its expired tracks."""
        rows = build_rows(step, batch.events)
        if not is_replayed:
            self.step_rows.append(rows)
        for notice in step.notices:
            if notice["event"] == "expired":
                for values in (*self._values.values(), self._emitters):
                    values.pop(notice["track"], None)
        emitters = rows.readings["emitter"]
        for row in emitters.nonzero()[0].tolist():
            self._emitters[step.track[row]] = max(self._emitters.get(step.track[row], 0), int(emitters[row]))
        self.annotate_current_step(step)

    def annotate_current_step(self, step: Step) -> None:
        columns = {key: list(map(values.get, step.track)) for key, values in self._values.items() if values}
        if self._emitters:
            columns[CREWED] = [
                (emitter == CREWED_EMITTER or None) if emitter else self._values[CREWED].get(name)
                for name, emitter in zip(step.track, map(self._emitters.get, step.track), strict=True)
            ]
        annotate_step(step, {key: column for key, column in columns.items() if any(column)})

    def create_snapshot(self) -> dict[str, Any] | None:
        if not self._emitters and not self.has_monitor_values:
            return None
        return {"values": {key: dict(values) for key, values in self._values.items()}, "emitters": dict(self._emitters)}

    def restore_snapshot(self, snapshot: dict[str, Any]) -> None:
        self._values, self._emitters = snapshot["values"], snapshot["emitters"]


class PartitionProcessor(BatchProcessor):
    def __init__(
        self,
        engine: Engine,
        outbox: Outbox,
        topics: Topics,
        encoding: Encoding,
        reporter: OutcomeReporter,
        max_tracks: int | None,
    ) -> None:
        self.annotations = TrackAnnotations()
        self.gateway_offsets: GatewayOffsets = {}
        super().__init__(engine, outbox, topics, encoding, reporter, max_tracks, self.annotations)

    def process_entries(self, entries: Sequence[Entry]) -> list[AppliedStep]:
        """Apply and publish `entries`."""
        origins: dict[int, tuple[int, int]] = {}
        batch, frame_rows = decode_entries([entry.data for entry in entries], self.gateway_offsets, origins)
        steps, applied_steps = self.process_batch(batch, entries[-1].position, frame_rows=frame_rows), []
        for (step_input, step), rows in zip(steps, self.annotations.step_rows, strict=True):
            event_origins = (origins[id(event)] for event in step_input.events)
            event_keys = np.array([(entries[index].position, number) for index, number in event_origins], np.intp)
            applied_steps.append(AppliedStep(step_input.events, step, rows, event_keys[step.event_index]))
        self.annotations.step_rows.clear()
        return applied_steps

    def replay_entries(self, entries: Sequence[Entry]) -> None:
        """Apply `entries`, whose beliefs and rows an earlier owner has delivered."""
        batch, _ = decode_entries([entry.data for entry in entries], self.gateway_offsets)
        self.replay_batch(batch, entries[-1].position)
