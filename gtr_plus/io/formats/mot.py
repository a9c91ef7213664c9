"""MOTChallenge's files: seqinfo.ini, detections, ground truth and results; and camera.txt."""

import configparser
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.formats import value_columns
from gtr_plus.io.formats.box_columns import find_unknown_columns, read_box_columns
from gtr_plus.io.formats.delimited import parse_table
from gtr_plus.io.formats.headings import CAMERA_FIELDS, CAMERA_HEADINGS
from gtr_plus.io.formats.records import read_table
from gtr_plus.io.formats.tables import Table, read_text
from gtr_plus.io.formats.value_columns import MAX_CLASS, MAX_ID, NO_ID
from gtr_plus.io.sources.filenames import find_entry
from gtr_plus.tracking.inputs import check_picture_size

MAX_FRAME = 10_000_000  # nearly four days at 30 frames a second
PEDESTRIAN, VEHICLE, DISTRACTOR, LAST_MOT_CLASS = 1, 6, 8, 13  # MOTChallenge's class numbers
DISTRACTOR_CLASSES = (2, 7, DISTRACTOR, 12)
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"}
LABELS_FILE = "labels.txt"
# The columns of files with no header.
TRACK_COLUMNS = "frame", "id", "x", "y", "w", "h"
TRUTH_DEFAULTS = {"counts": 1, "class": -1, "visibility": 1, "z": math.nan}
CLASS_INDEX = 7


@dataclass(frozen=True)
class SequenceInfo:
    fps: float
    size: tuple[int, int]
    length: int
    image_folder: str = "img1"


@dataclass(frozen=True, eq=False)
class BoxRows:
    """Boxes over time, sorted by frame."""

    frames: np.ndarray
    ids: np.ndarray
    boxes: np.ndarray  # x1, y1, x2, y2
    scores: np.ndarray  # in ground truth, 0 for a box that does not count
    classes: np.ndarray
    visibility: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def targets(self) -> np.ndarray:
        """The rows of ground truth that a tracker has to find."""
        return self.scores != 0

    @property
    def distractors(self) -> np.ndarray:
        """The rows of ground truth that a tracker may report or miss at no cost."""
        return ~self.targets & np.isin(self.classes, DISTRACTOR_CLASSES)

    def at(self, frame: int) -> Self:
        start, end = self.frames.searchsorted((frame, frame + 1))
        return self[start:end]

    def between(self, first: int, last: int) -> Self:
        """These frames, renumbered from 1."""
        rows = self[(self.frames >= first) & (self.frames <= last)]
        return replace(rows, frames=rows.frames - first + 1)

    def merge(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        both = type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))
        return both.sorted()

    def sorted(self) -> Self:
        return self[self.frames.argsort(kind="stable")]


def read_sequence_info(folder: Path) -> SequenceInfo:
    path = find_entry(folder, "seqinfo.ini")
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=";#")
    try:
        parser.read_string("\n".join(line.strip() for line in read_text(path).splitlines()))
    except configparser.Error as error:
        raise InputError(f"{path}: {' '.join(error.message.split())}") from None
    values = {key: value.strip("\"'") for part in parser.values() for key, value in part.items()}

    def number(key: str) -> float:
        try:
            if 0 < (value := float(values[key.lower()])) < math.inf:
                return value
        except (KeyError, ValueError):
            pass
        raise InputError(f"{path}: {key} must be a positive number, not {values.get(key.lower())}")

    if number("seqLength") > MAX_FRAME:
        raise InputError(f"{path}: seqLength is past the limit of {MAX_FRAME}")
    size = int(number("imWidth")), int(number("imHeight"))
    check_picture_size(*size, path)
    length = int(number("seqLength"))
    return SequenceInfo(number("frameRate"), size, length, values.get("imdir", "img1"))


def write_sequence_info(folder: Path, info: SequenceInfo) -> None:
    values = {"name": folder.name, "imDir": info.image_folder, "frameRate": info.fps}
    values |= {"seqLength": info.length, "imWidth": info.size[0], "imHeight": info.size[1]}
    lines = ["[Sequence]", *(f"{key}={value}" for key, value in values.items()), ""]
    (folder / "seqinfo.ini").write_text("\n".join(lines), encoding="utf-8")


