"""The keys that the monitor adds to belief messages."""

from collections.abc import Mapping
from typing import Any

from streamer.engine.step_result import Step
from streamer.model.result import NO_VERDICT

SAME_AS, AUTHORIZED, CREWED = "same_as", "authorized", "crewed"

Annotations = dict[str, list[Any]]
"""By key, a value or None for each row. A key that no row has is absent."""


def annotate_step(step: Step, annotations: Mapping[str, list[Any]]) -> None:
    """Add `annotations` to `step`. Rows of crewed traffic lose their verdicts, and the notices of those."""
    step.annotations.update(annotations)
    if CREWED not in annotations:
        return
    rows = [row for row, is_crewed in enumerate(annotations[CREWED]) if is_crewed]
    for result in step.results.values():
        result.verdict[rows] = NO_VERDICT
    crewed_beliefs = {(step.track[row], int(step.seq[row])) for row in rows}
    step.notices = [
        notice
        for notice in step.notices
        if notice["event"] != "verdict" or (notice["track"], notice["seq"]) not in crewed_beliefs
    ]
