"""The quantities that the tracker can supply to a model's inputs, under `motion.tracked`."""

from typing import Literal

PathQuantity = Literal[
    "has_position",
    "path_age",
    "position_noise",
    "ground_speed",
    "turn_rate",
    "progress",
    "extent",
    "turn_radius",
    "leg_alignment",
    "leg_straightness",
    "reversals",
    "leg_ratio",
    "leg_length",
]
ZoneQuantity = Literal[
    "has_zone",
    "zone_distance",
    "closing_speed",
    "entry_probability",
    "time_to_entry",
    "miss_distance",
    "miss_angle",
    "arrival_time",
    "turn_backs",
    "overshoot",
]
TrackedQuantity = Literal[PathQuantity, ZoneQuantity]
