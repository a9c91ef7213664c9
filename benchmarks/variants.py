#!/usr/bin/env python
"""Write the sets that `accuracy.py` derives, as ordinary folders that any tracker can run on."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from gtr_plus.io.formats import mot
from gtr_plus.training.data.clips import Clip, load_clip
from gtr_plus.training.data.mot_sets import load_sequences

POWERS = {"squared": 2.0, "rooted": 0.5}
THINNED = "mot17-val", "dance-dev", "cars-dev"


def write_variants(data: Path, out: Path) -> None:
    for name in THINNED:
        for record in load_sequences(data / name):
            clip, folder = load_clip(record), Path(record.folder)
            _write(clip, folder, out / f"{name}-third" / folder.name, stride=3)
            for kind, power in POWERS.items() if name == "mot17-val" else ():
                rows = replace(clip.detections, scores=clip.detections.scores**power)
                _write(replace(clip, detections=rows), folder, out / f"{name}-{kind}" / folder.name)


def _write(clip: Clip, source: Path, folder: Path, stride: int = 1) -> None:
    info = mot.read_sequence_info(source)
    clip = clip.take(np.arange(0, len(clip), stride))
    truth = mot.read_ground_truth(source / "gt" / "gt.txt", info.length)
    truth = truth[(truth.frames - 1) % stride == 0]
    files = {
        "gt/gt.txt": replace(truth, frames=(truth.frames - 1) // stride),
        "det/det.txt": clip.detections,
    }
    for name, rows in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        sizes, rest = rows.boxes[:, 2:] - rows.boxes[:, :2], (rows.classes, rows.visibility)
        columns = rows.frames + 1, rows.ids, rows.boxes[:, :2], sizes, rows.scores, *rest
        np.savetxt(folder / name, np.column_stack(columns), "%.8g", ",")
    if clip.cameras is not None:
        motions = [np.eye(2, 3), *(clip.camera_motion(frame) for frame in range(1, len(clip)))]
        table = np.column_stack([np.arange(len(clip)) + 1, np.array(motions).reshape(-1, 6)])
        np.savetxt(folder / "camera.txt", table, "%.8g", ",")
    mot.write_sequence_info(folder, mot.SequenceInfo(info.fps / stride, info.size, len(clip)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data root")
    parser.add_argument("out", type=Path, help="folder for the derived sets")
    write_variants(**vars(parser.parse_args()))
