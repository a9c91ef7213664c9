"""Clips with pixels: from a video, or from a still image by moving a crop over it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from gtr_plus.detectors.yolo.detector import PADDING_COLOUR
from gtr_plus.errors import InputError
from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.io.sources.opening import read_image
from gtr_plus.training.data.clips import Clip, load_clip, warp_clip
from gtr_plus.training.data.records import ImageRecord, Record

STILL_FPS = 10
MIN_INSIDE = 0.2  # of a box's area, for it to stay in a crop


@dataclass(frozen=True)
class FrameSettings:
    frames: int = 8
    max_stride: int = 3
    size: tuple[int, int] = (1280, 1280)  # width and height of the crop
    scales: tuple[float, float] = (0.8, 1.25)  # of the size at which the image just fits the crop
    flip: float = 0.5
    travel: float = 0.15  # how far a crop may move over a still, as a share of its size
    colour: float = 0.0  # largest log gain of a colour channel

    def __post_init__(self) -> None:
        if min(self.frames, self.max_stride, *self.size, *self.scales) <= 0:
            raise InputError("INPUT.FRAMES needs positive frames, stride, size and scales")


class FrameClip(NamedTuple):
    clip: Clip
    images: list[np.ndarray]  # BGR
    has_detections: bool


class FrameClipMapper:
    """One flip, scale and colour serve a whole clip."""

    def __init__(self, settings: FrameSettings, clip_boxes: bool) -> None:
        self.settings, self.clip_boxes = settings, clip_boxes
        self.videos: dict[Record, tuple[Clip, list[Path]]] = {}

    def __call__(self, record: Record, random: np.random.Generator) -> FrameClip:
        settings, still = self.settings, isinstance(record, ImageRecord)
        clip, images = self._still(record) if still else self._stretch(record, random)
        source, canvas = np.array(images[0].shape[1::-1]), np.array(settings.size)
        scale = (canvas / source).min() * np.exp(random.uniform(*np.log(settings.scales)))
        size = np.maximum(source * scale, 1).round().astype(int)
        start = random.random(2) * (canvas - size)
        travel = still * random.uniform(-1, 1, 2) * settings.travel * canvas
        shifts = (start + np.linspace(-0.5, 0.5, len(clip))[:, None] * travel).round()
        moves = np.tile(np.eye(3), (len(clip), 1, 1))
        moves[:, :2, 2] = shifts
        flipped = random.random() < settings.flip
        mirror = np.array([[-1, 0, size[0]], [0, 1, 0], [0, 0, 1]]) if flipped else np.eye(3)
        gains = (*np.exp(random.uniform(-1, 1, 3) * settings.colour), 0)

        def prepare(image: np.ndarray) -> np.ndarray:
            image = cv2.resize(image, size.tolist(), interpolation=cv2.INTER_LINEAR)
            return cv2.multiply(cv2.flip(image, 1) if flipped else image, np.array(gains))

        images = [prepare(images[0])] * len(clip) if still else [prepare(i) for i in images]
        images = [
            cv2.warpAffine(image, move[:2], settings.size, borderValue=PADDING_COLOUR)
            for image, move in zip(images, moves, strict=True)
        ]
        clip = warp_clip(clip, moves @ mirror @ np.diag([*(size / source), 1]))
        clip = replace(
            clip,
            detections=self._crop(clip.detections),
            truth=self._crop(clip.truth),
            size=(float(canvas[0]), float(canvas[1])),
        )
        return FrameClip(clip, images, bool(getattr(record, "detection_file", None)))

    def _still(self, record: Record) -> tuple[Clip, list[np.ndarray]]:
        clip, count = load_clip(record), self.settings.frames
        truth = clip.truth[np.tile(np.arange(len(clip.truth)), count)]
        truth = replace(truth, frames=np.repeat(np.arange(count), len(clip.truth)))
        times, cameras = np.arange(count) / STILL_FPS, None
        return Clip(clip.detections, truth, times, cameras, None), [
            read_image(record.image_files()[0])
        ]

    def _stretch(
        self, record: Record, random: np.random.Generator
    ) -> tuple[Clip, list[np.ndarray]]:
        if record not in self.videos:
            self.videos[record] = load_clip(record), record.image_files()
        video, files = self.videos[record]
        count = min(self.settings.frames, len(video))
        span = min(count * int(random.integers(1, self.settings.max_stride + 1)), len(video))
        frames = np.sort(random.choice(span, count, replace=False))
        frames += random.integers(len(video) - span + 1)
        return video.take(frames), [read_image(files[frame]) for frame in frames]

    def _crop(self, rows: BoxRows) -> BoxRows:
        inside = rows.boxes.clip(0, np.tile(self.settings.size, 2))
        area, full_area = ((b[:, 2:] - b[:, :2]).prod(1) for b in (inside, rows.boxes))
        return (replace(rows, boxes=inside) if self.clip_boxes else rows)[
            area > MIN_INSIDE * full_area
        ]
