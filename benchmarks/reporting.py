"""Measures which boxes a tracker reports: its confident detections and its predicted boxes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gtr_plus import Tracks
from gtr_plus.tracking.association.assignment import match_matrix
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.training.data.records import SequenceRecord

CONFIDENT_SCORE, MIN_IOU = 0.6, 0.5


def count_reports(record: SequenceRecord, frames: Sequence[Tracks]) -> Counter[str]:
    """Count the events behind `summarize_reports`, for the tracks of each frame of `record`."""
    ground_truth, files = record.training_truth(), record.detections()
    assert files is not None
    counts: Counter[str] = Counter()
    for number, tracks in enumerate(frames, 1):
        objects, detections = ground_truth.at(number), files.rows.at(number)
        confident = np.flatnonzero(detections.scores >= CONFIDENT_SCORE)
        overlaps = pairwise_iou(detections.boxes[confident], objects.boxes[objects.targets])
        confident = confident[match_matrix(overlaps, MIN_IOU)[0]]
        counts["confident"] += len(confident)
        counts["confident_reported"] += int(np.isin(confident, tracks.detection_index).sum())

        rows, matches = match_matrix(pairwise_iou(tracks.boxes, objects.boxes), MIN_IOU)
        correct = np.isin(np.arange(len(tracks)), rows)
        counted = ~np.isin(np.arange(len(tracks)), rows[~objects.targets[matches]])
        subsets = {"predicted": tracks.detection_index < 0, "ninety": tracks.scores.round(1) == 0.9}
        counts["reported"] += int(counted.sum())
        for name, subset in subsets.items():
            counts[name] += int((subset & counted).sum())
            counts[f"{name}_correct"] += int((subset & counted & correct).sum())
    return counts


def summarize_reports(counts: Counter[str]) -> dict[str, float]:
    """Return percentages from the summed results of `count_reports`."""
    ratios = {
        "Confident reported": ("confident_reported", "confident"),
        "Predicted": ("predicted", "reported"),
        "Predicted precision": ("predicted_correct", "predicted"),
        "Precision at 0.9": ("ninety_correct", "ninety"),
    }
    return {name: 100 * counts[a] / max(counts[b], 1) for name, (a, b) in ratios.items()}
