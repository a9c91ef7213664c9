"""The caller's own function as a detector."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gtr_plus.detectors.base import Detector, DetectorOutput
from gtr_plus.detectors.outputs import read_output
from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame


class FunctionDetector(Detector):
    """It calls the function with each BGR image, in order, and learns class names as they come."""

    def __init__(self, function: Callable[[np.ndarray], Any]) -> None:
        self.function = function
        self.names: dict[int, str] = {}

    def __call__(self, frame: Frame) -> DetectorOutput:
        given = self.function(frame.image())
        try:
            output, names = read_output(given, frame.size)
        except InputError as error:
            raise InputError(f"the detector's function must {error}") from None
        self.names.update(names)
        return output

    def warm_up(self, size: Size) -> None:
        """The function may count its calls."""
