"""The model's inputs, as named blocks of columns. `tracking/features/` fills them in.

Checkpoints store these names and widths, so an older one gets zero weights for a new block, or for
new columns at the end of a block. Lengths are in box sizes, so nothing names a resolution.
"""

from collections import namedtuple
from itertools import accumulate
from typing import Any, NamedTuple


class Block(NamedTuple):
    start: int
    width: int


def declare(**widths: int) -> Any:
    """A named tuple of `Block`s that lie side by side. Compiled code reads it as constants."""
    blocks = map(Block, accumulate(widths.values(), initial=0), widths.values())
    return namedtuple("Schema", widths)(*blocks)


def width(schema: Any) -> int:
    return sum(block.width for block in schema)


NEIGHBOURS = 5  # boxes in a candidate's map; it comes first itself
HYPOTHESES = 9  # of where a track is now
OFFSETS = HYPOTHESES + 1  # boxes that a refinement may mix; the last is where the pixels point
COMPARISON = 9  # of two boxes: IoU, then the offsets of centre, size and edges
STRIPES = 4  # of a box, each with its own colour histogram

SCENE = declare(
    scores=3,  # running means: of all detections, of each frame's best, of tracked ones
    match_rates=2,  # detections that have an established track; such tracks that are detected
    motion_errors=5,  # of three hypotheses; the step from the last box; the change of size
    youth=1,  # fades over the first frames
    frame_interval=1,
    known=2,  # the camera's motion; the frame's size
    returns=3,  # of lost tracks: the share that came back, its evidence, and how near to forecast
    weak_share=1,  # of the detections
    tracked_occlusion=1,  # high where the detector finds what is mostly hidden
    long_interval=1,  # between frames, where `frame_interval` ends
    points=1,  # the boxes are squares around points
    sparsity=2,  # the fraction of frames without detections; whether this frame has none
    turnover=1,  # tracks that start away from the border, per tracked detection
    fast_fraction=1,  # of the matched steps, those over FAST_STEP box sizes
    flickers=1,  # of tracks that miss a detection, the fraction that is matched again at once
)
CANDIDATE = declare(
    occlusion=2,  # by boxes in front, and by boxes behind
    crowding=1,  # the cover by all boxes, summed
    rival_overlap=2,  # IoU with a stronger detection, and with a weaker one
    occludes=1,  # the most that it covers of another box
    relative_size=3,  # width and height against boxes on its row of the image, and their number
    borders=3,  # nearness to the sides, the top and the bottom
    score=4,  # plain, as a logit, and against the scene's tracked and best scores
    is_proposal=1,
    scene=width(SCENE),
    aspect=1,
    scene_size=3,  # against the tracked boxes' mean size, plain and standardized; against the frame
)
NEIGHBOUR = declare(
    role=2,  # it is the candidate itself; it is a proposal
    score=2,  # plain, and against the candidate's
    cover=1,
    comparison=COMPARISON,
)
TRACK = declare(
    mean_scores=2,  # long-term and short-term
    hit_rate=1,
    confidence=2,  # at its last detection, and its mean
    affinity=2,  # the same
    occlusion=2,  # at its last detection
    absence=3,  # frames, whether there are none, and seconds
    age=2,
    established=1,
    last_score=1,
    size_change=2,  # its last box against its average
    prediction_error=4,
    fast_velocity=4,  # by the filter of high process noise
    slow_velocity=2,  # by that of low process noise
    predicted_borders=3,
    last_borders=3,
    scene=width(SCENE),
    latest_answer=2,  # the model's confidence a frame ago, and whether that was enough
    appearance=5,
    best_score=2,  # plain, and as a logit
    travel=1,  # the farthest that it has been from its average place
    last_step=2,
    embedding=5,
    mean_crowding=1,  # over its detections; an occluded object has a reason to score low
)
PAIR = declare(
    score_change=3,  # against the track's last, short-term and long-term scores
    relative_error=4,  # the miss of the prediction, against the track's usual one
    mahalanobis=2,  # by each filter
    inside_prediction=1,
    hypotheses=HYPOTHESES * COMPARISON,
    appearance=8 + 2 * STRIPES,
    embedding=6,
    scene_error=3,  # the distances to three hypotheses, against the scene's mean for each
)
PAIR_QUERY = declare(
    score_change=1,
    as_seen=COMPARISON,  # the query's box, against the candidate
    extrapolated=COMPARISON,  # the same, moved on at the query's own velocity
    embedding=2,  # the query's own view, against the candidate's
)

# Each schema, and the layer whose first columns read it.
INPUTS = {
    "candidate": (CANDIDATE, "evidence.candidate.0.weight"),
    "neighbour": (NEIGHBOUR, "encoder.tokenizer.embed.0.weight"),
    "track": (TRACK, "evidence.track.0.weight"),
    "pair": (PAIR, "evidence.pair.weight"),
    "pair_query": (PAIR_QUERY, "scorer.query.weight"),
}


def input_widths() -> dict[str, dict[str, int]]:
    """The schemas as a checkpoint stores them."""
    return {
        name: {field: block.width for field, block in schema._asdict().items()}
        for name, (schema, _) in INPUTS.items()
    }


CANDIDATE_WIDTH, NEIGHBOUR_WIDTH, SCENE_WIDTH = width(CANDIDATE), width(NEIGHBOUR), width(SCENE)
TRACK_WIDTH, PAIR_WIDTH, PAIR_QUERY_WIDTH = width(TRACK), width(PAIR), width(PAIR_QUERY)

# Single values that the model reads by name, and that the thesis's equations define.
CUES, QUERY_WIDTH = 3, 4
CUE_SCORE, CUE_INJECTED, CUE_STALENESS = range(CUES)
QUERY_SCORE, QUERY_SPEED, QUERY_ACCELERATION, QUERY_AGE = range(QUERY_WIDTH)
