"""Scores several runs on the same sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.evaluation.classes import split_by_class
from gtr_plus.evaluation.metrics import (
    COMBINED,
    DENSITY_GROUPS,
    Counts,
    count_frames,
    density_group,
    detection_figures,
    scored_frames,
    summarise,
)
from gtr_plus.evaluation.mistakes import KINDS, Mistake, find_mistakes, match_boxes
from gtr_plus.evaluation.pairing import Pair, Pairing, listed, printable
from gtr_plus.io.formats import mot
from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.io.sequences import LabelledSequence
from gtr_plus.tracking.inputs import seem_normalised

MAX_IDS = 10_000  # objects and tracks of one sequence; IDF1's memory grows with its square
NOTED_TAIL = 0.2  # share of one file's boxes that come after the other file's last frame
FORMAT = "gtr-plus eval 1"

Figures = dict[str, float]


class ScoredRun(NamedTuple):
    """One run on one sequence."""

    counts: Counts
    mistakes: list[Mistake]
    tracks: int  # without those that show only distractors
    objects: int

    @classmethod
    def of(cls, truth: BoxRows, results: BoxRows) -> Self:
        frames = scored_frames(truth, results)
        tracks = {track for frame in frames for track in frame.track_ids.tolist()}
        objects = len(np.unique(truth.ids[truth.targets]))
        mistakes = find_mistakes(match_boxes(frames), results)
        return cls(count_frames(frames), mistakes, len(tracks), objects)


def combine(runs: Sequence[ScoredRun]) -> Figures:
    """The figures of one run over several sequences."""
    counts = {str(index): run.counts for index, run in enumerate(runs)}
    tracks = {
        "FalseTracks": sum(mistake.kind == "false" for run in runs for mistake in run.mistakes),
        "IDs": sum(run.tracks for run in runs),
        "Objects": sum(run.objects for run in runs),
    }
    return summarise(counts)[COMBINED] | detection_figures(counts.values()) | tracks


@dataclass(frozen=True, eq=False)
class Scene:
    """A sequence's ground truth, with each run's results."""

    name: str
    sequence: LabelledSequence
    length: int
    truth: BoxRows
    results: dict[str, BoxRows]

    @cached_property
    def density(self) -> float:
        """Objects a frame."""
        return int(self.truth.targets.sum()) / (
            self.sequence.known_length or int(self.truth.frames[-1])
        )

    @cached_property
    def scored(self) -> dict[str, ScoredRun]:
        return {run: ScoredRun.of(self.truth, rows) for run, rows in self.results.items()}

    @cached_property
    def figures(self) -> dict[str, Figures]:
        return {run: combine([scored]) for run, scored in self.scored.items()}

    @property
    def mistakes(self) -> dict[str, list[Mistake]]:
        return {run: scored.mistakes for run, scored in self.scored.items()}


class Finding(NamedTuple):
    scene: Scene
    run: str
    mistake: Mistake


class Evaluation:
    """Reads every file at once, so that a bad one is met before anything is scored."""

    def __init__(self, pairing: Pairing) -> None:
        self.runs, self.left_out = pairing.runs, pairing.left_out
        self._oddities: dict[str, list[str]] = {}  # the sequences of which each remark is true
        self._classes: dict[str, dict[str, list[ScoredRun]]] = {}  # by class, then by run
        self.scenes = [self._read(pair) for pair in pairing.pairs]
        remarks = [f"{remark}: {listed(names)}." for remark, names in self._oddities.items()]
        self.notes = pairing.notes + remarks

    def combined(self, scenes: Sequence[Scene]) -> dict[str, Figures]:
        return {run: combine([scene.scored[run] for scene in scenes]) for run in self.runs}

    def by_density(self) -> dict[str, list[Scene]]:
        groups: dict[str, list[Scene]] = {group: [] for group in DENSITY_GROUPS}
        for scene in self.scenes:
            groups[density_group(scene.density)].append(scene)
        return {group: scenes for group, scenes in groups.items() if scenes}

    def by_class(self) -> dict[str, dict[str, Figures]]:
        """Each run's figures on each class, over the sequences where all runs have classes."""
        return {
            name: {run: combine(scored) for run, scored in runs.items()}
            for name, runs in sorted(self._classes.items())
        }

    def findings(self, run: str) -> list[Finding]:
        """The costliest first."""
        found = (Finding(scene, run, m) for scene in self.scenes for m in scene.mistakes[run])
        return sorted(found, key=lambda finding: -finding.mistake.cost)

    def mistake_totals(self, run: str) -> dict[str, tuple[int, int]]:
        """The number and the cost of each kind."""
        mistakes = [mistake for scene in self.scenes for mistake in scene.mistakes[run]]
        costs = {kind: [m.cost for m in mistakes if m.kind == kind] for kind in KINDS}
        return {kind: (len(own), sum(own)) for kind, own in costs.items()}

    def as_json(self) -> dict[str, Any]:
        combined = self.combined(self.scenes)
        densities = {group: self.combined(scenes) for group, scenes in self.by_density().items()}
        classes = self.by_class()
        return {
            "format": FORMAT,
            "notes": self.notes,
            "left_out": self.left_out,
            "sequences": {
                scene.name: {"frames": scene.length, "objects_per_frame": scene.density}
                for scene in self.scenes
            },
            "runs": {
                run: {
                    "path": str(path),
                    "combined": combined[run],
                    "sequences": {scene.name: scene.figures[run] for scene in self.scenes},
                    "densities": {group: figures[run] for group, figures in densities.items()},
                    "classes": {name: figures[run] for name, figures in classes.items()},
                    "mistakes": {
                        kind: {"count": count, "boxes": boxes}
                        for kind, (count, boxes) in self.mistake_totals(run).items()
                    },
                }
                for run, path in self.runs.items()
            },
        }

    def _read(self, pair: Pair) -> Scene:
        truth = pair.sequence.read_truth()
        results = {run: self._read_run(pair, run, truth) for run in self.runs}
        self._score_classes(pair, truth)
        last = max(int(rows.frames.max(initial=0)) for rows in (truth, *results.values()))
        return Scene(pair.name, pair.sequence, pair.sequence.known_length or last, truth, results)

    def _score_classes(self, pair: Pair, truth: BoxRows) -> None:
        """Of several labelled classes, or of one that has a name."""
        several = len(np.unique(truth.classes[truth.targets])) > 1
        names = mot.read_truth_names(pair.sequence.truth_file)
        if not (several or names):
            return
        splits = {}
        for run in self.runs:
            if given := mot.read_track_classes(pair.files[run], pair.sequence.known_length):
                splits[run] = split_by_class(truth, names, *given, pair.files[run])
            if (given or several) and not splits.get(run):
                cause = "names or numbers its classes otherwise" if given else "has no classes"
                remark = f"{run} {cause}, so they are not scored apart"
                self._oddities.setdefault(remark, []).append(pair.name)
        for run in self.runs if all(map(splits.get, self.runs)) else ():
            for name, rows in splits[run].items():
                runs = self._classes.setdefault(printable(name), {})
                runs.setdefault(run, []).append(ScoredRun.of(*rows))

    def _read_run(self, pair: Pair, run: str, truth: BoxRows) -> BoxRows:
        given = mot.read_tracks(pair.files[run], pair.sequence.known_length)
        rows = given[given.ids != mot.NO_ID]
        _check_ids(pair.files[run], given, rows, truth)
        pair.sequence.check_alignment(truth, rows)
        remarks = {
            "has no boxes, so all objects count as missed": not len(rows),
            "has boxes that seem normalised to 0..1, so none matches": _normalised(rows, truth),
            "has boxes in pixels, but the labels seem normalised to 0..1": _normalised(truth, rows),
            "has boxes with id -1, which were left out": len(rows) < len(given),
            "stops long before the labels do, and the rest counts as missed": _tail(truth, rows),
            "goes on long after the labels stop, and the rest counts as false": _tail(rows, truth),
        }
        for remark in filter(remarks.get, remarks):
            self._oddities.setdefault(f"{run} {remark}", []).append(pair.name)
        return rows


def _normalised(rows: BoxRows, other: BoxRows) -> bool:
    reach = float(other.boxes.max(initial=0))
    return seem_normalised(rows.boxes, (reach, reach))


def _tail(rows: BoxRows, other: BoxRows) -> bool:
    return bool(len(rows) and len(other) and (rows.frames > other.frames[-1]).mean() > NOTED_TAIL)


def _check_ids(path: Path, given: BoxRows, tracked: BoxRows, truth: BoxRows) -> None:
    if len(given) and not len(tracked):
        raise InputError(f"{path} holds detections, not tracks: every id is -1")
    tracks, objects = len(np.unique(tracked.ids)), len(np.unique(truth.ids[truth.targets]))
    if tracks + objects > MAX_IDS:
        raise InputError(
            f"{path} has {tracks} tracks for {objects} objects, and the limit is {MAX_IDS} "
            "together; split the sequence"
        )
