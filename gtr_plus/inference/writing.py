"""Tracks a source into its result file and annotated video."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gtr_plus.checkpoint import Checkpoint
from gtr_plus.counting.counter import TrackCounter
from gtr_plus.counting.regions import Regions
from gtr_plus.detectors import Detector
from gtr_plus.errors import InputError, SourceError
from gtr_plus.inference.pipeline import FrameResult, track_source
from gtr_plus.inference.stride import StrideOption
from gtr_plus.io.formats.counts import CountWriter, LiveCountWriter
from gtr_plus.io.formats.rows import RowWriter, single_line
from gtr_plus.io.formats.summary import SummaryState
from gtr_plus.io.formats.writers import open_writers
from gtr_plus.io.frames import Frame
from gtr_plus.io.outputs import OutputPaths
from gtr_plus.io.overlays import captions, draw_regions
from gtr_plus.io.provenance import is_from_other_source, record_source
from gtr_plus.io.sources.opening import WHOLE, Source
from gtr_plus.io.video import VideoWriter
from gtr_plus.io.visualization import Annotator
from gtr_plus.tracking.tracker import Tracker
from gtr_plus.utils.atomic import lock_output, partial_name
from gtr_plus.utils.threads import map_ahead

DRAWING_DEPTH = 4


@dataclass(frozen=True)
class RunOptions:
    """Those that change what is written, besides `ModelOptions` and each source's regions."""

    stride: StrideOption = 1
    offline: bool = False
    fps: float | None = None
    formats: Sequence[str] = ()
    video: bool = True
    span: tuple[float, float] = WHOLE
    split: float | None = None  # seconds in each part of a live source's files


@dataclass
class SourceReport:
    frames: int = 0
    last_frame: int = 0  # its number; more than `frames` where damage took some
    dropped: int = 0  # of a live source
    seconds: float = 0.0
    started: float = 0.0  # by `time.perf_counter`
    error: BaseException | None = None  # the damage or the interrupt that the results tell of
    files: list[Path] = field(default_factory=list)
    is_partial: bool = False  # the files kept the ending .partial, so earlier results stay


def warm_up_tracker(checkpoint: Checkpoint) -> None:
    """Load the compiled kernels; the very first run compiles them."""
    tracker = Tracker(weights=checkpoint)
    shape = checkpoint.model.settings.appearance_shape
    features = np.zeros((1, *shape)) if shape[0] else None
    frame, still = np.zeros((20, 20, 3), np.uint8), np.eye(2, 3)
    for _ in range(2):
        tracker.update([[0, 0, 10, 20]], [0.9], frame=frame, camera_motion=still, features=features)
    tracker.update([], [], frame=frame, camera_motion=still)


