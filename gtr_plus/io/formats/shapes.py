"""Reads the masks, keypoints and oriented boxes of saved detections."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.formats.headings import fold_heading
from gtr_plus.io.formats.records import SHAPE_FIELDS, Record
from gtr_plus.io.formats.tables import Table
from gtr_plus.tracking.inputs import as_array
from gtr_plus.tracking.masks import Mask

MAX_VISIBILITY = 2  # COCO's flag; a score is at most 1


def read_shapes(
    table: Table, records: Sequence[Record], boxes: np.ndarray, frame_size: Size
) -> dict[str, np.ndarray]:
    """Read the records' shapes.

    Args:
        table: of the same rows, for messages.
        records: one for each row, or none.
        boxes: (n, 4) corners of the same rows.
        frame_size: (width, height) of the source.

    Returns:
        Those of `DetectorOutput`'s `masks`, `keypoints` and `oriented_boxes` that any record has.
    """
    keys = dict.fromkeys(key for record in records for key in record)
    values: dict[str, dict[int, Any]] = {}  # by field, then by row
    for key in keys:
        if name := SHAPE_FIELDS.get(fold_heading(key)):
            present = {row: record[key] for row, record in enumerate(records) if record.get(key)}
            values[name] = present | values.get(name, {})
    shapes = {}
    for name, by_row in values.items():
        if not by_row:
            continue
        parsed: dict[int, Any] = {}
        for row, value in by_row.items():
            try:
                is_mask = name == "masks"
                parsed[row] = _parse_mask(value, frame_size) if is_mask else as_array(value, name)
            except InputError as error:
                raise table.make_row_error(row, str(error)) from None
        if name == "masks":
            shapes[name] = np.array([parsed.get(row) for row in range(len(records))], object)
        else:
            shapes[name] = _stack_points(table, name, parsed, boxes)
    return shapes


def _stack_points(
    table: Table, name: str, arrays: dict[int, np.ndarray], boxes: np.ndarray
) -> np.ndarray:
    """Stack the keypoints or corners of some rows, with NaN for the other rows."""
    rows = list(arrays)
    shape = arrays[rows[0]].shape
    for row, array in arrays.items():
        if array.shape != shape:
            raise table.make_row_error(row, f"{name} has shape {array.shape}; expected {shape}")
    points = np.array(list(arrays.values()))
    is_keypoints = name == "keypoints"
    arranged = _convert_keypoints(points, boxes[rows]) if is_keypoints else _convert_corners(points)
    if arranged is None:
        expected = "x, y or x, y, score each" if is_keypoints else "4 corners"
        raise table.make_row_error(rows[0], f"{name} has shape {shape}; expected {expected}")
    stacked = np.full((len(boxes), *arranged.shape[1:]), np.nan)
    stacked[rows] = arranged
    return stacked


def _parse_mask(value: Any, frame_size: Size) -> Mask:
    if isinstance(value, list):
        return Mask.from_polygons(value, frame_size)
    expected_size = [frame_size[1], frame_size[0]]
    size = value.get("size", expected_size) if isinstance(value, dict) else expected_size
    if as_array(size, "the mask's size").tolist() != expected_size:
        raise InputError(f"a mask does not fit: its size is {size}, not {expected_size}")
    return Mask.from_rle(value)


def _convert_corners(points: np.ndarray) -> np.ndarray | None:
    return points.reshape(-1, 4, 2) if points.shape[1:] in ((8,), (4, 2)) else None


def _convert_keypoints(points: np.ndarray, boxes: np.ndarray) -> np.ndarray | None:
    """Return (n, k, 3) from pairs or triples, nested or flat. A pair gets the score 1."""
    if points.ndim == 2:
        candidates = [
            points.reshape(len(points), -1, width)
            for width in (3, 2)
            if not points.shape[1] % width
        ]
        if not candidates:
            return None
        points = candidates[0]
        # 42 values are 14 triples or 21 pairs. Third values that are scores lie far from the box.
        if len(candidates) == 2 and (points[..., 2] > MAX_VISIBILITY).any():
            as_triples, as_pairs = (_measure_spread(each, boxes) for each in candidates)
            points = candidates[0] if as_triples < as_pairs / 2 else candidates[1]
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        return None
    return points if points.shape[2] == 3 else np.dstack([points, np.ones(points.shape[:2])])


def _measure_spread(points: np.ndarray, boxes: np.ndarray) -> float:
    """Return the mean distance of (n, k, 2 or 3) points from the centres of their boxes."""
    centres = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
    return float(np.nan_to_num(np.linalg.norm(points[..., :2] - centres, axis=2)).mean())