def sequence_frames(folder: Path, info: SequenceInfo | None) -> Path | None:
    """A sequence's folder of images, unless that is empty; or else its video.mp4."""
    images = find_entry(folder, info.image_folder if info else "img1")
    video = find_entry(folder, "video.mp4")
    has_images = images.is_dir() and any(
        p.suffix.lower() in IMAGE_SUFFIXES for p in images.iterdir()
    )
    return images if has_images else video if video.is_file() else None


def _validate_frames(table: Table, frames: np.ndarray, length: int | None) -> np.ndarray:
    last = length or MAX_FRAME
    is_valid = (frames >= 1) & (frames <= last) & (frames == frames.round())
    table.require(is_valid, f"the frame must be a whole number from 1 to {last}")
    return frames.astype(np.int64)


def _parse_mot_columns(table: Table, defaults: Mapping[str, float]) -> np.ndarray:
    """Read rows with no header as frame, id, x1, y1, x2, y2, and the columns of `defaults`."""
    if table.columns:
        raise InputError(f"{table.path} has no header with the headings that columns names")
    values = table.parse_by_position((*TRACK_COLUMNS, *defaults), list(defaults.values()))
    values[:, 4:6] += values[:, 2:4]
    return values


def _read_track_columns(table: Table) -> np.ndarray:
    """Return (n, 6): frame, id, x1, y1, x2, y2."""
    if table.header is None:
        return _parse_mot_columns(table, {})
    boxes = read_box_columns(table)
    ids = table.parse_numbers(value_columns.find_required_column(table, "id"), "id")
    return np.column_stack([value_columns.read_frames(table), ids, boxes])


def _build_rows(table: Table, values: np.ndarray, length: int | None) -> BoxRows:
    """Make targets of class 0, in the file's order, from frame, id, x1, y1, x2, y2."""
    table.require(np.abs(values[:, 1]) < MAX_ID, "the id must be a finite number")
    frames = _validate_frames(table, values[:, 0], length)
    ids = values[:, 1].astype(np.int64)
    boxes = np.ascontiguousarray(values[:, 2:6])
    return BoxRows(frames, ids, boxes, np.ones(len(ids)), np.zeros_like(ids), np.ones(len(ids)))


def read_detection_file(path: Path, length: int | None = None) -> tuple[BoxRows, dict[int, str]]:
    """The boxes, and the names of their classes. With no scores, or -1 for all, scores are 1."""
    rows, names = read_detection_table(read_table(path), length)
    return rows.sorted(), names


def read_detection_table(
    table: Table, length: int | None, frame_size: tuple[int, int] | None = None
) -> tuple[BoxRows, dict[int, str]]:
    """Read detections in the table's order.

    Args:
        table: the file's rows.
        length: the source's number of frames, if it is known.
        frame_size: its (width, height), if that is known.

    Returns:
        The boxes, and the names of their classes by number.
    """
    if table.header is None:
        values = _parse_mot_columns(table, {"score": -1}) if table.rows else np.zeros((0, 7))
        widths, heights = (values[:, 4:6] - values[:, 2:4]).T
        if len(values) and heights.max() <= 1 + 1e-9 and np.median(widths) > 2:
            raise InputError(
                f"{table.path}: every height is at most 1, as if it were the score and the id "
                "column were missing; add a header such as frame,x,y,w,h,score,class"
            )
        scores = values[:, 6].copy()
    else:
        boxes = read_box_columns(table, frame_size)
        scores = value_columns.read_scores(table)
        ids = value_columns.read_optional_ids(table)
        values = np.column_stack([value_columns.read_frames(table), ids, boxes])
    if (scores == -1).all():
        scores[:] = 1
    table.require(~((scores < 0) | (scores > 1)), "the score must lie between 0 and 1")
    if len(scores) and not scores.any():
        raise InputError(
            f"{table.path}: every score is 0; name the columns in a header, or write 1"
        )
    classes, names = value_columns.read_classes(table)
    return replace(_build_rows(table, values, length), scores=scores, classes=classes), names


