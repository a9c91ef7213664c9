"""Turns a decoded picture into what a player would show."""

import threading
from typing import NamedTuple, Self

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from gtr_plus.io.hdr import HDR_TRANSFERS, convert_to_sdr

Size = tuple[int, int]  # width, height
UNTAGGED, BT_2020 = 2, 9  # FFmpeg's numbers for colour matrices
CONVERTIBLE_MATRICES = 0, 1, UNTAGGED, 4, 5, 6, 7, BT_2020
NEAR_BT_2020 = 10, 14
BT_709_PRIMARIES = 1


class _Scalers(threading.local):
    """Setting up a scaler costs more than using it, and no two threads may share one."""

    def __init__(self) -> None:
        self.full, self.small = VideoReformatter(), VideoReformatter()


_scalers = _Scalers()


class Display(NamedTuple):
    """How a video's stored pictures are stretched, then transposed, then mirrored."""

    pixel_aspect: float = 1.0  # a stored pixel's width over its height
    transposed: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def of(cls, picture: av.VideoFrame, stream: av.VideoStream) -> Self:
        aspect = float(stream.sample_aspect_ratio or 1)
        if (matrix := picture.side_data.get("DISPLAYMATRIX")) is None:
            return cls(aspect)
        # A stored (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            return cls(aspect, True, c < 0, b < 0)
        return cls(aspect, False, a < 0, d < 0)

    @property
    def is_upright(self) -> bool:
        return not (self.transposed or self.mirror_x or self.mirror_y)

    def size(self, picture: av.VideoFrame) -> Size:
        size = max(round(picture.width * self.pixel_aspect), 1), picture.height
        return size[::-1] if self.transposed else size

    def render(self, picture: av.VideoFrame, size: Size) -> np.ndarray:
        """A BGR image of `size`, which is (width, height) as shown."""
        is_hdr = picture.color_trc in HDR_TRANSFERS
        if is_hdr and picture.colorspace == UNTAGGED:
            picture.colorspace = BT_2020
        if picture.colorspace not in CONVERTIBLE_MATRICES:  # players take the nearest too
            picture.colorspace = BT_2020 if picture.colorspace in NEAR_BT_2020 else UNTAGGED
        width, height = size[::-1] if self.transposed else size
        scaler = _scalers.full if size == self.size(picture) else _scalers.small
        layout = "bgr48le" if is_hdr else "bgr24"
        scaled = scaler.reformat(picture, width, height, layout, interpolation="AREA", threads=1)
        image: np.ndarray = scaled.to_ndarray()
        if is_hdr:
            is_wide_gamut = picture.color_primaries != BT_709_PRIMARIES
            image = convert_to_sdr(image, picture.color_trc, is_wide_gamut)
        if self.transposed:
            image = cv2.transpose(image)
        if self.mirror_x or self.mirror_y:
            image = cv2.flip(image, -1 if self.mirror_x and self.mirror_y else int(self.mirror_x))
        return image
