"""Loads the weights of a Detectron2 detector or backbone, without running code from the file."""

import pickle
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.utils.file_io import PathManager
from torch import nn

from gtr_plus.errors import InputError, first_line

ARRAY_PARTS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("_codecs", "encode"),
    ("collections", "OrderedDict"),
}


class ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core", "numpy._core")
        if (module, name) not in ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not an array")
        return super().find_class(module, name)


class _PartCheckpointer(DetectionCheckpointer):
    def __init__(self, model: nn.Module, prefix: str) -> None:
        super().__init__(model, save_to_disk=False)
        self.prefix, self.missing = prefix, set(model.state_dict())

    def _load_file(self, filename: str) -> dict[str, Any]:
        if filename.endswith(".pkl"):
            with Path(filename).open("rb") as file:
                content = ArrayUnpickler(file, encoding="latin1").load()
            if "__author__" in content:
                return content
            blobs = content.get("blobs", content)  # Caffe2's, such as the MSRA backbones
            blobs = {name: blob for name, blob in blobs.items() if not name.endswith("_momentum")}
            return {"model": blobs, "__author__": "Caffe2", "matching_heuristics": True}
        content = torch.load(filename, map_location="cpu", weights_only=True)
        tensors = content.get("model", content)
        if "gtr_plus" in content:
            own = (name for name in tensors if name.startswith(self.prefix))
            tensors = {name.removeprefix(self.prefix): tensors[name] for name in own}
        return {"model": tensors}

    def _log_incompatible_keys(self, incompatible: Any) -> None:
        super()._log_incompatible_keys(incompatible)
        self.missing = {*incompatible.missing_keys, *(k for k, *_ in incompatible.incorrect_shapes)}


def load_part(part: nn.Module, path: str, prefix: str, whole: bool) -> None:
    """`prefix` finds the part in a GTR+ checkpoint. If `whole`, no tensor may stay random."""
    checkpointer = _PartCheckpointer(part, prefix)
    try:
        checkpointer.load(PathManager.get_local_path(path))
    except Exception as error:  # downloads, pickle and torch each have their own
        raise InputError(f"cannot load {path}: {first_line(error)}") from error
    parameters = {name for name, _ in part.named_parameters()}
    if (missing := checkpointer.missing & parameters) and (whole or missing == parameters):
        raise InputError(
            f"{path} lacks {len(missing)} of the model's tensors, such as {min(missing)}"
        )
