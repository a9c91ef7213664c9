"""Finds which of a detector's classes show the labelled objects, whatever those are called."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.tracking.association.assignment import match_matrix
from gtr_plus.tracking.boxes import pairwise_iou

FOUND_IOU = 0.5
MIN_SHARE = 0.02  # of the found objects; below it a class is taken for the detector's slips


def count_finds(truth: BoxRows, detections: BoxRows) -> Counter[int]:
    """For each of the detector's classes, the labelled boxes that it found."""
    finds: Counter[int] = Counter()
    truth = truth[truth.targets]
    for frame in np.unique(truth.frames):
        found = detections.at(frame)
        overlaps = pairwise_iou(np.ascontiguousarray(found.boxes, float), truth.at(frame).boxes)
        rows, _ = match_matrix((overlaps > FOUND_IOU) * found.scores[:, None], 0)
        finds.update(found.classes[rows].tolist())
    return finds


def useful_classes(finds: Iterable[Counter[int]]) -> list[int]:
    total = sum(finds, Counter[int]())
    return sorted(label for label, count in total.items() if count >= MIN_SHARE * total.total())
