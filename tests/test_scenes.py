"""Procedural scenes and the simulated detector."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gtr_plus import InputError
from gtr_plus.training.data.augmentation import AugmentationSettings, augment_scene
from gtr_plus.training.data.scenes import cameras
from gtr_plus.training.data.scenes.kinds import KINDS, generate_scene, list_scenes
from gtr_plus.training.data.scenes.world import Bodies, steer
from gtr_plus.training.data.simulation.detector import simulate_detector
from gtr_plus.training.data.simulation.embeddings import Embedder
from gtr_plus.training.data.simulation.noise import rough_noise


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), frames=st.sampled_from([1, 3, 40]))
def test_every_scene_is_sound_and_follows_from_its_seed(kind, seed, frames):
    changes = AugmentationSettings(frames=frames, figures=0.5, embeddings=0.5, decoys=0.7)
    clip, again = (augment_scene(kind, changes, np.random.default_rng(seed)) for _ in range(2))
    np.testing.assert_array_equal(clip.detections.boxes, again.detections.boxes)
    for rows in (clip.truth, clip.detections):
        assert (np.diff(rows.frames) >= 0).all() and (rows.frames < len(clip)).all()
        assert (rows.boxes[:, 2:] > rows.boxes[:, :2]).all() and np.isfinite(rows.boxes).all()
        assert ((rows.scores > 0) & (rows.scores <= 1)).all()
    assert len(set(zip(clip.truth.frames, clip.truth.ids, strict=True))) == len(clip.truth)
    last = len(clip) - 1
    assert not clip.picture or clip.picture(last).dtype == np.uint8
    assert not clip.embed or np.isfinite(clip.embed(last, clip.detections.at(last).boxes)).all()


def test_the_camera_projects_as_opencv_does_and_its_motion_follows_the_background():
    random = np.random.default_rng(0)
    camera = cameras.hand_held(cameras.aim_camera(random, 30, 20, 35), random, 10)
    camera = cameras.panning(camera, random, 10)
    points = np.tile(random.normal(0, 2, (6, 3)), (30, 1, 1))
    axes, lens = camera.axes()[7], np.diag([camera.focal[7], camera.focal[7], 1])
    turn, shift = cv2.Rodrigues(axes)[0], -axes @ camera.places[7]
    expected = cv2.projectPoints(points[7], turn, shift, lens, None)[0][:, 0]
    np.testing.assert_allclose(camera.project(points)[0][7], expected, atol=1e-6)

    still = np.zeros((30, 1, 3)), np.zeros((30, 1)), np.ones((30, 1, 3)), np.zeros((30, 1), int)
    clip = cameras.film(Bodies(*still), camera, 10)
    boxes = clip.truth.boxes
    error = np.abs(clip.follow_camera(boxes[0], 0) - boxes).max()
    assert error < 0.15 * np.abs(boxes - boxes[0]).max()


def test_walkers_step_aside():
    starts, wanted = np.array([[-3, 0.05], [3, -0.05]]), np.tile([[1.3, 0], [-1.3, 0]], (150, 1, 1))
    paths = steer(starts, wanted, wanted, 0.0, 0.75, 0.5, 30.0)
    assert np.linalg.norm(paths[:, 0] - paths[:, 1], axis=1).min() > 0.3
    assert paths[-1, 0, 0] > 1 and paths[-1, 1, 0] < -1


@pytest.fixture(scope="module")
def crowd():
    return max(
        (generate_scene("walkers", 100, np.random.default_rng(s)) for s in range(4)),
        key=lambda c: len(c.truth),
    )


def test_a_detector_s_errors_fade_along_each_object(crowd):
    truth = crowd.truth
    noise = rough_noise(truth, np.random.default_rng(0), 5, 20)[
        np.lexsort((truth.frames, truth.ids))
    ]
    assert noise.std() == pytest.approx(1, abs=0.05)
    assert (noise[5:] * noise[:-5]).mean() == pytest.approx(np.exp(-1), abs=0.05)


def test_false_boxes_are_many_and_mostly_weak(crowd):
    detectors = [simulate_detector(crowd, np.random.default_rng(seed)) for seed in range(12)]
    true, false = (np.concatenate([r.scores[(r.ids >= 0) == k] for r in detectors]) for k in (1, 0))
    assert len(false) > 0.1 * len(true)
    assert np.median(false) < 0.25 < 0.6 < np.median(true)


def test_simulated_embeddings_run_from_useless_to_nearly_perfect(crowd):
    first, later, shares = crowd.truth.at(0), crowd.truth.at(10), []
    for seed in range(30):
        embed = Embedder(crowd, np.random.default_rng(seed))
        distances = np.linalg.norm(embed(0, first.boxes)[:, None] - embed(10, later.boxes), axis=2)
        shares.append(
            (later.ids[distances.argmin(1)] == first.ids)[np.isin(first.ids, later.ids)].mean()
        )
    assert min(shares) < 0.2 and max(shares) > 0.8


def test_scenes_are_chosen_by_name_and_cannot_be_scored():
    assert [record.name for record in list_scenes("balls+belts")] == ["balls", "belts"]
    with pytest.raises(InputError, match="there are walkers"):
        list_scenes("bals")
    with pytest.raises(InputError, match="only to train"):
        list_scenes(None)[0].source()
