"""One process's share of the sources: files in turn, and then cameras side by side."""

import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gtr_plus.counting.regions import Regions
from gtr_plus.detectors.base import Detector
from gtr_plus.errors import InputError, first_line
from gtr_plus.inference.distributed import ProcessGroup
from gtr_plus.inference.loading import ModelOptions, Models, load_models
from gtr_plus.inference.pipeline import check_options, require_pictures
from gtr_plus.inference.resume import CompletionMarker
from gtr_plus.inference.sharing import SharedDetector
from gtr_plus.inference.writing import RunOptions, SourceReport, SourceWriter, warm_up_tracker
from gtr_plus.io.outputs import OutputPaths
from gtr_plus.io.preview import Preview
from gtr_plus.io.sources.addresses import read_address, safe_label
from gtr_plus.io.sources.opening import open_source
from gtr_plus.modeling.runtime import StoredModel
from gtr_plus.utils.hashing import code_fingerprint, file_stamps, fingerprint
from gtr_plus.utils.signals import deferred_interrupts
from gtr_plus.utils.threads import in_thread

POLL_SECONDS = 0.03
MAX_CONNECTING = 32  # at a time, since a list of recordings may be long


@dataclass
class RunStatistics:
    """What `track_to_files` has done."""

    frames: int = 0
    seconds: float = 0.0
    """From the first frame to the last, without loading."""
    files: list[Path] = field(default_factory=list)
    """The results and videos, be they written now or finished earlier."""
    skipped: int = 0
    """The number of sources that an earlier run had finished."""
    failed: dict[str, str] = field(default_factory=dict)
    """The error of each source that failed or was damaged, by its name."""
    _start: float | None = field(default=None, repr=False)  # after the processes met


class Job(NamedTuple):
    given: str
    paths: OutputPaths
    regions: Regions


