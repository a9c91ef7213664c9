"""Imports ONNX Runtime and OpenVINO with their telemetry off."""

import os
import platform
import sys
from importlib.util import find_spec
from typing import Any


def import_onnxruntime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as it starts
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller had started it
    return onnxruntime


def has_openvino() -> bool:
    """On the CPUs that it is made for."""
    return platform.machine() in ("x86_64", "AMD64") and find_spec("openvino") is not None


def import_openvino() -> Any:
    # OpenVINO reports usage unless this import fails.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino
