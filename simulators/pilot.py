"""Manual control: stick inputs that are held for a few seconds each, and perturb what a manoeuvre commands."""

import numpy as np

from simulators.chance import Array, sample_log_uniform

CONTROLS = ("automatic", "piloted")
HOLD_SECONDS_RANGE = (2.0, 8.0)
"""A pilot's mean time between changes of one stick."""
COURSE_ERROR_RANGE = (4.0, 28.0)
"""A pilot's standard deviation of course, in degrees."""
THROTTLE_RANGE = (0.5, 1.35)
PAUSE_PROBABILITY = 0.06
LEVEL_PROBABILITY = 0.55
HEIGHT_TOLERANCE = 12.0
RESPONSE_SECONDS = 1.5
"""The time constant with which a piloted UAV's velocity follows the sticks."""


class Pilots:
    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self.piloted = np.zeros(count, bool)
        self._hold_seconds, self._course_error, self._throttle = np.ones((3, count))
        self._rotation = np.ones(count, complex)
        self._nudge = np.zeros(count, complex)
        self.climb = np.zeros(count)
        """The commanded vertical rate of piloted UAVs, in m/s."""

    def assign(self, rows: Array, piloted_fraction: float) -> None:
        """Draw the control mode and the pilot's style for new flights."""
        self.piloted[rows] = self._rng.random(len(rows)) < piloted_fraction
        self._hold_seconds[rows] = self._rng.uniform(*HOLD_SECONDS_RANGE, len(rows))
        self._course_error[rows] = np.radians(sample_log_uniform(self._rng, COURSE_ERROR_RANGE, len(rows)))

    def advance(self, dt: float, height_error: Array) -> None:
        """Change some sticks. `height_error` is the planned height less the actual one."""
        rng, pilots = self._rng, np.flatnonzero(self.piloted)
        changes = rng.random((3, len(pilots))) < dt / self._hold_seconds[pilots]
        rows = pilots[changes[0]]
        self._throttle[rows] = rng.uniform(*THROTTLE_RANGE, len(rows)) * (rng.random(len(rows)) > PAUSE_PROBABILITY)
        rows = pilots[changes[1]]
        self._rotation[rows] = np.exp(1j * rng.normal(0, self._course_error[rows]))
        self._nudge[rows] = rng.normal(0, 0.5, len(rows)) * np.exp(2j * np.pi * rng.random(len(rows)))
        rows = pilots[changes[2]]
        level = rng.random(len(rows)) < LEVEL_PROBABILITY
        self.climb[rows] = np.where(level, 0, height_error[rows] / 10 + rng.normal(0, 1.2, len(rows)))
        rows = pilots[abs(height_error[pilots]) > HEIGHT_TOLERANCE]
        self.climb[rows] = height_error[rows] / 10

    def perturb(self, velocity: Array) -> Array:
        return np.where(self.piloted, velocity * self._throttle * self._rotation + self._nudge, velocity)
