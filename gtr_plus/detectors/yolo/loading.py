"""Picks the fastest way to run a model of Ultralytics'. PyTorch is imported only where needed."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from gtr_plus.detectors.base import Detector, UnknownClassError
from gtr_plus.detectors.devices import choose_device, is_cpu, wants_half
from gtr_plus.detectors.request import DetectorRequest
from gtr_plus.detectors.yolo.detector import NoFastPathError, YoloDetector
from gtr_plus.detectors.yolo.exports import Export, ExportedYoloDetector
from gtr_plus.detectors.yolo.openvino_backend import OpenVinoBackend
from gtr_plus.detectors.yolo.weights import find_weights
from gtr_plus.errors import InputError, require_extra
from gtr_plus.utils.runtimes import has_openvino

if TYPE_CHECKING:
    from gtr_plus.detectors.yolo.predictor import UltralyticsDetector

OTHER_EXPORTS = ".torchscript", ".tflite", ".mlpackage", ".mlmodel", ".pb", ".mnn", ".pte"


def general_detector() -> "type[UltralyticsDetector]":
    require_extra("ultralytics", "yolo")
    from gtr_plus.detectors.yolo.predictor import UltralyticsDetector

    return UltralyticsDetector


def load_weights(request: DetectorRequest) -> Detector:
    """From a .pt file, or an official name."""
    if (suffix := Path(request.name).suffix.lower()) in OTHER_EXPORTS:
        raise InputError(
            f"{request.name}: {suffix} is not supported; give the model's .pt file, or its export "
            "to ONNX, OpenVINO or TensorRT"
        )
    require_extra("ultralytics", "yolo")
    weights = find_weights(request.name)
    try:
        detector = _fast_detector(weights, request)
        detector.clip_boxes = request.clip_boxes
        return detector
    except NoFastPathError:
        pass
    except UnknownClassError:
        if request.feature_layers is not None:
            raise  # otherwise the classes may be prompts
    return general_detector().from_weights(weights, request)


def _fast_detector(weights: Path, request: DetectorRequest) -> Detector:
    _, classes, size, device, layers, roi_size, precision, _ = request
    if has_openvino() and ((precision == "int8" and device is None) or is_cpu(device)):
        converted = OpenVinoBackend.from_weights(weights, layers, precision)
        return YoloDetector(converted, classes, size, roi_size)
    from gtr_plus.detectors.yolo.batched import BatchedYoloDetector
    from gtr_plus.detectors.yolo.torch_backend import TorchBackend

    place = choose_device(device)
    backend = TorchBackend(weights, place, layers, wants_half(precision, place.type == "cuda"))
    if place.type == "cuda" and layers is None:
        return BatchedYoloDetector(backend, classes, size)
    return YoloDetector(backend, classes, size, roi_size)


def load_export(request: DetectorRequest) -> Detector:
    path = Path(request.name)
    if request.device is None or is_cpu(request.device):
        with suppress(NoFastPathError):
            detector = ExportedYoloDetector(Export(path), *request[1:3], request.precision)
            detector.clip_boxes = request.clip_boxes
            return detector
    return general_detector().from_export(path, request)
