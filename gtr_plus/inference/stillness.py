"""Tells whether anything has moved since the last detection."""

import av
import cv2
import numpy as np

from gtr_plus.io.frames import Frame, fit_size, get_plane_views

CELLS = 160  # along the long side; a cell's mean has little of the sensor's noise
MIN_CHANGE, MAX_CHANGE = 5.0, 12.0  # levels of luma or chroma in a cell that count as movement
NOISE_FACTOR = 9.0  # times the mean change, between those limits
REFRESH_SECONDS = 10.0  # so that a missed or false box does not last for ever
PLANAR_FORMATS = "yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "gray"


def _get_planes(frame: Frame) -> list[np.ndarray]:
    """Return the luma and chroma planes, without a conversion where the decoder provides them."""
    image = frame.picture
    if isinstance(image, av.VideoFrame) and image.format.name in PLANAR_FORMATS:
        return get_plane_views(image)
    return list(cv2.split(cv2.cvtColor(frame.image(frame.preview_size), cv2.COLOR_BGR2YCrCb)))


def _make_thumbnail(plane: np.ndarray) -> np.ndarray:
    size = fit_size(plane.shape[::-1], min(CELLS, max(plane.shape)))
    while plane.shape[1] >= 2 * size[0] and min(plane.shape) > 1:  # only halving is fast
        height, width = (side // 2 for side in plane.shape)
        plane = cv2.resize(
            plane[: 2 * height, : 2 * width], (width, height), None, 0, 0, cv2.INTER_AREA
        )
    return plane.copy()  # a view would keep the decoder's buffer alive


def _is_unchanged(thumbnail: np.ndarray, reference: np.ndarray) -> bool:
    if thumbnail.shape != reference.shape:
        return False
    change = cv2.absdiff(thumbnail, reference)
    largest = change.max()
    if largest <= MIN_CHANGE:
        return True
    return bool(largest <= MAX_CHANGE and largest <= NOISE_FACTOR * change.mean())


class StillnessGate:
    """It compares with the last frame that was detected on, so slow movement adds up."""

    def __init__(self) -> None:
        self._references: list[np.ndarray] = []
        self._time = 0.0

    def is_still(self, frame: Frame) -> bool:
        """If not, this frame is taken to be detected on."""
        thumbnails = [_make_thumbnail(plane) for plane in _get_planes(frame)]
        if (
            len(thumbnails) == len(self._references)
            and frame.timestamp - self._time < REFRESH_SECONDS
            and all(map(_is_unchanged, thumbnails, self._references))
        ):
            return True
        self._references = thumbnails
        self._time = frame.timestamp
        return False
