"""Appearance as colour histograms and a grey template, sampled from the frame's pixels.

Distances are given against the scene's usual ones, so the model can tell when all look alike.
"""

import numpy as np

from gtr_plus.modeling.schema import PAIR, STRIPES, TRACK, declare
from gtr_plus.tracking.appearance.base import Appearance, Comparison, View
from gtr_plus.tracking.appearance.descriptor import (
    COLOURS,
    DESCRIPTOR_SIZE,
    align_templates,
    colour_distance,
    describe_boxes,
    is_seen,
    stripe_distance,
)
from gtr_plus.tracking.association.candidates import (
    REID_CANDIDATES,
    SETTLED,
    Candidates,
    Gated,
    free_detections,
    keep_nearest,
)
from gtr_plus.tracking.boxes import box_of, iou, quad
from gtr_plus.tracking.encoding import clamp, part, signed_log, write
from gtr_plus.tracking.inputs import Detections
from gtr_plus.tracking.state.scene import MEANS, add_sample, scene_mean
from gtr_plus.tracking.state.table import TrackTable, view_weight
from gtr_plus.utils.jit import jit

SHORT_TERM, LONG_TERM = range(2)  # a track's two descriptors
SHORT_TERM_RATE = 0.4
LONG_TERM_SECONDS = 2.0  # of clear view
REID_SHARE = 0.7  # of the way from an object's own usual distance to that of others
MIN_STEADY_IOU = 0.8
MIN_RELIT_DISTANCE = -1.0  # log colour distance; an object's own is usually under -2.5
MAX_SHIFT = 0.3  # box sizes

TRACK_COLOUR = declare(seen=1, scene=2, variation=1, clear_view=1)
PAIR_COLOUR = declare(seen=1, template=3, colour=4, stripes=2 * STRIPES)
TRACK_COLOUR_WIDTH, PAIR_COLOUR_WIDTH = TRACK.appearance.width, PAIR.appearance.width


class ColourAppearance(Appearance):
    uses_pixels = True

    def __init__(self, map_shape: tuple[int, ...]) -> None:
        super().__init__(map_shape)
        self.memory_shape = 2, DESCRIPTOR_SIZE

    def extract(self, detections: Detections, view: View) -> np.ndarray | None:
        if detections.descriptors is not None or view.picture is None:
            return detections.descriptors
        return describe_boxes(view.picture, detections.boxes, view.frame_size)

    def adapt_to_lighting(
        self, table: TrackTable, gated: Gated, boxes: np.ndarray, descriptors: np.ndarray
    ) -> None:
        _reset_relit_tracks(table, gated.best, boxes, descriptors)

    def propose(
        self, table: TrackTable, scene: np.ndarray, gated: Gated, descriptors: np.ndarray
    ) -> np.ndarray:
        return _propose(table, scene, gated, descriptors)

    def extend(
        self, table: TrackTable, candidates: Candidates, descriptors: np.ndarray, view: View
    ) -> np.ndarray:
        proposals = candidates.boxes[candidates.detections :]
        return np.concatenate(
            [descriptors, describe_boxes(view.picture, proposals, view.frame_size)]
        )

    def compare(
        self,
        table: TrackTable,
        scene: np.ndarray,
        candidates: Candidates,
        descriptors: np.ndarray | None,
    ) -> Comparison:
        if descriptors is None:
            return super().compare(table, scene, candidates, None)
        maps = np.zeros((len(descriptors), *self.map_shape), np.float32)
        pairs, shifts = _compare_pairs(table, scene, candidates, descriptors)
        return Comparison(maps, _describe_tracks(table, scene), pairs, shifts)

    def remember(
        self, table: TrackTable, scene: np.ndarray, tracks: np.ndarray, descriptors: np.ndarray
    ) -> None:
        _remember(table, scene, tracks, descriptors)


@jit
def _reset_relit_tracks(
    table: TrackTable, best: np.ndarray, boxes: np.ndarray, descriptors: np.ndarray
) -> None:
    """If most boxes that stayed in position changed colour, the lighting did, and no object."""
    steady = np.zeros(len(best), np.bool_)
    changed_count = 0
    for track, row in enumerate(best):
        short_term = table.appearance[track, SHORT_TERM]
        if row >= 0 and table.stats[track].misses == 0 and is_seen(short_term):
            overlap = iou(box_of(quad(table.history[track, 0].state)), quad(boxes[row]))
            if overlap > MIN_STEADY_IOU and is_seen(descriptors[row]):
                steady[track] = True
                changed_count += colour_distance(short_term, descriptors[row]) > MIN_RELIT_DISTANCE
    if 2 * changed_count > steady.sum():
        for track in np.flatnonzero(steady):
            for cell, value in enumerate(descriptors[best[track]]):
                table.appearance[track, SHORT_TERM, cell] = value
                table.appearance[track, LONG_TERM, cell] = value


