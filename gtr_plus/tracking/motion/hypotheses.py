"""Several hypotheses of where each track is now. The model weighs them against each other."""

import math

import numpy as np

from gtr_plus.modeling.schema import HYPOTHESES
from gtr_plus.tracking.boxes import Quad, box_of, difference, moved, put, quad
from gtr_plus.tracking.motion import kalman
from gtr_plus.tracking.motion.kalman import HIGH_NOISE, LOW_NOISE
from gtr_plus.tracking.spatial_index import rising_order, sample_around
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

# After the two Kalman filters: its last box, a line through its window, a longer average, its
# neighbours' motion, the shift that all tracks share, the model's own last answer, and its last
# step once more.
LAST_SEEN, LINE_FIT, AVERAGE, WITH_NEIGHBOURS, WITH_GLOBAL_SHIFT, REFINED, LAST_STEP = range(
    2, HYPOTHESES
)
MAX_LOG_GROWTH = 0.7  # however long a track coasts
MAX_REPEATS = 3  # of the last step, which is too noisy to carry farther
SHORTEST_SPAN = 1e-3  # seconds; velocities over less would be noise


@jit
def predict_boxes(table: TrackTable) -> np.ndarray:
    """(T, 3, 4): the first three hypotheses, which are enough to gate detections."""
    boxes = np.empty((len(table.stats), LAST_SEEN + 1, 4))
    for track in range(len(boxes)):
        last = quad(table.history[track, 0].state)
        for kind in (LOW_NOISE, HIGH_NOISE):
            state = quad(table.filters[track, kind, :, kalman.POSITION])
            put(boxes[track, kind], _bounded_box(state, last))
        put(boxes[track, LAST_SEEN], box_of(last))
    return boxes


@jit
def motion_hypotheses(
    table: TrackTable, predicted: np.ndarray, boxes: np.ndarray, best: np.ndarray, now: float
) -> np.ndarray:
    """(T, HYPOTHESES, 4), from `predict_boxes`. `best` is each track's row of `boxes`, or -1."""
    hypotheses = np.empty((len(predicted), HYPOTHESES, 4))
    velocities = _neighbour_velocities(table, predicted)
    shifts = _global_shifts(table, predicted, boxes, best)
    for track in range(len(predicted)):
        out, history = hypotheses[track], table.history[track]
        for kind in range(LAST_SEEN + 1):
            put(out[kind], quad(predicted[track, kind]))
        unseen, (x, y) = now - history[0].time, velocities[track]
        put(out[LINE_FIT], _line_fit(history, table.stats[track].remembered, now))
        put(out[AVERAGE], box_of(quad(table.averages[track])))
        put(out[WITH_NEIGHBOURS], moved(quad(out[LAST_SEEN]), x * unseen, y * unseen))
        put(out[WITH_GLOBAL_SHIFT], moved(quad(out[LOW_NOISE]), shifts[track, 0], shifts[track, 1]))
        put(out[REFINED], _bounded_box(quad(table.refined[track]), quad(history[0].state)))
        put(out[LAST_STEP], repeat_last_step(history, table.stats[track].remembered, now))
    return hypotheses


@jit
def repeat_last_step(history: np.ndarray, count: int, now: float) -> Quad:
    """No filter keeps up with a ball that bounces, but this does."""
    before = min(1, count - 1)
    x, y = velocity_between(history, 0, before)
    seconds = min(now - history[0].time, MAX_REPEATS * (history[0].time - history[before].time))
    return moved(box_of(quad(history[0].state)), x * seconds, y * seconds)


@jit
def velocity_between(history: np.ndarray, newer: int, older: int) -> tuple[float, float]:
    """In pixels a second, between two places of one track's window."""
    new, old = history[newer], history[older]
    span = max(new.time - old.time, SHORTEST_SPAN)
    return (new.state[0] - old.state[0]) / span, (new.state[1] - old.state[1]) / span


@jit
def _bounded_box(state: Quad, last: Quad) -> Quad:
    width = min(max(state[2], last[2] - MAX_LOG_GROWTH), last[2] + MAX_LOG_GROWTH)
    height = min(max(state[3], last[3] - MAX_LOG_GROWTH), last[3] + MAX_LOG_GROWTH)
    return box_of((state[0], state[1], width, height))


@jit
def _line_fit(history: np.ndarray, count: int, now: float) -> Quad:
    """The least-squares line through the window's centres, with the window's mean size."""
    age = x = y = width = height = age_squared = age_x = age_y = 0.0
    for back in range(count):
        state, own_age = quad(history[back].state), now - history[back].time
        age, age_squared = age + own_age, age_squared + own_age**2
        x, y, width, height = x + state[0], y + state[1], width + state[2], height + state[3]
        age_x, age_y = age_x + own_age * state[0], age_y + own_age * state[1]
    age, x, y = age / count, x / count, y / count
    reach = age / (age_squared - count * age**2 + SHORTEST_SPAN)
    x, y = x - reach * (age_x - count * age * x), y - reach * (age_y - count * age * y)
    return box_of((x, y, width / count, height / count))


@jit
def _neighbour_velocities(table: TrackTable, predicted: np.ndarray) -> np.ndarray:
    """(T, 2): how the tracks nearby move, which is all that is known of a track seen once."""
    stats, velocities = table.stats, table.filters[:, HIGH_NOISE, :, kalman.VELOCITY]
    lasts, means = predicted[:, LAST_SEEN], np.empty((len(predicted), 2))
    order = rising_order(lasts[:, 0].copy())
    for place, track in enumerate(order):
        last, x, y, total = quad(lasts[track]), 0.0, 0.0, 1e-3
        for other in sample_around(order, place):
            if other != track and stats[other].length > 2 and stats[other].misses == 0:
                apart = difference(last, quad(lasts[other]))
                gap = apart[0] ** 2 + 4 * apart[1] ** 2 + 4 * apart[3] ** 2
                weight = stats[other].mean_confidence / (1 + gap)
                x, y = x + weight * velocities[other, 0], y + weight * velocities[other, 1]
                total += weight
        means[track, 0], means[track, 1] = x / total, y / total
    return means


@jit
def _global_shifts(
    table: TrackTable, predicted: np.ndarray, boxes: np.ndarray, best: np.ndarray
) -> np.ndarray:
    """(T, 2): how the other tracks miss their predictions, as when the camera moves untold."""
    votes, weights = np.zeros((len(predicted), 2)), np.zeros(len(predicted))
    x, y, total = 0.0, 0.0, 1e-9
    for track, row in enumerate(best):
        if row >= 0 and table.stats[track].misses == 0:
            guess, box = quad(predicted[track, LOW_NOISE]), quad(boxes[row])
            weights[track] = table.stats[track].mean_confidence / math.sqrt(box[3] - box[1])
            votes[track, 0] = weights[track] * (box[0] + box[2] - guess[0] - guess[2]) / 2
            votes[track, 1] = weights[track] * (box[1] + box[3] - guess[1] - guess[3]) / 2
            x, y, total = x + votes[track, 0], y + votes[track, 1], total + weights[track]
    shifts = np.empty_like(votes)
    for track in range(len(votes)):
        others = total - 0.5 * weights[track]
        shifts[track, 0] = (x - votes[track, 0]) / others
        shifts[track, 1] = (y - votes[track, 1]) / others
    return shifts
