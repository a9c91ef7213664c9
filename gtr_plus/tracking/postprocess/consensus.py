"""Joins the detections of several passes over one video into the tracks that most links favour.

Detections that every pass keeps together form a tracklet. Tracklets merge, strongest link first,
unless they are in view at the same time, or the track would have to jump. So a break in one pass
is bridged, and the surer pass prevails.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from gtr_plus.tracking.boxes import distance, quad
from gtr_plus.tracking.core import Outcome
from gtr_plus.tracking.inputs import MAX_BOXES
from gtr_plus.tracking.postprocess.smoothing import TrackBoxes

LONGEST_LINK = 2.0  # seconds' worth of detections
DOUBT_POWER = 0.2  # a link weakens with every doubtful match that it spans
WEAKEST_LINK = 0.5
LONGEST_JUMP = 2.0  # box sizes between two detections that no pass has joined
SHARED_SHARE, MAX_SHARED = 0.1, 10  # of frames in which both tracklets may have a box


class Pass(NamedTuple):
    """Every box that one pass gave a track: by track, and then in the order of the pass."""

    frames: np.ndarray
    keys: np.ndarray
    boxes: np.ndarray
    confidences: np.ndarray
    classes: np.ndarray
    detection_index: np.ndarray
    detection_scores: np.ndarray
    confirmed: np.ndarray
    affinities: np.ndarray

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], direction: int, look_ahead: int) -> Self:
        """A box counts as confirmed if its track is within `look_ahead` more boxes."""
        rows = [(o.keys, *o.tracks.columns()[1:], o.confirmed, o.affinities) for o in outcomes]
        frames = np.repeat(np.arange(len(outcomes)), [len(o.keys) for o in outcomes])
        keys, *rest = map(np.concatenate, zip(*rows, strict=True))
        order = np.lexsort((direction * frames, keys))
        run = cls(*(column[order] for column in (frames, keys, *rest)))
        ends = run.keys.searchsorted(run.keys, "right") - 1
        ahead = np.minimum(np.arange(len(keys)) + look_ahead, ends)
        return run._replace(confirmed=run.confirmed[ahead])


class _Detections(NamedTuple):
    """Those that any pass gave a track, in order of time."""

    frames: np.ndarray
    boxes: np.ndarray
    keys: np.ndarray  # (passes, n): their track in each pass, or 0

    def can_be_one_track(self, fewer: np.ndarray, more: np.ndarray) -> bool:
        """Whether two sets of rows are seldom in view together, and one goes on from the other."""
        frames, places = self.frames[more], more.searchsorted(fewer)
        same_time = frames[frames.searchsorted(self.frames[fewer]).clip(max=len(more) - 1)]
        if (same_time == self.frames[fewer]).sum() > min(SHARED_SHARE * len(fewer), MAX_SHARED):
            return False
        # Where the track would pass from one set to the other, it must not jump.
        steps = np.diff(places, prepend=0, append=len(more)) > 0
        before = np.concatenate([more[places[steps[:-1]] - 1], fewer[steps[1:]]])
        after = np.concatenate([fewer[steps[:-1]], more[places[steps[1:]]]])
        followed = ((self.keys[:, before] == self.keys[:, after]) & (self.keys[:, after] > 0)).any(
            0
        )
        return all(
            distance(quad(self.boxes[a]), quad(self.boxes[b])) < LONGEST_JUMP
            for a, b in zip(before[~followed], after[~followed], strict=True)
        )


def join_passes(passes: Sequence[Pass], period: float) -> TrackBoxes:
    """All the passes' boxes, each under its joined track. `period` is a frame's, in seconds."""
    detected = [run.detection_index >= 0 for run in passes]
    codes = [run.frames * MAX_BOXES + run.detection_index for run in passes]
    known = np.unique(np.concatenate([c[d] for c, d in zip(codes, detected, strict=True)]))
    keys, confidences = np.zeros((len(passes), len(known)), np.int64), np.zeros(len(known))
    boxes = np.zeros((len(known), 4))
    nodes = []  # each box's detection; a proposal follows its track's last
    for run, code, is_detected, own_keys in zip(passes, codes, detected, keys, strict=True):
        latest = np.maximum.accumulate(np.where(is_detected, np.arange(len(is_detected)), 0))
        nodes.append(node := known.searchsorted(code[latest]))
        own_keys[node[is_detected]], boxes[node[is_detected]] = (
            run.keys[is_detected],
            run.boxes[is_detected],
        )
        confidences[node[is_detected]] += run.confidences[is_detected] / len(passes)
    tracklets = np.unique(keys, axis=1, return_inverse=True)[1].reshape(-1)

    links: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for run, node, is_detected in zip(passes, nodes, detected, strict=True):
        columns = (
            run.keys[is_detected],
            tracklets[node[is_detected]],
            confidences[node[is_detected]],
            run.affinities[is_detected],
        )
        for a, b, weight in _links(*columns, max(LONGEST_LINK / period, 2)):
            links[a][b] = links[b][a] = links[a][b] + weight / len(passes)
    # What the forward pass joined stays joined, unless something stronger stands against it.
    forward_keys, forward_tracklets = passes[0].keys[detected[0]], tracklets[nodes[0][detected[0]]]
    for row in np.flatnonzero((np.diff(forward_keys) == 0) & (np.diff(forward_tracklets) != 0)):
        a, b = forward_tracklets[row : row + 2].tolist()
        links[a][b] = links[b][a] = max(links[a][b], WEAKEST_LINK)
    tracks = _merge_tracklets(links, tracklets, _Detections(known // MAX_BOXES, boxes, keys))[
        tracklets
    ]
    parts = [
        (
            tracks[node],
            run.frames,
            run.boxes,
            run.confidences * run.confirmed / len(passes),
            *run[4:7],
        )
        for run, node in zip(passes, nodes, strict=True)
    ]
    return TrackBoxes(*map(np.concatenate, zip(*parts, strict=True)))


def _links(
    keys: np.ndarray,
    tracklets: np.ndarray,
    confidences: np.ndarray,
    affinities: np.ndarray,
    reach: float,
) -> Iterator[tuple[int, int, float]]:
    """Between detections of one track that lie 1, 2, 4, ... apart and in different tracklets."""
    doubt, sureness = np.log(affinities + 1e-9).cumsum(), confidences * affinities
    for lag in 2 ** np.arange(int(np.log2(reach)) + 1):
        a = np.flatnonzero((keys[:-lag] == keys[lag:]) & (tracklets[:-lag] != tracklets[lag:]))
        weights = (
            sureness[a] * sureness[a + lag] * np.exp(DOUBT_POWER * (doubt[a + lag] - doubt[a]))
        )
        yield from zip(
            tracklets[a].tolist(), tracklets[a + lag].tolist(), weights.tolist(), strict=True
        )


def _merge_tracklets(
    links: dict[int, dict[int, float]], tracklets: np.ndarray, detections: _Detections
) -> np.ndarray:
    """The track of each tracklet."""
    rows = np.split(tracklets.argsort(kind="stable"), np.bincount(tracklets).cumsum())[:-1]
    merged = DisjointSet(range(count := len(rows)))
    queue = sorted((-weight, a, b) for a in links for b, weight in links[a].items() if a < b)
    while queue and -queue[0][0] >= WEAKEST_LINK:
        weight, a, b = heapq.heappop(queue)
        if links[a].get(b) != -weight:  # a merge has outdated it
            continue
        small, large = sorted((a, b), key=lambda tracklet: len(rows[tracklet]))
        if not detections.can_be_one_track(rows[small], rows[large]):
            continue
        merged.merge(large, small)
        rows[large] = np.insert(rows[large], rows[large].searchsorted(rows[small]), rows[small])
        rows[small] = np.zeros(0, int)
        for other, weight in links.pop(small).items():
            del links[other][small]
            if other != large:
                links[large][other] = links[other][large] = links[large][other] + weight
                heapq.heappush(queue, (-links[large][other], large, other))
    return np.array([merged[tracklet] for tracklet in range(count)], np.int64)
