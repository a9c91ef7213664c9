"""Turns labelled sequences into a set to train on and a set that is held out."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gtr_plus.detectors import Detector, FileDetector, load_detector
from gtr_plus.errors import InputError
from gtr_plus.inference.loading import ModelOptions
from gtr_plus.io.formats import mot
from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.io.sequences import LabelledSequence, find_labelled
from gtr_plus.io.sources.opening import Source
from gtr_plus.training.data.records import SequenceRecord
from gtr_plus.training.finetune.classes import count_finds, useful_classes
from gtr_plus.training.finetune.footage import (
    cache_sequence,
    cached_detection_file,
    cached_detections,
    open_footage,
)

HELD_OUT_SHARE = 0.25  # the end of each sequence, so that one sequence is enough
MIN_FRAMES = 20
MIN_RECALL = 0.1


class Sets(NamedTuple):
    training: list[SequenceRecord]
    held_out: list[SequenceRecord]
    classes: list[str]  # of the detector, where one ran
    recall: float  # the share of the labelled boxes that have a detection
    objects_per_frame: float


@dataclass
class _Part:
    """A sequence, from its first labelled frame to its last."""

    sequence: LabelledSequence
    source: Source
    truth: BoxRows

    def __post_init__(self) -> None:
        name, targets = self.sequence.name, self.truth[self.truth.targets]
        if len(frames := np.unique(targets.frames)) < MIN_FRAMES:
            raise InputError(f"{name} has {len(frames)} labelled frames; {MIN_FRAMES} are needed")
        if (gap := np.median(np.diff(frames))) > 1:
            raise InputError(
                f"{name} is labelled every {gap:g} frames; give every frame its boxes, "
                "or keep the labelled frames alone and number them from 1"
            )
        self.first, self.last = int(frames[0]), int(frames[-1])
        self.length = self.last - self.first + 1
        whole = self.sequence.may_be_misaligned  # which only the whole video can show
        self.frames_to_read = self.sequence.length if whole else int(self.truth.frames[-1])


def prepare_own_sets(data: Path, options: ModelOptions) -> Sets:
    """Every file is checked before a detector runs."""
    parts = [_Part(s, open_footage(s), s.read_truth()) for s in find_labelled(data)]
    detectors, network = _choose_detectors(parts, options)
    cached = [
        cache_sequence(part.source, detector, part.frames_to_read)
        for part, detector in zip(parts, detectors, strict=True)
    ]
    for part, cache in zip(parts, cached, strict=True):
        part.sequence.check_alignment(part.truth, cached_detections(cache))
    finds = [count_finds(p.truth, cached_detections(c)) for p, c in zip(parts, cached, strict=True)]
    labels: list[int] = []
    if network and options.classes:
        labels = list(network.names)
    elif network:
        labels = useful_classes(f for f, d in zip(finds, detectors, strict=True) if d is network)
    boxes = sum(int(part.truth.targets.sum()) for part in parts)
    recall = sum(finds, Counter[int]()).total() / boxes
    if recall < MIN_RECALL:
        raise InputError(
            f"the detections cover {recall:.0%} of the labelled boxes, too few to learn from; "
            "give a --detector that knows these objects, or each sequence's det/det.txt"
        )
    names = [network.names[label] for label in labels] if network else []
    sets = Sets([], [], names, recall, boxes / sum(part.length for part in parts))
    for part, detector, cache in zip(parts, detectors, cached, strict=True):
        path = cached_detection_file(cache, labels if detector is network else None)
        held = round(HELD_OUT_SHARE * part.length)
        whole = SequenceRecord(
            name=part.sequence.name,
            length=part.length,
            folder=cache,
            first_frame=part.first,
            detection_file=path,
            truth_file=part.sequence.truth_file,
            size=part.source.size,
        )
        sets.training.append(replace(whole, length=part.length - held))
        # Tracked from the start, since a fresh tracker would hide the errors that build up.
        sets.held_out.append(replace(whole, warm_up=part.length - held))
    return sets


def _choose_detectors(
    parts: list[_Part], options: ModelOptions
) -> tuple[list[Detector], Detector | None]:
    """Each part's, and the network among them. A det/det.txt serves unless one is asked for."""
    choices = options.detector, options.classes, options.image_size, options.device
    if (wants_network := any(option is not None for option in choices)) and options.detections:
        raise InputError("with --detections, give no detector, classes, size or device")
    files: list[Detector | None] = []
    for part in parts:
        has_file = mot.detection_file(part.sequence.folder, "det").is_file()
        if options.detections or (has_file and not wants_network):
            files.append(FileDetector.open(part.source, options.detections or "det"))
        elif part.source.read_pictures is None:
            raise InputError(f"{part.sequence.name} has no frames to run a detector on")
        else:
            files.append(None)
    if None not in files:
        return list(filter(None, files)), None
    named = options.detector
    network = named if isinstance(named, Detector) else load_detector(named, *choices[1:])
    network.identity += f" {options.image_size}"
    return [own or network for own in files], network
