"""Nested dicts of arrays in zip files, read without PyTorch and without running code.

Training writes PyTorch's layout, which Detectron2 expects. `Tracker.save` has to work without
PyTorch, so it writes NumPy's .npz, with the dicts as JSON.
"""

import json
import pickle
import zipfile
from collections import Counter, OrderedDict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gtr_plus.utils.atomic import partial_file

CONTENT, ARRAY = "content", "__array__"
STORAGE_TYPES = {
    "Float": "<f4", "Double": "<f8", "Half": "<f2", "Long": "<i8", "Int": "<i4", "Short": "<i2",
    "Char": "i1", "Byte": "u1", "Bool": "?",
}  # fmt: skip


def check_archive(path: str | PathLike[str]) -> None:
    """PyTorch writes a checksum for each tensor, unless told not to, but never reads it."""
    with zipfile.ZipFile(path) as archive:
        if any(entry.CRC for entry in archive.infolist()) and (name := archive.testzip()):
            raise zipfile.BadZipFile(f"{name} in it is damaged")


def write_archive(path: Path, content: dict[str, Any]) -> None:
    """Whole or not at all."""
    arrays: dict[str, Any] = {}

    def store(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := str(len(arrays))] = value
        return {ARRAY: name}

    arrays[CONTENT] = np.array(json.dumps(content, default=store).encode())
    with partial_file(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read_archive(path: str | PathLike[str]) -> dict[str, Any]:
    """Of either layout, with arrays in place of tensors. Damage raises errors of many kinds."""
    with zipfile.ZipFile(path) as archive:
        if f"{CONTENT}.npy" not in archive.namelist():
            return {**_TensorUnpickler(archive).load()}
    with np.load(path, allow_pickle=False) as arrays:
        return json.loads(
            arrays[CONTENT].item(), object_hook=lambda d: arrays[d[ARRAY]] if ARRAY in d else d
        )


def _view(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: object) -> np.ndarray:
    """NumPy refuses a view that leaves its buffer."""
    size = storage.itemsize
    if 0 in shape:
        return np.zeros(shape, storage.dtype)
    if np.prod(shape, dtype=float) > max(storage.size, 1):
        raise pickle.UnpicklingError("a tensor is larger than its storage")
    steps = [stride * size for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * size, steps).copy()


class _TensorUnpickler(pickle.Unpickler):
    """Knows tensors and plain containers, and no other name."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        self.archive, self.folder = archive, name.removesuffix("data.pkl")
        if not any(entry.CRC for entry in archive.infolist()):  # PyTorch was told to write none
            for entry in archive.infolist():
                del entry.CRC
        super().__init__(archive.open(name))

    def find_class(self, module: str, name: str) -> Any:
        known: dict[tuple[str, str], Any] = {
            ("collections", "OrderedDict"): OrderedDict,
            ("collections", "Counter"): Counter,
            ("torch._utils", "_rebuild_tensor_v2"): _view,
            **{("torch", f"{kind}Storage"): code for kind, code in STORAGE_TYPES.items()},
        }
        return known[module, name]

    def persistent_load(self, reference: Any) -> np.ndarray:
        _, code, key, *_ = reference
        if code not in STORAGE_TYPES.values():
            raise pickle.UnpicklingError("unknown type of storage")
        return np.frombuffer(self.archive.read(f"{self.folder}data/{key}"), code)
