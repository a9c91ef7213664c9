"""Object detectors of the `transformers` library."""

import inspect
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import torch

from gtr_plus.detectors.base import (
    DEFAULT_IMAGE_SIZE,
    HALF_FAILED,
    MAX_DETECTIONS,
    MIN_SCORE,
    Detector,
    DetectorOutput,
    choose_classes,
    finish_detections,
)
from gtr_plus.detectors.devices import wants_half
from gtr_plus.errors import InputError, first_line, require_extra
from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame, fit_size
from gtr_plus.utils.hashing import fingerprint

# Models like DETR, which score by a softmax, give real objects nearly 1 and clutter about a half.
SOFTMAX_CONF = 0.7
PYRAMID_STRIDE = 32  # a model that adds up its feature maps needs sides that halve evenly


class HuggingFaceDetector(Detector):
    """Any object detection model of the `transformers` library.

    Args:
        name: on the hub, or a folder.
        classes: those to report, by name or number. By default, all.
        image_size: the long side that the model sees. By default, its processor's own size.
        device: where it runs.
        labels: the model's class numbers to report, which then count from 0 in this order.
        precision: "fp32" turns half precision off on CUDA.
        clip_boxes: whether to clip the boxes to the frame.
    """

    def __init__(
        self,
        name: str,
        classes: Sequence[str | int] | None,
        image_size: int | None,
        device: torch.device,
        labels: Sequence[int] | None = None,
        precision: str = "auto",
        clip_boxes: bool = True,
    ) -> None:
        self.clip_boxes = clip_boxes
        self._half = wants_half(precision, device.type == "cuda")
        self.processor, model = _load(name)
        self.model, self.device, self.image_size = model.to(device).eval(), device, image_size
        own = {label: text for label, text in model.config.id2label.items() if text != "N/A"}
        numbers = dict(enumerate(labels)) if labels else {label: label for label in own}
        self.names = choose_classes({n: own[label] for n, label in numbers.items()}, classes)
        self._numbers: Mapping[int, int] = {numbers[number]: number for number in self.names}
        self.identity = fingerprint(model, self.processor.to_json_string(), device.type)
        if _has_background_class(model):
            self.default_conf = SOFTMAX_CONF

    @torch.inference_mode()
    def __call__(self, frame: Frame) -> DetectorOutput:
        size = self._input_size(frame.size)
        inputs = self.processor(
            images=cv2.cvtColor(frame.image(size), cv2.COLOR_BGR2RGB),
            do_resize=False,
            do_pad=False,  # one image needs none, and boxes would be relative to the padding
            input_data_format="channels_last",
            return_tensors="pt",
        ).to(self.device)
        outputs = self._infer(inputs)
        finish, limit = self.processor.post_process_object_detection, {}
        if "top_k" in inspect.signature(finish).parameters:
            limit["top_k"] = min(MAX_DETECTIONS, outputs.logits[0].numel())
        (found,) = finish(outputs, MIN_SCORE, [frame.size[::-1]], **limit)
        boxes, scores, labels = (found[key].cpu().numpy() for key in ("boxes", "scores", "labels"))
        numbers = np.array([self._numbers.get(label, -1) for label in labels.tolist()], int)
        detections = DetectorOutput(boxes, scores, numbers).select(numbers >= 0)
        return finish_detections(detections, frame.size, self.clip_boxes)

    def _infer(self, inputs: Any) -> Any:
        """In half precision on CUDA, unless that has failed."""
        with torch.autocast("cuda", enabled=self._half):
            outputs = self.model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        if self._half and outputs.logits.isnan().any():
            logging.getLogger(__name__).warning(HALF_FAILED)
            self._half = False
            return self._infer(inputs)
        return outputs

    def _input_size(self, frame_size: Size) -> Size:
        """The nearest that the model takes."""
        own, step = self.processor.size, 1
        if own.get("height"):  # trained on a fixed shape
            fixed = own.get("width"), own.get("height")
            fitted, step = fit_size(fixed, self.image_size or max(fixed)), PYRAMID_STRIDE
        else:
            fitted = fit_size(frame_size, self.image_size or _own_long_side(own, frame_size))
        backbone = getattr(self.model.config, "backbone_config", None)
        # `num_windows` counts along one side in RF-DETR, and over the whole image in LW-DETR.
        windows_per_side = getattr(
            backbone, "num_windows_side", getattr(backbone, "num_windows", 0)
        )
        if windows_per_side:
            step = windows_per_side * getattr(backbone, "patch_size", 1)
        width, height = (max(round(side / step), 1) * step for side in fitted)
        return width, height


def _has_background_class(model: Any) -> bool:
    """Return whether the classifier has a logit for "no object", as a softmax needs."""
    classifier = getattr(model, "class_labels_classifier", None)
    layers = [] if classifier is None else list(classifier.modules())
    return bool(layers) and getattr(layers[-1], "out_features", 0) > len(model.config.id2label)


def _own_long_side(limits: Any, size: Size) -> int:
    """The largest that keeps to a processor's limits."""
    sides = {"shortest_edge": min(size), "longest_edge": max(size)}
    sides |= {"max_width": size[0], "max_height": size[1]}
    scales = [limits.get(key) / side for key, side in sides.items() if limits.get(key)]
    return round(max(size) * min(scales)) if scales else DEFAULT_IMAGE_SIZE


def _load(name: str) -> tuple[Any, Any]:
    """The processor, and the model in float32."""
    require_extra("transformers", "hf")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # it would call a service
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        model, report = transformers.AutoModelForObjectDetection.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True, dtype=torch.float32
        )
    except Exception as error:  # the hub, the network and the file readers each have their own
        raise InputError(f"cannot load the detector {name}: {first_line(error)}") from error
    if report["missing_keys"]:
        raise InputError(f"{name} lacks some of a detector's weights")
    return processor, model
