"""What the shipped model is shown, and what it reports, on one made-up scene.

After a change that is meant to alter these, run `python tests/golden.py` and commit the new file.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from helpers import SIZE, texture

from gtr_plus import track
from gtr_plus.detectors import Detector, DetectorOutput
from gtr_plus.tracking.offline import OfflineTracker

FILE = Path(__file__).with_name("golden.npz")
FRAMES, FPS, PINNED_FRAMES = 70, 15, (2, 30, 47)
INPUTS = "cues candidates neighbours tracks queries pairs pair_queries pair_offsets"


def scene():
    """Each frame's detections and image: objects that cross, hide, fade and leave, and clutter."""
    random, world = np.random.default_rng(0), texture((800, 400))
    starts, speeds = (
        random.uniform((40, 60), (560, 220), (8, 2)),
        random.normal(0, (4, 0.7), (8, 2)),
    )
    sizes, colours = random.uniform((30, 70), (50, 120), (8, 2)), random.integers(0, 255, (8, 3))
    for frame in range(FRAMES):
        corners, image = starts + frame * speeds, world[:360, frame : frame + 640].copy()
        boxes = np.hstack([corners, corners + sizes])
        present = [True, not 25 <= frame < 45, frame < 40, frame > 10, *[True] * 4]
        for box, colour in zip(boxes[present].astype(int).tolist(), colours[present], strict=True):
            cv2.rectangle(image, box[:2], box[2:], colour.tolist(), cv2.FILLED)
        scores = np.array([0.9, 0.9, 0.8, 0.7, 0.5, 0.4, 0.35, 0.1]) + random.normal(0, 0.03, 8)
        seen = present & (random.random(8) > 0.1) & (boxes[:, 2] > 10) & (boxes[:, 0] < 630)
        boxes += random.normal(0, 1.5, boxes.shape)
        yield DetectorOutput(boxes, scores.clip(0.03, 1), np.arange(8) // 6).select(seen), image


class Recorded(Detector):
    def __init__(self, detections):
        self.detections = detections

    def __call__(self, frame):
        return self.detections[frame.number - 1]


def table(results):
    rows = [np.column_stack([np.full(len(t), n), *t.columns()]) for n, t in enumerate(results)]
    return np.concatenate(rows).astype(np.float32)


def outputs(pixels):
    """Arrays by name."""
    detections, images = zip(*scene(), strict=True)
    tracker, graphs = OfflineTracker(FPS, SIZE, pixels=pixels), []
    predict = tracker.model.predict
    tracker.model.predict = lambda graph: graphs.append(graph) or predict(graph)
    frames = zip(detections, images, strict=True)
    arrays = {"online": table([tracker.update(*found[:3], image) for found, image in frames])}
    for name in INPUTS.split():
        arrays[name] = np.concatenate([getattr(graphs[frame], name) for frame in PINNED_FRAMES])
    arrays["offline"] = table(tracker.finish())
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(images):
            cv2.imwrite(f"{folder}/{number}.bmp", image)
        arrays["look_ahead"] = table(track(folder, Recorded(detections), fps=FPS, pixels=pixels))
    return {f"{'pixels' if pixels else 'boxes'}.{name}": array for name, array in arrays.items()}


if __name__ == "__main__":
    np.savez_compressed(FILE, **outputs(False), **outputs(True))
