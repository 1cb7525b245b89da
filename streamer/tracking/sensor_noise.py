"""Online estimates of each sensor's errors on one track. They use the measurements alone, not the filter.

Variances are for one axis. They are geometric means, which manoeuvres and outliers move little: for a
two-dimensional normal error e of variance r, the mean of log(|e|² / 2) is log(r) less Euler's constant.
"""

import math
from typing import Any

import numpy as np

from streamer.maths.jit import inlined
from streamer.maths.plane import dot

SENSOR = np.dtype(
    [
        # The newest position, its divided differences of order 1 and 2, and the newest reported velocity.
        *((name, complex) for name in ("position", "slope", "curvature", "velocity")),
        # `drift` is the recent displacement that the reported velocities do not account for.
        *((name, complex) for name in ("drift", "bias")),
        ("times", float, 3),
        *((name, float) for name in ("fix_count", "position_variance", "velocity_variance", "drift_seconds")),
        # The path of the track to which `position` and `bias` refer.
        ("path_number", float),
    ]
)

_PRIOR_POSITION_VARIANCE = 4.0**2
_MIN_POSITION_VARIANCE = 0.05**2
_PRIOR_VELOCITY_VARIANCE = 1.0
_MIN_VELOCITY_VARIANCE = 0.2**2
_MAX_SAMPLE_COUNT = 25
_DRIFT_SECONDS = 10.0
_MIN_INTERVAL_SECONDS = 1e-3
_GEOMETRIC_MEAN_CORRECTION = math.exp(np.euler_gamma) / 2


def create_sensor_state() -> Any:
    sensor = np.zeros(1, SENSOR)
    sensor["position_variance"], sensor["velocity_variance"] = _PRIOR_POSITION_VARIANCE, _PRIOR_VELOCITY_VARIANCE
    sensor["velocity"], sensor["times"] = np.nan, -np.inf
    return sensor.view(float)


@inlined
def restart_differences(sensor: Any, path_number: float) -> None:
    sensor.path_number, sensor.fix_count, sensor.bias = path_number, 0.0, 0j
    sensor.velocity, sensor.times[0] = complex(math.nan, 0), -math.inf


@inlined
def _update_variance(variance: float, sample: float, sample_count: float, minimum: float) -> float:
    ratio = min(max(_GEOMETRIC_MEAN_CORRECTION * sample / variance, 0.01), 50.0)
    return max(variance * math.exp(math.log(ratio) / min(sample_count + 0.7, _MAX_SAMPLE_COUNT)), minimum)


@inlined
def observe_fix(sensor: Any, t: float, position: complex, velocity: complex) -> None:
    """Update the estimates with a position, and with the velocity reported beside it, which may be NaN.

    The third divided difference of four positions is 0 under constant acceleration, so it measures their noise.
    """
    a, b, c = t - sensor.times[0], t - sensor.times[1], t - sensor.times[2]
    if a < _MIN_INTERVAL_SECONDS:
        return
    slope = (position - sensor.position) * (1 / a) if sensor.fix_count >= 1 else 0j
    curvature = (slope - sensor.slope) * (1 / b) if sensor.fix_count >= 2 else 0j
    if sensor.fix_count >= 3:
        difference = (curvature - sensor.curvature) * (1 / c)
        # The sum of the squared coefficients of the four positions.
        gain = (
            1 / (a * b * c) ** 2
            + 1 / (a * (b - a) * (c - a)) ** 2
            + 1 / (b * (b - a) * (c - b)) ** 2
            + 1 / (c * (c - a) * (c - b)) ** 2
        )
        sensor.position_variance = _update_variance(
            sensor.position_variance, dot(difference, difference) / gain, sensor.fix_count - 2, _MIN_POSITION_VARIANCE
        )
    if not math.isnan(velocity.real + sensor.velocity.real):
        change, decay = velocity - sensor.velocity, _DRIFT_SECONDS / (_DRIFT_SECONDS + a)
        sensor.velocity_variance = _update_variance(
            sensor.velocity_variance, dot(change, change) / 2, sensor.fix_count, _MIN_VELOCITY_VARIANCE
        )
        sensor.drift = decay * (sensor.drift + (slope - (velocity + sensor.velocity) * 0.5) * a)
        sensor.drift_seconds = decay * (sensor.drift_seconds + a)
    sensor.position, sensor.slope, sensor.curvature, sensor.velocity = position, slope, curvature, velocity
    sensor.times[2], sensor.times[1], sensor.times[0] = sensor.times[1], sensor.times[0], t
    sensor.fix_count += 1


@inlined
def get_velocity_variance(sensor: Any) -> float:
    """Return the variance of a reported velocity. It grows where the reports disagree with the positions.

    A heading sent as the course, or a speed in another unit, is a lasting error, so it counts many times over.
    """
    excess = max(dot(sensor.drift, sensor.drift) - 10 * sensor.position_variance - 4, 0.0)
    return float(sensor.velocity_variance + 200 * excess / max(sensor.drift_seconds, 1.0) ** 2)
