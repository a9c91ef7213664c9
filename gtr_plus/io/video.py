"""Writes the annotated video."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from gtr_plus.io.display import Size

TIME_BASE = Fraction(1, 120_000)  # exact for 24000/1001, 25, 30 and 60 frames a second
LONGEST_GAP = int(3600 / TIME_BASE)  # one of five hours would overflow, and spoil all later times
# The fastest preset, with the two cheap tools that halve its files and smooth its blocks.
ENCODING = {"preset": "ultrafast", "crf": "25", "x264-params": "cabac=1:deblock=1"}
SIGNATURE = "Annotated by GTR+"
SMPTE_170M, LIMITED_RANGE = 6, 1  # what OpenCV's conversion gives; untagged, players would guess
# In pieces of a second: it plays after a kill, and no index grows in memory for weeks.
FRAGMENTED = {
    "movflags": "+empty_moov+default_base_moof+skip_trailer",
    "frag_duration": "1000000",
    "flush_packets": "1",
}


class VideoWriter:
    """H.264 in yuv420p, which every browser plays. It keeps the timestamps that it is given."""

    def __init__(
        self, path: Path, size: Size, fps: float, live: bool = False, annotated: bool = True
    ) -> None:
        options = dict(FRAGMENTED if live else {"movflags": "+faststart"})
        self._container = av.open(str(path.absolute()), "w", format="mp4", options=options)
        if annotated:  # such a file may be replaced, and is never taken for footage
            self._container.metadata["comment"] = SIGNATURE
        rate = Fraction(fps).limit_denominator(1001)
        tuning = ENCODING | ({"tune": "zerolatency"} if live else {})
        self._stream = self._container.add_stream("libx264", rate, tuning)
        codec = self._stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)
        codec.pix_fmt = "yuv420p"
        codec.time_base, codec.colorspace, codec.color_range = TIME_BASE, SMPTE_170M, LIMITED_RANGE
        self._period, self._last_pts = round(1 / rate / TIME_BASE), -1
        self._cut = 0  # out of longer gaps

    def write(self, image: np.ndarray, timestamp: float) -> None:
        height, width = image.shape[:2]
        if height % 2 or width % 2:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        planes: np.ndarray = cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420)
        picture = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        pts = round(timestamp / TIME_BASE)
        self._cut = max(self._cut, pts - self._last_pts - LONGEST_GAP)
        self._last_pts = max(pts - self._cut, self._last_pts + 1)
        picture.pts, picture.time_base = self._last_pts, TIME_BASE
        self._encode(picture)

    def close(self) -> None:
        with self._container:
            self._encode(None)

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = packet.duration or self._period  # or the last frame lasts no time
            self._container.mux(packet)


def is_annotated_video(path: Path) -> bool:
    try:
        with av.open(str(path.absolute()), format="mp4") as container:
            return container.metadata.get("comment") == SIGNATURE
    except av.FFmpegError:
        return False
