"""Builds the time-related sections of a fitted model: ageing, track expiry and motion features."""

from typing import Any

from streamer.engine.motion_features import QUANTITIES
from streamer.learning.fitting.dataset import Examples
from streamer.learning.fitting.features import estimate_ageing
from streamer.model.schema.motion import FIELDS, MotionSpec
from streamer.readers.default_timestamps import NOMINAL_INTERVAL


def add_timing_sections(sections: dict[str, Any], examples: Examples, motion: MotionSpec | None) -> dict[str, Any]:
    """Return `sections` preceded by the timing sections, with a unit or an ageing override added to its inputs."""
    if examples.t is None:
        # Plain cases are independent: no value may carry over to the next row of a replayed table.
        return {"ageing": {"fresh": 0, "stale": NOMINAL_INTERVAL}} | sections
    inputs = dict(sections["inputs"])
    features = {name: feature for name, feature in motion.features.items() if name in inputs} if motion else {}
    derived = [*features, *motion.tracked] if motion else []
    raw_inputs = [name for name in inputs if name not in derived and name in examples.values]
    ageing = estimate_ageing(examples, [name for name in FIELDS if name in examples.values] if derived else raw_inputs)
    for name in raw_inputs:
        if (input_ageing := estimate_ageing(examples, [name])).stale > ageing.stale:
            inputs[name] = {"ageing": input_ageing.model_dump()} | inputs[name]
    for name, feature in features.items():
        if feature.take != "relative" and feature.of in QUANTITIES and (unit := QUANTITIES[feature.of].unit):
            inputs[name] = {"unit": unit} | inputs[name]
    # A track's history is its evidence, so `expire` must exceed the gaps in the data.
    timing: dict[str, Any] = {"ageing": ageing.model_dump(), "expire": max(300, 10 * ageing.stale)}
    # The tables were fitted to each input's newest value, and sensors on opposite sides of a cut do not conflict.
    timing["fusion"] = "newest"
    if motion and derived:
        timing["motion"] = motion.model_copy(update={"features": features}).model_dump(exclude_defaults=True)
    return timing | sections | {"inputs": inputs}
