"""The interface between the tracker and whatever describes how objects look."""

from typing import NamedTuple

import numpy as np

from gtr_plus.modeling.schema import PAIR, TRACK
from gtr_plus.tracking.association.candidates import Candidates, Gated
from gtr_plus.tracking.inputs import Detections
from gtr_plus.tracking.state.table import TrackTable


class View(NamedTuple):
    """A frame's pixels, if the caller gave them."""

    picture: np.ndarray | None  # (height, width, 3), at any scale
    frame_size: tuple[float, float] | None  # of the image that the boxes lie in


class Comparison(NamedTuple):
    """What appearance tells the model of N candidates, T tracks and P pairs."""

    maps: np.ndarray  # (N, channels, size, size): RoI features, from which tokens are made
    tracks: np.ndarray  # (T, TRACK.appearance.width)
    pairs: np.ndarray  # (P, PAIR.appearance.width)
    shifts: np.ndarray  # (P, 2): where a track's pixels lie in a candidate, in box sizes


class Appearance:
    """Tracks by boxes alone. A subclass overrides the steps that it has something to add to.

    It holds no state. A *descriptor* is one box's row of a float32 array, and each track's memory
    is its row of `TrackTable.appearance`. The steps that take descriptors are called only where
    `extract` gave some, except `compare`.

    Args:
        map_shape: of one RoI feature, as the model takes it.
    """

    uses_pixels = False

    def __init__(self, map_shape: tuple[int, ...]) -> None:
        self.map_shape = map_shape
        self.memory_shape: tuple[int, ...] = (0,)

    def extract(self, detections: Detections, view: View) -> np.ndarray | None:
        """The detections' descriptors, or None if this frame has none."""
        return None

    def adapt_to_lighting(
        self, table: TrackTable, gated: Gated, boxes: np.ndarray, descriptors: np.ndarray
    ) -> None:
        """Renew the tracks' memory if the descriptors of the (n, 4) `boxes` all changed at once."""

    def propose(
        self, table: TrackTable, scene: np.ndarray, gated: Gated, descriptors: np.ndarray
    ) -> np.ndarray:
        """(T, k): detections beyond its gate that may re-identify each track, then -1."""
        return np.zeros((len(table.stats), 0), np.int64)

    def extend(
        self, table: TrackTable, candidates: Candidates, descriptors: np.ndarray, view: View
    ) -> np.ndarray:
        """The descriptors of all the candidates: the detections', then the proposals'."""
        raise NotImplementedError

    def compare(
        self,
        table: TrackTable,
        scene: np.ndarray,
        candidates: Candidates,
        descriptors: np.ndarray | None,
    ) -> Comparison:
        """Zeros mean that nothing is known."""
        pairs = len(candidates.pair_track)
        return Comparison(
            maps=np.zeros((len(candidates.boxes), *self.map_shape), np.float32),
            tracks=np.zeros((len(table.stats), TRACK.appearance.width), np.float32),
            pairs=np.zeros((pairs, PAIR.appearance.width), np.float32),
            shifts=np.zeros((pairs, 2), np.float32),
        )

    def remember(
        self, table: TrackTable, scene: np.ndarray, tracks: np.ndarray, descriptors: np.ndarray
    ) -> None:
        """Update the rows `tracks`, whose new detections have these descriptors."""
        raise NotImplementedError
