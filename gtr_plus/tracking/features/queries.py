"""Chooses the frames of the window that query for each track, and describes them to the model."""

import math

import numpy as np

from gtr_plus.modeling.schema import (
    PAIR_QUERY,
    PAIR_QUERY_WIDTH,
    QUERY_ACCELERATION,
    QUERY_AGE,
    QUERY_SCORE,
    QUERY_SPEED,
    QUERY_WIDTH,
)
from gtr_plus.tracking.association.candidates import Candidates
from gtr_plus.tracking.boxes import box_of, moved, put, quad
from gtr_plus.tracking.encoding import compare_boxes, write
from gtr_plus.tracking.motion.hypotheses import SHORTEST_SPAN, velocity_between
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

VELOCITY_SPAN = 2  # boxes; from one to the next, detector noise outweighs motion
CLEARER = 0.1  # a query stays as far back as it can, unless it gains this much


@jit
def choose_queries(table: TrackTable, queries: int, spread: bool, clearest: bool) -> np.ndarray:
    """(T, m): places in each track's window, newest first, then -1.

    They are the latest or evenly spread. With `clearest`, each but the newest then moves up to
    the clearest box since the query before it.
    """
    chosen = np.full((len(table.stats), queries), -1)
    for track in range(len(chosen)):
        count = table.stats[track].remembered
        used = min(queries, count)
        for query in range(used):
            chosen[track, query] = query * (count - 1) // max(used - 1, 1) if spread else query
        for query in range(used - 1 if clearest else 0, 0, -1):
            start, end = chosen[track, query - 1] + 1, chosen[track, query] + 1
            history, best = table.history[track], end - 1
            for back in range(end - 2, start - 1, -1):
                if history[back].quality > history[best].quality + CLEARER:
                    best = back
            chosen[track, query] = best
    return chosen


@jit
def _speed_and_acceleration(history: np.ndarray, count: int, back: int) -> tuple[float, float]:
    """Around one box of the window, in box sizes and seconds."""
    newest = max(min(back, count - 1 - 2 * VELOCITY_SPAN), 0)
    middle = min(newest + VELOCITY_SPAN, count - 1)
    oldest = min(middle + VELOCITY_SPAN, count - 1)
    size = math.exp((history[back].state[2] + history[back].state[3]) / 2)
    x, y = velocity_between(history, newest, middle)
    if oldest == middle:
        return math.hypot(x, y) / size, 0.0
    earlier_x, earlier_y = velocity_between(history, middle, oldest)
    span = max((history[newest].time - history[oldest].time) / 2, SHORTEST_SPAN)
    return math.hypot(x, y) / size, math.hypot(x - earlier_x, y - earlier_y) / size / span


@jit
def describe_queries(
    table: TrackTable,
    chosen: np.ndarray,
    candidates: Candidates,
    embeddings: np.ndarray,
    now: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the graph's `queries` and `pair_queries`. `embeddings` is its part of the last."""
    tracks, queries = chosen.shape
    cues = np.zeros((tracks, queries, QUERY_WIDTH), np.float32)
    boxes = np.empty((tracks, queries, 2, 4))  # as seen, and extrapolated to now
    for track in range(tracks):
        history, count = table.history[track], table.stats[track].remembered
        for query, back in enumerate(chosen[track]):
            if back >= 0:
                speed, acceleration = _speed_and_acceleration(history, count, back)
                age, cue = now - history[back].time, cues[track, query]
                cue[QUERY_SCORE], cue[QUERY_AGE] = history[back].score, age
                cue[QUERY_SPEED], cue[QUERY_ACCELERATION] = speed, acceleration
                # Each query goes on at its own velocity, so it outvotes a later swap.
                reach = min(max(back // 2, VELOCITY_SPAN), count - 1)
                older = min(back + reach, count - 1)
                x, y = velocity_between(history, older - reach, older)
                box = box_of(quad(history[back].state))
                put(boxes[track, query, 0], box)
                put(boxes[track, query, 1], moved(box, x * age, y * age))
    pairs = np.zeros((len(candidates.pair_track), queries, PAIR_QUERY_WIDTH), np.float32)
    for pair, track in enumerate(candidates.pair_track):
        row = candidates.pair_candidate[pair]
        for query in range(queries):
            if chosen[track, query] >= 0:
                out, box = pairs[pair, query], quad(candidates.boxes[row])
                change = candidates.scores[row] - cues[track, query, QUERY_SCORE]
                seen, extrapolated = quad(boxes[track, query, 0]), quad(boxes[track, query, 1])
                write(out, PAIR_QUERY.score_change, (3 * change,))
                write(out, PAIR_QUERY.as_seen, compare_boxes(seen, box))
                write(out, PAIR_QUERY.extrapolated, compare_boxes(extrapolated, box))
                write(out, PAIR_QUERY.embedding, embeddings[pair, query])
    return cues, pairs
