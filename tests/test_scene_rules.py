"""The rules that weigh the model's output against the detector's scores and the scene."""

import numpy as np
import pytest
from helpers import SIZE, assert_same_tracks, render, walkers

from gtr_plus import InputError, Tracker
from gtr_plus.checkpoint import load_checkpoint
from gtr_plus.tracking.state.scene import MEANS

BOX = np.array([100.0, 100, 140, 200])
RIGHT = np.array([1.0, 0, 1, 0])


def make_tracker(override, **settings):
    """A tracker at 10 frames a second, whose model's outputs are replaced by `override(graph)`."""
    tracker = Tracker(10, SIZE, weights=load_checkpoint(), **settings)
    predict = tracker.model.predict
    tracker.model.predict = lambda graph: predict(graph)._replace(**override(graph))
    return tracker


def make_outputs(confidence):
    """Link each track to any detection near it, with this confidence in every box."""

    def override(graph):
        logit = np.log(confidence / (1 - confidence))
        distances = np.abs(graph.pair_offsets[:, 2]).max(1)
        return {
            "affinities": graph.pair_detected * (1 - 0.3 * distances),
            "birth_logits": np.full(len(graph.cues), logit),
            "confidence_logits": np.full(len(graph.pairs), logit),
        }

    return override


@pytest.mark.parametrize(
    ("score", "settings", "expected"),
    [
        (0.9, {}, [1, 1, 1, 1]),
        (0.35, {}, [0, 0, 1, 1]),
        (0.25, {}, [0, 0, 0, 0]),
        (0.15, {"conf": 0.1}, [0, 0, 1, 1]),
        (0.9, {"trusted_score": 0}, [0, 0, 0, 0]),
        (0.9, {"report_threshold": 0.6}, [0, 0, 0, 0]),
        (0.9, {"start_threshold": 0.6}, [0, 0, 0, 0]),
    ],
)
def test_the_detector_score_overrules_the_model(score, settings, expected):
    tracker = make_tracker(make_outputs(0.01), **settings)
    assert [len(tracker.update([BOX], [score])) for _ in range(4)] == expected


@pytest.mark.parametrize(("confidence", "expected"), [(0.01, [0] * 4), (0.2, [0, 0, 2, 2])])
def test_the_model_may_reject_overlapping_detections(confidence, expected):
    tracker = make_tracker(make_outputs(confidence))
    assert [len(tracker.update([BOX, BOX + 10 * RIGHT], [0.9] * 2)) for _ in range(4)] == expected


@pytest.mark.parametrize(
    ("return_rate", "settings", "expected"),
    [(1, {}, [1, 1, 1]), (0.3, {}, [1, 0, 0]), (0.3, {"proposal_threshold": 0}, [1, 1, 1])],
)
def test_predicted_boxes_need_the_support_of_earlier_returns(return_rate, settings, expected):
    tracker = make_tracker(make_outputs(0.8), **settings)
    tracker._core.scene[MEANS.returned] = 20 * return_rate, 20
    tracker._core.scene[MEANS.return_overlap] = 14, 20
    tracker.update([BOX], [0.9])
    assert [len(tracker.update([], [])) for _ in range(3)] == expected


@pytest.mark.parametrize(
    ("arrival_count", "exit_x", "settings", "keeps_id"),
    [
        (0, 600, {}, True),
        (3, 600, {}, False),
        (3, 400, {}, True),
        (3, 600, {"exit_seconds": 0}, True),
    ],
)
def test_an_exit_ends_a_track_where_arrivals_prevail(arrival_count, exit_x, settings, keeps_id):
    tracker = make_tracker(make_outputs(0.9), **settings)
    for index in range(60):
        boxes = [np.add([0, 250, 40, 350], (exit_x - 5 * (59 - index)) * RIGHT)]
        for lane in range(min(arrival_count, index // 12)):
            x = 3 * (index - 12 * (lane + 1))
            boxes.append([x, 70 * lane + 20, x + 30, 70 * lane + 70])
        tracks = tracker.update(boxes, [0.9] * len(boxes))
    assert tracks.ids[tracks.detection_index == 0] == 1
    for _ in range(8):
        tracker.update([], [])
    ids = []
    for _ in range(2):
        tracks = tracker.update(boxes[:1], [0.9])
        ids += tracks.ids[tracks.detection_index == 0].tolist()
    assert ids == [1 if keeps_id else arrival_count + 2] * 2
    assert (1 in tracker.live_ids) == keeps_id


@pytest.mark.parametrize("motion", [np.zeros((2, 3)), np.eye(3), np.full((2, 3), np.nan), "abc"])
def test_a_bad_camera_motion_leaves_the_tracker_unchanged(motion):
    scene = walkers(3)
    images = [np.roll(image, 4 * index, 1) for index, image in enumerate(render(scene))]
    tracker, reference = Tracker(20, SIZE), Tracker(20, SIZE)
    for boxes, image in zip(scene, images, strict=True):
        with pytest.raises(InputError, match="camera_motion"):
            tracker.update(boxes, [0.9] * 4, frame=image, camera_motion=motion)
        results = ([each.update(boxes, [0.9] * 4, frame=image)] for each in (tracker, reference))
        assert_same_tracks(*results)
    assert tracker.camera_motion[0, 2] == pytest.approx(4, abs=0.5)
