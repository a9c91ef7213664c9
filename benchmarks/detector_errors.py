#!/usr/bin/env python
"""Print how real detectors err on the training sets, beside the range of the simulated ones."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from tabulate import tabulate

from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.tracking.association.assignment import match_matrix
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.training.data.clips import Clip, load_clip
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.training.data.simulation.detector import simulate_detector
from gtr_plus.training.data.simulation.occlusion import measure_visibility

REAL = [
    *(("mot17-train", name) for name in ("det", "frcnn", "sdp", "yolov8n")),
    *((name, "det") for name in ("dance-train", "cars-train", "crowd-train")),
]
FRAMES, DRAWS, LAG = 200, 40, 5
FALSE_KINDS = "doubles", "parts", "across or beside", "background"


def match_frame(truth: BoxRows, detections: BoxRows) -> tuple[np.ndarray, np.ndarray, BoxRows]:
    """Each true box's score and edge errors, or NaN; and the false boxes, classed by kind."""
    overlaps = pairwise_iou(detections.boxes, truth.boxes)
    rows, objects = match_matrix((overlaps > 0.4) * (overlaps + detections.scores[:, None] / 2), 0)
    sides = truth.boxes[:, 2:] - truth.boxes[:, :2]
    scores, errors = np.full(len(truth), np.nan), np.full((len(truth), 4), np.nan)
    scores[objects] = detections.scores[rows]
    errors[objects] = (detections.boxes[rows] - truth.boxes[objects]) / np.tile(sides[objects], 2)
    areas = (detections.boxes[:, 2:] - detections.boxes[:, :2]).prod(1, keepdims=True)
    inside = (overlaps * (areas + sides.prod(1)) / (1 + overlaps) / areas).max(1, initial=0)
    best = overlaps.max(1, initial=0)
    kinds = np.select([best > 0.5, inside > 0.7, best > 0.1], [0, 1, 2], 3)
    false = np.delete(np.arange(len(detections)), rows)
    return scores, errors, replace(detections, classes=kinds)[false]


def measure(clips: list[Clip]) -> dict[str, float]:
    objects, false = [], []
    for number, clip in enumerate(clips):
        truth, detections = clip.truth, clip.detections[clip.detections.scores >= 0.02]
        frames = [match_frame(truth.at(f), detections.at(f)) for f in range(len(clip))]
        scores, errors, wrong = zip(*frames, strict=True)
        seen = measure_visibility(truth.frames, truth.boxes).shares
        columns = truth.ids * len(clips) + number, seen, *map(np.concatenate, (scores, errors))
        objects.append(np.column_stack(columns)[truth.targets])
        for rows, earlier in zip(wrong[LAG:], wrong, strict=False):
            lasts = pairwise_iou(rows.boxes, earlier.boxes).max(1, initial=0) > 0.6
            false.append(np.column_stack([rows.classes, rows.scores, lasts]))
    table, (kinds, false_scores, lasts) = np.concatenate(objects), np.concatenate(false).T
    ids, seen, score, *edges = table[table[:, 0].argsort(kind="stable")].T
    found = ~np.isnan(score)
    pairs = (ids[LAG:] == ids[:-LAG]) & found[LAG:] & found[:-LAG]
    return {
        "Recall, in plain view": found[seen > 0.99].mean(),
        "Recall, mostly hidden": found[seen < 0.4].mean(),
        "Median score, in plain view": np.nanmedian(score[seen > 0.99]),
        "Median score, mostly hidden": np.nanmedian(score[seen < 0.4]),
        "Error of the sides, in widths": np.nanmean(np.abs(edges[::2])),
        "Error of top and bottom, in heights": np.nanmean(np.abs(edges[1::2])),
        f"Its correlation after {LAG} frames": np.corrcoef(
            edges[0][LAG:][pairs], edges[0][:-LAG][pairs]
        )[0, 1],
        **{
            f"False, a true box: {k}": (kinds == n).sum() / len(ids)
            for n, k in enumerate(FALSE_KINDS)
        },
        "Their score's 90th percentile": np.quantile(false_scores, 0.9) if len(kinds) else np.nan,
        f"Those that last {LAG} frames": lasts.mean() if len(kinds) else np.nan,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data root")
    data = parser.parse_args().data
    columns: dict[str, Iterable[float]] = {}
    for name, detector in REAL:
        clips = [load_clip(record) for record in load_sequences(data / name, detector)]
        clips = [clip.take(np.arange(min(len(clip), FRAMES))) for clip in clips]
        columns[f"{name.removesuffix('-train')}@{detector}"] = (figures := measure(clips)).values()
        if (name, detector) == REAL[0]:
            people = clips
    draws = []
    for seed in range(DRAWS):
        clip = people[seed % len(people)]
        detections = simulate_detector(clip, np.random.default_rng(seed))
        draws.append([*measure([replace(clip, detections=detections)]).values()])
    for percent in (5, 50, 95):
        columns[f"Simulated, {percent}%"] = np.nanpercentile(draws, percent, axis=0)
    print(tabulate({"": figures.keys(), **columns}, "keys", "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