@jit
def _propose(
    table: TrackTable, scene: np.ndarray, gated: Gated, descriptors: np.ndarray
) -> np.ndarray:
    free = free_detections(table, gated.best, len(descriptors), SETTLED)
    free &= np.array([is_seen(descriptor) for descriptor in descriptors])
    own, others = scene_mean(scene, MEANS.own_colour), scene_mean(scene, MEANS.other_colour)
    proposed, gaps = np.full((len(table.stats), REID_CANDIDATES), -1), np.empty(REID_CANDIDATES)
    rows = np.flatnonzero(free)
    for track, stats in enumerate(table.stats):
        long_term = table.appearance[track, LONG_TERM]
        if stats.misses > 0 and stats.established and is_seen(long_term):
            gaps[:] = own + REID_SHARE * (others - own)
            for row in rows:
                if gated.labels[row] == gated.track_labels[track]:
                    gap = colour_distance(long_term, descriptors[row])
                    if gap < gaps[-1] and row not in gated.nearest[track]:
                        keep_nearest(gaps, proposed[track], gap, int(row))
    return proposed


@jit
def _describe_tracks(table: TrackTable, scene: np.ndarray) -> np.ndarray:
    features = np.zeros((len(table.stats), TRACK_COLOUR_WIDTH), np.float32)
    own = scene_mean(scene, MEANS.own_colour)
    contrast = scene_mean(scene, MEANS.other_colour) - own
    for track, stats in enumerate(table.stats):
        if is_seen(table.appearance[track, SHORT_TERM]):
            out = features[track]
            write(out, TRACK_COLOUR.seen, (1.0,))
            write(out, TRACK_COLOUR.scene, (contrast - 1, own + 2.5))
            write(out, TRACK_COLOUR.variation, (stats.appearance_error,))
            write(out, TRACK_COLOUR.clear_view, (2 * stats.clear_seconds / LONG_TERM_SECONDS - 1,))
    return features


@jit
def _compare_pairs(
    table: TrackTable, scene: np.ndarray, candidates: Candidates, descriptors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    features = np.zeros((len(candidates.pair_track), PAIR_COLOUR_WIDTH), np.float32)
    shifts = np.zeros((len(features), 2), np.float32)
    own, own_template = scene_mean(scene, MEANS.own_colour), scene_mean(scene, MEANS.own_template)
    contrast = max(scene_mean(scene, MEANS.other_colour) - own, 0.3)
    for pair, track in enumerate(candidates.pair_track):
        short_term, long_term = (
            table.appearance[track, SHORT_TERM],
            table.appearance[track, LONG_TERM],
        )
        descriptor, out = descriptors[candidates.pair_candidate[pair]], features[pair]
        if not (is_seen(descriptor) and is_seen(short_term)):
            continue
        distance, x, y = align_templates(short_term, descriptor)
        near = colour_distance(short_term, descriptor) - own
        far = colour_distance(long_term, descriptor) - own
        unusual, like_others = far - table.stats[track].appearance_error, min(far / contrast, 2.0)
        write(out, PAIR_COLOUR.seen, (1.0,))
        write(out, PAIR_COLOUR.template, (distance - own_template, signed_log(x), signed_log(y)))
        write(out, PAIR_COLOUR.colour, (near, far, unusual, 2 * like_others - 1))
        for stripe in range(STRIPES):
            near = stripe_distance(short_term, descriptor, stripe) - own
            far = stripe_distance(long_term, descriptor, stripe) - own
            write(out, part(PAIR_COLOUR.stripes, stripe, 2), (near / 2, far / 2))
        shifts[pair, 0], shifts[pair, 1] = clamp(x, MAX_SHIFT), clamp(y, MAX_SHIFT)
    return features, shifts


@jit
def _remember(
    table: TrackTable, scene: np.ndarray, tracks: np.ndarray, descriptors: np.ndarray
) -> None:
    previous = -1
    for row, track in enumerate(tracks):
        descriptor, stats, history = descriptors[row], table.stats[track], table.history[track]
        short_term, long_term = (
            table.appearance[track, SHORT_TERM],
            table.appearance[track, LONG_TERM],
        )
        if not is_seen(descriptor):
            continue
        known = is_seen(short_term)
        if known:
            distance = colour_distance(long_term, descriptor)
            error = distance - scene_mean(scene, MEANS.own_colour)
            stats.appearance_error += 0.15 * (error - stats.appearance_error)
            if history[0].quality > 0.3 and stats.length > 3:
                add_sample(scene, MEANS.own_colour, distance)
                add_sample(scene, MEANS.own_template, align_templates(short_term, descriptor)[0])
                if previous >= 0:
                    other = colour_distance(long_term, descriptors[previous])
                    add_sample(scene, MEANS.other_colour, other)
                previous = row
        weight = view_weight(table, track)
        stats.clear_seconds = min(stats.clear_seconds + weight, LONG_TERM_SECONDS)
        short_rate, long_rate = SHORT_TERM_RATE if known else 1.0, weight / stats.clear_seconds
        for cell in range(COLOURS):
            short_term[cell] += short_rate * (descriptor[cell] - short_term[cell])
            long_term[cell] += long_rate * (descriptor[cell] - long_term[cell])
        for cell in range(COLOURS, len(descriptor)):  # a mean of templates would be a blur
            short_term[cell] = long_term[cell] = descriptor[cell]
