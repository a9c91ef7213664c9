"""Detectron2's detectors and backbones, on batches of BGR images."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.modeling import build_backbone, build_model
from detectron2.modeling.poolers import ROIPooler
from detectron2.structures import Boxes, ImageList, Instances
from torch import Tensor, nn

from gtr_plus.detectors import DetectorOutput
from gtr_plus.detectors.outputs import read_output, scale_output
from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.training.config import merge_config, plain_config

Maps = dict[str, Tensor]


def _channels_first(image: np.ndarray, rgb: bool) -> Tensor:
    tensor = torch.from_numpy(np.ascontiguousarray(image)).permute(2, 0, 1)
    return tensor.flip(0) if rgb else tensor


def detector_config(name: str, options: Sequence[Any], device: str) -> CfgNode:
    """`name` is a file, or a config of Detectron2's model zoo."""
    if in_zoo := not Path(name).is_file():  # its RetinaNet configs compute their anchors
        from detectron2 import model_zoo  # importing it prints a warning, so only if it is needed

        try:
            name = model_zoo.get_config_file(name)
        except RuntimeError:
            raise InputError(f"{name}: no such config, here or in Detectron2's model zoo") from None
        # A checkpoint can supply the name, and ".." would lead out of the zoo.
        in_zoo = Path(name).resolve().is_relative_to(Path(model_zoo.__file__).parent.resolve())
    return merge_config(plain_config(), name, [*options, "MODEL.DEVICE", device], trusted=in_zoo)


class DetectorNetwork(nn.Module):
    """Any registered detector. Its feature maps are caught on their way out of its backbone."""

    def __init__(self, cfg: CfgNode, clip_boxes: bool) -> None:
        super().__init__()
        try:
            self.model = build_model(cfg)
        except KeyError as error:
            raise InputError(
                f"{error.args[0]} Name the module that adds it with --plugin"
            ) from None
        self.rgb, self.clip_boxes = cfg.INPUT.FORMAT == "RGB", clip_boxes
        self.backbone_shapes = self.model.backbone.output_shape() if self.shows_maps else {}

    @property
    def shows_maps(self) -> bool:
        return hasattr(getattr(self.model, "backbone", None), "output_shape")

    @contextmanager
    def _sharing(self, maps: Maps) -> Iterator[None]:
        """Fill `maps` if it is empty. Otherwise the backbone returns it, and does not run again."""
        with ExitStack() as stack:
            if self.shows_maps:
                compute: Callable[..., Maps] = self.model.backbone.forward

                def forward(*arguments: Any) -> Maps:
                    maps.update(maps or compute(*arguments))
                    return maps

                stack.enter_context(patch.object(self.model.backbone, "forward", forward))
            if not self.clip_boxes:  # Detectron2 has no switch for this
                stack.enter_context(patch.object(Boxes, "clip", lambda *_: None))
            yield

    def losses(
        self, images: list[np.ndarray], truths: list[BoxRows], maps: Maps
    ) -> dict[str, Tensor]:
        inputs = []
        for image, truth in zip(images, truths, strict=True):
            truth = truth[truth.scores > 0]
            boxes, classes = Boxes(torch.as_tensor(truth.boxes)), torch.as_tensor(truth.classes)
            instances = Instances(image.shape[:2], gt_boxes=boxes, gt_classes=classes)
            inputs.append({"image": _channels_first(image, self.rgb), "instances": instances})
        with self._sharing(maps):
            return self.model(inputs)

    @torch.no_grad()
    def detect(
        self, images: list[np.ndarray], maps: Maps, frame_size: Size | None = None
    ) -> list[DetectorOutput]:
        """Detect in evaluation mode.

        Args:
            images: (height, width, 3) BGR bytes each.
            maps: the backbone's output for them; filled if it is empty.
            frame_size: (width, height) to scale the results to. By default, each image's.

        Returns:
            One output for each image, with any masks and keypoints.
        """
        training = self.model.training
        try:
            with self._sharing(maps):
                outputs = self.model.eval()(
                    [{"image": _channels_first(i, self.rgb)} for i in images]
                )
        finally:
            self.model.train(training)
        detections = []
        for output, image in zip(outputs, images, strict=True):
            image_size = image.shape[1], image.shape[0]
            size = frame_size or image_size
            unscaled = read_output(output["instances"], size)[0]
            detections.append(scale_output(unscaled, np.divide(size, image_size)))
        return detections


class BackboneNetwork(nn.Module):
    """The backbone of MODEL.BACKBONE, for boxes that come without feature maps."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.model, self.rgb = build_backbone(cfg), cfg.INPUT.FORMAT == "RGB"
        self.mean = nn.Buffer(torch.tensor(cfg.MODEL.PIXEL_MEAN).view(-1, 1, 1), persistent=False)
        self.std = nn.Buffer(torch.tensor(cfg.MODEL.PIXEL_STD).view(-1, 1, 1), persistent=False)
        self.backbone_shapes = self.model.output_shape()

    def forward(self, images: list[np.ndarray]) -> Maps:
        tensors = [_channels_first(image, self.rgb).to(self.mean.device) for image in images]
        tensors = [(tensor - self.mean) / self.std for tensor in tensors]
        return self.model(ImageList.from_tensors(tensors, self.model.size_divisibility).tensor)


class MapPooler:
    """RoI features from the level of a feature pyramid that suits each box."""

    def __init__(self, shapes: dict[str, Any], layers: Sequence[str], roi_size: int) -> None:
        if not layers or not set(layers) <= shapes.keys():
            raise InputError(
                f"MODEL.APPEARANCE.LAYERS must be among the backbone's: {list(shapes)}"
            )
        self.layers, self.channels = layers, shapes[layers[0]].channels
        self.pooler = ROIPooler(
            roi_size, [1 / shapes[name].stride for name in layers], 2, "ROIAlignV2"
        )

    def __call__(self, maps: Maps, boxes: list[np.ndarray]) -> Tensor:
        """(all boxes, channels, size, size), from the boxes of each image."""
        levels = [maps[name].float() for name in self.layers]
        return self.pooler(
            levels, [Boxes(torch.as_tensor(b, device=levels[0].device)) for b in boxes]
        )
