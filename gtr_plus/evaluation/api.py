"""Scoring results from Python."""

import json
import os
from collections.abc import Sequence
from itertools import chain, count
from os import PathLike
from pathlib import Path
from typing import Any

from tqdm import tqdm

from gtr_plus.errors import InputError
from gtr_plus.evaluation.pairing import pair_files
from gtr_plus.evaluation.report import render_report
from gtr_plus.evaluation.scoring import FORMAT, Evaluation
from gtr_plus.utils.atomic import partial_file
from gtr_plus.utils.checks import Range, check_value

DEFAULT_OUTPUT = "output/eval"
SCORES, REPORT = "scores.json", "report.html"
MAX_TOP = 100


def evaluate(
    gt: str | PathLike[str],
    results: str | PathLike[str] | Sequence[str | PathLike[str]],
    output: str | PathLike[str] | None = None,
    top: int = 8,
) -> dict[str, Any]:
    """Score any tracker's MOTChallenge files, and write a report, as `gtr-plus eval` does.

    Args:
        gt: a sequence with gt/gt.txt, a folder of them, or a folder of NAME.txt files.
        results: a folder with a NAME.txt for each sequence, or one such folder for each run.
        output: the folder for report.html and scores.json. By default, a new one in output/.
        top: how many switches, and false tracks, the report shows for each run.

    Returns:
        The content of scores.json, such as `["runs"][RUN]["combined"]["HOTA"]`. `["output"]` is
        the folder that was written.
    """
    top = check_value("top", top, int, Range(0, MAX_TOP))
    folder = _unused_folder() if output is None else Path(output)
    for name in (SCORES, REPORT):
        _check_replaceable(folder / name, FORMAT)
    runs = [results] if isinstance(results, str | PathLike) else results
    evaluation = Evaluation(pair_files(Path(gt), list(map(Path, runs))))
    folder.mkdir(parents=True, exist_ok=True)
    for scene in tqdm(evaluation.scenes, "scoring", unit="sequence", leave=False, disable=None):
        _ = scene.figures
    page, scores = render_report(evaluation, top), evaluation.as_json()
    for name, text in ((SCORES, json.dumps(scores, indent=2)), (REPORT, page)):
        with partial_file(folder / name) as draft:
            draft.write_text(f"{text.strip()}\n", encoding="utf-8")
    return scores | {"output": str(folder)}


def _unused_folder() -> Path:
    names = chain([DEFAULT_OUTPUT], (f"{DEFAULT_OUTPUT}_{n}" for n in count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))


def _check_replaceable(path: Path, mark: str) -> None:
    if path.exists():
        with path.open("rb") as file:
            if mark.encode() not in file.read(500):
                raise InputError(f"{path} is not from gtr-plus eval; choose another --output")
