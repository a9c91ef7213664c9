"""How a frame's detections, and the model's answer, change the tracks."""

from typing import NamedTuple

import numpy as np

from gtr_plus.tracking.boxes import Quad, box_of, difference, put, quad, state_of
from gtr_plus.tracking.motion import kalman
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

AVERAGE_SECONDS = 1.5
FIRST_ERROR = 0.05  # box sizes


class Observations(NamedTuple):
    """Detections that were given to tracks, a row each."""

    tracks: np.ndarray  # rows of the table
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    confidences: np.ndarray
    affinities: np.ndarray
    occlusion: np.ndarray  # (n, 2): by boxes in front, and by boxes behind
    crowding: np.ndarray  # (n,): the summed cover by other detections
    tokens: np.ndarray


@jit
def observe(
    table: TrackTable,
    observed: Observations,
    hypotheses: np.ndarray,
    now: float,
    frame: int,
    predictor_score: float,
) -> None:
    """Give tracks their detections; the others count a miss.

    `hypotheses` has a row for each track that was there before this frame. Only a detection that
    reaches `predictor_score` corrects the filters.
    """
    for track in range(len(hypotheses)):
        table.stats[track].misses += 1
        table.stats[track].coasted += 1
        table.stats[track].hit_rate *= 0.9
    for row, track in enumerate(observed.tracks):
        stats, box = table.stats[track], quad(observed.boxes[row])
        state, score = state_of(box), observed.scores[row]
        stats.length, stats.misses = stats.length + 1, 0
        even = 1 / stats.length  # a young track's running means are plain means
        if stats.length == 1:
            kalman.start(table.filters[track], state)
            stats.prediction_error[:] = FIRST_ERROR
        else:
            if score >= predictor_score:
                kalman.correct(table.filters[track], state)
                stats.coasted = 0
            error = difference(quad(hypotheses[track, kalman.LOW_NOISE]), box)
            capped = (
                min(abs(error[0]), 0.5),
                min(abs(error[1]), 0.5),
                min(abs(error[2]), 0.5),
                min(abs(error[3]), 0.5),
            )
            _blend(stats.prediction_error, capped, max(even, 0.1))
        elapsed = now - table.history[track, 0].time
        _blend(table.averages[track], state, max(even, min(elapsed / AVERAGE_SECONDS, 0.2)))
        stats.travel = max(stats.travel, _displacement(box_of(quad(table.averages[track])), box))
        stats.best_score = max(stats.best_score, score)

        stats.confidence, stats.affinity = observed.confidences[row], observed.affinities[row]
        stats.occlusion[0], stats.occlusion[1] = (
            observed.occlusion[row, 0],
            observed.occlusion[row, 1],
        )
        stats.mean_score += max(even, 0.03) * (score - stats.mean_score)
        stats.recent_score += max(even, 0.25) * (score - stats.recent_score)
        stats.mean_confidence += max(even, 0.05) * (stats.confidence - stats.mean_confidence)
        stats.mean_affinity += max(even, 0.15) * (stats.affinity - stats.mean_affinity)
        crowding = min(observed.crowding[row], 1.0)
        stats.mean_crowding += max(even, 0.05) * (crowding - stats.mean_crowding)
        stats.hit_rate += 0.1
        table.class_scores[track, observed.labels[row]] += score + 1e-9

        _slide_window(table, track, observed.tokens[row])
        latest = table.history[track, 0]
        put(latest.state, state)
        latest.time, latest.score, latest.frame = now, score, frame
        latest.quality = stats.confidence * stats.affinity * (1 - stats.occlusion[0]) ** 2


@jit
def _displacement(a: Quad, b: Quad) -> float:
    """Opposite edges must both move, or a change of shape would count."""
    x, y, width, height = difference(a, b)
    return max(abs(x) - abs(width) / 2, abs(y) - abs(height) / 2)


@jit
def _blend(means: np.ndarray, values: Quad, rate: float) -> None:
    for axis in range(4):
        means[axis] += rate * (values[axis] - means[axis])


@jit
def _slide_window(table: TrackTable, track: int, token: np.ndarray) -> None:
    stats, history, tokens = table.stats[track], table.history[track], table.tokens[track]
    stats.remembered = min(stats.remembered + 1, len(history))
    for back in range(stats.remembered - 1, 0, -1):
        history[back] = history[back - 1]
        for channel in range(len(token)):
            tokens[back, channel] = tokens[back - 1, channel]
    for channel in range(len(token)):
        tokens[0, channel] = token[channel]


@jit
def keep_answers(
    table: TrackTable,
    tracks: np.ndarray,
    boxes: np.ndarray,
    confidences: np.ndarray,
    accepted: np.ndarray,
    doubted_at: np.ndarray,
) -> None:
    """Keep the model's answer for each of `tracks`, so that its next one can build on it."""
    for stats in table.stats:
        stats.latest_confidence, stats.accepted = 0, False
    for row, track in enumerate(tracks):
        stats = table.stats[track]
        put(table.refined[track], state_of(quad(boxes[row])))
        stats.latest_confidence, stats.accepted = confidences[row], accepted[row]
        stats.established, stats.doubted_at = stats.established or accepted[row], doubted_at[row]
