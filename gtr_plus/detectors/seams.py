"""Joins the fragments of an object that the edges of adjacent tiles have truncated."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from gtr_plus.detectors.base import DetectorOutput, concatenate_outputs
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.tracking.masks import Mask, Region

MIN_SEAM_IOU = 0.5  # between two fragments, within the overlap of their tiles
DUPLICATE_IOU = 0.5  # between a joined box and a complete detection of the same object
DUPLICATE_SCORE_RATIO = 0.5  # of a joined box's score, which that detection must reach


class TileFragments(NamedTuple):
    """The detections that touch an inner edge of one tile, in the frame's pixels."""

    region: Region
    detections: DetectorOutput
    truncated_sides: np.ndarray  # (n, 4) booleans: left, top, right, bottom


def join_fragments(
    tiles: Sequence[TileFragments], complete: DetectorOutput
) -> list[DetectorOutput]:
    """Join the fragments that coincide where their tiles overlap.

    Args:
        tiles: the fragments of each tile.
        complete: the detections that no edge has truncated.

    Returns:
        One output of one row for each object whose fragments show all four of its sides, and which
        is not in `complete`.
    """
    fragments = concatenate_outputs([tile.detections for tile in tiles])
    truncated_sides = np.vstack([tile.truncated_sides for tile in tiles])
    offsets = np.cumsum([0, *(len(tile.truncated_sides) for tile in tiles)])
    groups = DisjointSet(range(offsets[-1]))
    for first, second in combinations(range(len(tiles)), 2):
        for first_row, second_row in _match_fragments(tiles[first], tiles[second]):
            groups.merge(offsets[first] + first_row, offsets[second] + second_row)
    outputs = []
    for rows in map(sorted, groups.subsets()):
        if truncated_sides[rows].all(0).any():
            continue
        joined = _merge_rows(fragments.select(np.array(rows)))
        competing = complete.boxes[complete.scores >= DUPLICATE_SCORE_RATIO * joined.scores[0]]
        if pairwise_iou(joined.boxes, competing).max(initial=0) <= DUPLICATE_IOU:
            outputs.append(joined)
    return outputs


def _match_fragments(first: TileFragments, second: TileFragments) -> list[tuple[int, int]]:
    """Return the pairs of rows that are each other's best match within the tiles' overlap."""
    lower = np.tile(np.maximum(first.region[:2], second.region[:2]), 2)
    upper = np.tile(np.minimum(first.region[2:], second.region[2:]), 2)
    if (upper <= lower).any() or not (first.truncated_sides.size and second.truncated_sides.size):
        return []
    ious = pairwise_iou(*(tile.detections.boxes.clip(lower, upper) for tile in (first, second)))
    return [
        (row, column)
        for row, column in enumerate(ious.argmax(1).tolist())
        if ious[row, column] >= MIN_SEAM_IOU and ious[:, column].argmax() == row
    ]


def _merge_rows(fragments: DetectorOutput) -> DetectorOutput:
    """Return one row: the union of the shapes, with the class of the highest score."""
    box = np.hstack([fragments.boxes[:, :2].min(0), fragments.boxes[:, 2:].max(0)])
    merged = fragments.select(fragments.scores.argmax(0, keepdims=True))
    merged = merged._replace(boxes=box[None], scores=fragments.scores.mean(keepdims=True))
    if fragments.masks is not None:
        pixels = np.logical_or.reduce([mask.to_array() for mask in fragments.masks])
        mask = Mask.of(pixels, fragments.masks[0].frame_size)
        merged = merged._replace(masks=np.array([mask], object))
    if fragments.keypoints is not None:
        best_rows = fragments.keypoints[..., 2:].argmax(0, keepdims=True)
        merged = merged._replace(keypoints=np.take_along_axis(fragments.keypoints, best_rows, 0))
    if fragments.oriented_boxes is not None:
        corners = fragments.oriented_boxes.reshape(-1, 2).astype(np.float32)
        merged = merged._replace(oriented_boxes=cv2.boxPoints(cv2.minAreaRect(corners))[None])
    return merged