def read_boxes(path: Path, length: int | None = None) -> BoxRows:
    """Detections or results, with their scores."""
    return read_detection_file(path, length)[0]


def read_tracks(path: Path, length: int | None = None) -> BoxRows:
    """Any tracker's results, to be scored. What follows the box is not read."""
    table = read_table(path)
    values = _read_track_columns(table)
    table.require(np.isfinite(values).all(1), "every value must be finite")
    _require_one_box_an_id(table, values)
    return _build_rows(table, values, length).sorted()


def read_track_classes(path: Path, length: int | None) -> tuple[BoxRows, dict[int, str]] | None:
    """Results with their classes, and the names of those. None if they have no classes.

    These are in a named column, in MOTChallenge's eighth, or in NAME.tracks.csv beside the file.
    """
    rows = read_tracks(path, length)
    if (csv_path := path.with_suffix(".tracks.csv")).is_file():
        same = read_tracks(csv_path, length)
        if np.array_equal(same.ids, rows.ids) and np.allclose(same.boxes, rows.boxes, 0, 0.05):
            path = csv_path  # and not left over from another run
    table = read_table(path)
    if table.header is None:
        numbers = table.try_parse_numbers(CLASS_INDEX)
        if numbers is not None and np.all(
            (numbers >= 0) & (numbers <= MAX_CLASS) & (numbers % 1 == 0)
        ):
            table = replace(table, header=[*TRACK_COLUMNS, "", "class"])
    if not value_columns.find_class_columns(table):
        return None
    classes, names = value_columns.read_classes(table)
    rows = _build_rows(table, _read_track_columns(table), length)
    return replace(rows, classes=classes).sorted(), names


def read_class_names(truth_file: Path) -> dict[int, str] | None:
    """From the labels.txt that CVAT writes beside the ground truth. Classes count from 1."""
    if not (path := truth_file.with_name(LABELS_FILE)).is_file():
        return None
    return dict(enumerate(filter(None, map(str.strip, read_text(path).splitlines())), 1)) or None


def read_truth_names(path: Path) -> dict[int, str]:
    """Of the classes that `read_ground_truth` gives: from a column of the file, or labels.txt."""
    return value_columns.read_classes(read_table(path))[1] or read_class_names(path) or {}


def read_ground_truth(path: Path, length: int | None = None) -> BoxRows:
    """MOT17's nine columns, or MOT15's ten. See `BoxRows.targets` and `BoxRows.distractors`.

    A target keeps its class. A distractor gets one of DISTRACTOR_CLASSES.
    """
    table = read_table(path)
    if not table.rows:
        raise InputError(f"{path} is empty")
    numbers, class_names = value_columns.read_classes(table)
    values = _read_truth_columns(table, has_class_names=bool(class_names))
    table.require(np.isfinite(values[:, :7]).all(1), "every value must be finite")
    sizes = values[:, 4:6] - values[:, 2:4]
    table.require(sizes.min(1) >= 0, "width and height must not be negative")
    if not sizes.any():
        raise InputError(f"{path} holds points, but ground truth needs boxes")
    ids, flagged = values[:, 1], values[:, 6] != 0
    if (untracked := ids == NO_ID).all():
        raise InputError(f"{path} has no tracks: every id is -1. In CVAT, draw tracks, not shapes")
    ids[untracked] = ids.max() + 1 + np.arange(untracked.sum())
    _require_one_box_an_id(table, values)
    names = class_names or read_class_names(path)
    classes = numbers if class_names else _truth_classes(table, values, names)
    if not _has_mot_classes(classes, flagged, names):
        classes[~flagged] = DISTRACTOR
    elif any(name.startswith("MOT20") for name in (path.name, *path.resolve().parts[-3:-2])):
        classes[classes == VEHICLE] = DISTRACTOR
    classes[untracked & flagged] = DISTRACTOR  # real objects, but with no identity to follow
    counts, visibility = 1.0 * (flagged & ~untracked), np.abs(values[:, 8]).clip(max=1)
    rows = _build_rows(table, values, length)
    return replace(rows, scores=counts, classes=classes, visibility=visibility).sorted()


