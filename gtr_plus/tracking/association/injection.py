"""Decides which tracks put their Kalman prediction among the candidates."""

import numpy as np

from gtr_plus.settings import TrackerSettings
from gtr_plus.tracking.association.assignment import match_matrix
from gtr_plus.tracking.boxes import iou, pairwise_iou, quad
from gtr_plus.tracking.inputs import Detections
from gtr_plus.tracking.motion.kalman import LOW_NOISE
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

EXPLAINED_IOU, PREDICTOR_IOU = 0.75, 0.3


def choose_injections(
    table: TrackTable,
    hypotheses: np.ndarray,
    detections: Detections,
    best: np.ndarray,
    now: float,
    settings: TrackerSettings,
) -> np.ndarray:
    """(T,). `best` is each track's clear best detection, or -1. Only established tracks inject."""
    if not settings.injection:
        return np.zeros(len(hypotheses), bool)
    if not settings.predictor_score:
        since = now - settings.max_coast_seconds
        return _unexplained(table, hypotheses, detections.boxes, best, since)
    strong = detections.boxes[detections.scores > settings.predictor_score]
    overlaps = pairwise_iou(np.ascontiguousarray(hypotheses[:, LOW_NOISE]), strong)
    injects = table.stats["established"] & (table.stats["coasted"] < settings.window)
    injects[match_matrix(overlaps, PREDICTOR_IOU)[0]] = False
    return injects


@jit
def _unexplained(
    table: TrackTable, hypotheses: np.ndarray, boxes: np.ndarray, best: np.ndarray, since: float
) -> np.ndarray:
    injects = np.zeros(len(hypotheses), np.bool_)
    for track, row in enumerate(best):
        explained = (
            row >= 0 and iou(quad(hypotheses[track, LOW_NOISE]), quad(boxes[row])) > EXPLAINED_IOU
        )
        recent = table.history[track, 0].time >= since
        injects[track] = table.stats[track].established and recent and not explained
    return injects
