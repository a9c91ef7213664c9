"""What a counter stores for each track. All of it converts to JSON and back."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

MIN_JITTER_SAMPLES = 2
JITTER_SMOOTHING = 0.05  # the weight of a new sample in the running mean


class Observation(NamedTuple):
    """A track's box in one frame."""

    seconds: float
    frame: int
    elapsed: float  # of the `FrameClock`
    anchor: list[float]
    box: list[float]


class Crossing(NamedTuple):
    """A track's anchor has passed a region's boundary."""

    seconds: float
    frame: int
    direction: str  # "in" or "out"


@dataclass
class RegionState:
    """The relation of one track to one region."""

    depth: float  # at the latest detection; negative outside
    pending: Crossing | None = None  # it awaits confirmation
    totals: dict[str, float] = field(default_factory=lambda: {"in": 0, "out": 0, "seconds": 0})

    @property
    def is_inside(self) -> bool:
        return self.depth >= 0


@dataclass
class TrackState:
    """A track that has been detected, and has not ended."""

    class_name: str
    first: Observation
    last: Observation  # the latest detection
    regions: dict[str, RegionState] = field(default_factory=dict)
    predictions: list[Observation] = field(default_factory=list)  # since `last`
    detection_count: int = 1
    is_lost: bool = False
    step: list[float] = field(default_factory=list)  # of the anchor, to `last`
    mean_jitter: float = 0.0

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Invert `dataclasses.asdict`, after JSON has turned the tuples into lists."""
        track = cls(**values)
        track.first = Observation(*values["first"])
        track.last = Observation(*values["last"])
        track.predictions = [Observation(*fields) for fields in values["predictions"]]
        for name, fields in values["regions"].items():
            pending = fields["pending"] and Crossing(*fields["pending"])
            track.regions[name] = RegionState(fields["depth"], pending, fields["totals"])
        return track

    @property
    def jitter(self) -> float:
        """The mean change of the anchor's step between detections; infinite while unknown."""
        return self.mean_jitter if self.detection_count - 2 >= MIN_JITTER_SAMPLES else math.inf

    def add_detection(self, detection: Observation) -> None:
        """Make `detection` the latest one."""
        step = [new - old for new, old in zip(detection.anchor, self.last.anchor, strict=True)]
        if self.step:
            weight = max(1 / (self.detection_count - 1), JITTER_SMOOTHING)
            self.mean_jitter += weight * (math.dist(step, self.step) - self.mean_jitter)
        self.step = step
        self.last = detection
        self.predictions = []
        self.detection_count += 1
        self.is_lost = False
