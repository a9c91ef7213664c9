"""Vehicles in lanes, seen from the roadside, from a drone or from one of them."""

import numpy as np
from scipy.special import expit

from gtr_plus.training.data.clips import Clip
from gtr_plus.training.data.scenes.cameras import aim_camera, film, hand_held, panning, travelling
from gtr_plus.training.data.scenes.world import Bodies, directions, on_ground, wrap_around
from gtr_plus.training.data.simulation.noise import Random, log_uniform, wander

LANE = 3.4  # metres
CAR, LORRY = (4.3, 1.8, 1.5), (9.5, 2.5, 3.2)


def traffic(random: Random, frames: int, fps: float) -> Clip:
    view = random.choice(["driving", "roadside", "drone"], p=[0.35, 0.25, 0.4])
    span = log_uniform(random, 40, 160) if view == "drone" else log_uniform(random, 18, 45)
    length = 160 if view == "driving" else span * random.uniform(1.6, 3)
    angle = np.pi / 2 if view == "driving" else random.uniform(0, np.pi)
    roads = [_road(random, frames, fps, length, angle, clear_middle=view == "driving")]
    if random.random() < 0.3:
        roads.append(_road(random, frames, fps, length, angle + np.pi / 2, clear_middle=False))
    bodies = Bodies(*(np.concatenate(parts, 1) for parts in zip(*roads, strict=True)))

    if view == "driving":
        camera = aim_camera(random, frames, 25, 0, random.uniform(1.3, 2.5))._replace(depth=60.0)
        camera = travelling(camera, random, fps, (0, float(random.choice([0, 4, 8, 13]))))
        return film(bodies, panning(hand_held(camera, random, fps), random, fps), fps, False)
    pitch = random.uniform(25, 90) if view == "drone" else random.uniform(8, 40)
    camera = aim_camera(random, frames, span, pitch)
    if view == "drone" and random.random() < 0.7:
        camera = travelling(camera, random, fps, tuple(random.normal(0, 3, 2)))
        camera = panning(camera, random, fps) if random.random() < 0.5 else camera
    return film(bodies, camera, fps, rounded=False)


def _road(
    random: Random, frames: int, fps: float, length: float, angle: float, clear_middle: bool
) -> Bodies:
    """Each lane stops and goes as one. The outer ones may be parked."""
    lanes, gap = int(random.integers(1, 4)), log_uniform(random, 12, 70)
    limit, parts = log_uniform(random, 4, 28), []
    for lane in range(-lanes, lanes + 1):
        if lane == 0 and clear_middle:
            continue
        parked = abs(lane) == lanes and random.random() < 0.35
        gaps = 6 + random.exponential(gap * (0.2 if parked else 1), 12)
        starts = gaps.cumsum()[: max((gaps.cumsum() < length).sum(), 1)] + length * random.random()
        flow = expit(2 * wander(random, 3 * fps, frames, 1) + random.uniform(-1, 5))
        if random.random() < 0.3:  # a red light
            flow = flow * expit(8 * wander(random, 3 * fps, frames, 1))
        own = 1 + 0.06 * wander(random, 2 * fps, frames, len(starts))
        along = starts + (limit * (not parked) * np.sign(lane + 0.5) * flow * own).cumsum(0) / fps
        across = LANE * lane + 0.25 * (not parked) * wander(random, 2 * fps, frames, len(starts))
        parts.append(np.dstack([along, across]))
    places, laps = wrap_around(np.concatenate(parts, 1), np.array([length, 1e3]))
    bend = random.choice([0, 1]) * random.normal(0, 0.5) / length
    places[..., 1] += bend * places[..., 0] ** 2
    headings = angle + np.arctan(2 * bend * places[..., 0])
    turned = places @ directions(angle + np.array([0, np.pi / 2]))
    count = laps.shape[1]
    sizes = np.where(random.random((count, 1)) < 0.08, LORRY, CAR) * random.normal(
        1, 0.07, (count, 3)
    )
    return Bodies(on_ground(turned), headings, np.tile(sizes, (frames, 1, 1)), laps)
