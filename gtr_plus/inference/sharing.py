"""Lets several live sources use one detector."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from gtr_plus.detectors.base import Detector, DetectorOutput, DetectorWrapper
from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame


class SharedDetector(DetectorWrapper):
    """Frames are served in the order in which they came, in batches where the detector has them.

    Each source waits for its own frame, so under overload all get the same share.
    """

    def __init__(self, detector: Detector) -> None:
        super().__init__(detector)
        self._waiting: deque[tuple[Frame, Future[DetectorOutput]]] = deque()
        self._pool, self._lock = ThreadPoolExecutor(self.workers), threading.Lock()

    def detect_batch(self, frames: Sequence[Frame]) -> list[DetectorOutput]:
        jobs = [(frame, Future[DetectorOutput]()) for frame in frames]
        for job in jobs:
            self._waiting.append(job)
            self._pool.submit(self._serve)
        return [future.result() for _, future in jobs]

    def warm_up(self, size: Size) -> None:
        self._pool.submit(self.detector.warm_up, size).result()

    def _serve(self) -> None:
        with self._lock:
            jobs = [
                self._waiting.popleft() for _ in range(min(len(self._waiting), self.batch_size))
            ]
        if jobs:  # otherwise an earlier batch took them
            self._run_batch(jobs)

    def _run_batch(self, jobs: Sequence[tuple[Frame, Future[DetectorOutput]]]) -> None:
        """Retry a failed batch frame by frame, so that an error reaches only its own source."""
        try:
            outputs = self.detector.detect_batch([frame for frame, _ in jobs])
            completed_jobs = list(zip(jobs, outputs, strict=True))
        except BaseException as error:  # a future with no result would block its source forever
            if len(jobs) == 1:
                jobs[0][1].set_exception(error)
            else:
                for job in jobs:
                    self._run_batch([job])
            return
        for (_, future), output in completed_jobs:
            future.set_result(output)
