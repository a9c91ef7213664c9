"""What hides a true box from a detector: other objects, and fixed things such as poles."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gtr_plus.tracking.boxes import iou, quad
from gtr_plus.training.data.clips import Clip
from gtr_plus.training.data.simulation.noise import Random, log_uniform
from gtr_plus.utils.jit import jit

GRID = 6  # points on a side of a box, to measure how much of it is hidden


class Visibility(NamedTuple):
    """Of n true boxes."""

    shares: np.ndarray  # (n,), that no box in front covers
    boxes: np.ndarray  # (n, 4), around that part
    neighbours: np.ndarray  # (n,): the row that overlaps it most, or its own
    overlaps: np.ndarray  # (n,): the IoU with that neighbour, or 0


@jit
def measure_visibility(frames: np.ndarray, boxes: np.ndarray) -> Visibility:
    """The lower of two boxes is in front."""
    shares, parts = np.zeros(len(boxes)), boxes.copy()
    neighbours, overlaps = np.arange(len(boxes)), np.zeros(len(boxes))
    for row in range(len(boxes)):
        x1, y1, x2, y2 = quad(boxes[row])
        hidden = np.zeros((GRID, GRID), np.bool_)
        step_x, step_y = (x2 - x1) / GRID, (y2 - y1) / GRID
        start, end = np.searchsorted(frames, frames[row]), np.searchsorted(frames, frames[row] + 1)
        for other_row in range(start, end):
            other = quad(boxes[other_row])
            overlap = iou((x1, y1, x2, y2), other)
            if other_row != row and overlap > overlaps[row]:
                neighbours[row], overlaps[row] = other_row, overlap
            if other[3] > y2 and overlap > 0:
                margin = 0.1 * (other[2] - other[0])  # a figure does not fill its box
                left, right = (other[0] + margin - x1) / step_x, (other[2] - margin - x1) / step_x
                top = max(round((other[1] - y1) / step_y), 0)
                hidden[top:, max(round(left), 0) : max(round(right), 0)] = True
        ys, xs = np.nonzero(~hidden)
        if len(xs):
            shares[row] = len(xs) / GRID**2
            parts[row, 0], parts[row, 2] = x1 + xs.min() * step_x, x1 + (xs.max() + 1) * step_x
            parts[row, 3] = y1 + (ys.max() + 1) * step_y
    return Visibility(shares, parts, neighbours, overlaps)


def add_occluders(clip: Clip, random: Random) -> Clip:
    """Put poles, signs and walls in the objects' way. They lower the truth's `visibility`."""
    truth = clip.truth
    if not len(truth):
        return clip
    visibility, sides = truth.visibility.copy(), truth.boxes[:, 2:] - truth.boxes[:, :2]
    for row in random.integers(len(truth), size=random.integers(1, 4)):
        centre = truth.boxes[row].reshape(2, 2).mean(0) + sides[row] * random.normal(0, 0.3, 2)
        half = sides[row] * (log_uniform(random, 0.3, 1.5), log_uniform(random, 0.5, 3))
        box = np.concatenate([centre - half, centre + half])
        cover = clip.follow_camera(box, truth.frames[row])[truth.frames]
        low = np.maximum(cover[:, :2], truth.boxes[:, :2])
        high = np.minimum(cover[:, 2:], truth.boxes[:, 2:])
        visibility *= 1 - ((high - low).clip(0) / sides).prod(1)
    return replace(clip, truth=replace(truth, visibility=visibility))
