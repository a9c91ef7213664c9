#!/usr/bin/env python
"""Make the README's picture: the shipped model tracks drawn figures who pass behind a wall."""

import sys

import cv2
import numpy as np

from gtr_plus import Tracker
from gtr_plus.io.visualization import FONT, Annotator

WIDTH, HEIGHT, FPS = 480, 300, 20
WALL = 205, 275  # its left and right edges
SHOWN = 28, 56, 84  # frames
# Where the feet start, the pixels a frame that they move, and the shirt's colour.
FIGURES = [
    (60, 275, 3.2, (60, 60, 200)),
    (425, 235, -3.1, (170, 110, 40)),
    (20, 190, 2.2, (70, 150, 60)),
    (455, 160, -1.3, (40, 170, 220)),
]


def draw_scene(frame: int) -> tuple[np.ndarray, np.ndarray]:
    """The image, and the boxes of the figures that are mostly in view."""
    image, boxes = np.full((HEIGHT, WIDTH, 3), 105, np.uint8), []
    image[:120] = 70, 60, 55
    for start, foot, speed, shirt in reversed(FIGURES):
        x, unit = round(start + speed * frame), foot // 20
        swing = round(unit * np.sin(frame * speed / 6))
        for side in (-swing, swing):
            cv2.line(
                image, (x, foot - 4 * unit), (x + side, foot - 4), (40, 35, 30), unit, cv2.LINE_AA
            )
        cv2.ellipse(
            image, ((x, foot - 5 * unit), (2.2 * unit, 4 * unit), 0), shirt, -1, cv2.LINE_AA
        )
        cv2.circle(
            image, (x, foot - 15 * unit // 2), 3 * unit // 4, (150, 180, 220), -1, cv2.LINE_AA
        )
        if not WALL[0] < x < WALL[1]:
            boxes.append((x - 1.5 * unit, foot - 8.4 * unit, x + 1.5 * unit, foot))
    image[30:290, WALL[0] : WALL[1]] = 150, 155, 160
    return image, np.array(boxes).reshape(-1, 4)


def main(path: str) -> None:
    random, panels = np.random.default_rng(0), []
    tracker, annotator = Tracker(FPS), Annotator((WIDTH, HEIGHT), {})
    for frame in range(SHOWN[-1] + 1):
        image, boxes = draw_scene(frame)
        noisy = boxes + random.normal(0, 1, boxes.shape)
        tracks = tracker.update(noisy, random.uniform(0.6, 0.9, len(boxes)), frame=image)
        annotator.draw(image, tracks, frame / FPS, None)
        if frame in SHOWN:
            cv2.putText(image, f"{frame / FPS:.1f} s", (10, 24), FONT, 0.6, (255, 255, 255))
            panels.append(
                cv2.copyMakeBorder(image, 0, 0, 3, 3, cv2.BORDER_CONSTANT, None, [255] * 3)
            )
    cv2.imwrite(path, np.hstack(panels), [cv2.IMWRITE_PNG_COMPRESSION, 9])


if __name__ == "__main__":
    main(sys.argv[1])
