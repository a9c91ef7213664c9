"""Decides from the model's confidence which of a frame's boxes show their objects."""

from typing import NamedTuple

import numpy as np

from gtr_plus.tracking.state.scene import MEANS
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

PATIENCE = 0.4  # seconds, over which the margin for starting to report fades
GOING_ON_SHARE = 0.6  # of the margin
# Support is the fraction of lost tracks that returned, times their mean IoU with the prediction.
PRIOR_EVENT_COUNT, PRIOR_RETURN_RATE, PRIOR_RETURN_OVERLAP = 2.0, 0.7, 0.55
FULL_SUPPORT, SUPPORT_RANGE = 0.45, 0.2  # over this range below it, the threshold rises to 1


class Acceptance(NamedTuple):
    accepted: np.ndarray  # (n,)
    doubted_at: np.ndarray  # (n,): when each track was last too doubtful to accept at all


@jit
def accept_boxes(
    table: TrackTable,
    tracks: np.ndarray,
    confidences: np.ndarray,
    affinities: np.ndarray,
    detected: np.ndarray,
    now: float,
    threshold: float,
    margin: float,
) -> Acceptance:
    """Judge one box for each of the rows `tracks`. With no `margin`, the threshold alone decides.

    Most switches are a frame or two on a neighbour. So a track that was not just accepted has to
    be sure of both its box and its identity, or else fairly sure for a while.
    """
    accepted, doubted_at = confidences > threshold, np.zeros(len(tracks))
    for row, track in enumerate(tracks if margin else tracks[:0]):
        stats, sureness = table.stats[track], confidences[row] * affinities[row]
        doubtful = sureness <= threshold or stats.latest_confidence == 0
        doubted_at[row] = now if doubtful else stats.doubted_at
        if stats.accepted:
            accepted[row] = confidences[row] > threshold - GOING_ON_SHARE * margin * detected[row]
        else:
            fading = max(1 - (now - doubted_at[row]) / PATIENCE, 0)
            accepted[row] = sureness > threshold + margin * fading
    return Acceptance(accepted, doubted_at)


@jit
def find_unsupported_proposals(
    table: TrackTable,
    scene: np.ndarray,
    tracks: np.ndarray,
    confidences: np.ndarray,
    threshold: float,
) -> np.ndarray:
    """Find the predicted boxes whose confidence is too low for this scene.

    Past a flicker, `threshold` rises where lost objects have seldom come back as predicted.

    Args:
        table: the tracks, after this frame's detections.
        scene: the running means.
        tracks: (n,), the row of `table` of each box.
        confidences: (n,), the model's.
        threshold: the lowest confidence that a proposal needs; 0 finds none.

    Returns:
        (n,) booleans, false for every detection.
    """
    returned, overlap = scene[MEANS.returned], scene[MEANS.return_overlap]
    support = (returned.total + PRIOR_EVENT_COUNT * PRIOR_RETURN_RATE) / (
        returned.weight + PRIOR_EVENT_COUNT
    )
    support *= (overlap.total + PRIOR_EVENT_COUNT * PRIOR_RETURN_OVERLAP) / (
        overlap.weight + PRIOR_EVENT_COUNT
    )
    raised = threshold + (1 - threshold) * min(max((FULL_SUPPORT - support) / SUPPORT_RANGE, 0), 1)
    unsupported = np.zeros(len(tracks), np.bool_)
    for row, track in enumerate(tracks if threshold else tracks[:0]):
        misses = table.stats[track].misses
        unsupported[row] = misses > 0 and confidences[row] <= (raised if misses > 1 else threshold)
    return unsupported


def calibrate(confidences: np.ndarray, temperature: float) -> np.ndarray:
    """The scores to report: each confidence with its logit divided by `temperature`."""
    yes = confidences ** (1 / temperature)
    return yes / (yes + np.maximum(1 - confidences, 0) ** (1 / temperature))
