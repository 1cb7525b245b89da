"""Converts attitude quaternions to the angles that a mapping can compare."""

import numpy as np

from streamer.maths.array_types import Floats

ATTITUDE_FIELDS = ("roll", "pitch", "tilt", "down[0]", "down[1]", "down[2]")


def compute_attitude_fields(quaternions: Floats) -> dict[str, Floats]:
    """Return `ATTITUDE_FIELDS` for `quaternions` of shape (4, n), in the order w, x, y, z. Angles are in radians.

    `down` is the unit vector towards the ground, in the body frame. It does not depend on the heading, and has no
    singularity at a pitch of 90 degrees. A quaternion that is not of unit length gives NaN.
    """
    with np.errstate(all="ignore"):
        w, x, y, z = np.where(abs(np.square(quaternions).sum(axis=0) - 1) < 0.05, quaternions, np.nan)
        down = np.clip([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)], -1, 1)
        angles = np.arctan2(down[1], down[2]), -np.arcsin(down[0]), np.arccos(down[2])
    return dict(zip(ATTITUDE_FIELDS, (*angles, *down), strict=True))
