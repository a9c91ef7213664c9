"""Make the demo's clip, by moving a camera over the street photo that ships with Ultralytics.

usage: make_sample_clip.py OUT.mp4
"""

import sys
from contextlib import closing
from importlib.metadata import distribution
from pathlib import Path

import cv2
import numpy as np

from gtr_plus.io.sources.opening import read_image
from gtr_plus.io.video import VideoWriter

SIZE, FPS, FRAMES = (640, 480), 12, 30


def write_sample_clip(path: Path) -> None:
    photo = read_image(
        Path(str(distribution("ultralytics").locate_file("ultralytics/assets/bus.jpg")))
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(VideoWriter(path, SIZE, FPS, annotated=False)) as writer:
        for index in range(FRAMES):
            progress = (1 - np.cos(np.pi * index / (FRAMES - 1))) / 2
            zoom = SIZE[0] / photo.shape[1] * (1.12 - 0.12 * progress)
            spare = zoom * photo.shape[1] - SIZE[0]
            camera = np.array([[zoom, 0, -spare * progress], [0, zoom, 100 * progress - 340]])
            writer.write(cv2.warpAffine(photo, camera, SIZE), index / FPS)


if __name__ == "__main__":
    write_sample_clip(Path(sys.argv[1]))
