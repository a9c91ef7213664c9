"""From a source to tracks. Decoding, detection and association run side by side."""

import os
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gtr_plus.checkpoint import Checkpoint
from gtr_plus.counting.regions import Regions
from gtr_plus.detectors import Detector, DetectorOutput
from gtr_plus.errors import InputError, SourceError
from gtr_plus.inference.stages import associate, detect_frames, hint_at_conf, revise
from gtr_plus.inference.stride import StrideOption, check_stride, open_stride
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import Source
from gtr_plus.settings import refuse_look_ahead
from gtr_plus.tracking.offline import OfflineTracker
from gtr_plus.tracking.postprocess.lookahead import look_ahead
from gtr_plus.tracking.results import TimedTracks
from gtr_plus.tracking.tracker import Tracker
from gtr_plus.utils.threads import DeferredError

PathName = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class FrameResult(TimedTracks):
    """A frame's tracks, and the frame."""

    detections: DetectorOutput | None = field(repr=False)
    """What `detection_index` points into. None where the stride skips the frame."""
    camera_motion: np.ndarray | None = field(repr=False)
    """(2, 3), since the previous detected frame. None where it is unknown."""
    _frame: Frame = field(repr=False)
    has_next_frame: bool = field(default=False, repr=False, kw_only=True)
    """Whether a recording continues after this frame, even if the run stops. False if live."""

    @property
    def image(self) -> np.ndarray | None:
        """BGR. None where the source has no pictures."""
        return None if self._frame.picture is None else self._frame.image()

    @property
    def dropped(self) -> int:
        """How many frames of a live source were left out so far, to keep up with it."""
        return self._frame.dropped


Results = Generator[FrameResult]


class _FrameReader:
    """Reads a source, marks its errors as `SourceError`, and finds its last frame's number."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.last_number = source.length

    def read_frames(self, stride: int) -> Generator[Frame]:
        try:
            with closing(self.source.frames(stride)) as frames:
                yield from frames if self.source.feed else self._read_ahead(frames)
        except InputError as error:
            raise SourceError(str(error)) from error

    def _read_ahead(self, frames: Iterator[Frame]) -> Iterator[Frame]:
        with DeferredError(InputError) as deferred:
            for frame, following in pairwise(chain(deferred.until_error(frames), [None])):
                assert frame is not None
                if following is None and not deferred.error:
                    # Within a frame period of the span's end, the source may go on.
                    is_cut = frame.timestamp + 1.5 / self.source.fps >= self.source.span[1]
                    self.last_number = self.source.length if is_cut else frame.number
                yield frame


def track_source(
    source: Source,
    detector: Detector,
    checkpoint: Checkpoint,
    stride: StrideOption = 1,
    keep_images: bool = True,
    *,
    offline: bool = False,
    regions: Regions | None = None,
    watch: Callable[[Iterator[Frame]], Iterator[Frame]] = iter,
) -> Results:
    """If the source turns out damaged, all that was read is yielded before the error is raised.

    The frames pass through `watch`, which may count them or end them early.
    """
    live = source.feed is not None
    settings = replace(checkpoint.settings, look_ahead=0) if live else checkpoint.settings
    chooser = open_stride(stride, source.fps, settings.max_lost_seconds, live)
    if detector.needs_pictures:
        require_pictures(source)
    estimates_camera = settings.camera_compensation and not detector.camera_motions
    rate = source.fps if stride == "auto" else source.fps / stride
    tracker = (OfflineTracker if offline else Tracker)(rate, source.size, weights=checkpoint)
    needs_pixels = tracker.uses_pixels or estimates_camera or detector.needs_pictures
    if source.length and not (keep_images or needs_pixels):
        source = replace(source, read_pictures=None)
    # Each thread's queue would delay a live source, which decodes in a thread of its own.
    options: dict[str, Any] = {"threaded": source.read_pictures is not None and not live}
    options |= {"batched": not live, "keep_images": keep_images and not offline, "regions": regions}
    decoded_stride = 1 if keep_images or stride == "auto" else stride

    reader = _FrameReader(source)

    def results() -> Results:
        with DeferredError(SourceError) as deferred, ExitStack() as stack:
            frames = stack.enter_context(closing(reader.read_frames(decoded_stride)))
            readable = stack.enter_context(closing(deferred.until_error(watch(frames))))
            detected = detect_frames(readable, detector, chooser, settings, **options)
            stream = associate(stack.enter_context(closing(detected)), tracker, chooser, live)
            stream = hint_at_conf(stream, source, settings.conf)
            if isinstance(tracker, OfflineTracker):
                stream = revise(stream, tracker, source.frames() if keep_images else None)
            latest = None
            for packet, tracks in look_ahead(stream, settings, 1 if live else chooser.longest):
                latest = packet.detections or latest  # a skipped frame takes only blanks from it
                yield FrameResult(
                    *tracks.columns(),
                    frame_number=packet.frame.number,
                    timestamp=packet.frame.timestamp,
                    names=detector.names,
                    frame_size=packet.frame.size,
                    detections=packet.detections,
                    camera_motion=packet.camera.motion,
                    _frame=packet.frame,
                    has_next_frame=not live and packet.frame.number != reader.last_number,
                    started=tracks.started,
                    ended=tracks.ended,
                    **latest.shapes(tracks.detection_index) if latest else {},
                )

    return results()


def check_options(
    source: Source,
    detections: PathName | None,
    stride: StrideOption,
    offline: bool,
    settings: Mapping[str, Any],
    regions: Regions,
) -> None:
    """Refuse those that do not suit the source, before any model is loaded."""
    if detections is None:
        require_pictures(source)
    check_stride(stride)
    regions.require_inside(source.size)
    if source.feed:
        refuse_look_ahead(settings, f"{source.label} is live")
    unsuited = {
        "be tracked offline": offline,
        "take detections from a file": detections is not None,
    }
    for action, asked in unsuited.items():
        if asked and source.feed:
            raise InputError(f"{source.label} is live, so it cannot {action}")


def require_pictures(source: Source) -> None:
    if source.read_pictures is None:
        raise InputError(
            f"{source.label} has no frames (img1/ or video.mp4); it can use detection files"
        )
