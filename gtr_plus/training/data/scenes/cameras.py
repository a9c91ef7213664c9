"""Films bodies through a pinhole camera that stands, shakes, pans or travels."""

from itertools import product
from typing import NamedTuple

import numpy as np

from gtr_plus.training.data.clips import Clip, box_rows
from gtr_plus.training.data.scenes.world import Bodies
from gtr_plus.training.data.simulation.noise import Random, log_uniform, wander

FRAME_SIZE = 1920.0, 1080.0
NEAREST = 0.7  # metres
CORNERS = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0.0, 1.0))))
LANDMARKS = np.array([[-0.3, -0.2], [0.3, -0.2], [0.3, 0.1], [-0.3, 0.1]]) * FRAME_SIZE


class Camera(NamedTuple):
    """Over F frames."""

    places: np.ndarray  # (F, 3)
    angles: np.ndarray  # (F, 3), radians: to the right from the y axis, down, and roll
    focal: np.ndarray  # (F,), pixels
    depth: float  # of the background whose motion is taken for the camera's

    def axes(self) -> np.ndarray:
        """(F, 3, 3): right, down and ahead."""
        (sin_yaw, sin_pitch, sin_roll), cosines = np.sin(self.angles.T), np.cos(self.angles.T)
        cos_yaw, cos_pitch, cos_roll = cosines
        right = np.stack([cos_yaw, -sin_yaw, 0 * sin_yaw], 1)
        ahead = np.stack([sin_yaw * cos_pitch, cos_yaw * cos_pitch, -sin_pitch], 1)
        down, cos_roll, sin_roll = np.cross(ahead, right), cos_roll[:, None], sin_roll[:, None]
        rolled = cos_roll * right + sin_roll * down, cos_roll * down - sin_roll * right
        return np.stack([*rolled, ahead], 1)

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(F, n, 3) -> pixels from the frame's middle (F, n, 2), and depths (F, n)."""
        seen = (points - self.places[:, None]) @ self.axes().mT
        depths = seen[..., 2]
        return seen[..., :2] * (self.focal[:, None] / depths.clip(NEAREST))[..., None], depths


def aim_camera(random: Random, frames: int, span: float, pitch: float, height: float = 0) -> Camera:
    """A still one, that sees `span` metres across at the origin from `pitch` degrees above."""
    focal, tilt = FRAME_SIZE[0] * log_uniform(random, 0.6, 1.6), np.radians(pitch)
    distance = span * focal / FRAME_SIZE[0]
    place = 0, -distance * np.cos(tilt), height + distance * np.sin(tilt)
    still = np.tile(place, (frames, 1)), np.tile((0, tilt, 0), (frames, 1))
    return Camera(*still, np.full(frames, focal), distance)


def hand_held(camera: Camera, random: Random, fps: float) -> Camera:
    frames = len(camera.focal)
    sway = wander(random, 0.7 * fps, frames, 3) * log_uniform(random, 0.002, 0.03)
    sway += wander(random, 0.08 * fps, frames, 3) * log_uniform(random, 0.0002, 0.003)
    return camera._replace(angles=camera.angles + sway * (1, 0.5, 0.4))


def panning(camera: Camera, random: Random, fps: float, target: np.ndarray | None = None) -> Camera:
    """It also zooms. `target` (F,) is the x that it follows."""
    drift = wander(random, random.uniform(0.8, 3) * fps, len(camera.focal), 3)
    angles = camera.angles + drift * (1, 0.15, 0) * random.uniform(0.02, 0.15)
    if target is not None:
        angles[:, 0] = 0.3 * angles[:, 0] + np.arctan2(target, camera.depth)
    zoom = np.exp(drift[:, 2] * random.choice([0, 0.05, 0.15]))
    return camera._replace(angles=angles, focal=camera.focal * zoom)


def travelling(camera: Camera, random: Random, fps: float, velocity: tuple[float, float]) -> Camera:
    """At about this velocity, and through its place at the clip's middle."""
    frames = len(camera.focal)
    way = (1 + 0.3 * wander(random, 2 * fps, frames, 1)).cumsum(0) / fps
    return camera._replace(places=camera.places + (way - way[frames // 2]) * (*velocity, 0))


def film(bodies: Bodies, camera: Camera, fps: float, rounded: bool = True) -> Clip:
    """The box of each body, in the frame or not. A `rounded` body does not fill its corners."""
    frames, count = bodies.headings.shape
    cos, sin = np.cos(bodies.headings)[..., None], np.sin(bodies.headings)[..., None]
    length, width, height = (bodies.sizes[..., None, :] * CORNERS).transpose(3, 0, 1, 2)
    x, y = cos * length - sin * width, sin * length + cos * width
    if rounded:  # the box around an ellipse
        x = np.hypot(cos * length, sin * width) * np.sign(length)
        y = np.hypot(sin * length, cos * width) * np.sign(width)
        x, y = x * (CORNERS[:, 0] * CORNERS[:, 1] > 0), y * (CORNERS[:, 0] * CORNERS[:, 1] < 0)
    corners = bodies.places[:, :, None] + np.stack([x, y, height], -1)
    pixels, depths = camera.project(corners.reshape(frames, -1, 3))
    pixels = pixels.reshape(frames, count, 8, 2) + np.divide(FRAME_SIZE, 2)
    boxes = np.dstack([pixels.min(2), pixels.max(2)])
    frame, body = np.nonzero(depths.reshape(frames, count, 8).min(2) > NEAREST)
    truth = box_rows(frame, bodies.laps[frame, body] * count + body, boxes[frame, body])
    return Clip(truth[:0], truth, np.arange(frames) / fps, _image_motion(camera), FRAME_SIZE)


def _image_motion(camera: Camera) -> np.ndarray:
    """(F, 3, 3): the similarity transforms that an estimate from the background would add up to."""
    rays = np.dstack([LANDMARKS / camera.focal[:, None, None], np.ones((len(camera.focal), 4))])
    landmarks = camera.places[:, None] + camera.depth * rays @ camera.axes()
    moved = camera.project(np.concatenate([landmarks[:1], landmarks[:-1]]))[0]
    # As complex numbers, a similarity is a factor and a shift.
    before, after = ((p + np.divide(FRAME_SIZE, 2)) @ (1, 1j) for p in (LANDMARKS, moved))
    centred = before - before.mean()
    factors = after @ centred.conj() / (centred @ centred.conj())
    shifts, totals = after.mean(1) - factors * before.mean(), factors.cumprod()
    offsets = totals * (shifts / totals).cumsum()
    rows = (totals.real, -totals.imag, offsets.real), (totals.imag, totals.real, offsets.imag)
    return np.array([*rows, np.outer((0, 0, 1), np.ones(len(totals)))]).transpose(2, 0, 1)
