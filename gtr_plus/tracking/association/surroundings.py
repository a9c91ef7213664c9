"""Measures each candidate against the boxes around it: occlusion, neighbours and size."""

import numpy as np

from gtr_plus.modeling.schema import NEIGHBOURS
from gtr_plus.tracking.association.candidates import Candidates, keep_nearest
from gtr_plus.tracking.boxes import area, difference, distance, intersection, iou, quad
from gtr_plus.tracking.spatial_index import (
    grown,
    index_boxes,
    overlapping,
    rising_order,
    sample_around,
)
from gtr_plus.tracking.state.scene import MEANS, scene_mean
from gtr_plus.utils.jit import jit

NEIGHBOUR_RADIUS = 3.0  # box sizes
# Overlaps are with detections of the same class. Covers are weighted by the other box's score.
SURROUNDINGS = np.dtype(
    [
        ("neighbours", np.int64, NEIGHBOURS),  # itself, then the nearest candidates, then -1
        ("occlusion", np.float32, 2),  # its most covered share: by a box in front, and one behind
        ("crowding", np.float32),  # the covers, summed
        ("rival_overlap", np.float32, 2),  # IoU with a stronger detection, and with a weaker one
        ("occludes", np.float32),  # the most that it covers of another box
        ("relative_size", np.float64, 2),  # width and height against boxes on its row of the image
        ("size_evidence", np.float64),  # the weight of those boxes
    ]
)


@jit
def measure_surroundings(candidates: Candidates, scene: np.ndarray) -> np.ndarray:
    """(N,) of SURROUNDINGS."""
    boxes, scores, labels = candidates.boxes, candidates.scores, candidates.labels
    weights = np.minimum(scores / (scene_mean(scene, MEANS.top_score) + 1e-3), 1.0)
    measured, gaps = np.zeros(len(boxes), SURROUNDINGS), np.empty(NEIGHBOURS)
    index, nearest = index_boxes(boxes, NEIGHBOUR_RADIUS), np.full(NEIGHBOURS, 0)
    for row in range(len(boxes)):
        box, own = quad(boxes[row]), measured[row]
        gaps[:], nearest[:] = NEIGHBOUR_RADIUS, -1
        keep_nearest(gaps, nearest, -1.0, row)
        for other in overlapping(index, grown(box, NEIGHBOUR_RADIUS)):
            if other == row or labels[other] != labels[row]:
                continue
            other_box, weight = quad(boxes[other]), weights[other]
            gap = distance(box, other_box)
            if gap < gaps[-1]:
                keep_nearest(gaps, nearest, gap, other)
            shared = intersection(box, other_box)
            if shared > 0 and other < candidates.detections:
                behind, weaker = int(other_box[3] < box[3]), int(scores[other] < scores[row])
                cover = shared / area(box) * weight
                own.occlusion[behind] = max(own.occlusion[behind], cover)
                own.crowding = min(own.crowding + cover, 3.0)
                own.rival_overlap[weaker] = max(own.rival_overlap[weaker], iou(box, other_box))
                own.occludes = max(own.occludes, weight * shared / area(other_box))
        for slot in range(NEIGHBOURS):
            own.neighbours[slot] = nearest[slot]
    order = rising_order(boxes[:, 3].copy())
    for place, row in enumerate(order):
        own = measured[row]
        sizes = _relative_size(candidates, weights, row, sample_around(order, place))
        own.relative_size[0], own.relative_size[1], own.size_evidence = sizes
    return measured


@jit
def _relative_size(
    candidates: Candidates, weights: np.ndarray, row: int, others: np.ndarray
) -> tuple[float, float, float]:
    """Boxes that stand on the same row of the image tend to have the same size."""
    boxes, labels = candidates.boxes, candidates.labels
    box, wider, taller, total = quad(boxes[row]), 0.0, 0.0, 0.05
    for other in others:
        if other != row and labels[other] == labels[row]:
            _, y, width, height = difference(quad(boxes[other]), box)
            vote = weights[other] ** 2 / (1 + 16 * (y + height / 2) ** 2)
            wider, taller, total = wider + vote * width, taller + vote * height, total + vote
    return wider / total, taller / total, total
