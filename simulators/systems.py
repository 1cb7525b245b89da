"""Simulates onboard state: the mission stage, injected faults, the 19 indicators and the radio emission class."""

from typing import NamedTuple

import numpy as np

from simulators.chance import Array, sample_categorical, sample_first_change_times, step_gauss_markov
from simulators.scenarios import Scenario

STAGES = ("S0", "S1", "S2", "S3")
FAULTS = ("navigation", "processor", "motor", "link")
WARNINGS = ("N", "S", "T")

# P(emission class | intent), shape (intents, 3). The classes are normal, suspect and threatening.
EMISSIONS = np.array([(0.8, 0.17, 0.03), (0.4, 0.53, 0.07), (0.3, 0.55, 0.15), (0.2, 0.35, 0.45)])
EMISSION_SECONDS = 20
FAULT_ONSET_SECONDS = 4


class Indicator(NamedTuple):
    worst: float
    best: float
    degraded_by: tuple[str, ...]
    max_value: float = np.inf


INDICATORS = {
    "position_error": Indicator(12, 0.4, ("navigation",)),
    "detection_range": Indicator(40, 500, ("processor",)),
    "obstacle_detection": Indicator(60, 99, ("processor", "motor"), max_value=100),
    "target_recognition": Indicator(50, 98, ("processor", "link"), max_value=100),
    "replan_time": Indicator(12, 0.4, ("processor", "link")),
    "decision_latency": Indicator(900, 40, ("processor", "link")),
    "route_efficiency": Indicator(60, 99, ("navigation",), max_value=100),
    "planning_horizon": Indicator(8, 180, ("processor", "navigation")),
    "cross_track_error": Indicator(15, 0.4, ("navigation", "motor")),
    "speed_error": Indicator(3, 0.12, ("motor",)),
    "landing_error": Indicator(8, 0.2, ("navigation", "motor")),
    "altitude_error": Indicator(9, 0.3, ("navigation", "motor")),
    "energy_reserve": Indicator(8, 60, ("motor",), max_value=100),
    "separation": Indicator(10, 200, ("navigation", "link")),
    "link_quality": Indicator(45, 99, ("link",), max_value=100),
    "vibration": Indicator(70, 6, ("motor",)),
    "data_reuse": Indicator(15, 95, ("link",), max_value=100),
    "adaptation_time": Indicator(40, 2, ("processor", "link")),
    "prediction_error": Indicator(35, 2, ("navigation", "motor")),
}
_WORST, _BEST, _MAX_VALUES = np.array(
    [(indicator.worst, indicator.best, indicator.max_value) for indicator in INDICATORS.values()]
).T
# Quality loss at full severity, shape (faults, indicators): large for affected indicators, small for all others.
_QUALITY_LOSS = np.array(
    [[0.6 if fault in indicator.degraded_by else 0.25 for indicator in INDICATORS.values()] for fault in FAULTS]
)


class Systems:
    def __init__(self, scenario: Scenario, intent: Array, rng: np.random.Generator) -> None:
        self._scenario, self._rng, count = scenario, rng, len(intent)
        self.stage = rng.integers(len(STAGES), size=count)
        self._stage_end_time = sample_first_change_times(rng, count, scenario.stage_seconds, initial_times=(16, 5, 10))
        self._faulty = np.zeros(count, bool)
        self._fault = rng.integers(len(FAULTS), size=count)
        self._fault_toggle_time = sample_first_change_times(
            rng, count, scenario.healthy_seconds, initial_times=(5, 15, 9)
        )
        self.severity = np.zeros(count)
        base_quality = rng.uniform(0.25, 0.95, (count, 1))
        base_quality[0] = 0.85  # High, so that the run's first fault has a visible effect.
        self._quality = base_quality + rng.normal(0, 0.1, (count, len(INDICATORS)))
        self._drift = np.zeros_like(self._quality)
        self._intent = intent.copy()
        self.emission = sample_categorical(rng, EMISSIONS[intent])

    def advance(self, t: float, dt: float, intent: Array) -> Array:
        """Advance by `dt` seconds to `t`, and return the rows that entered a new stage."""
        rng, scenario = self._rng, self._scenario
        for row in np.flatnonzero(t >= self._fault_toggle_time):
            self._faulty[row] ^= True
            if self._faulty[row]:
                self._fault[row] = rng.integers(len(FAULTS))
            duration_range = scenario.fault_seconds if self._faulty[row] else scenario.healthy_seconds
            self._fault_toggle_time[row] = t + rng.uniform(*duration_range)
        self.severity = np.clip(self.severity + np.where(self._faulty, dt, -dt) / FAULT_ONSET_SECONDS, 0, 1)
        self._drift = step_gauss_markov(rng, self._drift, 0.04, 20 / dt)

        resampled = (intent != self._intent) | (rng.random(len(intent)) < dt / EMISSION_SECONDS)
        self.emission[resampled] = sample_categorical(rng, EMISSIONS[intent[resampled]])
        self._intent = intent.copy()

        switched_rows = np.flatnonzero(t >= self._stage_end_time)
        self.stage[switched_rows] = (self.stage[switched_rows] + 1) % len(STAGES)
        self._stage_end_time[switched_rows] = t + rng.uniform(*scenario.stage_seconds, len(switched_rows))
        return switched_rows

    def compute_indicators(self, error: Array) -> Array:
        """Return indicator values in physical units, shape (UAVs, indicators): worst * (best / worst) ** quality.

        `error` is added to the quality, for which 0 gives the worst value and 1 the best.
        """
        quality = self._quality + self._drift - self.severity[:, None] * _QUALITY_LOSS[self._fault] + error
        values: Array = np.minimum(_WORST * (_BEST / _WORST) ** quality, _MAX_VALUES)
        return values
