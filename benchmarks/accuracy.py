#!/usr/bin/env python
"""Print the accuracy tables of docs/results.md.

It scores the shipped checkpoint, or others in its place. The part `peers`
runs the public trackers that are installed; docs/speed.md says how to get them.
"""

import argparse
import logging
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import peers
from reporting import count_reports, summarize_reports
from tabulate import tabulate
from variants import POWERS, THINNED, write_variants

from gtr_plus import Tracker, Tracks
from gtr_plus.checkpoint.reading import find_checkpoint
from gtr_plus.evaluation.metrics import COMBINED, Counts, count_sequence, summarise
from gtr_plus.io.formats import mot
from gtr_plus.tracking.offline import OfflineTracker
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.training.data.records import SequenceRecord

ROOT = Path(__file__).resolve().parents[1]
DETECTORS = "det", "frcnn", "sdp", "yolov8n"
REAL = "dance-dev", "dance-rest", "cars-dev", "walkers-dev", "mot20-dev", "crowd-dev", "objects-dev"
SIMULATED = "objects-dev", "sports-dev", "drone-dev", "flies-dev", "bees-dev"
ROWS = [
    *(("mot17-val", name) for name in DETECTORS),
    ("mot17-more-val", "yolov8n"),
    *(("street-dev", name) for name in ("det", "yolov8n")),
    ("terrace-dev", "yolov8n"),
    *((name, "det") for name in REAL),
    *((name, "simulated") for name in SIMULATED),
]
# No training set has the camera or the kind of scene of these.
TRANSFER_SETS = "street-dev", "terrace-dev", "mot20-dev", "objects-dev", "flies-dev", "bees-dev"
RULES = (
    *("exit_seconds", "trusted_score", "proposal_threshold"),
    *("loyalty", "calming", "report_margin", "conf"),
)
FILMED = (
    ("mot17-val", "yolov8n"),
    ("street-dev", "det"),
    ("street-dev", "yolov8n"),
    ("terrace-dev", "yolov8n"),
    ("flies-dev", "simulated"),
)
DANCETRACK_VALIDATION = "dance-train", "dance-dev", "dance-rest"
Pictures = Callable[[SequenceRecord], Iterator[np.ndarray | None]]
Figures = dict[str, float]


def no_pictures(record: SequenceRecord) -> Iterator[None]:
    return repeat(None)


def footage(record: SequenceRecord) -> Iterator[np.ndarray]:
    return (frame.image(frame.preview_size) for frame in record.source().frames())


def run(tracker: Tracker, record: SequenceRecord, pictures: Pictures) -> list[Tracks]:
    """The recorded camera motion is always given, so pictures add only appearance."""
    files, results = record.detections(), []
    assert files is not None
    for frame, picture in zip(range(1, record.length + 1), pictures(record), strict=False):
        rows, motion = files.rows.at(frame), files.camera_motions.get(frame)
        boxes, scores = rows.boxes.astype(np.float32), rows.scores.astype(np.float32)
        results.append(tracker.update(boxes, scores, frame=picture, camera_motion=motion))
    return results


def count(record: SequenceRecord, frames: Sequence[Tracks]) -> Counts:
    return count_boxes(record, [np.column_stack([tracks.boxes, tracks.ids]) for tracks in frames])


def count_boxes(record: SequenceRecord, frames: Sequence[np.ndarray]) -> Counts:
    """Each frame is (n, 5): a box and its id."""
    numbers = np.repeat(np.arange(len(frames)) + 1, [len(rows) for rows in frames])
    table, ones, truth = np.concatenate(frames), np.ones(len(numbers)), record.truth()
    assert truth is not None
    rows = mot.BoxRows(numbers, table[:, 4].astype(int), table[:, :4], ones, ones, ones)
    return count_sequence(truth, rows)


