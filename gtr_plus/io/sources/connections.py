"""One connection to a camera or a stream: its pictures, until it fails with an `InputError`."""

import logging
import math
import time
from collections.abc import Generator
from typing import NamedTuple

import av
import cv2
import numpy as np

from gtr_plus.io.display import Display, Size
from gtr_plus.io.sources.addresses import Address
from gtr_plus.io.sources.containers import (
    SEGMENTED_FORMATS,
    SourceUnavailableError,
    explain,
    open_container,
)
from gtr_plus.io.sources.decoding import Decoder
from gtr_plus.io.sources.repeats import PlaylistPosition
from gtr_plus.settings import DEFAULT_FPS

UNTIMED_FORMATS = "mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc"  # FFmpeg makes their times up
MAX_FPS = 240  # some streams state their clock's rate in its place
KEYFRAME_SECONDS = 30.0  # for which data may arrive that gives no picture
SEGMENT_STALL_SECONDS = 30.0  # a playlist is silent until its next segment is whole
MAX_DECODER_THREADS = 4  # each holds a frame back, so a light stream gets one
PIXELS_A_THREAD = 1920 * 1080 * 30  # a second


class RawFrame(NamedTuple):
    picture: av.VideoFrame | np.ndarray
    size: Size
    time: float | None  # by the sender's clock
    fps: float  # as the sender states it
    display: Display = Display()
    segmented: bool = False  # it came in a burst of seconds, as in HLS and fragmented MP4
    position: PlaylistPosition | None = None
    clock_offset: float = 0.0  # seconds in `time` that bridge this connection's discontinuities


def connect(address: Address, segmented: bool = False) -> Generator[RawFrame]:
    """`segmented` says that an earlier connection's frames were."""
    if isinstance(address.target, int):
        return _camera_raw_frames(address.target, address.label)
    return _stream_raw_frames(address, segmented)


def _plausible(fps: float) -> float:
    return fps if 0 < fps <= MAX_FPS else DEFAULT_FPS


def _camera_raw_frames(index: int, label: str) -> Generator[RawFrame]:
    camera = cv2.VideoCapture(index)
    try:
        if not camera.isOpened():
            raise SourceUnavailableError(f"{label} cannot be opened")
        fps = _plausible(camera.get(cv2.CAP_PROP_FPS))
        while (image := camera.read()[1]) is not None:
            yield RawFrame(image, (image.shape[1], image.shape[0]), None, fps)
    finally:
        camera.release()
    raise SourceUnavailableError(f"{label} was lost: it gives no picture")


def _stream_raw_frames(address: Address, segmented: bool) -> Generator[RawFrame]:
    cause, stall = "the stream ended", SEGMENT_STALL_SECONDS if segmented else None
    with open_container(address, stall) as video:
        latest = time.monotonic()
        fps = _plausible(video.get_frame_rate())
        codec = video.stream.codec_context
        threads = math.ceil(codec.width * codec.height * fps / PIXELS_A_THREAD)
        codec.thread_count = min(threads or MAX_DECODER_THREADS, MAX_DECODER_THREADS)
        decoder = Decoder(video, fps)
        is_playlist = video.format_name in SEGMENTED_FORMATS
        is_complete = is_playlist and video.get_stated_duration() > 0
        segmented = is_playlist or video.format_name.startswith("mov")
        has_warned = False
        try:
            for pictures in decoder.packets():
                if decoder.damage_count and not has_warned:
                    has_warned = True
                    logging.getLogger(__name__).warning(f"{address.label} sent damaged data")
                for pixels, display, sent, *_ in pictures:
                    yield RawFrame(
                        pixels,
                        display.size(pixels),
                        None if video.format_name in UNTIMED_FORMATS else sent,
                        fps,
                        display,
                        segmented,
                        _locate_frame(decoder, sent, is_complete) if is_playlist else None,
                        decoder.reader.clock_offset,
                    )
                    latest = time.monotonic()
                if time.monotonic() - latest > KEYFRAME_SECONDS:
                    cause = "its data gives no picture"
                    break
            else:
                if is_complete:
                    return
        except av.FFmpegError as error:
            cause = explain(error)
    raise SourceUnavailableError(f"{address.label} was lost: {cause}")


def _locate_frame(
    decoder: Decoder, frame_time: float | None, is_complete: bool
) -> PlaylistPosition | None:
    if frame_time is None:
        return None
    playlist = decoder.video.playlist
    if playlist is None:
        return PlaylistPosition(0, frame_time, None, 0, is_complete)
    location = decoder.reader.locate_frame(frame_time)
    if location is None:
        return None
    segment, seconds = location
    return PlaylistPosition(
        segment.sequence, seconds, segment.checksum, playlist.newest_sequence, is_complete
    )
