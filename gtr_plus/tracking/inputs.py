"""Checks what callers pass to the tracker, and brings it into one form."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.tracking.boxes import quad
from gtr_plus.tracking.spatial_index import survive_suppression
from gtr_plus.utils.jit import jit

MAX_BOXES = 10_000  # a frame
MAX_EMBEDDING = 16_384  # values
MAX_FRAME_SIDE, MAX_PIXELS = 16_384, 2**27  # 8K video has a quarter as many
FRAME_LIMIT = f"the limit is {MAX_FRAME_SIDE} pixels a side, and {MAX_PIXELS} in all"
MIN_SIDE, MAX_COORDINATE = 1e-6, 1e12
MIN_RELATIVE_SIDE = 1e-13  # of the largest coordinate; a smaller side is lost to rounding
NORMALISED_REACH = 2  # normalised boxes may cross the border
MIN_SIDE_IN_PIXELS = 16  # a smaller frame size is taken to be in other units
# IoUs above which a box repeats another. A detector that is unsure gives one in two classes.
DUPLICATE_IN_CLASS, DUPLICATE_ACROSS_CLASSES = 0.9, 0.8


class Detections(NamedTuple):
    """Valid detections in falling order of score, so that the caller's order changes nothing."""

    boxes: np.ndarray  # (n, 4)
    scores: np.ndarray  # (n,)
    classes: np.ndarray  # (n,)
    rows: np.ndarray  # (n,), in the caller's arrays
    invalid: int  # rows that were skipped
    descriptors: np.ndarray | None = None  # (n, ...), of appearance, where they come ready-made
    embeddings: np.ndarray | None = None  # (n, d), the caller's, of unit length or zero