def score(
    weights: Path,
    records: list[SequenceRecord],
    pictures: Pictures = no_pictures,
    offline: bool = False,
    **settings: Any,
) -> list[Figures]:
    """Online, and then offline if that is asked for. `settings` go to the tracker."""
    counts: list[dict[str, Counts]] = [{}, {}]
    reports: Counter[str] = Counter()
    for record in records:
        info = mot.read_sequence_info(Path(record.folder))
        tracker = (OfflineTracker if offline else Tracker)(
            info.fps, info.size, weights=weights, **settings
        )
        counts[0][record.name] = count(record, frames := run(tracker, record, pictures))
        reports += count_reports(record, frames)
        if isinstance(tracker, OfflineTracker):
            counts[1][record.name] = count(record, tracker.finish())
    figures = [summarise(sequences)[COMBINED] for sequences in counts if sequences]
    figures[0] |= summarize_reports(reports)
    return figures


def train(folder: Path, data: Path, *options: Any) -> Path:
    if not (weights := folder / "gtr_plus.pth").exists():
        command = [sys.executable, ROOT / "train_net.py", "--resume"]
        command += ["--config-file", ROOT / "configs" / "gtr_plus.yaml", "OUTPUT_DIR", folder]
        environment = os.environ | {"DETECTRON2_DATASETS": str(data), "OMP_NUM_THREADS": "1"}
        command += map(str, ("DATASETS.TEST", (), *options))
        subprocess.run(list(map(str, command)), env=environment, check=True, stdout=sys.stderr)
    return weights


def cell(figures: Sequence[Figures]) -> str:
    hota, switches = np.mean([(f["HOTA"], f["IDSW"]) for f in figures], 0)
    return f"{hota:.2f}, {switches:.0f}"


def show(title: str, header: list[str], rows: list[list[str]]) -> None:
    print(f"\n{title}\n\n{tabulate(rows, header, 'github', disable_numparse=True)}", flush=True)


def print_main_table(models: list[Path], data: Path) -> None:
    """Print each row's means over `models`, which are the seeds of one recipe."""
    columns = ["MOTA", "IDF1", "IDSW", "Confident reported", "Predicted", "Predicted precision"]
    columns.append("Precision at 0.9")
    labels: list[str] = []
    values: list[Any] = []
    for name, detector in ROWS:
        records = load_sequences(data / name, detector)
        figures = [score(weights, records)[0] for weights in models]
        hotas = [model_figures["HOTA"] for model_figures in figures]
        means = np.mean([[model_figures[key] for key in columns] for model_figures in figures], 0)
        labels.append(f"{name}@{detector}")
        values.append([np.mean(hotas), np.std(hotas, ddof=int(len(hotas) > 1)), *hotas, *means])
        print(labels[-1], *np.round(values[-1], 2), file=sys.stderr, flush=True)
    transfer = [row for row, (name, _) in zip(values, ROWS, strict=True) if name in TRANSFER_SETS]
    labels += ["Transfer rows", "All rows"]
    values += [np.mean(transfer, 0), np.mean(values, 0)]
    rows = [[label, *(f"{v:.2f}" for v in row)] for label, row in zip(labels, values, strict=True)]
    names = [f"{weights.parent.name}/{weights.stem}" for weights in models]
    show("Online, from boxes", ["Set", "HOTA", "Deviation", *names, *columns], rows)


def print_rules_table(models: list[Path], data: Path) -> None:
    """Print the means over the transfer rows and `models`, with each of RULES off in turn."""
    columns = ["HOTA", "IDSW", "Confident reported", "Predicted precision"]
    sets = [load_sequences(data / name, det) for name, det in ROWS if name in TRANSFER_SETS]
    rows = []
    variants: list[dict[str, Any]] = [{}, *({name: 0.0} for name in RULES)]
    for settings in variants:
        figures = [score(weights, records, **settings)[0] for weights in models for records in sets]
        means = np.mean([[row[key] for key in columns] for row in figures], 0)
        rows.append([", ".join(settings) or "None", *(f"{value:.2f}" for value in means)])
        print(*rows[-1], file=sys.stderr, flush=True)
    show("Transfer rows, online", ["Setting at 0", *columns], rows)


