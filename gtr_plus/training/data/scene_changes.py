"""Changes to what a clip shows: the view, the crowd, and who is who."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.ndimage import gaussian_filter1d

from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.training.data.clips import Clip, keep_in_view, warp_clip
from gtr_plus.training.data.simulation.noise import Random, log_uniform

SUPPRESSION_IOU = 0.7
# A crowd is cropped to between so many objects a frame, since only its density teaches.
USUAL_OBJECTS = 14, 45


def mirror(clip: Clip) -> Clip:
    assert clip.size is not None
    return warp_clip(clip, np.array([[-1, 0, clip.size[0]], [0, 1, 0], [0, 0, 1]]))


def shake(clip: Clip, random: Random) -> Clip:
    height = np.median(clip.truth.boxes[:, 3] - clip.truth.boxes[:, 1]) if len(clip.truth) else 0
    path = gaussian_filter1d(random.normal(size=(len(clip), 2)), random.uniform(1, 8), axis=0)
    transforms = np.tile(np.eye(3), (len(clip), 1, 1))
    transforms[:, :2, 2] = path * height * random.uniform(0.05, 0.5)
    return warp_clip(clip, transforms)


def _is_steady(clip: Clip) -> bool:
    if clip.cameras is None or clip.size is None:
        return True
    return bool(np.abs(clip.cameras[:, :2, 2] - clip.cameras[0, :2, 2]).max() <= clip.size[0] / 4)


def overlay(clip: Clip, other: Clip, random: Random) -> Clip:
    """Put two stretches in one scene, where a box that stands behind another often goes unseen."""
    if not (_is_steady(clip) and _is_steady(other)):
        return clip  # one camera cannot follow both
    shift = 1 + max(clip.truth.ids.max(initial=0), clip.detections.ids.max(initial=0))
    ids = np.where(other.detections.ids < 0, -1, other.detections.ids + shift)
    layers = clip.detections, replace(other.detections, ids=ids)
    seen = []
    for own, rival in (layers, layers[::-1]):
        cover = np.concatenate([_cover(own.at(f), rival.at(f)) for f in range(len(clip))])
        scores = own.scores * (1 - cover**3 * random.uniform(0.2, 0.9))
        seen.append(replace(own, scores=scores)[cover < random.uniform(0.65, 1.05, len(own))])
    truth = clip.truth.merge(replace(other.truth, ids=other.truth.ids + shift))
    return replace(clip, detections=seen[0].merge(seen[1]), truth=truth)


def _cover(own: BoxRows, rival: BoxRows) -> np.ndarray:
    """How much of each box a confident rival in front hides; all of it, where NMS would strike."""
    if not len(own) or not len(rival):
        return np.zeros(len(own))
    front = rival.boxes[rival.scores > 0.5 * rival.scores.max()]
    overlap = pairwise_iou(own.boxes, front)
    own_area, area = ((b[:, 2:] - b[:, :2]).prod(1) for b in (own.boxes, front))
    cover = overlap * (own_area[:, None] + area) / (1 + overlap) / own_area[:, None]
    cover[overlap > SUPPRESSION_IOU] = 1
    return (cover * (front[:, 3] > own.boxes[:, 3:])).max(1, initial=0).clip(max=1)


def compose_crowd(layers: list[Clip], random: Random) -> Clip:
    """Stretches of one sequence side by side in its first's scene. It has no detections."""
    clip = layers[0]
    if clip.size is None or not all(map(_is_steady, layers)):
        return clip
    parts = []
    for index, layer in enumerate(layers):
        shift = np.eye(3)
        shift[:2, 2] = random.uniform(-1, 1, 2) * clip.size * (0.1, 0.04) * (index > 0)
        truth = warp_clip(layer, shift).truth
        parts.append(replace(truth, ids=truth.ids * len(layers) + index))
    truth = reduce(BoxRows.merge, parts)
    return replace(clip, truth=truth, detections=truth[:0])


def crop_crowd(clip: Clip, random: Random) -> Clip:
    boxes = max(len(clip.truth), 0.7 * len(clip.detections), 1)
    share = log_uniform(random, *USUAL_OBJECTS) * len(clip) / boxes
    if share >= 1 or clip.size is None or not len(clip.truth):
        return clip
    start, truth = random.uniform(0, 1 - share), clip.truth.boxes
    left, right = np.quantile(truth[:, ::2].mean(1), (start, start + share))
    width = max(right - left, 4 * np.median(truth[:, 2] - truth[:, 0]))
    clip = warp_clip(clip, np.array([[1, 0, -left], [0, 1, 0], [0, 0, 1]]))
    assert clip.size is not None
    return keep_in_view(replace(clip, size=(float(width), clip.size[1])), random)


def exchange(clip: Clip, random: Random) -> Clip:
    """Only appearance can tell who comes back where. A lone object gives way to a new one."""
    for _ in range(random.integers(1, 5)):
        start = int(random.integers(len(clip)))
        end = clip.times.searchsorted(clip.times[start] + log_uniform(random, 0.15, 2))
        present = random.permutation(clip.truth.at(start).ids)
        if not len(present):
            continue
        first, second = np.append(present, clip.truth.ids.max() + 1)[:2]
        changed = {}
        for name, rows in (("truth", clip.truth), ("detections", clip.detections)):
            involved = np.isin(rows.ids, (first, second)) & (rows.frames >= start)
            ids = np.where(involved, first + second - rows.ids, rows.ids)
            changed[name] = replace(rows, ids=ids)[~involved | (rows.frames >= end)]
        clip = replace(clip, truth=changed["truth"], detections=changed["detections"])
    return clip
