"""What a detector is asked for."""

from collections.abc import Sequence
from typing import NamedTuple

from gtr_plus.detectors.devices import DeviceName


class DetectorRequest(NamedTuple):
    """The arguments of `load_detector`, checked."""

    name: str
    classes: Sequence[str | int] | None
    image_size: int | None
    device: DeviceName
    feature_layers: Sequence[int] | None
    roi_size: int
    precision: str
    clip_boxes: bool = True
