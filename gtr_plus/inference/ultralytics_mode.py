"""Puts GTR+ behind Ultralytics' `model.track`."""

from os import PathLike
from types import SimpleNamespace
from typing import Any

import numpy as np

from gtr_plus.checkpoint import load_checkpoint
from gtr_plus.errors import InputError
from gtr_plus.tracking.tracker import Tracker

MAX_FPS = 1000  # as in Ultralytics; some streams state their clock rate instead


def use_in_ultralytics[Model](
    model: Model,
    fps: float | None = None,
    *,
    weights: str | PathLike[str] | None = None,
    **settings: Any,
) -> Model:
    """Make `model.track(...)` track with GTR+, in place of the tracker that `tracker=` names.

    Args:
        model: a loaded `YOLO` or `RTDETR`. Its `predict` stays as it is.
        fps: the rate of the frames that are tracked. By default the video's, or 30 for images.
        weights: a GTR+ checkpoint, or "open". By default, the shipped one.
        **settings: as for `Tracker`.

    Returns:
        The same model.
    """
    if not hasattr(model, "add_callback"):
        raise InputError(f"model must be a loaded YOLO or RTDETR, not {type(model).__name__}")
    checkpoint = load_checkpoint(weights)
    Tracker(fps, weights=checkpoint, **settings)  # a bad setting should not wait for a frame

    def prepare_trackers(predictor: Any) -> None:
        """Ultralytics has made its own by now, one for each stream, unless it kept ours."""
        if predictor.args.mode != "track":
            return
        # On CUDA, this pool would run the camera estimator of Ultralytics' tracker.
        predictor._tracker_pool = None
        for index, adapter in enumerate(predictor.trackers):
            if not isinstance(adapter, _Adapter):
                adapter = _Adapter(Tracker(weights=checkpoint, **settings))
                predictor.trackers[index] = adapter
            adapter.tracker.fps = fps or _get_frame_rate(predictor, index) or adapter.tracker.fps
            adapter.elapsed_frames = _count_elapsed_frames(predictor, index)
            adapter.is_enabled = predictor.dataset.mode != "image" or _is_persistent(predictor)

    # It must precede Ultralytics' callback, which an earlier `model.track` has registered.
    model.callbacks["on_predict_batch_start"].insert(0, prepare_trackers)  # type: ignore[attr-defined]
    return model


def _get_stream_value(predictor: Any, name: str, stream_index: int) -> Any:
    """Return an attribute of the loader, which is a list if the loader reads streams."""
    value = getattr(predictor.dataset, name, None)
    if isinstance(value, list | tuple):
        return value[stream_index] if stream_index < len(value) else None
    return value


def _get_frame_rate(predictor: Any, stream_index: int) -> float | None:
    """Return the rate of the frames that `vid_stride` keeps, or None if it is unknown."""
    rate = _get_stream_value(predictor, "fps", stream_index)
    return rate / predictor.args.vid_stride if rate and 0 < rate < MAX_FPS else None


def _count_elapsed_frames(predictor: Any, stream_index: int) -> float:
    """Return the periods since the previous frame. It exceeds 1 if a stream has dropped frames."""
    step = _get_stream_value(predictor, "frame_steps", stream_index)
    return step / predictor.args.vid_stride if step else 1


def _is_persistent(predictor: Any) -> bool:
    """Return `model.track`'s `persist`, which Ultralytics stores only in its partial callbacks."""
    callbacks = predictor.callbacks["on_predict_postprocess_end"]
    return any(getattr(callback, "keywords", {}).get("persist") for callback in callbacks)


class _Adapter:
    """What Ultralytics asks of a tracker."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.is_enabled = (
            True  # false for independent images, which keep their boxes and get no ids
        )
        self.elapsed_frames = 1.0
        self.timestamp: float | None = None

    @property
    def tracked_stracks(self) -> list[SimpleNamespace]:
        """If `update` returns no rows, Ultralytics hides the detections unless this is active."""
        return [SimpleNamespace(is_activated=not self.is_enabled)]

    def reset(self) -> None:
        self.tracker.reset()
        self.timestamp = None

    def update(self, detections: Any, image: np.ndarray, **_: Any) -> np.ndarray:
        """Rows of a box, the id, score and class, and the detection's row, which each one needs."""
        if not self.is_enabled:
            return np.zeros((0, 8), np.float32)
        elapsed_seconds = self.elapsed_frames / self.tracker.fps
        self.timestamp = 0.0 if self.timestamp is None else self.timestamp + elapsed_seconds
        tracks = self.tracker.update(
            detections.xyxy, detections.conf, detections.cls, image, self.timestamp
        )
        seen = tracks.select(tracks.detection_index >= 0)
        rows = seen.detection_index
        boxes = detections.xywhr[rows] if hasattr(detections, "xywhr") else seen.boxes
        columns = boxes, seen.ids, seen.detection_scores, seen.classes, rows
        return np.column_stack(columns).astype(np.float32)
