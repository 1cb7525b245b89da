"""Finds the derived inputs that a hypothetical change of a track's readings leaves as they are."""

from collections.abc import Collection
from typing import get_args

from streamer.model.model import Model
from streamer.model.schema.motion import Angle, Level

_MOTION_QUANTITIES = {*get_args(Level), *get_args(Angle), "range_rate", "height"}
_FLAG_QUANTITIES = {"has_position", "has_zone"}


def list_outdated_inputs(model: Model, changed_names: Collection[str], present_names: Collection[str]) -> list[str]:
    """Return the inputs in `present_names` that are derived from motion, if `changed_names` has a quantity of motion.

    They depend on the track's past, so inference on changed readings does not recompute them. The features of a changed
    quantity come first.
    """
    motion = model.spec.motion
    if not motion or (_MOTION_QUANTITIES | motion.get_field_units().keys()).isdisjoint(changed_names):
        return []
    quantities = {**motion.tracked, **{name: feature.of for name, feature in motion.features.items()}}
    names = [
        name
        for name, quantity in quantities.items()
        if name in present_names and name not in changed_names and quantity not in _FLAG_QUANTITIES
    ]
    return sorted(names, key=lambda name: quantities[name] not in changed_names)
