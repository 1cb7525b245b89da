"""Combination rules that fuse several sensors' mass functions for one input."""

from functools import lru_cache

import numpy as np

from streamer.maths.array_types import Floats, Ints
from streamer.maths.focal_sets import FocalSetFamily
from streamer.maths.jit import compiled, inlined

RULES = "dempster", "yager", "average", "dubois-prade", "pcr6"
_DEMPSTER, _YAGER, _AVERAGE, _DUBOIS_PRADE, _PCR6 = range(len(RULES))
MAX_COMBINATIONS = 256
"""Dubois-Prade and PCR6 enumerate every choice of one set per sensor. Above this many, they combine sequentially."""


def combine_masses(
    rule: str, sets: FocalSetFamily, masses: Floats, reliability: Floats, non_conflict_mass: Floats
) -> None:
    """Fuse the sensors' masses into `masses[0]`, wherever at least two sensors have a reliability above 0.

    Args:
        sets: Must be closed under intersection, and for Dubois-Prade also under union.
        masses: Shape (sensor_count, set_count, input_count, n).
        reliability: The effective reliability, with shape (sensor_count, input_count, n). Sensors with 0 must come
            last. Only the "average" rule uses it as a weight.
        non_conflict_mass: Shape (input_count, n). Receives 1 - K of the conjunctive combination.
    """
    _combine_batch(
        RULES.index(rule), sets.state_count, *_get_operation_tables(sets), masses, reliability, non_conflict_mass
    )


@lru_cache(maxsize=256)
def _get_operation_tables(sets: FocalSetFamily) -> tuple[Ints, Ints]:
    return sets.build_operation_table(int.__and__), sets.build_operation_table(int.__or__)


@compiled
def _combine_batch(
    rule: int,
    state_count: int,
    intersections: Ints,
    unions: Ints,
    masses: Floats,
    reliability: Floats,
    non_conflict_mass: Floats,
) -> None:
    max_sensors, set_count, input_count, case_count = masses.shape
    operands, fused, choice = (
        np.empty((max_sensors, set_count)),
        np.empty(set_count + 1),
        np.empty(max_sensors, np.intp),
    )
    for input_index in range(input_count):
        for i in range(case_count):
            sensor_count, total_weight = 0, 0.0
            while sensor_count < max_sensors and reliability[sensor_count, input_index, i] > 0:
                total_weight += reliability[sensor_count, input_index, i]
                sensor_count += 1
            if sensor_count < 2:
                continue
            sensor_masses = masses[:sensor_count, :, input_index, i]
            non_conflict_mass[input_index, i] = total_mass = _combine_sequentially(
                _DEMPSTER, 0, sensor_masses, intersections, unions, operands, choice, fused
            )
            if rule in (_DUBOIS_PRADE, _PCR6):
                _combine_sequentially(rule, state_count, sensor_masses, intersections, unions, operands, choice, fused)
            elif rule == _YAGER or not total_mass:
                fused[set_count - 1] += max(1 - total_mass, 0.0)
            for set_index in range(set_count):
                if rule == _AVERAGE:
                    fused[set_index] = 0.0
                    for sensor in range(sensor_count):
                        fused[set_index] += (
                            sensor_masses[sensor, set_index] * reliability[sensor, input_index, i] / total_weight
                        )
                sensor_masses[0, set_index] = (
                    fused[set_index] / total_mass if rule == _DEMPSTER and total_mass else fused[set_index]
                )


@inlined
def _combine_sequentially(
    rule: int,
    state_count: int,
    masses: Floats,
    intersections: Ints,
    unions: Ints,
    operands: Floats,
    choice: Ints,
    fused: Floats,
) -> float:
    """Combine as many sensors jointly as MAX_COMBINATIONS allows, then the others one by one.

    A `state_count` of 0 combines all of them pairwise. Return the total mass on non-empty sets.
    """
    sensor_count, set_count = masses.shape
    for sensor in range(sensor_count):
        for set_index in range(set_count):
            operands[sensor, set_index] = masses[sensor, set_index]
    joint_count = 2
    while joint_count < sensor_count and 0 < state_count ** (joint_count + 1) <= MAX_COMBINATIONS:
        joint_count += 1
    first, total_mass = 0, 0.0
    for last in range(joint_count - 1, sensor_count):
        _combine_jointly(rule, operands[first : last + 1], intersections, unions, choice, fused)
        first, total_mass = last, 0.0
        for set_index in range(set_count):
            operands[last, set_index] = fused[set_index]
            total_mass += fused[set_index]
    return total_mass


@inlined
def _combine_jointly(rule: int, masses: Floats, intersections: Ints, unions: Ints, choice: Ints, fused: Floats) -> None:
    """Enumerate, depth first, every choice of one focal set per sensor. The last entry of `fused` is the empty set.

    A conflicting product goes to the union of its sets (Dubois-Prade), or to those sets in proportion to their masses
    (PCR6).
    """
    sensor_count, set_count = masses.shape
    fused.fill(0.0)
    sensor, choice[0] = 0, -1
    while sensor >= 0:
        choice[sensor] += 1
        if choice[sensor] == set_count:
            sensor -= 1
        elif masses[sensor, choice[sensor]] > 0 and sensor < sensor_count - 1:
            sensor += 1
            choice[sensor] = -1
        elif masses[sensor, choice[sensor]] > 0:
            product, total, intersection, union = 1.0, 0.0, set_count - 1, choice[0]
            for s in range(sensor_count):
                product, total = product * masses[s, choice[s]], total + masses[s, choice[s]]
                intersection, union = intersections[intersection, choice[s]], unions[union, choice[s]]
            if intersection == set_count and rule == _PCR6:
                for s in range(sensor_count):
                    fused[choice[s]] += product * masses[s, choice[s]] / total
            else:
                fused[union if intersection == set_count and rule == _DUBOIS_PRADE else intersection] += product