def _read_truth_columns(table: Table, has_class_names: bool) -> np.ndarray:
    """Return (n, 10): frame, id, x1, y1, x2, y2, and the columns of TRUTH_DEFAULTS."""
    if table.header is None:
        return _parse_mot_columns(table, TRUTH_DEFAULTS)
    values = _read_track_columns(table)
    counts = value_columns.read_optional_numbers(table, "counts")
    counts = value_columns.read_optional_numbers(table, "score") if counts is None else counts
    index = len(TRACK_COLUMNS)
    if counts is None and index in find_unknown_columns(table):
        flags = table.try_parse_numbers(index)
        if flags is not None and set(flags.tolist()) == {0, 1}:
            raise table.make_header_error(
                f"{table.get_heading(index)!r} may tell which boxes count; head it counts, with 0 "
                "for a box that does not, or remove it"
            )
    optional_columns = (
        counts,
        None if has_class_names else value_columns.read_optional_numbers(table, "class"),
        value_columns.read_optional_numbers(table, "visibility"),
        None,
    )
    filled_columns = [
        np.full(len(values), default) if column is None else column
        for column, default in zip(optional_columns, TRUTH_DEFAULTS.values(), strict=True)
    ]
    return np.column_stack([values, *filled_columns])


def _require_one_box_an_id(table: Table, values: np.ndarray) -> None:
    first = values[:, 1] == NO_ID
    first[np.unique(values[:, :2], axis=0, return_index=True)[1]] = True
    table.require(first, "this id already has a box in this frame")


def _truth_classes(table: Table, values: np.ndarray, names: dict[int, str] | None) -> np.ndarray:
    classes = values[:, 7]
    first, last = (1, len(names)) if names else (0, MAX_CLASS)
    good = (classes >= first) & (classes <= last) & (classes == classes.round())
    has_ten_columns = not np.isnan(values[:, 9]).all()
    if has_ten_columns and not good.all():  # MOT15 has a place in the world there
        return np.full(len(classes), PEDESTRIAN)
    source = f", as {LABELS_FILE} has {last} names" if names else ""
    rule = f"the class must be a whole number from {first} to {last}{source}"
    table.require(good | (classes == -1), rule)
    return np.where(good, classes, PEDESTRIAN).astype(np.int64)


def _has_mot_classes(
    classes: np.ndarray, flagged: np.ndarray, names: dict[int, str] | None
) -> bool:
    """MOTChallenge also unflags cars and occluders, on which a box is a false one."""
    if names and re.sub("[^a-z]", "", names.get(2, "").lower()) != "persononvehicle":
        return False
    known = (classes >= PEDESTRIAN) & (classes <= LAST_MOT_CLASS)
    return bool(known.all() and (classes[flagged] == PEDESTRIAN).all())


def read_camera(folder: Path, length: int | None) -> dict[int, np.ndarray]:
    """Each frame's 2x3 motion from the previous one; empty if the folder has no camera.txt."""
    path = folder / "camera.txt"
    if not path.exists():
        return {}
    table = parse_table(path, read_text(path), headings=CAMERA_HEADINGS)
    names = "frame", *CAMERA_FIELDS
    if table.header is None:
        values = table.parse_by_position(names)
    else:
        columns = []
        for name in names:
            if (index := table.find_column(name)) is None:
                raise table.make_header_error(f"none means {name}; head it {','.join(names)}")
            columns.append(table.parse_numbers(index, name))
        values = np.column_stack(columns)
    table.require(np.isfinite(values).all(1), "every value must be finite")
    motions = values[:, 1:].reshape(-1, 2, 3)
    return dict(zip(_validate_frames(table, values[:, 0], length).tolist(), motions, strict=True))


def detection_file(folder: Path, name: str) -> Path:
    return folder / "det" / f"{name}.txt"
