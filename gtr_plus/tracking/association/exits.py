"""Keeps an object that enters the frame from taking the id of one that has just left it.

Boxes cannot tell a return from an arrival, but the scene can: players and dancers come back, and
on a street most who enter are new. The scene's `arrival_balance` counts one against the other.
"""

import numpy as np

from gtr_plus.tracking.association.candidates import Candidates
from gtr_plus.tracking.boxes import Quad, quad
from gtr_plus.tracking.motion import kalman
from gtr_plus.tracking.state.scene import MATURE, MEANS, WARM_UP_FRAMES, add_event
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

MAX_BORDER_GAP = 0.3  # box sizes
MIN_EXIT_SPEED = 0.3  # box sizes a second, towards the border
MIN_ARRIVAL_BALANCE = 1.5
BALANCE_DECAY = 0.95  # per event


@jit
def filter_returns(
    table: TrackTable,
    scene: np.ndarray,
    candidates: Candidates,
    matches: np.ndarray,
    embedded: np.ndarray,
    frame_size: tuple[float, float],
    frame: int,
    exit_time: float,
) -> np.ndarray:
    """Update the arrival balance and, where arrivals prevail, end the tracks that would return.

    Args:
        table: the tracks, before this frame's detections.
        scene: the running means.
        candidates: the frame's.
        matches: (n,), the chosen pairs.
        embedded: (n,), true where embeddings were compared; the model's choice then stands.
        frame_size: (width, height).
        frame: the frame's number.
        exit_time: a track that was last detected before this, on its way out, has left.

    Returns:
        (n,) booleans, false for the matches to drop.
    """
    for track, stats in enumerate(table.stats if frame > WARM_UP_FRAMES else table.stats[:0]):
        if stats.length == MATURE and stats.misses == 0 and stats.id > 0:
            first = quad(table.history[track, stats.remembered - 1].state)
            if _is_at_border(first, frame_size, 0) or _is_at_border(first, frame_size, 1):
                add_event(scene, MEANS.arrival_balance, 1.0, BALANCE_DECAY)
    arrivals_prevail = scene[MEANS.arrival_balance].total > MIN_ARRIVAL_BALANCE
    kept = np.ones(len(matches), np.bool_)
    for index, pair in enumerate(matches):
        track = candidates.pair_track[pair]
        if not embedded[index] and _has_left(table, track, frame_size, exit_time):
            # A dropped match starts a track, which must not count as an arrival.
            add_event(scene, MEANS.arrival_balance, -1.0 - arrivals_prevail, BALANCE_DECAY)
            if arrivals_prevail:
                kept[index] = False
                table.stats[track].replaced = True
    return kept


@jit
def _has_left(
    table: TrackTable, track: int, frame_size: tuple[float, float], exit_time: float
) -> bool:
    stats, last = table.stats[track], table.history[track, 0]
    if not stats.established or stats.misses == 0 or last.time >= exit_time:
        return False
    state = quad(last.state)
    for axis in range(2):
        velocity = table.filters[track, kalman.LOW_NOISE, axis, kalman.VELOCITY]
        outward_speed = velocity * np.sign(state[axis] - frame_size[axis] / 2)
        fast_enough = outward_speed > MIN_EXIT_SPEED * np.exp(state[axis + 2])
        if fast_enough and _is_at_border(state, frame_size, axis):
            return True
    return False


@jit
def _is_at_border(state: Quad, frame_size: tuple[float, float], axis: int) -> bool:
    centre_gap = min(state[axis], frame_size[axis] - state[axis])
    return centre_gap < (0.5 + MAX_BORDER_GAP) * np.exp(state[axis + 2])
