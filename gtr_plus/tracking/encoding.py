"""Turns measurements into the model's input values, and writes them into their blocks."""

import math
from typing import Any

import numpy as np

from gtr_plus.modeling.schema import Block
from gtr_plus.tracking.boxes import Quad, difference, iou
from gtr_plus.utils.jit import jit


@jit
def write(out: np.ndarray, block: Block, values: Any) -> None:
    """Fill one block of a row of inputs from a tuple of floats, or an array."""
    assert len(values) == block.width
    for index in range(len(values)):
        out[block.start + index] = values[index]


@jit
def part(block: Block, index: int, width: int) -> Block:
    """Of a block that repeats the same columns."""
    return Block(block.start + index * width, width)


@jit
def flag(condition: bool) -> float:
    return 1.0 if condition else 0.0


@jit
def centred(share: float) -> float:
    """From 0..1 to -1..1."""
    return 2 * share - 1


@jit
def clamp(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@jit
def score_logit(score: float) -> float:
    return math.log((score + 0.01) / (1.01 - score)) / 2


@jit
def signed_log(value: float) -> float:
    """Resolves a hundredth of a box, yet stays small for many boxes."""
    return math.copysign(0.5 * math.log(1 + 20 * min(abs(value), 50.0)), value)


@jit
def compare_boxes(a: Quad, b: Quad) -> tuple[float, ...]:
    """The COMPARISON values: IoU, then the offsets of centre, size and edges from `a` to `b`."""
    x, y, width, height = difference(a, b)
    return (
        centred(iou(a, b)),
        signed_log(x),
        signed_log(y),
        signed_log(width),
        signed_log(height),
        signed_log(x - width / 2),
        signed_log(y - height / 2),
        signed_log(x + width / 2),
        signed_log(y + height / 2),
    )


@jit
def border_nearness(box: Quad, frame_size: tuple[float, float]) -> tuple[float, float, float]:
    """To the left or right, the top and the bottom of the frame; 0 if far or unknown."""
    if frame_size[0] <= 0:
        return 0.0, 0.0, 0.0
    width, height = box[2] - box[0], box[3] - box[1]
    side, bottom = min(box[0], frame_size[0] - box[2]), frame_size[1] - box[3]
    return _nearness(side / width), _nearness(box[1] / height), _nearness(bottom / height)


@jit
def _nearness(gap: float) -> float:
    return signed_log(1.0) - signed_log(min(max(gap, -2.0), 1.0))
