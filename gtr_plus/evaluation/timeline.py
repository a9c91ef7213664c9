"""Lays out which track follows each object over time, as SVG paths of bounded size."""

from collections import Counter, defaultdict
from heapq import nlargest
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gtr_plus.evaluation.metrics import scored_frames
from gtr_plus.evaluation.mistakes import match_boxes
from gtr_plus.evaluation.scoring import Scene

MAX_OBJECTS, MAX_COLUMNS = 25, 400
NAMED_TRACKS = 4  # of an object; its others share one shade


class Band(NamedTuple):
    shade: str
    title: str
    path: str


class Lanes(NamedTuple):
    bands: list[Band]
    switches: str  # a path


class Timeline:
    """An object is a row one unit high. A column shows the first of its frames."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.columns = scene, min(scene.length, MAX_COLUMNS)
        self._targets = scene.truth[scene.truth.targets]
        boxes, costs = Counter(self._targets.ids.tolist()), switch_costs(scene)
        shown = set(nlargest(MAX_OBJECTS, boxes, key=lambda person: (costs[person], boxes[person])))
        self.objects = [person for person in boxes if person in shown]  # as they appear
        self.object_count = len(boxes)

    def lanes(self, run: str) -> Lanes:
        rows = {person: row for row, person in enumerate(self.objects)}
        paths: dict[int | None, dict[int, int]] = defaultdict(dict)  # the track in each frame
        frames = scored_frames(self.scene.truth, self.scene.results[run])
        for frame, track, person in match_boxes(frames):
            if person in rows:
                paths[person][frame] = track
        ticks = {
            ((mistake.after - 1) * self.columns // self.scene.length, rows[mistake.object_id])
            for mistake in self.scene.mistakes[run]
            if mistake.object_id in rows
        }
        return Lanes(
            [
                band
                for person, row in rows.items()
                for band in self._bands(person, row, paths[person])
            ],
            "".join(f"M{column} {row}v1" for column, row in sorted(ticks)),
        )

    def _bands(self, person: int, row: int, path: dict[int, int]) -> list[Band]:
        frames = self._targets.frames[self._targets.ids == person]
        boxes = Counter(path.values())
        ranks = {track: rank for rank, (track, _) in enumerate(boxes.most_common(NAMED_TRACKS))}
        titles = {f"rank{rank}": f"track {t}, {boxes[t]} boxes" for t, rank in ranks.items()}
        titles["others"] = f"{len(boxes) - len(ranks)} other tracks"
        titles["missed"] = f"missed, {len(frames) - len(path)} boxes"

        def shade(frame: int) -> str:
            if frame not in path:
                return "missed"
            return f"rank{ranks[path[frame]]}" if path[frame] in ranks else "others"

        columns, first = np.unique(
            (frames - 1) * self.columns // self.scene.length, return_index=True
        )
        cells = zip(columns.tolist(), map(shade, frames[first].tolist()), strict=True)
        strokes: dict[str, str] = defaultdict(str)
        # Along an unbroken stretch, the column less its place in the list stays the same.
        for (_, name), run in groupby(enumerate(cells), lambda c: (c[1][0] - c[0], c[1][1])):
            stretch = [column for _, (column, _) in run]
            strokes[name] += f"M{stretch[0]} {row}.5h{len(stretch)}"
        return [Band(name, f"object {person}: {titles[name]}", d) for name, d in strokes.items()]


def switch_costs(scene: Scene) -> Counter[int]:
    """Of each object, over all runs."""
    costs: Counter[int] = Counter()
    for mistakes in scene.mistakes.values():
        for mistake in mistakes:
            if mistake.object_id is not None:
                costs[mistake.object_id] += mistake.cost
    return costs
