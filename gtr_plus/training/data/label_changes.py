"""Changes to which objects a clip has, and to when they are labelled."""

from dataclasses import replace

import numpy as np

from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.training.data.clips import Clip
from gtr_plus.training.data.simulation.noise import Random, by_object, rough_noise
from gtr_plus.training.data.simulation.occlusion import measure_visibility


def unlabel_hidden_objects(clip: Clip, rng: Random) -> Clip:
    """Drop the labels of mostly hidden objects that have no detection, as many data sets do."""
    labels, detections = clip.truth, clip.detections
    visible = np.minimum(measure_visibility(labels.frames, labels.boxes).shares, labels.visibility)
    detected = np.isin(
        labels.ids * len(clip) + labels.frames, detections.ids * len(clip) + detections.frames
    )
    return replace(clip, truth=labels[detected | (visible > rng.uniform(0.1, 0.4))])


def add_turnover(clip: Clip, rng: Random) -> Clip:
    """Make objects appear or vanish for good in mid-image, as at doors and in tunnels."""
    identities = np.unique(clip.truth.ids)
    if not len(identities):
        return clip
    cuts = rng.integers(len(clip), size=(len(identities), 2))
    applies = rng.random(cuts.shape) < rng.uniform(0.1, 0.7)
    first, last = np.where(applies, np.sort(cuts), (0, len(clip))).T

    def trim_rows(rows: BoxRows) -> BoxRows:
        owners = identities.searchsorted(rows.ids).clip(max=len(identities) - 1)
        present = (rows.frames >= first[owners]) & (rows.frames <= last[owners])
        return rows[present | (identities[owners] != rows.ids)]

    return replace(clip, truth=trim_rows(clip.truth), detections=trim_rows(clip.detections))


def add_returns(clip: Clip, rng: Random) -> Clip:
    """Give some new objects the identity of one that has left. Only appearance shows which."""
    labels = clip.truth
    identities, first_rows = np.unique(labels.ids, return_index=True)
    last_frames = labels.frames[::-1][np.unique(labels.ids[::-1], return_index=True)[1]]
    label_ids, detection_ids = labels.ids.copy(), clip.detections.ids.copy()
    probability = rng.uniform(0.2, 1)
    for index in first_rows.argsort():
        departed = np.flatnonzero(last_frames < labels.frames[first_rows[index]] - 2)
        if len(departed) and rng.random() < probability:
            earlier = rng.choice(departed)
            for ids in (label_ids, detection_ids):
                ids[ids == identities[index]] = identities[earlier]
            last_frames[earlier] = last_frames[index]
            last_frames[index] = len(clip)
    detections = replace(clip.detections, ids=detection_ids)
    return replace(clip, truth=replace(labels, ids=label_ids), detections=detections)


def add_nested_objects(clip: Clip, rng: Random) -> Clip:
    """Attach a second, confidently detected object to some objects, as a bag or a bicycle is."""
    identities = np.unique(clip.truth.ids)
    carriers = identities[rng.random(len(identities)) < rng.uniform(0.15, 0.8)]
    labels = clip.truth[np.isin(clip.truth.ids, carriers)]
    if not len(labels):
        return clip
    sides = labels.boxes[:, 2:] - labels.boxes[:, :2]
    shape = by_object(labels, rng, 4) + 0.1 * rough_noise(labels, rng, 10, 4)
    centres = labels.boxes[:, :2] + sides * (0.5 + 0.2 * shape[:, :2])
    sides = sides * np.exp((-0.3, -0.8) + (0.45, 0.25) * shape[:, 2:])
    boxes = np.hstack([centres - sides / 2, centres + sides / 2])
    first_id = 1 + max(identities.max(), clip.detections.ids.max(initial=0))
    labels = replace(labels, ids=labels.ids + first_id, boxes=boxes)
    errors = rng.uniform(0.01, 0.05) * rough_noise(labels, rng, 2, 4).clip(-4, 4)
    levels = 0.1 * (by_object(labels, rng, 1) + rough_noise(labels, rng, 5, 1))[:, 0]
    detections = replace(
        labels,
        boxes=boxes + np.tile(sides, 2) * errors,
        scores=(rng.uniform(0.55, 0.9) + levels).clip(clip.detections.scores.min(initial=0.97), 1),
    )
    detections = clip.detections.merge(detections[rng.random(len(labels)) > rng.uniform(0, 0.1)])
    return replace(clip, truth=clip.truth.merge(labels), detections=detections)
