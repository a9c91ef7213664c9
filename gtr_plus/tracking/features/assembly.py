"""Puts a frame's candidates and tracks into the `Graph` that the model reads."""

from typing import NamedTuple

import numpy as np

from gtr_plus.modeling.graph import WINDOW_FIELDS, Graph
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.tracking.appearance.base import Comparison
from gtr_plus.tracking.appearance.embeddings import EmbeddingComparison
from gtr_plus.tracking.association.candidates import Candidates
from gtr_plus.tracking.features.candidates import (
    describe_candidates,
    describe_cues,
    describe_neighbours,
)
from gtr_plus.tracking.features.pairs import describe_offsets, describe_pairs
from gtr_plus.tracking.features.queries import choose_queries, describe_queries
from gtr_plus.tracking.features.scene import describe_scene
from gtr_plus.tracking.features.tracks import describe_tracks
from gtr_plus.tracking.state.table import TrackTable

NO_PAIRS = np.zeros(0, np.int64)
NO_WINDOW = dict.fromkeys(WINDOW_FIELDS, NO_PAIRS)


class FrameContext(NamedTuple):
    """What holds for a whole frame."""

    frame: int
    now: float
    step_seconds: float
    frame_size: tuple[float, float]  # zeros if unknown
    camera_known: bool
    points: bool


def build_graph(
    table: TrackTable,
    scene: np.ndarray,
    hypotheses: np.ndarray,
    candidates: Candidates,
    surroundings: np.ndarray,
    appearance: Comparison,
    embeddings: EmbeddingComparison,
    context: FrameContext,
    model: ModelSettings,
    settings: TrackerSettings,
) -> Graph[np.ndarray]:
    frame, now, step_seconds, size, camera_known, points = context
    scene_inputs = describe_scene(
        scene, step_seconds, camera_known, size[0] > 0, points, candidates.detections == 0
    )
    described = candidates
    if not model.geometry:  # every track meets every detection, and nothing reads their geometry
        described = candidates._replace(pair_track=NO_PAIRS, pair_candidate=NO_PAIRS)
    choice = settings.query_choice
    chosen = choose_queries(table, model.queries, choice != "recent", choice == "clear")
    queries, pair_queries = describe_queries(table, chosen, described, embeddings.pair_queries, now)
    neighbours, neighbour_mask = describe_neighbours(candidates, surroundings)
    return Graph(
        cues=describe_cues(table, candidates),
        appearance=appearance.maps,
        candidates=describe_candidates(candidates, surroundings, scene, scene_inputs, size),
        neighbours=neighbours,
        neighbour_mask=neighbour_mask,
        tracks=describe_tracks(
            table, hypotheses, appearance.tracks, embeddings.tracks, scene_inputs, size, now
        ),
        queries=queries,
        query_tokens=table.tokens[np.arange(len(chosen))[:, None], chosen],
        query_mask=chosen >= 0,
        pair_track=candidates.pair_track,
        pair_candidate=candidates.pair_candidate,
        pair_detected=candidates.pair_candidate < candidates.detections,
        pairs=describe_pairs(
            table, scene, hypotheses, described, appearance.pairs, embeddings.pairs
        ),
        pair_queries=pair_queries,
        pair_offsets=describe_offsets(hypotheses, described, appearance.shifts),
        **(_window(table, chosen, frame, settings.decay) if model.full_window else NO_WINDOW),
    )


def _window(
    table: TrackTable, chosen: np.ndarray, frame: int, decay: float
) -> dict[str, np.ndarray]:
    remembered = table.stats["remembered"]
    tracks, back = np.nonzero(np.arange(table.tokens.shape[1]) < remembered[:, None])
    frames, starts = table.history["frame"][tracks, back], remembered.cumsum() - remembered
    return {
        "window_tokens": table.tokens[tracks, back],
        "window_tracks": tracks,
        "window_frames": np.unique(frames, return_inverse=True)[1],
        "window_weights": (float(decay) ** (frame - 1 - frames)).astype(np.float32),
        "query_rows": starts[:, None] + chosen.clip(0),
    }
