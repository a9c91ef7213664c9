"""Describes each candidate, and its nearest neighbours, to the model."""

import math

import numpy as np

from gtr_plus.modeling.schema import (
    CANDIDATE,
    CANDIDATE_WIDTH,
    CUE_INJECTED,
    CUE_SCORE,
    CUE_STALENESS,
    CUES,
    NEIGHBOUR,
    NEIGHBOUR_WIDTH,
    NEIGHBOURS,
)
from gtr_plus.tracking.association.candidates import Candidates
from gtr_plus.tracking.boxes import Quad, area, intersection, quad
from gtr_plus.tracking.encoding import (
    border_nearness,
    centred,
    clamp,
    compare_boxes,
    flag,
    score_logit,
    write,
)
from gtr_plus.tracking.state.scene import MEANS, scene_mean
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit


@jit
def describe_candidates(
    candidates: Candidates,
    surroundings: np.ndarray,
    scene: np.ndarray,
    scene_inputs: np.ndarray,
    frame_size: tuple[float, float],
) -> np.ndarray:
    """(N, CANDIDATE_WIDTH)."""
    features = np.zeros((len(surroundings), CANDIDATE_WIDTH), np.float32)
    for row, own in enumerate(surroundings):
        out, (wider, taller) = features[row], own.relative_size
        box, evidence = quad(candidates.boxes[row]), math.log(1 + own.size_evidence) / 2
        write(out, CANDIDATE.occlusion, (2 * own.occlusion[0], 2 * own.occlusion[1]))
        write(out, CANDIDATE.crowding, (1.0 * own.crowding,))
        write(out, CANDIDATE.rival_overlap, (2 * own.rival_overlap[0], 2 * own.rival_overlap[1]))
        write(out, CANDIDATE.occludes, (2 * own.occludes,))
        write(out, CANDIDATE.relative_size, (2 * wider, 2 * taller, evidence))
        write(out, CANDIDATE.borders, border_nearness(box, frame_size))
        if row < candidates.detections:
            write(out, CANDIDATE.score, _score(candidates.scores[row], scene))
        else:
            write(out, CANDIDATE.is_proposal, (2.0,))
        write(out, CANDIDATE.scene, scene_inputs)
        write(out, CANDIDATE.aspect, (clamp(math.log((box[3] - box[1]) / (box[2] - box[0])), 2.0),))
        write(out, CANDIDATE.scene_size, _compare_size(box, scene, frame_size))
    return features


@jit
def _compare_size(
    box: Quad, scene: np.ndarray, frame_size: tuple[float, float]
) -> tuple[float, float, float]:
    """A low score is expected of a box that is small for its scene, and not of a large one."""
    size = math.log(area(box)) / 2
    mean = scene_mean(scene, MEANS.tracked_size)
    variance = max(scene_mean(scene, MEANS.tracked_size_square) - mean**2, 0.0)
    offset = size - mean if scene[MEANS.tracked_size].weight > 0.5 else 0.0
    against_frame = 0.0
    if frame_size[0] > 0:
        against_frame = size - math.log(frame_size[0] * frame_size[1]) / 2 + 2.5
    standardized = offset / math.sqrt(variance + 0.02)
    return clamp(offset, 2.0), clamp(standardized / 2, 2.0), clamp(against_frame / 2, 1.0)


@jit
def _score(score: float, scene: np.ndarray) -> Quad:
    tracked, top = scene_mean(scene, MEANS.tracked_score), scene_mean(scene, MEANS.top_score) + 1e-3
    against_top = min(math.log(score / top + 0.02), 1.0)
    return 3 * (score - 0.5), score_logit(score), 3 * (score - tracked), against_top


@jit
def describe_neighbours(
    candidates: Candidates, surroundings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(N, NEIGHBOURS, NEIGHBOUR_WIDTH), and the mask of those that are there."""
    boxes, scores = candidates.boxes, candidates.scores
    features = np.zeros((len(boxes), NEIGHBOURS, NEIGHBOUR_WIDTH), np.float32)
    mask = np.zeros((len(boxes), NEIGHBOURS), np.bool_)
    for row in range(len(boxes)):
        for slot, other in enumerate(surroundings[row].neighbours):
            if other >= 0:
                box, other_box, out = quad(boxes[row]), quad(boxes[other]), features[row, slot]
                mask[row, slot] = True
                write(
                    out,
                    NEIGHBOUR.role,
                    (flag(other == row), flag(other >= candidates.detections)),
                )
                write(
                    out,
                    NEIGHBOUR.score,
                    (centred(scores[other]), 2 * (scores[other] - scores[row])),
                )
                write(out, NEIGHBOUR.cover, (2 * intersection(box, other_box) / area(box),))
                write(out, NEIGHBOUR.comparison, compare_boxes(box, other_box))
    return features, mask


@jit
def describe_cues(table: TrackTable, candidates: Candidates) -> np.ndarray:
    """(N, CUES). A proposal's score is that of its track's last detection."""
    cues = np.zeros((len(candidates.boxes), CUES), np.float32)
    for row in range(candidates.detections):
        cues[row, CUE_SCORE] = candidates.scores[row]
    for pair, row in enumerate(candidates.pair_candidate):
        if row >= candidates.detections:
            track, out = candidates.pair_track[pair], cues[row]
            out[CUE_SCORE], out[CUE_INJECTED] = table.history[track, 0].score, 1
            out[CUE_STALENESS] = math.log(1 + table.stats[track].misses)
    return cues
