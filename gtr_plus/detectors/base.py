"""The interface of a detector, and what all of them share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame
from gtr_plus.tracking.spatial_index import survive_suppression

DEFAULT_IMAGE_SIZE = 640
MIN_SCORE = 0.05
SUPPRESSION_IOU = 0.7
MAX_DETECTIONS = 1000
PRECISIONS = "auto", "fp32", "fp16", "int8"
HALF_FAILED = "half precision gives wrong boxes on this GPU, so the detector runs in float32"


class UnknownClassError(InputError):
    """The detector lacks a class that was asked for."""


class DetectorOutput(NamedTuple):
    """One frame's detections. Include the weak ones, down to a score of about 0.05."""

    boxes: np.ndarray
    """(n, 4): x1, y1, x2, y2 in the frame's pixels."""
    scores: np.ndarray
    """(n,), from 0 to 1."""
    classes: np.ndarray
    """(n,) integers."""
    features: np.ndarray | None = None
    """(n, channels, size, size), for a model that was trained on RoI features."""
    embeddings: np.ndarray | None = None
    """(n, d), from any re-identification model."""
    masks: np.ndarray | None = None
    """(n,) objects, each a `Mask`."""
    keypoints: np.ndarray | None = None
    """(n, k, 3): x, y and score."""
    oriented_boxes: np.ndarray | None = None
    """(n, 4, 2): the corners of rotated boxes, around which `boxes` are the upright ones."""

    def select(self, rows: np.ndarray) -> "DetectorOutput":
        return DetectorOutput._make(None if column is None else column[rows] for column in self)

    def shapes(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Those of the masks, keypoints and oriented boxes that it has. Row -1 is a blank."""
        picked = {}
        for name in SHAPES:
            if (column := getattr(self, name)) is not None:
                blank = np.full((1, *column.shape[1:]), None if name == "masks" else np.nan)
                picked[name] = np.concatenate([column, blank])[rows]
        return picked


SHAPES = DetectorOutput._fields[DetectorOutput._fields.index("masks") :]


class Detector(ABC):
    """Subclass this to track with a detector of your own."""

    names: Mapping[int, str] = {}
    """Of the classes that it reports, by number."""
    workers = 1
    """The number of threads that may call it at once."""
    batch_size = 1
    """The most frames that the pipeline gives `detect_batch`."""
    identity = ""
    """Of a detector that is loaded by name: it differs wherever the weights do."""
    needs_pictures = True
    default_conf: float | None = None
    """The `conf` that suits its scores, where that is not the tracker's default."""
    clip_boxes = True
    """Whether its boxes are clipped to the frame."""
    camera_motions: Mapping[int, np.ndarray] = {}
    """The 2x3 motion from the previous frame, by frame number, where it was recorded."""

    @abstractmethod
    def __call__(self, frame: Frame) -> DetectorOutput:
        """Detect in one frame. `frame.image()` gives its pixels, as (height, width, 3) BGR."""

    def detect_batch(self, frames: Sequence[Frame]) -> list[DetectorOutput]:
        """One output for each frame. Override it, and set `batch_size`, where that is faster."""
        return [self(frame) for frame in frames]

    def warm_up(self, size: Size) -> None:
        """Do what the first frame of this size would otherwise wait for."""
        self(Frame.still(np.zeros((size[1], size[0], 3), np.uint8)))


class DetectorWrapper(Detector):
    """Changes how another detector is called, and is otherwise like it."""

    def __init__(self, detector: Detector) -> None:
        self.detector, self.names, self.identity = detector, detector.names, detector.identity
        self.workers, self.batch_size = detector.workers, detector.batch_size
        self.needs_pictures, self.camera_motions = detector.needs_pictures, detector.camera_motions
        self.clip_boxes = detector.clip_boxes
        self.default_conf = detector.default_conf

    def __call__(self, frame: Frame) -> DetectorOutput:
        return self.detect_batch([frame])[0]

    @abstractmethod
    def detect_batch(self, frames: Sequence[Frame]) -> list[DetectorOutput]: ...


def choose_classes(names: Mapping[int, str], wanted: Sequence[str | int] | None) -> dict[int, str]:
    """The classes asked for, by name or number."""

    def plain(text: object) -> str:
        return re.sub(r"[\s_]+", " ", str(text).strip().casefold())

    if not wanted:
        return dict(names)
    chosen: dict[int, str] = {}
    for request in wanted:
        matches = {i: name for i, name in names.items() if plain(name) == plain(request)}
        matches = matches or {i: name for i, name in names.items() if str(i) == plain(request)}
        if not matches:
            known = ", ".join(list(names.values())[:100])
            raise UnknownClassError(f"unknown class {request!r}; this detector knows: {known}")
        chosen |= matches
    return chosen


def concatenate_outputs(outputs: Sequence[DetectorOutput]) -> DetectorOutput:
    """Return the rows of all `outputs` in one. Those with no rows may lack the optional columns."""
    columns = zip(*[output for output in outputs if len(output.boxes)] or outputs[:1], strict=True)
    return DetectorOutput._make(None if c[0] is None else np.concatenate(c) for c in columns)


def finish_detections(
    output: DetectorOutput, size: Size, clip_boxes: bool = True
) -> DetectorOutput:
    """Suppress duplicates across classes, since one object gets one track.

    Args:
        output: a detector's candidates.
        size: (width, height) of the frame. Boxes entirely outside it are dropped.
        clip_boxes: whether to clip the boxes to the frame. The same rows are kept either way.

    Returns:
        The remaining rows, in descending order of score.
    """
    boxes = output.boxes.clip(0, np.tile(size, 2))
    usable = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(1) & (output.scores > MIN_SCORE))
    rows = usable[np.argsort(-output.scores[usable], kind="stable")]
    ordered, one_class = np.ascontiguousarray(boxes[rows], float), np.zeros(len(rows))
    rows = rows[survive_suppression(ordered, one_class, SUPPRESSION_IOU, SUPPRESSION_IOU)]
    rows = rows[:MAX_DETECTIONS]
    return (output._replace(boxes=boxes) if clip_boxes else output).select(rows)
