"""One frame of a source."""

from dataclasses import dataclass, field

import av
import cv2
import numpy as np

from gtr_plus.io.display import Display, Size

PREVIEW_SIDE = 640


def fit_size(size: Size, long_side: int) -> Size:
    scale = long_side / max(size)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def get_plane_views(image: av.VideoFrame) -> list[np.ndarray]:
    """Return a (height, width) view of each plane of an image in a planar 8-bit format."""
    return [
        np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))
        for plane in image.planes
    ]


@dataclass(eq=False)
class Frame:
    """A frame, whose pixels are converted only when, and at the size that, they are asked for."""

    number: int
    """From 1."""
    timestamp: float
    """In seconds."""
    size: Size
    """(width, height), as a player shows it."""
    picture: av.VideoFrame | np.ndarray | None
    display: Display = field(default_factory=Display)  # of a video's picture
    _images: dict[Size, np.ndarray] = field(default_factory=dict, repr=False)
    dropped: int = 0  # frames of a live source that were left out before it, in all
    undecoded: bool = False  # a stride had no use for it

    @classmethod
    def still(cls, image: np.ndarray) -> "Frame":
        return cls(1, 0.0, (image.shape[1], image.shape[0]), image)

    @property
    def preview_size(self) -> Size:
        """Of the small image that the tracker and the camera's estimate look at."""
        return fit_size(self.size, min(PREVIEW_SIDE, max(self.size)))

    def blank(self) -> "Frame":
        """Without its pixels."""
        return Frame(self.number, self.timestamp, self.size, None, dropped=self.dropped)

    def remember(self, image: np.ndarray) -> None:
        """Take an image of this frame that was converted elsewhere."""
        self._images[image.shape[1], image.shape[0]] = image

    def image(self, size: Size | None = None) -> np.ndarray:
        """The picture as a player would show it.

        Args:
            size: (width, height) to scale it to. By default, the frame's.

        Returns:
            (height, width, 3) bytes, in BGR order.
        """
        size = size or self.size
        if size not in self._images:
            self._images[size] = self._convert(size)
        return self._images[size]

    def _convert(self, size: Size) -> np.ndarray:
        assert self.picture is not None
        if isinstance(self.picture, np.ndarray):
            return self.picture if size == self.size else cv2.resize(self.picture, size)
        return self.display.render(self.picture, size)
