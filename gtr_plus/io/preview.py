"""The window of `--show`."""

import os
import sys

import cv2
import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.frames import fit_size

LONG_SIDE = 1280
QUIT_KEYS = ord("q"), 27  # Esc


def require_screen() -> None:
    """Without one, OpenCV's window library aborts the whole process."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise InputError("--show needs a screen, but DISPLAY is not set")


class Preview:
    """A window for each title. Some systems allow them only in the main thread."""

    def __init__(self) -> None:
        self._waiting: dict[str, np.ndarray] = {}
        self._open: set[str] = set()

    def post(self, title: str, image: np.ndarray) -> None:
        """From any thread."""
        self._waiting[title] = image

    def refresh(self) -> bool:
        """Show what was posted. False once the viewer asks to stop."""
        for title in list(self._waiting):
            image = self._waiting.pop(title)
            if title not in self._open:
                self._open.add(title)
                size = image.shape[1], image.shape[0]
                cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
                cv2.resizeWindow(title, *fit_size(size, min(max(size), LONG_SIDE)))
            cv2.imshow(title, image)
        return cv2.waitKey(1) not in QUIT_KEYS

    def close(self) -> None:
        cv2.destroyAllWindows()
