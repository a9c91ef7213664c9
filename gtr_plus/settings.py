"""Every option of the model and the tracker. Checkpoints and Detectron2 configs mirror these.

The defaults are GTR+. The configs of GTR, GPAT and MQTFormer pick other parts.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from gtr_plus.errors import InputError
from gtr_plus.utils.checks import NOT_NEGATIVE, POSITIVE, UNIT, Range, check_names, check_value

DEFAULT_FPS = 30.0  # where neither the source nor the caller states one
USUAL_CONF = 0.3
MAX_FRAMES = 10_000  # of a window or a look-ahead

MODEL_VALUES: dict[str, Range | tuple[str, ...]] = {
    **dict.fromkeys(("channels", "heads", "roi_size", "evidence_channels", "queries"), Range(1)),
    **dict.fromkeys(("appearance_channels", "rivalry_rounds", "decoder_layers"), NOT_NEGATIVE),
    "queries_from": ("tracks", "detections"),
    "weights_act_on": ("logits", "feature", "attention"),
}
TRACKER_VALUES: dict[str, Range | tuple[str, ...]] = {
    **dict.fromkeys(("window", "min_length"), Range(1, MAX_FRAMES)),
    **dict.fromkeys(("predictor_score", "min_score", "conf", "report_margin"), UNIT),
    **dict.fromkeys(
        ("start_threshold", "report_threshold", "trusted_score", "proposal_threshold"), UNIT
    ),
    **dict.fromkeys(("max_coast_seconds", "memory_seconds", "centre_gate", "reach"), NOT_NEGATIVE),
    "exit_seconds": NOT_NEGATIVE,
    **dict.fromkeys(("match_threshold", "loyalty", "calming"), Range(0, 100)),
    "query_choice": ("even", "recent", "clear"),
    "decay": Range(0, 1, excludes_low=True),
    "max_lost_seconds": POSITIVE,
    "score_temperature": Range(0.1, 10),
    "look_ahead": Range(0, MAX_FRAMES),
}
# The values at which the look-ahead's settings describe the online output.
ONLINE = {"look_ahead": 0, "min_length": 1, "fill_gaps": False}
OTHER_TRACKERS_NAMES = {
    **dict.fromkeys(("max_age", "track_buffer", "lost_track_buffer"), "max_lost_seconds"),
    **dict.fromkeys(("min_hits", "n_init"), "min_length"),
    **dict.fromkeys(("det_thresh", "track_thresh", "new_track_thresh", "confidence"), "conf"),
    "frame_rate": "fps",
    "imgsz": "image_size",
}


@dataclass(frozen=True)
class ModelSettings:
    """What is fixed by training."""

    channels: int = 32  # of a token
    heads: int = 2
    appearance_channels: int = 0  # of an RoI feature; 0 needs none
    roi_size: int = 7
    geometry: bool = True  # learned evidence on nearby pairs, normalised both ways
    evidence_channels: int = 96
    rivalry_rounds: int = 2
    full_window: bool = False  # encode the whole window on every frame, not each token once
    encoder_cbam: bool = True
    decoder_cbam: bool = True
    scorer_cbam: bool = False  # with geometry: a third block, over each pair's queries
    cbam_residual: bool = False  # add each block's output to its input
    decoder_layers: int = 1
    queries_from: str = "tracks"  # or "detections", as in GTR and GPAT
    queries: int = 3  # a track; 1 turns multi-query fusion off
    weights_act_on: str = "logits"  # or "feature", or "attention"
    similarity_weight: bool = True
    confidence_weight: bool = True
    motion_weight: bool = True
    learned_weight: bool = True  # a learned factor on their sum; needs geometry, acts on logits
    box_head: bool = True  # learned confidence and refinement; without it, the detector's own

    def __post_init__(self) -> None:
        _check_fields(self, MODEL_VALUES)
        if self.channels % self.heads:
            raise InputError(f"heads ({self.heads}) must divide channels ({self.channels})")
        if not self.geometry and self.appearance_channels <= 0:
            raise InputError("a model needs geometry, appearance_channels or both")
        if self.scorer_cbam and not self.geometry:
            raise InputError("scorer_cbam needs geometry")
        if self.queries_from == "detections":
            if self.geometry or not self.full_window:
                raise InputError("queries from detections need full_window, and no geometry")
            if (self.queries, self.weights_act_on) != (1, "logits"):
                raise InputError("a detection is one query, with no weights: set queries to 1")

    @property
    def appearance_shape(self) -> tuple[int, int, int]:
        return self.appearance_channels, self.roi_size, self.roi_size


@dataclass(frozen=True)
class TrackerSettings:
    """What may change after training. `Tracker` and `track` take these as keywords.

    docs/reporting.md explains each.
    """

    window: int = 22  # boxes that a track remembers; frames, with a full-window encoder
    query_choice: str = "even"  # or "recent", or "clear": the clearest box of each part
    camera_compensation: bool = True
    reach: float = 6.0  # with geometry: box sizes that an object may move in a frame; 0 is about 1
    injection: bool = True
    max_coast_seconds: float = 2.0  # for which a lost track injects
    predictor_score: float = 0.0  # above 0, GPAT's rule: only such detections feed the filter
    min_score: float = 0.02  # weaker detections are ignored
    conf: float = USUAL_CONF  # detector score that a track must have reached to be reported
    match_threshold: float = 0.25
    loyalty: float = 1.0  # extra affinity for carrying on, so that near ties do not flip ids
    calming: float = 1.5  # with geometry: more of it for a track that keeps leaping between boxes
    decay: float = 1.0  # GTR's rule: scores fade by this a frame
    iou_rule: bool = False  # GTR's rule: a score is at least the IoU with the track's last box
    centre_gate: float = 0.0  # GTR's rule: largest squared distance, in box diagonals; 0 is off
    start_threshold: float = 0.25  # confidence that starts an unreported track
    report_threshold: float = 0.45  # confidence that reports a box
    report_margin: float = 0.25  # with geometry: more to start reporting, and less to go on
    proposal_threshold: float = 0.6  # with geometry: confidence that reports a predicted box
    trusted_score: float = 0.5  # with geometry: detector score that reports a box; 0 is off
    score_temperature: float = 1.6  # with geometry: the model is too sure, so this divides logits
    max_lost_seconds: float = 5.0
    exit_seconds: float = 0.5  # with geometry: after which an exit may end a track; 0 is off
    pixels: bool = True  # with geometry and no RoI features: use the frame's pixels as appearance
    memory_seconds: float = 10.0  # the limit for a lost track whose pixels were seen
    look_ahead: int = 8  # frames, for files only. It makes the next two possible
    min_length: int = 3  # detections that confirm a track
    fill_gaps: bool = True  # of up to two frames

    def __post_init__(self) -> None:
        _check_fields(self, TRACKER_VALUES)

    def changed(self, **changes: Any) -> Self:
        """With these fields changed, and those that would otherwise undo the change."""
        check_names(changes, vars(self), OTHER_TRACKERS_NAMES)
        changed = replace(self, **changes)
        return replace(changed, **changed.followers(changes))

    def followers(self, given: Collection[str]) -> dict[str, Any]:
        """The values of the fields that follow the `given` ones, unless they are given too."""
        values: dict[str, Any] = {}
        if "max_lost_seconds" in given:
            values["memory_seconds"] = self.max_lost_seconds
        if "min_length" in given:
            values["look_ahead"] = max(self.look_ahead, self.min_length - 1)
        # The detector's score must not override a threshold that the caller has raised.
        thresholds = {"start_threshold", "report_threshold"}.intersection(given)
        if any(getattr(self, name) > getattr(TrackerSettings, name) for name in thresholds):
            values["trusted_score"] = 0.0
        if "report_threshold" in given and self.report_threshold < TrackerSettings.report_threshold:
            values["proposal_threshold"] = 0.0
        return {name: value for name, value in values.items() if name not in given}


def _check_fields(settings: Any, allowed: Mapping[str, Range | tuple[str, ...]]) -> None:
    for field in fields(settings):
        value, kind = getattr(settings, field.name), type(field.default)
        plain = check_value(field.name, value, kind, allowed.get(field.name, ()))
        object.__setattr__(settings, field.name, plain)  # a NumPy scalar would not load again


def refuse_look_ahead(given: Mapping[str, Any], what: str) -> None:
    """For `what` gives the online output alone, and would ignore these settings."""
    for name, online in ONLINE.items():
        if given.get(name, online) != online:
            raise InputError(
                f"{what}, so it cannot look ahead and {name} must be {online}, not {given[name]}; "
                "that setting is for tracking a file"
            )
