"""The sequential part of a step: each row's track, deduplication, time and stage."""

import math
from collections import deque

import numpy as np

from streamer.engine.admitted_rows import AdmittedRows, ExpiredTrack
from streamer.engine.clock_offsets import ClockOffsets
from streamer.engine.duplicate_filter import DuplicateFilter
from streamer.engine.event_validation import (
    SAME_STAGE,
    STAGE,
    TICK,
    RejectedEvent,
    Row,
    ValidatedBatch,
    compute_stable_hash,
    validate_name,
)
from streamer.engine.track_clock import (
    MAX_REORDER_SECONDS,
    Channel,
    Track,
    estimate_timestamp,
    get_horizon,
    set_stage,
    update_restart_detection,
)
from streamer.engine.track_storage import TrackStorage, compute_salt
from streamer.engine.track_table import TrackTable
from streamer.errors import InputError, format_value
from streamer.maths.array_types import Floats, Ints
from streamer.model.model import Model


class TrackRegistry:
    """The live tracks, the stage for all tracks (`fleet_*`), message digests and clock offsets.

    A step is a transaction: `admit_rows`, and then `commit` or `roll_back`.
    """

    def __init__(self, model: Model, storage: TrackStorage, max_tracks: int) -> None:
        self.live, self.storage = TrackTable(), storage
        self.created_count = 0
        self.fleet_stage, self.fleet_t, self.fleet_received = 0, -math.inf, -math.inf
        self.max_stage_rows: int | None = None
        self.digests, self.offsets = DuplicateFilter(), ClockOffsets(model.columns.index)
        self._eviction_candidates: deque[int] | None = None
        """Once the limit is reached: the rows of the tracks that had one message when listed, oldest first."""
        self._max_tracks, self._expire_seconds, self._horizon = max_tracks, model.spec.expire, get_horizon(model.spec)
        self.commit()

    def commit(self) -> None:
        for part in (self.live, self.storage, self.digests):
            part.commit()
        self._saved = self.fleet_stage, self.fleet_t, self.fleet_received, self.created_count, self.offsets.known

    def roll_back(self) -> None:
        """Undo all changes to tracks and arrays since the last `commit`."""
        for part in (self.live, self.storage, self.digests):
            part.roll_back()
        self.fleet_stage, self.fleet_t, self.fleet_received, self.created_count, self.offsets.known = self._saved
        self._eviction_candidates = None

    def adopt_tracks(self, other: "TrackRegistry") -> None:
        """Take over all state of `other`, whose storage this registry's pools have adopted."""
        self.live, self.digests, self.offsets.known = other.live, other.digests, other.offsets.known
        self.fleet_stage, self.fleet_t, self.fleet_received = other.fleet_stage, other.fleet_t, other.fleet_received
        self.created_count = other.created_count
        self.commit()

    def admit_rows(self, batch: ValidatedBatch) -> AdmittedRows:
        """Advance the tracks through `batch`, and return the rows to apply. Rejections are added to `batch`."""
        track_indices, row_count = self.live.reserve_rows(batch.track_names), len(batch.track_names)
        admitted, digests, next_row = AdmittedRows(self.live, row_count), self.digests, 0
        columns = batch.metadata, track_indices, batch.compute_sensor_hashes(), batch.compute_digests()
        while True:
            limits = float(self._horizon), digests.reserve_space(self.live.live_count)
            next_row = admitted.admit_in_sync_readings(
                next_row, *columns, *limits, *digests.recent, digests.older.table
            )
            if next_row == row_count:
                break
            digests.reserve_space(self.live.live_count)
            row = batch.get_row(next_row)
            try:
                self._admit_row(admitted, row, track_indices.item(next_row), columns[-1].item(next_row), batch.values)
            except InputError as error:
                frame_row = row.frame_row if row.event_index in batch.frame_indices else None
                batch.rejections.append(RejectedEvent(row.event_index, frame_row, str(error)))
            if (next_row := next_row + 1) == row_count:
                break
        admitted.resolve_names()
        return admitted

    def _admit_row(self, admitted: AdmittedRows, row: Row, index: int, digest: int, values: Floats) -> None:
        if row.kind == TICK:
            indices = self.live.list_live_indices()
            self._remove_tracks(
                admitted, indices[self.live.records["received"][indices] <= row.received - self._expire_seconds]
            )
            self._eviction_candidates = None
        elif row.track is None:
            self._set_fleet_stage(admitted, row)
        else:
            is_live = self.live.records["serial"].item(index)
            track = self.live.load_track(index) if is_live else self._create_track(admitted, index, row.track, row)
            if row.kind == STAGE:
                self._set_track_stage(admitted, index, track, row)
            else:
                self._admit_reading(admitted, index, track, row, digest, values[row.index_in_batch])
            self.live.store_track(index, track)

    def _create_track(self, admitted: AdmittedRows, index: int, name: str, row: Row) -> Track:
        if not name:
            raise InputError("track: the name is empty")
        validate_name("track", name)
        validate_name("sensor", row.sensor)
        if self.live.live_count >= self._max_tracks and not self._evict_track(admitted):
            raise InputError(
                f"track {format_value(name)}: the limit of {self._max_tracks:,} tracks is reached; raise max_tracks"
            )
        if admitted.expired:
            admitted.resolve_names()
        self.created_count = serial = self.created_count + 1
        track_id, slot = compute_track_id(name, serial, row.received), self.storage.slots.allocate_row()
        self.live.add_track(index, track := Track(name, track_id, slot, serial, self.fleet_stage, row.received))
        if self._eviction_candidates is not None:
            self._eviction_candidates.append(index)
        admitted.appeared.append(len(admitted))
        return track

    def _evict_track(self, admitted: AdmittedRows) -> bool:
        """Remove the oldest track that has had only one message. Return False if there is none."""
        seq = self.live.records["seq"]
        if self._eviction_candidates is None:
            indices = self.live.list_live_indices()
            self._eviction_candidates = deque(indices[seq[indices] <= 1].tolist())
        while self._eviction_candidates:
            if seq.item(index := self._eviction_candidates.popleft()) <= 1:
                self._remove_tracks(admitted, np.array([index]))
                admitted.evicted += 1
                return True
        return False

    def _remove_tracks(self, admitted: AdmittedRows, indices: Ints) -> None:
        for index in indices.tolist():
            track = self.live.load_track(index)
            self.storage.retire_rows(track)
            admitted.expired.append(ExpiredTrack(len(admitted), track.name, track.id, track.published_t, track.seq))
        self.live.remove_tracks(indices)

    def _admit_reading(
        self, admitted: AdmittedRows, index: int, track: Track, row: Row, digest: int, values: Floats
    ) -> None:
        channel = track.channels.get(row.sensor)
        if row.t is None:
            t = estimate_timestamp(track, row.received)
            channel = channel or self.storage.open_channel(track, row.sensor, t)
        else:
            digest ^= channel.salt if channel else compute_salt(track.serial, row.sensor)
            if track.seq and digest in self.digests:
                admitted.count_duplicate()
                return
            if channel is None:
                self.storage.open_channel(track, row.sensor, row.t + track.shift)
                self.offsets.initialize_channel(track, row.sensor, row.t)
            self.digests.add(digest)
            channel = self._advance_clock(admitted, track, row.sensor, row.t, row.received, values)
            t = row.t - channel.offset
            if t <= track.t - self._horizon:
                admitted.too_old_by_sensor[row.sensor] = admitted.too_old_by_sensor.get(row.sensor, 0) + 1
            track.last_reading_t = max(track.last_reading_t, t)
        track.t, channel.t, track.received = max(track.t, t), max(channel.t, t), row.received
        if row.stage != SAME_STAGE:
            set_stage(track, None if row.t is None else t - track.shift, row.stage)
        admitted.append_row(row.index_in_batch, index, track, channel.row, t)

    def _advance_clock(
        self, admitted: AdmittedRows, track: Track, sensor: str, raw_t: float, received: float, values: Floats
    ) -> Channel:
        """Correct a wrong clock, or detect a restart, by a reading at `raw_t`. Return the sensor's channel."""
        if len(track.channels) > 1:
            t = raw_t - track.channels[sensor].offset
            if not (continues := self.offsets.compare_clocks(track, sensor, t, values)):
                self.storage.discard_fallback(track)
            if track.comparison:
                is_jump = not continues and t > track.last_reading_t
                if correction := self.offsets.find_correction(track, track.comparison, received, self.live):
                    self.offsets.apply_correction(track, correction, is_state_ahead=not (is_jump or track.fallback))
                    self.storage.return_to_fallback(admitted, track)
                elif is_jump:
                    self.storage.create_fallback(admitted, track, sensor)
        channel = track.channels[sensor]
        self.offsets.correct_stage_lead(track, raw_t - channel.offset)
        if update_restart_detection(track, channel, raw_t - channel.offset, self._horizon):
            return self.storage.restart_track(admitted, track, sensor)
        return channel

    def _set_track_stage(self, admitted: AdmittedRows, index: int, track: Track, row: Row) -> None:
        if row.t is not None and not self.digests.add(compute_stable_hash(f"{track.serial} {row.t!r} {row.stage}")):
            admitted.count_duplicate()
        elif not set_stage(track, row.t, row.stage):
            admitted.late += 1
        else:
            t = estimate_timestamp(track, row.received) if row.t is None else self.offsets.get_stage_time(track, row.t)
            track.t, track.received = max(track.t, t), row.received
            first_channel = next((channel.row for channel in track.channels.values()), 0)
            admitted.append_row(row.index_in_batch, index, track, first_channel, track.t)

    def _set_fleet_stage(self, admitted: AdmittedRows, row: Row) -> None:
        """Set the stage of all tracks. Each has its own clock, so `t` only orders such changes among themselves."""
        if row.t is not None:
            digest = compute_stable_hash(f"all {row.t!r} {row.stage}")
            if digest in self.digests:
                admitted.count_duplicate()
                return
            if row.t < self.fleet_t and row.received < self.fleet_received + MAX_REORDER_SECONDS:
                admitted.late += 1
                return
            self.digests.add(digest)
            self.fleet_t, self.fleet_received = row.t, row.received
        self.fleet_stage, records, indices = row.stage, self.live.records, self.live.list_live_indices()
        indices = indices[records["stage"][indices] != row.stage][: self.max_stage_rows]
        self.live.pool.save_rows(indices)
        records["stage"][indices] = row.stage
        records["seq"][indices] += 1
        admitted.append_stage_rows(row.index_in_batch, indices)


def compute_track_id(name: str, serial: int, received: float) -> str:
    """Return 16 hexadecimal digits. `received` is the wall-clock time of the track's first message."""
    return f"{compute_stable_hash(f'{serial} {received!r} {name}'):016x}"
