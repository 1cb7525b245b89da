"""The engine, which applies events to tracks and computes their beliefs.

It is synchronous, and has no clock, socket or metrics. Any split of a stream into batches gives the same beliefs.
"""

from collections.abc import Generator, Iterable, Sequence
from typing import Any

import numpy as np

from streamer.engine import snapshot
from streamer.engine.event_validation import ValidatedBatch
from streamer.engine.events import Event
from streamer.engine.notices import build_notices
from streamer.engine.pipeline import Pipeline
from streamer.engine.step_result import Step
from streamer.engine.track_registry import TrackRegistry
from streamer.engine.track_storage import TrackStorage
from streamer.engine.track_table import TrackTable
from streamer.maths.array_types import Floats
from streamer.model.model import Model
from streamer.model.observations import Observations
from streamer.site.binding import validate_site_support
from streamer.site.zones import Site

MAX_TRACKS = 1_000_000
_TRACK_MEMORY_BYTES = 700_000_000
"""What remains of 1 GB beside the interpreter, the kernels and the queues of a service."""
_ARRAY_COPY_COUNT = 4
"""A checkpoint or a reload holds several copies of a track's arrays at a time."""
_TRACK_OBJECT_BYTES = 2500


class Engine:
    """Keeps tracks, and turns their readings into belief messages.

    >>> from streamer import Reading, load_model
    >>> engine = Engine(load_model("intent-paper"))
    >>> [(belief["track"], belief["seq"]) for belief in engine.step([Reading("a", 1.0, {"W": "T"})])]
    [('a', 1)]
    """

    def __init__(
        self, model: Model, max_tracks: int | None = MAX_TRACKS, *, site: Site | None = None, thread_count: int = 1
    ) -> None:
        """With `max_tracks` None, the limit is the number of this model's tracks that a service can hold in 1 GB.

        A step of thousands of rows is divided by track among `thread_count` threads, with the same beliefs.
        """
        if site:
            validate_site_support(model, "site")
        self.model, self.site = model, site
        self._pipeline = pipeline = Pipeline(model, site, thread_count)
        if max_tracks is None:
            track_bytes = (
                _ARRAY_COPY_COUNT * (pipeline.slots.row_bytes + pipeline.channels.row_bytes) + _TRACK_OBJECT_BYTES
            )
            max_tracks = _TRACK_MEMORY_BYTES // track_bytes // 1000 * 1000
        self.max_tracks = max_tracks
        self._tracks = TrackRegistry(model, TrackStorage(model.spec, pipeline.slots, pipeline.channels), max_tracks)
        # Load the kernels now, so that the first reading does not wait for them.
        model.warm_up(sensor_count=2)
        self.step([])
        self._tracks.digests.warm_up()
        self.current()

    @property
    def tracks(self) -> TrackTable:
        """A read-only mapping of the live tracks by name, oldest first."""
        return self._tracks.live

    @property
    def clock_offsets(self) -> dict[str, float]:
        """The seconds by which each corrected sensor's clock is ahead; stage messages are listed as "(stage)"."""
        return {sensor: offset.seconds for sensor, offset in self._tracks.offsets.known.items() if offset.seconds}

    def step(self, events: Iterable[Event], *, observed: bool = False, max_stage_rows: int | None = None) -> Step:
        """Apply events in order. An invalid one is listed in the step's `refused`, and does not affect the others.

        With `observed`, the step also has the observations behind each belief. If this raises, nothing has changed.
        A stage change for all tracks is applied to at most `max_stage_rows`; the same without `t` continues it.
        """
        batch, self._tracks.max_stage_rows = ValidatedBatch(self.model, events), max_stage_rows
        try:
            step = self._apply_batch(batch, observed)
        except BaseException:
            self._tracks.roll_back()
            raise
        self._tracks.commit()
        return step

    def _apply_batch(self, batch: ValidatedBatch, observed: bool) -> Step:
        previous_offsets = self._tracks.offsets.known
        admitted = self._tracks.admit_rows(batch)
        step, previous_verdicts = self._pipeline.apply_rows(batch, admitted, observed)
        step.notices = build_notices(step, admitted, previous_verdicts)
        step.refused = sorted(batch.rejections, key=lambda rejection: rejection.event)
        step.duplicates, step.late, step.ignored = admitted.duplicates, admitted.late, batch.ignored_fields
        step.too_old_by_sensor, step.evicted = admitted.too_old_by_sensor, admitted.evicted
        if (offsets := self._tracks.offsets.known) is not previous_offsets:
            step.clock_corrections = {
                sensor: offset.seconds
                for sensor, offset in offsets.items()
                if offset.seconds != previous_offsets.get(sensor, (0,))[0]
            }
        return step

    def current(self, tracks: Sequence[str] | None = None) -> Step:
        """Return the last published beliefs of `tracks`, or of all tracks. No state changes.

        If that belief is of another model or site, return what the present ones give for the track's latest values.
        """
        names = list(self.tracks if tracks is None else tracks)
        indices = self.tracks.get_indices(names)
        step = self._pipeline.build_current_step(
            self.tracks.records.take(indices), self.tracks.get_channel_rows(indices)
        )
        step.track, step.track_id = names, self.tracks.pool.arrays["id"].take(indices).tolist()
        return step

    def observations(self, track: str) -> Observations:
        """Return a track's current model inputs as a batch of one row, for `explain` and counterfactuals."""
        indices = self.tracks.get_indices([track])
        return self._pipeline.latest_values.observe(
            self.tracks.get_channel_rows(indices), self.tracks.records["t"][indices]
        )[0]

    def readings(self, track: str) -> list[dict[str, Any]]:
        """Return the latest value of each field from each of a track's sensors, with its age in seconds."""
        track_state, arrays = self.tracks[track], self._pipeline.channels.arrays
        return [
            {"field": field.name, "sensor": sensor, "value": field.decode(value), "age": track_state.t - time}
            for sensor, channel in track_state.channels.items()
            for field, value, time in zip(
                self.model.columns.all,
                arrays["value"][channel.row].tolist(),
                arrays["time"][channel.row].tolist(),
                strict=True,
            )
            if value == value
        ]

    def get_latest_values(self, tracks: Sequence[str], fields: Sequence[str]) -> Floats:
        """Return the latest encoded value from any sensor, or NaN, with shape (len(tracks), len(fields))."""
        channels = self.tracks.get_channel_rows(self.tracks.get_indices(tracks))
        channels_by_sensor = channels[:, : max(np.count_nonzero(channels.any(axis=0)), 1)].T
        cells = channels_by_sensor[..., None], np.array([self.model.columns.index[name] for name in fields], np.intp)
        arrays = self._pipeline.channels.arrays
        latest: Floats = np.take_along_axis(arrays["value"][cells], arrays["time"][cells].argmax(axis=0)[None], 0)[0]
        return latest

    def snapshot(self) -> dict[str, Any]:
        """Return a copy of all state, made of dicts, lists, strings, numbers and bytes."""
        *_, state = self.iterate_snapshot()
        return snapshot.convert_to_bytes(state)  # type: ignore[no-any-return]

    def iterate_snapshot(self) -> Generator[dict[str, Any] | None, None, None]:
        """Copy the state as it is at the first `next`, a few milliseconds' work at a time. The engine may step between.

        It yields None, and last the snapshot, which has memoryviews in place of bytes.
        """
        return snapshot.iterate_snapshot(self._pipeline, self._tracks)

    @classmethod
    def restore(
        cls, model: Model, state: dict[str, Any], max_tracks: int | None = MAX_TRACKS, *, site: Site | None = None
    ) -> "Engine":
        """Create an engine from a snapshot. Under a changed model, the state that is still compatible is retained."""
        engine = cls(model, max_tracks, site=site)
        snapshot.restore_snapshot(state, engine._pipeline, engine._tracks)
        return engine

    def transfer_tracks(
        self, model: Model, max_tracks: int | None = MAX_TRACKS, *, site: Site | None = None
    ) -> "Engine":
        """Return what `restore` would for this engine's snapshot. After that, this engine must not be used.

        If `model` has the same fields, stages and sensors, the arrays are moved and not copied.
        """
        if not snapshot.has_same_readings(self.model, model) or self._pipeline.slots.is_being_copied:
            return Engine.restore(model, self.snapshot(), max_tracks, site=site)
        engine = Engine(model, max_tracks, site=site)
        old, new = self._pipeline, engine._pipeline
        new.slots.adopt_rows(
            old.slots, [name for name in new.signatures if new.signatures[name] == old.signatures.get(name)]
        )
        new.channels.adopt_rows(old.channels, list(new.channels.arrays))
        engine._tracks.adopt_tracks(self._tracks)
        if new.site_digest != old.site_digest:
            new.clear_zone_state()
        return engine
