"""Bodies on a ground plane, in metres: x to the right, y away from the camera, and z up."""

from typing import NamedTuple

import numpy as np

from gtr_plus.utils.jit import jit


class Bodies(NamedTuple):
    """N cuboids over F frames."""

    places: np.ndarray  # (F, N, 3), the middle of each one's base
    headings: np.ndarray  # (F, N), radians from the x axis
    sizes: np.ndarray  # (F, N, 3): length, width and height
    laps: np.ndarray  # (F, N): where this changes, the body is another object


def wrap_around(paths: np.ndarray, field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Who leaves the field comes in at the far side as someone new, so that it never empties.

    Returns the (F, N, 2) paths within a `field` (2,) around the origin, and the `laps`.
    """
    turns = np.floor(paths / field + 0.5)
    crossed = (np.diff(turns, axis=0, prepend=turns[:1]) != 0).any(2)
    return paths - turns * field, crossed.cumsum(0)


def on_ground(paths: np.ndarray, lift: np.ndarray | float = 0.0) -> np.ndarray:
    """(F, N, 2) -> (F, N, 3)."""
    return np.dstack([paths, np.broadcast_to(lift, paths.shape[:2])])


def directions(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], -1)


def velocities(paths: np.ndarray, fps: float) -> np.ndarray:
    return np.gradient(paths, axis=0) * fps


@jit
def steer(
    starts: np.ndarray,
    wanted: np.ndarray,
    goals: np.ndarray,
    pull: float,
    space: float,
    lag: float,
    fps: float,
) -> np.ndarray:
    """(F, N, 2): the paths of bodies that keep about `space` apart, by a social force.

    Each takes `lag` seconds to reach its `wanted` velocity, (F, N, 2), to which is added `pull`
    times the way to its place in `goals`.
    """
    paths, place, velocity = np.empty_like(wanted), starts.copy(), wanted[0].copy()
    for frame in range(len(wanted)):
        for body in range(len(place)):
            push_x = push_y = 0.0
            for other in range(len(place)):
                # Judged a little ahead, so that they step aside before they meet.
                x = (
                    place[body, 0]
                    - place[other, 0]
                    + lag * (velocity[body, 0] - velocity[other, 0])
                )
                y = (
                    place[body, 1]
                    - place[other, 1]
                    + lag * (velocity[body, 1] - velocity[other, 1])
                )
                gap = np.sqrt(x * x + y * y) + 1e-9
                if gap < space:
                    push = (space - gap) / gap / lag
                    push_x, push_y = push_x + push * x, push_y + push * y
            for axis, push in enumerate((push_x, push_y)):
                aim = wanted[frame, body, axis] + push
                aim += pull * (goals[frame, body, axis] - place[body, axis])
                velocity[body, axis] += min(1 / (lag * fps), 1.0) * (aim - velocity[body, axis])
        for body in range(len(place)):
            for axis in range(2):
                place[body, axis] += velocity[body, axis] / fps
                paths[frame, body, axis] = place[body, axis]
    return paths
