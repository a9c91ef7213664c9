"""Confirms a track once the detector has believed in it. Only confirmed tracks are reported."""

import numpy as np

from gtr_plus.settings import USUAL_CONF
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

STRONG_DETECTIONS = 3  # that reach `conf`
SURE_ODDS = 3.5  # times those of `conf`, which turns 0.3 into 0.6
LOWEST_SCALE = 0.02  # a lower `conf` raises the scores no further


@jit
def confirm(table: TrackTable, tracks: np.ndarray, scores: np.ndarray, conf: float) -> None:
    """Judge the rows `tracks`, which have just been given detections with these scores."""
    sure = SURE_ODDS * conf / (1 + (SURE_ODDS - 1) * conf)
    for row, track in enumerate(tracks):
        stats = table.stats[track]
        if not stats.confirmed and scores[row] >= conf:
            stats.strong_detections += 1
            lasting = stats.strong_detections >= STRONG_DETECTIONS
            stats.confirmed = lasting or scores[row] >= sure - 1e-6


def on_usual_scale(scores: np.ndarray, conf: float) -> np.ndarray:
    """The scores as the model should see them.

    It doubts weak boxes, so a lower bar alone would show little more. A `conf` below the usual one
    therefore multiplies all odds, by as much as makes it the usual one. 0 turns this off too.
    """
    if not 0 < conf < USUAL_CONF:
        return scores
    conf = max(conf, LOWEST_SCALE)
    gain = USUAL_CONF / (1 - USUAL_CONF) * (1 - conf) / conf
    return gain * scores / (1 + (gain - 1) * scores)
