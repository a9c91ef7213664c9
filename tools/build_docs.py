#!/usr/bin/env python
"""Build the API reference from the docstrings. A name that cannot be documented is an error.

usage: build_docs.py OUT_DIR
"""

import sys
import warnings
from pathlib import Path

import pdoc
import pdoc.render

import gtr_plus

MODULES = (
    "",
    ".tracking.results",
    ".detectors",
    ".io.frames",
    ".settings",
    ".checkpoint",
    ".training",
)

if __name__ == "__main__":
    # pdoc reads a module's own names, and the package loads its names on first use.
    vars(gtr_plus).update({name: getattr(gtr_plus, name) for name in gtr_plus.__all__})
    warnings.filterwarnings("error", module="pdoc")
    pdoc.render.configure(docformat="google")
    pdoc.pdoc(*(f"gtr_plus{name}" for name in MODULES), output_directory=Path(sys.argv[1]))
