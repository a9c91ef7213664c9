"""Rules around the model: they adjust its affinities before the assignment."""

import numpy as np

from gtr_plus.modeling.schema import PAIR
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.tracking.association.candidates import Candidates
from gtr_plus.tracking.boxes import Quad, box_of, iou, quad
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

SWITCH_MEMORY = 0.85  # a frame
MIN_POINT_AFFINITY = 0.02
CALM = 0.1  # a switch score that needs no calming


def adjust_affinities(
    affinities: np.ndarray,
    table: TrackTable,
    candidates: Candidates,
    model: ModelSettings,
    settings: TrackerSettings,
) -> np.ndarray:
    """(P,): with the bonus for carrying on, and GTR's decay, IoU rule and gate."""
    # Where detections query, the model has already faded each frame of the window.
    decay = settings.decay if model.queries_from == "tracks" else 1.0
    calming = settings.calming if model.geometry else 0.0
    bonuses = float(settings.loyalty), float(calming)
    rules = float(decay), settings.iou_rule, float(settings.centre_gate), *bonuses
    return _adjust(affinities, table, candidates, *rules)


def add_point_likelihoods(affinities: np.ndarray, pair_inputs: np.ndarray) -> np.ndarray:
    """Add a Gaussian of each pair's distance, which decides between near ties of dense points.

    Args:
        affinities: (P,), the model's. A pair that it rules out gains nothing.
        pair_inputs: (P, PAIR_WIDTH), whose block `scene_error` gives the distances.

    Returns:
        (P,). The Gaussian's deviation is twice the scene's mean error of the nearest hypothesis.
    """
    start, width = PAIR.scene_error
    encoded = pair_inputs[:, start : start + width].min(1)
    squared_deviations = np.expm1(2 * (encoded + 1))  # inverts `features.pairs._normalize_error`
    return affinities + (affinities > MIN_POINT_AFFINITY) * np.exp(-squared_deviations / 2)


@jit
def _adjust(
    affinities: np.ndarray,
    table: TrackTable,
    candidates: Candidates,
    decay: float,
    iou_rule: bool,
    centre_gate: float,
    loyalty: float,
    calming: float,
) -> np.ndarray:
    adjusted = np.zeros(len(affinities))
    for pair, track in enumerate(candidates.pair_track):
        row, misses = candidates.pair_candidate[pair], table.stats[track].misses
        box = quad(candidates.boxes[row])
        if row >= candidates.detections or (
            centre_gate and not _in_gate(table, track, box, centre_gate)
        ):
            continue
        score, overlap = (
            affinities[pair] * decay**misses,
            iou(box_of(quad(table.history[track, 0].state)), box),
        )
        if iou_rule:
            score = max(score, overlap)
        if misses == 0 and table.stats[track].established:
            score *= 1 + loyalty * (1 + 2 * overlap) / 3
            score += calming * max(table.stats[track].switch_score - CALM, 0) * overlap
        adjusted[pair] = score
    return adjusted


@jit
def note_switches(table: TrackTable, candidates: Candidates, matches: np.ndarray) -> None:
    """Add up how much overlap with its last box each track gave up by its match.

    Undoing a swap is one jump. Two tracks whose histories are mixed would swap on every frame.
    """
    overlaps, best = np.zeros(len(candidates.pair_track)), np.zeros(len(table.stats))
    for pair, track in enumerate(candidates.pair_track):
        row = candidates.pair_candidate[pair]
        if row < candidates.detections and table.stats[track].misses == 0:
            overlaps[pair] = iou(
                box_of(quad(table.history[track, 0].state)), quad(candidates.boxes[row])
            )
            best[track] = max(best[track], overlaps[pair])
    jumps = np.zeros(len(best))
    for pair in matches:
        jumps[candidates.pair_track[pair]] = best[candidates.pair_track[pair]] - overlaps[pair]
    for track, jump in enumerate(jumps):
        table.stats[track].switch_score = SWITCH_MEMORY * table.stats[track].switch_score + jump


@jit
def _in_gate(table: TrackTable, track: int, box: Quad, gate: float) -> bool:
    """Whether the box is near any that the track remembers."""
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    reach = gate * ((box[2] - box[0]) ** 2 + (box[3] - box[1]) ** 2)
    for back in range(table.stats[track].remembered):
        state = table.history[track, back].state
        if (state[0] - x) ** 2 + (state[1] - y) ** 2 < reach:
            return True
    return False
