"""The stored model. Loading never runs code from a file.

A file is a dict. "model" holds the tensors, as in any Detectron2 checkpoint. "gtr_plus" holds the
format, the settings and the names of the model's inputs. The trainer adds "trainer", and a saved
tracker "state". `archives.py` has the two layouts of the bytes.
"""

from gtr_plus.checkpoint.reading import (
    SHIPPED_CONFIGS,
    SHIPPED_WEIGHTS,
    Checkpoint,
    load_checkpoint,
)

__all__ = ["SHIPPED_CONFIGS", "SHIPPED_WEIGHTS", "Checkpoint", "load_checkpoint"]
