"""Carries the tracks forward to a new frame: through time, camera motion and a change of size."""

import math

import numpy as np

from gtr_plus.tracking.motion import kalman
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit


@jit
def advance(table: TrackTable, seconds: float) -> None:
    kalman.predict(table.filters, seconds)
    for track in range(len(table.stats)):
        velocity = table.filters[track, kalman.LOW_NOISE, :, kalman.VELOCITY]
        for axis in range(2):
            table.refined[track, axis] += seconds * velocity[axis]


@jit
def follow_camera(table: TrackTable, motion: np.ndarray) -> None:
    """Bring all that the tracks remember into the new frame's coordinates, by a 2x3 transform."""
    zoom = 0.5 * math.log(abs(motion[0, 0] * motion[1, 1] - motion[0, 1] * motion[1, 0]))
    for track in range(len(table.stats)):
        for back in range(table.stats[track].remembered):
            _warp(table.history[track, back].state, motion, zoom, 1.0)
        _warp(table.averages[track], motion, zoom, 1.0)
        _warp(table.refined[track], motion, zoom, 1.0)
        for kind in range(2):
            _warp(table.filters[track, kind, :, kalman.POSITION], motion, zoom, 1.0)
            _warp(table.filters[track, kind, :, kalman.VELOCITY], motion, zoom, 0.0)


@jit
def _warp(state: np.ndarray, motion: np.ndarray, zoom: float, shift: float) -> None:
    """In place. `shift` is 0 for a velocity, which only turns."""
    x, y = state[0], state[1]
    state[0] = motion[0, 0] * x + motion[0, 1] * y + shift * motion[0, 2]
    state[1] = motion[1, 0] * x + motion[1, 1] * y + shift * motion[1, 2]
    state[2] += shift * zoom
    state[3] += shift * zoom


def rescale(table: TrackTable, across: float, down: float) -> None:
    """Stretch all that the tracks remember, for a frame of another size."""
    for states in _states(table):
        states[..., :2] *= across, down
        states[..., 2:] += math.log(across), math.log(down)
    table.filters[:, :, :2, kalman.VELOCITY] *= across, down


def set_sides(table: TrackTable, side: float) -> None:
    """Make every box that the tracks remember a square of this side, as points have no size."""
    for states in _states(table):
        states[..., 2:] = math.log(side)


def _states(table: TrackTable) -> tuple[np.ndarray, ...]:
    positions = table.filters[..., kalman.POSITION]
    return table.history["state"], table.averages, table.refined, positions


def shifts_after(table: TrackTable, seconds: float) -> np.ndarray:
    """(T, 2): how far each track's centre will have moved."""
    return seconds * table.filters[:, kalman.LOW_NOISE, :2, kalman.VELOCITY]
