"""Lists the switches, breaks and false tracks of one sequence's results."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gtr_plus.evaluation.metrics import ScoredFrame
from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.tracking.association.assignment import match_matrix

MATCH_IOU = 0.5 - 1e-9
BRIEF_BOXES = 5
KINDS = {
    "break": "the object goes on under a new id",
    "swap": "the object takes an id that another object had",
    "return": "the object gets back an id that it had before",
    "false": "most of a track's boxes show no object",
}


class Mistake(NamedTuple):
    """Breaks, swaps and returns are the ID switches that CLEAR counts."""

    kind: str
    cost: int  # boxes: the fewer of the object's under the two ids, or the false ones
    before: int  # the last frame under the old id, or a false track's first
    after: int  # the first frame under the new id, or a false track's last
    object_id: int | None
    track_ids: tuple[int, ...]  # the old and the new, or the false one


class Match(NamedTuple):
    frame: int
    track_id: int
    object_id: int | None  # None for a false box


def find_mistakes(matches: Iterable[Match], results: BoxRows) -> list[Mistake]:
    """The costliest first. `matches` are those of `results`."""
    paths: dict[int, list[Match]] = defaultdict(list)
    false_frames: dict[int, list[int]] = defaultdict(list)
    first_match: dict[int, int] = {}
    for match in matches:
        if match.object_id is None:
            false_frames[match.track_id].append(match.frame)
        else:
            paths[match.object_id].append(match)
            first_match.setdefault(match.track_id, match.frame)
    mistakes = [switch for path in paths.values() for switch in _switches(path, first_match)]
    lengths = Counter(results.ids.tolist())
    for track, frames in false_frames.items():
        if 2 * len(frames) > lengths[track]:
            mistakes.append(Mistake("false", len(frames), frames[0], frames[-1], None, (track,)))
    return sorted(mistakes, key=lambda mistake: -mistake.cost)


def _switches(path: list[Match], first_match: dict[int, int]) -> Iterator[Mistake]:
    """Of one object. A switch by way of a brief third id is judged from the id before that."""
    boxes, known = Counter(match.track_id for match in path), set()
    runs = [list(run) for _, run in groupby(path, lambda match: match.track_id)]
    settled = runs[0][-1]
    for run, (after, new, person) in zip(runs, (run[0] for run in runs[1:]), strict=False):
        known.add(run[-1].track_id)
        if len(run) > BRIEF_BOXES or boxes[run[-1].track_id] >= boxes[settled.track_id]:
            settled = run[-1]
        before, old, _ = run[-1] if settled.track_id == new else settled
        kind = "return" if new in known else "swap" if first_match[new] < after else "break"
        yield Mistake(kind, min(boxes[old], boxes[new]), before, after, person, (old, new))


def match_boxes(frames: Iterable[ScoredFrame]) -> Iterator[Match]:
    """Each result box with its object, by CLEAR's rule. TrackEval keeps its own pairs private."""
    previous: dict[int, int] = {}
    for number, objects, tracks, sparse in frames:
        owners = {}
        if len(objects) and len(tracks):
            overlaps = sparse.toarray()
            # A pair of the previous frame stands while its boxes overlap.
            stands = (
                np.array([previous.get(i, np.nan) for i in objects.tolist()])[:, None] == tracks
            )
            rows, columns = match_matrix((overlaps + 1000 * stands) * (overlaps >= MATCH_IOU), 0)
            previous = dict(zip(objects[rows].tolist(), tracks[columns].tolist(), strict=True))
            owners = {track: person for person, track in previous.items()}
        for track in tracks.tolist():
            yield Match(number, track, owners.get(track))
