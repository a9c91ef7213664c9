"""A sequence's own frames, for its training clips."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import read_image
from gtr_plus.training.data.records import Record

CACHED_FRAMES = 1500  # about 1 GB


def load_footage(record: Record) -> Callable[[int], np.ndarray] | None:
    if record.source().read_pictures is None:
        return None
    return partial(_footage_frame, record.image_files())


def _footage_frame(files: Sequence[Path], frame: int) -> np.ndarray:
    return _read_small(files[frame])


@lru_cache(CACHED_FRAMES)
def _read_small(path: Path) -> np.ndarray:
    image = read_image(path)
    return cv2.resize(image, Frame.still(image).preview_size, interpolation=cv2.INTER_AREA)
