"""The changes to a training clip's labels, detections and embeddings."""

from dataclasses import replace

import numpy as np
import pytest

from gtr_plus.training.data import detector_changes, label_changes
from gtr_plus.training.data.clips import Clip, box_rows
from gtr_plus.training.data.embeddings import StoredEmbeddings, drop_embeddings
from gtr_plus.training.data.simulation.embeddings import Embedder

FRAME_COUNT = 60
SEEDS = pytest.mark.parametrize("seed", range(5))


def make_clip(object_count=12, lifetime=FRAME_COUNT, spacing=100):
    """Objects in a row, detected at score 0.9. With a short `lifetime`, they appear in turn."""
    frames, ids = np.divmod(np.arange(FRAME_COUNT * object_count), object_count)
    boxes = np.add([0.0, 100, 40, 200], spacing * ids[:, None] * [1, 0, 1, 0])
    start = (FRAME_COUNT - lifetime) * ids // object_count
    labels = box_rows(frames, ids, boxes)[(frames >= start) & (frames < start + lifetime)]
    detections = replace(labels, scores=np.where(labels.frames == 0, 0.05, 0.9))
    return Clip(detections, labels, np.arange(FRAME_COUNT) / 20, None, (1920.0, 1080.0))


def list_keys(rows):
    return sorted(zip(rows.frames.tolist(), rows.ids.tolist(), strict=True))


@SEEDS
def test_turnover_trims_labels_and_detections_alike_and_leaves_no_gap(seed):
    clip = label_changes.add_turnover(make_clip(), np.random.default_rng(seed))
    assert list_keys(clip.truth) == list_keys(clip.detections)
    assert len(clip.truth) < 12 * FRAME_COUNT
    for identity in np.unique(clip.truth.ids):
        assert (np.diff(clip.truth.frames[clip.truth.ids == identity]) == 1).all()


@SEEDS
def test_returns_merge_only_identities_that_are_never_in_view_together(seed):
    clip = label_changes.add_returns(make_clip(lifetime=8), np.random.default_rng(seed))
    assert len(np.unique(clip.truth.ids)) < 12
    assert sorted(set(list_keys(clip.truth))) == list_keys(clip.detections)


def test_only_hidden_objects_without_a_detection_lose_their_labels():
    clip = make_clip(3)
    labels = replace(clip.truth, visibility=np.where(clip.truth.ids == 0, 1.0, 0.0))
    clip = replace(clip, truth=labels, detections=clip.detections[clip.detections.ids == 1])
    changed = label_changes.unlabel_hidden_objects(clip, np.random.default_rng(0))
    assert np.bincount(changed.truth.ids).tolist() == [FRAME_COUNT, FRAME_COUNT]


@SEEDS
def test_nested_objects_are_labelled_and_shadows_are_not(seed):
    clip, rng = make_clip(30), np.random.default_rng(seed)
    nested = label_changes.add_nested_objects(clip, rng)
    assert len(nested.detections) > len(clip.detections)
    assert set(list_keys(nested.detections)) <= set(list_keys(nested.truth))
    shadowed = detector_changes.add_shadows(clip, rng)
    assert list_keys(shadowed.truth) == list_keys(clip.truth)
    assert 0.05 < np.median(shadowed.detections.scores[shadowed.detections.ids < 0]) < 0.4


@SEEDS
def test_thinned_detections_are_periodic(seed):
    clip = detector_changes.thin_detections(make_clip(), np.random.default_rng(seed))
    (period,) = set(np.diff(np.unique(clip.detections.frames)))
    assert period > 1


@SEEDS
def test_a_simulated_embedding_is_a_function_of_the_crop(seed):
    embedder = Embedder(make_clip(), np.random.default_rng(seed))
    embedder.noise_scale = 0
    background = np.array([[500.0, 600, 540, 700], [1500, 800, 1540, 900]])
    vectors = embedder(3, background)
    np.testing.assert_allclose(embedder(40, background[::-1].copy()), vectors[::-1])
    assert np.linalg.norm(vectors[0] - vectors[1]) > 1


def test_stored_vectors_are_found_by_frame_and_overlap():
    boxes = np.array([[0.0, 0, 10, 10], [20, 0, 30, 10], [0, 0, 10, 10]])
    stored = StoredEmbeddings(np.array([1, 1, 3]), boxes, np.array([[1.0], [2], [3]]))
    queries = np.array([[21.0, 0, 30, 10], [0, 0, 10, 10], [7, 0, 17, 10]])
    found = [stored.find_vectors(frame, queries).ravel().tolist() for frame in (1, 2, 3)]
    assert found == [[2, 1, 0], [0, 0, 0], [0, 3, 0]]


@SEEDS
def test_dropped_embeddings_are_zero_rows(seed):
    embed = drop_embeddings(lambda _, boxes: boxes, np.random.default_rng(seed))
    sums = np.concatenate([embed(frame, np.ones((20, 4))).sum(1) for frame in range(20)])
    assert set(sums) == {0, 4}
