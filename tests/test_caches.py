"""Corrupt cache entries are rebuilt, and read-only ones are used."""

import errno
import importlib
import os
import sys
import tempfile
import zipfile
from io import BytesIO

import numba
import numpy as np
import pytest

from gtr_plus.detectors.yolo import openvino_backend, weights
from gtr_plus.utils import jit
from gtr_plus.utils.cache import load_cached_directory
from gtr_plus.utils.runtimes import has_openvino, import_openvino


def truncate_file(path):
    os.truncate(path, path.stat().st_size // 2)


def zero_file_middle(path):
    content = bytearray(path.read_bytes())
    third = len(content) // 3
    content[third : 2 * third] = bytes(third)
    path.write_bytes(content)


def deny_writes(monkeypatch, directory):
    """Make temporary files fail under `directory`, since permissions do not stop root."""

    def deny_directory(create):
        def create_unless_denied(*arguments, dir=None, **options):
            if str(dir).startswith(str(directory)):
                raise OSError(errno.EROFS, "Read-only file system")
            return create(*arguments, dir=dir, **options)

        return create_unless_denied

    for name in ("TemporaryFile", "TemporaryDirectory"):
        monkeypatch.setattr(tempfile, name, deny_directory(getattr(tempfile, name)))


@pytest.fixture
def count_compilations(tmp_path, monkeypatch):
    """Return a function that imports and runs a kernel anew, and counts its cache misses."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    (tmp_path / "package").mkdir()
    path = tmp_path / "package/kernel.py"
    path.write_text("from gtr_plus.utils.jit import jit\n@jit\ndef double(x):\n    return 2 * x\n")
    monkeypatch.syspath_prepend(path.parent)

    def run_kernel():
        monkeypatch.delitem(sys.modules, "kernel", raising=False)
        kernel = importlib.import_module("kernel").double
        assert kernel(4) == 8
        return sum(kernel.stats.cache_misses.values())

    return run_kernel


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_corrupt_kernel_entry_is_rebuilt(count_compilations, tmp_path, suffix):
    assert count_compilations() == 1
    for corrupt_file in (truncate_file, zero_file_middle):
        corrupt_file(*tmp_path.rglob(f"*.{suffix}"))
        assert [count_compilations(), count_compilations()] == [1, 0]


@pytest.mark.parametrize("read_only", ["package", "explicit", "."])
def test_read_only_kernel_cache_is_used(count_compilations, tmp_path, monkeypatch, read_only):
    if read_only == "explicit":
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "explicit"))
    assert count_compilations() == 1
    deny_writes(monkeypatch, tmp_path / read_only)
    assert count_compilations() == 0


def test_compiling_with_no_writable_cache_warns(count_compilations, tmp_path, monkeypatch, caplog):
    jit._warn_once.cache_clear()
    deny_writes(monkeypatch, tmp_path)
    assert count_compilations() == 1
    assert "NUMBA_CACHE_DIR" in caplog.text


@pytest.mark.skipif(not has_openvino(), reason="OpenVINO is for x86")
@pytest.mark.parametrize("name", ["model.xml", "model.bin", "facts.json", "checksum"])
def test_corrupt_openvino_entry_is_rebuilt(tmp_path, monkeypatch, name):
    def convert_model(weights_path, layers, directory):
        openvino = import_openvino()
        image = openvino.opset13.parameter([1, -1, -1, 3], np.float32)
        model = openvino.Model([image * np.float32([1, 2, 3])], [image])
        openvino.save_model(model, directory / "model.xml", compress_to_fp16=False)
        (directory / "facts.json").write_text('[[[0, "cat"]], 32, 64]')
        conversions.append(directory)

    conversions = []
    monkeypatch.setenv("GTR_PLUS_CACHE", str(tmp_path))
    monkeypatch.setattr(openvino_backend, "_convert", convert_model)
    (path := tmp_path / "a.pt").touch()
    openvino_backend.OpenVinoBackend.from_weights(path)
    truncate_file(*tmp_path.glob(f"openvino-*/{name}"))
    for _ in range(2):
        backend = openvino_backend.OpenVinoBackend.from_weights(path, precision="fp32")
    assert backend(np.ones((2, 2, 3), np.float32))[0][0, 0].tolist() == [1, 2, 3]
    assert len(conversions) == 2


def test_read_only_directory_cache_serves_warm_and_cold_entries(tmp_path, monkeypatch, caplog):
    def load_entry(name, text):
        return load_cached_directory(
            tmp_path / name,
            lambda directory: (directory / "a").write_text(text),
            lambda directory: (directory / "a").read_text(),
        )

    load_entry("warm", "first")
    deny_writes(monkeypatch, tmp_path)
    assert load_entry("warm", "second") == "first"
    assert not caplog.text
    assert load_entry("cold", "third") == "third"
    assert "GTR_PLUS_CACHE" in caplog.text


def test_truncated_download_is_fetched_again(tmp_path, monkeypatch):
    with zipfile.ZipFile(buffer := BytesIO(), "w") as archive:
        archive.writestr("data", "weights")
    monkeypatch.setenv("GTR_PLUS_CACHE", str(tmp_path))
    monkeypatch.setattr(weights.urllib.request, "urlopen", lambda *_: BytesIO(buffer.getvalue()))
    truncate_file(weights.find_weights("yolov8n.pt"))
    assert weights.find_weights("yolov8n.pt").read_bytes() == buffer.getvalue()
