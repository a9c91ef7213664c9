"""The live tracks, a row each.

A *state* is (centre x, centre y, log width, log height). Kernels read a record's fields as
attributes, `table.stats[track].misses`; NumPy reads them by name, `table.stats["misses"]`.
"""

from typing import NamedTuple

import numpy as np

from gtr_plus.tracking.motion import kalman
from gtr_plus.utils.jit import jit

STATISTICS = np.dtype(
    [
        ("key", np.int64),  # never reused
        ("id", np.int64),  # 0 until the track is first reported
        ("length", np.int64),  # detections so far
        ("remembered", np.int64),  # those still in the window
        ("misses", np.int64),  # frames since its last detection
        ("coasted", np.int64),  # frames since its filters were corrected
        ("best_score", np.float64),
        (
            "travel",
            np.float64,
        ),  # the farthest that it has been from its average place, in box sizes
        # Running means over its detections.
        ("mean_score", np.float64),
        ("recent_score", np.float64),
        ("hit_rate", np.float64),
        ("mean_confidence", np.float64),
        ("mean_affinity", np.float64),
        ("mean_crowding", np.float64),  # its cover by other detections, at most 1
        ("prediction_error", np.float64, 4),  # of the low-noise filter, by coordinate
        ("appearance_error", np.float64),  # how much more its appearance varies than others'
        ("clear_seconds", np.float64),  # of unoccluded view in its long-term appearance
        ("embedded_seconds", np.float64),  # the same, in its oldest view of the embeddings
        ("embedded_at", np.float64),  # the time of its latest embedding
        ("embedding_likeness", np.float64),  # of its embeddings to that view
        ("switch_score", np.float64),  # a fading sum of its jumps away from the box it was on
        # At its last detection.
        ("confidence", np.float64),
        ("affinity", np.float64),
        ("occlusion", np.float64, 2),  # by boxes in front, and by boxes behind
        # What decides whether it is reported.
        ("latest_confidence", np.float64),  # in its box of the previous frame; 0 if it had none
        ("doubted_at", np.float64),  # when it was last too doubtful to report at all
        ("strong_detections", np.int64),  # those that reached `conf`, until it is confirmed
        ("accepted", np.bool_),  # the model accepted its box of the previous frame
        ("established", np.bool_),  # the model has accepted any box of it
        ("confirmed", np.bool_),  # the detector has believed in it
        ("replaced", np.bool_),  # it has left and another object has entered there, so it ends
    ],
    align=True,
)
OBSERVATION = np.dtype(
    [
        ("state", np.float64, 4),  # in the current frame's coordinates
        ("time", np.float64),
        ("score", np.float64),
        ("frame", np.int64),
        ("quality", np.float64),  # 1 for a sure, unoccluded box
    ]
)


class TrackTable(NamedTuple):
    """T tracks."""

    stats: np.ndarray  # (T,) of STATISTICS
    history: np.ndarray  # (T, window) of OBSERVATION, newest first
    tokens: np.ndarray  # (T, window, C), in step with `history`
    filters: np.ndarray  # (T, *kalman.SHAPE)
    averages: np.ndarray  # (T, 4), the state over a longer time than the window
    refined: np.ndarray  # (T, 4), the model's latest state, carried on at the filter's velocity
    class_scores: np.ndarray  # (T, classes seen), summed
    appearance: np.ndarray  # (T, ...), what the `Appearance` remembers
    embeddings: np.ndarray  # (T, queries, d), views of the caller's; d is 0 until some are given


def empty_table(
    window: int, channels: int, appearance_shape: tuple[int, ...], queries: int
) -> TrackTable:
    return TrackTable(
        stats=np.zeros(0, STATISTICS),
        history=np.zeros((0, window), OBSERVATION),
        tokens=np.zeros((0, window, channels), np.float32),
        filters=np.zeros((0, *kalman.SHAPE)),
        averages=np.zeros((0, 4)),
        refined=np.zeros((0, 4)),
        class_scores=np.zeros((0, 1)),
        appearance=np.zeros((0, *appearance_shape), np.float32),
        embeddings=np.zeros((0, queries, 0), np.float32),
    )


def select_rows(table: TrackTable, mask: np.ndarray) -> TrackTable:
    return TrackTable(*(column.compress(mask, 0) for column in table))


def append_rows(table: TrackTable, count: int) -> TrackTable:
    """With `count` more rows of zeros."""
    longer = [np.zeros((len(old) + count, *old.shape[1:]), old.dtype) for old in table]
    for old, new in zip(table, longer, strict=True):
        new[: len(old)] = old
    return TrackTable(*longer)


def forget_before(table: TrackTable, frame: int) -> None:
    """Let a window counted in frames slide."""
    held = np.arange(table.history.shape[1]) < table.stats["remembered"][:, None]
    table.stats["remembered"] = (held & (table.history["frame"] >= frame)).sum(1)


@jit
def view_weight(table: TrackTable, track: int) -> float:
    """The seconds of clear view that a track's latest detection stands for."""
    history = table.history[track]
    elapsed = history[0].time - history[min(1, table.stats[track].remembered - 1)].time
    return (history[0].quality + 0.01) * min(max(elapsed, 0.02), 0.2)
