"""Reads the directories of labels that Ultralytics' `save_txt` writes."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.formats.tables import Table, read_text

HEADER = ["frame", "class", "cx", "cy", "w", "h", "score"]
BOX_END = HEADER.index("score")
MAX_NORMALISED = 2  # boxes may cross the border
MAX_SAVED_STRIDE = 30


def find_label_files(
    directory: Path, image_numbers: Mapping[str, int], video_name: str | None
) -> tuple[dict[int, Path], bool]:
    """Find one source's files, which are named IMAGE.txt, or VIDEO_NUMBER.txt with numbers from 1.

    Args:
        directory: that holds them, or their `labels` directory.
        image_numbers: the frame of each image of the source, by its stem.
        video_name: the stem of the source's video, if it has one.

    Returns:
        The files by number, and whether they are a video's.
    """
    directory = directory / "labels" if (directory / "labels").is_dir() else directory
    files = {file.stem: file for file in directory.iterdir() if file.suffix.lower() == ".txt"}
    if image_files := {n: files[stem] for stem, n in image_numbers.items() if stem in files}:
        return image_files, False
    videos: dict[str, dict[int, Path]] = {}
    for stem, file in files.items():
        if parts := re.fullmatch(r"(.*)_(\d+)", stem):
            videos.setdefault(parts[1], {})[int(parts[2])] = file
    if video_name is None and len(videos) == 1:
        (video_name,) = videos
    if video_name not in videos:
        raise InputError(
            f"no detections: {directory} has no labels for this source, such as "
            f"{video_name or 'VIDEO'}_1.txt"
        )
    return videos[video_name], True


def read_label_table(directory: Path, files: Mapping[int, Path], frame_size: Size) -> Table:
    """Read rows of a class, a normalised centre and size, and any score and id.

    Args:
        directory: for messages.
        files: by frame number.
        frame_size: (width, height) to scale the boxes to.
    """
    rows = []
    locations = []
    for frame, file in sorted(files.items()):
        for number, line in enumerate(read_text(file).splitlines(), 1):
            if cells := line.split():
                rows.append([str(frame), *cells])
                locations.append(f"{file.name}, line {number}")
    table = Table(directory, HEADER, rows, locations, location_unit="")
    lengths = np.array([len(row) for row in rows], int)
    table.require(
        (lengths >= BOX_END) & (lengths <= len(HEADER) + 1),
        "it should be class cx cy w h, and perhaps a score and an id, as save_txt writes boxes",
    )
    boxes = np.column_stack([table.parse_numbers(i, HEADER[i]) for i in range(2, BOX_END)])
    table.require(
        np.abs(boxes).max(1, initial=0) <= MAX_NORMALISED,
        "the box should be normalised, in shares of the frame",
    )
    for row, box in zip(rows, (boxes * (frame_size * 2)).tolist(), strict=True):
        row[2:BOX_END] = map(str, box)
    # Track mode writes an id only in frames that have tracks, and a score only with save_conf.
    last_values = table.try_parse_numbers(BOX_END, blank=1)
    has_ids_only = last_values is not None and np.all((last_values >= 1) & (last_values % 1 == 0))
    if has_ids_only and lengths.max(initial=0) <= len(HEADER):
        return replace(table, header=HEADER[:BOX_END])
    return table


def infer_saved_stride(files: Mapping[int, Path], frame_count: int, stride: int) -> int:
    """Find the `vid_stride` of a video's labels, which are numbered 1, 2, 3 whatever it was.

    Args:
        files: by the number in their names.
        frame_count: of the video.
        stride: the user's.

    Returns:
        `stride` if the labels fit it, or 1 for labels of every frame.

    Raises:
        InputError: if the labels end where those of another stride would.
    """
    last_number = max(files)
    fitting_strides = [
        candidate
        for candidate in range(1, MAX_SAVED_STRIDE + 1)
        if frame_count // candidate <= last_number <= math.ceil(frame_count / candidate)
    ]
    if 1 in fitting_strides or last_number > math.ceil(frame_count / 2):
        return 1
    if stride in fitting_strides:
        return stride
    last_file = files[last_number]
    video_name = last_file.stem.rpartition("_")[0]
    problem = f"{last_file.parent}: the labels end at {last_number} of {frame_count} frames"
    hint = f"if they are of every frame, add an empty file {video_name}_{frame_count}.txt"
    if fitting_strides:
        raise InputError(
            f"{problem}. If they were saved with vid_stride={fitting_strides[0]}, give "
            f"--stride {fitting_strides[0]}; {hint}"
        )
    saved_stride = stride if last_number < frame_count / stride else 1
    logging.getLogger(__name__).warning(
        f"{problem}. They are read as of vid_stride={saved_stride}, which --stride sets; {hint}"
    )
    return saved_stride
