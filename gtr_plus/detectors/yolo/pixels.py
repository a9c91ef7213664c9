"""Turns a decoder's planes into BGR images with PyTorch, so that a GPU can do the work."""

from collections.abc import Sequence
from typing import NamedTuple

import av
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame, get_plane_views
from gtr_plus.io.hdr import HDR_TRANSFERS

PLANAR_FORMATS = ("yuv420p", "yuvj420p")
FULL_RANGE = 2
BT_601, BT_709 = (0.299, 0.114), (0.2126, 0.0722)  # the shares of red and blue in luma
LUMA_SHARES = {1: BT_709, 2: BT_601, 5: BT_601, 6: BT_601}  # by FFmpeg's number; 2 is untagged


class Encoding(NamedTuple):
    shares: tuple[float, float]
    full_range: bool


def planar_encoding(frame: Frame) -> Encoding | None:
    """None for the rarer kinds of picture, which are left to `Frame.image`."""
    picture = frame.picture
    if not isinstance(picture, av.VideoFrame) or not frame.display.is_upright:
        return None
    if (picture.width, picture.height) != frame.size or picture.width % 2 or picture.height % 2:
        return None
    if picture.color_trc in HDR_TRANSFERS:
        return None
    name = picture.format.name
    if name not in PLANAR_FORMATS or picture.colorspace not in LUMA_SHARES:
        return None
    full_range = picture.color_range == FULL_RANGE or name == "yuvj420p"
    return Encoding(LUMA_SHARES[picture.colorspace], full_range)


def upload(arrays: Sequence[Sequence[np.ndarray]], device: torch.device) -> Tensor:
    """(frames, planes, height, width, ...) bytes. On CUDA it returns before they have arrived."""
    shape = len(arrays), len(arrays[0]), *arrays[0][0].shape
    staged = torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
    for places, planes in zip(staged.numpy(), arrays, strict=True):
        for place, plane in zip(places, planes, strict=True):
            place[...] = plane
    return staged.to(device, non_blocking=True)


class Planes:
    """A batch of 4:2:0 pictures of one size and encoding, on a device."""

    def __init__(self, frames: Sequence[Frame], encoding: Encoding, device: torch.device) -> None:
        planes = [_plane_views(frame) for frame in frames]
        self.luma = upload([views[:1] for views in planes], device).float()
        self.chroma = upload([views[1:] for views in planes], device).float()
        self.encoding = encoding

    def images(self, size: Size) -> Tensor:
        """(frames, height, width, 3) BGR bytes."""
        (red_share, blue_share), full_range = self.encoding
        luma, chroma = _resize(self.luma, size)[:, 0], _resize(self.chroma, size) - 128
        if not full_range:
            luma, chroma = (luma - 16) * (255 / 219), chroma * (255 / 224)
        blue = torch.add(luma, chroma[:, 0], alpha=2 * (1 - blue_share))
        red = torch.add(luma, chroma[:, 1], alpha=2 * (1 - red_share))
        green = luma.sub(red, alpha=red_share).sub_(blue, alpha=blue_share)
        green /= 1 - red_share - blue_share
        return torch.stack([blue, green, red], 3).round_().clamp_(0, 255).byte()


def _plane_views(frame: Frame) -> list[np.ndarray]:
    assert isinstance(frame.picture, av.VideoFrame)
    return get_plane_views(frame.picture)


def _resize(planes: Tensor, size: Size) -> Tensor:
    # Shrinking by more than half, bilinear sampling would miss pixels.
    mode = "area" if planes.shape[3] > 2 * size[0] else "bilinear"
    return functional.interpolate(planes, size[::-1], mode=mode)