class Runner:
    """No source that fails stops the others."""

    def __init__(
        self,
        models: ModelOptions,
        options: RunOptions,
        group: ProcessGroup,
        show: bool,
        redo: bool,
        reconnect: float | None,
    ) -> None:
        self.model_options, self.options, self.group = models, options, group
        self.redo, self.reconnect, self.statistics = redo, reconnect, RunStatistics()
        self.preview = Preview() if show else None
        self._connecting, self._lock = threading.Semaphore(MAX_CONNECTING), threading.Lock()

    def track_all(self, jobs: Sequence[Job]) -> None:
        """Sources are opened before a model is loaded, so that a mistake shows at once.

        No camera waits for another to answer.
        """
        remote = {in_thread(self._connect, job): job for job in jobs if read_address(job.given)}
        files = [(job, self._open(job)) for job in jobs if not read_address(job.given)]
        waiting = set(remote)
        while not any(writer for _, writer in files):
            answered, waiting = wait(waiting, return_when=FIRST_COMPLETED)
            if any(future.result() for future in answered):
                break
            if not waiting:
                return
        models = load_models(self.model_options)
        warm_up_tracker(models.checkpoint)
        model = (
            models.checkpoint.header(),
            *StoredModel.of(models.checkpoint.model).weights.values(),
        )
        self._key = fingerprint(self.model_options, self.options, *model, code_fingerprint())
        with ExitStack() as stack:
            if self.preview:
                stack.enter_context(closing(self.preview))
            for job, writer in files:
                self._track_in_turn(job, writer, models)
            if len(remote) > 1:
                remote = self._track_cameras(remote, models)
            for opened, job in remote.items():
                self._track_in_turn(job, opened.result(), models)

    def _connect(self, job: Job) -> SourceWriter | None:
        with self._connecting:
            return self._open(job)

    def _open(self, job: Job) -> SourceWriter | None:
        options, models = self.options, self.model_options
        with self._guard(job.given):
            reconnect = self.reconnect if read_address(job.given) else None
            source = open_source(job.given, options.fps, reconnect, options.span)
            choices = models.detections, options.stride, options.offline, models.settings
            check_options(source, *choices, job.regions)
            if self.preview:
                require_pictures(source)
            return SourceWriter(source, job.paths, job.regions, options)
        return None

    def _track_in_turn(self, job: Job, writer: SourceWriter | None, models: Models) -> None:
        if writer is None:
            return
        source, statistics, preview = writer.source, self.statistics, self.preview

        def show(image: np.ndarray) -> None:
            assert preview
            preview.post(job.paths.video.stem, image)
            if not preview.refresh():
                writer.stop(KeyboardInterrupt())

        with self._guard(job.given):
            detector, files = models.detector_for(source), writer.files(job.paths)
            # A camera or a URL has no file by which to tell that it is unchanged.
            path = source.path and source.path.resolve()
            identity = str(path), source.fps, source.size, source.length, file_stamps(source.files)
            key = fingerprint(self._key, detector.identity, identity, job.regions)
            marker = CompletionMarker(files, key)
            # Nor does the caller's own detector tell whether it is.
            named = isinstance(self.model_options.detector, str | PathLike | None)
            if path and named and not (self.redo or preview) and marker.is_valid():
                statistics.skipped += 1
                statistics.files += files
                return
            writer.has_complete_results = marker.has_complete_results()
            with deferred_interrupts(writer.stop):
                report = writer.run(
                    detector, models.checkpoint, show if preview else None, self.group.size == 1
                )
            statistics.seconds += report.seconds
            if path and not report.error:
                marker.write()
            elif not report.is_partial:
                marker.remove()
            self._account(writer, report)

    def _track_cameras(
        self, remote: dict[Future[SourceWriter | None], Job], models: Models
    ) -> dict[Future[SourceWriter | None], Job]:
        """Each in a thread, until all have ended. Returns the URLs that are recordings."""
        shared: list[Detector] = []
        writers: list[SourceWriter] = []
        interrupts: list[KeyboardInterrupt] = []

        def stop(interrupt: KeyboardInterrupt) -> None:
            interrupts.append(interrupt)
            for writer in writers:
                writer.stop(interrupt)

        def follow(job: Job, writer: SourceWriter) -> None:
            show = partial(self.preview.post, job.paths.video.stem) if self.preview else None
            with self._guard(job.given):
                self._account(writer, writer.run(shared[0], models.checkpoint, show))

        connecting, recordings, running = dict(remote), {}, list[Future[None]]()
        with deferred_interrupts(stop):
            while (connecting and not interrupts) or not all(future.done() for future in running):
                for opened in [future for future in connecting if future.done() and not interrupts]:
                    job = connecting.pop(opened)
                    if (writer := opened.result()) and writer.live:
                        shared[:] = shared or [SharedDetector(models.detector_for(writer.source))]
                        writers.append(writer)
                        running.append(in_thread(follow, job, writer))
                    elif writer:
                        recordings[opened] = job
                if interrupts or (self.preview and not self.preview.refresh()):
                    stop(interrupts.pop() if interrupts else KeyboardInterrupt())
                time.sleep(POLL_SECONDS)
        self.statistics.seconds += max((writer.report.seconds for writer in writers), default=0)
        if interrupts:
            raise interrupts[0]
        return recordings

    def _account(self, writer: SourceWriter, report: SourceReport) -> None:
        statistics, label = self.statistics, writer.source.label
        with self._lock:
            statistics.frames += report.frames
            statistics.files += report.files
            if statistics._start is None:
                statistics._start = report.started - self.group.met
        if writer.live:
            say(f"dropped {report.dropped} frames of {label} to keep up with it")
        last = report.files[-len(writer.files(writer.paths)) :]
        earlier = ", after earlier parts" * (len(last) < len(report.files))
        say(f"wrote {' and '.join(map(str, last))}{earlier}")
        if report.is_partial:
            say(f"the complete results of an earlier run on {label} are kept")
        for line in writer.describe_totals():
            say(line)
        if isinstance(report.error, KeyboardInterrupt):
            say(f"interrupted: the results of {label} end at frame {report.last_frame}")
            raise report.error
        if report.error:
            raise InputError(f"{report.error}; the results end at frame {report.last_frame}")

    @contextmanager
    def _guard(self, given: str) -> Iterator[None]:
        """An error in the block counts against this source, and goes no further."""
        try:
            yield
        except Exception as error:
            name = safe_label(given)
            self.statistics.failed[name] = first_line(error)
            if isinstance(error, InputError | OSError):
                say(f"error: {error}")
            else:
                say(f"{traceback.format_exc()}error: {name}: {first_line(error)}")


def say(text: str) -> None:
    sys.stderr.write(f"{text}\n")  # in one piece, since processes share the stream
