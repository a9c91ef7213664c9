"""Reads a video's packets on one continuous clock, and flags where data may be missing."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import av

from gtr_plus.io.sources.containers import VideoInput
from gtr_plus.io.sources.playlists import Segment

# These skip damaged bytes without an error. Between sound packets lie only short headers,
# and now and then some metadata.
RESYNCING_FORMATS = "matroska,webm", "flv"
MAX_HEADER_BYTES, MAX_METADATA_BYTES = 64, 1024
# These may be concatenated. Where two parts meet, the timestamps may restart, and FFmpeg flags an
# intact packet as corrupt because the continuity counter jumps.
JOINABLE_FORMATS = "mpegts", "mpeg", "hls"
MAX_REORDERED_PACKETS = 16
MAX_LOST_SECONDS = 3600.0  # a later timestamp is itself damaged
MAX_SEGMENT_HISTORY = 256  # more segments than a decoder holds back


class VideoPacket(NamedTuple):
    packet: av.Packet
    follows_gap: bool  # data may be missing, so a gap in the timestamps here means lost frames

    @property
    def is_frame(self) -> bool:
        return self.packet.size > 0 and not self.packet.is_discard

    @property
    def time(self) -> float | None:
        """Of display, in seconds."""
        packet = self.packet
        if packet.pts is None or not packet.time_base:
            return None
        return float(packet.pts * packet.time_base)


class PacketReader:
    """Of a container's first video stream."""

    def __init__(self, video: VideoInput, fps: float) -> None:
        self.video = video
        self.is_joinable = video.format_name in JOINABLE_FORMATS
        self.end_time = 0.0  # of the latest packet of any stream, in seconds
        self.clock_offset = 0.0  # seconds that are added to the stored timestamps
        self.missing_initial_seconds = 0.0  # of a playlist's segments before the first packet
        self._time_base = float(video.stream.time_base or 1)
        self._period = 1 / fps
        self._packet_count = 0
        self._next_byte = 0
        self._last_decode_time: float | None = None  # as stored
        self._recent_times: deque[float] = deque(maxlen=MAX_REORDERED_PACKETS)  # of display
        self._segments: deque[tuple[float, Segment]] = deque(maxlen=MAX_SEGMENT_HISTORY)

    def read_packets(self) -> Iterator[VideoPacket]:
        """Yield the packets, and last an empty one. Raises FFmpeg's error if the reading fails."""
        source = self._demux_video()
        buffered: deque[VideoPacket] = deque()
        while item := buffered.popleft() if buffered else next(source, None):
            if self.is_joinable and item.time is not None:
                item = self._align_packet(item, source, buffered)
            yield item

    def locate_frame(self, time: float) -> tuple[Segment, float] | None:
        """Return the HLS segment of the frame at `time`, and its seconds from that one's start."""
        for start_time, segment in reversed(self._segments):
            if start_time <= time + self._period / 2:
                return segment, time - start_time
        return None

    def count_missing_final_segments(self) -> int:
        """Call it after the last packet."""
        segments = self.video.playlist.pop_segments(math.inf) if self.video.playlist else []
        return sum(segment.checksum is None for segment in segments)

    def _demux_video(self) -> Iterator[VideoPacket]:
        video = self.video
        follows_gap = False
        for packet in video.container.demux():
            is_video = packet.stream is video.stream
            if video.avi_clock and is_video:
                follows_gap |= video.avi_clock.restore_timestamps(packet)
            if video.format_name in RESYNCING_FORMATS and packet.size and packet.pos is not None:
                follows_gap |= self._has_skipped_bytes(packet, packet.pos)
            if packet.pts is not None and packet.time_base:
                end_time = (packet.pts + (packet.duration or 0)) * packet.time_base
                self.end_time = max(self.end_time, float(end_time))
            if is_video:
                self._packet_count += 1
                yield VideoPacket(packet, follows_gap or packet.is_corrupt)
                follows_gap = False

    def _has_skipped_bytes(self, packet: av.Packet, position: int) -> bool:
        mean_size = min(position / max(self._packet_count, 1), MAX_METADATA_BYTES)
        skipped_bytes = position - self._next_byte if self._next_byte else 0
        side_data_bytes = sum(part.data_size for part in packet.iter_sidedata())
        self._next_byte = max(self._next_byte, position) + packet.size + side_data_bytes
        return skipped_bytes > max(MAX_HEADER_BYTES, mean_size)

    def _align_packet(
        self, item: VideoPacket, source: Iterator[VideoPacket], buffered: deque[VideoPacket]
    ) -> VideoPacket:
        """Shift the timestamps so that each part continues the previous one.

        At the start of a part, this reads ahead from `source` into `buffered`.
        """
        packet = item.packet
        assert packet.pts is not None
        playlist = self.video.playlist
        segments = playlist.pop_segments(packet.pos or 0) if playlist else []
        missing_seconds = sum(part.duration for part in segments if part.checksum is None)
        has_restarted = self._has_clock_restarted(packet)
        if not self._recent_times:
            self.missing_initial_seconds = missing_seconds
        elif has_restarted or any(segment.is_discontinuous for segment in segments):
            with suppress(av.FFmpegError):  # the frames then end early
                buffered.extend(islice(source, MAX_REORDERED_PACKETS - len(buffered)))
            expected_time = max(self._recent_times) + self._period + missing_seconds
            self.clock_offset = expected_time - _find_start_time(item, buffered)
        ticks = round(self.clock_offset / self._time_base)
        packet.pts += ticks
        if packet.dts is not None:
            packet.dts += ticks
        self._recent_times.append(packet.pts * self._time_base)
        if segments:
            self._segments.append((self._recent_times[-1], segments[-1]))
        return item._replace(follows_gap=item.follows_gap or missing_seconds > 0)

    def _has_clock_restarted(self, packet: av.Packet) -> bool:
        """Only a key frame starts a part. On any other packet, a jump is taken for damage."""
        if packet.dts is None:
            return False
        previous_time = self._last_decode_time
        self._last_decode_time = packet.dts * self._time_base
        if previous_time is None or not packet.is_keyframe:
            return False
        return not 0 < self._last_decode_time - previous_time < MAX_LOST_SECONDS


def _find_start_time(first: VideoPacket, following: deque[VideoPacket]) -> float:
    """Return a part's earliest display time. In an open GOP, that is not its key frame's."""
    times = [first.time or 0.0]
    for item in following:
        if item.time is None or item.time > times[0] or item.packet.is_keyframe:
            break
        times.append(item.time)
    return min(times)
