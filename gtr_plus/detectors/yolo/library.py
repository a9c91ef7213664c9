"""Imports Ultralytics, and opens its checkpoints without running code from them."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image

from gtr_plus.checkpoint.archives import check_archive
from gtr_plus.detectors.base import DEFAULT_IMAGE_SIZE, UnknownClassError
from gtr_plus.errors import InputError, first_line, require_extra
from gtr_plus.utils.cache import cache_folder


def import_ultralytics() -> Any:
    """With its analytics and run-time installs off, and its changes to other libraries undone."""
    require_extra("ultralytics", "yolo")
    save, open_image, threads = torch.save, Image.open, cv2.getNumThreads()
    switches = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0"}
    environment = dict(os.environ)
    os.environ.update(switches, YOLO_CONFIG_DIR=str(cache_folder()))
    try:
        import ultralytics.nn.tasks
    finally:
        for name in os.environ.keys() - environment.keys():  # it sets OMP_NUM_THREADS too
            del os.environ[name]
        os.environ.update(environment)
    torch.save, Image.open = save, open_image  # its `open` would install a package
    cv2.setNumThreads(threads)
    return ultralytics


def read_model(path: Path) -> tuple[Any, int]:
    """The model, and the image size that it was trained at."""
    load = import_ultralytics().nn.tasks.torch_safe_load
    # Ultralytics allows NumPy's scalars in a checkpoint's metadata, but only those of float64.
    torch.serialization.add_safe_globals([type(np.dtype(code)) for code in "?bhilqBHILQefdU"])
    with tempfile.TemporaryDirectory() as folder:
        # Ultralytics rewrites some file names before it opens them.
        plain = shutil.copyfile(path, Path(folder) / "weights.pt")
        try:
            check_archive(plain)
            content, _ = load(plain, safe_only=True)
            model = content.get("ema") or content["model"]
            if hasattr(model, "student_model"):  # saved during a distillation run
                model._remove_feature_hooks()
                model = model.student_model
            model = model.float().eval()
            model.model[-1]
        except Exception as error:  # torch raises many kinds for foreign bytes
            reason = re.sub(r"^ERROR \S* ?", "", first_line(error)).replace(str(plain), "it")
            raise InputError(
                f"{path} is not an Ultralytics checkpoint that loads: {reason}"
            ) from error
    return model, trained_size(model, content.get("train_args"))


def trained_size(model: Any, training: Any = None) -> int:
    arguments = dict(getattr(model, "args", None) or {}) | dict(training or {})
    return int(np.max(arguments.get("imgsz") or DEFAULT_IMAGE_SIZE))


def require_classes(model: Any, name: object) -> None:
    head = model.model[-1]
    prompted = hasattr(model, "pe") or getattr(head, "is_fused", False)
    if isinstance(head, import_ultralytics().nn.modules.YOLOEDetect) and not prompted:
        raise UnknownClassError(f"{name} has no classes of its own; name some with --classes")
