"""Tracks a whole file: forwards, then backwards with the same model, then by their consensus."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.tracking.core import FrameInput, Outcome, Step
from gtr_plus.tracking.motion.camera import NO_MOVE, CameraMove
from gtr_plus.tracking.postprocess.consensus import Pass, join_passes
from gtr_plus.tracking.postprocess.smoothing import finish_tracks
from gtr_plus.tracking.results import Tracks
from gtr_plus.tracking.tracker import Tracker, locked

DESCRIPTORS_IN_MEMORY = 2**26  # bytes; more go to a temporary file


class _Recorded(NamedTuple):
    given: FrameInput  # without pixels or embeddings
    descriptors_at: int | None  # in their file
    embeddings_at: int | None
    outcome: Outcome


class OfflineTracker(Tracker):
    """A `Tracker` that also records. After the last frame, `finish` gives the better tracks.

    It takes `Tracker`'s arguments, and needs a model with geometry and no RoI features.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        # Appearance descriptors would outweigh all else in memory.
        self._descriptors = tempfile.SpooledTemporaryFile(DESCRIPTORS_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._descriptors.close)
        super().__init__(*args, **kwargs)
        if not self.model.settings.geometry or self.model.settings.appearance_channels:
            raise InputError("offline tracking needs a model with geometry and no RoI features")

    @locked
    def reset(self) -> None:
        super().reset()
        self._frames: list[_Recorded] = []
        self._descriptors.truncate(0)

    @locked
    def finish(self) -> list[Tracks]:
        """Track the recording backwards, and join the two passes. This also resets the tracker.

        Returns:
            The tracks of each call to `update`, in order.
        """
        if not (frames := self._frames):
            return []
        self._core = self._new_core()
        backwards = [Tracker._advance(self, given)[1] for given in self._in_reverse()][::-1]
        self.reset()
        times = np.array([frame.given.now for frame in frames])
        period = max(float(np.median([frame.given.step_seconds for frame in frames])), 1e-3)
        forwards, delay = [frame.outcome for frame in frames], self.settings.look_ahead
        passes = [Pass.of(forwards, 1, delay), Pass.of(backwards, -1, delay)]
        # Boxes are joined and smoothed as shares of the frame, whose size may change.
        sizes = np.tile(_frame_sizes(frames), 2)
        passes = [run._replace(boxes=run.boxes / sizes[run.frames]) for run in passes]
        joined = join_passes(passes, period)
        finished = finish_tracks(joined, times, period, self.settings.report_threshold)
        finished = [replace(t, boxes=t.boxes * s) for t, s in zip(finished, sizes, strict=True)]
        points = frames[-1].given.point_side > 0
        return [self._as_reported(tracks, points) for tracks in _with_starts_and_ends(finished)]

    def _advance(self, given: FrameInput) -> tuple[Step, Outcome]:
        step, outcome = super()._advance(given)
        descriptors, detections = step.descriptors, given.detections
        if descriptors is not None:
            descriptors = descriptors[: step.candidates.detections].astype(np.float16)
        places = self._store(descriptors), self._store(detections.embeddings)
        given = given._replace(picture=None, detections=detections._replace(embeddings=None))
        self._frames.append(_Recorded(given, *places, outcome))
        return step, outcome

    def _store(self, values: np.ndarray | None) -> int | None:
        if values is None:
            return None
        place = self._descriptors.seek(0, os.SEEK_END)
        np.save(self._descriptors, values)
        return place

    def _fetch(self, place: int | None) -> np.ndarray | None:
        if place is None:
            return None
        self._descriptors.seek(place)
        return np.load(self._descriptors).astype(np.float32)

    def _in_reverse(self) -> Iterator[FrameInput]:
        later = self._frames[-1].given._replace(camera=NO_MOVE)
        for given, descriptors_at, embeddings_at, _ in reversed(self._frames):
            motion, cut = later.camera
            detections = given.detections._replace(
                descriptors=self._fetch(descriptors_at), embeddings=self._fetch(embeddings_at)
            )
            if motion is not None:
                motion = np.linalg.inv(np.vstack([motion, (0, 0, 1)]))[:2]
            clock = -given.now, later.step_seconds
            yield FrameInput(
                detections,
                *clock,
                CameraMove(motion, cut),
                given.frame_size,
                None,
                given.point_side,
            )
            later = given


def last_frames(frames: list[Tracks]) -> dict[int, int]:
    """The index of the last frame that has each id."""
    return {key: index for index, tracks in enumerate(frames) for key in tracks.ids.tolist()}


def _with_starts_and_ends(frames: list[Tracks]) -> list[Tracks]:
    last, from_the_end, marked = last_frames(frames), last_frames(frames[::-1]), []
    for index, tracks in enumerate(frames):
        ids, left = tracks.ids, len(frames) - 1 - index
        started = ids[[from_the_end[key] == left for key in ids.tolist()]]
        ended = ids[[last[key] == index and left > 0 for key in ids.tolist()]]
        marked.append(replace(tracks, started=started, ended=ended))
    return marked


def _frame_sizes(frames: list[_Recorded]) -> np.ndarray:
    """(frames, 2). An unknown size is the latest known one, or else the first."""
    sizes = [frame.given.frame_size for frame in frames]
    first = next(filter(None, sizes), (1.0, 1.0))
    return np.array(list(accumulate(sizes, lambda latest, size: size or latest, initial=first))[1:])
