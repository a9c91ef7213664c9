import numpy as np
import pytest
from filterpy.common import Q_continuous_white_noise
from filterpy.kalman import KalmanFilter

from gtr_plus.tracking.motion import kalman


def reference_filter(kind, axis, position):
    reference = KalmanFilter(dim_x=2, dim_z=1)
    reference.x, reference.H = np.array([position, 0.0]), np.array([[1.0, 0.0]])
    reference.R = np.array([[kalman.MEASUREMENT_NOISE[kind, axis]]])
    reference.P = np.diag([reference.R[0, 0], kalman.FIRST_VELOCITY_NOISE[kind, axis]])
    return reference


@pytest.mark.parametrize("seed", range(3))
def test_batch_agrees_with_filterpy_over_uneven_steps_and_misses(seed):
    random = np.random.default_rng(seed)
    poses, filters = random.normal(size=(3, 4)), np.zeros((3, *kalman.SHAPE))
    for track in range(3):
        kalman.start(filters[track], tuple(poses[track]))
    references = {(t, k, a): reference_filter(k, a, poses[t, a]) for t, k, a in np.ndindex(3, 2, 4)}
    for seconds in random.uniform(0.01, 0.5, 25):
        poses, seen = poses + random.normal(0.1, 0.1, (3, 4)), random.random(3) < 0.7
        kalman.predict(filters, seconds)
        for track in np.flatnonzero(seen):
            kalman.correct(filters[track], tuple(poses[track]))
        for (track, kind, axis), reference in references.items():
            noise = Q_continuous_white_noise(2, seconds, kalman.ACCELERATION_NOISE[kind, axis])
            noise[0, 0] += kalman.DRIFT_NOISE[kind, axis] * seconds
            reference.predict(F=np.array([[1, seconds], [0, 1]]), Q=noise)
            if seen[track]:
                reference.update(poses[track, axis])
            expected = [*reference.x, *reference.P[np.triu_indices(2)]]
            np.testing.assert_allclose(filters[track, kind, axis], expected, atol=1e-10)
