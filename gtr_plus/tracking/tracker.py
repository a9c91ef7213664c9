"""The online tracker that users call."""

import copy
import functools
import math
import threading
import warnings
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from gtr_plus.checkpoint import Checkpoint, load_checkpoint
from gtr_plus.checkpoint.archives import write_archive
from gtr_plus.checkpoint.migrations import PREFIX, STATE_FORMAT, migrate_state
from gtr_plus.checkpoint.reading import build_checkpoint, read_checkpoint_file
from gtr_plus.errors import InputError
from gtr_plus.modeling.runtime import StoredModel
from gtr_plus.settings import DEFAULT_FPS, refuse_look_ahead
from gtr_plus.tracking.core import TIME_TOLERANCE, FrameInput, Outcome, Step, TrackerCore
from gtr_plus.tracking.inputs import (
    Detections,
    add_embeddings,
    add_features,
    are_points,
    as_array,
    read_camera_motion,
    read_detections,
    read_frame_size,
    read_number,
    read_picture,
    read_points,
    seem_normalised,
)
from gtr_plus.tracking.interop import read_content
from gtr_plus.tracking.motion.camera import NO_MOVE, CameraEstimator, CameraMove
from gtr_plus.tracking.motion.prediction import shifts_after
from gtr_plus.tracking.points import PointScale, as_points, squares
from gtr_plus.tracking.postprocess.acceptance import calibrate
from gtr_plus.tracking.postprocess.lookahead import ProvisionalTracks
from gtr_plus.tracking.results import Tracks
from gtr_plus.tracking.serialization import (
    camera_state,
    core_state,
    restore_camera,
    restore_core,
    restore_point_scale,
)
from gtr_plus.utils.checks import FRAME_RATE, check_value

LONG_STEPS = 3  # in a row that each outlast a track, before a warning


