"""Random processes that the parts of the simulator share. Arrays have one row per UAV."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulators.scenarios import Interval

Array = NDArray[Any]


def sample_categorical(rng: np.random.Generator, weights: Array) -> Array:
    """Sample one column index per row of `weights`, in proportion to the row's weights."""
    cumulative_weights = weights.cumsum(axis=1)
    indices: Array = (rng.random((len(weights), 1)) * cumulative_weights[:, -1:] >= cumulative_weights).sum(axis=1)
    return indices


def sample_log_uniform(rng: np.random.Generator, interval: Interval, count: int) -> Array:
    """Sample `count` values whose logarithm is uniform over `interval`."""
    return np.exp(rng.uniform(np.log(interval[0]), np.log(interval[1]), count))


def step_gauss_markov(
    rng: np.random.Generator, value: Array, standard_deviation: float, correlation_steps: float
) -> Array:
    """Advance a zero-mean Gauss-Markov process by one step: x' = a x + s sqrt(1 - a^2) N(0, 1).

    Here a = exp(-1 / correlation_steps), and s is the stationary `standard_deviation`.
    """
    decay = np.exp(-1 / correlation_steps)
    next_value: Array = decay * value + standard_deviation * np.sqrt(1 - decay**2) * rng.standard_normal(value.shape)
    return next_value


def sample_first_change_times(
    rng: np.random.Generator, count: int, interval: Interval, initial_times: tuple[float, ...]
) -> Array:
    """Sample the time of each UAV's first state change, in seconds.

    The first UAVs change at `initial_times`. The others change after the latest of those, by a uniform fraction of a
    duration from `interval`, because the simulation starts part-way through their states.
    """
    change_times = max(initial_times) + rng.uniform(*interval, count) * rng.random(count)
    change_times[: len(initial_times)] = initial_times[:count]
    return change_times
