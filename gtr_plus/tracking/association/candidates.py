"""Chooses what the model looks at: each track's nearby detections, and the injected proposals."""

import math
from typing import NamedTuple

import numpy as np

from gtr_plus.tracking.boxes import Quad, difference, distance, iou, put, quad
from gtr_plus.tracking.motion import kalman
from gtr_plus.tracking.motion.hypotheses import LAST_SEEN, repeat_last_step
from gtr_plus.tracking.motion.kalman import HIGH_NOISE, LOW_NOISE
from gtr_plus.tracking.spatial_index import around, grown, index_boxes, overlapping
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

PAIRS_PER_TRACK = 6
MIN_RADIUS, MAX_RADIUS = 1.0, 3.5  # in box sizes
SAME_OBJECT_IOU = 0.7  # above it, two boxes may be one object although their classes differ
CLEAR_MATCH_IOU = 0.3
FAR_PAIRS, FAR_MISSES = 2, 2  # a track that nothing overlaps reaches so many, for so many frames
FAR_SIZE_CHANGE = 0.7  # only a box from half to twice its own size is worth that
REID_CANDIDATES = 2  # a lost track is paired with so many, wherever they are
# Detections, after which a track keeps its box from far reaches, and from re-identification.
PLAIN, SETTLED = 3, 30


class Candidates(NamedTuple):
    """The detections, then the proposals."""

    boxes: np.ndarray  # (N, 4)
    scores: np.ndarray  # (N,), 0 for a proposal
    labels: np.ndarray  # (N,), columns of the table's `class_scores`
    detections: int
    pair_track: np.ndarray  # (P,)
    pair_candidate: np.ndarray  # (P,)


@jit
def related(a: Quad, a_label: int, b: Quad, b_label: int) -> bool:
    return a_label == b_label or iou(a, b) > SAME_OBJECT_IOU


@jit
def keep_nearest(gaps: np.ndarray, rows: np.ndarray, gap: float, row: int) -> None:
    """Insert `row` into a short list that is sorted by gap, dropping its last entry."""
    place = len(gaps) - 1
    while place > 0 and gap < gaps[place - 1]:
        gaps[place], rows[place] = gaps[place - 1], rows[place - 1]
        place -= 1
    gaps[place], rows[place] = gap, row


class Gated(NamedTuple):
    """The detections within reach of each of T tracks."""

    nearest: np.ndarray  # (T, k), rows of the detections, or -1
    best: np.ndarray  # (T,), the one that clearly overlaps it most, or -1
    track_labels: np.ndarray  # (T,)
    labels: np.ndarray  # of the detections


def gate_detections(
    table: TrackTable,
    predicted: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    since: float | None,
) -> Gated:
    """A track unseen `since` that time could be anywhere, so none is near it.

    With no such time there is no gate, and every track meets every detection.
    """
    track_labels = table.class_scores.argmax(1)
    if since is None:
        nearest = np.tile(np.arange(len(boxes)), (len(predicted), 1))
    else:
        nearest = _nearest(table, predicted, track_labels, boxes, labels, since)
    return Gated(nearest, mutual_best(predicted, boxes, nearest), track_labels, labels)


@jit
def _nearest(
    table: TrackTable,
    predicted: np.ndarray,
    track_labels: np.ndarray,
    boxes: np.ndarray,
    labels: np.ndarray,
    since: float,
) -> np.ndarray:
    nearest = np.full((len(predicted), PAIRS_PER_TRACK), -1)
    gaps, index = np.empty(PAIRS_PER_TRACK), index_boxes(boxes, MAX_RADIUS)
    for track in range(len(predicted)):
        if table.history[track, 0].time < since:
            continue
        slow, fast = quad(predicted[track, LOW_NOISE]), quad(predicted[track, HIGH_NOISE])
        last = quad(predicted[track, LAST_SEEN])
        spread = math.sqrt(table.filters[track, HIGH_NOISE, 0, kalman.POSITION_VARIANCE])
        gaps[:] = radius = min(MIN_RADIUS + 3 * spread, MAX_RADIUS)
        reach = around(around(grown(slow, radius), grown(fast, radius)), grown(last, radius))
        for row in overlapping(index, reach):
            box = quad(boxes[row])
            gap = min(distance(slow, box), distance(fast, box), distance(last, box))
            if gap < gaps[-1] and related(fast, track_labels[track], box, labels[row]):
                keep_nearest(gaps, nearest[track], gap, row)
    return nearest


