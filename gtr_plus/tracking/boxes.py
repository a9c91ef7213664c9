"""Compiled geometry of single boxes.

A box is (x1, y1, x2, y2). A state is (centre x, centre y, log width, log height), the form in which
motion is modelled: no extrapolation of it has a negative size.
"""

import math

import numpy as np

from gtr_plus.utils.jit import jit

Quad = tuple[float, float, float, float]


@jit
def quad(row: np.ndarray) -> Quad:
    return row[0], row[1], row[2], row[3]


@jit
def put(row: np.ndarray, values: Quad) -> None:
    row[0], row[1], row[2], row[3] = values


@jit
def state_of(box: Quad) -> Quad:
    x1, y1, x2, y2 = box
    return (x1 + x2) / 2, (y1 + y2) / 2, math.log(x2 - x1), math.log(y2 - y1)


@jit
def box_of(state: Quad) -> Quad:
    x, y, half_width, half_height = (
        state[0],
        state[1],
        math.exp(state[2]) / 2,
        math.exp(state[3]) / 2,
    )
    return x - half_width, y - half_height, x + half_width, y + half_height


@jit
def area(box: Quad) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


@jit
def intersection(a: Quad, b: Quad) -> float:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return max(width, 0.0) * max(height, 0.0)


@jit
def iou(a: Quad, b: Quad) -> float:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared)


@jit
def pairwise_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    result = np.empty((len(first), len(second)))
    for i in range(len(first)):
        for j in range(len(second)):
            result[i, j] = iou(quad(first[i]), quad(second[j]))
    return result


@jit
def difference(a: Quad, b: Quad) -> Quad:
    """How the centre and the size change from `a` to `b`, in units of their mean size."""
    width, height = (a[2] - a[0] + b[2] - b[0]) / 2, (a[3] - a[1] + b[3] - b[1]) / 2
    return (
        (b[0] + b[2] - a[0] - a[2]) / 2 / width,
        (b[1] + b[3] - a[1] - a[3]) / 2 / height,
        (b[2] - b[0] - a[2] + a[0]) / width,
        (b[3] - b[1] - a[3] + a[1]) / height,
    )


@jit
def distance(a: Quad, b: Quad) -> float:
    x, y, width, height = difference(a, b)
    return math.sqrt(x * x + y * y + 0.5 * width * width + height * height)


@jit
def moved(box: Quad, x: float, y: float) -> Quad:
    return box[0] + x, box[1] + y, box[2] + x, box[3] + y
