"""Chooses the frames to detect on."""

from collections import deque
from numbers import Integral
from typing import Literal

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.tracking.results import Tracks

StrideOption = int | Literal["auto"]
MAX_STRIDE = 30
LONGEST_SECONDS = 0.1  # for which frames are skipped, however steady the tracks are
FILE_LAG = 8
SPAN_SECONDS = 0.4  # over which a track's straightness is judged
LONE_WEIGHT = 0.05  # straying costs a lone track a loose box, and overlapping ones their ids
TOLERANCE = 0.002  # of the residual, times the seconds between detections
CALMING_SECONDS = 1.0  # residual counts at once, and fades over this time


class Stride:
    """Every Nth frame."""

    lag: int | None = None  # how many detections may be chosen ahead of `observe`; None for any

    def __init__(self, longest: int) -> None:
        self.longest = longest  # frames from one detection to the next
        self._last = 1 - longest

    def wants(self, number: int) -> bool:
        """Whether to detect on this frame. Ask once for each, in order."""
        if wanted := number >= self._last + self.longest:
            self._last = number
        return wanted

    def observe(self, time: float, tracks: Tracks) -> None:
        """Take the tracker's answer on a frame that was wanted."""


class AutoStride(Stride):
    """As long as the tracks are straight enough for interpolation.

    An answer sets the step to the detection `lag` places after it. That keeps the detector busy,
    and being fixed, it makes the choice the same on any machine.
    """

    def __init__(self, fps: float, max_lost_seconds: float, lag: int = FILE_LAG) -> None:
        longest = min(int(LONGEST_SECONDS * fps + 0.01) + 1, int(max_lost_seconds * fps + 0.01))
        super().__init__(min(max(longest, 1), MAX_STRIDE))
        self.lag = lag
        self.fps, self.residual = fps, 0.0
        self._steps, self._last = deque([1] * lag), 0
        self._history: deque[tuple[float, Tracks]] = deque()

    def wants(self, number: int) -> bool:
        if wanted := number >= self._last + self._steps[0]:
            self._steps.popleft()
            self._last = number
        return wanted

    def observe(self, time: float, tracks: Tracks) -> None:
        history = self._history
        elapsed = time - history[-1][0] if history else 0.0
        history.append((time, tracks.select(tracks.detection_index >= 0)))
        while len(history) > 3 and history[1][0] <= time - SPAN_SECONDS + 0.5 / self.fps:
            history.popleft()
        if (residual := self._motion_residual()) is None:
            self._steps.append(1)
            return
        self.residual = max(
            residual, residual + (self.residual - residual) * np.exp(-elapsed / CALMING_SECONDS)
        )
        # Departures from a line grow about in proportion to the time spanned.
        seconds = TOLERANCE / max(self.residual, 1e-9)
        self._steps.append(min(max(int(seconds * self.fps), 1), self.longest))

    def _motion_residual(self) -> float | None:
        """How far tracks stray from a line, in box sizes a second, weighted by their overlap.

        None where that is unknown, since most tracks are too new.
        """
        history = self._history
        (start, first), (time, middle), (end, last) = (
            history[index] for index in (0, len(history) // 2, -1)
        )
        if not start < time < end or end - start < SPAN_SECONDS / 2:
            return None
        ids = np.intersect1d(np.intersect1d(first.ids, middle.ids, True), last.ids, True)
        if 3 * len(ids) < len(last):
            return None
        if not len(ids):  # an empty scene
            return 0.0
        before, box, after = (t.boxes[t.ids.searchsorted(ids)] for t in (first, middle, last))
        line = before + (time - start) / (end - start) * (after - before)
        if not (sides := box[:, 2:] - box[:, :2]).all():
            return None  # points
        errors = np.abs(box - line) / np.tile(sides, 2)
        overlaps = pairwise_iou(after, after)
        np.fill_diagonal(overlaps, 0)
        return float(np.mean(errors.mean(1) * (LONE_WEIGHT + overlaps.max(1)))) / (end - start)


def check_stride(stride: object) -> None:
    whole = isinstance(stride, Integral) and not isinstance(stride, bool)
    if stride != "auto" and not (whole and stride in range(1, MAX_STRIDE + 1)):
        raise InputError(f"the stride must be auto or from 1 to {MAX_STRIDE}, not {stride}")


def open_stride(
    stride: StrideOption, fps: float, max_lost_seconds: float, live: bool = False
) -> Stride:
    check_stride(stride)
    if stride == "auto":
        return AutoStride(fps, max_lost_seconds, 1 if live else FILE_LAG)
    if (gap := stride / fps) > (limit := max_lost_seconds):
        raise InputError(f"detections would be {gap:g} s apart, but a track ends after {limit:g} s")
    return Stride(stride)
