"""Detections as detectors save them. Each form becomes a table, and is checked as a CSV is."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.formats import mot
from gtr_plus.io.formats.records import (
    Record,
    build_table,
    parse_json,
    read_records,
    reject_columns,
)
from gtr_plus.io.formats.shapes import read_shapes
from gtr_plus.io.formats.tables import Table, read_text
from gtr_plus.io.formats.ultralytics_labels import (
    find_label_files,
    infer_saved_stride,
    read_label_table,
)

COCO_KEYS = "score", "category_id", "category_name", "segmentation", "keypoints"


class Footage(NamedTuple):
    """What a file's frames and coordinates refer to."""

    size: Size
    length: int | None
    files: Sequence[Path]  # the video, or the images

    def get_image_numbers(self) -> dict[str, int]:
        """Return the frame of each image, by its name with no suffix."""
        images = [file for file in self.files if file.suffix.lower() in mot.IMAGE_SUFFIXES]
        return {file.stem: number for number, file in enumerate(images, 1)}

    def count_frames(self) -> int | None:
        """Return the length. That of a video which does not state it is counted, not decoded."""
        if self.length or not self.files:
            return self.length
        try:
            with av.open(str(self.files[0].absolute())) as container:
                return sum(packet.size > 0 for packet in container.demux(video=0))
        except av.FFmpegError:  # damage is reported where the video is read
            return None


class SavedDetections(NamedTuple):
    rows: mot.BoxRows
    names: dict[int, str]
    shapes: dict[str, np.ndarray]  # masks and the like, in the order of the rows
    saved_stride: int  # frames from one detected frame to the next


def read_saved_detections(
    path: Path, video: Footage, columns: Mapping[str, str] | None = None, stride: int = 1
) -> SavedDetections:
    """Read a directory of labels, or a file of the kind that its suffix tells.

    Args:
        path: of either.
        video: the source that the detections are of.
        columns: the user's headings, by field.
        stride: of the run, which labels that were saved with `vid_stride` must match.
    """
    records: list[Record] = []
    saved_stride = 1
    if path.is_dir():
        reject_columns(path, columns)
        table, saved_stride = _read_label_directory(path, video, stride)
    elif path.suffix.lower() == ".json":
        reject_columns(path, columns)
        records = _read_coco_records(path, video)
        table = build_table(path, records, "detection", range(1, len(records) + 1))
    else:
        table, records = read_records(path, columns)
    rows, names = mot.read_detection_table(table, video.length, video.size)
    shapes = read_shapes(table, records, rows.boxes, video.size)
    order = rows.frames.argsort(kind="stable")
    sorted_shapes = {name: values[order] for name, values in shapes.items()}
    return SavedDetections(rows[order], names, sorted_shapes, saved_stride)


def _read_label_directory(directory: Path, video: Footage, stride: int) -> tuple[Table, int]:
    video_name = video.files[0].stem if video.files else None
    files, is_of_video = find_label_files(directory, video.get_image_numbers(), video_name)
    table = read_label_table(directory, files, video.size)
    frame_count = video.count_frames() if is_of_video else None
    saved_stride = infer_saved_stride(files, frame_count, stride) if frame_count else 1
    for row in table.rows:
        row[0] = str((int(row[0]) - 1) * saved_stride + 1)
    return table, saved_stride


def _read_coco_records(path: Path, video: Footage) -> list[Record]:
    results = parse_json(read_text(path), path)
    try:
        if not isinstance(results, list) or any(
            not isinstance(result["bbox"], list) for result in results
        ):
            raise TypeError
        boxes = [dict(zip("xywh", result["bbox"], strict=True)) for result in results]
        image_ids = [str(result["image_id"]) for result in results]
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is not COCO's results: a list of objects with image_id, bbox, score and "
            "category_id. JSON Lines must be named .jsonl"
        ) from None
    return [
        {"frame": frame, **box} | {key: result[key] for key in COCO_KEYS if key in result}
        for frame, box, result in zip(
            _find_coco_frames(path, image_ids, video), boxes, results, strict=True
        )
    ]


def _find_coco_frames(path: Path, image_ids: list[str], video: Footage) -> Sequence[object]:
    """An image_id is an image's name, or else a frame's number."""
    numbers = {stem.lstrip("0"): number for stem, number in video.get_image_numbers().items()}
    if not all(key.lstrip("0") in numbers for key in image_ids):
        return image_ids
    frames = [numbers[key.lstrip("0")] for key in image_ids]
    may_be_frames = all(key.isdecimal() and 0 < int(key) <= len(numbers) for key in image_ids)
    if may_be_frames and frames != list(map(int, image_ids)):
        raise InputError(
            f"{path}: image_id may be an image's name or a frame's number, which differ here; "
            "save a CSV headed frame,x,y,w,h,score, with frames from 1"
        )
    return frames
