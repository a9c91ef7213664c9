"""Videos, folders of images, MOTChallenge sequence folders, cameras and URLs, as frames."""

import math
import os
from bisect import bisect_left
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted, ns
from PIL import Image

from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.formats.mot import IMAGE_SUFFIXES, read_sequence_info, sequence_frames
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.addresses import Address, SourceName, read_address
from gtr_plus.io.sources.containers import (
    Place,
    is_recording,
    label_of,
    open_container,
)
from gtr_plus.io.sources.decoding import TOLERANCE
from gtr_plus.io.sources.filenames import find_entry
from gtr_plus.io.sources.live import LiveFeed, retry_connection
from gtr_plus.io.sources.recordings import read_recording
from gtr_plus.settings import DEFAULT_FPS
from gtr_plus.tracking.inputs import FRAME_LIMIT, check_picture_size
from gtr_plus.utils.checks import FRAME_RATE, NOT_NEGATIVE, Range, check_value
from gtr_plus.utils.threads import map_ahead, share_of_cores

IMAGE_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP"
MAX_IMAGE_READERS = 8
WHOLE = 0.0, math.inf

Frames = Generator[Frame]


@dataclass(frozen=True)
class Source:
    place: Place
    name: str
    fps: float
    size: Size
    length: int | None  # frames, where the source says
    read_pictures: Callable[[], Frames] | None
    files: Sequence[Path] = ()  # that hold the pictures
    feed: LiveFeed | None = None  # where it is live
    span: tuple[float, float] = WHOLE  # the seconds to read
    # `read_pictures`, for a late start or a stride. It may give more than those need.
    read_some: Callable[[float, int], Frames] | None = None

    @property
    def label(self) -> str:
        """For messages. It holds no password."""
        return label_of(self.place)

    @property
    def path(self) -> Path | None:
        """None for a camera or a URL."""
        return self.place if isinstance(self.place, Path) else None

    def frames(self, stride: int = 1) -> Frames:
        """Those of its span. With a `stride`, the frames between may come undecoded."""
        if self.read_pictures is None:
            numbers = range(max(int(self.span[0] * self.fps), 1), (self.length or 0) + 1)
            frames = (Frame(number, (number - 1) / self.fps, self.size, None) for number in numbers)
        elif self.read_some and (self.span[0] or stride > 1):
            frames = self.read_some(self.span[0], stride)
        else:
            frames = self.read_pictures()
        return frames if self.span == WHOLE else self._within_span(frames)

    def _within_span(self, frames: Frames) -> Frames:
        (start, end), found = self.span, False
        with closing(frames):
            for frame in frames:
                if frame.timestamp >= end - TOLERANCE:
                    break
                if found := frame.timestamp >= start - TOLERANCE:
                    yield frame
        if not (found or self.feed):
            until = f"to {end:g} s" if end < math.inf else "s on"
            raise InputError(f"{self.label} has no frame from {start:g} {until}")


def read_span(start: float | None, end: float | None) -> tuple[float, float]:
    start = 0.0 if start is None else check_value("start", start, float, Range(0, 1e9))
    if end is None:
        return start, math.inf
    return start, check_value("end", end, float, Range(start, excludes_low=True))


def open_source(
    given: SourceName,
    fps: float | None = None,
    reconnect: float | None = None,
    span: tuple[float, float] = WHOLE,
) -> Source:
    """`fps` is the rate of a folder of images, and `reconnect` the patience with a live source."""
    if reconnect is not None:
        check_value("reconnect", reconnect, float, NOT_NEGATIVE)
    if fps is not None:
        check_value("fps", fps, float, FRAME_RATE)
    if address := read_address(given):
        # By default, a wrong address fails at once.
        source = retry_connection(partial(_open_address, address, fps, reconnect), reconnect or 0)
    else:
        source = _open_path(Path(str(given) if isinstance(given, int) else given), fps)
    if reconnect is not None and not source.feed:
        raise InputError(f"{source.label} is not live; reconnect is for cameras and streams")
    source = replace(source, span=span)
    if span[0] and not source.feed:  # a start past the end should not wait for a detector
        with closing(source.frames()) as frames:
            next(frames)
    return source


def _open_path(path: Path, fps: float | None) -> Source:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    has_sequence_info = find_entry(path, "seqinfo.ini").exists()
    video_path = find_entry(path, "video.mp4") if path.is_dir() else path
    if not (has_sequence_info or video_path.exists()):
        image_directory = find_entry(path, "img1")
        source = _open_images(
            image_directory if image_directory.is_dir() else path, fps or DEFAULT_FPS
        )
    elif fps is not None:
        raise InputError(f"{path} states its own frame rate; fps is for folders of images")
    elif has_sequence_info:
        source = _open_sequence(path)
    else:
        source = _open_video(video_path)
    return replace(source, place=path, name=source_name(path))


