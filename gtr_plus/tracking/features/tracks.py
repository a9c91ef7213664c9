"""Describes each track to the model."""

import math

import numpy as np

from gtr_plus.modeling.schema import TRACK, TRACK_WIDTH
from gtr_plus.tracking.boxes import Quad, difference, quad
from gtr_plus.tracking.encoding import (
    border_nearness,
    centred,
    flag,
    score_logit,
    signed_log,
    write,
)
from gtr_plus.tracking.motion import kalman
from gtr_plus.tracking.motion.hypotheses import AVERAGE, LAST_SEEN, LAST_STEP
from gtr_plus.tracking.motion.kalman import HIGH_NOISE, LOW_NOISE
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit


@jit
def describe_tracks(
    table: TrackTable,
    hypotheses: np.ndarray,
    appearance: np.ndarray,
    embeddings: np.ndarray,
    scene_inputs: np.ndarray,
    frame_size: tuple[float, float],
    now: float,
) -> np.ndarray:
    """(T, TRACK_WIDTH). `appearance` and `embeddings` are their comparisons' `tracks`."""
    features = np.zeros((len(hypotheses), TRACK_WIDTH), np.float32)
    for track, stats in enumerate(table.stats):
        out, latest = features[track], table.history[track, 0]
        last, predicted = quad(hypotheses[track, LAST_SEEN]), quad(hypotheses[track, LOW_NOISE])
        _, _, wider, taller = difference(quad(hypotheses[track, AVERAGE]), last)
        write(out, TRACK.mean_scores, (centred(stats.mean_score), centred(stats.recent_score)))
        write(out, TRACK.hit_rate, (centred(stats.hit_rate),))
        write(out, TRACK.confidence, (centred(stats.confidence), centred(stats.mean_confidence)))
        write(out, TRACK.affinity, (centred(stats.affinity), centred(stats.mean_affinity)))
        write(out, TRACK.occlusion, (centred(stats.occlusion[0]), centred(stats.occlusion[1])))
        write(out, TRACK.absence, _absence(stats.misses, now - latest.time))
        write(out, TRACK.age, (math.log(min(stats.length, 200)) / 2 - 1, 2 / stats.length))
        write(out, TRACK.established, (flag(stats.established),))
        write(out, TRACK.last_score, (score_logit(latest.score),))
        write(out, TRACK.size_change, (signed_log(wider), signed_log(taller)))
        write(out, TRACK.prediction_error, _prediction_error(quad(stats.prediction_error)))
        write(out, TRACK.fast_velocity, _velocity(table.filters[track, HIGH_NOISE], last))
        write(out, TRACK.slow_velocity, _velocity(table.filters[track, LOW_NOISE], last)[:2])
        write(out, TRACK.predicted_borders, border_nearness(predicted, frame_size))
        write(out, TRACK.last_borders, border_nearness(last, frame_size))
        write(out, TRACK.scene, scene_inputs)
        write(out, TRACK.latest_answer, (centred(stats.latest_confidence), flag(stats.accepted)))
        write(out, TRACK.appearance, appearance[track])
        x, y, _, _ = difference(last, quad(hypotheses[track, LAST_STEP]))
        write(out, TRACK.best_score, (centred(stats.best_score), score_logit(stats.best_score)))
        write(out, TRACK.travel, (signed_log(min(stats.travel, 3.0)) - 0.5,))
        write(out, TRACK.last_step, (signed_log(x), signed_log(y)))
        write(out, TRACK.embedding, embeddings[track])
        write(out, TRACK.mean_crowding, (2 * stats.mean_crowding - 0.5,))
    return features


@jit
def _absence(misses: int, seconds: float) -> tuple[float, float, float]:
    return math.log(1 + min(misses, 100)) / 2, flag(misses == 0), signed_log(seconds / 2)


@jit
def _prediction_error(error: Quad) -> Quad:
    x, y, width, height = error
    x, y, width, height = signed_log(x), signed_log(y), signed_log(width), signed_log(height)
    return 3 * x - 1, 3 * y - 1, 3 * width - 1, 3 * height - 1


@jit
def _velocity(one_filter: np.ndarray, box: Quad) -> Quad:
    """From box sizes a second."""
    x, y, width, height = quad(one_filter[:, kalman.VELOCITY])
    x, y = x / (box[2] - box[0]), y / (box[3] - box[1])
    return signed_log(x / 4), signed_log(y / 4), signed_log(width / 4), signed_log(height / 4)
