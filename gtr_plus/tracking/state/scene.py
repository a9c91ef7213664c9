"""Running means over the whole scene. They tell the model its kind of scene and detector."""

import math
from collections import namedtuple
from typing import Any

import numpy as np

from gtr_plus.tracking.boxes import area, difference, iou, quad
from gtr_plus.tracking.encoding import border_nearness, flag
from gtr_plus.tracking.motion.hypotheses import LAST_SEEN, LINE_FIT
from gtr_plus.tracking.motion.kalman import HIGH_NOISE, LOW_NOISE
from gtr_plus.tracking.state.table import TrackTable
from gtr_plus.utils.jit import jit

# Each starts from a faint neutral guess.
PRIORS = {
    "any_score": 0.6,
    "top_score": 0.8,  # of each frame
    "tracked_score": 0.7,
    "tracked_share": 0.7,  # of the detections, those that have a mature track
    "matched_share": 0.9,  # of the mature tracks, those that are detected again
    # How far hypotheses miss, in box sizes.
    "low_noise_error": 0.05,
    "high_noise_error": 0.05,
    "line_fit_error": 0.08,
    "step": 0.05,
    "size_error": 0.05,
    # Log distances in appearance: of an object to itself, to others, and of its template to itself.
    "own_colour": -3.0,
    "other_colour": -1.5,
    "own_template": -1.0,
    "weak_share": 0.2,  # of the detections
    "tracked_occlusion": 0.1,
    "empty_frames": 0.0,
    "turnover": 0.003,
    "fast_fraction": 0.03,
}
# The log size of tracked boxes, and its square. They have no prior, since the unit is the caller's.
SIZES = "tracked_size", "tracked_size_square"
# Embeddings have no usual scale, so nothing is guessed. Each is between an object and itself, or
# another: the cosine, and its square. They may be sparse, so they fade by the sample.
COSINES = "own_cosine", "own_square", "other_cosine", "other_square"
# Tracks are seldom lost, so these fade by the sample and not by the frame.
RETURNS = "returned", "return_overlap", "flickers", "arrival_balance"
PRIOR_WEIGHT, NO_WEIGHT = 0.1, 1e-12
MEAN = np.dtype([("total", np.float64), ("weight", np.float64)])
# The place of each mean in a scene, by name: `scene[MEANS.top_score]`.
MEAN_NAMES = *PRIORS, *SIZES, *COSINES, *RETURNS
MEANS: Any = namedtuple("Means", MEAN_NAMES)(*range(len(MEAN_NAMES)))
MEMORY, RETURN_MEMORY = 0.98, 0.97
MATURE = 5  # detections
WEAK_SCORE = 0.3
FAST_STEP = 0.3  # box sizes
MAX_FLICKER_MISSES = 2
WARM_UP_FRAMES = 10  # objects that are in view from the start count as no turnover or arrival
AT_BORDER = 0.8  # the nearness of a box that is a sixth of its size away
FLICKER_SECONDS, GIVEN_UP_SECONDS = 0.152, 1.502  # of absence; no usual frame falls on them


def blank_scene() -> np.ndarray:
    """An array of MEAN, indexed by the names of MEANS."""
    guessed = [(PRIOR_WEIGHT * prior, PRIOR_WEIGHT) for prior in PRIORS.values()]
    return np.array(guessed + [(0, NO_WEIGHT)] * (len(MEAN_NAMES) - len(PRIORS)), MEAN)


@jit
def add_sample(scene: np.ndarray, mean: int, value: float) -> None:
    scene[mean].total += value
    scene[mean].weight += 1


@jit
def scene_mean(scene: np.ndarray, mean: int) -> float:
    return scene[mean].total / scene[mean].weight


@jit
def note_scores(scene: np.ndarray, scores: np.ndarray) -> None:
    """Start a frame. `scores` is in falling order."""
    for mean in scene[: MEANS.own_cosine]:
        if mean.weight > 1:  # so that a long empty spell forgets nothing
            mean.total, mean.weight = MEMORY * mean.total, MEMORY * mean.weight
    for score in scores:
        add_sample(scene, MEANS.any_score, score)
        add_sample(scene, MEANS.weak_share, flag(score < WEAK_SCORE))
    add_sample(scene, MEANS.empty_frames, flag(len(scores) == 0))
    if len(scores):
        add_sample(scene, MEANS.top_score, scores[0])


