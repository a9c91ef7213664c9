"""An object's mask, kept as COCO's run lengths."""

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
import pycocotools.mask

from gtr_plus.errors import InputError
from gtr_plus.tracking.inputs import as_array, check_picture_size

# COCO packs each run length into characters from "0" on, with 5 bits of the value in each.
PACKED_OFFSET = 48
VALUE_BITS = 5
SIGN_FLAG = 0x10
CONTINUATION_FLAG = 0x20
MAX_CHARACTERS_PER_RUN = 7

type Region = tuple[int, int, int, int]  # x1, y1, x2, y2 in the frame's pixels


@dataclass(frozen=True, eq=False)
class Mask:
    """Which pixels of a frame an object covers.

    Only the part around the object is stored, at the detector's resolution, since most masks
    belong to weak detections and are never asked for.
    """

    frame_size: tuple[int, int]
    """(width, height)"""
    region: Region
    """x1, y1, x2, y2: the part of the frame that holds all of it."""
    _part: Any  # run lengths

    @classmethod
    def of(cls, pixels: np.ndarray, frame_size: tuple[int, int]) -> Self:
        """From (height, width) booleans that cover the whole frame, at any scale."""
        pixels = np.ascontiguousarray(pixels, np.uint8)
        x, y, width, height = cv2.boundingRect(pixels)
        width, height = max(width, 1), max(height, 1)
        part = pycocotools.mask.encode(np.asfortranarray(pixels[y : y + height, x : x + width]))
        scale = np.tile(np.divide(frame_size, pixels.shape[::-1]), 2)
        x1, y1, x2, y2 = (scale * (x, y, x + width, y + height)).tolist()
        return cls(
            frame_size, (int(x1), int(y1), int(np.ceil(x2 - 1e-6)), int(np.ceil(y2 - 1e-6))), part
        )

    @classmethod
    def from_rle(cls, runs: Any) -> Self:
        """Build a mask from COCO's run lengths of the whole frame.

        Args:
            runs: a dict with `size`, as [height, width], and `counts`, packed or as a list.

        Raises:
            InputError: if `counts` is malformed, or does not add up to `size`.
        """
        height, width, counts = _validate_rle(runs)
        edges = counts.cumsum()
        is_filled = counts[1::2] > 0
        first_pixels = edges[:-1:2][is_filled]
        last_pixels = edges[1::2][is_filled] - 1
        if not len(first_pixels):
            return cls.of(np.zeros((1, 1), bool), (1, 1)).placed((0, 0), (width, height))
        # Crop in run-length space, since decoding the whole frame takes milliseconds.
        columns, rows = np.divmod(np.column_stack([first_pixels, last_pixels]), height)
        wraps_column = (columns[:, 0] != columns[:, 1]).any()
        x1 = int(columns.min())
        x2 = int(columns.max()) + 1
        y1 = 0 if wraps_column else int(rows.min())
        y2 = height if wraps_column else int(rows.max()) + 1
        cropped_edges = (columns - x1) * (y2 - y1) + rows - y1 + (0, 1)
        part = _encode_edges(cropped_edges.ravel(), y2 - y1, x2 - x1)
        return cls((width, height), (x1, y1, x2, y2), part)

    @classmethod
    def from_polygons(cls, polygons: Any, frame_size: tuple[int, int]) -> Self:
        """Build a mask from COCO's polygons.

        Args:
            polygons: a list of polygons, each x1, y1, x2, y2, x3, y3 and so on, in pixels.
            frame_size: (width, height).

        Raises:
            InputError: if a polygon is malformed, or a vertex is far outside the frame.
        """
        width, height = frame_size
        parts = pycocotools.mask.frPyObjects(
            _validate_polygons(polygons, frame_size), height, width
        )
        return cls.from_rle(pycocotools.mask.merge(parts))

    def crop(self) -> np.ndarray:
        """Booleans of `region`."""
        x1, y1, x2, y2 = self.region
        part = np.ascontiguousarray(255 * pycocotools.mask.decode(self._part))
        return cv2.resize(part, (x2 - x1, y2 - y1)) > 127

    def to_array(self) -> np.ndarray:
        """(height, width) booleans of the whole frame."""
        x1, y1, x2, y2 = self.region
        pixels = np.zeros(self.frame_size[::-1], bool)
        pixels[y1:y2, x1:x2] = self.crop()
        return pixels

    def to_rle(self) -> dict[str, Any]:
        """COCO's `size` and `counts`, for JSON and for `pycocotools.mask`."""
        (width, height), (x1, y1, x2, y2) = self.frame_size, self.region
        columns = np.zeros((x2 - x1, height), bool)  # a whole frame would take far longer
        columns[:, y1:y2] = self.crop().T
        edges = x1 * height + np.flatnonzero(np.diff(columns.ravel(), prepend=False, append=False))
        counts = _encode_edges(edges, height, width)["counts"]
        return {"size": [height, width], "counts": counts.decode()}

    def placed(self, corner: tuple[int, int], frame_size: tuple[int, int]) -> Self:
        """In a larger frame, in which this one's top left is at `corner`."""
        (x, y), (x1, y1, x2, y2) = corner, self.region
        return type(self)(frame_size, (x1 + x, y1 + y, x2 + x, y2 + y), self._part)


