"""Ultralytics' ONNX and OpenVINO exports of upright boxes, with neither it nor PyTorch."""

import ast
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from gtr_plus.detectors.base import MIN_SCORE
from gtr_plus.detectors.devices import wants_half
from gtr_plus.detectors.yolo.detector import Backend, Letterbox, NoFastPathError, YoloDetector
from gtr_plus.detectors.yolo.openvino_backend import ModelFacts, OpenVinoBackend
from gtr_plus.errors import InputError, first_line
from gtr_plus.io.display import Size
from gtr_plus.io.frames import fit_size
from gtr_plus.utils.hashing import content_fingerprint
from gtr_plus.utils.runtimes import has_openvino, import_onnxruntime, import_openvino

METADATA = "metadata.yaml"  # beside an OpenVINO model
# In the names of ONNX's QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear operators.
QUANTIZATION_OPERATOR = b"uantizeLinear"


def is_export(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("*.xml"))
    return path.suffix.lower() in (".onnx", ".xml", ".engine")


def export_files(path: Path) -> list[Path]:
    """All that an export consists of, with its model first."""
    if not path.exists():
        raise InputError(f"{path}: no such detector file")
    model, *others = sorted(path.glob("*.xml")) if path.is_dir() else [path]
    if others:
        raise InputError(f"{path} holds several models; name one of its .xml files")
    if model.suffix.lower() != ".xml":
        return [model]
    files = [model, model.with_suffix(".bin"), model.with_name(METADATA)]
    if missing := [file.name for file in files if not file.is_file()]:
        raise InputError(f"{path} lacks {missing[0]}; keep the folder as Ultralytics exported it")
    return files


class Export:
    """What a file says of itself. Raises `NoFastPathError` for all but upright boxes."""

    def __init__(self, path: Path) -> None:
        self.path, self.files = path, export_files(path)
        is_onnx = self.files[0].suffix.lower() == ".onnx"
        if path.suffix.lower() == ".engine" or not (is_onnx or has_openvino()):
            raise NoFastPathError
        # OpenVINO computes wrong scores from the graphs that ONNX Runtime has quantized.
        self.is_quantized_onnx = is_onnx and QUANTIZATION_OPERATOR in path.read_bytes()
        self.uses_openvino = has_openvino() and not self.is_quantized_onnx
        try:
            metadata = self._open(is_onnx)
        except Exception as error:  # each runtime has its own
            raise InputError(f"{path} is not a model that loads: {first_line(error)}") from error
        try:
            names = {int(number): str(name) for number, name in metadata["names"].items()}
            self.facts = ModelFacts(names, int(metadata["stride"]), max(metadata["imgsz"]))
            task, arguments = metadata["task"], metadata.get("args", {})
        except (AttributeError, KeyError, TypeError, ValueError):
            raise InputError(
                f"{path} does not name its classes and sizes, as Ultralytics' exports do; "
                "for another model, pass a function as detector= in Python"
            ) from None
        # Those that pick their own boxes give rows of corners, a score and a class.
        self.gives_rows = bool(metadata.get("end2end") or arguments.get("nms"))
        is_detr = "detr" in f"{metadata.get('head', metadata.get('description'))}".lower()
        batch, channels, height, width = self.shape
        if batch not in (1, None):
            raise InputError(f"{path} takes {batch} images at a time; export it with batch=1")
        if task != "detect" or is_detr or channels != 3:
            raise NoFastPathError
        self.fixed_size = (width, height) if width and height else None
        if arguments.get("nms"):
            warn_about_embedded_nms(path)

    def _open(self, is_onnx: bool) -> dict[str, Any]:
        if self.uses_openvino:
            self.model = import_openvino().Core().read_model(self.files[0])
            for feature_map in self.model.get_results()[1:]:  # of an export with embed=N
                self.model.remove_result(feature_map)
            sides = self.model.input().partial_shape
            self.shape = [side.get_length() if side.is_static else None for side in sides]
            if not is_onnx:
                return yaml.safe_load(self.files[-1].read_bytes())
            texts = (
                self.model.get_rt_info("framework").value
                if self.model.has_rt_info("framework")
                else {}
            )
        else:
            self.model = import_onnxruntime().InferenceSession(
                self.path, None, ["CPUExecutionProvider"]
            )
            self.shape = [
                n if isinstance(n, int) else None for n in self.model.get_inputs()[0].shape
            ]
            texts = self.model.get_modelmeta().custom_metadata_map
        literals = {"names", "imgsz", "args", "end2end"}
        return {k: ast.literal_eval(str(v)) if k in literals else v for k, v in texts.items()}

    def open_backend(self, precision: str) -> Backend:
        identity = content_fingerprint(self.files)
        if not self.uses_openvino:
            if not (self.is_quantized_onnx and precision == "int8"):
                wants_half(precision, on_cuda=False)
            return OnnxRuntimeBackend(self.model, self.facts, identity)
        if self.gives_rows and precision == "int8":
            raise InputError(f"{self.path} picks its own boxes; for int8, give its .pt file")
        openvino = import_openvino()
        steps = openvino.preprocess.PrePostProcessor(self.model)
        steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(
            openvino.Layout("NHWC")
        )
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        steps.input().preprocess().convert_element_type(openvino.Type.f32).reverse_channels().scale(
            255.0
        )
        steps.output(0).tensor().set_element_type(openvino.Type.f32)
        # Rows come in order of score, so two precisions cannot be compared.
        precision = "fp32" if self.gives_rows and precision == "auto" else precision
        return OpenVinoBackend(steps.build(), self.facts, identity, precision)


