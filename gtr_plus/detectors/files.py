"""Detections from a file, in place of a detector."""

import math
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Self

import numpy as np

from gtr_plus.detectors.base import Detector, DetectorOutput
from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.formats import mot
from gtr_plus.io.formats.detections import Footage, read_saved_detections
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import Source
from gtr_plus.tracking.inputs import seem_normalised
from gtr_plus.utils.hashing import fingerprint


class FileDetector(Detector):
    """One source's detections, read from a file."""

    needs_pictures = False

    def __init__(
        self,
        rows: mot.BoxRows,
        camera_motions: Mapping[int, np.ndarray],
        names: Mapping[int, str] | None = None,
        shapes: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.rows, self.camera_motions, self.names = rows, camera_motions, names or {}
        motions = list(camera_motions), np.array(list(camera_motions.values()))
        self.identity = fingerprint(*vars(rows).values(), self.names, *motions)
        are_points = len(rows) and np.array_equal(
            rows.boxes[:, :2], rows.boxes[:, 2:], equal_nan=True
        )
        boxes = rows.boxes[:, :2] if are_points else rows.boxes
        self._all = DetectorOutput(boxes, rows.scores, rows.classes, **shapes or {})

    @classmethod
    def open(
        cls,
        source: Source,
        name_or_file: str | os.PathLike[str],
        columns: Mapping[str, str] | None = None,
        stride: int = 1,
    ) -> Self:
        """Read a source's detections, and its sequence's camera.txt.

        Args:
            source: that they are of.
            name_or_file: NAME for a sequence's det/NAME.txt, or the path of any saved detections.
            columns: the file's headings by field, as `parse_columns` returns them.
            stride: of the run, which labels that were saved with `vid_stride` must match.
        """
        folder, name = source.path, str(name_or_file).removesuffix(".txt")
        tried = [*([mot.detection_file(folder, name)] if folder else []), Path(name_or_file)]
        if not (path := next(filter(Path.exists, tried), None)):
            raise InputError(f"no detections: there is no file {' or '.join(map(str, tried))}")
        video = Footage(source.size, source.length, source.files)
        rows, names, shapes, saved_stride = read_saved_detections(path, video, columns, stride)
        if saved_stride > 1 and source.span[0]:
            with closing(source.frames()) as frames:
                first_number = next(frames).number
            if offset := (first_number - 1) % saved_stride:
                start = math.floor(1000 * (first_number - 1 - offset) / source.fps) / 1000
                raise InputError(
                    f"{path} has labels for frames 1, {1 + saved_stride} and so on, but not for "
                    f"frame {first_number}; start at one that has, as with --start {start:g}"
                )
        if seem_normalised(rows.boxes, source.size):
            raise InputError(f"{path}: the boxes seem normalised to 0..1; give them in pixels")
        detector = cls(
            rows, mot.read_camera(folder, source.length) if folder else {}, names, shapes
        )
        if shapes:
            detector.identity = fingerprint(detector.identity, path.read_bytes())
        return detector

    def __call__(self, frame: Frame) -> DetectorOutput:
        return self._all.select(
            np.arange(*self.rows.frames.searchsorted((frame.number, frame.number + 1)))
        )

    def warm_up(self, size: Size) -> None:
        pass
