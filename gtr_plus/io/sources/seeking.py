"""Starts a video late. Frame numbers stay those of the whole, so all before must be counted."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import av

from gtr_plus.io.sources.containers import VideoInput
from gtr_plus.io.sources.packets import PacketReader, VideoPacket

SEEK_MARGIN = 1.0  # seconds; an index has the times of decoding, which come before those of display
GAP_PACKETS = 4  # that a flag for missing data may precede the gap in the timestamps by


def skip_packets(
    reader: PacketReader, time: float, fps: float, key_frame_count: int
) -> tuple[Iterator[VideoPacket], int]:
    """Skip to a key frame. An MP4 is counted by its index; other files are read but not decoded.

    Skipping stops where frames may be lost, since only decoding can number those.

    Args:
        reader: which has not read yet.
        time: in seconds of the file's clock.
        fps: the video's rate.
        key_frame_count: 1 for the last key frame before `time`, 2 for the one before it, and so on.

    Returns:
        The packets from that key frame on, and the number of frames' packets before them.
    """
    has_sought = _seek_by_index(reader.video, time, key_frame_count)
    packets = reader.read_packets()
    groups: deque[list[VideoPacket]] = deque([[]])  # each but the first starts with a key frame
    gap_detector = _GapDetector(fps)
    skipped_count = 0
    with suppress(av.FFmpegError):  # the frames then end early, which is reported
        for item in packets:
            if item.is_frame and has_sought:
                has_sought = False
                entries = reader.video.stream.index_entries
                position = item.packet.pos or 0
                skipped_count = sum(not e.is_discard for e in entries if e.pos < position)
            if item.is_frame and (item.time is None or item.time > time or gap_detector(item)):
                groups[-1].append(item)
                break
            if item.is_frame and item.packet.is_keyframe:
                groups.append([])
                if len(groups) > key_frame_count:
                    skipped_count += sum(earlier.is_frame for earlier in groups.popleft())
            groups[-1].append(item)
    return chain(*groups, packets), skipped_count


def _seek_by_index(video: VideoInput, time: float, key_frame_count: int) -> bool:
    """Seek in an MP4 whose index lists every frame. Return whether it has."""
    stream = video.stream
    if not video.format_name.startswith("mov") or len(stream.index_entries) != stream.frames:
        return False
    if not stream.time_base or time <= 2 * SEEK_MARGIN:
        return False
    limit = (time - SEEK_MARGIN) / stream.time_base
    timestamps = [
        e.timestamp for e in stream.index_entries if e.is_keyframe and e.timestamp <= limit
    ]
    if len(timestamps) <= key_frame_count:
        return False
    # The last timestamp before the next key frame, which selects the one that precedes it.
    target = [*timestamps, int(limit)][-key_frame_count] - 1
    video.container.seek(target, stream=stream)
    return True


class _GapDetector:
    """Tests, for each frame's packet in order, whether frames before it may be lost."""

    def __init__(self, fps: float) -> None:
        self._max_step = 1.5 / fps
        self._last_time: float | None = None
        self._recent_flags: deque[bool] = deque(maxlen=GAP_PACKETS)

    def __call__(self, item: VideoPacket) -> bool:
        packet = item.packet
        previous_time = self._last_time
        self._last_time = (
            None if packet.dts is None else float(packet.dts * (packet.time_base or 0))
        )
        self._recent_flags.append(item.follows_gap)
        if previous_time is None or self._last_time is None:
            return False
        step = self._last_time - previous_time
        return step < 0 or (step > self._max_step and any(self._recent_flags))
