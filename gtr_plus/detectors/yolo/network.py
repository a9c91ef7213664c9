"""A YOLO model of upright boxes, as the fast paths run it."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from gtr_plus.detectors.yolo.detector import NoFastPathError
from gtr_plus.detectors.yolo.library import import_ultralytics, read_model, require_classes
from gtr_plus.errors import InputError


def _to_grey(images: Tensor) -> Tensor:
    blue, green, red = images.split(1, 3)
    return 0.114 * blue + 0.587 * green + 0.299 * red


class YoloNetwork(nn.Module):
    """(B, H, W, 3) BGR bytes -> (B, 4 + classes, anchors): corners in pixels, then scores.

    The feature maps of `layers` follow it. An empty list means those that the head reads.
    """

    def __init__(self, path: Path, layers: Sequence[int] | None = None) -> None:
        super().__init__()
        ultralytics = import_ultralytics()
        model, self.image_size = read_model(path)
        modules, head = ultralytics.nn.modules, model.model[-1]
        upright = isinstance(head, modules.Detect) and not isinstance(head, modules.OBB)
        if layers is None and (
            not upright or isinstance(head, modules.Segment | modules.Pose | modules.YOLOESegment)
        ):
            raise NoFastPathError
        if not upright:
            raise InputError(f"{path} is not a YOLO model that detects upright boxes")
        require_classes(model, path)
        self.model = model.fuse(verbose=False).requires_grad_(False)
        # Reversing the first filters' channels is free; reversing each image's is not.
        stem = self.model.model[0]
        self.channels = next(m for m in stem.modules() if isinstance(m, nn.Conv2d)).in_channels
        if self.channels not in (1, 3):
            raise InputError(f"{path} reads {self.channels} channels, and frames have 1 or 3")
        self.reads_bgr = type(stem) is modules.Conv and stem.conv.groups == 1
        if self.reads_bgr:
            stem.conv.weight.copy_(stem.conv.weight.flip(1))
        names = model.names if isinstance(model.names, dict) else dict(enumerate(model.names))
        self.names = {int(number): str(name) for number, name in names.items()}
        self.stride = int(head.stride.max())
        head.export = head.dynamic = head.xyxy = True
        head.postprocess = lambda rows: rows.transpose(1, 2)  # all models share our suppression
        # In half precision, corners past 1,024 would be rounded to whole pixels.
        head.dfl.register_forward_hook(lambda _, __, distances: distances.float())
        self.layers = [] if layers is None else list(layers or head.f)
        if not all(isinstance(layer, int) and 0 <= layer < head.i for layer in self.layers):
            raise InputError(f"this YOLO's feature layers are numbered 0 to {head.i - 1}")
        self.eval()

    def copy_for_one_shape(self) -> "YoloNetwork":
        """It keeps its grid of anchors from call to call, as a CUDA graph requires."""
        network = copy.deepcopy(self)
        head = network.model.model[-1]
        head.dynamic, head.shape = False, None
        return network

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        precision, maps = next(self.parameters()).dtype, {}

        def keep(layer: Any, _: Any, output: Tensor) -> None:
            maps[layer.i] = output

        with ExitStack() as hooks:
            for number in self.layers:
                hooks.enter_context(self.model.model[number].register_forward_hook(keep))
            if self.channels == 1:
                images = _to_grey(images.to(precision))
            elif not self.reads_bgr:
                images = images.flip(3)
            output = self.model(images.permute(0, 3, 1, 2).to(precision) / 255)
        output = output[0] if isinstance(output, tuple) else output
        return output[:, : 4 + len(self.names)], *(maps[number] for number in self.layers)
