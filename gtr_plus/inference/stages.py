"""The steps from frames to tracks. Each takes a stream and gives one, in frame order."""

import logging
import math
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

import numpy as np

from gtr_plus.counting.regions import Regions
from gtr_plus.detectors import Detector, DetectorOutput
from gtr_plus.inference.stillness import StillnessGate
from gtr_plus.inference.stride import AutoStride, Stride
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import Source
from gtr_plus.settings import TrackerSettings
from gtr_plus.tracking.inputs import read_detections
from gtr_plus.tracking.motion.camera import NO_MOVE, CameraEstimator, CameraMove
from gtr_plus.tracking.offline import OfflineTracker, last_frames
from gtr_plus.tracking.postprocess.confirmation import STRONG_DETECTIONS
from gtr_plus.tracking.postprocess.lookahead import ProvisionalTracks
from gtr_plus.tracking.results import Tracks
from gtr_plus.tracking.tracker import Tracker
from gtr_plus.utils.threads import map_ahead, read_ahead

DECODED_GROUP, DECODED_DEPTH = 4, 2
CAMERA_DEPTH = 1
SETTLING_UPDATES, REST_SECONDS = 16, 0.45  # of the tracker, in a still scene
STILL_CAMERA = CameraMove(np.eye(2, 3), cut=False)
LIVE_HINT_SECONDS = 10.0  # a live source has no end to wait for
MAX_WAITING_FRAMES = 64  # with their pixels, skipped ones included
MIN_BATCHES_UNDER_WAY = 4  # one being gathered, two in detection, and one with the camera


class FramePacket(NamedTuple):
    """A frame on its way through the stages. Where the stride skips it, the rest stay empty."""

    frame: Frame
    skipped: bool
    detections: DetectorOutput | None = None
    preview: np.ndarray | None = None  # a small image, for appearance and the camera's motion
    camera: CameraMove = NO_MOVE
    still: bool = False  # it takes the last detections, since nothing has moved


# What `look_ahead` takes: each frame with its time and its tracks.
Associated = tuple[FramePacket, float, ProvisionalTracks | None]


