"""Reads an earlier `evaluate --json` result as a baseline."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from streamer.errors import InputError
from streamer.model.model import Model
from streamer.offline.flights.comparison import UNKNOWN_GROUP, GroupKey, Sample
from streamer.offline.flights.results import get_output_key
from streamer.readers.file_reader import detect_flight_log
from streamer.readers.input_file import InputFile

_FLIGHTS_ENTRY = re.compile(r'"flights"\s*:\s*\[')


class _StoredRating(BaseModel):
    score: Annotated[float, Field(ge=0, le=100)] | None


class _StoredFlight(BaseModel, extra="allow"):
    vehicle: str | None = None
    firmware: str | None = None
    stages: dict[str, dict[str, Any]] = {}


class _StoredModel(BaseModel):
    name: str
    fingerprint: str


class _StoredResult(BaseModel):
    flights: list[_StoredFlight]
    model: _StoredModel | None = None


def is_stored_result(path: Path) -> bool:
    """Return whether the file at `path` has the list of flights that `evaluate --json` writes."""
    if not path.is_file():
        return False
    with InputFile(path, lambda _: None) as file:
        return not detect_flight_log(file) and bool(_FLIGHTS_ENTRY.search(file.head_text))


def read_stored_samples(path: Path, model: Model, group_by: GroupKey | None) -> list[Sample]:
    """Return the samples of the result at `path`. Raise InputError if it is invalid, or is from another model."""
    try:
        with InputFile(path) as file:
            result = _StoredResult.model_validate(json.loads(file.text.read().lstrip("\ufeff")))
        samples = [_convert_flight(flight, model, group_by) for flight in result.flights]
    except (ValidationError, json.JSONDecodeError, RecursionError) as error:
        cause = str(error)
        if isinstance(error, ValidationError):
            cause = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
        raise InputError(f"--baseline {path}: {cause}; write it again with `streamer evaluate --json`") from None
    if result.model and result.model.fingerprint != model.fingerprint:
        raise InputError(
            f"--baseline {path}: its scores are from model {result.model.name} ({result.model.fingerprint}), not"
            f" {model.name} ({model.fingerprint}); give the baseline's logs, or evaluate them again"
        )
    return samples


def _convert_flight(flight: _StoredFlight, model: Model, group_by: GroupKey | None) -> Sample:
    scores = {}
    for stage, period in [(None, flight.model_extra or {}), *flight.stages.items()]:
        for output in model.outputs:
            entry = period.get(get_output_key(output))
            if entry is not None and (score := _StoredRating.model_validate(entry).score) is not None:
                scores[output, stage] = score
    return Sample((group_by and getattr(flight, group_by)) or UNKNOWN_GROUP, scores)
