"""Stretches of a sequence, as boxes alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.training.data.records import Record, SequenceRecord


@dataclass(frozen=True, eq=False)
class Clip:
    """Frames count from 0."""

    detections: BoxRows
    truth: BoxRows  # targets, and distractors with a score of 0
    times: np.ndarray  # (frames,), seconds
    cameras: np.ndarray | None  # (frames, 3, 3), from the first frame's pixels to each frame's
    size: tuple[float, float] | None
    picture: Callable[[int], np.ndarray] | None = None  # gives a frame's, at any scale
    embed: Callable[[int, np.ndarray], np.ndarray] | None = None  # a frame's boxes -> embeddings
    as_points: bool = False  # the tracker gets the boxes' centres alone

    def __len__(self) -> int:
        return len(self.times)

    def camera_motion(self, frame: int) -> np.ndarray | None:
        if self.cameras is None or frame == 0:
            return None
        return (self.cameras[frame] @ np.linalg.inv(self.cameras[frame - 1]))[:2]

    def follow_camera(self, box: np.ndarray, frame: int) -> np.ndarray:
        """(frames, 4): where a box that lies on the background of one frame is in each."""
        if self.cameras is None:
            return np.tile(box, (len(self), 1))
        moves = self.cameras @ np.linalg.inv(self.cameras[frame])
        centres = moves[:, :2] @ (*(box[:2] + box[2:]) / 2, 1)
        half = np.sqrt(np.abs(np.linalg.det(moves)))[:, None] * (box[2:] - box[:2]) / 2
        return np.hstack([centres - half, centres + half])

    def take(self, frames: np.ndarray) -> "Clip":
        """These frames, in this order."""
        place = np.full(len(self), -1)
        place[frames] = np.arange(len(frames))

        def renumber(rows: BoxRows) -> BoxRows:
            rows = rows[np.flatnonzero(place[rows.frames] >= 0)]
            return replace(rows, frames=place[rows.frames]).sorted()

        times = np.abs(self.times[frames] - self.times[frames[0]])
        cameras = None if self.cameras is None else self.cameras[frames]
        picture = self.picture and partial(_picture_at, self.picture, frames)
        detections, truth = renumber(self.detections), renumber(self.truth)
        return Clip(detections, truth, times, cameras, self.size, picture)


def _picture_at(picture: Callable[[int], np.ndarray], frames: np.ndarray, frame: int) -> np.ndarray:
    return picture(frames[frame])


def box_rows(frames: np.ndarray, ids: np.ndarray, boxes: np.ndarray) -> BoxRows:
    """Targets in plain view."""
    count = len(frames)
    return BoxRows(frames, ids, boxes, np.ones(count), np.zeros(count, np.int64), np.ones(count))


def keep_in_view(clip: Clip, random: np.random.Generator) -> Clip:
    """Drop what lies outside the frame. Sets differ in how far, and in whether they cut boxes."""
    assert clip.size is not None
    limits, least, cuts = np.tile(clip.size, 2), random.uniform(0.1, 0.5), random.random() < 0.7

    def inside(rows: BoxRows) -> BoxRows:
        cut = rows.boxes.clip(0, limits)
        shares = ((cut[:, 2:] - cut[:, :2]) / (rows.boxes[:, 2:] - rows.boxes[:, :2])).prod(1)
        return (replace(rows, boxes=cut) if cuts else rows)[shares > least]

    return replace(clip, detections=inside(clip.detections), truth=inside(clip.truth))


def load_clip(record: Record) -> Clip:
    """All of a record. A still image is one frame."""
    truth, files = record.training_truth(), record.detections()
    if record.class_map:
        classes = np.array(record.class_map)[truth.classes]
        truth = replace(truth, classes=classes, scores=truth.scores * (classes >= 0))
    detections, truth = (
        replace(rows, frames=rows.frames - 1)[(rows.boxes[:, 2:] > rows.boxes[:, :2]).min(1)]
        for rows in (truth[:0] if files is None else files.rows, truth)
    )
    if not isinstance(record, SequenceRecord):
        return Clip(detections, truth, np.array(record.times()), None, None)
    info, length = record.info, record.length
    cameras = None
    if files is not None and files.camera_motions:
        cameras = np.tile(np.eye(3), (length, 1, 1))
        for frame in range(1, length):
            cameras[frame, :2] = files.camera_motions.get(frame + 1, np.eye(2, 3))
            cameras[frame] = cameras[frame] @ cameras[frame - 1]
    size = float(info.size[0]), float(info.size[1])
    return Clip(detections, truth, np.arange(length) / info.fps, cameras, size)


def warp_clip(clip: Clip, transforms: np.ndarray) -> Clip:
    """Move the pixels by one 3x3 transform that keeps boxes upright, or by one for each frame."""
    transforms = np.broadcast_to(transforms, (len(clip), 3, 3))

    def move(rows: BoxRows) -> BoxRows:
        own = transforms[rows.frames]
        corners = rows.boxes.reshape(-1, 2, 2) @ own[:, :2, :2].mT + own[:, None, :2, 2]
        return replace(rows, boxes=np.sort(corners, axis=1).reshape(-1, 4))

    cameras = None if clip.cameras is None else transforms @ clip.cameras
    return Clip(move(clip.detections), move(clip.truth), clip.times, cameras, clip.size)
