"""Writes tracks in the format "CVAT for video 1.1"."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.formats.rows import RowWriter, single_line
from gtr_plus.tracking.results import TimedTracks

OPENING = '<?xml version="1.0" encoding="utf-8"?>\n<!-- Tracked by GTR+ -->\n'
ID, FRAME, CLASS, BOX = 0, 1, 2, slice(3, 7)  # the columns of the boxes that wait


class CvatWriter:
    """The format lists one track after another, so boxes wait on disk until `close`."""

    def __init__(self, path: Path) -> None:
        self._path, self._frames, self._size = path, 0, (0, 0)
        self._has_next_frame = False
        self._names: dict[int, str] = {}
        self._waiting = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115

    def write(self, result: TimedTracks) -> None:
        if result.frame_number <= self._frames:
            raise InputError("a file for CVAT takes the frames of one source, in order")
        self._frames, self._size = result.frame_number, result.frame_size
        self._has_next_frame = getattr(result, "has_next_frame", False)
        self._names |= {label: result.class_name(label) for label in result.classes.tolist()}
        frames = np.full(len(result), result.frame_number - 1.0)
        self._waiting.write(
            np.column_stack([result.ids, frames, result.classes, result.boxes]).tobytes()
        )

    def close(self) -> None:
        # Where the source goes on, its next frame takes the `outside` boxes of the open tracks.
        self._frames += self._has_next_frame
        with self._waiting:
            self._waiting.seek(0)
            boxes = np.fromfile(self._waiting, (float, BOX.stop))  # whole rows, even on a full disk
        order = np.lexsort((boxes[:, FRAME], boxes[:, ID]))
        starts = np.flatnonzero(np.diff(boxes[order, ID], prepend=0))
        tracks = np.split(order, starts)[1:]
        # A track's class is a vote over its boxes so far, so the last one is the surest.
        labels = [single_line(self._names[int(boxes[rows[-1], CLASS])]) for rows in tracks]
        with closing(RowWriter(self._path, at_once=False)) as file:
            file.write(f"{OPENING}<annotations>\n<version>1.1</version>\n{self._meta(labels)}\n")
            for rows, label in zip(tracks, labels, strict=True):
                file.write(f'<track id="{boxes[rows[0], ID]:.0f}" label={quoteattr(label)}>\n')
                for line in self._box_lines(boxes[rows]):
                    file.write(line)
                file.write("</track>\n")
            file.write("</annotations>\n")

    def _meta(self, labels: list[str]) -> str:
        names = "".join(f"<label><name>{escape(name)}</name></label>" for name in sorted({*labels}))
        task = f"<size>{self._frames}</size><mode>interpolation</mode><labels>{names}</labels>"
        size = "<width>{}</width><height>{}</height>".format(*self._size)
        return f"<meta><task>{task}<original_size>{size}</original_size></task></meta>"

    def _box_lines(self, track: np.ndarray) -> Iterator[str]:
        """CVAT carries a box on through gaps and to the video's end, unless one is `outside`."""
        frames = track[:, FRAME].astype(int).tolist()
        for frame, following, box in zip(
            frames, [*frames[1:], self._frames], track[:, BOX], strict=True
        ):
            corners = 'xtl="{:.2f}" ytl="{:.2f}" xbr="{:.2f}" ybr="{:.2f}"'.format(*box.tolist())
            for outside in (0, 1) if following > frame + 1 else (0,):
                state = f'frame="{frame + outside}" outside="{outside}" occluded="0" keyframe="1"'
                yield f"  <box {state} {corners}/>\n"
