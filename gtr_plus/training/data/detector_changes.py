"""Makes a clip's detector worse, or just another."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from gtr_plus.io.formats.mot import NO_ID, BoxRows
from gtr_plus.training.data.clips import Clip
from gtr_plus.training.data.simulation.false_boxes import clutter
from gtr_plus.training.data.simulation.noise import (
    Random,
    by_object,
    log_uniform,
    rough_noise,
    smooth_noise,
)

LONGEST_HIDING = 1.5  # seconds
SURE = 0.65  # a typical score of a detector whose weak boxes stand out
MAX_SHADOW_SCORE = 0.7
SCORELESS = 0.9  # a detector whose least score is above this gives no real ones


def hide(clip: Clip, random: Random) -> Clip:
    """Drop single detections, and hide objects for a while."""
    rows = clip.detections
    kept = random.random(len(rows)) > 0.2 * random.random() ** 2
    identities, times = np.unique(rows.ids[rows.ids >= 0]), clip.times[rows.frames]
    for identity in random.choice(identities, int(len(identities) * random.uniform(0, 1.5))):
        start = random.uniform(0, clip.times[-1])
        end = start + LONGEST_HIDING * random.random() ** 1.5
        kept &= (rows.ids != identity) | (times < start) | (times > end)
    return replace(clip, detections=rows[kept])


def weaken(clip: Clip, random: Random) -> Clip:
    """Give objects bad spells of low scores, loose boxes and misses, as on unseen footage."""
    rows = clip.detections
    drift = partial(smooth_noise, rows, random)
    spell = drift(8, 1)[:, 0] + 0.3 * drift(1, 1)[:, 0] + random.uniform(-1.5, 0)
    weakness = spell.clip(0, 1.5) * (rows.ids >= 0)
    sizes = np.tile(rows.boxes[:, 2:] - rows.boxes[:, :2], 2)
    error = (drift(3, 4) + 0.5 * drift(0.5, 4)) * (1, 0.5, 1, 0.5) * random.uniform(0.02, 0.1)
    boxes = rows.boxes + sizes * (weakness[:, None] * error).clip(-0.4, 0.4)
    rows = replace(rows, boxes=boxes, scores=rows.scores * np.exp(-1.6 * weakness))
    return replace(clip, detections=rows[weakness < random.uniform(0.7, 1.8, len(rows))])


def jitter(clip: Clip, random: Random) -> Clip:
    rows = clip.detections
    sizes = np.tile(rows.boxes[:, 2:] - rows.boxes[:, :2], 2)
    noise = random.standard_t(4, sizes.shape) * random.uniform(0, 0.04) * (1, 0.6, 1, 0.6)
    return replace(clip, detections=replace(rows, boxes=rows.boxes + sizes * noise.clip(-0.4, 0.4)))


def add_clutter(clip: Clip, random: Random) -> Clip:
    false, least = clutter(clip, random), clip.detections.scores.min(initial=1)
    return replace(clip, detections=clip.detections.merge(false[false.scores >= least]))


def make_decoys(clip: Clip, random: Random) -> Clip:
    """Take some objects' labels away, and weaken their boxes: false boxes that move."""
    rows, identities = clip.detections, np.unique(clip.truth.ids)
    if not _has_informative_scores(rows):
        return clip
    chosen = identities[random.random(len(identities)) < random.uniform(0.05, 0.25)]
    # A weak score is normal for a small object, so only larger ones become decoys.
    areas = (clip.truth.boxes[:, 2:] - clip.truth.boxes[:, :2]).prod(1)
    chosen = np.intersect1d(chosen, clip.truth.ids[areas >= np.quantile(areas, 0.3)])
    decoy, least = np.isin(rows.ids, chosen), rows.scores.min(initial=1)
    flare = 0.8 * smooth_noise(rows, random, 10, 1) + 0.4 * smooth_noise(rows, random, 1, 1)
    logits = random.uniform(-2.8, -1.2) + 0.6 * by_object(rows, random, 1) + flare
    weak = expit(logits[:, 0]) * rows.scores.clip(0.4)
    rows = replace(
        rows, scores=np.where(decoy, weak, rows.scores), ids=np.where(decoy, -1, rows.ids)
    )
    truth = clip.truth[~np.isin(clip.truth.ids, chosen)]
    return replace(clip, detections=rows[rows.scores >= min(least, 0.4)], truth=truth)


def add_shadows(clip: Clip, rng: Random) -> Clip:
    """Add weak false boxes that move with objects, as shadows and reflections in windows do."""
    detections, identities = clip.detections, np.unique(clip.truth.ids)
    if not _has_informative_scores(detections):
        return clip
    sources = identities[rng.random(len(identities)) < rng.uniform(0.1, 0.7)]
    rows = clip.truth[np.isin(clip.truth.ids, sources)]
    sides = rows.boxes[:, 2:] - rows.boxes[:, :2]
    direction = rng.uniform(0, 2 * np.pi)
    offset = log_uniform(rng, 0.6, 3) * np.array([np.cos(direction), 0.6 * np.sin(direction)])
    shape = 0.12 * by_object(rows, rng, 4) + rng.uniform(0.02, 0.08) * rough_noise(rows, rng, 4, 4)
    centres = rows.boxes[:, :2] + sides * (0.5 + offset + shape[:, :2])
    sides = sides * np.exp(rng.normal(0, 0.2, 2) + shape[:, 2:])
    flare = 0.8 * rough_noise(rows, rng, 25, 1) + 0.5 * rough_noise(rows, rng, 2, 1)
    logits = rng.uniform(-2.6, -1.0) + 0.5 * by_object(rows, rng, 1) + flare
    shadows = replace(
        rows,
        ids=np.full(len(rows), NO_ID),
        boxes=np.hstack([centres - sides / 2, centres + sides / 2]),
        scores=MAX_SHADOW_SCORE * expit(logits[:, 0] + 0.4),
    )
    return replace(
        clip, detections=detections.merge(shadows[shadows.scores >= detections.scores.min()])
    )


def _has_informative_scores(detections: BoxRows) -> bool:
    """Whether a weak score would tell a false box from the detections of objects."""
    true_scores = detections.scores[detections.ids >= 0]
    if not len(true_scores):
        return False
    return bool(np.quantile(true_scores, 0.6) >= SURE and detections.scores.min() <= SCORELESS)


def thin_detections(clip: Clip, rng: Random) -> Clip:
    """Keep the detections of every k-th frame alone, as from key frames or a slow detector."""
    period = max(min(int(rng.integers(2, 11)), round(len(clip) / max(clip.times[-1], 1) / 2)), 2)
    detections = clip.detections[clip.detections.frames % period == 0]
    return replace(clip, detections=detections)


def rescore(clip: Clip, random: Random) -> Clip:
    """Another detector's scale of confidence, and another user's threshold."""
    rows, draw = clip.detections, random.random()
    if draw < 0.35:
        rows = rows[rows.scores > random.uniform(0.3 if draw < 0.12 else 0.05, 0.6)]
    scores = rows.scores ** np.exp(random.uniform(-0.7, 0.7))
    if draw < 0.12:
        scores = np.full(len(rows), random.uniform(0.5, 1.8)).clip(max=1)
    elif random.random() < 0.25:
        scores = scores * log_uniform(random, 0.35, 1)
    return replace(clip, detections=replace(rows, scores=scores))