@jit
def note_matches(
    scene: np.ndarray,
    table: TrackTable,
    hypotheses: np.ndarray,
    boxes: np.ndarray,
    scores: np.ndarray,
    surroundings: np.ndarray,
    track_of: np.ndarray,
) -> None:
    """End a frame, before the table changes. `track_of` is each detection's track, or -1."""
    for stats in table.stats:
        if stats.length >= MATURE and stats.misses == 0:
            scene[MEANS.matched_share].weight += 1
    for row, track in enumerate(track_of):
        tracked = track >= 0 and table.stats[track].length >= MATURE
        add_sample(scene, MEANS.tracked_share, flag(tracked))
        if track >= 0 and table.stats[track].confirmed:
            box = quad(boxes[row])
            size = math.log(area(box)) / 2
            add_sample(scene, MEANS.tracked_size, size)
            add_sample(scene, MEANS.tracked_size_square, size**2)
            if table.stats[track].misses == 0:
                x, y, _, _ = difference(quad(hypotheses[track, LAST_SEEN]), box)
                add_sample(scene, MEANS.fast_fraction, flag(math.hypot(x, y) > FAST_STEP))
        if tracked and table.stats[track].misses == 0:
            scene[MEANS.matched_share].total += 1
            add_sample(scene, MEANS.tracked_score, scores[row])
            add_sample(scene, MEANS.tracked_occlusion, float(surroundings[row].occlusion[0]))
            for mean, hypothesis in (
                (MEANS.low_noise_error, LOW_NOISE),
                (MEANS.high_noise_error, HIGH_NOISE),
                (MEANS.line_fit_error, LINE_FIT),
                (MEANS.step, LAST_SEEN),
            ):
                x, y, width, height = difference(
                    quad(hypotheses[track, hypothesis]), quad(boxes[row])
                )
                add_sample(scene, mean, min(math.hypot(x, y), 1.0))
                if hypothesis == LAST_SEEN:
                    add_sample(scene, MEANS.size_error, min(math.hypot(width, height), 1.0))


@jit
def note_returns(
    scene: np.ndarray,
    table: TrackTable,
    hypotheses: np.ndarray,
    boxes: np.ndarray,
    track_of: np.ndarray,
    frame_size: tuple[float, float],
    now: float,
    step_seconds: float,
) -> None:
    """As `note_matches`, for lost tracks: whether they come back, and where they were expected."""
    row_of = np.full(len(table.stats), -1)
    for row, track in enumerate(track_of):
        if track >= 0:
            row_of[track] = row
    warmed_up = scene[MEANS.top_score].weight > WARM_UP_FRAMES
    for track, stats in enumerate(table.stats):
        if stats.length < MATURE or not stats.confirmed:
            continue
        row = row_of[track]
        # A track at the border tells nothing of those that appear or vanish in view.
        interior = max(border_nearness(quad(hypotheses[track, LAST_SEEN]), frame_size)) < AT_BORDER
        if row >= 0 and warmed_up:
            add_sample(scene, MEANS.turnover, flag(interior and stats.length == MATURE))
        if stats.misses == 0:
            continue
        if stats.misses <= MAX_FLICKER_MISSES and row >= 0:
            add_event(scene, MEANS.flickers, 1.0, RETURN_MEMORY)
        elif stats.misses == MAX_FLICKER_MISSES and interior:
            add_event(scene, MEANS.flickers, 0.0, RETURN_MEMORY)
        absence = now - table.history[track, 0].time
        if row >= 0 and absence > FLICKER_SECONDS:
            overlap = iou(quad(hypotheses[track, LOW_NOISE]), quad(boxes[row]))
            add_event(scene, MEANS.returned, 1.0, RETURN_MEMORY)
            add_event(scene, MEANS.return_overlap, overlap, RETURN_MEMORY)
        elif row < 0 and interior and absence - step_seconds <= GIVEN_UP_SECONDS < absence:
            add_event(scene, MEANS.returned, 0.0, RETURN_MEMORY)


@jit
def add_event(scene: np.ndarray, mean: int, value: float, decay: float) -> None:
    """Add `value` to the running mean of index `mean`, after scaling its samples by `decay`."""
    scene[mean].total *= decay
    scene[mean].weight *= decay
    add_sample(scene, mean, value)
