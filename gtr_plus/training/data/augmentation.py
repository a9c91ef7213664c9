"""Turns a few sequences into clips from many detectors, cameras, frame rates and crowds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.training.data import detector_changes, label_changes, scene_changes
from gtr_plus.training.data.clips import Clip, load_clip, warp_clip
from gtr_plus.training.data.embeddings import StoredEmbeddings, drop_embeddings, load_embeddings
from gtr_plus.training.data.footage import load_footage
from gtr_plus.training.data.records import Record, SequenceRecord
from gtr_plus.training.data.scenes.kinds import KINDS, Kind, SceneRecord, generate_scene
from gtr_plus.training.data.simulation.detector import FLAWLESS, simulate_detector
from gtr_plus.training.data.simulation.embeddings import Embedder
from gtr_plus.training.data.simulation.figures import FigurePainter
from gtr_plus.training.data.simulation.noise import Random
from gtr_plus.training.data.simulation.occlusion import add_occluders


@dataclass(frozen=True)
class AugmentationSettings:
    """The length of a clip, and the chance of each change to it."""

    frames: int = 170
    # Of strides of 1, 2, 3, ...
    stride_chances: tuple[float, ...] = (0.62, 0.18, 0.09, 0.04, 0, 0.04, 0, 0, 0, 0.03)
    reverse: float = 0.4
    overlay: float = 0.25  # a second stretch of the sequence joins the first
    simulate: float = 0.1  # a made-up detector replaces the real one; always, if there is none
    crowd: float = 0.3  # of those clips: several stretches make a dense crowd
    footage: float = 0.3  # where a sequence has frames, the tracker sees them
    figures: float = 0.12  # otherwise, it sees figures drawn on the true boxes
    embeddings: float = 0.22  # simulated ones
    stored_embeddings: float = 0.4  # of the clips with footage, where the sequence has any
    missing_embeddings: float = 0.35  # of the clips with either: most boxes have none
    points: float = 0.04
    clutter: float = 0.35  # lasting false boxes join a real detector's
    exchange: float = 0.4  # with embeddings or figures: objects go unseen, and trade places
    decoys: float = 0.3  # some objects become weak false boxes, as reflections and mannequins are
    shadows: float = 0.2  # weak false boxes that move with the objects
    nested: float = 0.04  # objects carry other objects
    turnover: float = 0.1  # objects appear and vanish in mid-image
    unlabel_hidden: float = 0.25  # in real sequences, hidden objects lose their labels
    sparse: float = 0.03  # only every k-th frame has detections
    hide: float = 0.3
    weaken: float = 0.3
    jitter: float = 0.2
    rescore: float = 0.2
    shake: float = 0.1
    transpose: float = 0.05  # so that vertical motion is known too
    no_camera: float = 0.35
    no_size: float = 0.1


class ClipMapper:
    """Maps a sequence's record to a random, augmented clip of it."""

    def __init__(self, settings: AugmentationSettings) -> None:
        self.settings = settings
        self.sequences: dict[Record, Clip] = {}
        self.embeddings: dict[Path, list[StoredEmbeddings]] = {}

    def __call__(self, record: Record, random: Random) -> Clip:
        if isinstance(record, SceneRecord):
            return augment_scene(record.name, self.settings, random)
        if not isinstance(record, SequenceRecord):
            raise InputError("a model without RoI features trains on sequences with seqinfo.ini")
        if record not in self.sequences:
            footage = load_footage(record) if self.settings.footage else None
            self.sequences[record] = replace(identify(load_clip(record)), picture=footage)
        if record.folder not in self.embeddings:
            self.embeddings[record.folder] = list(load_embeddings(record.folder).values())
        embeddings = [
            stored._replace(frames=stored.frames - record.first_frame + 1)
            for stored in self.embeddings[record.folder]
        ]
        return augment(self.sequences[record], self.settings, random, embeddings)


def identify(clip: Clip) -> Clip:
    """Give each detection the id of the true box that it overlaps most, so both can be hidden."""
    ids = []
    for frame in range(len(clip)):
        truth, boxes = clip.truth.at(frame), clip.detections.at(frame).boxes
        overlaps = np.hstack([pairwise_iou(boxes, truth.boxes), np.full((len(boxes), 1), 0.3)])
        ids.append(np.append(truth.ids, -1)[overlaps.argmax(1)])
    return replace(clip, detections=replace(clip.detections, ids=np.concatenate(ids)))