def detect_frames(
    frames: Iterator[Frame],
    detector: Detector,
    stride: Stride,
    settings: TrackerSettings,
    *,
    threaded: bool,
    keep_images: bool,
    batched: bool = True,
    regions: Regions | None = None,
) -> Generator[FramePacket]:
    """Decoding, detection and the camera's estimate, each in threads of its own if `threaded`."""
    size = max(detector.batch_size // stride.longest, 1) if batched else 1
    depth = 2 * detector.workers
    if keep_images:
        depth = min(depth, max(MAX_WAITING_FRAMES // (size * stride.longest), 1))
    if stride.lag is not None and batched:  # it cannot choose further ahead of the tracker
        size = min(size, stride.lag // MIN_BATCHES_UNDER_WAY)
        depth = min(depth, stride.lag // size - CAMERA_DEPTH - 1)
    detect = partial(_detect, detector, regions, keep_images)
    gate = StillnessGate() if isinstance(stride, AutoStride) and detector.needs_pictures else None
    camera = CameraFollower(detector.camera_motions, settings)
    with ExitStack() as stack:
        if threaded:
            frames = stack.enter_context(closing(read_ahead(frames, DECODED_GROUP, DECODED_DEPTH)))
        batches = _gather(frames, stride, gate, size, keep_images)
        if threaded:
            detected = map_ahead(detect, batches, detector.workers, depth)
            followed = map_ahead(camera, stack.enter_context(closing(detected)), 1, CAMERA_DEPTH)
            batches = stack.enter_context(closing(followed))
        else:
            batches = map(camera, map(detect, batches))
        for batch in batches:
            yield from batch


def associate(
    stream: Iterable[FramePacket], tracker: Tracker, stride: Stride, live: bool = False
) -> Iterator[Associated]:
    """Runs the tracker. The packets that come out no longer hold what only it needed.

    A live source cannot wait to interpolate, so its skipped frames get proposals.
    """
    latest: tuple[Tracks, ProvisionalTracks] | None = None
    still_run, records = 0, isinstance(tracker, OfflineTracker)  # that one needs every frame
    rest, due = min(REST_SECONDS, tracker.settings.max_lost_seconds / 4), 0.0
    for packet in stream:
        time, provisional = packet.frame.timestamp, None
        if (found := packet.detections) is not None:
            still_run = still_run + 1 if packet.still and not records else 0
            # Once a still scene's tracks have settled, most updates would change nothing.
            if latest is None or still_run < SETTLING_UPDATES or time >= due:
                looks = {"features": found.features, "embeddings": found.embeddings}
                tracks = tracker.update(*found[:3], packet.preview, time, packet.camera, **looks)
                latest, due = (tracks, tracker.provisional_tracks()), time + rest
            stride.observe(time, latest[0])
            provisional = latest[1]
            found = found._replace(features=None, embeddings=None)
            packet = packet._replace(detections=found, preview=None)
        elif live:
            provisional = tracker.provisional_tracks(time)
        yield packet, time, provisional


def revise(
    online: Iterable[Associated], tracker: OfflineTracker, pictures: Iterator[Frame] | None
) -> Iterator[Associated]:
    """The same stream with the offline tracks, once it has ended. `pictures` reads it again."""
    packets = [packet for packet, *_ in online]
    finished = tracker.finish()
    ends = last_frames(finished)
    alive: set[int] = set()
    numbered = enumerate(finished)
    for packet in packets:
        provisional = None
        if not packet.skipped:
            index, tracks = next(numbered)
            alive = {key for key in alive.union(tracks.ids.tolist()) if ends[key] >= index}
            provisional = ProvisionalTracks(tracks, np.ones(len(tracks), bool), alive)
        frame = packet.frame if pictures is None else next(pictures)
        yield packet._replace(frame=frame), frame.timestamp, provisional


def hint_at_conf(stream: Iterator[Associated], source: Source, conf: float) -> Iterator[Associated]:
    """The same stream. If it has lasting detections and no confirmed track, say why, once."""
    tops = deque([0.0], STRONG_DETECTIONS)  # the model may start no track on boxes so weak
    best, patience = 0.0, LIVE_HINT_SECONDS if source.feed else math.inf
    for packet, time, provisional in stream:
        yield packet, time, provisional
        if provisional is None or packet.detections is None:
            continue
        if provisional.confirmed.any():
            best = 0.0
            break
        tops.append(max(packet.detections.scores, default=0.0))
        best = max(best, min(tops))
        if best and time > patience:
            break
    if best:
        logging.getLogger(__name__).warning(
            f"{source.label} has given no track: its lasting detections score at most {best:.2f}. "
            f"If they are real, lower --conf (conf= in Python) from {conf:g}"
        )
    yield from stream


def _gather(
    frames: Iterable[Frame],
    stride: Stride,
    gate: StillnessGate | None,
    size: int,
    keep_images: bool,
) -> Iterator[list[FramePacket]]:
    """Batches of `size` frames to detect on, with the skipped frames that come before each."""
    batch: list[FramePacket] = []
    chosen = 0
    for frame in frames:
        wanted = not frame.undecoded and stride.wants(frame.number)
        still = wanted and gate is not None and gate.is_still(frame)
        kept = frame if keep_images or (wanted and not still) else frame.blank()
        batch.append(FramePacket(kept, not wanted, still=still))
        chosen += wanted
        if chosen == size:
            yield batch
            batch, chosen = [], 0
    if batch:
        yield batch


def _detect(
    detector: Detector, regions: Regions | None, keep_images: bool, batch: list[FramePacket]
) -> list[FramePacket]:
    def detected(frame: Frame, found: DetectorOutput) -> FramePacket:
        if regions and regions.ignored and len(found.boxes):
            found = DetectorOutput._make(c if c is None else np.asarray(c) for c in found)
            found = found.select(regions.find_unignored_rows(found.boxes, frame.size))
        preview = None if frame.picture is None else frame.image(frame.preview_size)
        return FramePacket(frame if keep_images else frame.blank(), False, found, preview)

    frames = [packet.frame for packet in batch if not (packet.skipped or packet.still)]
    outputs = zip(frames, detector.detect_batch(frames) if frames else (), strict=True)
    return [p if p.skipped or p.still else detected(*next(outputs)) for p in batch]


class CameraFollower:
    """The camera's move from one detected frame to the next: as recorded, or else estimated.

    It sees the frames in order, so it also gives a still one the latest detections.
    """

    def __init__(self, recorded: Mapping[int, np.ndarray], settings: TrackerSettings) -> None:
        self.recorded, self.settings = recorded, settings
        self.estimator, self.previous = CameraEstimator(), 0
        self.latest: tuple[DetectorOutput | None, np.ndarray | None] = None, None

    def __call__(self, batch: list[FramePacket]) -> list[FramePacket]:
        return list(map(self._follow, batch))

    def _follow(self, packet: FramePacket) -> FramePacket:
        if packet.still:
            camera = STILL_CAMERA if self.settings.camera_compensation else NO_MOVE
            return packet._replace(detections=self.latest[0], preview=self.latest[1], camera=camera)
        if not packet.skipped:
            self.latest = packet.detections, packet.preview
        return packet._replace(camera=self._move(packet))

    def _move(self, packet: FramePacket) -> CameraMove:
        if packet.detections is None:
            return NO_MOVE
        previous, self.previous = self.previous, packet.frame.number
        if self.recorded:
            return CameraMove(self._recorded(previous, packet.frame.number), cut=False)
        if not self.settings.camera_compensation or packet.preview is None:
            return NO_MOVE
        found = packet.detections[:3]
        if np.shape(found[0])[1:] == (2,):  # points hide nothing of the background
            found = np.zeros((0, 4)), np.zeros(0), np.zeros(0)
        valid = read_detections(*found, self.settings.min_score)
        return self.estimator.update(packet.preview, valid, packet.frame.size)

    def _recorded(self, previous: int, frame: int) -> np.ndarray | None:
        total = np.eye(3)
        for number in range(previous + 1, frame + 1):
            if number < 2 or number not in self.recorded:
                return None
            total[:2] = self.recorded[number] @ total
        return total[:2]
