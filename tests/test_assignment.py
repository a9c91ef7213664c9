import tracemalloc
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

from gtr_plus.tracking.association.assignment import match_matrix, match_pairs
from gtr_plus.tracking.boxes import pairwise_iou


@given(st.integers(0, 10**6), st.floats(-0.5, 0.8))
def test_sparse_matching_is_as_good_as_trying_everything(seed, threshold):
    random = np.random.default_rng(seed)
    scores, listed = random.uniform(-1, 1, (5, 5)), random.random((5, 5)) < 0.5
    rows, columns = np.nonzero(listed)
    chosen = match_pairs(rows, columns, scores[listed], threshold)
    gains = np.maximum(scores - threshold, 0) * listed
    best = max(gains[range(5), order].sum() for order in permutations(range(5)))
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    assert (scores[listed][chosen] - threshold).sum() == pytest.approx(best)


def test_iou_agrees_with_torchvision():
    boxes = np.sort(np.random.default_rng(0).uniform(0, 9, (20, 2, 2)), 1).reshape(20, 4)
    expected = box_iou(torch.tensor(boxes[:8]), torch.tensor(boxes[8:]))
    np.testing.assert_allclose(pairwise_iou(boxes[:8], boxes[8:]), expected)


@pytest.mark.parametrize("seed", range(4))
def test_the_sparse_solver_agrees_with_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random((300, 320)).round(1 + seed) * (rng.random((300, 320)) < 0.015)
    rows, columns = np.nonzero(scores)
    chosen = match_pairs(rows, columns, scores[rows, columns], 0.25)
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    expected = (scores[match_matrix(scores, 0.25)] - 0.25).sum()
    assert (scores[rows, columns][chosen] - 0.25).sum() == pytest.approx(expected, abs=1e-3)


def test_memory_is_linear_in_one_connected_component():
    rows = np.arange(10_000).repeat(3)
    columns = rows + np.tile([0, 1, 2], 10_000)
    scores = np.tile([0.5, 0.9, 0.4], 10_000)
    match_pairs(rows[:3000], columns[:3000], scores[:3000], 0.25)  # imports the solver
    tracemalloc.start()
    chosen = match_pairs(rows, columns, scores, 0.25)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (columns[chosen] == rows[chosen] + 1).sum() == 10_000
    assert peak_bytes < 20e6
