"""Writes a row for each track, as soon as it has ended."""

from __future__ import annotations

import math
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from gtr_plus.counting.clock import FrameClock
from gtr_plus.io.formats.rows import RowWriter, csv_rows

if TYPE_CHECKING:
    from gtr_plus.tracking.results import TimedTracks

SUMMARY_HEADER = (
    "id,class_id,class_name,first_seconds,last_seconds,seconds_in_view,path_length,"
    "best_score,best_frame,x,y,w,h\n"
)


@dataclass
class _Summary:
    first_seconds: float
    last_seconds: float
    centre: list[float]
    label: tuple[int, str] = 0, ""
    seconds_in_view: float = 0.0
    path_length: float = 0.0
    best_score: float = -1.0  # the detector's
    best_view: tuple[float, ...] = ()  # its frame, x, y, w and h


@dataclass
class SummaryState:
    """The tracks that have no row yet. The parts of a split source share one."""

    tracks: dict[int, _Summary] = field(default_factory=dict)
    clock: FrameClock = field(default_factory=FrameClock)
    previous_ids: list[int] = field(default_factory=list)
    previous_ended_ids: list[int] = field(default_factory=list)
    has_next_part: bool = False  # if so, `close` leaves the open tracks to the next writer


class SummaryWriter:
    def __init__(self, path: Path, at_once: bool, state: SummaryState | None = None) -> None:
        self._state = state or SummaryState()
        self._state.has_next_part = False
        self._file = RowWriter(path, at_once)
        self._file.write(SUMMARY_HEADER)

    def write(self, result: TimedTracks) -> None:
        state = self._state
        now = float(result.timestamp)
        state.clock.advance_to(now)
        self._finish_previous_frame()
        state.previous_ids = result.ids.tolist()
        state.previous_ended_ids = result.ended.tolist()
        columns = result.ids, result.centres, result.boxes, result.classes, result.detection_scores
        for track_id, centre, (x1, y1, x2, y2), class_id, score in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            track = state.tracks.setdefault(track_id, _Summary(now, now, centre))
            track.path_length += math.dist(track.centre, centre)
            track.last_seconds = now
            track.centre = centre
            track.label = class_id, result.class_name(class_id)
            if score > track.best_score or not track.best_view:
                track.best_score = max(track.best_score, score)  # NaN never wins
                track.best_view = result.frame_number, x1, y1, x2 - x1, y2 - y1

    def close(self) -> None:
        with closing(self._file):
            if not self._state.has_next_part:
                self._finish_previous_frame()
                self._write_rows(sorted(self._state.tracks))

    def _finish_previous_frame(self) -> None:
        """Add a frame's duration, which is known only once the next frame has come."""
        state = self._state
        for track_id in state.previous_ids:
            state.tracks[track_id].seconds_in_view += state.clock.period
        self._write_rows([key for key in state.previous_ended_ids if key in state.tracks])
        state.previous_ids = []

    def _write_rows(self, ids: list[int]) -> None:
        for track_id in ids:
            track = self._state.tracks.pop(track_id)
            times = track.first_seconds, track.last_seconds, track.seconds_in_view
            row = (
                track_id,
                *track.label,
                *(round(seconds, 3) for seconds in times),
                round(track.path_length, 2),
                round(track.best_score, 3) if track.best_score >= 0 else None,
                *(round(value, 2) for value in track.best_view),
            )
            self._file.write(csv_rows([row]))
