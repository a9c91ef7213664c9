"""Decodes a video. In files and streams alike, a damaged packet is skipped and then told."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import av

from gtr_plus.io.display import Display
from gtr_plus.io.sources.containers import VideoInput
from gtr_plus.io.sources.packets import MAX_LOST_SECONDS, PacketReader, VideoPacket
from gtr_plus.io.sources.seeking import skip_packets

INDEXED_FORMATS = "mov", "matroska"
# These have no header, and may begin in the middle of a picture.
HEADERLESS_FORMATS = "mpegts", "mpeg", "h264", "hevc", "rtsp", "hls", "mpjpeg"
DAMAGE_REACH = 48  # pictures that a decoder's threads and reordering may hold back
LAST_PACKETS = 8
TOLERANCE = 1e-3  # seconds; some files round their timestamps


class Picture(NamedTuple):
    pixels: av.VideoFrame
    display: Display
    time: float | None  # by the file's or the sender's clock
    lost_before: int  # frames that damage took since the previous picture
    unneeded: Sequence[float] = ()  # the times of those before it that were not decoded


class Decoder:
    """Of a container's first video stream."""

    def __init__(self, video: VideoInput, fps: float) -> None:
        self.video = video
        self.stream = video.stream
        self.fps = fps
        self.reader = PacketReader(video, fps)
        self.damage_count = 0
        self.key_frame_count = 0  # that `skip_to` has gone back by
        self.skipped_count = 0  # of the frames' packets that `skip_to` has passed
        self.leading_count = 0  # of those after them that precede the first decoded frame
        self._leading_times: list[float] = []
        self._display: Display | None = None
        self._packets = self._pictures = 0
        self._suspect_until = -1  # the last picture at which a gap in time means lost frames
        self._awaited: deque[int | None] = deque(maxlen=LAST_PACKETS)  # timestamps, as is the next
        self._given: deque[int | None] = deque(maxlen=DAMAGE_REACH)
        self._latest: float | None = None
        self._source = self.reader.read_packets()
        self._needed: Callable[[float], bool] | None = None
        self._unneeded: dict[int, float] = {}  # times, by timestamp
        self._furthest = -math.inf  # of the timestamps so far

    def skip_to(self, time: float, key_frame_count: int) -> None:
        """Start `key_frame_count` key frames before `time`, which is by the file's clock."""
        self.key_frame_count = key_frame_count
        self._source, self.skipped_count = skip_packets(
            self.reader, time, self.fps, key_frame_count
        )

    def decode_every(self, stride: int, first: float) -> None:
        """Leave out what lies between these frames, where no frame is built on it.

        Only in an MP4 of even timing, whose packets' times tell their numbers. `first` is a time.
        """
        is_mp4 = self.video.format_name.startswith("mov")
        if not is_mp4 or self.stream.codec_context.name not in ("h264", "hevc"):
            return
        steps = {b.timestamp - a.timestamp for a, b in pairwise(self.stream.index_entries)}
        if len(steps) == 1 and (period := float(steps.pop() * (self.stream.time_base or 0))):
            self._needed = lambda time: (
                math.floor((time - first + TOLERANCE) / period) % stride == 0
            )

    def packets(self) -> Iterator[list[Picture]]:
        """The pictures that each packet gives, often none. Raises if the reading itself fails."""
        return map(self._decode, self._source)

    def flush(self) -> list[Picture]:
        """What the decoder still holds after the reading has failed."""
        with suppress(av.FFmpegError):
            return self._place(self.stream.decode(None))
        return []

    def _decode(self, item: VideoPacket) -> list[Picture]:
        packet = item.packet
        if item.follows_gap:
            self._suspect_until = self._pictures + DAMAGE_REACH
        if packet.is_corrupt and not self.reader.is_joinable:
            self._note_damage()
        if item.is_frame:
            self._awaited.append(packet.pts)
            self._packets += 1
            if not self._pictures and item.time is not None:
                self._leading_times.append(item.time)
            if self.video.avi_clock:
                self.video.avi_clock.record_packet(packet)
        if self._needed:
            self._choose_effort(packet, self._needed)
        try:
            decoded = self.stream.decode(packet)
        except av.FFmpegError:  # the next key frame mends it
            self._note_damage()
            return [] if packet.size else self.flush()
        self._given.extend(pixels.pts for pixels in decoded)
        left_out = (
            self._unneeded.keys() - {pixels.pts for pixels in decoded} if not packet.size else set()
        )
        self._given.extend(left_out)
        if not packet.size and self._last_packets_failed(
            self._pictures + len(decoded) + len(left_out)
        ):
            self._note_damage()
        return self._place(decoded)

    def _choose_effort(self, packet: av.Packet, needed: Callable[[float], bool]) -> None:
        """Only a frame that a later one was sent before is left out, so the end is always known."""
        optional = False
        if packet.pts is not None and packet.time_base and not packet.is_discard:
            time = float(packet.pts * packet.time_base)
            if optional := packet.pts < self._furthest and not needed(time):
                self._unneeded[packet.pts] = time
            self._furthest = max(self._furthest, packet.pts)
        self.stream.codec_context.skip_frame = "NONREF" if optional else "DEFAULT"

    def _passed_over(self, pts: int | None) -> list[float]:
        """The times of the frames that were left out before this one."""
        passed = sorted(own for own in self._unneeded if pts is not None and own <= pts)
        times = [self._unneeded.pop(own) for own in passed][: len(passed) - (pts in passed)]
        self._given.extend(passed)
        self._pictures += len(times)
        self._latest = times[-1] if times else self._latest
        return times

    def _last_packets_failed(self, pictures: int) -> bool:
        """The decoder's threads keep quiet about an error there.

        Only where every earlier packet gave a picture, as those of interlaced video may not.
        """
        missing = len(set(self._awaited) - set(self._given))
        indexed = self.video.format_name.startswith(INDEXED_FORMATS)
        return indexed and 0 < missing == self._packets - self.leading_count - pictures

    @property
    def _may_start_undecodable(self) -> bool:
        return self.skipped_count > 0 or self.video.format_name in HEADERLESS_FORMATS

    def _note_damage(self) -> None:
        if self._pictures or not self._may_start_undecodable:
            self.damage_count += 1
            self._suspect_until = self._pictures + DAMAGE_REACH

    def _place(self, decoded: list[av.VideoFrame]) -> list[Picture]:
        """Give each picture its time, and count the frames that are missing before it."""
        pictures = []
        for pixels in decoded:
            if pixels.is_corrupt:
                self._note_damage()
            is_first = not self._pictures
            time, lost, unneeded = self._time_of(pixels), 0, self._passed_over(pixels.pts)
            if time is not None and self._pictures <= self._suspect_until:
                if (gap := self._gap_before(time)) > MAX_LOST_SECONDS:
                    time = None
                elif gap <= 0 and self.damage_count and gap > -DAMAGE_REACH / self.fps:
                    continue  # it was held back, and its place has passed
                else:
                    lost = max(round(gap * self.fps) - 1, 0)
                    self.damage_count += lost > 0
            if is_first and time is not None:
                self.leading_count = sum(other < time for other in self._leading_times)
            self._display = self._display or Display.of(pixels, self.stream)
            self._pictures, self._latest = self._pictures + 1, time
            pictures.append(Picture(pixels, self._display, time, lost, unneeded))
        return pictures

    def _time_of(self, pixels: av.VideoFrame) -> float | None:
        clock = self.video.avi_clock
        return clock.pop_display_time(pixels) if clock else pixels.time

    def _gap_before(self, time: float) -> float:
        """Return the seconds since the previous frame, which is one period if none is lost."""
        period = 1 / self.fps
        if self._pictures:
            return period if self._latest is None else time - self._latest
        if self.reader.missing_initial_seconds and not self.skipped_count:
            return self.reader.missing_initial_seconds + period
        if self._may_start_undecodable or self.stream.start_time is None:
            return period
        start = float(self.stream.start_time * (self.stream.time_base or 0))
        return max(time - start, 0) + period
