"""Appearance as the caller's embeddings, from any re-identification model.

A track keeps a *view* for each of its queries: the mean of its unit vectors, over a short time for
the newest query and a long time for the oldest. A view is not normalised, so its product with a
vector is their mean cosine, however many it holds. Cosines are judged against the scene's own, so
vectors that tell nobody apart give inputs of zero.
"""

import math
from typing import NamedTuple

import numpy as np

from gtr_plus.modeling.schema import PAIR, PAIR_QUERY, TRACK
from gtr_plus.tracking.association.candidates import (
    REID_CANDIDATES,
    SETTLED,
    Candidates,
    Gated,
    free_detections,
    keep_nearest,
)
from gtr_plus.tracking.encoding import clamp
from gtr_plus.tracking.state.scene import MEANS, add_event, scene_mean
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit, jit_fast_math

SHORTEST_VIEW, LONGEST_VIEW = 0.15, 8.0  # seconds; a lone view takes their geometric mean
LEAST_SPREAD = 1e-5  # of cosines; less is rounding
PRIOR_SAMPLE_COUNT = 10.0  # with this many cosines, the separation counts by half
PRIOR_SEPARATION = 4.0  # standard deviations
PRIOR_DECAY_SAMPLES = 4.0  # cosines between different objects that divide the prior's weight by e
COSINE_DECAY = 0.998  # per sample
MAX_VIEW_WEIGHT = 0.5  # seconds that one embedding may stand for
MIN_SAMPLE_QUALITY = 0.3
REID_EVIDENCE = 1.0  # log odds
TRACK_WIDTH, PAIR_WIDTH = TRACK.embedding.width, PAIR.embedding.width
VIEW_WIDTH = PAIR_QUERY.embedding.width


class EmbeddingComparison(NamedTuple):
    """What embeddings tell the model of T tracks and P pairs. Zeros mean that nothing is known."""

    tracks: np.ndarray  # (T, TRACK_WIDTH)
    pairs: np.ndarray  # (P, PAIR_WIDTH)
    pair_queries: np.ndarray  # (P, m, VIEW_WIDTH)


class CosineScale(NamedTuple):
    """The scene's cosines, as two normal distributions of one spread."""

    others: float  # the mean between different objects
    spread: float
    separation: float  # from there to an object's mean with itself, in spreads


@jit
def _cosine_scale(scene: np.ndarray) -> CosineScale:
    """Until two objects have been in view together, the others' mean follows from the own one."""
    own_count, other_count = scene[MEANS.own_cosine].weight, scene[MEANS.other_cosine].weight
    own, others = scene_mean(scene, MEANS.own_cosine), scene_mean(scene, MEANS.other_cosine)
    own_variance = max(scene_mean(scene, MEANS.own_square) - own**2, 0.0)
    other_variance = max(scene_mean(scene, MEANS.other_square) - others**2, 0.0)
    # By the prior, other objects are twice as far as an object is from itself.
    prior_gap = max(min(max(1 - own, PRIOR_SEPARATION * math.sqrt(own_variance)), own / 2), 0.0)
    prior_weight = math.exp(-other_count / PRIOR_DECAY_SAMPLES)
    gap = own - others + prior_weight * (prior_gap - own + others)
    other_variance += prior_weight * ((prior_gap / PRIOR_SEPARATION) ** 2 - other_variance)
    spread = math.sqrt(max((own_variance + other_variance) / 2, LEAST_SPREAD**2))
    sample_count = min(own_count, other_count + prior_weight * own_count)
    trust = sample_count / (sample_count + PRIOR_SAMPLE_COUNT)
    return CosineScale(own - trust * gap, spread, trust * max(gap, 0.0) / spread)


@jit_fast_math
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = np.float32(0)
    for axis in range(len(a)):
        total += a[axis] * b[axis]
    return float(total)


@jit
def _judge(cosine: float, scale: CosineScale) -> tuple[float, float]:
    """From -1 for another object to 1 for the same, and the log odds of the same."""
    others, spread, separation = scale
    beyond_middle = (cosine - others) / spread - separation / 2
    log_odds = separation * beyond_middle
    return clamp(2 * log_odds / (1 + separation**2), 4.0), log_odds


@jit
def _as_inputs(cosine: float, scale: CosineScale) -> tuple[float, float]:
    likeness, log_odds = _judge(cosine, scale)
    return likeness, clamp(math.asinh(log_odds) / 2, 2.5)


