#!/usr/bin/env python
"""Write more real detections for a set of street videos, so that training meets more real errors.

Each sequence with frames gets det/large.txt and det/mirrored.txt. They hold the people, and the
boxes of classes that a street cannot hold, which are false boxes that last.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gtr_plus.detectors import Detector, load_detector
from gtr_plus.io.formats import mot
from gtr_plus.io.frames import Frame
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.utils.atomic import partial_file

# True objects that the labels leave out. As false boxes, they would teach doubt of all but people.
IN_A_STREET = {
    *("bicycle", "car", "motorcycle", "bus", "truck", "train", "traffic light", "stop sign"),
    *("bench", "chair", "potted plant", "clock", "tv", "dog", "backpack", "umbrella", "handbag"),
    *("suitcase", "tie", "cell phone", "bottle", "cup"),
}


class Variant(NamedTuple):
    image_size: int
    mirrored: bool


VARIANTS = {"large": Variant(960, mirrored=False), "mirrored": Variant(512, mirrored=True)}


def detect(detector: Detector, frame: Frame, mirrored: bool) -> np.ndarray:
    """(n, 7): the rows of a detection file."""
    image = frame.image()
    boxes, scores, classes = detector(Frame.still(image[:, ::-1].copy() if mirrored else image))[:3]
    if mirrored:
        boxes[:, [2, 0]] = frame.size[0] - boxes[:, [0, 2]]
    kept = [detector.names[label] not in IN_A_STREET for label in classes.tolist()]
    start = np.tile((frame.number, mot.NO_ID), (len(boxes), 1))
    return np.column_stack([start, boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores])[kept]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="a folder of sequences, such as DATA/mot17-train")
    parser.add_argument("--detector", default="yolov8n.pt")
    args = parser.parse_args()
    for name, (size, mirrored) in VARIANTS.items():
        detector = load_detector(args.detector, image_size=size)
        for record in load_sequences(args.set):
            if (source := record.source()).read_pictures is not None:
                rows = np.concatenate([detect(detector, f, mirrored) for f in source.frames()])
                with partial_file(path := mot.detection_file(record.folder, name)) as draft:
                    np.savetxt(draft, rows, "%d,%d,%.1f,%.1f,%.1f,%.1f,%.3f")
                print(f"{path}: {len(rows)} boxes", flush=True)


if __name__ == "__main__":
    main()
