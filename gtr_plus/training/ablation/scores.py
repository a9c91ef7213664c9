"""Reads what finished runs scored."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.evaluation.metrics import COMBINED, DENSITY_GROUPS, Counts, density_group, summarise
from gtr_plus.training.ablation.plan import Run, Variant
from gtr_plus.training.evaluators import inference_folder
from gtr_plus.training.evaluators.mot import read_counts

HEADLINES = "HOTA", "mAP50"  # of MOTChallenge sets, and of TAO
Figures = dict[str, float]


class Line(NamedTuple):
    """A line of a table. `figures` has, for each seed, those of each set."""

    name: str
    figures: list[dict[str, Figures]]

    @property
    def sets(self) -> list[str]:
        return list(self.figures[0])

    def values(self, *names: str) -> np.ndarray:
        """(seeds, sets), of the first of these figures that each set has, or else NaN."""
        return np.array(
            [
                [next((own[name] for name in names if name in own), np.nan) for own in by.values()]
                for by in self.figures
            ]
        )

    @property
    def scores(self) -> np.ndarray:
        return self.values(*HEADLINES)


def read_line(variant: Variant) -> Line:
    return Line(variant.row.name, [_read_run(run) for run in variant.tests])


def _read_run(run: Run) -> dict[str, Figures]:
    sets = {}
    for name, tasks in json.loads(run.product.read_text()).items():
        figures = {key: value for task in tasks.values() for key, value in task.items()}
        if any(key in figures for key in HEADLINES):  # a set of stills gives box AP alone
            sets[name] = figures
    if not sets:
        raise InputError(
            f"{run.product} has no tracking score; DATASETS.TEST needs labelled videos"
        )
    return sets


def density_lines(runs: Sequence[Run]) -> list[Line]:
    """The sequences of all sets, scored together in groups of like density."""
    figures: dict[str, list[dict[str, Figures]]] = defaultdict(list)
    for run in runs:
        groups: dict[str, dict[str, Counts]] = defaultdict(dict)
        for name in _read_run(run):
            for sequence in read_counts(inference_folder(run.folder, name)):
                group = groups[density_group(sequence.objects_per_frame)]
                group[f"{name}/{sequence.name}"] = sequence.counts
        for label, sequences in groups.items():
            own = summarise(sequences)[COMBINED] | {"Sequences": len(sequences)}
            figures[label].append({"all": own})
    return [Line(label, figures[label]) for label in DENSITY_GROUPS if label in figures]
