"""The shortcuts of `Tracker.update` give what the plain ways give."""

import os

import numpy as np
import pytest
import torch
from helpers import SIZE, render, walkers
from hypothesis import given
from hypothesis import strategies as st

from gtr_plus import Tracker
from gtr_plus.checkpoint import Checkpoint, load_checkpoint
from gtr_plus.modeling.model import AssociationModel
from gtr_plus.modeling.runtime import ExportedModel, StoredModel
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.tracking.boxes import distance
from gtr_plus.tracking.spatial_index import grown, index_boxes, overlapping


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("trained", [True, False])
def test_the_exported_graph_agrees_with_pytorch(trained, count):
    """It fails once `modeling/` has changed; run tools/export_graph.py then."""
    torch.manual_seed(0)
    weights = StoredModel.of(AssociationModel(ModelSettings())).weights
    blank = Checkpoint(StoredModel(ModelSettings(), weights), TrackerSettings())
    tracker = Tracker(20, SIZE, weights=load_checkpoint() if trained else blank)
    exported, compared = tracker.model.predict, []
    assert isinstance(exported, ExportedModel)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"

    def both(graph):
        for fast, plain in zip(exported(graph), tracker.model.network.predict(graph), strict=True):
            np.testing.assert_allclose(fast, plain, atol=1e-4, rtol=1e-4)
        compared.append(len(graph.pairs))
        return exported(graph)

    tracker.model.predict = both
    scene = [
        boxes[: (count, 1, 0, count)[i // 5]] for i, boxes in enumerate(walkers(20, count, noise=3))
    ]
    for boxes, image in zip(scene, render(scene), strict=True):
        tracker.update(boxes, [0.9] * len(boxes), frame=image)
    assert max(compared) >= count


@given(st.integers(0, 10**6), st.integers(0, 40), st.floats(0.2, 4))
def test_the_index_misses_no_box_within_reach(seed, count, radius):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 600, (count + 1, 2))
    query, *boxes = np.hstack([corners, corners + np.exp(random.uniform(1, 6, corners.shape))])
    index = index_boxes(np.reshape(boxes, (-1, 4)), radius)
    found = overlapping(index, grown(tuple(query), radius)).tolist()
    near = {row for row, box in enumerate(boxes) if distance(tuple(query), tuple(box)) < radius}
    assert near <= set(found)
    assert len(set(found)) == len(found)
