"""Walkers, dancers and players."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from gtr_plus.training.data.clips import Clip
from gtr_plus.training.data.scenes.cameras import aim_camera, film, hand_held, panning, travelling
from gtr_plus.training.data.scenes.world import (
    Bodies,
    directions,
    on_ground,
    steer,
    velocities,
    wrap_around,
)
from gtr_plus.training.data.simulation.noise import Random, log_uniform, wander


def walkers(random: Random, frames: int, fps: float) -> Clip:
    """Groups that walk, stand and avoid each other, seen from eye level or from above."""
    at_eye_level = random.random() < 0.4
    span = log_uniform(random, 7, 20) if at_eye_level else log_uniform(random, 10, 35)
    field = span * np.array([1.6, random.uniform(0.9, 1.6)])
    count = int(min(log_uniform(random, 8, 140), 0.6 * field.prod()))
    group = (random.random(count) > random.uniform(0.1, 0.5)).cumsum()
    street = random.uniform(0, np.pi) + np.pi * random.integers(2, size=count + 1)
    angles = street + random.normal(0, random.choice([0.1, 0.3, 2]), count + 1)
    turning = log_uniform(random, 0.05, 0.9) * wander(random, 1.5 * fps, frames, count + 1)
    rest = wander(random, 2.5 * fps, frames, count + 1) + random.normal(size=count + 1)
    speeds = random.normal(1.3, 0.25, count + 1) * expit(5 * (rest + random.uniform(0.3, 2.5)))
    wanted = (speeds[..., None] * directions(angles + turning))[:, group]
    wanted = np.ascontiguousarray(
        wanted + log_uniform(random, 0.08, 0.35) * wander(random, 0.35 * fps, frames, count, 2)
    )
    starts = (field * random.uniform(-0.5, 0.5, (count + 1, 2)))[group]
    starts += random.normal(0, 0.5, (count, 2))
    paths = steer(starts, wanted, wanted, 0.0, 0.75, 0.5, fps)
    bodies = _figures(
        paths, (angles + turning)[:, group], random, fps, liveliness=random.uniform(0.02, 0.07)
    )
    places, laps = wrap_around(paths, field)
    bodies = bodies._replace(places=on_ground(places, bodies.places[..., 2]), laps=laps)

    pitch = random.uniform(-1, 4) if at_eye_level else log_uniform(random, 7, 45)
    camera, motion = aim_camera(random, frames, span, pitch, 1.4), random.random()
    if at_eye_level and motion < 0.55:  # carried, or on a vehicle
        camera = travelling(camera, random, fps, (0, float(random.choice([1.2, 1.2, 4]))))
        camera = panning(hand_held(camera, random, fps), random, fps)
    elif motion > 0.85:
        camera = panning(hand_held(camera, random, fps), random, fps)
    return film(bodies, camera, fps)


def generate_room(rng: Random, frame_count: int, fps: float) -> Clip:
    """Return a few people who walk between waypoints near a fixed camera, leave and return."""
    count = int(log_uniform(rng, 1, 14))
    span = log_uniform(rng, 4, 22)
    area = span * rng.uniform(0.8, 1.7) * np.array([1, rng.uniform(0.5, 1)])
    times = np.arange(frame_count) / fps
    goals = np.empty((frame_count, count, 2))
    for person in range(count):
        waypoints = (area * rng.uniform(-0.5, 0.5, (40, 2))).repeat(2, axis=0)
        durations = np.linalg.norm(np.diff(waypoints, axis=0), axis=1) / rng.uniform(0.7, 1.6)
        durations[::2] = 1e-3 + rng.exponential(3, 40) * (rng.random(40) < 0.35)
        arrivals = np.append(0, durations.cumsum()) - rng.uniform(0, 8)
        for axis in range(2):
            goals[:, person, axis] = np.interp(times, arrivals, waypoints[:, axis])
    goals = gaussian_filter1d(goals, rng.uniform(0.2, 0.7) * fps, axis=0, mode="nearest")
    motion = velocities(goals, fps)
    paths = steer(goals[0].copy(), motion, goals, 0.7, 0.75, 0.4, fps)
    facing = np.arctan2(motion[..., 1], motion[..., 0] + 0.02)
    bodies = _figures(paths, facing, rng, fps, liveliness=rng.uniform(0.02, 0.08))
    return film(bodies, aim_camera(rng, frame_count, span, log_uniform(rng, 4, 35), 1.0), fps)


def dancers(random: Random, frames: int, fps: float) -> Clip:
    """A troupe that changes its formation, and moves its limbs more or less in step."""
    count = int(log_uniform(random, 4, 18))
    stage = np.sqrt(count) * random.uniform(1.2, 2) * np.array([1.3, 0.9])
    beat = (np.arange(frames) / fps / random.uniform(2, 7) + random.random()).astype(int)
    formations = stage * random.uniform(-0.5, 0.5, (beat[-1] + 1, count, 2))
    for index in range(1, len(formations)):
        stays = random.random(count) < random.random()
        formations[index, stays] = formations[index - 1, stays]
    goals = gaussian_filter1d(formations[beat], random.uniform(0.3, 0.8) * fps, axis=0)
    in_step = random.uniform(0.2, 0.95)
    wanted = random.uniform(0.15, 0.8) * _shared(random, 0.25 * fps, in_step, frames, count, 2)
    paths = steer(goals[0].copy(), wanted, goals, 1.2, 1.1, 0.3, fps)
    facing = np.pi / 2 + _shared(random, 0.6 * fps, in_step, frames, count)
    bodies = _figures(paths, facing, random, fps, random.uniform(0.1, 0.33), in_step)
    span = max(stage[0] * random.uniform(1.05, 1.7), 5)
    camera = aim_camera(random, frames, span, log_uniform(random, 2, 20), 1.0)
    if random.random() < 0.5:
        camera = panning(hand_held(camera, random, fps), random, fps, paths[..., 0].mean(1))
    return film(bodies, camera, fps)


def players(random: Random, frames: int, fps: float) -> Clip:
    """Opponents that mark each other and follow the play, as the camera does."""
    count, span = 2 * int(random.integers(4, 12)), log_uniform(random, 14, 45)
    play = wander(random, 2.5 * fps, frames, 1, 2) * (5, 1.5)
    posts = span * random.normal(0, (0.22, 0.15), (count // 2, 2))
    posts = posts + random.uniform(1, 3) * wander(random, 1.3 * fps, frames, count // 2, 2)
    goals = play + posts.repeat(2, 1) + random.normal(0, log_uniform(random, 0.6, 3), (count, 2))
    wanted = random.uniform(0.6, 2) * wander(random, 0.45 * fps, frames, count, 2)
    paths = steer(goals[0].copy(), wanted, goals, 0.8, 0.7, 0.35, fps)
    motion = velocities(paths, fps)
    facing = np.arctan2(*gaussian_filter1d(motion, 0.2 * fps, axis=0).transpose(2, 0, 1)[::-1])
    bodies = _figures(paths, facing, random, fps, random.uniform(0.1, 0.25), stride_swing=2.5)
    if random.random() < 0.4:
        bodies = _add_ball(bodies, random, fps)
    camera = aim_camera(random, frames, span, random.uniform(10, 30), 1.0)
    return film(bodies, panning(camera, random, fps, play[:, 0, 0]), fps)


def _add_ball(players: Bodies, rng: Random, fps: float) -> Bodies:
    """Append a ball that the players hold and throw to each other."""
    frame_count, count = players.headings.shape
    passes = (np.arange(frame_count) / fps / rng.uniform(1, 2.5)) + rng.random()
    holders = rng.integers(count, size=int(passes[-1]) + 2)
    thrower, catcher = (
        players.places[np.arange(frame_count), holders[passes.astype(int) + offset]]
        for offset in (0, 1)
    )
    progress = (1.5 * (passes % 1)).clip(max=1)[:, None]
    positions = thrower + progress * (catcher - thrower) + (0.3, -0.4, 1.0)
    positions[:, 2:] += rng.uniform(1, 8) * progress * (1 - progress)
    sizes = np.full((frame_count, 3), rng.uniform(0.25, 0.45))
    ball = positions, np.zeros(frame_count), sizes, np.zeros(frame_count, int)
    columns = zip(players, ball, strict=True)
    return Bodies(*(np.concatenate([others, own[:, None]], 1) for others, own in columns))


def _shared(random: Random, frames: float, share: float, *shape: int) -> np.ndarray:
    """`wander`, of which this share is the same along the second axis."""
    common = wander(random, frames, shape[0], 1, *shape[2:])
    return np.sqrt(share) * common + np.sqrt(1 - share) * wander(random, frames, *shape)


def _figures(
    paths: np.ndarray,
    headings: np.ndarray,
    random: Random,
    fps: float,
    liveliness: float,
    in_step: float = 0.0,
    stride_swing: float = 1.0,
) -> Bodies:
    """People whose strides lengthen their boxes. Lively ones also reach, crouch and jump."""
    frames, count = headings.shape
    speeds = np.linalg.norm(velocities(paths, fps), axis=2)
    phase = (random.normal(1.9, 0.15, count) + 0.2 * speeds).cumsum(0) / fps + random.random(count)
    stride = np.tanh(speeds / 1.5) * (
        0.35 + stride_swing * random.uniform(0.02, 0.18) * np.sin(2 * np.pi * phase)
    )
    quick, slow = (_shared(random, t * fps, in_step, frames, count, 6) for t in (0.09, 0.45))
    pose = liveliness * (0.6 * quick + 0.8 * slow)
    reach = np.expm1(pose[..., :2].clip(-0.15, 0.9))  # to the left, and to the right
    build = np.exp(random.normal(0, 0.06, (count, 1)) + random.normal(0, 0.05, (count, 3)))
    crouch = 1 - 1.5 * (liveliness * (slow[..., 2] - 0.8)).clip(0, 0.3)
    height = 1.72 * crouch * np.exp(0.17 * pose[..., 3])
    length = (0.42 + stride) * np.exp(pose[..., 4])
    sizes = build * np.dstack([length, 0.62 * (1 + liveliness) + 0.6 * reach.sum(2), height])
    aside = 0.3 * (reach[..., :1] - reach[..., 1:]) * directions(headings + np.pi / 2)
    lift = (quick[..., 5] - 1.6).clip(0) * liveliness / 2 + 0.015 * np.sin(
        2 * np.pi * phase
    ) * stride
    return Bodies(on_ground(paths + aside, lift), headings, sizes, np.zeros((frames, count), int))