def source_name(path: Path) -> str:
    return Path(os.path.abspath(path)).name if os.path.isdir(path) else path.stem  # noqa: PTH100, PTH112


def _open_sequence(folder: Path) -> Source:
    info = read_sequence_info(folder)
    if (frames := sequence_frames(folder, info)) is None:
        return Source(folder, folder.name, info.fps, info.size, info.length, None)
    if frames.is_dir():
        return _open_images(frames, info.fps)
    return in_stated_pixels(_open_video(frames), info.size)


def in_stated_pixels(video: Source, size: Size) -> Source:
    """A sequence's boxes may be in the stored pixels of a video that players stretch."""
    if size == video.size or not (size[0] == video.size[0] or size[1] == video.size[1]):
        return video

    def frames(start: float = 0.0, stride: int = 1) -> Frames:
        with closing(replace(video, span=(start, math.inf)).frames(stride)) as stretched:
            yield from (replace(frame, size=size) for frame in stretched)

    return replace(video, size=size, read_pictures=frames, read_some=frames)


def read_image(path: Path) -> np.ndarray:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    _check_stated_size(data, path)
    if not data or (image := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)) is None:
        raise InputError(f"{path} is not a readable image")
    return image


def _check_stated_size(data: bytes, path: Path) -> None:
    """OpenCV tells the size only once it has filled the memory. Damage is left for it to judge."""
    try:
        size = Image.open(BytesIO(data), formats=IMAGE_FORMATS).size
    except Image.DecompressionBombError:
        raise InputError(f"{path} is too large; {FRAME_LIMIT}") from None
    except Exception:  # each format's reader has its own
        return
    check_picture_size(*size, path)


def list_images(folder: Path) -> list[Path]:
    """In natural order."""
    files = [p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and p.name[0] != "."]
    if not files:
        raise InputError(f"{folder} holds no images, and is not a sequence folder")
    return natsorted(files, key=lambda file: file.stem, alg=ns.IGNORECASE)


def _open_images(folder: Path, fps: float) -> Source:
    files = list_images(folder)
    return replace(open_image_files(files, [index / fps for index in range(len(files))]), fps=fps)


def open_image_files(files: Sequence[Path], times: Sequence[float]) -> Source:
    height, width = read_image(files[0]).shape[:2]
    fps = 1 / (times[1] - times[0]) if len(times) > 1 else DEFAULT_FPS
    frames, folder = partial(_image_frames, files, times, (width, height)), files[0].parent
    return Source(
        folder, folder.name, fps, (width, height), len(files), frames, files, read_some=frames
    )


def _image_frames(
    files: Sequence[Path], times: Sequence[float], size: Size, start: float = 0.0, stride: int = 1
) -> Frames:
    readers = min(share_of_cores(cv2.getNumberOfCPUs()), MAX_IMAGE_READERS)
    first = bisect_left(times, start - TOLERANCE) if start else 0
    images = map_ahead(read_image, files[first::stride], readers, depth=readers)
    for number, (file, time) in enumerate(
        zip(files[first:], times[first:], strict=True), first + 1
    ):
        if (number - first - 1) % stride:
            yield Frame(number, time, size, None, undecoded=True)
            continue
        image = next(images)
        if image.shape[1::-1] != size:
            images.close()
            raise InputError(f"{file} is {image.shape[1::-1]}, but the first image is {size}")
        yield Frame(number, time, size, image)


def _open_address(address: Address, fps: float | None, reconnect: float | None) -> Source:
    if fps is not None:
        raise InputError(f"{address.label} keeps its own time; fps is for folders of images")
    if isinstance(address.target, str):
        with open_container(address) as video:
            has_end = is_recording(video)
        if has_end:
            return _open_video(address)
    feed = LiveFeed(address, reconnect)
    return Source(address, address.name, feed.fps, feed.size, None, feed.frames, feed=feed)


def _open_video(place: Place) -> Source:
    with open_container(place) as video:
        fps = video.get_frame_rate()
        length = video.get_frame_count()
    frames, files = partial(read_recording, place, fps), [place] if isinstance(place, Path) else []
    for first in islice(frames(), 1):
        return Source(place, place.name, fps, first.size, length, frames, files, read_some=frames)
    raise InputError(f"{label_of(place)} holds no frames")
