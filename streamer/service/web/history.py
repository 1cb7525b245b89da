"""The recent history of every track, in a fixed amount of memory.

Tracks are sampled on a timer, so the cost does not depend on the rate of readings. All samples share one ring buffer,
in which each sample links to the previous sample of its track.
"""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.engine.engine import Engine
from streamer.maths.array_types import Floats, Ints
from streamer.model.model import Model
from streamer.service.backlog_ages import LastMessage

RING_BYTES = 32 * 2**20
MAX_SAMPLES_PER_TRACK = 600
_TRACKS_PER_CHUNK = 512
"""The number of tracks sampled before yielding to other tasks."""
NOT_RECORDED = -3
"""The verdict or stage of a sample whose model did not have that output or state, or that stage."""
_NO_INDEX = -1
_MAX_COORDINATE = 1e30

Samples = NDArray[np.void]


def get_history_layout(model: Model) -> tuple[Any, ...]:
    """Return the position axes, output states and stages of `model`. Models with equal layouts can share a history."""
    pairs = [pair for pair in (("x", "y"), ("lat", "lon")) if model.fields.keys() >= set(pair)]
    return [name for pair in pairs for name in pair], {name: model.states[name] for name in model.outputs}, model.stages


class History:
    def __init__(self, model: Model, ring_bytes: int = RING_BYTES) -> None:
        self.layout = get_history_layout(model)
        self._axes, self._states, self._stages = self.layout
        self._ring_bytes = ring_bytes
        sample_dtype = [
            ("previous_index", "i8"),
            ("t", "f8"),
            ("valid_seconds", "f4"),
            ("stage", "i2"),
            ("position", "f4", (len(self._axes),)),
            ("verdict", "i2", (len(self._states),)),
            ("probability", "f2", (sum(map(len, self._states.values())),)),
        ]
        self._ring: Samples = np.zeros(ring_bytes // np.dtype(sample_dtype).itemsize, sample_dtype)
        self._written_count = self._first_index = 0
        latest_dtype = [
            ("index", "i8"),
            ("serial", "i8"),
            ("seq", "i8"),
            ("send_time", "f8"),
            ("sample", sample_dtype),
        ]
        self._latest_samples: Samples = np.zeros(0, latest_dtype)
        """Each live track's latest sample, which outlives the ring buffer, and its `index` among all samples."""
        self._track_indices: dict[str, int] = {}
        self._fingerprint = model.fingerprint

    def convert_to(self, model: Model) -> "History":
        """Return this history if `model` has its layout, and otherwise a copy in the layout of `model`."""
        if get_history_layout(model) == self.layout:
            return self
        history = History(model, self._ring_bytes)
        history._written_count, history._first_index = self._written_count, self._oldest_index
        indices = np.arange(history._oldest_index, self._written_count)
        history._ring[indices % len(history._ring)] = history._convert_samples(
            self._ring[indices % len(self._ring)], self
        )
        history._latest_samples = latest_samples = np.zeros(len(self._latest_samples), history._latest_samples.dtype)
        for name in ("index", "serial", "seq", "send_time"):
            latest_samples[name] = self._latest_samples[name]
        latest_samples["sample"] = history._convert_samples(self._latest_samples["sample"], self)
        history._track_indices, history._fingerprint = self._track_indices, self._fingerprint
        return history

    def _convert_samples(self, samples: Samples, source: "History") -> Samples:
        """Convert `samples` of `source` to this layout. Axes, stages, outputs and states are matched by name."""
        converted = np.zeros(len(samples), self._ring.dtype)
        for name in ("previous_index", "t", "valid_seconds"):
            converted[name] = samples[name]
        converted["stage"] = _convert_indices(samples["stage"], source._stages or [""], self._stages or [""])
        converted["position"] = _select_columns(samples["position"], source._axes, self._axes)
        converted["probability"] = _select_columns(
            samples["probability"], source._list_state_columns(), self._list_state_columns()
        )
        source_verdicts = dict(zip(source._states, samples["verdict"].T, strict=True))
        for index, (name, states) in enumerate(self._states.items()):
            converted["verdict"][:, index] = (
                _convert_indices(source_verdicts[name], source._states[name], states)
                if name in source_verdicts
                else NOT_RECORDED
            )
        return converted

    def _list_state_columns(self) -> list[tuple[str, str]]:
        return [(name, state) for name, states in self._states.items() for state in states]

    def sample_tracks(
        self, engine: Engine, get_send_time: Callable[[LastMessage], float] = attrgetter("received")
    ) -> Iterator[None]:
        """Add a sample for each track that has changed. The engine may be stepped whenever this generator yields."""
        names, track_indices, parts = list(engine.tracks), dict[str, int](), [self._latest_samples[:0]]
        for start in range(0, len(names), _TRACKS_PER_CHUNK):
            live_names = [name for name in names[start : start + _TRACKS_PER_CHUNK] if name in engine.tracks]
            track_indices.update(
                zip(live_names, range(len(track_indices), len(track_indices) + len(live_names)), strict=True)
            )
            parts.append(self._sample_chunk(engine, live_names, get_send_time))
            yield
        self._latest_samples, self._track_indices = np.concatenate(parts), track_indices
        self._fingerprint = engine.model.fingerprint

    def _sample_chunk(self, engine: Engine, names: list[str], get_send_time: Callable[[LastMessage], float]) -> Samples:
        records = engine.tracks.records.take(engine.tracks.get_indices(names))
        serial, seq = records["serial"], records["seq"]
        track_indices = np.array([self._track_indices.get(name, _NO_INDEX) for name in names], np.intp)
        latest_samples = np.zeros(len(names), self._latest_samples.dtype)
        latest_samples[track_indices != _NO_INDEX] = self._latest_samples[track_indices[track_indices != _NO_INDEX]]
        is_known = (track_indices != _NO_INDEX) & (latest_samples["serial"] == serial)
        changed_indices = np.flatnonzero(
            ~is_known | (latest_samples["seq"] != seq) | (engine.model.fingerprint != self._fingerprint)
        )
        if not len(changed_indices):
            return latest_samples
        changed_names = [names[index] for index in changed_indices.tolist()]
        step, updated = engine.current(changed_names), latest_samples[changed_indices]
        sample = updated["sample"]
        # After a track's clock restarts, its earlier samples are on another time axis, so do not link to them.
        sample["previous_index"] = np.where(
            is_known[changed_indices] & (step.t >= sample["t"]), updated["index"], _NO_INDEX
        )
        sample["t"], sample["valid_seconds"], sample["stage"] = step.t, step.valid_until - step.t, step.stage
        sample["position"] = engine.get_latest_values(changed_names, self._axes).clip(-_MAX_COORDINATE, _MAX_COORDINATE)
        sample["verdict"] = np.transpose([result.verdict for result in step.results.values()])
        sample["probability"] = np.hstack([result.probability for result in step.results.values()])
        updated["index"] = self._written_count + np.arange(len(updated))
        updated["serial"] = serial[changed_indices]
        updated["seq"] = step.seq
        messages = map(LastMessage, changed_names, records["received"][changed_indices].tolist(), step.t.tolist())
        updated["send_time"] = list(map(get_send_time, messages))
        self._ring[updated["index"] % len(self._ring)] = sample
        self._written_count += len(updated)
        latest_samples[changed_indices] = updated
        return latest_samples

    def get_latest(self, now: float) -> dict[str, Any]:
        """Return the latest sample of every track as columns, with ages in seconds at Unix time `now`."""
        samples, age = self._latest_samples["sample"], np.maximum(now - self._latest_samples["send_time"], 0)
        return {
            "track": list(self._track_indices),
            "age": age.round(1),
            "stale": age > samples["valid_seconds"],
            "stage": samples["stage"].copy(),
            "position": self._split_axes(samples["position"]),
            "outputs": {
                name: {"verdict": verdict, "confidence": _select_verdict_probability(probability, verdict)}
                for name, verdict, probability in self._split_outputs(samples)
            },
        }

    def get_series(self, track: str) -> dict[str, Any]:
        """Return the samples of `track` as columns, oldest first."""
        ring_indices, previous_indices = list[int](), self._ring["previous_index"]
        latest_sample = self._latest_samples[[self._track_indices[track]] if track in self._track_indices else []]
        sample_index = int(latest_sample["sample"]["previous_index"][0]) if len(latest_sample) else _NO_INDEX
        while sample_index >= self._oldest_index and len(ring_indices) < MAX_SAMPLES_PER_TRACK - 1:
            ring_indices.append(sample_index % len(self._ring))
            sample_index = previous_indices.item(ring_indices[-1])
        samples = np.concatenate((self._ring[ring_indices[::-1]], latest_sample["sample"]))
        return {
            "t": samples["t"].copy(),
            "valid_until": samples["t"] + samples["valid_seconds"],
            "stage": samples["stage"].copy(),
            "outputs": {
                name: {"verdict": verdict, "probability": probability}
                for name, verdict, probability in self._split_outputs(samples)
            },
        }

    def get_trails(self, length: int) -> dict[str, Any]:
        """Return the last positions of all tracks, oldest first. Each axis is (track_count, length), NaN-padded."""
        sample_index = self._latest_samples["index"]
        trails = np.full((len(sample_index), length, len(self._axes)), np.nan, np.float32)
        for column in reversed(range(length)):
            is_available, ring_index = sample_index >= self._oldest_index, sample_index % len(self._ring)
            trails[is_available, column] = self._ring["position"][ring_index[is_available]]
            sample_index = np.where(is_available, self._ring["previous_index"][ring_index], _NO_INDEX)
        return {"track": list(self._track_indices), "position": self._split_axes(trails)}

    @property
    def _oldest_index(self) -> int:
        return max(self._written_count - len(self._ring), self._first_index)

    def _split_axes(self, values: NDArray[Any]) -> dict[str, Any]:
        return {axis: values[..., index].copy() for index, axis in enumerate(self._axes)}

    def _split_outputs(self, samples: Samples) -> Iterator[tuple[str, Ints, Floats]]:
        """Yield each output's name, verdicts (sample_count,) and probabilities (state_count, sample_count)."""
        probability = np.ascontiguousarray(samples["probability"].T, float).round(3)
        sizes: Sequence[int] = [len(states) for states in self._states.values()]
        for index, (name, part) in enumerate(zip(self._states, np.split(probability, np.cumsum(sizes)), strict=False)):
            yield name, samples["verdict"][:, index].copy(), part


def _convert_indices(indices: Ints, old_names: Sequence[str], new_names: Sequence[str]) -> Ints:
    """Map `indices` into `old_names` to indices into `new_names`. Negative values are kept."""
    new_indices = np.array([new_names.index(name) if name in new_names else NOT_RECORDED for name in old_names])
    return np.where(indices < 0, indices, new_indices.take(indices, mode="clip"))


def _select_columns(values: NDArray[Any], old_keys: Sequence[object], new_keys: Sequence[object]) -> NDArray[Any]:
    """Return the columns of `values` for `new_keys`, with NaN for a key that is not in `old_keys`."""
    column_indices = {key: index for index, key in enumerate(old_keys)}
    padded = np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan)
    return padded[:, [column_indices.get(key, -1) for key in new_keys]]


def _select_verdict_probability(probability: Floats, verdict: Ints) -> Floats:
    return np.where(verdict >= 0, probability[verdict, np.arange(len(verdict))], np.nan)
