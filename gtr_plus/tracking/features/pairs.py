"""Describes each pair of a track and a candidate to the model."""

import math

import numpy as np

from gtr_plus.modeling.schema import COMPARISON, HYPOTHESES, OFFSETS, PAIR, PAIR_WIDTH
from gtr_plus.tracking.association.candidates import Candidates
from gtr_plus.tracking.boxes import Quad, area, difference, intersection, quad
from gtr_plus.tracking.encoding import centred, clamp, compare_boxes, part, write
from gtr_plus.tracking.motion import kalman
from gtr_plus.tracking.motion.hypotheses import LAST_SEEN
from gtr_plus.tracking.motion.kalman import HIGH_NOISE, LOW_NOISE
from gtr_plus.tracking.state.scene import MEANS, scene_mean
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

MAX_OFFSET = 2.0  # box sizes


@jit
def describe_pairs(
    table: TrackTable,
    scene: np.ndarray,
    hypotheses: np.ndarray,
    candidates: Candidates,
    appearance: np.ndarray,
    embeddings: np.ndarray,
) -> np.ndarray:
    """(P, PAIR_WIDTH). `appearance` and `embeddings` are their comparisons' `pairs`."""
    features = np.zeros((len(candidates.pair_track), PAIR_WIDTH), np.float32)
    for pair, track in enumerate(candidates.pair_track):
        row, out, stats = candidates.pair_candidate[pair], features[pair], table.stats[track]
        box, predicted = quad(candidates.boxes[row]), quad(hypotheses[track, LOW_NOISE])
        if row < candidates.detections:
            usual = table.history[track, 0].score, stats.recent_score, stats.mean_score
            write(out, PAIR.score_change, _score_change(candidates.scores[row], usual))
        error = difference(predicted, box)
        fast_error = difference(quad(hypotheses[track, HIGH_NOISE]), box)
        slow = _mahalanobis(error, table.filters[track], LOW_NOISE)
        fast = _mahalanobis(fast_error, table.filters[track], HIGH_NOISE)
        write(out, PAIR.relative_error, _relative_error(error, quad(stats.prediction_error)))
        write(out, PAIR.mahalanobis, (slow, fast))
        write(out, PAIR.inside_prediction, (centred(intersection(box, predicted) / area(box)),))
        for kind in range(HYPOTHESES):
            comparison = compare_boxes(quad(hypotheses[track, kind]), box)
            write(out, part(PAIR.hypotheses, kind, COMPARISON), comparison)
        write(out, PAIR.appearance, appearance[pair])
        write(out, PAIR.embedding, embeddings[pair])
        step = difference(quad(hypotheses[track, LAST_SEEN]), box)
        scene_errors = (
            _normalize_error(error, scene_mean(scene, MEANS.low_noise_error)),
            _normalize_error(fast_error, scene_mean(scene, MEANS.high_noise_error)),
            _normalize_error(step, scene_mean(scene, MEANS.step)),
        )
        write(out, PAIR.scene_error, scene_errors)
    return features


@jit
def _normalize_error(error: Quad, mean_distance: float) -> float:
    """Return the centre's squared `error` in units of `mean_distance`, on a log scale."""
    squared = (error[0] ** 2 + error[1] ** 2) / (mean_distance + 0.01) ** 2
    return math.log(1 + min(squared, 1e4) / 4) / 2 - 1


@jit
def describe_offsets(
    hypotheses: np.ndarray, candidates: Candidates, shifts: np.ndarray
) -> np.ndarray:
    """(P, OFFSETS, 4): the box deltas to each hypothesis, and then by appearance's `shifts`."""
    offsets = np.zeros((len(candidates.pair_track), OFFSETS, 4), np.float32)
    for pair, track in enumerate(candidates.pair_track):
        box = quad(candidates.boxes[candidates.pair_candidate[pair]])
        for edge in range(4):
            side = box[edge % 2 + 2] - box[edge % 2]
            for kind in range(HYPOTHESES):
                offset = (hypotheses[track, kind, edge] - box[edge]) / side
                offsets[pair, kind, edge] = clamp(offset, MAX_OFFSET)
            offsets[pair, HYPOTHESES, edge] = shifts[pair, edge % 2]
    return offsets


@jit
def _score_change(score: float, usual: tuple[float, float, float]) -> tuple[float, float, float]:
    return 3 * (score - usual[0]), 3 * (score - usual[1]), 3 * (score - usual[2])


@jit
def _relative_error(error: Quad, usual: Quad) -> Quad:
    def ratio(axis: int) -> float:
        return math.log(1 + abs(error[axis]) / (usual[axis] + 0.01)) - 1

    return ratio(0), ratio(1), ratio(2), ratio(3)


@jit
def _mahalanobis(error: Quad, filters: np.ndarray, kind: int) -> float:
    """On a log scale."""
    squared = 0.0
    for axis in range(4):
        variance = filters[kind, axis, kalman.POSITION_VARIANCE]
        squared += error[axis] ** 2 / (variance + kalman.MEASUREMENT_NOISE[kind, axis])
    return math.log(1 + min(squared, 1e4)) / 2 - 1
