"""Appearance as RoI features from a detector or a backbone, as in GTR, GPAT and MQTFormer."""

import numpy as np

from gtr_plus.tracking.appearance.base import Appearance, Comparison, View
from gtr_plus.tracking.association.candidates import Candidates
from gtr_plus.tracking.inputs import Detections
from gtr_plus.tracking.state.table import TrackTable


class RoiAppearance(Appearance):
    """The model compares these itself, through its tokens. A track remembers its latest.

    Nothing here looks inside a feature, so training can put a row number in its place.
    """

    def __init__(self, map_shape: tuple[int, ...]) -> None:
        super().__init__(map_shape)
        self.memory_shape = map_shape

    def extract(self, detections: Detections, view: View) -> np.ndarray:
        if detections.descriptors is None:  # a frame with no detections
            return np.zeros((len(detections.boxes), *self.map_shape), np.float32)
        return detections.descriptors

    def extend(
        self, table: TrackTable, candidates: Candidates, descriptors: np.ndarray, view: View
    ) -> np.ndarray:
        injecting = candidates.pair_track[candidates.pair_candidate >= candidates.detections]
        return np.concatenate([descriptors, table.appearance[injecting]])

    def compare(
        self,
        table: TrackTable,
        scene: np.ndarray,
        candidates: Candidates,
        descriptors: np.ndarray | None,
    ) -> Comparison:
        assert descriptors is not None
        return super().compare(table, scene, candidates, None)._replace(maps=descriptors)

    def remember(
        self, table: TrackTable, scene: np.ndarray, tracks: np.ndarray, descriptors: np.ndarray
    ) -> None:
        table.appearance[tracks] = descriptors
