"""Timing for AVI, which stores a chunk per clock tick and no timestamps.

A chunk may be empty, so the header's rate and count are those of ticks and not of frames. FFmpeg
counts the chunks that it reads, so its timestamps fall behind the index's after damage.
"""

from bisect import bisect_right
from collections import deque

import av
import numpy as np

CHUNK_HEADER_BYTES = 8
MAX_PENDING_PACKETS = 256  # more than a decoder's threads and reordering hold back


class AviClock:
    """Of one video stream. Create it before reading, which appends to the index."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._stream = stream
        entries = sorted((entry.pos, entry.timestamp) for entry in stream.index_entries)
        self._positions, self._timestamps = np.array(entries, np.int64).reshape(-1, 2).T.copy()
        self._correction = 0
        self._pending: deque[int] = deque(maxlen=MAX_PENDING_PACKETS)

    def measure_frame_rate(self) -> float | None:
        """Return the frames per second between the index's entries, ignoring pauses."""
        steps = np.diff(np.unique(self._timestamps))
        if len(steps) < 2 or not self._stream.time_base:
            return float(self._stream.guessed_rate or 0) or None
        median = np.sort(steps)[(len(steps) - 1) // 2]
        regular_steps = steps[np.abs(steps - median) <= median / 2]
        return float(len(regular_steps) / (int(regular_steps.sum()) * self._stream.time_base))

    def count_frames(self, fps: float) -> int:
        """Return the index's length, plus the frames that the header states beyond its end."""
        ticks = self._stream.frames - self._timestamps.max(initial=0)
        seconds = float(int(ticks) * (self._stream.time_base or 0))
        return len(self._timestamps) + max(round(seconds * fps) - 1, 0)

    def restore_timestamps(self, packet: av.Packet) -> bool:
        """Set a packet's timestamps from the index. Return whether chunks before it were lost."""
        if packet.dts is None or packet.pos is None:
            return False
        previous_correction = self._correction
        index = np.searchsorted(self._positions, packet.pos, "right") - 1
        if index >= 0 and packet.pos - self._positions[index] <= CHUNK_HEADER_BYTES:
            self._correction = int(self._timestamps[index]) - packet.dts
        packet.dts += self._correction
        packet.pts = packet.dts
        return self._correction != previous_correction

    def record_packet(self, packet: av.Packet) -> None:
        """Register a packet that is about to be decoded."""
        if packet.dts is not None:
            self._pending.append(packet.dts)

    def pop_display_time(self, image: av.VideoFrame) -> float | None:
        """Return the seconds of the next decoded image: those of the oldest pending packet."""
        if image.dts is not None:
            # `dts` is that of the packet that released the image. Older packets than the decoder's
            # reordering can hold have given no image.
            pending_count = bisect_right(self._pending, image.dts)
            for _ in range(pending_count - self._stream.codec_context.reorder_depth - 1):
                self._pending.popleft()
        if not self._pending:
            return None
        return float(self._pending.popleft() * (self._stream.time_base or 0))
