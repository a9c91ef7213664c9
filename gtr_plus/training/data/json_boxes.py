"""Checks a box from a JSON file."""

import math
from typing import Any


def read_box(values: Any) -> list[float]:
    """JSON lets through text, null and NaN, which would fail far from their file."""
    try:
        box = [float(value) for value in values]
    except (TypeError, ValueError):
        box = []
    if len(box) != 4 or not all(map(math.isfinite, box)):
        raise ValueError(f"a box must be four finite numbers, not {values}")
    return box
