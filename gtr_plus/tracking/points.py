"""Tracks points as squares, whose side follows the scene, so that any scale will do."""

import math
from dataclasses import replace

import numpy as np

from gtr_plus.tracking.inputs import MAX_COORDINATE, MIN_RELATIVE_SIDE
from gtr_plus.tracking.results import Tracks

SLOWEST_RATE = 0.05  # a frame, of the running means
SIDE_FACTOR = 1.5
LEAST_STEP = 0.02  # of the spacing
USUAL_STEP = 0.05  # of the spacing, where only one of the two is known
LEAST_SIDE = 1e-5
STRONG_SHARE = 0.5  # of the frame's best score


class PointScale:
    """The side is the geometric mean of the points' spacing and of their step from frame to frame.

    A step is then less than a side, and a neighbour more than one away, as with real boxes.
    """

    def __init__(self) -> None:
        self.previous = np.zeros((0, 2))
        self.means = np.zeros((2, 2))  # the spacing and the step: each a mean, and its samples

    def update(self, points: np.ndarray, scores: np.ndarray) -> float:
        """The side for this frame's (n, 2) points. Weak ones, often false, do not count."""
        from scipy.spatial import KDTree  # slow to import, and boxes do without

        valid = (np.abs(points) < MAX_COORDINATE).all(1) & np.isfinite(scores)
        points = points[valid & (scores >= STRONG_SHARE * scores[valid].max(initial=0))]
        if len(points) > 1:
            self._add(0, KDTree(points).query(points, [2])[0])
        if len(points) and len(self.previous):
            self._add(1, KDTree(self.previous).query(points)[0])
        self.previous = points
        spacing, step = self.means[:, 0].tolist()
        spacing = spacing or step / USUAL_STEP or 1.0
        step = step if self.means[1, 1] else USUAL_STEP * spacing
        step = min(max(step, LEAST_STEP * spacing), spacing)
        resolution = 10 * MIN_RELATIVE_SIDE * np.abs(points).max(initial=0)
        return max(SIDE_FACTOR * math.sqrt(spacing * step), LEAST_SIDE, float(resolution))

    def _add(self, row: int, distances: np.ndarray) -> None:
        mean, samples = self.means[row]
        rate = max(1 / (samples + 1), SLOWEST_RATE)
        self.means[row] = mean + rate * (np.median(distances) - mean), samples + 1


def squares(points: np.ndarray, side: float) -> np.ndarray:
    """(n, 2) centres -> (n, 4) boxes."""
    return np.hstack([points - side / 2, points + side / 2])


def as_points(tracks: Tracks) -> Tracks:
    """The squares' sides mean nothing to the caller, so each shrinks to its centre."""
    return replace(tracks, boxes=np.tile(tracks.centres, 2))
