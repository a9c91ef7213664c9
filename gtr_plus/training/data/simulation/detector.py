"""A detector of random quality, made from ground truth alone.

The ranges span what `benchmarks/detector_errors.py` measures of real detectors.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.tracking.spatial_index import survive_suppression
from gtr_plus.training.data.clips import Clip
from gtr_plus.training.data.simulation.false_boxes import boxes_on_objects, clutter
from gtr_plus.training.data.simulation.noise import Random, by_object, log_uniform, rough_noise
from gtr_plus.training.data.simulation.occlusion import Visibility, measure_visibility

# Shares of the detectors.
FLAWLESS, WEAK, SATURATED, SCORELESS, CLIPPING = 0.06, 0.3, 0.14, 0.12, 0.6
RESOLUTION_LIMITED = 0.7  # of the weak detectors: they are weak on small objects alone
SUPPRESSION_IOUS = 0.5, 0.7, 0.7, 0.7, 0.8, 0.9


def simulate_detector(clip: Clip, random: Random, exact_probability: float = FLAWLESS) -> BoxRows:
    """Draw a detector, and return its detections of `clip.truth`.

    A true box's detection keeps its id, and false boxes have -1. With `exact_probability`, the
    detections are nearly the ground truth itself.
    """
    truth = clip.truth
    visible = measure_visibility(truth.frames, truth.boxes)
    seen = np.minimum(visible.shares, (visible.shares + truth.visibility) / 2)
    seen = np.minimum(seen, 2 * truth.visibility)
    if random.random() < exact_probability:
        return _flawless(truth[seen >= random.uniform(-0.3, 0.3)], random)

    kind = random.random()
    saturated = SCORELESS <= kind < SCORELESS + SATURATED  # as older, two-stage detectors are
    # A detector that was trained on hidden objects finds most of them.
    logits = _logits(clip, seen, random, finds_hidden=not saturated and random.random() < 0.5)
    rows = replace(truth, boxes=_boxes(truth, visible, logits, random), scores=expit(logits))
    false = boxes_on_objects(rows, visible, random).merge(clutter(clip, random))
    rows = rows[_not_missed(truth, seen, random)].merge(false)

    least = random.choice([0.02, 0.05, 0.1, 0.1, random.uniform(0.1, 0.45)])
    rows = rows[rows.scores > (random.uniform(0.25, 0.5) if kind < SCORELESS else least)]
    if clip.size and random.random() < CLIPPING:
        rows = replace(rows, boxes=rows.boxes.clip(0, np.tile(clip.size, 2)))
    rows = rows[(rows.boxes[:, 2:] > rows.boxes[:, :2] + 1).all(1)]
    rows = _suppress(
        rows,
        random.uniform(0.3, 0.6) if saturated else float(random.choice(SUPPRESSION_IOUS)),
    )
    if kind < SCORELESS:
        return replace(rows, scores=np.ones(len(rows)))
    if saturated:
        odds = (rows.scores / (1.001 - rows.scores)) ** random.uniform(2, 3.5) * 4
        return replace(rows, scores=odds / (1 + odds))[odds > 0.05]
    return replace(rows, scores=rows.scores * random.uniform(0.9, 1))


def _flawless(truth: BoxRows, random: Random) -> BoxRows:
    """Labels, or a simulation, given as detections."""
    sides = np.tile(truth.boxes[:, 2:] - truth.boxes[:, :2], 2)
    boxes = truth.boxes + sides * random.normal(0, random.choice([0, 0.003, 0.01]), sides.shape)
    scores = random.uniform(0.6, 1.3) + random.normal(0, random.choice([0, 0.02]), len(truth))
    return replace(truth, boxes=boxes, scores=scores.clip(0.05, 1))


def _logits(clip: Clip, seen: np.ndarray, random: Random, finds_hidden: bool) -> np.ndarray:
    """Of the scores. They fall as an object is hidden, cut off or small, and have long memories."""
    truth, weak = clip.truth, random.random() < WEAK
    sides = truth.boxes[:, 2:] - truth.boxes[:, :2]
    size = np.log(sides.prod(1)) / 2
    smallness = (np.median(size) - size).clip(min=-0.4) if len(size) else size
    inside = np.ones(len(truth))
    if clip.size:
        cut = truth.boxes.clip(0, np.tile(clip.size, 2))
        inside = ((cut[:, 2:] - cut[:, :2]) / sides).prod(1)
    hidden = 1 - seen * inside ** random.uniform(0, 0.8)

    clear, spread = (random.uniform(0, 1.4), 1.0) if weak else (random.uniform(1.3, 3.4), 0.45)
    size_penalty = spread * random.uniform(0, 2) * smallness
    if weak and len(size) and random.random() < RESOLUTION_LIMITED:
        resolved_size = np.quantile(size, random.uniform(0.4, 1)) + random.uniform(0, 0.3)
        size_penalty = (random.uniform(1.5, 4) * (resolved_size - size)).clip(0, 6)
        clear, spread = random.uniform(1.2, 2.4), random.uniform(0.45, 0.8)
    lasting = 0.7 * by_object(truth, random, 1) + 0.7 * rough_noise(truth, random, 40, 1)
    passing = 0.8 * rough_noise(truth, random, 4, 1) + 0.5 * rough_noise(truth, random, 0.3, 1)
    blindness = random.uniform(1, 2.8) if finds_hidden else log_uniform(random, 2.5, 9)
    logits = clear - blindness * hidden ** random.uniform(1, 2.5)
    logits -= size_penalty + 2 * (truth.scores == 0)
    logits += spread * random.uniform(0.4, 1.3) * lasting[:, 0]
    logits += random.uniform(0.2, 0.7) * (1 + 1.5 * hidden) * passing[:, 0]
    return logits - 12 * (truth.visibility < 0.08)


def _boxes(truth: BoxRows, visible: Visibility, logits: np.ndarray, random: Random) -> np.ndarray:
    """Unsure boxes are looser, and drawn towards a neighbour."""
    sides = np.tile(truth.boxes[:, 2:] - truth.boxes[:, :2], 2)
    # Some detectors guess the hidden part, and others box only what they see.
    boxes = truth.boxes + random.random() ** 4 * (visible.boxes - truth.boxes)
    pull = random.uniform(0, 0.35) * rough_noise(truth, random, 4, 4).clip(0, 2)
    boxes += pull * visible.overlaps[:, None] * (truth.boxes[visible.neighbours] - truth.boxes)

    shares = np.sqrt(random.dirichlet([1.4, 2, 1.5]))
    memories = 0.3, random.uniform(2, 6), 50
    noise = np.tensordot(shares, [rough_noise(truth, random, n, 6) for n in memories], 1)
    together = random.uniform(0, 0.5)  # opposite edges often err the same way
    error = np.sqrt(1 - together) * noise[:, :4] + np.sqrt(together) * np.tile(noise[:, 4:], 2)
    error *= np.exp(random.uniform(0, 0.45) * rough_noise(truth, random, 3, 1))
    doubt = expit(np.quantile(np.append(logits, 2), 0.7) - 2.7 - logits)[:, None]
    # In pixels, a sure box's long side is nearly as well placed as its short one.
    error *= (sides.min(1, keepdims=True) / sides) ** (random.uniform(0.4, 1) * (1 - doubt / 2))
    looseness = log_uniform(random, 0.015, 0.085) + random.uniform(0.03, 0.22) * doubt
    return boxes + 0.45 * sides * np.tanh(error * looseness / 0.45)


def _not_missed(truth: BoxRows, seen: np.ndarray, random: Random) -> np.ndarray:
    """Misses that the score gives no warning of."""
    spell = rough_noise(truth, random, log_uniform(random, 0.3, 6), 1)[:, 0]
    return spell + 2 * (random.random() * (1 - seen)) ** 2 < random.uniform(1.5, 3.5)


def _suppress(rows: BoxRows, limit: float) -> BoxRows:
    rows = rows[np.lexsort((-rows.scores, rows.frames))]
    frames = np.split(rows.boxes, np.flatnonzero(np.diff(rows.frames)) + 1)
    kept = [survive_suppression(boxes, np.zeros(len(boxes)), limit, limit) for boxes in frames]
    return rows[np.concatenate(kept)]
