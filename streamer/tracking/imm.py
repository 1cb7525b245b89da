"""An interacting multiple model (IMM) Kalman filter for horizontal motion.

The modes are straight flight, a coordinated turn at the estimated turn rate, and a hard manoeuvre. Noise is isotropic,
so a mode's state is two complex numbers, position p and velocity v, and its covariance for each axis is
[[pp, pv], [conj(pv), vv]]. The arguments named `track` are records with the fields of FILTER_FIELDS.
"""

import math
from typing import Any

from streamer.maths.jit import inlined
from streamer.maths.plane import cross, dot

STRAIGHT, TURN, MANOEUVRE = range(3)
MODE_COUNT = 3
PROCESS_NOISE = (0.02, 0.3, 12.0)
"""By mode: the spectral density q of the acceleration, in m²/s³."""
MODE_SECONDS = 15.0
"""The mean time after which the mode is drawn again, uniformly."""
INITIAL_VELOCITY_VARIANCE = 50.0**2
_ACCELERATION_SECONDS = 1.5
_TURN_RATE_SECONDS = 4.0

FILTER_FIELDS: list[tuple[Any, ...]] = [
    *((name, complex, MODE_COUNT) for name in ("mode_p", "mode_v", "mode_pv")),
    *((name, float, MODE_COUNT) for name in ("mode_pp", "mode_vv", "mode_probability")),
    # The mixture of the modes. `turn_rate` is in rad/s, positive to the left.
    *((name, complex) for name in ("position", "velocity", "acceleration")),
    *((name, float) for name in ("turn_rate", "velocity_variance")),
]


@inlined
def initialize_filter(track: Any, position: complex, position_variance: float) -> None:
    for mode in range(MODE_COUNT):
        track.mode_p[mode], track.mode_v[mode], track.mode_pv[mode] = position, 0j, 0j
        track.mode_pp[mode], track.mode_vv[mode] = position_variance, INITIAL_VELOCITY_VARIANCE
        track.mode_probability[mode] = 1 / MODE_COUNT
    track.position, track.velocity, track.acceleration = position, 0j, 0j
    track.turn_rate, track.velocity_variance = 0.0, INITIAL_VELOCITY_VARIANCE


@inlined
def predict_modes(track: Any, seconds: float) -> None:
    """Mix the modes, then advance each: x' = F x, P' = F P F* + Q, with F = [[1, advance], [0, rotation]]."""
    p, v = track.position, track.velocity
    mixture_pp, mixture_pv, mixture_vv = 0.0, 0j, 0.0
    for mode in range(MODE_COUNT):
        dp, dv, probability = track.mode_p[mode] - p, track.mode_v[mode] - v, track.mode_probability[mode]
        mixture_pp += probability * (track.mode_pp[mode] + dot(dp, dp) / 2)
        mixture_pv += probability * (track.mode_pv[mode] + dp * dv.conjugate() * 0.5)
        mixture_vv += probability * (track.mode_vv[mode] + dot(dv, dv) / 2)
    switch_probability = seconds / (seconds + MODE_SECONDS)
    for mode in range(MODE_COUNT):
        # A mode's prior is its own estimate or, with `weight`, the mixture of all modes.
        probability = (1 - switch_probability) * track.mode_probability[mode] + switch_probability / MODE_COUNT
        weight = switch_probability / MODE_COUNT / probability
        dp, dv, spread = p - track.mode_p[mode], v - track.mode_v[mode], weight * (1 - weight) / 2
        pp = (1 - weight) * track.mode_pp[mode] + weight * mixture_pp + spread * dot(dp, dp)
        pv = (1 - weight) * track.mode_pv[mode] + weight * mixture_pv + spread * dp * dv.conjugate()
        vv = (1 - weight) * track.mode_vv[mode] + weight * mixture_vv + spread * dot(dv, dv)
        velocity = track.mode_v[mode] + weight * dv

        advance, rotation, angle = complex(seconds, 0), 1 + 0j, track.turn_rate * seconds
        if mode == TURN and abs(angle) > 1e-6:
            rotation = complex(math.cos(angle), math.sin(angle))
            advance = complex(rotation.imag / track.turn_rate, (1 - rotation.real) / track.turn_rate)
        q = PROCESS_NOISE[mode] * seconds
        track.mode_probability[mode] = probability
        track.mode_p[mode] += weight * dp + advance * velocity
        track.mode_v[mode] = rotation * velocity
        track.mode_pp[mode] = pp + 2 * dot(pv, advance) + dot(advance, advance) * vv + q * seconds**2 / 3
        track.mode_pv[mode] = (pv + advance * vv) * rotation.conjugate() + q * seconds / 2
        track.mode_vv[mode] = vv + q


@inlined
def correct_modes(track: Any, measurement: complex, variance: float, is_velocity: bool) -> None:
    """Apply the Kalman update for a position or a velocity, and weigh each mode by exp(-|e|² / 2S) / S."""
    total = 0.0
    for mode in range(MODE_COUNT):
        pp, pv, vv = track.mode_pp[mode], track.mode_pv[mode], track.mode_vv[mode]
        innovation = measurement - (track.mode_v[mode] if is_velocity else track.mode_p[mode])
        precision = 1 / ((vv if is_velocity else pp) + variance)
        p_covariance = pv if is_velocity else complex(pp, 0)
        v_covariance = complex(vv, 0) if is_velocity else pv.conjugate()
        track.mode_p[mode] += precision * p_covariance * innovation
        track.mode_v[mode] += precision * v_covariance * innovation
        track.mode_pp[mode] = max(pp - precision * dot(p_covariance, p_covariance), 0.0)
        track.mode_pv[mode] = pv - precision * p_covariance * v_covariance.conjugate()
        track.mode_vv[mode] = max(vv - precision * dot(v_covariance, v_covariance), 0.0)
        # The cap on the exponent keeps the total above 0; past it, the widest mode has the highest weight.
        exponent = dot(innovation, innovation) * precision / 2
        exponent = min(exponent, 50 + math.log(exponent / 50) * 5) if exponent > 50 else exponent
        track.mode_probability[mode] = track.mode_probability[mode] * precision * math.exp(-exponent) + 1e-300
        total += track.mode_probability[mode]
    for mode in range(MODE_COUNT):
        track.mode_probability[mode] /= total


@inlined
def combine_modes(track: Any, seconds: float) -> None:
    """Set the mixture's estimates. Acceleration and turn rate are exponentially weighted means of velocity changes."""
    position, velocity, variance = 0j, 0j, 0.0
    for mode in range(MODE_COUNT):
        position += track.mode_probability[mode] * track.mode_p[mode]
        velocity += track.mode_probability[mode] * track.mode_v[mode]
        variance += track.mode_probability[mode] * track.mode_vv[mode]
    previous = track.velocity
    if track.velocity_variance < INITIAL_VELOCITY_VARIANCE / 25:
        track.acceleration += (velocity - previous - track.acceleration * seconds) / (seconds + _ACCELERATION_SECONDS)
        # The variance in the second argument shrinks the angle between velocities that are mostly noise.
        angle = math.atan2(cross(previous, velocity), dot(previous, velocity) + variance + 0.1)
        track.turn_rate += (angle - track.turn_rate * seconds) / (seconds + _TURN_RATE_SECONDS)
    track.position, track.velocity, track.velocity_variance = position, velocity, variance