def augment(
    sequence: Clip,
    settings: AugmentationSettings,
    random: Random,
    embeddings: Sequence[StoredEmbeddings] = (),
) -> Clip:
    """Return a random clip of `sequence`. `embeddings` holds real networks' vectors for it."""

    def happens(chance: float) -> bool:
        return random.random() < chance

    chances = np.array(settings.stride_chances)
    stride = 1 + int(random.choice(len(chances), p=chances / chances.sum()))

    filmed = sequence.picture is not None and happens(settings.footage)
    drawn = not filmed and happens(settings.figures)
    # Clips with pictures are longer, to hold the long absences that appearance bridges.
    span = min(settings.frames * stride * (2 if filmed or drawn else 1), len(sequence))

    def stretch() -> Clip:
        frames = np.arange(0, span, stride) + random.integers(len(sequence) - span + 1)
        frames = frames[::-1] if happens(settings.reverse) else frames
        clip = sequence.take(frames)
        if filmed and embeddings and happens(settings.stored_embeddings):
            stored = embeddings[int(random.integers(len(embeddings)))]
            return replace(clip, embed=partial(_find_stored_vectors, stored, frames))
        if filmed:
            return clip
        return scene_changes.mirror(clip) if happens(0.5) else replace(clip, picture=None)

    clip = stretch()
    if simulated := happens(settings.simulate) or not len(sequence.detections):
        # Without detections, most clips should show the sequence as it is.
        if not filmed and happens(settings.crowd * (1 if len(sequence.detections) else 0.2)):
            clip = scene_changes.compose_crowd(
                [clip, *(stretch() for _ in range(random.integers(1, 4)))], random
            )
        if not filmed and happens(0.2):
            clip = add_occluders(clip, random)
    elif not filmed and happens(settings.overlay):
        clip = scene_changes.overlay(clip, stretch(), random)
    return _vary(clip, settings, random, simulated, drawn)


def _find_stored_vectors(
    stored: StoredEmbeddings, frames: np.ndarray, index: int, boxes: np.ndarray
) -> np.ndarray:
    return stored.find_vectors(frames[index] + 1, boxes)


def augment_scene(kind: str, settings: AugmentationSettings, random: Random) -> Clip:
    """A new procedural scene, as a simulated detector sees it."""
    # People return to a room after seconds, so its clips are longer.
    length = settings.frames * random.uniform(0.4, 1.6) * (2 if kind == "room" else 1)
    clip = generate_scene(kind, round(length), random)
    # Scenes have no footage, so they take more of the drawn pictures.
    drawn = random.random() < settings.figures * {"stations": 5, "room": 2.5}.get(kind, 1.5)
    if kind == "room":
        settings = replace(settings, embeddings=2 * settings.embeddings)
    return _vary(clip, settings, random, simulated=True, drawn=drawn, kind=KINDS[kind])


def _vary(
    clip: Clip,
    settings: AugmentationSettings,
    random: Random,
    simulated: bool,
    drawn: bool,
    kind: Kind | None = None,
) -> Clip:
    """Change the detector, the camera, and what the tracker is given."""

    def happens(chance: float) -> bool:
        return random.random() < chance

    filmed = clip.picture is not None
    if not filmed:
        clip = scene_changes.crop_crowd(clip, random)
    if simulated:
        exact_probability = kind.exact_probability if kind else FLAWLESS
        clip = replace(clip, detections=simulate_detector(clip, random, exact_probability))
    clip = replace(clip, times=clip.times * np.exp(random.uniform(-0.3, 0.3)))
    real = not simulated
    for chance, change in (
        (settings.unlabel_hidden * (kind is None), label_changes.unlabel_hidden_objects),
        (settings.turnover * (not filmed), label_changes.add_turnover),
        (settings.nested * (not filmed), label_changes.add_nested_objects),
        (settings.hide * (1 if real else 0.4), detector_changes.hide),
        (settings.weaken * real, detector_changes.weaken),
        (settings.jitter * real, detector_changes.jitter),
        (settings.clutter * real, detector_changes.add_clutter),
        (settings.decoys * (0.3 if real else 1) * (not filmed), detector_changes.make_decoys),
        (settings.shadows * (0.5 if real else 1) * (not filmed), detector_changes.add_shadows),
        (settings.sparse, detector_changes.thin_detections),
        (settings.rescore * (1 if real else 0.4), detector_changes.rescore),
        (settings.shake * (not filmed), scene_changes.shake),
    ):
        if happens(chance):
            clip = change(clip, random)
    if happens(settings.transpose) and clip.size and not filmed:
        clip = replace(warp_clip(clip, np.eye(3)[[1, 0, 2]]), size=clip.size[::-1])
    embedded = clip.embed is None and happens(settings.embeddings)
    if not filmed and happens(settings.exchange * (1 if embedded else 0.4 * drawn)):
        clip = label_changes.add_returns(clip, random)
    if not filmed and happens(settings.exchange * (1 if embedded else 0.4 * drawn)):
        clip = scene_changes.exchange(clip, random)
    if drawn:
        clip = replace(clip, picture=FigurePainter(clip, random))
    if embedded:
        clip = replace(clip, embed=Embedder(clip, random))
    if clip.embed and happens(settings.missing_embeddings):
        clip = replace(clip, embed=drop_embeddings(clip.embed, random))
    if clip.embed and filmed and happens(0.3):  # callers with embeddings may give no frames
        clip = replace(clip, picture=None)
    clip = replace(
        clip, as_points=happens(settings.points + (kind.point_probability if kind else 0))
    )
    # With pictures, the tracker estimates the camera's motion.
    if happens(settings.no_camera * (0.3 if clip.picture else 2 if simulated else 1)):
        clip = replace(clip, cameras=None)
    no_size = happens(0.5 if clip.as_points else settings.no_size) and not clip.picture
    return replace(clip, size=None) if no_size else clip