@jit
def propose_by_embeddings(
    table: TrackTable, scene: np.ndarray, gated: Gated, paired: np.ndarray, embeddings: np.ndarray
) -> np.ndarray:
    """(T, k): detections that may re-identify each lost track and are not yet `paired`, then -1."""
    proposed, gaps = np.full((len(table.stats), REID_CANDIDATES), -1), np.empty(REID_CANDIDATES)
    scale = _cosine_scale(scene)
    rows = np.flatnonzero(free_detections(table, gated.best, len(embeddings), SETTLED))
    for track, stats in enumerate(table.stats):
        if stats.misses > 0 and stats.established and stats.embedded_seconds > 0:
            gaps[:] = -REID_EVIDENCE
            for row in rows:
                if gated.labels[row] == gated.track_labels[track]:
                    gap = -_judge(_dot(table.embeddings[track, -1], embeddings[row]), scale)[1]
                    if gap < gaps[-1] and row not in paired[track]:
                        keep_nearest(gaps, proposed[track], gap, int(row))
    return proposed


@jit
def compare_embeddings(
    table: TrackTable, scene: np.ndarray, candidates: Candidates, embeddings: np.ndarray
) -> EmbeddingComparison:
    """`embeddings` is (detections, d), of unit length or zero. d is 0 where none were given."""
    count, views = len(candidates.pair_track), table.embeddings.shape[1]
    tracks = np.zeros((len(table.stats), TRACK_WIDTH), np.float32)
    pairs = np.zeros((count, PAIR_WIDTH), np.float32)
    queries = np.zeros((count, views, VIEW_WIDTH), np.float32)
    if not embeddings.shape[1]:
        return EmbeddingComparison(tracks, pairs, queries)
    scale = _cosine_scale(scene)
    useful = scale.separation**2 / (1 + scale.separation**2)
    for track, stats in enumerate(table.stats):
        if stats.embedded_seconds > 0:
            out, own = tracks[track], table.embeddings[track]
            out[0], out[1] = useful, math.log(1 + min(scale.separation, 10.0))
            out[2] = useful * math.log(0.05 + stats.embedded_seconds) / 2
            # After a swap, the newest view no longer agrees with the oldest.
            out[3], out[4] = stats.embedding_likeness, _judge(_dot(own[0], own[-1]), scale)[0]
    for pair, track in enumerate(candidates.pair_track):
        row, stats = candidates.pair_candidate[pair], table.stats[track]
        if row < candidates.detections and stats.embedded_seconds > 0 and _given(embeddings[row]):
            out, own = pairs[pair], queries[pair]
            for view in range(views):
                cosine = _dot(table.embeddings[track, view], embeddings[row])
                own[view, 0], own[view, 1] = _as_inputs(cosine, scale)
            out[0], out[1], out[2] = useful, own[0, 0], own[0, 1]
            out[3], out[4], out[5] = own[-1, 0], own[-1, 1], own[-1, 0] - stats.embedding_likeness
    return EmbeddingComparison(tracks, pairs, queries)


@jit
def _given(embedding: np.ndarray) -> bool:
    return _dot(embedding, embedding) > 0


@jit
def remember_embeddings(
    table: TrackTable, scene: np.ndarray, tracks: np.ndarray, embeddings: np.ndarray
) -> None:
    """Update the rows `tracks`, whose new detections have these embeddings."""
    scale, count = _cosine_scale(scene), table.embeddings.shape[1]
    # Tracks that are detected together are different objects, even if only one has a vector now.
    references = [
        track
        for track in tracks
        if table.stats[track].embedded_seconds > 0
        and table.history[track, 0].quality > MIN_SAMPLE_QUALITY
    ]
    for row, track in enumerate(tracks):
        latest = table.history[track, 0]
        embedding, stats, views = embeddings[row], table.stats[track], table.embeddings[track]
        if not _given(embedding):
            continue
        if stats.embedded_seconds > 0:
            cosine = _dot(views[-1], embedding)
            stats.embedding_likeness += 0.15 * (_judge(cosine, scale)[0] - stats.embedding_likeness)
            if latest.quality > MIN_SAMPLE_QUALITY:
                add_event(scene, MEANS.own_cosine, cosine, COSINE_DECAY)
                add_event(scene, MEANS.own_square, cosine**2, COSINE_DECAY)
                if len(references) > 1:
                    index = (row + latest.frame) % len(references)
                    other = references[index - (references[index] == track)]
                    cosine = _dot(table.embeddings[other, -1], embedding)
                    add_event(scene, MEANS.other_cosine, cosine, COSINE_DECAY)
                    add_event(scene, MEANS.other_square, cosine**2, COSINE_DECAY)
        elapsed = latest.time - stats.embedded_at if stats.embedded_seconds > 0 else 0.0
        weight = (latest.quality + 0.01) * min(max(elapsed, 0.02), MAX_VIEW_WEIGHT)
        stats.embedded_at = latest.time
        stats.embedded_seconds = min(stats.embedded_seconds + weight, LONGEST_VIEW)
        for view in range(count):
            place = view / (count - 1) if count > 1 else 0.5
            span = SHORTEST_VIEW * (LONGEST_VIEW / SHORTEST_VIEW) ** place
            rate = np.float32(min(weight / min(stats.embedded_seconds, span), 1.0))
            for axis in range(len(embedding)):
                views[view, axis] += rate * (embedding[axis] - views[view, axis])
