"""Runs a YOLO model in OpenVINO, which is the fastest way on an x86 CPU."""

import json
import logging
import threading
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gtr_plus.detectors.devices import wants_half
from gtr_plus.detectors.yolo.detector import CACHED_SHAPES, Layers, outputs_agree, probe_image
from gtr_plus.detectors.yolo.quantization import (
    PrecisionCheck,
    load_quantized_model,
    read_cached_model,
)
from gtr_plus.errors import require_extra
from gtr_plus.utils.cache import cache_folder, load_cached_directory
from gtr_plus.utils.hashing import fingerprint
from gtr_plus.utils.runtimes import import_openvino
from gtr_plus.utils.threads import share_of_cores

CONVERSION_VERSION = 5  # raise it when `YoloNetwork`, the quantization or the files change
MAX_STREAMS = 8
EXACT = {"INFERENCE_PRECISION_HINT": "f32"}


class ModelFacts(NamedTuple):
    names: dict[int, str]
    stride: int
    image_size: int


def _cache_name(identity: str) -> Path:
    release = import_openvino().get_version().partition("-")[0]
    return cache_folder() / f"openvino-{release}-{CONVERSION_VERSION}-{identity}"


def _convert(weights: Path, layers: Layers, directory: Path) -> None:
    require_extra("ultralytics", "yolo")
    import torch

    from gtr_plus.detectors.yolo.network import YoloNetwork

    network, openvino = YoloNetwork(weights, layers), import_openvino()
    example = torch.zeros(1, 4 * network.stride, 6 * network.stride, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):
        traced = torch.jit.trace(network, example, check_trace=False)
        model = openvino.convert_model(traced, example_input=example, input=[1, -1, -1, 3])
    openvino.save_model(model, directory / "model.xml", compress_to_fp16=False)
    facts = list(network.names.items()), network.stride, network.image_size
    (directory / "facts.json").write_text(json.dumps(facts))


def _read_conversion(directory: Path) -> tuple[Any, ModelFacts]:
    names, *sizes = json.loads((directory / "facts.json").read_text())
    return read_cached_model(directory), ModelFacts(dict(names), *sizes)


class OpenVinoBackend:
    """`model` takes (1, H, W, 3) BGR bytes, and `identity` tells its weights from any others."""

    # OpenVINO's first inference in a process sets up tables under a C++ lock and waits for the GIL.
    # Another thread that holds the GIL and meets that lock would leave both waiting for ever.
    _first_turn, _has_run = threading.Lock(), threading.Event()

    def __init__(self, model: Any, facts: ModelFacts, identity: str, precision: str) -> None:
        self.names, self.stride, self.image_size = facts
        self.identity, self.precision = fingerprint(identity, precision), precision
        self._core, self._check = import_openvino().Core(), None
        self._model = model
        if precision == "int8":
            self._model = load_quantized_model(model, facts.image_size, _cache_name(self.identity))
            self._check = PrecisionCheck(lambda shape: self._compile_as(model, shape, EXACT))
        else:
            wants_half(precision, on_cuda=False)
        self._cores = share_of_cores(self._core.get_property("CPU", "RANGE_FOR_STREAMS")[1])
        self.workers = min(self._cores, MAX_STREAMS)
        self._lock, self._thread = threading.Lock(), threading.local()
        self._compiled = lru_cache(CACHED_SHAPES)(self._compile)

    @classmethod
    def from_weights(cls, weights: Path, layers: Layers = None, precision: str = "auto") -> Self:
        """Converts them once. After that, Ultralytics is not even imported."""
        identity = fingerprint(weights.read_bytes(), layers)
        model, metadata = load_cached_directory(
            _cache_name(identity),
            lambda directory: _convert(weights, layers, directory),
            _read_conversion,
        )
        return cls(model, metadata, identity, precision)

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        with self._first_turn:
            if not self._has_run.is_set():
                outputs = self._infer(image)
                self._has_run.set()
                return outputs
        return self._infer(image)

    def _infer(self, image: np.ndarray) -> list[np.ndarray]:
        if not hasattr(self._thread, "request_for"):
            self._thread.request_for = lru_cache(CACHED_SHAPES)(self._new_request)
        request = self._thread.request_for(image.shape)
        outputs = request.infer(image[None], share_inputs=True, share_outputs=True).to_tuple()
        if self._check:
            self._check(image, outputs[0][0])
        return [output[0] for output in outputs]

    def _new_request(self, shape: tuple[int, ...]) -> Any:
        with self._lock:
            return self._compiled(shape).create_infer_request()

    def _compile(self, shape: tuple[int, ...]) -> Any:
        """`auto` is bfloat16 where the CPU has it, for as long as that agrees with float32."""
        reduced = "BF16" in self._core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        exact = self._compile_as(self._model, shape, EXACT)
        if self.precision != "auto" or not reduced:
            return exact
        fast = self._compile_as(self._model, shape, {"INFERENCE_PRECISION_HINT": "bf16"})
        probe = probe_image(*shape[:2])[None]
        if outputs_agree(fast(probe)[0], exact(probe)[0]):
            return fast
        logging.getLogger(__name__).warning("bfloat16 gives wrong boxes, so YOLO runs in float32")
        return exact

    def _compile_as(self, model: Any, shape: tuple[int, ...], options: dict[str, Any]) -> Any:
        """A fixed shape runs much faster than an open one."""
        model = model.clone()
        model.reshape([1, *shape])
        threads = {"NUM_STREAMS": self.workers, "INFERENCE_NUM_THREADS": self._cores}
        return self._core.compile_model(
            model, "CPU", options | threads | {"ENABLE_CPU_PINNING": False}
        )
