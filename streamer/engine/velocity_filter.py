"""A low-pass filter bank for velocity, whose time constant adapts to the measurement noise.

Four first-order stages are cascaded, so stage k is the velocity of about (k + 1) τ seconds ago and the difference of
two neighbouring stages is τ times the acceleration. The update is exact for constant acceleration at any interval.

A filter is a slice of a track's state: a header, then one block for each of its 1 (vertical) or 2 (horizontal) axes.
"""

import math

from streamer.maths.array_types import Floats
from streamer.maths.jit import inlined

MIN_STEP_SECONDS = 0.9
"""Faster readings are accumulated into one step, which makes the result independent of the sampling rate."""
MAX_STEP_SECONDS = 6.0
"""A longer step can hide a whole manoeuvre, so it restarts the filter."""
_MIN_TIME_CONSTANT = 1.0
_MAX_VELOCITY_NOISE = 0.25
"""In m/s. τ is raised until the standard deviation of stage 2 is at most this."""
_NOISE_DECAY_SECONDS = 30.0
_MIN_VARIANCE = 5e-4
"""In m². It bounds the logarithm for noiseless input."""
_LOG_CHI_SQUARE_BIAS = (3.562, 1.781)
"""exp(-E[ln(χ²_n / n)]) for n = 1 and 2 axes: converts a geometric mean of squares to a variance."""

AGE, TIME_CONSTANT, VELOCITY_NOISE, PENDING_SECONDS, _LAST_STEP, _OLDER_STEP, _LOG_SUM, _LOG_WEIGHT = range(8)
HEADER_SIZE = 8
PENDING_DISTANCE, _LAST_VELOCITY, _LAST_ACCELERATION, _STAGES = range(4)
AXIS_SIZE = _STAGES + 4


@inlined
def get_stage(state: Floats, offset: int, axis: int, stage: int) -> float:
    return float(state[offset + HEADER_SIZE + axis * AXIS_SIZE + _STAGES + stage])


@inlined
def apply_pending_step(state: Floats, offset: int, axis_count: int) -> None:
    """Filter the velocity PENDING_DISTANCE / PENDING_SECONDS of each axis, and clear those sums."""
    seconds = state[offset + PENDING_SECONDS]
    if seconds > MAX_STEP_SECONDS:
        for index in range(offset, offset + HEADER_SIZE + axis_count * AXIS_SIZE):
            state[index] = 0.0
        return
    is_first_step, squared_jerk = state[offset + _LAST_STEP] == 0, 0.0
    for axis in range(axis_count):
        block = offset + HEADER_SIZE + axis * AXIS_SIZE
        velocity = state[block + PENDING_DISTANCE] / seconds
        if is_first_step:
            for index in range(block + _LAST_VELOCITY, block + AXIS_SIZE):
                state[index] = velocity
        acceleration = 2 * (velocity - state[block + _LAST_VELOCITY]) / (seconds + state[offset + _LAST_STEP])
        squared_jerk += (acceleration - state[block + _LAST_ACCELERATION]) ** 2 / axis_count
        state[block + _LAST_VELOCITY], state[block + _LAST_ACCELERATION] = velocity, acceleration
        state[block + PENDING_DISTANCE] = 0.0

    # White position noise of spectral density q gives stage 2 the variance q / (16 τ³).
    density = _estimate_variance(state, offset, squared_jerk, seconds) * _LOG_CHI_SQUARE_BIAS[axis_count - 1]
    time_constant = max(_MIN_TIME_CONSTANT, (density / (16 * _MAX_VELOCITY_NOISE**2)) ** (1 / 3))
    for axis in range(axis_count):
        _advance_stages(state, offset + HEADER_SIZE + axis * AXIS_SIZE, seconds, time_constant)
    state[offset + TIME_CONSTANT] = time_constant
    state[offset + VELOCITY_NOISE] = math.sqrt(density / (16 * time_constant**3))
    state[offset + _OLDER_STEP], state[offset + _LAST_STEP] = state[offset + _LAST_STEP], seconds
    state[offset + AGE] += seconds
    state[offset + PENDING_SECONDS] = 0.0


@inlined
def _estimate_variance(state: Floats, offset: int, squared_jerk: float, seconds: float) -> float:
    """Return the geometric mean of (position variance * step), in m² s, from third divided differences.

    A geometric mean is barely raised by the few steps that contain a manoeuvre.
    """
    last_step, older_step = state[offset + _LAST_STEP], state[offset + _OLDER_STEP]
    if older_step == 0:
        return 0.0
    # The noise gain is the sum of the squared coefficients of the four positions.
    new_scale, old_scale = 2 / (seconds + last_step), 2 / (last_step + older_step)
    first, middle, last = new_scale / seconds, (new_scale + old_scale) / last_step, old_scale / older_step
    gain = first**2 + (first + middle) ** 2 + (middle + last) ** 2 + last**2
    decay = math.exp(-seconds / _NOISE_DECAY_SECONDS)
    log_density = math.log((squared_jerk / gain + _MIN_VARIANCE) * seconds)
    state[offset + _LOG_SUM] = decay * state[offset + _LOG_SUM] + log_density
    state[offset + _LOG_WEIGHT] = decay * state[offset + _LOG_WEIGHT] + 1
    return math.exp(state[offset + _LOG_SUM] / state[offset + _LOG_WEIGHT])


@inlined
def _advance_stages(state: Floats, block: int, seconds: float, time_constant: float) -> None:
    """Integrate τ v_k' = v_(k-1) - v_k over one step, for an input that is linear in time.

    The residual e_k against the steady-state response becomes exp(-h) Σ_j e_(k-j) h^j / j!, with h = seconds / τ.
    """
    velocity, acceleration = state[block + _LAST_VELOCITY], state[block + _LAST_ACCELERATION]
    ratio = seconds / time_constant
    decay, half_change, lag = math.exp(-ratio), acceleration * seconds / 2, acceleration * time_constant
    for stage in range(3, -1, -1):
        residual, coefficient = 0.0, decay
        for source in range(stage, -1, -1):
            residual += coefficient * (state[block + _STAGES + source] - velocity + half_change + (source + 1) * lag)
            coefficient *= ratio / (stage - source + 1)
        state[block + _STAGES + stage] = velocity + half_change - (stage + 1) * lag + residual
