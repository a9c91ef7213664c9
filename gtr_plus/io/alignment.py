"""Notices labels that belong to other frames of a video than their numbers say.

CVAT numbers an export's frames 1, 2, 3, whatever the task's first frame and step were, and
records neither.
"""

import numpy as np

from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.tracking.boxes import pairwise_iou

SAMPLES, MAX_STEP = 16, 60  # labelled frames that are compared; frames
CLEAR_GAIN = 0.15  # in the labels' mean IoU


def better_alignment(truth: BoxRows, found: BoxRows, length: int) -> tuple[int, int] | None:
    """The (first frame, step) at which the labels fit `found` clearly better than at (1, 1).

    Args:
        truth: the labels.
        found: detections or tracks of the whole video.
        length: the video's frames.
    """
    truth = truth[truth.targets]
    if not (len(truth) and len(found)) or (last := int(truth.frames[-1])) >= length:
        return None
    labelled = np.unique(truth.frames)
    samples = np.unique(labelled[np.linspace(0, len(labelled) - 1, SAMPLES).round().astype(int)])
    numbers, starts = np.unique(found.frames, return_index=True)
    boxes, fits = np.ascontiguousarray(found.boxes, float), np.zeros((len(samples), length + 1))
    for fit, sample in zip(fits, samples.tolist(), strict=True):
        labels = truth.at(sample).boxes
        for label in labels[:SAMPLES]:
            overlaps = np.nan_to_num(pairwise_iou(label[None], boxes)[0])
            fit[numbers] += np.maximum.reduceat(overlaps, starts) / min(len(labels), SAMPLES)
    rows = np.arange(len(samples))
    best, best_fit = None, fits[rows, samples].mean() + CLEAR_GAIN
    for step in range(1, min((length - 1) // max(last - 1, 1), MAX_STEP) + 1):
        firsts = np.arange(1, length - (last - 1) * step + 1)
        means = fits[rows, firsts[:, None] + (samples - 1) * step].mean(1)
        if means.max() > best_fit:
            best, best_fit = (int(firsts[means.argmax()]), step), means.max()
    return best
