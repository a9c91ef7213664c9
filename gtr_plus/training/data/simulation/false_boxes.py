"""A detector's false boxes: on parts of objects, across neighbours, and on the background."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.special import expit, logit

from gtr_plus.io.formats.mot import NO_ID, BoxRows
from gtr_plus.training.data.clips import Clip, box_rows
from gtr_plus.training.data.simulation.noise import Random, by_object, log_uniform, rough_noise
from gtr_plus.training.data.simulation.occlusion import Visibility

LEAST_SCORE = 0.02
# Where a false box's edges lie from its object's, in box sizes: the means, then the spreads.
HEAD = (0.25, 0.05, -0.25, -0.45), (0.14, 0.06, 0.14, 0.13)
PART = (0.12, 0.15, -0.12, -0.15), (0.2, 0.2, 0.2, 0.2)
DOUBLE = (0.0, 0.02, 0.0, -0.05), (0.18, 0.08, 0.18, 0.14)


def boxes_on_objects(rows: BoxRows, visible: Visibility, random: Random) -> BoxRows:
    """They come and go with `rows`, the detections of all the true boxes, most in a crowd."""
    sides = np.tile(rows.boxes[:, 2:] - rows.boxes[:, :2], 2)

    def scatter() -> np.ndarray:
        lasting = 0.7 * by_object(rows, random, 4) + 0.65 * rough_noise(rows, random, 40, 4)
        return lasting + 0.2 * rough_noise(rows, random, 1, 4)

    kinds: list[tuple[np.ndarray, float | np.ndarray]] = [
        (rows.boxes + sides * (means + spreads * scatter()), 0.0)
        for means, spreads in (HEAD, PART, DOUBLE)
    ]
    beside = scatter() * (0.15, 0.08, 0.15, 0.12) + scatter()[:, :1] * (0.55, 0, 0.55, 0)
    kinds.append((rows.boxes + sides * beside, -0.5))
    other = rows.boxes[visible.neighbours]
    both = np.hstack([np.minimum(rows.boxes, other)[:, :2], np.maximum(rows.boxes, other)[:, 2:]])
    across = both + random.random() * ((rows.boxes + other) / 2 - both) + 0.05 * sides * scatter()
    kinds.append((across, np.where(visible.overlaps > 0.05, 0, -20)))

    level, in_crowds = random.uniform(-7.5, -3.3), random.uniform(1, 5) * visible.overlaps
    parts = []
    for boxes, rarity in kinds:
        spell = 0.8 * rough_noise(rows, random, 30, 1) + 0.6 * rough_noise(rows, random, 2.5, 1)
        logits = level + rarity + random.normal(0, 0.6) + in_crowds + 1.7 * spell[:, 0]
        scores = expit(logits) * (0.25 + 0.7 * rows.scores) * (rows.scores > LEAST_SCORE)
        parts.append(replace(rows, boxes=boxes, scores=scores))
    return _usable(reduce(BoxRows.merge, parts))


def clutter(clip: Clip, random: Random) -> BoxRows:
    """Weak boxes that last, as on cones and signs, and stronger ones that flash up."""
    lasting = random.poisson(log_uniform(random, 0.4, 10))
    flashes = random.poisson(len(clip) * log_uniform(random, 0.005, 0.25))
    frames, ids, boxes, levels = [], [], [], []
    usual = random.uniform(-2.8, -1.3)
    for number, box in enumerate(_like_objects(clip, random, lasting + flashes)):
        length = log_uniform(random, 15, 900) if number < lasting else random.geometric(0.5)
        middle = int(random.integers(len(clip)))
        span = np.arange(max(middle - int(length) // 2, 0), len(clip))[: int(length)]
        path = clip.follow_camera(box, middle)[span]
        if random.random() < 0.2:  # a shadow, or an object of another kind
            step = (box[2:] - box[:2]).min() * random.normal(0, log_uniform(random, 0.003, 0.05), 2)
            path = path + (span - middle)[:, None] * np.tile(step, 2)
        level = usual + random.normal(0, 0.6) if number < lasting else random.normal(usual, 1.0)
        frames.append(span)
        ids.append(np.full(len(span), number))
        boxes.append(path)
        levels.append(np.full(len(span), min(level, logit(0.33 if number < lasting else 0.8))))
    if not frames:
        return clip.truth[:0]
    rows = box_rows(*map(np.concatenate, (frames, ids, boxes)))
    flare = 0.7 * rough_noise(rows, random, 12, 1) + 0.7 * rough_noise(rows, random, 1, 1)
    scores = expit(np.concatenate(levels) + random.uniform(0.25, 0.9) * flare[:, 0])
    error = 0.7 * rough_noise(rows, random, 8, 4) + 0.7 * rough_noise(rows, random, 0.5, 4)
    sides = np.tile(rows.boxes[:, 2:] - rows.boxes[:, :2], 2)
    boxes_seen = rows.boxes + sides * error * log_uniform(random, 0.01, 0.08)
    return _usable(replace(rows, boxes=boxes_seen, scores=scores).sorted())


def _like_objects(clip: Clip, random: Random, count: int) -> np.ndarray:
    """(count, 4): boxes anywhere, of about the objects' sizes."""
    truth = clip.truth.boxes
    size = np.array(clip.size or truth[:, 2:].max(0, initial=100))
    centres, sides = size * random.random((count, 2)), np.full((count, 2), size.min() / 8)
    if len(truth):
        models = truth[random.integers(len(truth), size=count)]
        sides, on_ground = models[:, 2:] - models[:, :2], random.random(count) < 0.6
        centres[on_ground, 1] = (
            models[:, 1::2].mean(1) + sides[:, 1] * random.normal(0, 0.4, count)
        )[on_ground]
    spread = random.uniform(0.1, 0.5)
    sides = sides * np.exp(
        random.normal(-0.1, spread, (count, 1)) + random.normal(0, spread / 2, (count, 2))
    )
    return np.hstack([centres - sides / 2, centres + sides / 2])


def _usable(rows: BoxRows) -> BoxRows:
    rows = rows[(rows.scores > LEAST_SCORE) & (rows.boxes[:, 2:] > rows.boxes[:, :2] + 1).all(1)]
    return replace(rows, ids=np.full(len(rows), NO_ID))
