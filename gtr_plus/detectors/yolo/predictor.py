"""Any other model of Ultralytics', through its own predictor.

That covers masks, keypoints, oriented boxes, RT-DETR, text prompts and TensorRT.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import numpy as np
import torch
import yaml

from gtr_plus.detectors.base import (
    MIN_SCORE,
    SUPPRESSION_IOU,
    Detector,
    DetectorOutput,
    choose_classes,
    finish_detections,
)
from gtr_plus.detectors.devices import choose_device, wants_half
from gtr_plus.detectors.outputs import read_output
from gtr_plus.detectors.request import DetectorRequest
from gtr_plus.detectors.yolo.exports import (
    export_files,
    require_exported_size,
    warn_about_embedded_nms,
)
from gtr_plus.detectors.yolo.library import (
    import_ultralytics,
    read_model,
    require_classes,
    trained_size,
)
from gtr_plus.detectors.yolo.unclipping import disable_clipping
from gtr_plus.errors import InputError, NotInstalledError, first_line, require_extra
from gtr_plus.io.frames import Frame, fit_size
from gtr_plus.utils.cache import cache_folder
from gtr_plus.utils.hashing import content_fingerprint, fingerprint
from gtr_plus.utils.runtimes import import_onnxruntime, import_openvino

CLIP_URL = "https://github.com/ultralytics/CLIP.git"
MASK_MIN_SCORE = 0.1  # each mask takes time, and most detections are weaker than this


class UltralyticsDetector(Detector):
    """`model` is a PyTorch module or an export's path, and `head` the name of its last layer."""

    def __init__(self, model: Any, task: str, head: str, request: DetectorRequest) -> None:
        ultralytics, device = import_ultralytics(), choose_device(request.device)
        assert request.image_size
        self.image_size, self.is_detr = request.image_size, "DETR" in head
        options = {"task": task, "mode": "predict", "imgsz": self.image_size, "device": str(device)}
        options |= {
            "conf": MASK_MIN_SCORE if task == "segment" else MIN_SCORE,
            "iou": SUPPRESSION_IOU,
        }
        options |= {"rect": True, "agnostic_nms": True, "batch": 1}
        options |= {"save": False, "verbose": False, "project": str(cache_folder())}
        options["quantize"] = 16 if wants_half(request.precision, device.type == "cuda") else None
        self.predictor = _predictor_class(task, self.is_detr, request.name)(overrides=options)
        self.predictor.callbacks = {}  # its own ones send analytics
        self.clip_boxes = request.clip_boxes
        if not self.clip_boxes and task != "obb":  # oriented boxes are never clipped
            disable_clipping(self.predictor, self.is_detr)
        threads = torch.get_num_threads()
        try:
            with patch.object(ultralytics.utils.checks, "AUTOINSTALL", False):
                self.predictor.setup_model(model, verbose=False)
        except Exception as error:  # each runtime has its own
            raise InputError(
                f"{request.name} is not a model that loads: {first_line(error)}"
            ) from error
        torch.set_num_threads(threads)  # it takes a core away from the whole process
        self.names = choose_classes(self.predictor.model.names, request.classes)
        self.predictor.args.classes = list(self.names) if request.classes else None

    @classmethod
    def from_weights(cls, path: Path, request: DetectorRequest) -> Self:
        model, size = read_model(path)
        return cls._from_module(model, request._replace(image_size=request.image_size or size))

    @classmethod
    def from_loaded(cls, loaded: Any, request: DetectorRequest) -> Self:
        """Of a `YOLO` object's module, which stays as it is."""
        size = request.image_size or trained_size(loaded.model, loaded.overrides)
        return cls._from_module(copy.deepcopy(loaded.model), request._replace(image_size=size))

    @classmethod
    def _from_module(cls, model: Any, request: DetectorRequest) -> Self:
        if request.classes and hasattr(model, "set_classes"):
            _prompt(model, request.classes)
        require_classes(model, request.name)
        identity = fingerprint(model, model.names)
        task = import_ultralytics().nn.tasks.guess_model_task(model) or "detect"
        detector = cls(model, task, type(model.model[-1]).__name__, request)
        detector.identity = identity
        return detector

    @classmethod
    def from_export(cls, path: Path, request: DetectorRequest) -> Self:
        files, ultralytics = export_files(path), import_ultralytics()
        if (suffix := files[0].suffix.lower()) == ".engine":
            require_extra("tensorrt", "tensorrt")
        else:
            request = request._replace(device="cpu" if request.device is None else request.device)
            (import_onnxruntime if suffix == ".onnx" else import_openvino)()  # with no telemetry
        path = files[0].parent if suffix == ".xml" else path
        metadata = ultralytics.nn.backends.base.BaseBackend.read_metadata(path)
        if not {"task", "imgsz"} <= metadata.keys():
            raise InputError(f"{path} does not name its task and sizes, as Ultralytics' exports do")
        size = max(yaml.safe_load(str(metadata["imgsz"])))
        arguments = yaml.safe_load(str(metadata.get("args", {})))
        if not arguments.get("dynamic"):
            require_exported_size(path, size, request.image_size)
        if arguments.get("nms") is True:  # YAML reads Python's None as a string
            warn_about_embedded_nms(path)
        request = request._replace(image_size=request.image_size or size)
        detector = cls(str(path.absolute()), metadata["task"], metadata.get("head", ""), request)
        detector.identity = content_fingerprint(files)
        return detector

    def __call__(self, frame: Frame) -> DetectorOutput:
        size = fit_size(frame.size, min(self.image_size, max(frame.size)))
        (results,) = self.predictor(frame.image(frame.size if self.is_detr else size))
        output = read_output(results, frame.size)[0]
        if self.predictor.args.task == "segment" and output.masks is None:
            output = output._replace(masks=np.zeros(0, object))
        # Neighbours that lie at an angle have almost the same upright box.
        if output.oriented_boxes is not None:
            return output
        return finish_detections(output, frame.size, self.clip_boxes)


def _predictor_class(task: str, is_detr: bool, name: str) -> type:
    from ultralytics.models import rtdetr, yolo

    kinds = {
        "detect": rtdetr.RTDETRPredictor if is_detr else yolo.detect.DetectionPredictor,
        "segment": yolo.segment.SegmentationPredictor,
        "pose": yolo.pose.PosePredictor,
        "obb": yolo.obb.OBBPredictor,
    }
    if task not in kinds:
        raise InputError(f"{name} is a model for {task}; tracking needs one for {', '.join(kinds)}")
    return kinds[task]


def _prompt(model: Any, classes: Sequence[str | int]) -> None:
    """Give an open-vocabulary model these classes, unless it has them."""
    with suppress(InputError):
        require_classes(model, "")
        choose_classes(
            dict(enumerate(model.names)) if isinstance(model.names, list) else model.names, classes
        )
        return
    if find_spec("clip") is None:  # it is not on PyPI, so no extra can bring it
        raise NotInstalledError(
            f"prompts need Ultralytics' text encoder: pip install git+{CLIP_URL}"
        )
    names = list(map(str, classes))
    try:
        if hasattr(model, "get_visual_pe"):  # YOLOE
            model.set_classes(names, model.get_text_pe(names))
        else:
            model.set_classes(names, cache_clip_model=False)
    except Exception as error:  # of the download, or of a model whose classes are fixed
        raise InputError(f"cannot prompt the detector: {first_line(error)}") from error
    model.names = dict(enumerate(names))
