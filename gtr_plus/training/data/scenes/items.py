"""Things, drawn straight into the frame: on belts, in flight, and put down and taken away."""

import numpy as np
from scipy.special import expit

from gtr_plus.training.data.clips import Clip, box_rows
from gtr_plus.training.data.scenes.cameras import FRAME_SIZE
from gtr_plus.training.data.scenes.world import directions
from gtr_plus.training.data.simulation.noise import Random, log_uniform, wander

MIDDLE = np.divide(FRAME_SIZE, 2)


def belts(random: Random, frames: int, fps: float) -> Clip:
    """Items that look alike, often evenly spaced, which move under half their spacing a frame."""
    sides = log_uniform(random, 45, 220) * np.exp(random.normal(0, 0.3, 2))
    angle = random.choice([0, 0, np.pi / 2, random.uniform(0, np.pi)])
    along, across = directions(angle + np.array([0, np.pi / 2]))
    extent = np.abs(along) @ sides
    spacing, lanes = extent * (1 + log_uniform(random, 0.1, 3)), int(random.choice([1, 1, 1, 2, 3]))
    step = spacing * log_uniform(random, 0.02, 0.42) * random.choice([-1, 1])
    running = (
        expit(6 * wander(random, 15, frames) + 3) if random.random() < 0.25 else np.ones(frames)
    )
    way, reach = step * running.cumsum(), np.abs(along) @ MIDDLE + extent
    first = -reach - max(way[-1], 0)
    places = np.arange(first, reach - min(way[-1], 0), spacing)
    if random.random() < 0.4:  # the belt starts empty
        places = places[np.sign(step) * places < -reach + spacing]
    unevenness = random.choice([0, 0, 0.1, 0.3]) * (spacing - extent)
    places = places + random.normal(0, unevenness, (lanes, len(places)))
    offsets = (
        (np.arange(lanes) - random.uniform(-0.5, lanes - 0.5)) * 1.4 * (np.abs(across) @ sides)
    )
    starts = (MIDDLE + places[..., None] * along + offsets[:, None, None] * across).reshape(-1, 2)
    starts = starts[random.random(len(starts)) >= random.choice([0, 0, 0.3])]
    own = sides * np.exp(random.normal(0, random.choice([0, 0, 0.1]), starts.shape))
    centres = starts + way[:, None, None] * along
    return _clip(centres, own, np.zeros(centres.shape[:2], int), fps)


def balls(random: Random, frames: int, fps: float) -> Clip:
    """They fly straight or fall, and bounce or leave, at up to four of their sizes a frame."""
    count, side = int(log_uniform(random, 1, 14)), log_uniform(random, 14, 80)
    speed = min(side * log_uniform(random, 0.2, 3), 90)
    gravity = random.choice([0, 1, 1]) * speed**2 / log_uniform(random, 400, 2500)
    walls, bounce = random.random() < 0.5, random.uniform(0.7, 1)

    def thrown() -> tuple[np.ndarray, np.ndarray]:
        heading = directions(np.array(random.uniform(0, 2 * np.pi)))
        place = MIDDLE * (1 - heading * random.random() + random.uniform(-0.5, 0.5, 2))
        return place.clip(side, 2 * MIDDLE - side), speed * random.uniform(0.6, 1.3) * heading

    place, velocity = map(np.array, zip(*(thrown() for _ in range(count)), strict=True))
    centres, laps = np.empty((frames, count, 2)), np.zeros((frames, count), int)
    for frame in range(frames):
        velocity[:, 1] += gravity
        place += velocity
        beyond = place - place.clip(side, 2 * MIDDLE - side)
        beyond[:, 0] *= walls
        beyond[:, 1] *= walls | (gravity > 0) & (beyond[:, 1] > 0)
        place -= 2 * beyond
        velocity[beyond != 0] *= -bounce
        for ball in np.flatnonzero((np.abs(place - MIDDLE) > 1.2 * MIDDLE).any(1)):
            place[ball], velocity[ball] = thrown()
            laps[frame:, ball] += 1
        centres[frame] = place
    return _clip(centres, side * np.exp(random.normal(0, 0.1, (count, 1))), laps, fps)


def stations(random: Random, frames: int, fps: float) -> Clip:
    """Objects that appear in mid-image, stay or drift, and vanish for good. A room may be empty."""
    count = int(log_uniform(random, 1, 16))
    sides = log_uniform(random, 50, 250) * np.exp(random.normal(0, 0.35, 2))
    stay, pause = fps * log_uniform(random, 0.4, 6), fps * log_uniform(random, 0.4, 3)
    spans = (stay, pause) * random.uniform(0.4, 1.6, (count, frames // 2 + 2, 2)) + 2
    ends = spans.reshape(count, -1).cumsum(1) - random.uniform(0, stay + pause, (count, 1))
    turns = np.array([own.searchsorted(np.arange(frames)) for own in ends]).T
    laps, spots = turns // 2, MIDDLE * random.uniform(0.2, 1.8, (count, 2))
    scatter = random.normal(0, random.choice([0.01, 0.05, 0.3, 2]), (laps.max() + 1, count, 2))
    drift = random.choice([0, 0, 1]) * wander(random, 2 * fps, frames, count, 2)
    centres = spots + sides * (scatter[laps, np.arange(count)] + drift)
    clip = _clip(centres, sides * np.exp(random.normal(0, 0.15, (count, 2))), laps, fps)
    present = (turns % 2 == 0) & (random.random() > 0.15)
    return Clip(clip.detections, clip.truth[present.ravel()], clip.times, clip.cameras, clip.size)


def _clip(centres: np.ndarray, sides: np.ndarray, laps: np.ndarray, fps: float) -> Clip:
    """From (F, N, 2), (N, 2) and (F, N), before a still camera."""
    frames, count = laps.shape
    boxes = np.dstack([centres - sides / 2, centres + sides / 2]).reshape(-1, 4)
    ids = (laps * count + np.arange(count)).ravel()
    truth, still = box_rows(np.arange(frames).repeat(count), ids, boxes), np.eye(3)
    return Clip(
        truth[:0], truth, np.arange(frames) / fps, np.tile(still, (frames, 1, 1)), FRAME_SIZE
    )