def reach_far(
    table: TrackTable, gated: Gated, boxes: np.ndarray, now: float, reach: float
) -> Gated:
    """Widen the gate to `reach` box sizes, for objects that move several of them in a frame."""
    return gated._replace(nearest=_with_far(table, gated, boxes, now, float(reach)))


@jit
def _with_far(
    table: TrackTable, gated: Gated, boxes: np.ndarray, now: float, reach: float
) -> np.ndarray:
    nearest, gaps, found = gated.nearest.copy(), np.empty(FAR_PAIRS), np.full(FAR_PAIRS, -1)
    free = free_detections(table, gated.best, len(boxes), PLAIN)
    free_rows = np.flatnonzero(free)
    index = index_boxes(boxes[free_rows], reach)
    for track, stats in enumerate(table.stats):
        if stats.misses > FAR_MISSES or (gated.best[track] >= 0 and stats.length >= PLAIN):
            continue
        expected = repeat_last_step(table.history[track], stats.remembered, now)
        gaps[:], found[:] = reach, -1
        for free_index in overlapping(index, grown(expected, reach)):
            row = int(free_rows[free_index])
            if gated.labels[row] == gated.track_labels[track]:
                box = quad(boxes[row])
                _, _, wider, taller = difference(expected, box)
                gap = distance(expected, box)
                if gap < gaps[-1] and max(abs(wider), abs(taller)) < FAR_SIZE_CHANGE:
                    keep_nearest(gaps, found, gap, row)
        place = PAIRS_PER_TRACK  # they take the places of the farthest
        for row in found:
            if row >= 0 and row not in nearest[track]:
                place -= 1
                nearest[track, place] = row
    return nearest


@jit
def free_detections(table: TrackTable, best: np.ndarray, count: int, length: int) -> np.ndarray:
    """(count,): false for the `best` of each track in view that has at least that `length`."""
    free = np.ones(count, np.bool_)
    for track, row in enumerate(best):
        if row >= 0 and table.stats[track].length >= length and table.stats[track].misses == 0:
            free[row] = False
    return free


@jit
def mutual_best(hypotheses: np.ndarray, boxes: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Each track's detection, where the two overlap each other more than any rival; else -1."""
    best, top = np.full(len(hypotheses), -1), np.full(len(hypotheses), CLEAR_MATCH_IOU)
    top_for_box = np.zeros(len(boxes))
    for track in range(len(hypotheses)):
        for row in nearest[track]:
            if row >= 0:
                overlap = iou(quad(hypotheses[track, LOW_NOISE]), quad(boxes[row]))
                top_for_box[row] = max(top_for_box[row], overlap)
                if overlap > top[track]:
                    best[track], top[track] = row, overlap
    for track in range(len(hypotheses)):
        if best[track] >= 0 and top[track] < top_for_box[best[track]]:
            best[track] = -1
    return best


@jit
def list_candidates(
    hypotheses: np.ndarray,
    gated: Gated,
    boxes: np.ndarray,
    scores: np.ndarray,
    nearest: np.ndarray,
    injects: np.ndarray,
) -> Candidates:
    """Pair each track with its row of `nearest`, and with its own proposal if it `injects`."""
    count, total = len(boxes), len(boxes) + injects.sum()
    all_boxes, all_scores, all_labels = np.empty((total, 4)), np.zeros(total), np.full(total, 0)
    for row in range(count):
        put(all_boxes[row], quad(boxes[row]))
        all_scores[row], all_labels[row] = scores[row], gated.labels[row]
    pairs, size = np.full((2, nearest.size + len(hypotheses)), 0), 0
    for track in range(len(hypotheses)):
        for row in nearest[track]:
            if row >= 0:
                pairs[0, size], pairs[1, size], size = track, row, size + 1
        if injects[track]:
            put(all_boxes[count], quad(hypotheses[track, LOW_NOISE]))
            all_labels[count] = gated.track_labels[track]
            pairs[0, size], pairs[1, size], size = track, count, size + 1
            count += 1
    return Candidates(
        all_boxes, all_scores, all_labels, len(boxes), pairs[0, :size], pairs[1, :size]
    )
