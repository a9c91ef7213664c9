"""Turns what several passes saw of each track into one smooth run of boxes."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from gtr_plus.tracking.results import Tracks

BOX_SECONDS, CONFIDENCE_SECONDS = 0.03, 0.1  # the widths of the smoothing
ANCHOR_CONFIDENCE = 0.3
LEAST_CONFIDENCE = 2.0  # summed over a track, which three sure detections reach


class TrackBoxes(NamedTuple):
    """Boxes in any order. A track may have several in a frame, and their confidences add up."""

    tracks: np.ndarray
    frames: np.ndarray
    boxes: np.ndarray
    confidences: np.ndarray
    classes: np.ndarray
    detection_index: np.ndarray
    detection_scores: np.ndarray

    def select(self, rows: np.ndarray) -> "TrackBoxes":
        return TrackBoxes(*(column[rows] for column in self))


def finish_tracks(
    joined: TrackBoxes, times: np.ndarray, period: float, threshold: float
) -> list[Tracks]:
    """One for each frame. Ids count from 1, in the order in which the tracks appear."""
    order = np.lexsort(
        (-joined.confidences, joined.detection_index < 0, joined.frames, joined.tracks)
    )
    least = min(LEAST_CONFIDENCE, len(times) / 2)
    runs = [
        _smooth(joined.select(rows), times, period, threshold)
        for rows in np.split(order, np.flatnonzero(np.diff(joined.tracks[order])) + 1)
        if joined.confidences[rows].sum() >= least
    ]
    runs = sorted((run for run in runs if len(run.frames)), key=lambda run: run.frames[0])
    runs = [run._replace(tracks=np.full(len(run.frames), n)) for n, run in enumerate(runs, 1)]
    shown = TrackBoxes(*map(np.concatenate, zip(joined.select(order[:0]), *runs, strict=True)))
    ids, frames, *columns = shown.select(shown.frames.argsort(kind="stable"))
    bounds = frames.searchsorted(np.arange(len(times) + 1))
    return [Tracks(*(c[start:end] for c in (ids, *columns))) for start, end in pairwise(bounds)]


def _smooth(track: TrackBoxes, times: np.ndarray, period: float, threshold: float) -> TrackBoxes:
    """Each frame's rows start with its best detection, if it has one."""
    frames = np.arange(track.frames[0], track.frames[-1] + 1)
    places, best = np.unique(track.frames - frames[0], return_index=True)
    index = np.full(len(frames), -1)
    scores = np.full(len(frames), np.nan)
    index[places], scores[places] = track.detection_index[best], track.detection_scores[best]
    track = track.select(track.detection_index == index[track.frames - frames[0]])
    sums = np.zeros((len(frames), 5))
    weights = track.confidences[:, None] + 1e-9
    np.add.at(sums, track.frames - frames[0], np.hstack([weights * track.boxes, weights]))
    confidences = sums[:, 4]
    boxes = sums[:, :4] / confidences.clip(min=1e-9)[:, None]

    # Between two detections, a line through both beats a guess from either.
    anchors = np.flatnonzero((index >= 0) & (confidences > ANCHOR_CONFIDENCE))
    if len(anchors):
        gaps = anchors[0] + np.flatnonzero(index[anchors[0] : anchors[-1]] < 0)
        for edge in boxes.T:
            edge[gaps] = np.interp(times[frames[gaps]], times[frames[anchors]], edge[anchors])

    def blur(values: np.ndarray, seconds: float) -> np.ndarray:
        return gaussian_filter1d(values, seconds / period, axis=0, mode="nearest")

    weights = confidences[:, None] ** 2
    boxes = blur(weights * boxes, BOX_SECONDS) / blur(weights, BOX_SECONDS).clip(min=1e-30)
    confidences = np.minimum(blur(confidences, CONFIDENCE_SECONDS), 3 * confidences).clip(max=1)
    names, votes = np.unique(track.classes, return_inverse=True)
    classes = np.full(len(frames), names[np.bincount(votes, track.confidences).argmax()])
    run = TrackBoxes(0 * frames, frames, boxes, confidences, classes, index, scores)
    # Before its first detection and after its last, nothing shows that the object is there.
    first, last = times[frames[index >= 0][[0, -1]]]
    in_view = (times[frames] >= first) & (times[frames] <= last)
    return run.select((confidences > threshold) & in_view)
