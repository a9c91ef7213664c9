#!/usr/bin/env python
"""Score GTR+ with frames, and with the embeddings that tools/harvest_embeddings.py has stored."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from accuracy import count, footage, show

from gtr_plus import Tracker, Tracks
from gtr_plus.evaluation.metrics import COMBINED, summarise
from gtr_plus.training.data.embeddings import load_embeddings
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.training.data.records import SequenceRecord

# The sets whose sequences with frames are scored together, and their detection file.
ROWS = {"MOT17": (("mot17-val", "mot17-more-val"), "det"), "Terrace": (("terrace-dev",), "yolov8n")}
METRICS = "HOTA", "MOTA", "IDF1", "IDSW"
SAME_BOX_IOU = 0.99


class Variant(NamedTuple):
    network: str | None
    fraction: float  # of the boxes that get their vector


def track_sequence(
    record: SequenceRecord, images: list[np.ndarray], weights: str | None, variant: Variant
) -> list[Tracks]:
    """Return the online tracks of each frame, with the recorded camera motion."""
    files, rng = record.detections(), np.random.default_rng(0)
    assert files is not None
    stored = load_embeddings(record.folder)[variant.network] if variant.network else None
    tracker, frames = Tracker(record.info.fps, record.info.size, weights=weights), []
    for number, image in enumerate(images, 1):
        rows, vectors = files.rows.at(number), None
        if stored is not None:
            vectors = stored.find_vectors(number, rows.boxes, SAME_BOX_IOU)
            vectors = vectors * (rng.random((len(rows), 1)) < variant.fraction)
        motion = files.camera_motions.get(number)
        frames.append(
            tracker.update(
                rows.boxes, rows.scores, frame=image, camera_motion=motion, embeddings=vectors
            )
        )
    return frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data root")
    parser.add_argument("--weights", nargs="+", default=[None], help="seeds to take the mean of")
    args = parser.parse_args()
    rows = []
    for label, (sets, detections) in ROWS.items():
        records = [r for name in sets for r in load_sequences(args.data / name, detections)]
        images = {r: list(footage(r)) for r in records if r.source().read_pictures is not None}
        networks = load_embeddings(next(iter(images)).folder)
        variants = [Variant(name, fraction) for name in networks for fraction in (1.0, 0.1)]
        for variant in (Variant(None, 0.0), *variants):
            values = []
            for weights in args.weights:
                counts = {
                    record.name: count(record, track_sequence(record, frames, weights, variant))
                    for record, frames in images.items()
                }
                values.append([summarise(counts)[COMBINED][metric] for metric in METRICS])
            means = (f"{value:.2f}" for value in np.mean(values, 0))
            rows.append([label, variant.network or "None", f"{variant.fraction:.0%}", *means])
    show("Online, with frames", ["Set", "Embeddings", "Boxes embedded", *METRICS], rows)


if __name__ == "__main__":
    main()
