"""From a frame to YOLO's input, and from its output to boxes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from gtr_plus.detectors.base import (
    MIN_SCORE,
    Detector,
    DetectorOutput,
    choose_classes,
    finish_detections,
)
from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame, fit_size

PADDING_COLOUR = (114, 114, 114)  # as in YOLO's training
MAX_CORNER_ERROR, MAX_SCORE_ERROR = 2.0, 0.1  # of a fast path: the mean in pixels; the largest
CACHED_SHAPES = 8  # cameras of several sizes take turns, and so do a frame and its tiles
type Layers = Sequence[int] | None


class NoFastPathError(Exception):
    """The model has masks, keypoints or another head, so Ultralytics' own code must run it."""


class Backend(Protocol):
    names: dict[int, str]
    stride: int
    image_size: int  # the long side that it was trained at
    workers: int
    identity: str  # of the weights, and of how they are run

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """(H, W, 3) -> the network's outputs, valid until this thread's next call."""


def probe_image(height: int, width: int) -> np.ndarray:
    """Smooth blotches, the same on every call."""
    coarse = np.random.default_rng(0).integers(0, 256, (12, 12, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def outputs_agree(fast: Any, plain: Any) -> bool:
    """Arrays or tensors of (B, 4 + scores, anchors) each. NaN agrees with nothing."""
    errors = abs(fast - plain)
    boxes_agree = errors[:, :4].mean() <= MAX_CORNER_ERROR
    return bool(boxes_agree and errors[:, 4:].max() <= MAX_SCORE_ERROR)


class Letterbox(NamedTuple):
    """Where a shrunken frame lies in the padded image that the network sees."""

    frame_size: Size
    size: Size
    left: int
    top: int
    padded_size: Size

    @property
    def rows(self) -> slice:
        return slice(self.top, self.top + self.size[1])

    @property
    def columns(self) -> slice:
        return slice(self.left, self.left + self.size[0])

    def to_frame(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - (self.left, self.top) * 2) * (self.frame_size * 2) / (self.size * 2)

    def from_frame(self, boxes: np.ndarray) -> np.ndarray:
        return boxes * (self.size * 2) / (self.frame_size * 2) + (self.left, self.top) * 2


class YoloDetector(Detector):
    def __init__(
        self,
        backend: Backend,
        classes: Sequence[str | int] | None,
        image_size: int | None,
        roi_size: int = 7,
    ) -> None:
        self.backend, self.workers = backend, backend.workers
        self.image_size = image_size or backend.image_size
        self.roi_size, self.identity = roi_size, backend.identity
        self.names = choose_classes(backend.names, classes)
        self.class_numbers = np.array(list(self.names))

    def __call__(self, frame: Frame) -> DetectorOutput:
        box = self.letterbox(frame.size)
        image = np.full((*box.padded_size[::-1], 3), PADDING_COLOUR[0], np.uint8)
        image[box.rows, box.columns] = frame.image(box.size)
        output, *maps = self.backend(image)
        detections = self.finish(*self.candidates(output), box)
        if not maps:
            return detections
        boxes = box.from_frame(detections.boxes)
        return detections._replace(features=pool_maps(maps, boxes, image.shape[1], self.roi_size))

    def candidates(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first arguments of `finish`, from the network's (4 + classes, anchors)."""
        class_scores = output[4 + self.class_numbers]
        scores = class_scores.max(0)
        anchors = np.flatnonzero(scores > MIN_SCORE)
        return output[:4, anchors], scores[anchors], class_scores[:, anchors].argmax(0)

    def letterbox(self, frame_size: Size) -> Letterbox:
        width, height = size = fit_size(frame_size, self.image_size)
        across, down = (-side % self.backend.stride for side in size)
        return Letterbox(frame_size, size, across // 2, down // 2, (width + across, height + down))

    def finish(
        self, corners: np.ndarray, scores: np.ndarray, places: np.ndarray, box: Letterbox
    ) -> DetectorOutput:
        """`corners` is (4, n) in the padded image, and `places` index `class_numbers`."""
        detections = DetectorOutput(box.to_frame(corners.T), scores, self.class_numbers[places])
        return finish_detections(detections, box.frame_size, self.clip_boxes)


def pool_maps(maps: list[np.ndarray], boxes: np.ndarray, width: int, roi_size: int) -> np.ndarray:
    """(n, channels of all the maps, size, size), for boxes in an image of this `width`."""
    import torch
    from torchvision.ops import roi_align  # both come with Ultralytics, and are slow to import

    regions = [torch.from_numpy(boxes).float()]
    pooled = [
        roi_align(torch.from_numpy(m)[None], regions, roi_size, m.shape[2] / width, 2, aligned=True)
        for m in maps
    ]
    return torch.cat(pooled, 1).numpy()
