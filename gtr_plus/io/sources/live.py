"""Keeps up with a camera or a stream: drops what the reader is too slow for, and reconnects."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing
from itertools import count

import cv2
import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.addresses import Address
from gtr_plus.io.sources.connections import RawFrame, connect
from gtr_plus.io.sources.containers import SourceUnavailableError
from gtr_plus.io.sources.repeats import RepeatFilter

RECONNECT_SECONDS = 60.0
BACKLOG_SECONDS = 0.3  # of frames that may wait; networks deliver them in bursts
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 2.0  # between attempts to connect
POLL_SECONDS = 0.05
CLOSING_SECONDS = 1.0  # a stalled read ends later by itself, and must not hold up the outputs
MIN_STEP, MAX_CLOCK_JUMP = 1e-3, 60.0  # seconds


class LiveClock:
    """Seconds since the first frame: by the sender's clock while it is sound, else by arrival."""

    def __init__(self) -> None:
        self.now = 0.0
        self.sent: float | None = None
        self.arrived: float | None = None

    def tick(self, sent: float | None, arrived: float) -> float:
        if self.arrived is not None:
            step = arrived - self.arrived
            if sent is not None and self.sent is not None:
                step = sent - self.sent if 0 < sent - self.sent < step + MAX_CLOCK_JUMP else step
            self.now += max(step, MIN_STEP)
        self.sent, self.arrived = sent, arrived
        return self.now


def retry_connection[Result](open_connection: Callable[[], Result], timeout: float) -> Result:
    """Call `open_connection` until it raises no `SourceUnavailableError`.

    Args:
        open_connection: makes the first connection to a source.
        timeout: the seconds for which to retry. With 0, the first error is raised as it is.

    Returns:
        The result of `open_connection`.
    """
    outage = _Outage(timeout)
    while True:
        try:
            return open_connection()
        except SourceUnavailableError as error:
            if not timeout:
                raise
            time.sleep(outage.record_failure(error))


class _Outage:
    """The consecutive failures to reach one source."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.start_time: float | None = None

    def record_failure(self, error: InputError) -> float:
        """Return the seconds to wait before the next attempt, or raise after the timeout."""
        if self.start_time is None:
            self.start_time = time.monotonic()
            if self.timeout:
                message = f"{error}; reconnecting for up to {self.timeout:g} s"
                logging.getLogger(__name__).warning(message)
        elapsed_seconds = time.monotonic() - self.start_time
        if elapsed_seconds >= self.timeout:
            raise InputError(f"{error}; gave up after {elapsed_seconds:.0f} s") from None
        return min(max(elapsed_seconds, FIRST_PAUSE), LONGEST_PAUSE)


class LiveFeed:
    def __init__(self, address: Address, reconnect: float | None) -> None:
        """Connects once, to learn the size and the rate; a wrong address fails here."""
        self.address = address
        self.reconnect_timeout = RECONNECT_SECONDS if reconnect is None else reconnect
        with closing(connect(address)) as raw_frames:
            first = next(raw_frames)
        self.size, self.fps, self.stopped = first.size, first.fps, False
        self.segmented = first.segmented

    def stop(self) -> None:
        """End the frames, even while none arrive. A signal handler may call it."""
        self.stopped = True

    def frames(self) -> Generator[Frame]:
        """Numbered without gaps. The timestamps, and `dropped`, tell what was left out."""
        backlog: deque[tuple[int, float, RawFrame]] = deque(
            maxlen=math.ceil(BACKLOG_SECONDS * self.fps)
        )
        arrival, closed = threading.Condition(), threading.Event()
        ended: Future[None] = Future()

        def receive() -> None:
            try:
                start = None
                for received, (timestamp, raw_frame) in enumerate(
                    self._timed_raw_frames(closed), 1
                ):
                    start = start or time.monotonic()
                    with arrival:
                        # A segment's frames come early, and wait for room until they are due.
                        due = start + timestamp if raw_frame.segmented else 0
                        while len(backlog) == backlog.maxlen and time.monotonic() < due:
                            if closed.is_set():
                                return
                            arrival.wait(POLL_SECONDS)
                        backlog.append((received, timestamp, raw_frame))
                        arrival.notify()
                ended.set_result(None)
            except Exception as error:
                ended.set_exception(error)

        # A pool's thread would keep a program from exiting if it never closed the frames.
        (receiver := threading.Thread(target=receive, daemon=True)).start()
        try:
            for number in count(1):
                with arrival:
                    while not (backlog or self.stopped):
                        if ended.done():
                            return ended.result()
                        arrival.wait(POLL_SECONDS)
                    if self.stopped:
                        return
                    behind = len(backlog) == backlog.maxlen and not self.segmented
                    while behind and len(backlog) > 1:  # frames must go anyway, so keep the newest
                        backlog.popleft()
                    received, timestamp, raw_frame = backlog.popleft()
                    arrival.notify()
                yield _as_frame(raw_frame, number, timestamp, self.size, received - number)
        finally:
            closed.set()
            receiver.join(CLOSING_SECONDS)

    def _timed_raw_frames(self, closed: threading.Event) -> Iterator[tuple[float, RawFrame]]:
        """From one connection after another."""
        clock = LiveClock()
        outage = _Outage(self.reconnect_timeout)
        repeats = RepeatFilter()
        latest: RawFrame | None = None
        while not closed.is_set():
            try:
                with closing(connect(self.address, self.segmented)) as raw_frames:
                    for latest in raw_frames:
                        if closed.is_set():
                            return
                        if repeats.is_repeat(latest.position):
                            clock.sent = latest.time
                            continue
                        if outage.start_time is not None:
                            logging.getLogger(__name__).warning(f"{self.address.label} is back")
                        outage.start_time = None
                        yield clock.tick(latest.time, time.monotonic()), latest
                return
            except InputError as error:
                if closed.is_set():
                    return
                # Only a playlist's clock continues on the next connection.
                if latest and latest.position and latest.time is not None:
                    clock.sent = latest.time - latest.clock_offset
                else:
                    clock.sent = None
                repeats.start_connection()
                closed.wait(outage.record_failure(error))


def _as_frame(
    raw_frame: RawFrame, number: int, timestamp: float, size: Size, dropped: int
) -> Frame:
    """At the first size, whatever the source comes back with."""
    picture = raw_frame.picture
    if isinstance(picture, np.ndarray) and raw_frame.size != size:
        picture = cv2.resize(picture, size)
    return Frame(number, timestamp, size, picture, raw_frame.display, dropped=dropped)
