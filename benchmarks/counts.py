#!/usr/bin/env python
"""Count any trackers' results and the ground truth with one counter, and print the errors.

Each sequence gets seven lines each way, evenly spaced, and a zone of its central ninth.
"""

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate

from gtr_plus import TrackCounter, Tracks
from gtr_plus.io.formats import mot

SHARES = np.arange(1, 8) / 8


def count(rows: mot.BoxRows, info: mot.SequenceInfo) -> tuple[np.ndarray, float]:
    """Each line's crossings in each direction, and the seconds spent in the zone."""
    width, height = info.size
    lines = {f"x{share}": (share * width, 0, share * width, height) for share in SHARES}
    lines |= {f"y{share}": (0, share * height, width, share * height) for share in SHARES}
    counter = TrackCounter(
        lines,
        {"centre": np.multiply([(1, 1), (2, 1), (2, 2), (1, 2)], info.size) / 3},
        frame_size=info.size,
    )
    for frame in range(1, info.length + 1):
        own = rows.at(frame)
        unused = [own.classes] * 4
        counter.update(Tracks(own.ids, own.boxes, *unused), frame / info.fps)
    counter.finish()
    totals = counter.totals()
    crossings = [(line["in"], line["out"]) for line in totals["lines"].values()]
    return np.array(crossings), totals["zones"]["centre"]["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data root")
    parser.add_argument("results", type=Path, nargs="+", help="a folder for each tracker")
    args, table = parser.parse_args(), []
    for video in sorted(
        v for s in ("street-dev", "mot17-val") for v in args.data.glob(f"{s}/*/video.mp4")
    ):
        folder, info = video.parent, mot.read_sequence_info(video.parent)
        truth = mot.read_ground_truth(folder / "gt" / "gt.txt")
        crossings, seconds = count(truth[truth.targets], info)
        counts = [count(mot.read_tracks(run / f"{folder.name}.txt"), info) for run in args.results]
        table.append(
            [folder.name, crossings.sum(), *(np.abs(c - crossings).sum() for c, _ in counts)]
        )
        print(
            f"{folder.name}: {seconds:.1f} s in the zone, against", *(f"{s:.1f}" for _, s in counts)
        )
    table.append(["All", *np.sum([row[1:] for row in table], 0)])
    header = ["Sequence", "True crossings", *(f"Error of {run.name}" for run in args.results)]
    print(f"\n{tabulate(table, header, 'github')}")


if __name__ == "__main__":
    main()
