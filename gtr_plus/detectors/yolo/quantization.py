"""Converts a YOLO model to 8 bits, and checks that against float32 on the user's own frames."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import lru_cache, partial
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gtr_plus.detectors.yolo.detector import CACHED_SHAPES
from gtr_plus.errors import InputError, require_extra
from gtr_plus.utils.cache import load_cached_directory
from gtr_plus.utils.runtimes import import_openvino

CALIBRATION_IMAGES = 24
CONFIDENT = 0.25  # a score
ENOUGH_ANCHORS = 50  # that were confident
FIRST_CHECKS, CHECK_PERIOD = 4, 100  # frames, until then
MAX_SCORE_ERROR, MAX_BOX_ERROR = 0.12, 0.05  # means; the second as a share of the box's numbers


def load_quantized_model(model: Any, side: int, directory: Path) -> Any:
    """Return an OpenVINO model in 8 bits.

    Args:
        model: the model in float32.
        side: of the calibration images, if the model's input shape is dynamic.
        directory: the cache entry, which is built on first use.
    """
    return load_cached_directory(
        directory, partial(_quantize_model, model, side), read_cached_model
    )


def read_cached_model(directory: Path) -> Any:
    """Load the OpenVINO model in `directory` with no memory map, so that the entry may be moved."""
    core = import_openvino().Core()
    core.set_property({"ENABLE_MMAP": False})
    return core.read_model(directory / "model.xml")


def _quantize_model(model: Any, side: int, directory: Path) -> None:
    openvino = import_openvino()
    require_extra("nncf", "int8")
    require_extra("ultralytics", "int8")
    logging.getLogger(__name__).warning("converting the detector to 8 bits; this happens once")
    os.environ["NNCF_CI"] = "1"  # turns its telemetry off
    import nncf

    nncf.set_log_level(logging.ERROR)
    shape = model.input().partial_shape
    size = (side, side) if shape.is_dynamic else (shape[2].get_length(), shape[1].get_length())
    images = nncf.Dataset([image[None] for image in _calibration_images(size)])
    options = {"subset_size": CALIBRATION_IMAGES, "preset": nncf.QuantizationPreset.MIXED}
    scope = nncf.Scope(names=_decoding_steps(model), validate=False)
    with redirect_stdout(StringIO()):
        converted = nncf.quantize(model, images, ignored_scope=scope, **options)
    openvino.save_model(converted, directory / "model.xml", compress_to_fp16=False)


def _calibration_images(size: tuple[int, int]) -> Iterator[np.ndarray]:
    """Mosaics of Ultralytics' sample photos, so that the result never depends on the footage."""
    package = find_spec("ultralytics")
    assert package and package.origin
    paths = sorted(Path(package.origin).with_name("assets").glob("*.jpg"))
    photos: list[Any] = [cv2.imread(str(path)) for path in paths]
    random = np.random.default_rng(0)

    def cell() -> np.ndarray:
        photo = photos[random.integers(len(photos))]
        side = int(min(photo.shape[:2]) * random.uniform(0.6, 1))
        y, x = (random.integers(length - side + 1) for length in photo.shape[:2])
        crop = photo[y : y + side, x : x + side][:, :: random.choice([-1, 1])]
        return cv2.convertScaleAbs(cv2.resize(crop, size), alpha=random.uniform(0.5, 1.3))

    for index in range(CALIBRATION_IMAGES):
        cells = range(1 + index % 6)
        mosaic = np.vstack([np.hstack([cell() for _ in cells]) for _ in cells])
        yield cv2.resize(mosaic, size, interpolation=cv2.INTER_AREA)


def _decoding_steps(model: Any) -> list[str]:
    """What follows the head's last layers. It mixes pixels with scores, which 8 bits cannot."""
    ending: dict[str, None] = {}
    waiting = list(model.get_results())
    while waiting:
        node = waiting.pop()
        sources = [port.get_source_output().get_node() for port in node.inputs()]
        # The one convolution that reads a softmax turns distributions into distances.
        is_layer = "Convolution" in node.get_type_name() and not _reads_softmax(sources[0])
        if not is_layer and node.get_type_name() != "ShapeOf" and node.friendly_name not in ending:
            ending[node.friendly_name] = None
            waiting += sources
    return list(ending)


def _reads_softmax(node: Any) -> bool:
    while node.get_type_name() in ("Transpose", "Reshape", "Convert"):
        node = node.input(0).get_source_output().get_node()
    return node.get_type_name() == "Softmax"


class PrecisionCheck:
    """Runs float32 beside 8 bits on a few frames, until those have shown enough objects."""

    def __init__(self, compile_exact: Callable[[tuple[int, ...]], Any]) -> None:
        self._exact = lru_cache(CACHED_SHAPES)(compile_exact)
        self._lock, self._frames, self._errors = threading.Lock(), 0, np.zeros((0, 2))

    def __call__(self, image: np.ndarray, fast: np.ndarray) -> None:
        """`fast` is the 8-bit model's (4 + classes, anchors). Raises once it proves too far off."""
        with self._lock:
            if len(self._errors) < ENOUGH_ANCHORS:
                self._frames += 1
                if self._frames <= FIRST_CHECKS or not self._frames % CHECK_PERIOD:
                    plain = self._exact(image.shape)(image[None])[0][0]
                    self._errors = np.vstack([self._errors, _errors(fast, plain)])
                if len(self._errors) >= ENOUGH_ANCHORS:
                    self._exact.cache_clear()
            if len(self._errors) < ENOUGH_ANCHORS / 5:
                return
            score_error, box_error = self._errors.mean(0)
        if not (score_error <= MAX_SCORE_ERROR and box_error <= MAX_BOX_ERROR):
            raise InputError(
                f"in 8 bits, this detector's scores are off by {score_error:.2f} and its boxes by "
                f"{box_error:.0%}; use --precision auto"
            )


def _errors(fast: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """(n, 2): of the score and of the box, at the anchors where either is confident."""
    confident = ~(np.maximum(fast[4:].max(0), plain[4:].max(0)) < CONFIDENT)
    fast, plain = fast[:, confident], plain[:, confident]
    errors = np.abs(fast - plain)
    return np.column_stack([errors[4:].max(0), errors[:4].sum(0) / np.abs(plain[:4]).sum(0)])