def locked[Method: Callable[..., Any]](method: Method) -> Method:
    """Threads that share a tracker take turns."""

    @functools.wraps(method)
    def in_turn(self: "Tracker", *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            return method(self, *args, **kwargs)

    return cast(Method, in_turn)


class Tracker:
    """Turns each frame's detections into tracks, without looking ahead.

    >>> tracker = Tracker(fps=30, frame_size=(1920, 1080))
    >>> for x in (100, 104, 108):
    ...     tracks = tracker.update([[x, 200, x + 80, 400]], [0.9])
    >>> tracks.ids
    array([1])

    Args:
        fps: sets the clock when `update` gets no timestamps.
        frame_size: (width, height) of the image that the boxes lie in. By default, that of `frame`.
        weights: a checkpoint, its file, or "open". By default, the shipped one.
        **settings: fields of `TrackerSettings`, such as `conf`, in place of the checkpoint's.
    """

    def __init__(
        self,
        fps: float | None = DEFAULT_FPS,
        frame_size: tuple[float, float] | None = None,
        *,
        weights: Checkpoint | str | PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        fps = DEFAULT_FPS if fps is None else read_number(fps, "fps")
        self.fps: float = check_value("fps", fps, float, FRAME_RATE)
        self.frame_size = None if frame_size is None else read_frame_size(frame_size)
        checkpoint = weights if isinstance(weights, Checkpoint) else load_checkpoint(weights)
        self.model = StoredModel.of(checkpoint.model)
        self.settings = checkpoint.with_settings(**settings).settings
        refuse_look_ahead(settings, "a Tracker answers each frame at once")
        self._lock = threading.RLock()  # the kernels check no bounds, and let go of the GIL
        self.reset()

    @locked
    def reset(self) -> None:
        """Forget everything, as before the first frame."""
        self._core = self._new_core()
        self._camera = CameraEstimator()
        self._point_scale: PointScale | None = None  # once points have been given
        self._warned = False
        self._long_steps = 0
        self._outcome: Outcome | None = None
        self.camera_motion: np.ndarray | None = None  # the latest, given or estimated

    @locked
    def update(
        self,
        boxes: Any,
        scores: Any = None,
        classes: Any = None,
        frame: np.ndarray | None = None,
        timestamp: float | None = None,
        camera_motion: Any = None,
        features: Any = None,
        embeddings: Any = None,
    ) -> Tracks:
        """Take one frame's detections and return the tracks to report.

        Call it for frames without detections too, or pass timestamps.

        Args:
            boxes: (n, 4) as x1, y1, x2, y2 in pixels; an array, a tensor or a list.
                Or (n, 6), with the score and the class as its last columns, or (n, 5).
                Or supervision's `Detections`, Ultralytics' `Results` or Detectron2's `Instances`,
                with no `scores` or `classes`; `Tracks.apply_to` then converts back.
                Or (n, 2) points in any unit, which need no `scores`; see `Tracks.centres`.
            scores: (n,), from 0 to 1. Pass weak detections too: they carry known tracks on.
            classes: (n,) integers.
            frame: the BGR image, at any scale. It gives appearance and the camera's motion.
            timestamp: in seconds. By default, 1 / fps after the previous frame.
            camera_motion: the 2x3 transform from the previous frame, in place of the estimate.
            features: (n, channels, 7, 7) RoI features, for a model that was trained on them.
            embeddings: (n, d) vectors from any re-identification model, with one d throughout.

        Returns:
            The frame's tracks, in order of id.

        Raises:
            InputError: for a bad argument, which it names. The tracker is then unchanged.
        """
        (boxes, scores, classes, size, picture), origin = read_content(boxes, scores, classes)
        boxes, point_scale, side = as_array(boxes, "boxes"), self._point_scale, 0.0
        if self._takes_points(boxes):
            points, scores = read_points(boxes, scores)
            point_scale = copy.deepcopy(point_scale) or PointScale()  # an error may yet come
            boxes = squares(points, side := point_scale.update(points, scores))
        scores = () if scores is None else scores
        detections = read_detections(boxes, scores, classes, self.settings.min_score)
        length = self._core.table.embeddings.shape[2]
        detections = add_embeddings(detections, embeddings, len(boxes), length)
        shape = self.model.settings.appearance_shape
        detections = add_features(detections, features, len(boxes), shape)
        frame = picture if frame is None else frame
        frame = None if frame is None else read_picture(frame)
        now, step_seconds = self._read_clock(timestamp)
        size = size or self.frame_size
        if frame is not None:
            size = size or read_frame_size(np.shape(frame)[1::-1])
        # Once a track has begun, such boxes are specks in the corner, and must not end a long run.
        if size and not self._core.last_key and seem_normalised(detections.boxes, size):
            raise InputError(
                f"boxes seem normalised to 0..1, but the frame is {size[0]:g} x {size[1]:g}; "
                "give them in pixels, or use Tracker(frame_size=(1, 1))"
            )
        camera = self._follow_camera(camera_motion, frame, detections, size)
        if detections.invalid and not self._warned:
            self._warned = True
            message = (
                "skipping boxes that have no area, reversed corners, or huge or non-finite values"
            )
            warnings.warn(message, stacklevel=3)
        self._watch_steps(step_seconds)
        self.camera_motion, self._point_scale = camera.motion, point_scale
        given = FrameInput(detections, now, step_seconds, camera, size, frame, side)
        self._outcome = outcome = self._advance(given)[1]
        shown = np.flatnonzero(outcome.accepted & outcome.confirmed)
        tracks = outcome.tracks.select(shown[outcome.tracks.ids[shown].argsort()])
        tracks = self._as_reported(tracks, points=side > 0)
        return tracks if origin is None else replace(tracks, _origin=origin)

    @locked
    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, the settings and the tracks so far, for `load`.

        Args:
            path: of the file, which is replaced in one step.
        """
        own = {"fps": self.fps, "frame_size": self.frame_size, "camera_motion": self.camera_motion}
        state = {"format": STATE_FORMAT, **own, **core_state(self._core)}
        state["camera"] = camera_state(self._camera)
        state["points"] = self._point_scale and vars(self._point_scale)
        header = Checkpoint(self.model, self.settings).header()
        weights = {PREFIX + name: weight for name, weight in self.model.weights.items()}
        write_archive(Path(path), {"model": weights, "gtr_plus": header, "state": state})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote, in this release or an earlier one. The file can run no code.

        Returns:
            A tracker that goes on where the saved one was.

        Raises:
            InputError: if the file is damaged, or holds no saved tracker.
        """
        content = read_checkpoint_file(path)
        checkpoint = build_checkpoint(content, path)
        try:
            state = migrate_state(content["state"], content["gtr_plus"])
            tracker = cls(state["fps"], state["frame_size"], weights=checkpoint)
            tracker.camera_motion = state["camera_motion"]
            restore_core(tracker._core, state)
            restore_camera(tracker._camera, state["camera"])
            tracker._point_scale = state["points"] and restore_point_scale(state["points"])
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} holds no saved tracker") from error
        if state["format"] > STATE_FORMAT:
            raise InputError(f"{path} needs a newer release of GTR+")
        return tracker

    @locked
    def __getstate__(self) -> dict[str, Any]:
        """For copies and pickles, which get a lock of their own."""
        state = {name: value for name, value in vars(self).items() if name != "_lock"}
        return state | copy.deepcopy({"_core": self._core, "_camera": self._camera})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __copy__(self) -> Self:
        """A shallow copy would share its tracks with the original."""
        return copy.deepcopy(self, {id(self.model): self.model})

    @property
    @locked
    def live_ids(self) -> set[int]:
        """Of the tracks that are active or lost. Any other id so far has ended for good."""
        return set(self._core.table.stats["id"].tolist()) - {0}

    def provisional_tracks(self, time: float | None = None) -> ProvisionalTracks:
        """The latest frame's tracks with the unconfirmed ones, for the look-ahead.

        With a later `time`, they are proposals for a frame that is not detected on.
        """
        outcome = self._outcome
        assert outcome is not None
        keys = self._core.table.stats["key"]
        # A track that is confirmed within the look-ahead is reported from its first detection.
        shown = outcome.accepted | (~outcome.confirmed & (outcome.tracks.detection_index >= 0))
        tracks = replace(outcome.tracks, ids=outcome.keys).select(shown)
        if time is not None:
            shifts = shifts_after(self._core.table, time - self._core.now)[
                keys.searchsorted(tracks.ids)
            ]
            undetected = np.full(len(tracks), -1), np.full(len(tracks), np.nan)
            boxes = tracks.boxes + np.tile(shifts, 2)
            tracks = Tracks(tracks.ids, boxes, tracks.scores, tracks.classes, *undetected)
        tracks = self._as_reported(tracks, points=self._point_scale is not None)
        return ProvisionalTracks(tracks, outcome.confirmed[shown], set(keys.tolist()))

    @property
    def uses_pixels(self) -> bool:
        """Whether it takes appearance from `frame`."""
        return self._core.appearance.uses_pixels

    def _as_reported(self, tracks: Tracks, points: bool) -> Tracks:
        if self.model.settings.geometry:
            tracks = replace(
                tracks, scores=calibrate(tracks.scores, self.settings.score_temperature)
            )
        return as_points(tracks) if points else tracks

    def _new_core(self) -> TrackerCore:
        return TrackerCore(self.model.settings, self.settings)

    def _advance(self, given: FrameInput) -> tuple[Step, Outcome]:
        step = self._core.prepare(given)
        return step, self._core.commit(step, self.model.predict(step.graph))

    def _takes_points(self, boxes: np.ndarray) -> bool:
        """A frame with neither is of the kind that came before."""
        before = self._point_scale is not None
        if not boxes.size:
            return before
        points = are_points(boxes)
        if points and not self.model.settings.geometry:
            raise InputError("points need a model with geometry")
        if points != before and (before or self._core.last_key):
            raise InputError("a tracker takes boxes or points, not both; call reset() in between")
        return points

    def _follow_camera(
        self,
        given: Any,
        frame: np.ndarray | None,
        detections: Detections,
        size: tuple[float, float] | None,
    ) -> CameraMove:
        if given is None and frame is not None and self.settings.camera_compensation:
            return self._camera.update(frame, detections, size)
        if not isinstance(given, CameraMove):  # one of those was estimated in another thread
            given = NO_MOVE if given is None else CameraMove(read_camera_motion(given), cut=False)
        self._camera = CameraEstimator()  # its last frame is no longer the previous one
        return given

    def _watch_steps(self, seconds: float) -> None:
        """Warn once if frames keep coming too far apart for any track to last."""
        limit = self.settings.max_lost_seconds
        if self._long_steps < LONG_STEPS:
            self._long_steps = self._long_steps + 1 if seconds > limit + TIME_TOLERANCE else 0
            if self._long_steps == LONG_STEPS:
                warnings.warn(
                    f"frames are {seconds:g} s apart, but a track ends after {limit:g} s; give "
                    "timestamps in seconds, not milliseconds, or raise max_lost_seconds",
                    stacklevel=4,
                )

    def _read_clock(self, timestamp: float | None) -> tuple[float, float]:
        """The time now, and how long it is since the previous frame."""
        before, period = self._core.now if self._core.frame else None, 1 / self.fps
        if timestamp is None:
            return (0.0 if before is None else before + period), period
        now = read_number(timestamp, "timestamp")
        if not math.isfinite(now):
            raise InputError(f"timestamp must be finite, not {timestamp}")
        if before is not None and now < before:
            raise InputError(f"timestamp went backwards, from {before} to {now}")
        return now, period if before is None else now - before
