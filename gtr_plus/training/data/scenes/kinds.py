"""The kinds of procedural scene, as a data set."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.training.data.clips import Clip, keep_in_view
from gtr_plus.training.data.records import Record
from gtr_plus.training.data.scenes.animals import animals
from gtr_plus.training.data.scenes.items import balls, belts, stations
from gtr_plus.training.data.scenes.people import dancers, generate_room, players, walkers
from gtr_plus.training.data.scenes.swarms import generate_colony, generate_particles
from gtr_plus.training.data.scenes.traffic import traffic
from gtr_plus.training.data.simulation.detector import FLAWLESS
from gtr_plus.training.data.simulation.noise import Random, rough_noise
from gtr_plus.training.data.simulation.occlusion import add_occluders, measure_visibility

RATES = {
    30: 0.34,
    25: 0.22,
    20: 0.12,
    15: 0.08,
    10: 0.12,
    7: 0.04,
    5: 0.04,
    3: 0.02,
    2: 0.01,
    1: 0.01,
}
LEAST_STEPS = 10  # a second, of the simulation
LONGEST_SECONDS = 60
LEAST_SIDES = 4, 14  # pixels, of a box's shorter side and of its longer


class Kind(NamedTuple):
    make: Callable[[Random, int, float], Clip]  # from a number of frames, and their rate
    share: int  # of the clips
    occluders: float = 0.3  # the chance of poles and walls
    labels_hidden: float = 0.6  # the chance that a hidden object keeps its label
    any_rate: bool = True  # false where motion is by the frame, so that none may be skipped
    point_probability: float = 0.0  # that the tracker gets points, on top of the config's
    exact_probability: float = FLAWLESS  # that the simulated detector makes no errors
    low_rate_probability: float = 0.0  # of 1 to 3 frames a second, on top of RATES


KINDS = {
    "walkers": Kind(walkers, 24, occluders=0.5, labels_hidden=0.8, low_rate_probability=0.03),
    "room": Kind(generate_room, 8, occluders=0.2, labels_hidden=0.8),
    "dancers": Kind(dancers, 14, occluders=0.0, labels_hidden=0.7),
    "players": Kind(players, 9, occluders=0.0),
    "traffic": Kind(traffic, 16, labels_hidden=0.4, low_rate_probability=0.2),
    "animals": Kind(animals, 9, occluders=0.2),
    "colony": Kind(generate_colony, 8, occluders=0.0, labels_hidden=0.8, any_rate=False),
    "particles": Kind(
        generate_particles, 4, 0.0, 1.0, False, point_probability=0.6, exact_probability=0.6
    ),
    "belts": Kind(belts, 3, occluders=0.1, any_rate=False, exact_probability=0.25),
    "balls": Kind(balls, 6, occluders=0.1, any_rate=False, exact_probability=0.25),
    "stations": Kind(stations, 5, occluders=0.0, any_rate=False, exact_probability=0.2),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class SceneRecord(Record):
    """One of KINDS. It gives a new scene each time, and its `length` is its share of the clips."""

    def image_files(self) -> list[Path]:
        raise self._only_for_training()

    def times(self) -> list[float]:
        raise self._only_for_training()

    def training_truth(self) -> BoxRows:
        raise self._only_for_training()

    def _only_for_training(self) -> InputError:
        return InputError("procedural scenes serve only to train a model without RoI features")


def list_scenes(names: str | None) -> list[SceneRecord]:
    """`names` joins some of KINDS with +. By default, all."""
    chosen = names.split("+") if names else list(KINDS)
    if unknown := set(chosen) - set(KINDS):
        raise InputError(
            f"no procedural scene is called {min(unknown)}; there are {', '.join(KINDS)}"
        )
    return [SceneRecord(name=name, length=KINDS[name].share) for name in chosen]


def generate_scene(name: str, frames: int, random: Random) -> Clip:
    """Ground truth alone, of at most so many frames, labelled by rules that differ as sets' do."""
    kind, fps = KINDS[name], float(random.choice(list(RATES), p=list(RATES.values())))
    if random.random() < kind.low_rate_probability:
        fps = float(random.choice([1, 1, 2, 3]))
    frames = max(min(frames, int(LONGEST_SECONDS * fps)), 2)
    stride = int(np.ceil(LEAST_STEPS / fps)) if kind.any_rate else 1
    clip = kind.make(random, frames * stride, fps * stride)
    clip = keep_in_view(clip, random).take(np.arange(frames) * stride)
    sides = clip.truth.boxes[:, 2:] - clip.truth.boxes[:, :2]
    clip = replace(clip, truth=clip.truth[(np.sort(sides) > LEAST_SIDES).min(1)])
    if kind.any_rate:
        clip = replace(clip, truth=_roughen(clip.truth, random))
    if random.random() < kind.occluders:
        clip = add_occluders(clip, random)
    if random.random() < kind.labels_hidden:
        return clip
    truth = clip.truth
    seen = measure_visibility(truth.frames, truth.boxes).shares * truth.visibility
    return replace(clip, truth=truth[seen > 0.1])


def _roughen(truth: BoxRows, random: Random) -> BoxRows:
    """Real outlines are less regular than a cuboid's."""
    shorter = (truth.boxes[:, 2:] - truth.boxes[:, :2]).min(1, keepdims=True)
    noise = random.uniform(0, 0.035) * rough_noise(truth, random, 8, 4)
    return replace(truth, boxes=truth.boxes + shorter * noise)
