"""Describes a box's pixels, whatever found it, and compares two such descriptors.

A descriptor is a colour histogram for each horizontal stripe, which tells objects apart, then a
coarse grey template, which tells whether a box still sits on the same thing. Zeros mean "not seen".
"""

import math

import numpy as np

from gtr_plus.modeling.schema import STRIPES
from gtr_plus.utils.jit import jit, jit_fast_math

ROWS, COLUMNS = 16, 8  # cells of a box, each the mean of four pixels
BRIGHTNESS_BINS, TINT_BINS = 6, 3
BINS = BRIGHTNESS_BINS * TINT_BINS**2
COLOURS = STRIPES * BINS
DESCRIPTOR_SIZE = COLOURS + ROWS * COLUMNS

BLACK_LEVEL = 30  # added before the logarithm, or noise would colour dark pixels
LOG_OF_SUM = np.log(np.arange(4 * 255 + 1) / 4 + BLACK_LEVEL).astype(np.float32)
DARKEST, BRIGHTEST, CLEAR_TINT = 3.7, 5.5, 0.1
# A box's sides mostly show the background.
COLUMN_WEIGHTS = np.exp(-0.5 * (((np.arange(COLUMNS) + 0.5) / COLUMNS - 0.5) / 0.2) ** 2)
MIN_INSIDE = 0.25  # of a box, in the picture
COLOUR_FLOOR, TEMPLATE_FLOOR = 0.004, 0.01  # smaller distances are noise


def describe_boxes(
    picture: np.ndarray | None, boxes: np.ndarray, frame_size: tuple[float, float] | None
) -> np.ndarray:
    """(n, DESCRIPTOR_SIZE). `picture` is (height, width, 3), and shows a frame of `frame_size`."""
    descriptors = np.zeros((len(boxes), DESCRIPTOR_SIZE), np.float32)
    if picture is not None:
        height, width = picture.shape[:2]
        scale_x, scale_y = (width / frame_size[0], height / frame_size[1]) if frame_size else (1, 1)
        _describe(picture, boxes * (scale_x, scale_y, scale_x, scale_y), descriptors)
    return descriptors


@jit
def _describe(picture: np.ndarray, boxes: np.ndarray, descriptors: np.ndarray) -> None:
    height, width = picture.shape[:2]
    xs, ys = np.empty(2 * COLUMNS, np.int64), np.empty(2 * ROWS, np.int64)
    for index in range(len(boxes)):
        box, descriptor = boxes[index], descriptors[index]
        if _spread(box[0], box[2], width, xs) * _spread(box[1], box[3], height, ys) < MIN_INSIDE:
            continue
        for row in range(ROWS):
            upper, lower = picture[ys[2 * row]], picture[ys[2 * row + 1]]
            for column in range(COLUMNS):
                left, right = xs[2 * column], xs[2 * column + 1]
                blue = _log_mean(upper, lower, left, right, 0)
                green = _log_mean(upper, lower, left, right, 1)
                red = _log_mean(upper, lower, left, right, 2)
                grey, start = (blue + green + red) / 3, row * STRIPES // ROWS * BINS
                descriptor[COLOURS + row * COLUMNS + column] = grey
                tints = red - green, blue - (red + green) / 2
                _count(descriptor, start, grey, tints, COLUMN_WEIGHTS[column])
        total = COLUMN_WEIGHTS.sum() * ROWS / STRIPES
        for cell in range(COLOURS):  # with roots, Euclid's distance is Hellinger's
            descriptor[cell] = math.sqrt(descriptor[cell] / total)


@jit
def _spread(low: float, high: float, limit: int, places: np.ndarray) -> float:
    """Fill `places` evenly, and return the share of the span that lies in the picture."""
    for index in range(len(places)):
        places[index] = min(max(low + (high - low) * (index + 0.5) / len(places), 0), limit - 1)
    return max(min(high, limit) - max(low, 0), 0) / (high - low)


@jit
def _log_mean(upper: np.ndarray, lower: np.ndarray, left: int, right: int, channel: int) -> float:
    pair = np.int64(upper[left, channel]) + np.int64(upper[right, channel])
    return LOG_OF_SUM[pair + np.int64(lower[left, channel]) + np.int64(lower[right, channel])]


@jit
def _between_bins(share: float, bins: int) -> tuple[int, float]:
    place = min(max(share, 0.0), 0.9999) * (bins - 1)
    return int(place), place - int(place)


@jit
def _count(
    descriptor: np.ndarray, start: int, grey: float, tints: tuple[float, float], weight: float
) -> None:
    """Share a cell among its eight nearest bins, so that a small change moves little."""
    a, past_a = _between_bins((grey - DARKEST) / (BRIGHTEST - DARKEST), BRIGHTNESS_BINS)
    b, past_b = _between_bins(0.5 + 0.6 * tints[0] / (abs(tints[0]) + CLEAR_TINT), TINT_BINS)
    c, past_c = _between_bins(0.5 + 0.6 * tints[1] / (abs(tints[1]) + CLEAR_TINT), TINT_BINS)
    for i in range(2):
        for j in range(2):
            share = weight * (past_a if i else 1 - past_a) * (past_b if j else 1 - past_b)
            cell = start + ((a + i) * TINT_BINS + b + j) * TINT_BINS + c
            descriptor[cell] += share * (1 - past_c)
            descriptor[cell + 1] += share * past_c


@jit
def is_seen(descriptor: np.ndarray) -> bool:
    return descriptor[COLOURS] > 0


@jit_fast_math
def _squared_distance(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for cell in range(len(a)):
        total += (a[cell] - b[cell]) * (a[cell] - b[cell])
    return float(total)


@jit
def stripe_distance(a: np.ndarray, b: np.ndarray, stripe: int) -> float:
    """On a log scale, as are the next two."""
    start, end = stripe * BINS, (stripe + 1) * BINS
    return math.log(_squared_distance(a[start:end], b[start:end]) + COLOUR_FLOOR)


@jit
def colour_distance(a: np.ndarray, b: np.ndarray) -> float:
    return math.log(_squared_distance(a[:COLOURS], b[:COLOURS]) / STRIPES + COLOUR_FLOOR)


@jit_fast_math
def align_templates(old: np.ndarray, new: np.ndarray) -> tuple[float, float, float]:
    """Their distance, and how far `old`'s content has moved in `new`, in box sizes.

    The move is one step of Lucas and Kanade's method, good for about a cell.
    """
    xx = xy = yy = xt = yt = change = 0.0
    for row in range(1, ROWS - 1):
        for column in range(1, COLUMNS - 1):
            cell = COLOURS + row * COLUMNS + column
            x = (old[cell + 1] - old[cell - 1] + new[cell + 1] - new[cell - 1]) / 4
            below, above = cell + COLUMNS, cell - COLUMNS
            y = (old[below] - old[above] + new[below] - new[above]) / 4
            t = old[cell] - new[cell]
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            xt, yt, change = xt + x * t, yt + y * t, change + t * t
    xx, yy = xx + 0.02, yy + 0.02  # regularise, so that a textureless box gives no shift
    area = xx * yy - xy * xy
    distance = math.log(change / (xx + yy) + TEMPLATE_FLOOR)
    return distance, (yy * xt - xy * yt) / area / COLUMNS, (xx * yt - xy * xt) / area / ROWS
