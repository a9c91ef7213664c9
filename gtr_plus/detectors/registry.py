"""Tells the kind of a detector from its name, and loads it. A new kind is an entry of DETECTORS."""

import logging
import os
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from gtr_plus.detectors.base import DEFAULT_IMAGE_SIZE, PRECISIONS, Detector
from gtr_plus.detectors.devices import choose_device
from gtr_plus.detectors.function import FunctionDetector
from gtr_plus.detectors.request import DetectorRequest
from gtr_plus.detectors.yolo.exports import is_export
from gtr_plus.detectors.yolo.loading import (
    OTHER_EXPORTS,
    general_detector,
    load_export,
    load_weights,
)
from gtr_plus.detectors.yolo.weights import DownloadError
from gtr_plus.errors import InputError, require_extra
from gtr_plus.utils.checks import Range, check_value

DEFAULT_DETECTOR, FALLBACK_DETECTOR = "yolov8n.pt", "facebook/detr-resnet-50"
IMAGE_SIZES = Range(32, 8192)
# DETR keeps the numbers of eleven classes that COCO dropped. YOLO counts the rest from 0.
COCO_LABELS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
# A name, a `Detector`, a loaded model of Ultralytics', or a function of an image.
type DetectorOption = str | PathLike[str] | Detector | Callable[..., Any] | None


class DetectorKind(NamedTuple):
    matches: Callable[[Path], bool]  # whether a name is of this kind
    load: Callable[[DetectorRequest], Detector]
    gives_features: bool = False


def _load_hugging_face(request: DetectorRequest, labels: Sequence[int] | None = None) -> Detector:
    require_extra("transformers", "hf")
    from gtr_plus.detectors.huggingface import HuggingFaceDetector

    device = choose_device(request.device)
    return HuggingFaceDetector(*request[:3], device, labels, request.precision, request.clip_boxes)


def _is_hugging_face(path: Path) -> bool:
    if path.suffix.lower() in (".pt", *OTHER_EXPORTS):
        return False
    return path.is_dir() or (len(path.parts) > 1 and not path.exists())


def _refuse_config(request: DetectorRequest) -> Detector:
    raise InputError(
        f"{request.name} is a Detectron2 config, which only tracking and train_net.py take"
    )


# The first that matches is taken.
DETECTORS = {
    # The meta-architecture builds these, since they share its weights file and its feature maps.
    "detectron2": DetectorKind(
        lambda path: path.suffix.lower() in (".yaml", ".yml"), _refuse_config
    ),
    "export": DetectorKind(is_export, load_export),
    "huggingface": DetectorKind(_is_hugging_face, _load_hugging_face),
    "yolo": DetectorKind(lambda _: True, load_weights, gives_features=True),
}


def detector_kind(name: str | PathLike[str]) -> str:
    """Its key in DETECTORS."""
    return next(key for key, kind in DETECTORS.items() if kind.matches(Path(name)))


def load_detector(
    name: DetectorOption = None,
    classes: Sequence[str | int] | str | int | None = None,
    image_size: int | None = None,
    device: str | int | None = None,
    *,
    precision: str = "auto",
    feature_layers: Sequence[int] | None = None,
    roi_size: int = 7,
    clip_boxes: bool = True,
) -> Detector:
    """Load a detector once, to use it in many calls of `track`.

    Args:
        name: a file of Ultralytics', exported or not, its official name, or its loaded model; a
            Hugging Face model's name or folder; or a function from a BGR image to detections.
            By default YOLOv8n, or DETR if that cannot be downloaded.
        classes: those to report, by name or number. By default, all.
        image_size: the long side that it sees. By default, its own.
        device: such as "cpu", "cuda" or a GPU's number. By default, CUDA where there is one.
        precision: "auto", "fp32", "fp16" on CUDA, or "int8" for YOLO on a CPU.
        feature_layers: YOLO's layers to take RoI features from; if empty, its head's inputs.
        roi_size: the side of an RoI feature.
        clip_boxes: whether to clip a named or loaded model's boxes to the frame.
    """
    if image_size is not None:
        image_size = check_value("image_size", image_size, int, IMAGE_SIZES)
    classes = [classes] if isinstance(classes, str | int) else classes
    precision = check_value("precision", precision, str, PRECISIONS)
    request = DetectorRequest(
        "the model", classes, image_size, device, feature_layers, roi_size, precision, clip_boxes
    )
    loaded: Any = name
    if _is_ultralytics_model(loaded):
        if not isinstance(loaded.model, str | PathLike):
            return general_detector().from_loaded(loaded, request)
        name = loaded.model  # an export
    elif callable(name):
        if (classes, image_size, precision) != (None, None, "auto") or device not in (None, "cpu"):
            raise InputError(
                "your own detector already has its classes, image size, device and precision"
            )
        return name if isinstance(name, Detector) else FunctionDetector(name)
    if not isinstance(name, str | PathLike | None):
        raise InputError(
            f"detector must be a name, a model or a function, not {type(name).__name__}"
        )
    request = request._replace(name=DEFAULT_DETECTOR if name is None else os.fspath(name))
    kind = DETECTORS[detector_kind(request.name)]
    if feature_layers is not None and not kind.gives_features:
        raise InputError(f"{request.name} hides its maps; set MODEL.APPEARANCE.SOURCE backbone")
    try:
        return kind.load(request)
    except DownloadError as error:
        if name is not None:
            raise
        logging.getLogger(__name__).warning(
            f"{error}, so using {FALLBACK_DETECTOR}, which is slow on a CPU; "
            "for speed, supply YOLO weights with --detector path/to/yolov8n.pt"
        )
    size = image_size or DEFAULT_IMAGE_SIZE
    return _load_hugging_face(
        request._replace(name=FALLBACK_DETECTOR, image_size=size), COCO_LABELS
    )


def _is_ultralytics_model(given: Any) -> bool:
    return any(kind.__module__ == "ultralytics.engine.model" for kind in type(given).__mro__)
