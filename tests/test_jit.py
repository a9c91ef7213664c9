"""The cache of compiled kernels never serves old code."""

import ast
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from helpers import ROOT

from gtr_plus.utils.jit import INLINED_SOURCES

PROGRAM = """
import numpy as np
from gtr_plus.tracking.spatial_index import index_boxes
left = index_boxes(np.array([[10.0, 0, 20, 20]]), 1.0).boxes[0, 0]
print(left, sum(index_boxes.stats.cache_hits.values()))
"""


def run_copy(root, **environment):
    variables = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.check_output(command, cwd=root, env=variables | environment).split()


def copy_package(root):
    skipped = shutil.ignore_patterns("__pycache__", "configs", "weights")
    return shutil.copytree(ROOT / "gtr_plus", root / "gtr_plus", ignore=skipped)


def test_an_edit_reaches_the_kernels_of_other_files(tmp_path):
    callee = copy_package(tmp_path) / "tracking/boxes.py"
    assert run_copy(tmp_path) == [b"10.0", b"0"]
    assert run_copy(tmp_path) == [b"10.0", b"1"]
    callee.write_text(callee.read_text().replace("return row[0], ", "return row[0] + 1, "))
    assert run_copy(tmp_path) == [b"11.0", b"0"]


def test_it_compiles_where_no_folder_is_writable(tmp_path):
    blocker = copy_package(tmp_path) / "tracking/__pycache__"
    blocker.touch()  # a file in a folder's place stops root too
    assert run_copy(tmp_path, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == [b"10.0", b"0"]


def test_kernels_import_only_from_modules_in_the_cache_key():
    package = ROOT / "gtr_plus"
    hashed = {path for pattern in INLINED_SOURCES for path in package.glob(pattern)}
    kernel_count = 0
    for path in package.rglob("*.py"):
        body = ast.parse(path.read_text()).body
        origins = {
            alias.asname or alias.name: Path(find_spec(node.module).origin)
            for node in body
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gtr_plus.")
            for alias in node.names
        }
        for function in (node for node in body if isinstance(node, ast.FunctionDef)):
            if any(ast.unparse(node).startswith("jit") for node in function.decorator_list):
                nodes = (node for statement in function.body for node in ast.walk(statement))
                names = {node.id for node in nodes if isinstance(node, ast.Name)}
                assert {origins[name] for name in names & origins.keys()} <= hashed, function.name
                kernel_count += 1
    assert kernel_count > 50
