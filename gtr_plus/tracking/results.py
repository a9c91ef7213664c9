"""A frame's tracks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from gtr_plus.errors import InputError

if TYPE_CHECKING:
    from gtr_plus.tracking.interop import Library

NO_IDS = np.zeros(0, np.int64)
Columns = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def centres(boxes: np.ndarray) -> np.ndarray:
    """(n, 4) boxes -> (n, 2)."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


@dataclass(frozen=True, eq=False)
class Tracks:
    """The tracks of one frame, a row each."""

    ids: np.ndarray
    """(n,), from 1."""
    boxes: np.ndarray
    """(n, 4): x1, y1, x2, y2 in pixels. They are refined by the model, and not clipped."""
    scores: np.ndarray
    """(n,): the model's confidence in each box, from 0 to 1."""
    classes: np.ndarray
    """(n,): the class with the highest summed score over each track."""
    detection_index: np.ndarray
    """(n,): each box's row of the input, or -1 where there was no detection."""
    detection_scores: np.ndarray
    """(n,): the detector's own score, or NaN where there was no detection."""
    started: np.ndarray = field(default_factory=NO_IDS.copy, kw_only=True)
    """The ids that are reported for the first time."""
    ended: np.ndarray = field(default_factory=NO_IDS.copy, kw_only=True)
    """The ids that no later frame will report. A lost track ends seconds after its last box."""
    _origin: Any = field(default=None, repr=False, kw_only=True)  # an `interop.Origin`, or None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def centres(self) -> np.ndarray:
        """(n, 2): x and y. Where points were tracked, the boxes have no size."""
        return centres(self.boxes)

    def columns(self) -> Columns:
        """The arrays, in the order of the fields."""
        detection = self.detection_index, self.detection_scores
        return self.ids, self.boxes, self.scores, self.classes, *detection

    def select(self, rows: np.ndarray) -> "Tracks":
        """The rows that an array of indices or a mask picks."""
        columns = (column[rows] for column in self.columns())
        return Tracks(*columns, started=self.started, ended=self.ended, _origin=self._origin)

    def apply_to[Given](self, detections: Given) -> Given:
        """The tracked rows of the object that `update` was given, with ids and all their fields.

        A track with no detection in this frame has no such row, and is left out.

        Args:
            detections: supervision's `Detections`, Ultralytics' `Results` or Detectron2's
                `Instances`. It must be the one that was tracked.

        Returns:
            A new object of that kind, with the detector's own boxes.
        """
        seen = self.select(self.detection_index >= 0)
        return self._library(detections).pick(detections, seen.detection_index.tolist(), seen.ids)

    def boxes_like[Given](self, detections: Given) -> Given:
        """Every track's id, box, score and class, as the kind of object that `update` was given.

        Args:
            detections: as for `apply_to`.

        Returns:
            A new object of that kind, with the tracker's boxes and no masks or other fields.
        """
        columns = (column.copy() for column in self.columns()[:4])
        return self._library(detections).build(detections, *columns)

    def _library(self, detections: object) -> "Library":
        if self._origin is None:
            raise InputError("only tracks made from Detections, Results or Instances convert back")
        return self._origin.library_for(detections)


@dataclass(frozen=True, eq=False)
class TimedTracks(Tracks):
    """With all that a file of results says about them."""

    frame_number: int
    """From 1."""
    timestamp: float
    """In seconds."""
    names: Mapping[int, str] = field(repr=False)
    """Of the classes, by number."""
    frame_size: tuple[int, int]
    """(width, height) of the image that the boxes lie in."""
    masks: np.ndarray | None = field(default=None, repr=False, kw_only=True)
    """(n,): each a `Mask`, or None where there was no detection. None if the detector has none."""
    keypoints: np.ndarray | None = field(default=None, repr=False, kw_only=True)
    """(n, k, 3): x, y and score, or NaN where there was no detection."""
    oriented_boxes: np.ndarray | None = field(default=None, repr=False, kw_only=True)
    """(n, 4, 2): the corners, or NaN where there was no detection."""

    def class_name(self, number: int) -> str:
        """The number itself, where the detector has no name for it."""
        return str(self.names.get(number, number))
