"""Estimates the camera's motion between frames, by following corners on a small grey copy."""

from typing import NamedTuple

import cv2
import numpy as np

from gtr_plus.tracking.inputs import Detections
from gtr_plus.tracking.motion.cuts import is_scene_cut

LONG_SIDE = 320
CORNERS, MIN_INLIERS = 80, 8
REUSE_FRAMES = 5  # corners are followed for this long before new ones are sought
MAX_ZOOM = 1.25  # a frame
FOREGROUND_SCORE = 0.25  # boxes above it may move by themselves, so their corners are not used


class CameraMove(NamedTuple):
    motion: np.ndarray | None  # (2, 3), from the previous frame; None where it is unknown
    cut: bool  # the frame shows another scene


NO_MOVE = CameraMove(None, cut=False)


def _small_grey(frame: np.ndarray) -> np.ndarray:
    height, width = frame.shape[:2]
    scale = min(LONG_SIDE / max(height, width), 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    # Area resampling is fast only by a factor of two.
    double = cv2.resize(frame, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    grey = cv2.cvtColor(double, cv2.COLOR_BGR2GRAY)
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


class CameraEstimator:
    def __init__(self) -> None:
        self.previous: np.ndarray | None = None
        self.corners: np.ndarray = np.zeros((0, 2), np.float32)
        self.age = 0  # of the corners, in frames

    def update(
        self,
        frame: np.ndarray,
        detections: Detections,
        frame_size: tuple[float, float] | None = None,
    ) -> CameraMove:
        """`frame` is BGR. The detections and the result are in `frame_size` pixels."""
        boxes = detections.boxes[detections.scores > FOREGROUND_SCORE]
        grey = _small_grey(frame)
        previous, self.previous = self.previous, grey
        scale = np.divide(grey.shape[::-1], frame_size or frame.shape[1::-1])
        motion, cut = None, False
        if previous is not None and previous.shape == grey.shape:
            motion = self._follow_corners(previous, grey)
            cut = motion is None and is_scene_cut(previous, grey)
        self.age += 1
        if motion is None or self.age >= REUSE_FRAMES or len(self.corners) < 2 * MIN_INLIERS:
            self.corners, self.age = _find_corners(grey, boxes * np.tile(scale, 2)), 0
        if motion is not None:
            motion = motion * np.append(scale, 1) / scale[:, None]
        return CameraMove(motion, cut)

    def _follow_corners(self, previous: np.ndarray, grey: np.ndarray) -> np.ndarray | None:
        if len(self.corners) < MIN_INLIERS:
            return None
        moved, status, _ = cv2.calcOpticalFlowPyrLK(
            previous, grey, self.corners, np.empty_like(self.corners), winSize=(13, 13)
        )
        found = status.ravel() > 0
        if found.sum() < MIN_INLIERS:
            return None
        motion, inliers = cv2.estimateAffinePartial2D(
            self.corners[found], moved[found], ransacReprojThreshold=0.7, maxIters=200
        )
        if motion is None or inliers.sum() < max(MIN_INLIERS, len(found) / 5):
            return None
        self.corners = moved[found]
        return motion if 1 / MAX_ZOOM < np.hypot(*motion[0, :2]) < MAX_ZOOM else None


def _find_corners(grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    background = np.ones_like(grey)
    for x1, y1, x2, y2 in boxes.clip(0, LONG_SIDE).astype(int).tolist():
        background[y1 : y2 + 1, x1 : x2 + 1] = 0
    corners = cv2.goodFeaturesToTrack(grey, CORNERS, 0.01, 10, mask=background)
    return np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)
