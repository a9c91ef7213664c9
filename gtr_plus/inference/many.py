"""Tracking several cameras at once from Python."""

import logging
import threading
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from queue import SimpleQueue
from typing import Any

from gtr_plus.detectors.registry import DetectorOption, load_detector
from gtr_plus.errors import InputError, SourceError, first_line
from gtr_plus.inference.api import track
from gtr_plus.inference.pipeline import FrameResult
from gtr_plus.inference.sharing import SharedDetector
from gtr_plus.io.sources.addresses import SourceName, safe_label, tag_colliding_urls
from gtr_plus.utils.threads import in_thread

MAX_LIVE_SOURCES = 256
DETECTOR_OPTIONS = "classes", "image_size", "device", "precision"


def track_many[Key](
    sources: Mapping[Key, SourceName] | Sequence[SourceName],
    detector: DetectorOption = None,
    **options: Any,
) -> Generator[tuple[Any, FrameResult]]:
    """Track cameras, streams or files side by side, with one detector and a tracker each.

    Args:
        sources: a list, or a dict that names them.
        detector: as for `load_detector`.
        **options: those of `track`, for all of them.

    Yields:
        A source's place in the list, or its name, and its next result, as they come.

    Raises:
        InputError: once all have ended, if any source, or the detector on any source, has
            failed. Until then, that is only logged.
    """
    if isinstance(sources, str) or not 0 < len(sources) <= MAX_LIVE_SOURCES:
        raise InputError(f"sources must be a list or a dict of 1 to {MAX_LIVE_SOURCES}")
    named: dict[Any, SourceName] = dict(
        sources.items() if isinstance(sources, Mapping) else enumerate(sources)
    )
    named = dict(zip(named, tag_colliding_urls(named.values()), strict=True))
    if detector is not None or options.get("detections") is None:
        choices = {name: options.pop(name) for name in DETECTOR_OPTIONS if name in options}
        options["detector"] = SharedDetector(load_detector(detector, **choices))
    return _merge(named, options)


def _merge(
    sources: dict[Any, SourceName], options: dict[str, Any]
) -> Generator[tuple[Any, FrameResult]]:
    arrivals: SimpleQueue[tuple[Any, FrameResult | Future[None]]] = SimpleQueue()
    taken, closed = {key: threading.Semaphore(0) for key in sources}, threading.Event()

    def follow(key: Any) -> None:
        with closing(track(sources[key], **options)) as results:
            for result in results:
                arrivals.put((key, result))
                taken[key].acquire()  # so a slow reader makes a camera drop frames, not pile them
                if closed.is_set():
                    return

    for key in sources:
        in_thread(follow, key).add_done_callback(lambda ended, key=key: arrivals.put((key, ended)))  # type: ignore[misc]
    running = len(sources)
    errors: dict[str, Exception] = {}  # by message
    try:
        while running:
            key, arrival = arrivals.get()
            if isinstance(arrival, FrameResult):
                taken[key].release()
                yield key, arrival
                continue
            running -= 1
            try:
                arrival.result()
            except Exception as error:
                message = _describe_error(key, error)
                has_traceback = not isinstance(error, InputError)
                logging.getLogger(__name__).warning(message, exc_info=has_traceback)
                errors[message] = error
    finally:
        closed.set()
        for turn in taken.values():
            turn.release()
    if errors:
        raise InputError("; ".join(errors)) from next(iter(errors.values()))


def _describe_error(key: object, error: Exception) -> str:
    if isinstance(error, SourceError):
        return str(error)  # it names the source
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"source {safe_label(str(key))}: {kind}{first_line(error)}"
