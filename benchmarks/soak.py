"""Runs one tracker for a million frames of constant turnover. Do its time and memory stay level?

Time is the process's CPU time. Other work on the machine changes even that, so a copy of the
tracker from the start of the second tenth also runs beside the last tenth, on the same frames.
"""

import argparse
import copy
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import count, islice

import cv2
import numpy as np
import psutil

from gtr_plus import Tracker

SIZE, FPS = (320, 180), 30
OBJECTS, LIFE = 2, 120  # in view at once, and the frames for which each stays
MISS_RATE, CLUTTER_RATE = 0.05, 0.05
STRETCH = 100  # frames that a tracker takes in a turn
TOLERANCE = 0.05


def scene(seed: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Endless boxes, scores and pictures: coloured objects that come, drift and go."""
    random = np.random.default_rng(seed)
    ground = cv2.resize(random.integers(0, 160, (18, 32, 3), np.uint8), SIZE)
    corners, speeds = np.zeros((2, OBJECTS, 2))
    colours = np.zeros((OBJECTS, 3))
    for frame in count():
        for slot in range(OBJECTS):
            if frame == 0 or frame % LIFE == slot * LIFE // OBJECTS:
                corners[slot] = random.uniform((40, 20), (260, 110))
                speeds[slot] = random.normal(0, (0.3, 0.1))
                colours[slot] = random.uniform(0, 255, 3)
        corners += speeds
        boxes, picture = np.hstack([corners, corners + np.array([20, 50])]), ground.copy()
        for box, colour in zip(boxes.astype(int).tolist(), colours.tolist(), strict=True):
            cv2.rectangle(picture, box[:2], box[2:], colour, cv2.FILLED)
        boxes = (boxes + random.normal(0, 0.4, boxes.shape))[random.random(OBJECTS) > MISS_RATE]
        scores = random.uniform(0.7, 0.95, len(boxes))
        if random.random() < CLUTTER_RATE:
            x, y = random.uniform((0, 0), SIZE)
            boxes, scores = np.vstack([boxes, (x, y, x + 20, y + 50)]), np.append(scores, 0.2)
        yield boxes, scores, picture


def cpu_seconds(tracker: Tracker, inputs: Sequence[tuple[np.ndarray, ...]]) -> float:
    start, still = time.process_time(), np.eye(2, 3)
    for boxes, scores, picture in inputs:
        tracker.update(boxes, scores, frame=picture, camera_motion=still)
    return time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    stretches = max(parser.parse_args().frames // 10 // STRETCH, 1)
    tracker, frames = Tracker(FPS, SIZE), scene(seed=0)
    tenths, young_seconds = [], 0.0
    print("tenth  CPU ms a frame  resident MB  latest id")
    for tenth in range(1, 11):
        if tenth == 2:
            young = copy.copy(tracker)
        seconds = 0.0
        for _ in range(stretches):
            inputs = list(islice(frames, STRETCH))
            seconds += cpu_seconds(tracker, inputs)
            if tenth == 10:
                young_seconds += cpu_seconds(young, inputs)
        megabytes = psutil.Process().memory_info().rss / 2**20
        tenths.append((seconds, megabytes))
        figures = f"{1000 * seconds / stretches / STRETCH:16.4f}{megabytes:13.1f}"
        print(f"{tenth:5}{figures}{max(tracker.live_ids, default=0):11}", flush=True)
    (apart, memory), beside = np.divide(tenths[-1], tenths[1]) - 1, seconds / young_seconds - 1
    print(
        f"last tenth against second: memory {memory:+.1%}, CPU time {apart:+.1%}, "
        f"and side by side {beside:+.1%}"
    )
    return int(max(beside, memory) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
