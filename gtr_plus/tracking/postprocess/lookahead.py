"""Delays results by a few frames, to report only confirmed tracks, from their first box."""

from collections import deque
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from itertools import islice
from math import nan
from typing import NamedTuple

import numpy as np

from gtr_plus.settings import TrackerSettings
from gtr_plus.tracking.results import Tracks

FLICKER_FRAMES = 2  # filling longer gaps costs accuracy: the object is then really hidden
LONGEST_DELAY = 4  # times the usual one, for a track whose detections are far apart


class ProvisionalTracks(NamedTuple):
    """A frame's tracks, with those that may yet be confirmed."""

    tracks: Tracks  # the ids may be any numbers that tell the tracks apart
    confirmed: np.ndarray  # (n,)
    live_ids: Set[int]  # of the tracks that have not ended


class _Row(NamedTuple):
    box: np.ndarray
    score: float
    label: int
    detection_index: int = -1
    detection_score: float = nan


class _Frame(NamedTuple):
    time: float
    rows: dict[int, _Row]  # by the provisional id


@dataclass
class _Progress:
    frame: int  # these three are of the track's latest box
    time: float
    row: _Row
    detections: int = 0
    dropped: int = 0  # detections whose frames went out before it had an id
    confirmed: bool = False
    id: int = 0  # tracks are numbered afresh, so that no id is skipped


def look_ahead[Payload](
    frames: Iterable[tuple[Payload, float, ProvisionalTracks | None]],
    settings: TrackerSettings,
    stride: int = 1,
) -> Iterator[tuple[Payload, Tracks]]:
    """Report each confirmed track that has enough detections, and fill its flickers.

    Args:
        frames: (payload, time, tracks). Frames that were not detected on have None, and are
            filled by interpolation.
        settings: gives `look_ahead`, `min_length` and `fill_gaps`.
        stride: the longest step from one detected frame to the next.
    """
    # A look-ahead too short for the minimum length would cut the start off every track.
    min_length = min(settings.min_length, settings.look_ahead + 1)
    delay = max(settings.look_ahead, (min_length - 1) * stride, stride - 1)
    max_gap = min(FLICKER_FRAMES * settings.fill_gaps, delay)
    buffer = _Buffer(min_length if settings.look_ahead else 0, max_gap)
    payloads: deque[Payload] = deque()
    for payload, time, tracks in frames:
        payloads.append(payload)
        buffer.push(time, tracks)
        while len(payloads) > delay * (LONGEST_DELAY if buffer.awaits_detections() else 1):
            yield payloads.popleft(), buffer.pop()
    buffer.finish()
    while payloads:
        yield payloads.popleft(), buffer.pop()


class _Buffer:
    def __init__(self, min_length: int, max_gap: int) -> None:
        self.min_length, self.max_gap = min_length, max_gap
        self.waiting: deque[_Frame] = deque()
        self.progress: dict[int, _Progress] = {}
        self.live_ids: Set[int] = set()
        self.frames = self.detected_frames = self.last_detected = self.last_id = 0

    def push(self, time: float, provisional: ProvisionalTracks | None) -> None:
        self.frames += 1
        rows = {}
        if provisional is not None:
            tracks, confirmed, self.live_ids = provisional
            columns = (column.tolist() for column in tracks.columns()[2:])
            rows = dict(zip(tracks.ids.tolist(), map(_Row, tracks.boxes, *columns), strict=True))
            for (key, row), is_confirmed in zip(rows.items(), confirmed.tolist(), strict=True):
                self._extend(key, time, row).confirmed |= is_confirmed
            self.detected_frames, self.last_detected = self.detected_frames + 1, self.frames
        self.waiting.append(_Frame(time, rows))

    def _extend(self, key: int, time: float, row: _Row) -> _Progress:
        track = self.progress.setdefault(key, _Progress(self.frames, time, row))
        gap, skipped = self.frames - track.frame - 1, self.frames - self.last_detected - 1
        if gap <= max(self.max_gap, skipped):
            for frame in self._latest(gap):
                share = (frame.time - track.time) / (time - track.time)
                box = track.row.box + share * (row.box - track.row.box)
                frame.rows[key] = _Row(box, min(track.row.score, row.score), row.label)
        track.frame, track.time, track.row = self.frames, time, row
        track.detections += row.detection_index >= 0
        return track

    def _latest(self, count: int) -> Iterator[_Frame]:
        """Those of them that still wait: after damage, a step may be longer than the stride."""
        return islice(reversed(self.waiting), max(count, 0))

    def awaits_detections(self) -> bool:
        """Whether a track of the oldest frame is long enough, but not what is left of it."""
        tracks = (self.progress[key] for key in self.live_ids & self._oldest_ids())
        return any(
            not t.id and t.confirmed and t.detections - t.dropped < self.min_length <= t.detections
            for t in tracks
        )

    def _oldest_ids(self) -> Set[int]:
        return self.waiting[0].rows.keys() if self.waiting else set()

    def finish(self) -> None:
        """Hold the last boxes through the frames that the stride skipped at the end."""
        self.min_length = min(self.min_length, self.detected_frames)
        for key, track in self.progress.items():
            if track.frame == self.last_detected:
                for frame in self._latest(self.frames - self.last_detected):
                    frame.rows[key] = _Row(*track.row[:3])
                track.frame = self.frames

    def pop(self) -> Tracks:
        shown, first_new_id = {}, self.last_id + 1
        for key, row in self.waiting.popleft().rows.items():
            track = self.progress[key]
            long_enough = track.detections - track.dropped >= self.min_length
            if not track.id and track.confirmed and long_enough:
                track.id = self.last_id = self.last_id + 1
            if track.id:
                shown[track.id] = row
            else:
                track.dropped += row.detection_index >= 0
        popped = self.frames - len(self.waiting)
        over = [k for k, t in self.progress.items() if k not in self.live_ids and t.frame <= popped]
        ended = sorted({self.progress.pop(key).id for key in over} - {0})
        ids = sorted(shown)
        rows = [shown[track_id] for track_id in ids]
        return Tracks(
            np.array(ids, np.int64),
            np.array([row.box for row in rows]).reshape(-1, 4),
            np.array([row.score for row in rows]),
            np.array([row.label for row in rows], np.int64),
            np.array([row.detection_index for row in rows], np.int64),
            np.array([row.detection_score for row in rows]),
            started=np.arange(first_new_id, self.last_id + 1),
            ended=np.array(ended, np.int64),
        )
