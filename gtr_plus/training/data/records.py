"""What a data set lists: sequences in folders, videos as lists of images, and still images."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from detectron2.structures import BoxMode

from gtr_plus.detectors.files import FileDetector
from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.formats import mot
from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.io.sources.opening import Source, list_images, open_image_files, open_source
from gtr_plus.utils.atomic import cache_entry
from gtr_plus.utils.cache import cache_folder
from gtr_plus.utils.hashing import content_fingerprint, file_stamps, fingerprint

Json = dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Record(ABC):
    """Frames count from 1, wherever in its footage a record starts."""

    name: str
    length: int  # frames
    class_map: tuple[int, ...] | None = None  # to the classes of the first training set, or -1

    @abstractmethod
    def image_files(self) -> list[Path]:
        """One for each frame."""

    @abstractmethod
    def times(self) -> list[float]:
        """Of each frame, in seconds."""

    @abstractmethod
    def training_truth(self) -> BoxRows:
        """Classes count from 0. What is neither a target nor a false alarm has a score of 0."""

    def source(self) -> Source:
        return open_image_files(self.image_files(), self.times())

    def detections(self) -> FileDetector | None:
        return None

    def label_files(self) -> list[Path]:
        """Those of its labels and detections that it does not hold itself."""
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class SequenceRecord(Record):
    """A stretch of a MOTChallenge sequence folder."""

    folder: Path
    first_frame: int = 1
    detection_file: Path | None = None
    truth_file: Path | None = None  # None in a test split
    size: Size | None = None  # that its boxes refer to, if its frames are scaled down
    warm_up: int = 0  # frames at its start that are tracked, but not scored
    submit_as: tuple[str, ...] = ()  # its files in a server's zip; by default, NAME.txt

    @cached_property
    def info(self) -> mot.SequenceInfo:
        return mot.read_sequence_info(self.folder)

    @property
    def span(self) -> tuple[int, int]:
        return self.first_frame, self.first_frame + self.length - 1

    def image_files(self) -> list[Path]:
        if (frames := mot.sequence_frames(self.folder, self.info)) is None:
            images = self.folder / self.info.image_folder
            raise InputError(f"expected frames in {images} or {self.folder / 'video.mp4'}")
        files = list_images(frames if frames.is_dir() else _unpack_video(frames))
        if len(files) != self.info.length:
            raise InputError(
                f"{self.folder} has {len(files)} frames, but seqLength is {self.info.length}"
            )
        return files[self.first_frame - 1 : self.span[1]]

    def times(self) -> list[float]:
        return [index / self.info.fps for index in range(self.length)]

    def source(self) -> Source:
        whole = self.length == self.info.length and not self.size
        if whole or mot.sequence_frames(self.folder, self.info) is None:
            return replace(open_source(self.folder), length=self.length)
        source = super().source()
        return replace(source, size=self.size or source.size)

    def detections(self) -> FileDetector | None:
        if self.detection_file is None:
            return None
        rows, names = mot.read_detection_file(self.detection_file, self.info.length)
        recorded = mot.read_camera(self.folder, self.info.length)
        motions = {frame - self.first_frame + 1: motion for frame, motion in recorded.items()}
        return FileDetector(rows.between(*self.span), motions, names)

    def truth(self) -> BoxRows:
        """To score against: with the file's classes, and its distractors."""
        if self.truth_file is None:
            raise InputError(f"expected ground truth in {self.folder / 'gt' / 'gt.txt'}")
        return mot.read_ground_truth(self.truth_file, self.info.length).between(*self.span)

    def training_truth(self) -> BoxRows:
        truth = self.truth()
        truth = truth[truth.targets | truth.distractors]
        return replace(truth, classes=np.zeros(len(truth), np.int64))

    def label_files(self) -> list[Path]:
        return [path for path in (self.detection_file, self.truth_file) if path]


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageListRecord(Record):
    """A video of which only some frames are given, as in TAO."""

    video_id: int
    image_ids: list[int]
    files: list[Path]
    seconds: list[float]
    annotations: list[Json]  # Detectron2's, with "frame" and "track_id"

    def image_files(self) -> list[Path]:
        return self.files

    def times(self) -> list[float]:
        return self.seconds

    def training_truth(self) -> BoxRows:
        return _annotation_rows(self.annotations)


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageRecord(Record):
    """A still image."""

    entry: Json  # Detectron2's record, which its evaluators read

    @classmethod
    def of(cls, entry: Json) -> Self:
        return cls(name=entry["file_name"], length=1, entry=entry)

    def image_files(self) -> list[Path]:
        return [Path(self.name)]

    def times(self) -> list[float]:
        return [0.0]

    def training_truth(self) -> BoxRows:
        return _annotation_rows(self.entry["annotations"])


def records_fingerprint(records: Sequence[Record]) -> str:
    """With their labels and detections. Reading every frame would take too long."""
    files = (path for record in records for path in record.label_files())
    return fingerprint(content_fingerprint(files), *records)


def _annotation_rows(objects: list[Json]) -> BoxRows:
    boxes = [BoxMode.convert(o["bbox"], o["bbox_mode"], BoxMode.XYXY_ABS) for o in objects]
    return BoxRows(
        frames=np.array([o.get("frame", 1) for o in objects], np.int64),
        ids=np.array([o.get("track_id", row) for row, o in enumerate(objects)], np.int64),
        boxes=np.array(boxes, float).reshape(-1, 4),
        scores=np.array([not o.get("iscrowd") for o in objects], float),
        classes=np.array([o["category_id"] for o in objects], np.int64),
        visibility=np.ones(len(objects)),
    ).sorted()


def _unpack_video(video: Path) -> Path:
    """Training jumps about, which a compressed video is slow at, so its frames are cached."""
    folder = cache_folder() / f"frames-{fingerprint(video.resolve(), file_stamps([video]))}"
    if not folder.exists():
        with cache_entry(folder) as draft:
            draft.mkdir()
            for frame in open_source(video).frames():
                cv2.imencode(".jpg", frame.image())[1].tofile(draft / f"{frame.number}.jpg")
    return folder
