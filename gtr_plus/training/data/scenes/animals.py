"""Herds, flocks and insects. Lengths are in bodies, which then count as metres."""

import numpy as np
from scipy.special import expit

from gtr_plus.training.data.clips import Clip
from gtr_plus.training.data.scenes.cameras import aim_camera, film, hand_held, panning, travelling
from gtr_plus.training.data.scenes.world import Bodies, directions, on_ground, steer, wrap_around
from gtr_plus.training.data.simulation.noise import Random, log_uniform, wander


def animals(random: Random, frames: int, fps: float) -> Clip:
    """From a few flies that rest and dart, to a swarm that turns as one and beats its wings."""
    span, count = log_uniform(random, 8, 50), int(2 + 45 * random.random() ** 1.5)
    field = span * np.array([1.2, 0.8]) * random.uniform(0.8, 1.3)
    speed, patience = log_uniform(random, 0.3, 14), log_uniform(random, 0.15, 2) * fps
    unity = log_uniform(random, 0.1, 3)  # how far each one's heading strays from the swarm's
    headings = random.uniform(0, 7) + wander(random, 3 * patience, frames, 1)
    headings = headings + unity * (
        random.normal(size=count) + 0.6 * wander(random, patience, frames, count)
    )
    effort = wander(random, patience, frames, count) + 0.5 * random.normal(size=count)
    speeds = expit(4 * effort) if random.random() < 0.4 else np.exp(0.25 * effort)
    wanted = speed * speeds[..., None] * directions(headings)
    starts = field * random.uniform(-0.5, 0.5, (count, 2))
    penned = random.random() < 0.4
    if penned:
        starts *= random.uniform(0.3, 0.9)
    pull, space = (
        penned * speed / span * random.uniform(2, 5),
        float(random.choice([0.1, 0.7, 1.0])),
    )
    paths = steer(starts, wanted, 0 * wanted, pull, space, max(0.2 * patience, 1.5) / fps, fps)
    places, laps = wrap_around(paths, field * (3 if penned else 1))

    beat = np.sin(
        np.arange(frames)[:, None] / fps * log_uniform(random, 8, 50) * random.normal(1, 0.1, count)
        + 7 * random.random(count)
    )
    flutter = random.choice([0, 0, log_uniform(random, 0.1, 0.5)]) * beat[..., None] * (0.1, 1, 1)
    change = log_uniform(random, 0.01, 0.12) * wander(random, 0.3 * fps, frames, count, 3)
    build = random.normal(0, log_uniform(random, 0.03, 0.3), (count, 1))
    shape = 1, log_uniform(random, 0.3, 1), log_uniform(random, 0.25, 0.9)
    lift = (
        random.choice([0, 0, 0.08])
        * span
        * (2 + random.normal(size=count) + 0.3 * wander(random, 4 * patience, frames, count))
    )
    bodies = Bodies(
        on_ground(places, lift), headings, shape * np.exp(flutter + change + build), laps
    )

    pitch = 90 if random.random() < 0.5 else random.uniform(8, 60)
    camera, motion = aim_camera(random, frames, span, pitch, float(lift.mean())), random.random()
    if motion < 0.2:
        camera = travelling(camera, random, fps, tuple(random.normal(0, 0.03 * span, 2)))
    if motion < 0.4:
        camera = panning(hand_held(camera, random, fps), random, fps)
    return film(bodies, camera, fps)
