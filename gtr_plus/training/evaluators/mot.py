"""Scores tracks on MOTChallenge sequences, or zips them for a benchmark's server."""

import json
import logging
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm
from tabulate import tabulate

from gtr_plus.evaluation.metrics import COMBINED, Counts, count_sequence, summarise
from gtr_plus.io.formats import mot
from gtr_plus.io.formats.writers import format_rows
from gtr_plus.tracking.results import TimedTracks, Tracks
from gtr_plus.training.data.records import SequenceRecord

COUNTS_FILE = "counts.json"
PEOPLE = "person", "pedestrian"
logger = logging.getLogger(__name__)


class Scored(NamedTuple):
    name: str
    objects_per_frame: float
    counts: Counts


def read_counts(folder: Path) -> list[Scored]:
    """What `MOTEvaluator` counted, so that sequences can be combined in other groups."""
    path = folder / COUNTS_FILE
    return [
        Scored(name, density, [{key: np.array(v) for key, v in own.items()} for own in counts])
        for name, density, counts in (json.loads(path.read_text()) if path.exists() else [])
    ]


def _people(tracks: Tracks) -> Tracks:
    """All of them, where the detector has no class of that name."""
    names = tracks.names if isinstance(tracks, TimedTracks) else {}
    people = [label for label, name in names.items() if name.casefold() in PEOPLE]
    return tracks.select(np.isin(tracks.classes, people)) if people else tracks


class MOTEvaluator(DatasetEvaluator):
    """Writes each sequence's result file and scores that file. A test split gives a zip instead."""

    def __init__(self, output_dir: Path, people_only: bool = False) -> None:
        """With `people_only`, tracks of a detector's other classes are left out."""
        self.output_dir, self.people_only = output_dir, people_only
        self.reset()

    def reset(self) -> None:
        self._scored: list[Scored] = []
        self._submission: dict[str, str] = {}  # the text of each file with no ground truth

    def process(self, inputs: list[SequenceRecord], outputs: list[list[Tracks]]) -> None:
        self.output_dir.mkdir(parents=True, exist_ok=True)
        for record, frames in zip(inputs, outputs, strict=True):
            name, length = record.name, record.length
            frames = list(map(_people, frames)) if self.people_only else frames
            text = "".join(format_rows(*frame) for frame in enumerate(frames, 1))
            (path := self.output_dir / f"{name}.txt").write_text(text)
            if record.truth_file is None:
                self._submission |= dict.fromkeys(record.submit_as or [path.name], text)
            else:
                span = record.warm_up + 1, length
                truth, results = record.truth().between(*span), mot.read_tracks(path).between(*span)
                density = truth.targets.sum() / (length - span[0] + 1)
                self._scored.append(Scored(name, density, count_sequence(truth, results)))

    def evaluate(self) -> dict[str, dict[str, float]] | None:
        comm.synchronize()  # it waits for as long as it takes, where `gather` gives up
        shards = comm.gather((self._scored, self._submission))
        if not comm.is_main_process():
            return None
        if files := {name: text for _, own in shards for name, text in own.items()}:
            with zipfile.ZipFile(
                self.output_dir / "submission.zip", "w", zipfile.ZIP_DEFLATED
            ) as out:
                for name, text in files.items():
                    out.writestr(name, text)
            logger.info(f"Sequences with no ground truth are in {out.filename}")
        if not (scored := [sequence for own, _ in shards for sequence in own]):
            return {}
        (self.output_dir / COUNTS_FILE).write_text(json.dumps(scored, default=lambda a: a.tolist()))
        figures = summarise({sequence.name: sequence.counts for sequence in scored})
        rows = [{"sequence": name, **row} for name, row in figures.items()]
        logger.info("\n" + tabulate(rows, "keys", "pipe", floatfmt=".2f"))
        return {"tracking": figures[COMBINED]}
