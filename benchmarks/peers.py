"""GTR+ and twelve public trackers behind one interface: at their defaults, on boxes alone.

All get the recorded camera motion. Pixels are blank.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from gtr_plus import Tracker
from gtr_plus.io.formats import mot


@dataclass
class Clip:
    fps: float
    size: tuple[int, int]
    frames: list[np.ndarray]  # x1, y1, x2, y2, score, class
    motions: dict[int, np.ndarray]


class RecordedCamera:
    """Stands in for a peer's estimator."""

    method = "recorded"
    motion: np.ndarray | None = None

    def apply(self, *_: object) -> np.ndarray:
        return np.eye(2, 3) if self.motion is None else self.motion

    estimate = apply


Update = Callable[[np.ndarray], Any]  # takes a frame of a `Clip`, and gives its library's tracks
Builder = Callable[[str, Clip, RecordedCamera, np.ndarray], Update]


def gtr_plus(name: str, clip: Clip, camera: RecordedCamera, image: np.ndarray) -> Update:
    tracker = Tracker(clip.fps, clip.size)
    return lambda rows: tracker.update(rows[:, :4], rows[:, 4], camera_motion=camera.motion)


def ultralytics(name: str, clip: Clip, camera: RecordedCamera, image: np.ndarray) -> Update:
    from ultralytics.engine.results import Boxes
    from ultralytics.trackers.track import TRACKER_MAP
    from ultralytics.utils import ROOT, YAML

    config = SimpleNamespace(**YAML.load(ROOT / f"cfg/trackers/{name}.yaml"), device="cpu")
    tracker: Any = TRACKER_MAP[name](args=config)
    if name == "ultralytics-tracker":  # it takes the time step and the camera's motion as arguments
        return lambda rows: tracker.update(
            Boxes(rows, image.shape[:2]),
            dt=1 / clip.fps,
            camera_warp=camera.apply().astype(np.float32),
        )
    if hasattr(tracker, "gmc"):
        tracker.gmc = camera
    return lambda rows: tracker.update(Boxes(rows[rows[:, 4] >= 0.1], image.shape[:2]), image)


def trackers(name: str, clip: Clip, camera: RecordedCamera, image: np.ndarray) -> Update:
    from supervision import Detections

    tracker = getattr(import_module("trackers"), f"{name}Tracker")(frame_rate=clip.fps)
    if follows := getattr(tracker, "cmc", None) is not None:
        tracker.cmc = camera
    return lambda rows: tracker.update(
        Detections(rows[:, :4], confidence=rows[:, 4], class_id=rows[:, 5].astype(int)),
        image if follows else None,
    )


def boxmot(
    name: str, clip: Clip, camera: RecordedCamera, image: np.ndarray, embeddings: bool = False
) -> Update:
    from boxmot.trackers.config import load_tracker_config
    from boxmot.trackers.factory import create_tracker
    from boxmot.trackers.specs import TrackerSpec

    embeds = "use_embeddings" in load_tracker_config(name, None, {})
    tracker: Any = create_tracker(
        TrackerSpec(name, options=(("use_embeddings", embeddings),) * embeds)
    )
    if getattr(tracker, "cmc", None) is not None:
        tracker.cmc = camera
    return lambda rows: tracker.update(rows, image)


TRACKERS: dict[Builder, list[str]] = {
    gtr_plus: [""],
    ultralytics: ["ultralytics-tracker", "bytetrack", "botsort", "tracktrack"],
    trackers: ["ByteTrack", "OCSORT", "BoTSORT", "CBIoU"],
    boxmot: ["bytetrack", "botsort", "boosttrack", "occluboost"],
}


def read_clip(folder: Path, detections: str = "det") -> Clip:
    info = mot.read_sequence_info(folder)
    rows = mot.read_boxes(mot.detection_file(folder, detections))
    frames = (rows.at(number) for number in range(1, info.length + 1))
    arrays = [np.c_[f.boxes, f.scores, f.classes].astype(np.float32) for f in frames]
    return Clip(info.fps, info.size, arrays, mot.read_camera(folder, info.length))


def run_clip(build: Builder, name: str, clip: Clip) -> Iterator[tuple[Any, float]]:
    """Each frame's tracks, and the seconds that they took."""
    camera = RecordedCamera()
    update = build(name, clip, camera, np.zeros((*clip.size[::-1], 3), np.uint8))
    for number, rows in enumerate(clip.frames, 1):
        camera.motion, start = clip.motions.get(number), time.perf_counter()
        yield update(rows), time.perf_counter() - start


def boxes_and_ids(tracks: Any) -> np.ndarray:
    """(n, 5), from what a peer returned."""
    if not len(tracks):
        return np.zeros((0, 5))
    if hasattr(tracks, "tracker_id"):  # supervision's, where -1 marks a box with no track
        return np.column_stack([tracks.xyxy, tracks.tracker_id])[tracks.tracker_id >= 0]
    return np.asarray(tracks)[:, :5]
