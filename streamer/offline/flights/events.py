"""Finds the events of a model's `events` section in a flight, and from them the time in flight."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamer.engine.step_result import Step
from streamer.maths.array_types import Bools
from streamer.model.explain.limiting_factors import UNMEASURED, classify_readings
from streamer.model.model import Model


class Occurrence(NamedTuple):
    row: int
    kind: str


def classify_event_fields(step: Step) -> NDArray[np.int8]:
    """Return whether each event's field is in one of its states: 1, 0 or UNMEASURED. Shape (rows, event kinds)."""
    model = step.model
    conditions = np.empty((len(step), len(model.spec.events)), np.int8)
    for index, event in enumerate(model.spec.events.values()):
        states = np.concatenate([classify_readings(model, chunk, event.field) for chunk in step.observations])
        is_target = [state in event.to for state in model.network.inputs[event.field].states]
        conditions[:, index] = np.array([*is_target, UNMEASURED])[states]
    return conditions


def find_events(model: Model, conditions: NDArray[np.int8]) -> tuple[list[Occurrence], Bools]:
    """Return the events of one run in order, and a mask of its rows that are in flight.

    `conditions` come from `classify_event_fields`. If nothing that starts a flight is measured, it starts at row 0.
    """
    specs = model.spec.events
    candidates: list[Occurrence] = []
    is_aborted, is_in_flight = np.zeros(len(conditions), bool), True
    for (kind, spec), condition in zip(specs.items(), conditions.T, strict=True):
        measured_rows = np.flatnonzero(condition != UNMEASURED)
        is_onset = np.diff(condition[measured_rows], prepend=0 if spec.initial else 1) > 0
        candidates += [Occurrence(row, kind) for row in measured_rows[is_onset].tolist()]
        if spec.flight == "starts" and len(measured_rows):
            is_in_flight = not spec.initial and bool(condition[measured_rows[0]])
        elif spec.flight == "ends" and spec.critical:
            is_aborted |= condition > 0
    occurrences, changes = [], np.zeros(len(conditions), np.intp)
    changes[0] = is_in_flight
    for occurrence in sorted(candidates, key=lambda candidate: (candidate.row, not specs[candidate.kind].critical)):
        spec = specs[occurrence.kind]
        if spec.flight:
            will_be_in_flight = spec.flight == "starts" and not is_aborted[occurrence.row]
            if will_be_in_flight == is_in_flight and not spec.critical:
                continue
            changes[occurrence.row] += will_be_in_flight - is_in_flight
            is_in_flight = will_be_in_flight
        occurrences.append(occurrence)
    return occurrences, np.cumsum(changes) > 0