def print_offline_table(weights: Path, data: Path) -> None:
    """Print each row's online and offline figures."""
    rows = []
    for name, detector in ROWS:
        figures = score(weights, load_sequences(data / name, detector), offline=True)
        rows.append([f"{name}@{detector}", *(cell([output]) for output in figures)])
    show("From boxes: HOTA, ID switches", ["Set", "Online", "Offline"], rows)


def score_peer(
    build: peers.Builder, name: str, records: list[SequenceRecord], detector: str
) -> Figures:
    counts = {}
    for record in records:
        clip = peers.read_clip(Path(record.folder), detector)
        frames = [peers.boxes_and_ids(tracks) for tracks, _ in peers.run_clip(build, name, clip)]
        counts[record.name] = count_boxes(record, frames)
    return summarise(counts)[COMBINED]


def peers_table(data: Path) -> None:
    logging.disable(logging.INFO)
    libraries = [build for build in peers.TRACKERS if build is not peers.gtr_plus]
    if missing := [build.__name__ for build in libraries if not find_spec(build.__name__)]:
        print(f"\nNot installed, and so left out: {', '.join(missing)}")
    rows = []
    for name, detector in ROWS:
        records = load_sequences(data / name, detector)
        scores = {
            f"{build.__name__} {peer}": score_peer(build, peer, records, detector)
            for build in libraries
            if build.__name__ not in missing
            for peer in peers.TRACKERS[build]
        }
        best = max(scores, key=lambda peer: scores[peer]["HOTA"])
        mota = max(figures["MOTA"] for figures in scores.values())
        rows.append([f"{name}@{detector}", best, cell([scores[best]]), f"{mota:.1f}"])
        print(*rows[-1], file=sys.stderr)
    show("Peers", ["Set", "Best by HOTA", "Its HOTA, ID switches", "Best MOTA of any"], rows)


def pictures_table(weights: Path, data: Path) -> None:
    rows = []
    for name, detector in FILMED:
        records = load_sequences(data / name, detector)
        cells = (cell(score(weights, records, kind)) for kind in (no_pictures, footage))
        rows.append([f"{name}@{detector}", *cells])
    show("Online: HOTA, ID switches", ["Set", "Boxes alone", "With frames"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data root")
    parser.add_argument("--output", type=Path, default=Path("output/accuracy"))
    parser.add_argument("--weights", nargs="+", default=[None], help="checkpoints, or open")
    seeds = "train so many seeds of the shipped config, and score those in its place"
    parser.add_argument("--seeds", type=int, default=0, metavar="N", help=seeds)
    parts = ["table", "offline", "frames", "variants"]
    parser.add_argument(
        "--parts", nargs="+", choices=[*parts, "rules", "dancetrack", "peers"], default=parts
    )
    args = parser.parse_args()
    data, output = args.data.resolve(), args.output
    models = [train(output / f"seed-{n}", data, "SEED", n) for n in range(1, args.seeds + 1)]
    models = models or [Path(find_checkpoint(name)) for name in args.weights]

    if "table" in args.parts:
        print_main_table(models, data)
    if "rules" in args.parts:
        print_rules_table(models, data)
    if "offline" in args.parts:
        print_offline_table(models[0], data)
    if "peers" in args.parts:
        peers_table(data)
    if "frames" in args.parts:
        pictures_table(models[0], data)
    if "variants" in args.parts:
        write_variants(data, output / "sets")
        names = [f"mot17-val-{kind}" for kind in POWERS] + [f"{name}-third" for name in THINNED]
        rows = [[n, cell(score(models[0], load_sequences(output / "sets" / n)))] for n in names]
        show("Online, boxes alone", ["Variant", "HOTA, ID switches"], rows)
    if "dancetrack" in args.parts:
        records = [r for name in DANCETRACK_VALIDATION for r in load_sequences(data / name)]
        rows = [[str(weights), cell(score(weights, records))] for weights in models]
        show("DanceTrack's validation set, online", ["Model", "HOTA, ID switches"], rows)


if __name__ == "__main__":
    main()
