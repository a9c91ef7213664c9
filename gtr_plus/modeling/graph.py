"""What the model reads and returns for one frame, or for several frames joined.

N candidates (the detections, then the injected proposals), T tracks, P pairs of the two,
m queries a track, C channels, and M tokens in the window.
The tracker fills these with arrays; the model sees tensors.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


class Graph[Array: (np.ndarray, "Tensor")](NamedTuple):
    cues: Array  # (N, CUES)
    appearance: Array  # (N, appearance channels, RoI size, RoI size)
    candidates: Array  # (N, CANDIDATE_WIDTH)
    neighbours: Array  # (N, NEIGHBOURS, NEIGHBOUR_WIDTH), nearest first
    neighbour_mask: Array  # (N, NEIGHBOURS)
    tracks: Array  # (T, TRACK_WIDTH)
    queries: Array  # (T, m, QUERY_WIDTH), newest first
    query_tokens: Array  # (T, m, C), from the cached window
    query_mask: Array  # (T, m)
    pair_track: Array  # (P,)
    pair_candidate: Array  # (P,)
    pair_detected: Array  # (P,), false where a track is paired with its own proposal
    # The next three are empty for a model without geometry.
    pairs: Array  # (P, PAIR_WIDTH)
    pair_queries: Array  # (P, m, PAIR_QUERY_WIDTH)
    pair_offsets: Array  # (P, OFFSETS, 4), from the candidate's edges, in units of its size
    # The rest is empty unless the model encodes the full window.
    window_tokens: Array  # (M, C)
    window_tracks: Array  # (M,)
    window_frames: Array  # (M,), numbered from 0 without gaps
    window_weights: Array  # (M,), fading with age
    query_rows: Array  # (T, m), of the window


WINDOW_FIELDS = Graph._fields[Graph._fields.index("window_tokens") :]


class Prediction[Array: (np.ndarray, "Tensor")](NamedTuple):
    tokens: Array  # (N, C), for the window
    birth_logits: Array  # (N,): if left unmatched, is this a new object?
    match_logits: Array  # (P,), fused over the queries; (M, N) where detections query
    affinities: Array  # (P,)
    confidence_logits: Array  # (P,): if chosen, does this box show the track's object?
    box_deltas: Array  # (P, 4), in units of the candidate's size


def join_graphs(graphs: Sequence[Graph[np.ndarray]]) -> Graph[np.ndarray]:
    """Lay graphs side by side. Under a causal encoder, each gets the answer that it gets alone."""
    joined = Graph(*(np.concatenate(parts) for parts in zip(*graphs, strict=True)))
    sizes = np.array([(len(g.tracks), len(g.candidates), len(g.pair_track)) for g in graphs])
    starts = np.repeat(sizes.cumsum(0) - sizes, sizes[:, 2], axis=0)
    return joined._replace(
        pair_track=joined.pair_track + starts[:, 0],
        pair_candidate=joined.pair_candidate + starts[:, 1],
    )


def split_prediction(
    prediction: Prediction[np.ndarray], graphs: Sequence[Graph[np.ndarray]]
) -> list[Prediction[np.ndarray]]:
    """Undo `join_graphs` on the model's answer."""
    parts, candidate, pair = [], 0, 0
    for graph in graphs:
        candidates = slice(candidate, candidate := candidate + len(graph.candidates))
        pairs = slice(pair, pair := pair + len(graph.pair_track))
        fields = [a[candidates] for a in prediction[:2]] + [a[pairs] for a in prediction[2:]]
        parts.append(Prediction(*fields))
    return parts


def apply_deltas[Array: (np.ndarray, "Tensor")](boxes: Array, deltas: Array) -> Array:
    """Move the edges of (n, 4) boxes by (n, 4) shares of their sides."""
    return boxes + deltas * (boxes[:, [2, 3, 2, 3]] - boxes[:, [0, 1, 0, 1]])
