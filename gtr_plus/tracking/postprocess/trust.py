"""Lets the detector's score overrule the model, whose doubts reflect its training sets' labels."""

from typing import NamedTuple

import numpy as np

from gtr_plus.settings import USUAL_CONF, ModelSettings, TrackerSettings
from gtr_plus.tracking.postprocess.confirmation import STRONG_DETECTIONS
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

# Crowding is the summed fraction of a box that other detections of its class cover.
MAX_ISOLATED_CROWDING = 0.2
MIN_DUPLICATE_CROWDING = 0.5
MAX_DUPLICATE_CONFIDENCE = 0.1  # the model's


class TrustedScores(NamedTuple):
    """The detector scores from which a box is trusted."""

    any_box: float
    isolated_box: float


def get_trusted_scores(model: ModelSettings, settings: TrackerSettings) -> TrustedScores:
    """Return the limits, on the scale of the scores that the model sees; infinite if off."""
    if not (model.geometry and settings.trusted_score):
        return TrustedScores(np.inf, np.inf)
    conf = max(settings.conf, USUAL_CONF)
    return TrustedScores(settings.trusted_score, min(conf, settings.trusted_score))


@jit
def find_trusted_boxes(
    scores: np.ndarray, crowding: np.ndarray, confidences: np.ndarray, limits: TrustedScores
) -> np.ndarray:
    """Find the boxes that start a track on the detector's score alone.

    Args:
        scores: (n,), the detector's; 0 for a proposal.
        crowding: (n,).
        confidences: (n,), the model's. They only rule out duplicates of other detections.
        limits: from `get_trusted_scores`.

    Returns:
        (n,) booleans.
    """
    trusted = np.zeros(len(scores), np.bool_)
    for row, score in enumerate(scores):
        if crowding[row] < MAX_ISOLATED_CROWDING:
            trusted[row] = score >= limits.isolated_box
        elif crowding[row] < MIN_DUPLICATE_CROWDING or confidences[row] > MAX_DUPLICATE_CONFIDENCE:
            trusted[row] = score >= limits.any_box
    return trusted


@jit
def find_trusted_tracks(
    table: TrackTable,
    tracks: np.ndarray,
    scores: np.ndarray,
    crowding: np.ndarray,
    confidences: np.ndarray,
    limits: TrustedScores,
) -> np.ndarray:
    """As `find_trusted_boxes`, for reporting the boxes of the (n,) rows `tracks` of `table`.

    A box that is weak or may be a duplicate must also last, and a weak one keep its score.
    """
    trusted = find_trusted_boxes(scores, crowding, confidences, limits)
    for row, track in enumerate(tracks):
        stats = table.stats[track]
        weak = scores[row] < limits.any_box
        if weak or crowding[row] >= MIN_DUPLICATE_CROWDING:
            trusted[row] &= stats.length >= STRONG_DETECTIONS
        if weak:
            trusted[row] &= stats.mean_score >= limits.isolated_box
    return trusted
