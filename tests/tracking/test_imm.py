"""The filter's complex arithmetic against the textbook IMM on real 4 x 4 matrices."""

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import multivariate_normal

from streamer.maths.jit import compiled
from streamer.tracking import imm
from streamer.tracking.imm import combine_modes, correct_modes, initialize_filter, predict_modes
from streamer.tracking.state import TRACK


@compiled
def run_filter(tracks, intervals, measurements, is_velocity, variance, estimates, turn_rates):
    track = tracks[0]
    initialize_filter(track, 0j, variance)
    for index in range(len(intervals)):
        turn_rates[index] = track.turn_rate
        predict_modes(track, intervals[index])
        correct_modes(track, measurements[index], variance, is_velocity[index])
        combine_modes(track, intervals[index])
        estimates[index, 0], estimates[index, 1] = track.position, track.velocity


def make_isotropic(covariance):
    """Average a covariance with its rotation by 90 degrees, as the filter does with the spread of the modes."""
    rotation = np.kron(np.eye(2), [[0, -1], [1, 0]])
    return (covariance + rotation @ covariance @ rotation.T) / 2


def run_reference(intervals, measurements, is_velocity, variance, turn_rates):
    means, probabilities = np.zeros((3, 4)), np.full(3, 1 / 3)
    covariances = np.array([np.diag([variance] * 2 + [imm.INITIAL_VELOCITY_VARIANCE] * 2)] * 3)
    for dt, z, observes_velocity, turn_rate in zip(intervals, measurements, is_velocity, turn_rates, strict=True):
        switch = dt / (dt + imm.MODE_SECONDS)
        joint = probabilities[:, None] * ((1 - switch) * np.eye(3) + switch / 3)
        probabilities, posteriors = joint.sum(axis=0), []
        for mode, weights in enumerate((joint / probabilities).T):
            x = weights @ means
            p = make_isotropic(
                sum(w * (c + np.outer(m - x, m - x)) for w, m, c in zip(weights, means, covariances, strict=True))
            )
            w = turn_rate * (mode == imm.TURN)
            f = expm(dt * np.array([[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, -w], [0, 0, w, 0]]))
            q = imm.PROCESS_NOISE[mode] * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], np.eye(2))
            x, p, h = f @ x, f @ p @ f.T + q, np.eye(4)[2:] if observes_velocity else np.eye(4)[:2]
            s, innovation = h @ p @ h.T + variance * np.eye(2), np.array([z.real, z.imag]) - h @ x
            gain = p @ h.T @ np.linalg.inv(s)
            probabilities[mode] *= multivariate_normal.pdf(innovation, cov=s)
            posteriors.append((x + gain @ innovation, p - gain @ s @ gain.T))
        means, covariances = map(np.array, zip(*posteriors, strict=True))
        probabilities /= probabilities.sum()
        yield (probabilities @ means).reshape(2, 2) @ [1, 1j]


@pytest.mark.parametrize("seed", range(3))
def test_estimates_equal_the_matrix_form(seed):
    random = np.random.default_rng(seed)
    intervals, is_velocity = random.uniform(0.2, 3, 40), random.random(40) < 0.3
    phase = np.exp(0.08j * np.cumsum(intervals))
    measurements = np.where(is_velocity, 8j * phase, 100 * (phase - 1)) + random.normal(0, 2, (40, 2)) @ [1, 1j]
    estimates, turn_rates = np.empty((40, 2), complex), np.empty(40)
    run_filter(np.zeros(1, TRACK), intervals, measurements, is_velocity, 4.0, estimates, turn_rates)
    expected = list(run_reference(intervals, measurements, is_velocity, 4.0, turn_rates))
    np.testing.assert_allclose(estimates, expected, atol=1e-5)
    assert turn_rates[-15:].mean() == pytest.approx(0.08, abs=0.02)
