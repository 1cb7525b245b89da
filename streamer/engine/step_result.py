"""The result of one engine step, as columns and as belief messages."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from streamer.engine.event_validation import RejectedEvent
from streamer.maths.array_types import Floats, Ints
from streamer.model.model import Model
from streamer.model.observations import Observations
from streamer.model.result import Result
from streamer.tracking.locations import Locations

OutputMessage = dict[str, Any]
Selection = slice | Sequence[int] | Ints


@dataclass(eq=False, repr=False)
class Step(Sequence[OutputMessage]):
    """A belief message for each applied reading and stage change, in order. The attributes hold the same as columns."""

    model: Model
    track: list[str]
    t: Floats
    valid_until: Floats
    seq: Ints
    stage: Ints
    """Indices into `model.stages`."""
    event_index: Ints
    """The batch index of the event that produced each row."""
    frame_row: Ints
    """The row within that event, if it is a frame."""
    results: dict[str, Result]
    locations: Locations | None = None
    """None for a model without a `motion` section."""
    track_id: list[str] = field(default_factory=list)
    """For each row, a string that is unique to this lifetime of its track. With `seq`, it identifies the belief."""
    annotations: dict[str, list[Any]] = field(default_factory=dict)
    """Further keys of the belief messages, with a value for each row. A message omits a key whose value is None."""
    notices: list[OutputMessage] = field(default_factory=list)
    """Tracks that appeared, changed a verdict or expired, in order."""
    refused: list[RejectedEvent] = field(default_factory=list)
    duplicates: int = 0
    late: int = 0
    """The number of stage changes skipped because a newer one had been applied."""
    too_old_by_sensor: dict[str, int] = field(default_factory=dict)
    """The number of readings that were stale for every input when they arrived, for each sensor that has any."""
    evicted: int = 0
    """The number of tracks, each with one message, that were dropped to stay within `max_tracks`."""
    clock_corrections: dict[str, float] = field(default_factory=dict)
    """The entries of `Engine.clock_offsets` that this step set or changed. 0 means that the clock is right again."""
    ignored: set[str] = field(default_factory=set)
    """Names of values that are no field of the model."""
    lacks_site: bool = False
    """True if a row has `lat` and `lon`, the model has site-relative inputs, and no site is known."""
    observations: list[Observations] = field(default_factory=list)
    """With `observed=True`: the model's inputs for each row, in consecutive chunks."""

    @property
    def too_old(self) -> int:
        return sum(self.too_old_by_sensor.values())

    def __len__(self) -> int:
        return len(self.track)

    @overload
    def __getitem__(self, index: int) -> OutputMessage: ...
    @overload
    def __getitem__(self, index: slice) -> list[OutputMessage]: ...
    def __getitem__(self, index: int | slice) -> OutputMessage | list[OutputMessage]:
        return self.to_messages(index) if isinstance(index, slice) else self.to_messages([index])[0]

    def __iter__(self) -> Iterator[OutputMessage]:
        for start in range(0, len(self), 1024):
            yield from self.to_messages(slice(start, start + 1024))

    def __repr__(self) -> str:
        return f"Step({len(self)} beliefs, {len(self.notices)} notices, refused={self.refused})"

    def _get_metadata_columns(self, rows: slice | Ints) -> tuple[list[Any], ...]:
        stages = self.model.stages or (None,)
        return (
            _select_cells(self.track, rows),
            self.t[rows].tolist(),
            self.valid_until[rows].tolist(),
            self.seq[rows].tolist(),
            [stages[stage] for stage in self.stage[rows].tolist()],
        )

    def _build_message(self, track: Any, t: Any, valid_until: Any, seq: Any, stage: Any, beliefs: Any) -> OutputMessage:
        return {
            "track": track,
            "t": t,
            "valid_until": valid_until,
            "seq": seq,
            "stage": stage,
            "model": self.model.fingerprint,
            "beliefs": dict(zip(self.results, beliefs)),  # noqa: B905 - equal lengths; strict is slow
        }

    def to_messages(self, rows: Selection = slice(None)) -> list[OutputMessage]:
        """Return one belief message for each of `rows`."""
        index = _to_array_index(rows)
        beliefs = zip(*(result.to_entries(index) for result in self.results.values()), strict=True)
        messages = list(map(self._build_message, *self._get_metadata_columns(index), beliefs))
        if self.locations:
            self.locations.add_to_messages(messages, index)
        for key, column in self.annotations.items():
            for message, value in zip(messages, _select_cells(column, index), strict=True):
                if value is not None:
                    message[key] = value
        return messages

    def to_frame(self, rows: Selection = slice(None), *, as_arrays: bool = False) -> OutputMessage:
        """Return one belief message for all of `rows`, in which each per-track value is a column.

        With `as_arrays`, the numbers of `beliefs` are NumPy arrays, which are far faster to encode than lists.
        """
        index = _to_array_index(rows)
        frame = self._build_message(
            *self._get_metadata_columns(index),
            [result.to_columns(index, as_arrays=as_arrays) for result in self.results.values()],
        )  # type: ignore[call-arg]
        if self.locations:
            self.locations.add_to_frame(frame, index)
        return frame | {key: _select_cells(column, index) for key, column in self.annotations.items()}


def concatenate_steps(steps: Sequence[Step]) -> Step:
    """Join the array columns of consecutive steps. All else, such as names, notices and counts, is left empty."""
    first, results = steps[0], {}
    for name, result in first.results.items():
        results[name] = Result(result.states, np.hstack([step.results[name].matrix for step in steps]))
        results[name].verdict = np.concatenate([step.results[name].verdict for step in steps])
    columns = {
        name: np.concatenate([getattr(step, name) for step in steps])
        for name in ("t", "valid_until", "seq", "stage", "event_index", "frame_row")
    }
    joined = Step(first.model, [], results=results, **columns)  # type: ignore[arg-type]
    joined.observations = [observations for step in steps for observations in step.observations]
    if first.locations:
        values = np.concatenate([step.locations.values for step in steps if step.locations])
        joined.locations = Locations(values, first.locations.zone_names)
    return joined


def _select_cells(column: list[Any], rows: slice | Ints) -> list[Any]:
    return column[rows] if isinstance(rows, slice) else [column[row] for row in rows.tolist()]


def _to_array_index(rows: Selection) -> slice | Ints:
    return rows if isinstance(rows, slice) else np.asarray(rows, dtype=np.intp)
