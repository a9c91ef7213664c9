#!/usr/bin/env python
"""List and draw the costliest switches, breaks and false tracks of any tracker's results."""

import argparse
import sys
from pathlib import Path

import cv2
from tabulate import tabulate

from gtr_plus import InputError
from gtr_plus.evaluation.mistakes import KINDS
from gtr_plus.evaluation.pairing import pair_files
from gtr_plus.evaluation.pictures import draw_findings
from gtr_plus.evaluation.scoring import Evaluation


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", type=Path, help="folder of sequences with gt/gt.txt")
    parser.add_argument("results", type=Path, help="folder with a SEQUENCE.txt for each")
    parser.add_argument("--top", type=int, default=20, help="how many to list (default: 20)")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="draw them into this folder")
    args = parser.parse_args()
    evaluation = Evaluation(pair_files(args.sequences, [args.results]))
    (run,) = evaluation.runs
    for note in evaluation.notes:
        print(f"note: {note}", file=sys.stderr)
    totals = [(kind, *total, KINDS[kind]) for kind, total in evaluation.mistake_totals(run).items()]
    print(tabulate(totals, ["kind", "count", "boxes", ""]), end="\n\n")

    worst = evaluation.findings(run)[: max(args.top, 0)]
    rows = [(rank, found.scene.name, *found.mistake) for rank, found in enumerate(worst, 1)]
    print(tabulate(rows, ["rank", "sequence", "kind", "boxes", "from", "to", "object", "tracks"]))
    if args.pictures:
        args.pictures.mkdir(parents=True, exist_ok=True)
        for scene in evaluation.scenes:
            for found, strip in draw_findings(scene, worst).items():
                name = f"{worst.index(found) + 1:03}-{scene.name}-{found.mistake.kind}.png"
                cv2.imencode(".png", strip)[1].tofile(args.pictures / name)


if __name__ == "__main__":
    try:
        main()
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