class SourceWriter:
    """A `SourceError`, or a call of `stop`, still leaves valid files of all that was tracked.

    After any other error, such as the detector's, the files keep the ending .partial.
    """

    def __init__(
        self, source: Source, paths: OutputPaths, regions: Regions, options: RunOptions
    ) -> None:
        self.source, self.paths, self.regions, self.options = source, paths, regions, options
        self.live, self.report = source.feed is not None, SourceReport()
        self.video = options.video and source.read_pictures is not None
        self._counter = TrackCounter.from_regions(regions)
        self.has_complete_results = False  # of an earlier run, which a shorter run must not replace
        self._summary_state = SummaryState()
        self._part_start = source.span[0]  # in the source's seconds

    def files(self, paths: OutputPaths) -> list[Path]:
        return paths.files(self.video, self.live, bool(self.regions.counted))

    def describe_totals(self) -> list[str]:
        return [single_line(text) for text in captions(self._counter.totals()).values()]

    def stop(self, interrupt: KeyboardInterrupt) -> None:
        """From any thread, or a signal handler."""
        self.report.error = interrupt
        if self.source.feed:
            self.source.feed.stop()

    def run(
        self,
        detector: Detector,
        checkpoint: Checkpoint,
        show: Callable[[np.ndarray], None] | None = None,
        progress: bool = False,
    ) -> SourceReport:
        source, options, report = self.source, self.options, self.report
        draws, length = (
            self.video or show is not None,
            source.length if source.span == WHOLE else None,
        )

        def watch(frames: Iterator[Frame]) -> Iterator[Frame]:
            frames = takewhile(lambda _: not report.error, frames)
            style = {"leave": False, "unit": "frame", "disable": None if progress else True}
            return iter(tqdm(frames, source.name, length, **style))

        choices: dict[str, Any] = {
            "offline": options.offline,
            "regions": self.regions,
            "watch": watch,
        }
        results = track_source(source, detector, checkpoint, options.stride, draws, **choices)
        detector.warm_up(source.size)
        self.paths.video.parent.mkdir(parents=True, exist_ok=True)
        annotator = Annotator(source.size, detector.names) if draws else None
        report.started = time.perf_counter()

        def read_results() -> Generator[FrameResult]:
            try:
                yield from results
            except (SourceError, KeyboardInterrupt) as error:
                report.error = error

        with closing(read_results()) as readable:
            pending: list[FrameResult] | None = []
            while pending is not None:
                pending = self._write_part(chain(pending, readable), annotator, show)
        report.seconds = time.perf_counter() - report.started
        return report

    def _write_part(
        self,
        results: Iterator[FrameResult],
        annotator: Annotator | None,
        show: Callable[[np.ndarray], None] | None,
    ) -> list[FrameResult] | None:
        """Returns the result that starts the next part, or None at the source's end."""
        report, split = self.report, self.options.split if self.live else None
        paths = self.paths.next_part() if split else self.paths
        origin = self._part_start
        following: list[FrameResult] = []

        def counted() -> Iterator[tuple[FrameResult, dict[str, Any]]]:
            for result in results:
                if split and result.timestamp >= origin + split:
                    self._part_start += (result.timestamp - origin) // split * split
                    following.append(result)
                    self._summary_state.has_next_part = True
                    return
                write_result(result)
                if count_writer:
                    count_writer.write(result)
                report.frames, report.last_frame = report.frames + 1, result.frame_number
                report.dropped = result.dropped
                yield result, self._counter.totals() if annotator else {}

        def draw(counts: tuple[FrameResult, dict[str, Any]]) -> np.ndarray:
            result, totals = counts
            image = result.image
            assert image is not None and annotator
            annotator.draw(image, result, result.timestamp, result.camera_motion)
            draw_regions(image, self.regions, totals)
            if writer:
                writer.write(image, result.timestamp - origin)
            return image

        with ExitStack() as stack:
            targets = stack.enter_context(self._stage_files(paths))
            write_result = stack.enter_context(self._open_result_files(paths, targets))
            count_writer: CountWriter | LiveCountWriter | None = None
            if self.regions.counted:
                writer_type = LiveCountWriter if self.live else CountWriter
                count_writer = writer_type(
                    targets[paths.events], targets[paths.counts], self._counter
                )
                stack.callback(count_writer.close)
            writer = None
            if self.video:
                source = self.source
                writer = VideoWriter(targets[paths.video], source.size, source.fps, self.live)
                stack.callback(writer.close)
            if annotator:
                images = map_ahead(draw, counted(), 1, 0 if self.live else DRAWING_DEPTH)
                for image in stack.enter_context(closing(images)):
                    if show:
                        show(image)
            else:
                deque(counted(), 0)
            if following and isinstance(count_writer, LiveCountWriter):
                count_writer.flush()
            elif count_writer:
                count_writer.finish()
        return following or None

    @contextmanager
    def _stage_files(self, paths: OutputPaths) -> Iterator[dict[Path, Path]]:
        """Lock the files, and yield the path to write for each. Rename them once all are closed."""
        report = self.report
        unstaged_paths = (paths.events, paths.counts) if self.live else ()
        targets = {
            path: path if path in unstaged_paths else partial_name(path)
            for path in self.files(paths)
        }
        with ExitStack() as stack:
            for path in targets:
                stack.enter_context(lock_output(path))
            source_path = self.source.path
            if source_path and is_from_other_source(paths.results[0], source_path):
                raise InputError(
                    f"another run has written {paths.results[0]} for another source; run again"
                )
            yield targets
            report.is_partial = self.has_complete_results and report.error is not None
            if report.is_partial:
                report.files += targets.values()
                return
            for path, target in targets.items():
                if target.exists():  # a video of no frames has no file
                    target.replace(path)
            report.files += targets.keys()
            if source_path:
                record_source(paths.results[0], source_path)

    @contextmanager
    def _open_result_files(
        self, paths: OutputPaths, targets: Mapping[Path, Path]
    ) -> Iterator[Callable[[FrameResult], None]]:
        result_targets = {path: targets[path] for path in paths.results}
        with open_writers(result_targets, self.live, self._summary_state) as write_tracks:
            if not self.live:
                yield write_tracks
                return
            with closing(RowWriter(targets[paths.times], at_once=True)) as times:
                times.write("frame,seconds,dropped\n")

                def write_frame(result: FrameResult) -> None:
                    write_tracks(result)
                    times.write(f"{result.frame_number},{result.timestamp:.3f},{result.dropped}\n")

                yield write_frame
