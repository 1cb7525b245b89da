"""The numeric part of a step: admitted rows in, beliefs out. It owns the arrays of per-track and per-channel state."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, get_args

import numpy as np

from streamer.engine.admitted_rows import AdmittedColumns, AdmittedRows
from streamer.engine.event_validation import ValidatedBatch
from streamer.engine.fallbacks import apply_copies, split_into_segments
from streamer.engine.latest_values import LatestValues
from streamer.engine.motion_features import MotionFeatures
from streamer.engine.slot_pool import SlotPool
from streamer.engine.smoothing import VERDICT, OutputSmoother
from streamer.engine.step_result import Step, concatenate_steps
from streamer.maths.array_types import Floats, Ints, Records
from streamer.model.model import Model
from streamer.model.observations import Observations
from streamer.model.result import Result
from streamer.model.schema.tracked_quantities import ZoneQuantity
from streamer.site.zones import Site
from streamer.tracking.locations import COLUMN_COUNT, FIX_T, LAT, Locations
from streamer.tracking.sensor_noise import create_sensor_state
from streamer.tracking.state import STATE_VERSION, clear_zone_relations, create_track_state
from streamer.tracking.tracker import Tracker

CHUNK_ROWS = 1000
"""Rows processed at a time, so that the arrays fit the CPU cache. A power of two would use the cache poorly."""
MIN_PARALLEL_ROWS = 4 * CHUNK_ROWS

InferredRows = tuple[Floats, Floats, Floats, list[Observations]]
"""The result matrix, the time at which each row goes stale, the values of `Locations`, and any observations."""
ObservedRows = tuple[Observations, Floats]
"""The observations of some rows, and the time at which each row goes stale."""


class Pipeline:
    """Tracker, motion features, latest values, inference and smoothing, in that order."""

    def __init__(self, model: Model, site: Site | None, thread_count: int = 1) -> None:
        self._thread_count = thread_count
        self.model, self._layout, motion = model, model.plans[0].layout, model.spec.motion
        self.tracker = Tracker(motion, model.columns.index, site) if motion else None
        self.site_digest = self.tracker.site_digest if self.tracker else None
        self.latest_values = LatestValues(model, **{"tracker": create_sensor_state()} if motion else {})
        self._smoothers = {
            name: OutputSmoother(model.rules[name], rows.stop - rows.start) for name, rows in self._layout.items()
        }
        # `evaluated` is 1 if the track's last belief is of this model and site.
        initial_rows: dict[str, Any] = {"evaluated": np.zeros(1)}
        self.signatures = {"evaluated": f"{model.fingerprint} {self.site_digest}"}
        """For each array of `slots`, a string of all settings that its contents depend on. Snapshots store them."""
        for name, rule in model.rules.items():
            initial_rows[f"output {name}"] = self._smoothers[name].initial_state
            signature = model.states[name], name in model.network.bayesian, bool(rule.memory)
            self.signatures[f"output {name}"] = repr(signature)
        self._motion = None
        if motion:
            initial_rows["tracker"], self.signatures["tracker"] = create_track_state(), STATE_VERSION
        if motion and motion.features:
            columns = [model.columns.index[name] for name in (*motion.get_field_units(), *motion.features)]
            self._motion = MotionFeatures(motion, columns)
            initial_rows["motion"] = self._motion.initial_state
            self.signatures["motion"] = motion.model_dump_json(exclude_defaults=True, exclude={"tracked"})
        self.slots = SlotPool(**initial_rows)

    @property
    def channels(self) -> SlotPool:
        return self.latest_values.channels

    def apply_rows(self, batch: ValidatedBatch, admitted: AdmittedRows, observed: bool) -> tuple[Step, list[Ints]]:
        """Return the step of the admitted rows, and for each output the verdict before each row."""
        columns = admitted.to_columns()
        self.slots.save_rows(columns.slot)
        self.channels.save_rows(columns.channel)
        if admitted.copies:
            parts = []
            for copies, rows in split_into_segments(admitted.copies, columns.slot):
                apply_copies(copies, self.slots, self.channels)
                parts.append(self._apply_segment(batch, AdmittedColumns._make(c[rows] for c in columns), observed))
            steps, verdicts = zip(*parts, strict=True)
            step, previous_verdicts = concatenate_steps(steps), list(map(np.concatenate, zip(*verdicts, strict=True)))
        else:
            step, previous_verdicts = self._apply_segment(batch, columns, observed)
        step.track, step.track_id = admitted.names, admitted.ids
        if self.tracker and self.tracker.needs_site and step.locations:
            step.lacks_site = bool(step.locations.has_column(LAT).any())
        _apply_shift(step, columns.shift)
        # After a change of slot, subscribers still have the old slot's verdicts.
        for row, slot in admitted.restarted:
            for name, verdict in zip(self._smoothers, previous_verdicts, strict=True):
                verdict[row] = self.slots.arrays[f"output {name}"][slot, VERDICT]
        return step, previous_verdicts

    def build_current_step(self, tracks: Records, channels: Ints) -> Step:
        """Return the last beliefs of `tracks`, which have dtype TRACK_RECORD, without names. No state changes."""
        slot, seq, stage, now = (tracks[name].copy() for name in ("slot", "seq", "stage", "t"))
        result_matrix, valid_until, _ = self._infer_in_chunks(self.latest_values.observe, stage, False, channels, now)
        results, zero_indices = self._split_results(result_matrix), np.zeros_like(slot)
        outdated_rows = np.flatnonzero(self.slots.arrays["evaluated"][slot, 0] == 0)
        for name, result in results.items():
            smoother, states = self._smoothers[name], self.slots.arrays[f"output {name}"].take(slot, axis=0)
            if len(rows := outdated_rows):
                states[rows] = smoother.initial_state
                smoother.update(
                    states, rows, now[rows], stage[rows], Result(result.states, result.matrix.take(rows, axis=1))
                )
            smoother.restore_result(states, np.arange(len(slot)), result)
        step = Step(self.model, [], now, valid_until, seq, stage, zero_indices, zero_indices, results)
        if self.tracker:
            step.locations = Locations(
                self.tracker.get_locations(self.slots.arrays["tracker"], slot), self.tracker.zone_names
            )
        _apply_shift(step, tracks["shift"])
        return step

    def clear_zone_state(self) -> None:
        """Discard all that refers to the zones of another site."""
        if motion := self.model.spec.motion:
            clear_zone_relations(self.slots.arrays["tracker"])
            names = [name for name, quantity in motion.tracked.items() if quantity in get_args(ZoneQuantity)]
            columns, arrays = [self.model.columns.index[name] for name in names], self.channels.arrays
            arrays["value"][:, columns], arrays["time"][:, columns] = np.nan, -np.inf

    def _apply_segment(
        self, batch: ValidatedBatch, columns: AdmittedColumns, observed: bool
    ) -> tuple[Step, list[Ints]]:
        slot, stage, now = columns.slot, columns.stage, columns.track_t
        if self._thread_count > 1 and len(slot) >= MIN_PARALLEL_ROWS and not observed:
            result_matrix, valid_until, locations, observations = self._infer_in_threads(batch, columns)
        else:
            result_matrix, valid_until, locations, observations = self._infer_rows(batch, columns, observed)
        results = self._split_results(result_matrix)
        step = Step(
            self.model, [], now, valid_until, columns.seq, stage, *batch.get_origins(columns.batch_row), results
        )
        step.observations = observations
        if self.tracker:
            step.locations = Locations(locations, self.tracker.zone_names)
        self.slots.arrays["evaluated"][slot] = 1
        return step, [
            smoother.update(self.slots.arrays[f"output {name}"], slot, now, stage, results[name])
            for name, smoother in self._smoothers.items()
        ]

    def _infer_rows(self, batch: ValidatedBatch, columns: AdmittedColumns, observed: bool) -> InferredRows:
        locations = np.empty((len(columns.slot), COLUMN_COUNT if self.tracker else 0))
        indices = columns.batch_row, columns.slot, columns.channel, columns.track_channels
        result_matrix, valid_until, observations = self._infer_in_chunks(
            partial(self._apply_readings, batch),
            columns.stage,
            observed,
            *indices,
            columns.t,
            columns.track_t,
            locations,
        )
        return result_matrix, valid_until, locations, observations

    def _infer_in_threads(self, batch: ValidatedBatch, columns: AdmittedColumns) -> InferredRows:
        """Do as `_infer_rows`, with all rows of a track in one thread. Tracks share no state."""
        row_count = len(columns.slot)
        result_matrix, valid_until = np.empty((self.model.plans[0].size, row_count)), np.empty(row_count)
        locations = np.empty((row_count, COLUMN_COUNT if self.tracker else 0))

        def infer_partition(rows: Ints) -> None:
            selected = AdmittedColumns._make(column[rows] for column in columns)
            result_matrix[:, rows], valid_until[rows], locations[rows], _ = self._infer_rows(batch, selected, False)

        # Order the rows by track, and give each track the partition in which its middle row lies.
        sizes = np.bincount(columns.track_index)
        partition_count = min(self._thread_count, row_count // CHUNK_ROWS)
        partitions = ((np.cumsum(sizes) - (sizes + 1) // 2) * partition_count // row_count)[columns.track_index]
        # Leaving the block waits for all threads, also after an error, so that none writes during a rollback.
        with ThreadPoolExecutor(partition_count, "engine") as executor:
            selections = (np.flatnonzero(partitions == index) for index in range(partition_count))
            list(executor.map(infer_partition, filter(len, selections)))
        return result_matrix, valid_until, locations, []

    def _apply_readings(
        self,
        batch: ValidatedBatch,
        batch_row: Ints,
        slot: Ints,
        channel: Ints,
        track_channels: Ints,
        t: Floats,
        now: Floats,
        locations: Floats,
    ) -> ObservedRows:
        values, ages = batch.select_values(batch_row)
        if self.tracker:
            states = self.slots.arrays["tracker"], self.channels.arrays["tracker"]
            self.tracker.update(states, (slot, channel), t, values, ages, locations)
        if self._motion:
            self._motion.update(self.slots.arrays["motion"], slot, t, values, ages)
        return self.latest_values.update(track_channels, now, (channel, t, values, ages))

    def _infer_in_chunks(
        self, observe: Callable[..., ObservedRows], stage: Ints, retain_observations: bool, *columns: Ints | Floats
    ) -> tuple[Floats, Floats, list[Observations]]:
        """Call `observe` on chunks of `columns`, and run inference.

        Return the result matrix, the time at which each row goes stale, and the observations if `retain_observations`.
        """
        if len(stage) <= CHUNK_ROWS:
            observations, valid_until = observe(*columns)
            return (
                self._infer_by_stage(observations, stage),
                valid_until,
                [observations] if retain_observations and len(stage) else [],
            )
        parts = (slice(start, start + CHUNK_ROWS) for start in range(0, len(stage), CHUNK_ROWS))
        chunks = [
            self._infer_in_chunks(observe, stage[part], retain_observations, *(column[part] for column in columns))
            for part in parts
        ]
        result_matrices, valid_untils, retained = zip(*chunks, strict=True)
        return (
            np.hstack(result_matrices),
            np.hstack(valid_untils),
            [observations for part in retained for observations in part],
        )

    def _infer_by_stage(self, observations: Observations, stage: Ints) -> Floats:
        stage_indices = set(stage.tolist())
        if len(stage_indices) == 1:
            return self.model.plans[stage.item(0)].run(observations)
        result_matrix = np.empty((self.model.plans[0].size, len(stage)))
        for index in stage_indices:
            rows = np.flatnonzero(stage == index)
            result_matrix[:, rows] = self.model.plans[index].run(observations.select_cases(rows))
        return result_matrix

    def _split_results(self, result_matrix: Floats) -> dict[str, Result]:
        return {name: Result(self.model.states[name], result_matrix[rows]) for name, rows in self._layout.items()}


def _apply_shift(step: Step, shift: Floats) -> None:
    """Move the step's times from each track's internal clock to its published one."""
    if len(rows := shift.nonzero()[0]):
        for times in (step.t, step.valid_until, *([step.locations.values[:, FIX_T]] if step.locations else [])):
            times[rows] = (times[rows] - shift[rows]).round(6)
