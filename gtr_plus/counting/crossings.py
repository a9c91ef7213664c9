"""Turns a track's path between two detections into crossings, with hysteresis.

Passing a boundary makes a crossing pending, and passing it back cancels it. It is confirmed once
the anchor is a margin beyond the boundary, so an object that stands on it counts at most once.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gtr_plus.counting.geometry import Line, Point, Polygon
from gtr_plus.counting.state import Crossing, Observation, RegionState, TrackState

MARGIN_FRACTION = 0.2  # of the box's extent, or of a zone's thickness if that is smaller
MARGIN_IN_JITTERS = 3  # for a point, which has no extent


class Step(NamedTuple):
    """A track's move from `track.last` to a new detection."""

    track: TrackState
    detection: Observation
    period: float  # seconds that one frame covers
    is_at_frame_border: list[bool]  # for x and y: whether the anchor can go no further


def start_region_state(region: Line | Polygon, detection: Observation, depth: float) -> RegionState:
    """Return a new track's state. One that appears in a zone has entered it."""
    has_entered = isinstance(region, Polygon) and depth >= 0
    return RegionState(depth, _make_crossing(detection, is_inside=True) if has_entered else None)


def update_line_state(line: Line, state: RegionState, step: Step, depth: float) -> list[Crossing]:
    """Advance `state` to the step's end, at `depth`, and return the confirmed crossings."""
    is_inside = depth >= 0
    if is_inside != state.is_inside and len(
        line.find_intersections(step.track.last.anchor, step.detection.anchor)
    ):
        _add_crossing(state, _find_transition(line, step, is_inside)[1], is_inside)
    state.depth = depth
    is_blocked = step.is_at_frame_border[abs(line.normal[1]) > abs(line.normal[0])]
    if state.pending and (is_blocked or abs(depth) >= _compute_margin(line, step)):
        return confirm_crossing(state)
    return []


def update_zone_state(
    zone: Polygon, state: RegionState, step: Step, depth: float
) -> list[Crossing]:
    """Advance `state` to the step's end, at `depth`, and return the confirmed crossings."""
    last = step.track.last
    is_inside = depth >= 0
    transition = step.detection
    if step.track.is_lost:  # the visit has been closed, and the path since then is unknown
        state.depth = -math.inf
    elif is_inside != state.is_inside:
        before, transition = _find_transition(zone, step, is_inside)
        if is_inside:
            state.totals["seconds"] += step.detection.elapsed - transition.elapsed
        else:
            exit_time = min(before.elapsed + step.period, transition.elapsed)
            state.totals["seconds"] += exit_time - last.elapsed
    elif is_inside:
        state.totals["seconds"] += step.detection.elapsed - last.elapsed
    crossings = []
    for point, point_depth in _sample_step(zone, state, step, depth):
        if (point_depth >= 0) != state.is_inside:
            _add_crossing(state, transition, point_depth >= 0)
        state.depth = point_depth
        if state.pending and (
            abs(point_depth) >= _compute_margin(zone, step)
            or (state.is_inside and zone.is_in_core(point, MARGIN_FRACTION))
        ):
            crossings += confirm_crossing(state)
    return crossings


def confirm_crossing(state: RegionState) -> list[Crossing]:
    """Count the pending crossing, if there is one, and return it."""
    crossing = state.pending
    if crossing is None:
        return []
    state.pending = None
    state.totals[crossing.direction] += 1
    return [crossing]


def end_visit(state: RegionState, last: Observation) -> list[Crossing]:
    """Count an exit from a zone at the track's `last` detection, and return it."""
    state.pending = _make_crossing(last, is_inside=False)
    return confirm_crossing(state)


def _make_crossing(observation: Observation, is_inside: bool) -> Crossing:
    return Crossing(observation.seconds, observation.frame, "in" if is_inside else "out")


def _add_crossing(state: RegionState, observation: Observation, is_inside: bool) -> None:
    crossing = _make_crossing(observation, is_inside)
    is_reversal = state.pending is not None and state.pending.direction != crossing.direction
    state.pending = None if is_reversal else crossing


def _compute_margin(region: Line | Polygon, step: Step) -> float:
    x1, y1, x2, y2 = step.detection.box
    extent = region.project_size(x2 - x1, y2 - y1)
    return MARGIN_FRACTION * extent if extent else MARGIN_IN_JITTERS * step.track.jitter


def _find_transition(
    region: Line | Polygon, step: Step, is_inside: bool
) -> tuple[Observation, Observation]:
    """Return the last observation on the old side and the first one on the new side.

    Predicted and interpolated boxes give the time of a crossing that a detection has shown.
    """
    observations = [step.track.last, *step.track.predictions, step.detection]
    depths = region.compute_depths(np.array([each.anchor for each in observations[:-1]]))
    index = int(np.flatnonzero((depths >= 0) != is_inside).max(initial=0))
    return observations[index], observations[index + 1]


def _sample_step(
    zone: Polygon, state: RegionState, step: Step, depth: float
) -> Iterator[tuple[Point, float]]:
    """Yield a point and its depth for each piece of the path, and for its end."""
    start = step.track.last.anchor
    end = step.detection.anchor
    may_touch_boundary = math.dist(start, end) >= abs(state.depth) + abs(depth)
    if state.pending or may_touch_boundary or state.is_inside != (depth >= 0):
        midpoints = [] if step.track.is_lost else zone.sample_path(start, end).tolist()
        depths = zone.compute_depths(np.reshape(midpoints, (-1, 2)))
        yield from zip(midpoints, depths.tolist(), strict=True)
    yield end, depth