def as_array(values: Any, name: str, dtype: type = np.float64) -> np.ndarray:
    if hasattr(values, "detach"):  # a tensor; importing PyTorch would slow `gtr-plus eval`
        values = values.detach().cpu().double().numpy()
    try:
        return np.array(values, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _as_column(values: Any, name: str, count: int) -> np.ndarray:
    column = as_array(values, name)
    if column.shape != (count,):
        raise InputError(f"{name} must have shape ({count},), one for each box, not {column.shape}")
    return column


@jit
def _valid_rows(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    valid = np.empty(len(boxes), np.bool_)
    for row in range(len(boxes)):
        x1, y1, x2, y2 = quad(boxes[row])
        magnitude = max(-x1, -y1, x2, y2)
        min_side = max(MIN_SIDE, MIN_RELATIVE_SIDE * magnitude)
        sized = x2 - x1 >= min_side and y2 - y1 >= min_side
        valid[row] = sized and magnitude < MAX_COORDINATE and math.isfinite(scores[row])
    return valid


def are_points(boxes: np.ndarray) -> bool:
    return boxes.shape[1:] == (2,)


def _check_count(rows: np.ndarray, name: str) -> None:
    if len(rows) > MAX_BOXES:
        raise InputError(f"{name} has {len(rows)} rows; the limit is {MAX_BOXES} a frame")


def read_points(points: Any, scores: Any) -> tuple[np.ndarray, np.ndarray]:
    """(n, 2), and their scores, which are 1 unless given."""
    points = as_array(points, "points").reshape(-1, 2)
    _check_count(points, "points")
    count = len(points)
    return points, np.ones(count) if scores is None else _as_column(scores, "scores", count)


def read_detections(boxes: Any, scores: Any, classes: Any, min_score: float) -> Detections:
    boxes = as_array(boxes, "boxes")
    if boxes.shape == (0,):
        boxes = boxes.reshape(0, 4)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise InputError(
            f"boxes must have shape (n, 4), as x1, y1, x2, y2, or (n, 2) for points, "
            f"not {boxes.shape}"
        )
    _check_count(boxes, "boxes")
    scores = _as_column(scores, "scores", len(boxes))
    classes = (
        np.zeros(len(boxes)) if classes is None else _as_column(classes, "classes", len(boxes))
    )
    if not (np.isfinite(classes) & (classes == classes.round())).all():
        raise InputError("classes must be whole numbers")
    valid = _valid_rows(boxes, scores)
    outside = valid & ((scores < 0) | (scores > 1))
    if outside.any():
        raise InputError(f"scores must lie between 0 and 1, but one is {scores[outside][0]:g}")
    order = np.lexsort((classes, *boxes.T, -scores))
    rows = order[(valid & (scores >= min_score))[order]]
    rows = rows[
        survive_suppression(
            boxes[rows], classes[rows], DUPLICATE_IN_CLASS, DUPLICATE_ACROSS_CLASSES
        )
    ]
    invalid = len(valid) - int(np.count_nonzero(valid))
    return Detections(boxes[rows], scores[rows], classes[rows].astype(np.int64), rows, invalid)


def add_features(
    detections: Detections, features: Any, count: int, shape: tuple[int, int, int]
) -> Detections:
    """`count` is the caller's number of boxes, and `shape` the model's shape of one feature."""
    if not shape[0]:
        if features is not None:
            raise InputError("features were given, but this model was trained on boxes alone")
        return detections
    if not count:
        return detections
    wanted = f"this model needs features of shape {(count, *shape)}"
    if features is None:
        raise InputError(f"{wanted}, from the detector or backbone that it was trained with")
    features = as_array(features, "features", np.float32)
    if features.shape != (count, *shape):
        raise InputError(f"{wanted}, not {features.shape}")
    if not np.isfinite(features := features[detections.rows]).all():
        raise InputError("features must be finite")
    return detections._replace(descriptors=features)


def add_embeddings(detections: Detections, embeddings: Any, count: int, length: int) -> Detections:
    """`count` is the caller's number of boxes, and `length` that of earlier embeddings, or 0."""
    if embeddings is None:
        return detections
    vectors = as_array(embeddings, "embeddings")
    if not count and not vectors.size:
        return detections
    if vectors.ndim != 2 or len(vectors) != count or not vectors.shape[1]:
        raise InputError(
            f"embeddings must have shape ({count}, d), a row for each box, not {vectors.shape}"
        )
    if vectors.shape[1] > MAX_EMBEDDING:
        raise InputError(f"embeddings have {vectors.shape[1]} values; the limit is {MAX_EMBEDDING}")
    if length and vectors.shape[1] != length:
        raise InputError(
            f"embeddings have {vectors.shape[1]} values, but earlier ones had {length}"
        )
    if not np.isfinite(vectors := vectors[detections.rows]).all():
        raise InputError("embeddings must be finite; a row of zeros stands for a missing one")
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return detections._replace(
        embeddings=(vectors / np.where(lengths, lengths, 1)).astype(np.float32)
    )


def check_picture_size(width: int, height: int, name: object) -> None:
    if max(width, height) > MAX_FRAME_SIDE or width * height > MAX_PIXELS:
        raise InputError(f"{name} is {width} x {height}; {FRAME_LIMIT}")


def seem_normalised(boxes: np.ndarray, frame_size: tuple[float, float]) -> bool:
    """Whether all lie within about 0 to 1, though the frame is measured in pixels."""
    reach = np.abs(boxes[np.isfinite(boxes)])
    return max(frame_size) >= MIN_SIDE_IN_PIXELS and 0 < reach.max(initial=0) < NORMALISED_REACH


def read_number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r}") from None


def is_picture(frame: Any) -> bool:
    is_bytes = isinstance(frame, np.ndarray) and frame.size > 0 and frame.dtype == np.uint8
    return is_bytes and frame.ndim >= 2 and frame.shape[2:] in ((), (1,), (3,), (4,))


def read_picture(frame: Any) -> np.ndarray:
    """(height, width, 3), in one layout of memory, so that one compiled kernel reads it."""
    if not is_picture(frame):
        raise InputError("frame must be a uint8 array of shape (height, width, 3), in BGR order")
    check_picture_size(frame.shape[1], frame.shape[0], "frame")
    if frame.shape[2:] != (3,):
        frame = cv2.cvtColor(
            frame, cv2.COLOR_BGRA2BGR if frame.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR
        )
    return np.require(frame, requirements=("C", "W"))


def read_camera_motion(values: Any) -> np.ndarray:
    motion = as_array(values, "camera_motion")
    if motion.shape != (2, 3):
        raise InputError(f"camera_motion must have shape (2, 3), not {motion.shape}")
    zoom = motion[0, 0] * motion[1, 1] - motion[0, 1] * motion[1, 0]
    if not (1e-2 < zoom < 1e2 and np.abs(motion).max() < MAX_COORDINATE):
        raise InputError(f"camera_motion is not a motion that a camera makes: {motion.tolist()}")
    return motion


def read_frame_size(values: Any) -> tuple[float, float]:
    size = as_array(values, "frame_size")
    if size.shape != (2,) or not ((size > 0) & (size < MAX_COORDINATE)).all():
        raise InputError(f"frame_size must be a positive (width, height), not {values!r}")
    return float(size[0]), float(size[1])
