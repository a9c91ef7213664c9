"""Numbers the frames of a video that has an end, and reports its damage after the last one."""

import errno
from collections.abc import Generator
from contextlib import closing, suppress
from typing import NamedTuple

import av
from av.video.frame import PictureType

from gtr_plus.errors import InputError
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.containers import Place, explain, label_of, open_container
from gtr_plus.io.sources.decoding import TOLERANCE, Decoder, Picture
from gtr_plus.tracking.inputs import FRAME_LIMIT, check_picture_size

FORMATS_WITH_EXACT_DURATION = "mov", "matroska", "avi"
# With intra refresh, the first complete frame comes up to a whole interval after its key frame.
KEY_FRAME_COUNTS = 1, 2


class _Origin(NamedTuple):
    """What a read from the start tells a later start."""

    time: float  # of frame 1, by the file's clock
    number_offset: int  # a frame's number less the count of packets up to its own


class _SeekOvershootError(Exception):
    """The seek has ended too late for the requested frame to be decoded completely."""


def read_recording(
    location: Place, fps: float, start: float = 0.0, stride: int = 1
) -> Generator[Frame]:
    """Decode a video. Lost frames keep their numbers.

    Args:
        location: a file, or the URL of a recording.
        fps: its rate.
        start: in seconds. The frames begin at or before it, with the numbers of a whole read.
        stride: above 1, a frame that would not be detected on may come undecoded.

    Raises:
        InputError: after the last frame, if the video is damaged after `start`.
    """
    origin = _find_origin(location, fps) if start or stride > 1 else None
    key_frame_counts = KEY_FRAME_COUNTS if origin and start else ()
    for key_frame_count in (*key_frame_counts, None):
        with open_container(location) as video, suppress(_SeekOvershootError):
            decoder = Decoder(video, fps)
            if origin and key_frame_count:
                decoder.skip_to(origin.time + start, key_frame_count)
            if origin and stride > 1:
                decoder.decode_every(stride, origin.time + start)
            skipped_origin = origin if decoder.skipped_count else None
            yield from _number_frames(decoder, label_of(location), start, skipped_origin)
            return


def _number_frames(
    decoder: Decoder, label: str, start: float, origin: _Origin | None
) -> Generator[Frame]:
    """`origin` is None if the decoder has skipped nothing."""
    period = 1 / decoder.fps
    errors: list[str] = []
    frame = None
    frame_count = 0
    lost_count = 0
    first_lost_number = 0
    ignored_damage_count = 0  # from before `start`
    for image, display, time, lost, undecoded_times in _decode_until_failure(decoder, errors):
        if frame is None:
            size = display.size(image)
            check_picture_size(*size, label)
            if origin is None:
                origin_time = (time or 0.0) - lost * period
                number = 0
            elif time is None or time > origin.time + start + TOLERANCE:
                raise _SeekOvershootError
            elif decoder.key_frame_count == 1 and image.pict_type != PictureType.I:
                raise _SeekOvershootError  # the decoder may output a partly refreshed frame
            else:
                origin_time = origin.time
                number = decoder.skipped_count + decoder.leading_count + origin.number_offset
                number -= len(undecoded_times)
            frame = Frame(number, -period, size, None)
        next_number = frame.number + 1
        for index, file_time in enumerate([*undecoded_times, time or 0.0], -len(undecoded_times)):
            timestamp = file_time - origin_time
            if timestamp <= frame.timestamp:
                timestamp = frame.timestamp + period
            is_decoded = index == 0
            number = frame.number + 1 + lost * is_decoded
            content = image if is_decoded else None
            frame = Frame(number, timestamp, size, content, display, undecoded=not is_decoded)
            frame_count += 1
            yield frame
        if frame.timestamp < start + TOLERANCE and start:
            ignored_damage_count = decoder.damage_count
        elif lost:
            lost_count += lost
            first_lost_number = first_lost_number or next_number
    if frame is None and origin is not None:
        raise _SeekOvershootError
    if frame is None and not decoder.stream.codec_context.width:  # FFmpeg has found no valid size
        raise InputError(
            f"{label} is damaged, lacks its codec's parameters, or is too large; {FRAME_LIMIT}"
        )
    if lost_count:
        errors.append(f"{lost_count} frames are lost, from frame {first_lost_number} on")
    errors += _describe_truncation(decoder)
    if errors or decoder.damage_count > ignored_damage_count:
        cause = "; ".join(errors) or "some of its data is corrupt"
        raise InputError(f"{label} is damaged ({cause}); {frame_count} frames could be read")


def _describe_truncation(decoder: Decoder) -> list[str]:
    """Return a message if the packets have ended before the header or the playlist says."""
    if segment_count := decoder.reader.count_missing_final_segments():
        return [f"the last {segment_count} of its segments cannot be read"]
    duration = decoder.video.get_stated_duration()
    end_time = decoder.reader.end_time
    is_exact = decoder.video.format_name.startswith(FORMATS_WITH_EXACT_DURATION)
    if is_exact and end_time < duration - max(3 / decoder.fps, 0.1):
        return [f"it ends at {end_time:.1f} of {duration:.1f} seconds"]
    return []


def _find_origin(location: Place, fps: float) -> _Origin | None:
    """Decode the first frame. Return None if there is none, or it has no timestamp."""
    with open_container(location) as video:
        decoder = Decoder(video, fps)
        with closing(_decode_until_failure(decoder, [])) as images:
            first = next(images, None)
    if first is None or first.time is None:
        return None
    return _Origin(first.time - first.lost_before / fps, first.lost_before - decoder.leading_count)


def _decode_until_failure(decoder: Decoder, errors: list[str]) -> Generator[Picture]:
    """Yield the decoded images. If the reading fails, append the cause to `errors`."""
    try:
        for images in decoder.packets():
            yield from images
    except av.FFmpegError as error:
        # A server that states no size ends a recording by closing the connection.
        if decoder.video.container.size or error.errno != errno.EIO:
            errors.append(explain(error))
        yield from decoder.flush()
