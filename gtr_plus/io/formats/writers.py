"""The formats that results are written in. A new one is an entry of FORMATS.

The command's `--help` reads that table, so nothing here imports NumPy until a file is written.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from gtr_plus.errors import InputError
from gtr_plus.io.formats.rows import RowWriter, csv_rows
from gtr_plus.io.formats.summary import SUMMARY_HEADER, SummaryState, SummaryWriter
from gtr_plus.utils.atomic import partial_file

if TYPE_CHECKING:
    from gtr_plus.tracking.results import TimedTracks, Tracks

CSV_HEADER = "frame,id,x,y,w,h,score,class_id,class_name,seconds,detected,detection_score\n"
COLUMNS = CSV_HEADER.strip().split(",")
CSV_OPENING = CSV_HEADER.replace(",detection_score", "(,detection_score)?")  # 0.3.0 had none
OPENING_BYTES = 256


class Writer(Protocol):
    def write(self, result: TimedTracks) -> None: ...

    def close(self) -> None: ...


def opens_with(path: Path, pattern: str) -> bool:
    """Or is empty."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        start = file.read(OPENING_BYTES)
    return not start or re.match(pattern.encode(), start) is not None


class Format(NamedTuple):
    suffix: str
    opening: str  # a pattern, which tells an earlier result from someone else's file
    open: Callable[[Path, bool], Writer]  # takes whether rows are to be written at once

    def wrote(self, path: Path) -> bool:
        return opens_with(path, self.opening)


def _records(result: TimedTracks) -> Iterator[dict[str, Any]]:
    for key, (x1, y1, x2, y2), score, label, row, detection_score in zip(
        *(column.tolist() for column in result.columns()), strict=True
    ):
        box = (round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1))
        named = label, result.class_name(label), round(float(result.timestamp), 3), int(row >= 0)
        own_score = round(detection_score, 3) if row >= 0 else None
        values = result.frame_number, key, *box, round(score, 3), *named, own_score
        yield dict(zip(COLUMNS, values, strict=True))


def _csv_rows(result: TimedTracks) -> str:
    return csv_rows(record.values() for record in _records(result))


def _json_rows(result: TimedTracks) -> str:
    records = list(_records(result))
    shapes = {"keypoints": result.keypoints, "oriented_box": result.oriented_boxes}
    for row, record in enumerate(records):
        if result.masks is not None:
            record["mask"] = (mask := result.masks[row]) and mask.to_rle()
        for name, points in shapes.items():
            if points is not None:
                known = (points[row] == points[row]).all()  # JSON has no NaN
                record[name] = points[row].astype(float).round(2).tolist() if known else None
    return "".join(f"{json.dumps(record)}\n" for record in records)


def format_rows(frame: int, tracks: Tracks) -> str:
    """MOTChallenge's."""
    rows = zip(tracks.ids.tolist(), tracks.boxes.tolist(), tracks.scores.tolist(), strict=True)
    return "".join(
        f"{frame},{track_id},{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f},{score:.3f},-1,-1,-1\n"
        for track_id, (x1, y1, x2, y2), score in rows
    )


def _mot_rows(result: TimedTracks) -> str:
    return format_rows(result.frame_number, result)


def _open_cvat(path: Path, at_once: bool) -> Writer:
    from gtr_plus.io.formats.cvat import CvatWriter

    return CvatWriter(path)


class TableWriter:
    def __init__(
        self, header: str, rows: Callable[[TimedTracks], str], path: Path, at_once: bool
    ) -> None:
        self._file, self._rows = RowWriter(path, at_once), rows
        self._file.write(header)

    def write(self, result: TimedTracks) -> None:
        self._file.write(self._rows(result))

    def close(self) -> None:
        self._file.close()


FORMATS = {
    "mot": Format(
        ".txt", r"\d+,\d+(,-?\d+\.\d+){5},-1,-1,-1\n", partial(TableWriter, "", _mot_rows)
    ),
    "csv": Format(".tracks.csv", CSV_OPENING, partial(TableWriter, CSV_HEADER, _csv_rows)),
    "jsonl": Format(
        ".tracks.jsonl",
        r"\{" + ", ".join(f'"{name}": [^,]+' for name in COLUMNS[: COLUMNS.index("class_name")]),
        partial(TableWriter, "", _json_rows),
    ),
    "summary": Format(".summary.csv", SUMMARY_HEADER, SummaryWriter),
    "cvat": Format(".cvat.xml", r"<\?xml [^\n]*\n<!-- Tracked by GTR\+ -->", _open_cvat),
}


@contextmanager
def open_writers(
    paths: Mapping[Path, Path], at_once: bool, summary_state: SummaryState | None = None
) -> Iterator[Callable[[TimedTracks], None]]:
    """Open a writer for each result file, and yield a function that writes a frame to all.

    Args:
        paths: for each final path, whose suffix sets the format, the temporary path to write.
        at_once: write each frame's rows without buffering.
        summary_state: the open tracks of the previous part of a split source.
    """

    def write_frame(result: TimedTracks) -> None:
        for writer in writers:
            writer.write(result)

    with ExitStack() as stack:
        writers = []
        for path, temporary_path in paths.items():
            open_writer = _format_of(path).open
            if open_writer is SummaryWriter:
                open_writer = partial(SummaryWriter, state=summary_state)
            writers.append(stack.enter_context(closing(open_writer(temporary_path, at_once))))
        yield write_frame


@contextmanager
def result_files(*paths: str | os.PathLike[str]) -> Iterator[Callable[[TimedTracks], None]]:
    """Gives a function that writes one of `track`'s results to each file, as its suffix says.

    The suffixes are .txt (MOTChallenge), .csv, .jsonl, .summary.csv and .xml (CVAT). If the block
    raises, the names keep the ending .partial, and earlier results stay.

    Args:
        *paths: the files to write. One that GTR+ did not write is never replaced.

    Raises:
        InputError: for an unknown suffix, for such a file, or while another run writes one.
    """
    files = [Path(path) for path in paths]
    if not files or len({os.path.realpath(path) for path in files}) < len(files):
        raise InputError("name at least one result file, and none twice")
    for path in files:
        kind = _format_of(path)
        if path.exists() and not kind.wrote(path):
            raise InputError(f"{path} is not a result that GTR+ wrote, so it is not overwritten")
    for path in files:
        path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:  # no file is renamed until all writers have closed
        temporary_paths = {path: stack.enter_context(partial_file(path)) for path in files}
        yield stack.enter_context(open_writers(temporary_paths, at_once=True))


def _format_of(path: Path) -> Format:
    """The one whose whole suffix fits best; failing that, the first with the same extension."""
    name, kinds = path.name.lower(), list(FORMATS.values())
    if fitting := [kind for kind in kinds if name.endswith(kind.suffix)]:
        return max(fitting, key=lambda kind: len(kind.suffix))
    extensions = [f".{kind.suffix.rpartition('.')[2]}" for kind in kinds]
    if path.suffix.lower() not in extensions:
        choices = ", ".join(dict.fromkeys(extensions))
        raise InputError(f"{path}: a result file's name ends in one of {choices}")
    return kinds[extensions.index(path.suffix.lower())]
