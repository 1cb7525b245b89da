"""The notices of a step: tracks that appeared, changed a verdict or expired."""

from typing import Any

from streamer.engine.admitted_rows import AdmittedRows
from streamer.engine.step_result import OutputMessage, Step
from streamer.maths.array_types import Ints

_EXPIRED_ORDER, _APPEARED_ORDER = -2, -1
"""Sort keys of the notices at one row. Verdict notices follow, by output index."""


def build_notices(step: Step, admitted: AdmittedRows, previous_verdicts: list[Ints]) -> list[OutputMessage]:
    """Return the notices in order. `previous_verdicts` has, for each output, the verdict before each row."""

    def build_row_notice(row: int, event: str, **details: Any) -> OutputMessage:
        return _build_notice(
            step.track[row], step.track_id[row], float(step.t[row]), int(step.seq[row]), event, details
        )

    keyed_notices = [
        ((track.row_index, _EXPIRED_ORDER), _build_notice(track.name, track.id, track.t, track.seq, "expired", {}))
        for track in admitted.expired
    ]
    keyed_notices += [((row, _APPEARED_ORDER), build_row_notice(row, "appeared")) for row in admitted.appeared]
    for output_index, (name, result) in enumerate(step.results.items()):
        for row in (previous_verdicts[output_index] != result.verdict).nonzero()[0].tolist():
            state, previous = (
                None if index < 0 else result.states[index]
                for index in (result.verdict[row], previous_verdicts[output_index][row])
            )
            keyed_notices.append(
                ((row, output_index), build_row_notice(row, "verdict", output=name, state=state, previous=previous))
            )
    keyed_notices.sort(key=lambda entry: entry[0])
    return [message for _, message in keyed_notices]


def _build_notice(track: str, track_id: str, t: float, seq: int, event: str, details: dict[str, Any]) -> OutputMessage:
    notice_id = f"{track_id}-{seq}-{event}-{details['output']}" if details else f"{track_id}-{seq}-{event}"
    return {"track": track, "t": t, "seq": seq, "event": event, **details, "id": notice_id}
