"""Dense, erratic motion, generated in pixels: diffusing particles and a colony's entrance."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from gtr_plus.training.data.clips import Clip, box_rows
from gtr_plus.training.data.scenes.cameras import FRAME_SIZE
from gtr_plus.training.data.scenes.world import directions
from gtr_plus.training.data.simulation.noise import Random, log_uniform, wander


def generate_particles(rng: Random, frame_count: int, fps: float) -> Clip:
    """Return ground truth of particles in Brownian motion, optionally with drift and inertia."""
    count = int(log_uniform(rng, 8, 45))
    spacing = np.sqrt(np.prod(FRAME_SIZE) / count) * rng.uniform(0.4, 0.9)
    column_count = max(round(np.sqrt(count * FRAME_SIZE[0] / FRAME_SIZE[1])), 1)
    cells = np.stack(np.divmod(np.arange(count), column_count)[::-1], 1)
    # Diffusion thins the lattice out, so a spring keeps the density constant.
    retention = 1 - log_uniform(rng, 0.003, 0.03)
    starts = spacing * (cells - cells.mean(0) + rng.uniform(-0.4, 0.4, cells.shape))
    step = spacing * rng.uniform(0.03, 0.22)
    steps = rng.standard_t(rng.choice([4, 100, 100]), (frame_count, count, 2))
    steps += rng.choice([0, 0, 1]) * wander(rng, log_uniform(rng, 1, 8), frame_count, count, 2)
    offsets = lfilter([1], [1, -retention], steps, axis=0)
    times = np.arange(frame_count)[:, None, None] - frame_count / 2
    offsets += rng.choice([0, 0, 0.2]) * rng.normal(size=2) * times
    centres = np.divide(FRAME_SIZE, 2) + starts + step * offsets
    side = min(step / log_uniform(rng, 0.1, 0.8), 0.8 * spacing)
    sides = side * np.exp(rng.normal(0, rng.choice([0, 0.1]), (count, 1)))
    boxes = np.dstack([centres - sides / 2, centres + sides / 2]).reshape(-1, 4)
    frames, ids = np.divmod(np.arange(frame_count * count), count)
    return _build_clip(frames, ids, boxes, frame_count, fps)


def generate_colony(rng: Random, frame_count: int, fps: float) -> Clip:
    """Return ground truth of animals that crawl near an entrance, and are soon replaced.

    Each one appears at the entrance or lands, and later goes in or takes off.
    """
    side = log_uniform(rng, 45, 150)
    population = log_uniform(rng, 4, 30)
    mean_lifetime = log_uniform(rng, 25, 400)  # frames
    entrance = np.multiply(FRAME_SIZE, rng.uniform(0.25, 0.75, 2))
    extent = side * np.sqrt(population) * rng.uniform(0.25, 0.9)
    axes = directions(rng.uniform(0, np.pi) + np.array([0, np.pi / 2])) * [
        [1],
        [rng.uniform(0.2, 1)],
    ]
    crawl_speed = side * log_uniform(rng, 0.01, 0.1)
    flight_speed = side * log_uniform(rng, 0.2, 1.3)
    flight_probability = rng.uniform(0.1, 0.8)
    elongation = rng.uniform(0.45, 1)
    label_noise = side * rng.uniform(0, 0.06)

    parts = []
    horizon = frame_count + 3 * mean_lifetime
    for identity in range(int(population * horizon / mean_lifetime) + 1):
        length = 4 + int(mean_lifetime * min(rng.gamma(0.7) / 0.7, 4))
        first = int(rng.uniform(frame_count - horizon, frame_count))
        if first + length <= 0:
            continue
        noise = wander(rng, log_uniform(rng, 2, 15), length, 4)
        heading = rng.uniform(0, 2 * np.pi) + 1.2 * noise[:, 0]
        speed = 2 * crawl_speed * expit(2 * noise[:, 1] + rng.normal(0, 1.5))
        for age in (np.arange(length), np.arange(length)[::-1]):
            if rng.random() < flight_probability:
                ramp = expit((rng.uniform(2, 16) - age) / rng.uniform(0.5, 4))
                speed = speed + flight_speed * rng.uniform(0.4, 1.4) * ramp
        path = (speed[:, None] * directions(heading)).cumsum(0)
        centres = entrance + extent * rng.normal(size=2) @ axes + path - np.median(path, axis=0)
        outline = np.abs(directions(heading + 0.3 * noise[:, 2]))
        sides = side * np.hypot(outline, elongation * outline[:, ::-1])
        sides *= np.exp(rng.normal(0, 0.12) + 0.06 * noise[:, 3:])
        boxes = np.hstack([centres - sides / 2, centres + sides / 2])
        boxes += (label_noise * rng.normal(size=boxes.shape)).clip(-0.12 * side, 0.12 * side)
        parts.append((first + np.arange(length), np.full(length, identity), boxes))
    if not parts:
        return generate_colony(rng, frame_count, fps)
    frames, ids, boxes = map(np.concatenate, zip(*parts, strict=True))
    clip = _build_clip(frames, ids, boxes, frame_count, fps)
    return replace(clip, truth=clip.truth[(frames >= 0) & (frames < frame_count)].sorted())


def _build_clip(
    frames: np.ndarray, ids: np.ndarray, boxes: np.ndarray, frame_count: int, fps: float
) -> Clip:
    ground_truth = box_rows(frames, ids, boxes)
    cameras = np.tile(np.eye(3), (frame_count, 1, 1))
    return Clip(ground_truth[:0], ground_truth, np.arange(frame_count) / fps, cameras, FRAME_SIZE)
