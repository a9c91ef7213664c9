"""`gtr-plus eval`."""

import argparse
import sys
from pathlib import Path
from typing import Any


def add_parser(commands: Any) -> None:
    summary = (
        "Score any tracker's MOTChallenge files, and write DIR/scores.json and DIR/report.html."
    )
    add = commands.add_parser(
        "eval", help="score and compare results", description=summary
    ).add_argument
    truth = "a sequence with gt/gt.txt, a folder of them, or a folder of NAME.txt files"
    add("--gt", type=Path, required=True, metavar="DIR", help=truth)
    runs = "for each run, a folder with a NAME.txt for each sequence"
    add("--results", type=Path, nargs="+", action="extend", required=True, metavar="DIR", help=runs)
    folder = "folder for the report (default: a new one, output/eval, then output/eval_2)"
    add("--output", type=Path, metavar="DIR", help=folder)
    add(
        "--top",
        type=int,
        default=8,
        metavar="N",
        help="switches, and false tracks, to show for each run (default: 8)",
    )


def run(args: argparse.Namespace) -> int:
    from gtr_plus.evaluation.api import REPORT, SCORES, evaluate
    from gtr_plus.evaluation.pairing import printable

    scores = evaluate(args.gt, args.results, args.output, args.top)
    print(_table(scores), flush=True)
    for note in scores["notes"]:
        print(f"note: {note}", file=sys.stderr)
    folder = Path(scores["output"])
    print(printable(f"Wrote {folder / REPORT} and {folder / SCORES}"), file=sys.stderr)
    return 0


def _table(scores: dict[str, Any]) -> str:
    from tabulate import SEPARATING_LINE, tabulate

    runs, names, left_out = scores["runs"], scores["sequences"], scores["left_out"]
    body = [[name, run, *runs[run]["sequences"][name].values()] for name in names for run in runs]
    total = f"{len(names)} of {len(names) + len(left_out)}" if left_out else "all"
    totals = [[total, run, *runs[run]["combined"].values()] for run in runs]
    headers = ["sequence", "run", *next(iter(runs.values()))["combined"]]
    classes = [
        [f"class {name}", run, *runs[run]["classes"][name].values()]
        for name in next(iter(runs.values()))["classes"]
        for run in runs
    ]
    table = [*body, SEPARATING_LINE, *classes, *[SEPARATING_LINE] * bool(classes), *totals]
    return tabulate(table, headers, floatfmt=".2f", disable_numparse=[0, 1])
