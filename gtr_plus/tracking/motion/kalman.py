"""Constant-velocity Kalman filters (Eq. 3.1, 3.2) for all tracks at once.

The four coordinates of a state are independent, so a filter is 4 x 5 numbers: position, velocity
and their covariance. Time is in seconds. Noise is in box sizes, so one setting serves every scale.
Each track has a filter of low process noise and one of high. The model learns which to trust.
"""

import numpy as np

from gtr_plus.tracking.boxes import Quad
from gtr_plus.utils.jit import jit

LOW_NOISE, HIGH_NOISE = range(2)
POSITION, VELOCITY, POSITION_VARIANCE, COVARIANCE, VELOCITY_VARIANCE = range(5)
SHAPE = (2, 4, 5)

# Variances, by filter and coordinate. Drift and acceleration are white noise, per second.
MEASUREMENT_NOISE = np.array([[0.06, 0.03, 0.08, 0.04], [0.04, 0.02, 0.06, 0.03]]) ** 2
DRIFT_NOISE = np.array([[0.1, 0.05, 0.12, 0.06], [0.1, 0.05, 0.2, 0.1]]) ** 2
ACCELERATION_NOISE = np.array([[0.25, 0.06, 0.02, 0.02], [3.0, 0.8, 0.6, 0.4]]) ** 2
FIRST_VELOCITY_NOISE = np.array([[1.0, 0.2, 0.05, 0.05], [4.0, 1.0, 0.5, 0.4]]) ** 2


@jit
def start(filters: np.ndarray, measured: Quad) -> None:
    """Start one track's filters at rest."""
    for kind in range(2):
        for axis in range(4):
            state = filters[kind, axis]
            state[POSITION], state[VELOCITY], state[COVARIANCE] = measured[axis], 0, 0
            state[POSITION_VARIANCE] = MEASUREMENT_NOISE[kind, axis]
            state[VELOCITY_VARIANCE] = FIRST_VELOCITY_NOISE[kind, axis]


@jit
def predict(filters: np.ndarray, seconds: float) -> None:
    """Move (T, *SHAPE) filters forward, in place."""
    for track in range(len(filters)):
        for kind in range(2):
            for axis in range(4):
                state = filters[track, kind, axis]
                shake = ACCELERATION_NOISE[kind, axis] * seconds
                spread = state[VELOCITY_VARIANCE]
                state[POSITION] += seconds * state[VELOCITY]
                state[POSITION_VARIANCE] += seconds * (
                    2 * state[COVARIANCE] + seconds * (spread + shake / 3) + DRIFT_NOISE[kind, axis]
                )
                state[COVARIANCE] += seconds * (spread + shake / 2)
                state[VELOCITY_VARIANCE] += shake


@jit
def correct(filters: np.ndarray, measured: Quad) -> None:
    """Update one track's filters with a measured state, in place."""
    for kind in range(2):
        for axis in range(4):
            state = filters[kind, axis]
            variance = state[POSITION_VARIANCE] + MEASUREMENT_NOISE[kind, axis]
            position_gain = state[POSITION_VARIANCE] / variance
            velocity_gain = state[COVARIANCE] / variance
            innovation = measured[axis] - state[POSITION]
            state[POSITION] += position_gain * innovation
            state[VELOCITY] += velocity_gain * innovation
            state[VELOCITY_VARIANCE] -= velocity_gain * state[COVARIANCE]
            state[COVARIANCE] *= 1 - position_gain
            state[POSITION_VARIANCE] *= 1 - position_gain