def _encode_edges(edges: np.ndarray, height: int, width: int) -> Any:
    """Pack the column-major pixel indices at which a mask's value changes as COCO's RLE."""
    counts = np.diff(edges, prepend=0, append=width * height).tolist()
    runs: Any = {"size": [height, width], "counts": counts if counts[-1] else counts[:-1]}
    return pycocotools.mask.frPyObjects(runs, height, width)


def _validate_rle(runs: Any) -> tuple[int, int, np.ndarray]:
    """Return the height, the width and the run lengths. pycocotools checks no bounds."""
    if not isinstance(runs, dict) or not {"size", "counts"} <= runs.keys():
        raise InputError("a run-length mask must have the keys size and counts")
    size = as_array(runs["size"], "the mask's size")
    if size.shape != (2,) or not _are_counts(size) or not size.all():
        raise InputError(f"the mask's size must be [height, width], not {runs['size']!r}")
    height, width = map(int, size)
    check_picture_size(width, height, "the mask")
    if isinstance(runs["counts"], str | bytes):
        counts = _unpack_counts(runs["counts"])
    else:
        counts = as_array(runs["counts"], "the mask's counts")
    if counts.ndim != 1 or not _are_counts(counts):
        raise InputError("the mask's counts must be non-negative integers")
    if (pixel_count := counts.sum(dtype=float)) != height * width:
        raise InputError(
            f"the mask's counts add up to {pixel_count:.0f} pixels; expected {height * width}"
        )
    return height, width, counts.astype(np.int64)


def _are_counts(values: np.ndarray) -> bool:
    return bool((np.isfinite(values) & (values >= 0) & (values == values.round())).all())


def _unpack_counts(text: str | bytes) -> np.ndarray:
    """Decode COCO's packed run lengths, which pycocotools does not expose."""
    data = text.encode(errors="replace") if isinstance(text, str) else text
    codes = np.frombuffer(data, np.uint8).astype(np.int64) - PACKED_OFFSET
    ends = np.flatnonzero(codes & CONTINUATION_FLAG == 0)
    lengths = np.diff(ends, prepend=-1)
    if (
        not len(ends)
        or ends[-1] != len(codes) - 1
        or ((codes < 0) | (codes >= 2 * CONTINUATION_FLAG)).any()
        or lengths.max() > MAX_CHARACTERS_PER_RUN
    ):
        raise InputError("the mask's counts are not COCO's packed run lengths")
    starts = ends - lengths + 1
    shifts = VALUE_BITS * (np.arange(len(codes)) - starts.repeat(lengths))
    counts = np.add.reduceat((codes % CONTINUATION_FLAG) << shifts, starts)
    counts -= (codes[ends] & SIGN_FLAG > 0) * (1 << VALUE_BITS * lengths)
    # From the fourth on, each value is the difference from the run two before it.
    counts[1::2] = counts[1::2].cumsum()
    counts[2::2] = counts[2::2].cumsum()
    return counts


def _validate_polygons(polygons: Any, frame_size: tuple[int, int]) -> Any:
    """Return the polygons that have at least 3 vertices. pycocotools checks no bounds."""
    valid_polygons = []
    for polygon in polygons:
        values = as_array(polygon, "a mask polygon")
        if values.size % 2 or not (values.ndim == 1 or values.shape[1:] == (2,)):
            raise InputError("a polygon mask must be a list of lists x1, y1, x2, y2, x3, y3, ...")
        vertices = values.reshape(-1, 2)
        is_valid = (np.abs(vertices / frame_size - 0.5) <= 1.5).all(1)  # False for NaN
        if not is_valid.all():
            x, y = vertices[~is_valid][0]
            raise InputError(
                f"the mask polygon's vertex {x:g},{y:g} is not in or near the frame of "
                f"{frame_size[0]} x {frame_size[1]}"
            )
        if len(vertices) >= 3:
            valid_polygons.append(vertices.ravel().tolist())
    if not valid_polygons:
        raise InputError("a polygon mask needs a polygon with at least 3 vertices")
    return valid_polygons