class OnnxRuntimeBackend:
    """For quantized ONNX files, and for the CPUs that OpenVINO is not made for."""

    workers = 1

    def __init__(self, session: Any, facts: ModelFacts, identity: str) -> None:
        self.names, self.stride, self.image_size = facts
        self._session, self._input, self.identity = session, session.get_inputs()[0], identity

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        planes = cv2.dnn.blobFromImage(image, 1 / 255, swapRB=True)
        planes = planes.astype(np.float16) if "float16" in self._input.type else planes
        return [self._session.run(None, {self._input.name: planes})[0][0].astype(np.float32)]


class ExportedYoloDetector(YoloDetector):
    def __init__(
        self,
        export: Export,
        classes: Sequence[str | int] | None,
        image_size: int | None,
        precision: str,
    ) -> None:
        self.fixed_size, self.gives_rows = export.fixed_size, export.gives_rows
        if self.fixed_size:
            require_exported_size(export.path, max(self.fixed_size), image_size)
        super().__init__(export.open_backend(precision), classes, image_size)

    def letterbox(self, frame_size: Size) -> Letterbox:
        if not (fixed := self.fixed_size):
            return super().letterbox(frame_size)
        scale = min(fixed[0] / frame_size[0], fixed[1] / frame_size[1])
        width, height = size = fit_size(frame_size, int(scale * max(frame_size) + 1e-6))
        return Letterbox(frame_size, size, (fixed[0] - width) // 2, (fixed[1] - height) // 2, fixed)

    def candidates(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.gives_rows:
            wanted = (output[:, 5:6] == self.class_numbers) & (output[:, 4:5] > MIN_SCORE)
            rows, places = wanted.nonzero()
            return output[rows, :4].T, output[rows, 4], places
        boxes, scores, places = super().candidates(output)
        centres, reach = boxes[:2], boxes[2:] / 2
        return np.vstack([centres - reach, centres + reach]), scores, places


def warn_about_embedded_nms(path: Path) -> None:
    """Log that the export at `path` has a score threshold, which its metadata does not record."""
    logging.getLogger(__name__).warning(
        f"{path} was exported with nms=True, so it drops boxes under the export's conf, 0.25 by "
        f"default. Tracking uses scores down to {MIN_SCORE}; export it without nms=True"
    )


def require_exported_size(path: Path, exported: int, wanted: int | None) -> None:
    if wanted not in (None, exported):
        raise InputError(
            f"{path} was exported for {exported} pixels, not {wanted}; export it again with "
            f"imgsz={wanted} or dynamic=True"
        )
