"""Finds the boxes near a box without trying them all, so that a crowd costs no more a head."""

from typing import NamedTuple

import numpy as np

from gtr_plus.tracking.boxes import Quad, iou, put, quad
from gtr_plus.utils.jit import jit

SAMPLE_SIZE = 100  # boxes that stand for the whole scene, so that a crowd's cost stays linear


class BoxIndex(NamedTuple):
    rows: np.ndarray  # by left edge
    boxes: np.ndarray  # (4, n), in that order
    reach: np.ndarray  # the rightmost edge of the boxes so far
    found: np.ndarray  # scratch


@jit
def grown(box: Quad, factor: float) -> Quad:
    """Two boxes whose `distance` is under `factor` overlap once both are grown by it."""
    x, y = (factor - 1) * (box[2] - box[0]) / 2, (factor - 1) * (box[3] - box[1]) / 2
    return box[0] - x, box[1] - y, box[2] + x, box[3] + y


@jit
def around(a: Quad, b: Quad) -> Quad:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


@jit
def rising_order(values: np.ndarray) -> np.ndarray:
    """A function of its own, since each copy of a sort takes seconds to compile."""
    return np.argsort(values)


@jit
def index_boxes(boxes: np.ndarray, factor: float) -> BoxIndex:
    """Of the boxes, grown by `factor`."""
    count = len(boxes)
    lefts, ordered, reach = np.empty(count), np.empty((4, count)), np.empty(count)
    for row in range(count):
        lefts[row] = grown(quad(boxes[row]), factor)[0]
    rows, rightmost = rising_order(lefts), -np.inf
    for place, row in enumerate(rows):
        put(ordered[:, place], grown(quad(boxes[row]), factor))
        reach[place] = rightmost = max(rightmost, ordered[2, place])
    return BoxIndex(rows, ordered, reach, np.empty(count + 1, np.int64))


@jit
def overlapping(index: BoxIndex, box: Quad) -> np.ndarray:
    """The rows whose boxes overlap `box`; valid until the next call."""
    rows, boxes, reach, found = index
    count = 0
    for place in range(np.searchsorted(reach, box[0]), np.searchsorted(boxes[0], box[2])):
        found[count] = rows[place]
        count += (
            (boxes[2, place] > box[0]) & (boxes[1, place] < box[3]) & (boxes[3, place] > box[1])
        )
    return found[:count]


@jit
def sample_around(order: np.ndarray, place: int) -> np.ndarray:
    """The SAMPLE_SIZE entries of `order` around one place."""
    start = max(min(place - SAMPLE_SIZE // 2, len(order) - SAMPLE_SIZE), 0)
    return order[start : start + SAMPLE_SIZE]


@jit
def survive_suppression(
    boxes: np.ndarray, classes: np.ndarray, limit: float, across: float
) -> np.ndarray:
    """Non-maximum suppression: (n,), false where an earlier kept box overlaps too much.

    Args:
        boxes: (n, 4), in falling order of score.
        classes: (n,).
        limit: the largest IoU within a class.
        across: the same between classes.
    """
    kept, index = np.zeros(len(boxes), np.bool_), index_boxes(boxes, 1.0)
    for row in range(len(boxes)):
        for other in overlapping(index, quad(boxes[row])):
            largest = limit if classes[row] == classes[other] else across
            if kept[other] and iou(quad(boxes[row]), quad(boxes[other])) > largest:
                break
        else:
            kept[row] = True
    return kept
