#!/usr/bin/env python
"""Score GTR+ on the boxes' centres alone, beside Norfair at its best thresholds for each set.

Each reported point takes the size of the nearest true box, and is then scored as a box is. Norfair
is left out where it is not installed.
"""

import argparse
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import peers
from accuracy import Figures, count_boxes, show
from scipy.spatial import KDTree

from gtr_plus import Tracker
from gtr_plus.evaluation.metrics import COMBINED, summarise
from gtr_plus.tracking.results import centres
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.training.data.records import SequenceRecord

ROWS = ("objects-dev", "det"), ("objects-dev", "simulated"), ("drone-dev", "simulated")
DISTANCES, LEAST_SCORES = (15, 30, 50, 80, 130), (0.1, 0.4)  # Norfair's, in pixels; of scores
Frames = list[np.ndarray]  # each (n, 3): x, y and id


def run_gtr_plus(weights: str | None, clip: peers.Clip) -> Frames:
    tracker = Tracker(clip.fps, weights=weights)
    results = (tracker.update(centres(rows[:, :4]), rows[:, 4]) for rows in clip.frames)
    return [np.column_stack([tracks.centres, tracks.ids]) for tracks in results]


def run_norfair(distance: float, least: float, clip: peers.Clip) -> Frames:
    import norfair

    tracker, frames = norfair.Tracker("euclidean", distance), []
    for rows in clip.frames:
        points = centres(rows[rows[:, 4] >= least, :4])
        objects = tracker.update([norfair.Detection(point[None]) for point in points])
        frames.append(np.array([(*o.estimate[0], o.id) for o in objects]).reshape(-1, 3))
    return frames


def score(run: Callable[[peers.Clip], Frames], clips: dict[SequenceRecord, peers.Clip]) -> Figures:
    counts = {}
    for record, clip in clips.items():
        truth, frames = record.truth(), []
        for number, rows in enumerate(run(clip), 1):
            boxes, half = truth.at(number).boxes, np.ones((len(rows), 2))
            if len(boxes) and len(rows):
                nearest = boxes[KDTree(centres(boxes)).query(rows[:, :2])[1]]
                half = (nearest[:, 2:] - nearest[:, :2]) / 2
            frames.append(np.column_stack([rows[:, :2] - half, rows[:, :2] + half, rows[:, 2]]))
        counts[record.name] = count_boxes(record, frames)
    return summarise(counts)[COMBINED]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data root")
    parser.add_argument("--weights")
    args, rows = parser.parse_args(), []
    for name, detector in ROWS:
        records = load_sequences(args.data / name, detector)
        clips = {record: peers.read_clip(record.folder, detector) for record in records}
        ours = score(partial(run_gtr_plus, args.weights), clips)["IDF1"]
        rows.append([f"{name}@{detector}", f"{ours:.1f}", "", ""])
        if find_spec("norfair"):
            best, (distance, least) = max(
                (score(partial(run_norfair, *choice), clips)["IDF1"], choice)
                for choice in product(DISTANCES, LEAST_SCORES)
            )
            rows[-1][2:] = f"{best:.1f}", f"{distance} px, scores from {least}"
    show("Points, online: IDF1", ["Set", "GTR+", "Norfair", "Its best thresholds"], rows)


if __name__ == "__main__":
    main()
