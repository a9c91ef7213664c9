"""Both shipped models on kinds of scene and detector that the real training sets lack."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gtr_plus import Tracker
from gtr_plus.checkpoint import load_checkpoint

FRAME_SIZE = 1920, 1080


@pytest.fixture(scope="module", params=[None, "open"])
def weights(request):
    return load_checkpoint(request.param)


def make_boxes(centres, sides, noise=0.01, seed=0):
    """(frames, objects, 2) centres -> (frames, objects, 4) boxes with jitter."""
    sides = np.broadcast_to(sides, np.shape(centres))
    boxes = np.dstack([centres - sides / 2, centres + sides / 2])
    return boxes + np.tile(sides, 2) * np.random.default_rng(seed).normal(0, noise, boxes.shape)


def track_objects(tracker, frames, scores=0.9, classes=None):
    """Return the id of each frame's inputs, (frames, objects), with 0 for an unreported one."""
    ids = np.zeros(frames.shape[:2], int)
    for index, boxes in enumerate(frames):
        tracks = tracker.update(boxes, np.broadcast_to(scores, len(boxes)), classes)
        detected = tracks.detection_index >= 0
        ids[index, tracks.detection_index[detected]] = tracks.ids[detected]
    return ids


def compute_link_recall(ids):
    return ((ids[1:] == ids[:-1]) & (ids[1:] > 0)).mean()


@pytest.mark.parametrize("score", [0.35, 0.45, 0.55, 0.7])
@pytest.mark.parametrize("sides", [(250, 100), (40, 40)])
def test_a_still_box_above_conf_is_reported(weights, sides, score):
    centres = [[(100 + 5 * index, 300), (900, 800)] for index in range(150)]
    boxes = make_boxes(np.array(centres), [(80, 200), sides])
    ids = track_objects(Tracker(30, FRAME_SIZE, weights=weights), boxes, [0.92, score])
    assert (ids[3:] == [1, 2]).all()


def test_a_car_that_waits_in_a_queue_is_reported(weights):
    distances = np.minimum(8 * np.arange(500), 600)[:, None]
    centres = np.dstack([distances + np.array([200, 380, 560]), np.full((500, 3), 600)])
    boxes = make_boxes(centres, (220, 110))
    ids = track_objects(Tracker(25, FRAME_SIZE, weights=weights), boxes, [0.9, 0.55, 0.9])
    assert compute_link_recall(ids[3:]) == 1


@pytest.mark.parametrize("speed", [0, 4])
@pytest.mark.parametrize("fps", [10, 30])
def test_the_box_of_a_vanished_object_ends(weights, fps, speed):
    centres = [[(600 + speed * index, 500), (200 + index, 900)] for index in range(120)]
    boxes = make_boxes(np.array(centres), (80, 200))
    tracker = Tracker(fps, FRAME_SIZE, weights=weights)
    track_objects(tracker, boxes[:60])
    predicted_count = sum(len(tracker.update(frame[1:], [0.9])) - 1 for frame in boxes[60:])
    assert predicted_count <= 0.3 * fps


@pytest.mark.parametrize("period", [3, 5, 10])
@pytest.mark.parametrize("score", [0.7, 1.0])
def test_detections_on_key_frames_keep_their_track(weights, period, score):
    boxes = make_boxes(np.array([[(200 + 3 * index, 500)] for index in range(200)]), (60, 130), 0)
    tracker, ids = Tracker(30, FRAME_SIZE, weights=weights), []
    for index, frame in enumerate(boxes):
        detections = frame[: int(index % period == 0)]
        tracks = tracker.update(detections, [score] * len(detections))
        ids += tracks.ids[tracks.detection_index >= 0].tolist()
    assert ids == [1] * len(boxes[::period])


@pytest.mark.parametrize("seed", range(2))
def test_brownian_particles_are_linked_as_by_least_squares_assignment(weights, seed):
    rng = np.random.default_rng(seed)
    starts = 50.0 * np.indices((12, 12)).reshape(2, -1).T + rng.uniform(-15, 15, (144, 2))
    points = starts + rng.normal(0, 7.5, (25, 144, 2)).cumsum(0)
    assignments = [
        linear_sum_assignment(cdist(before, after, "sqeuclidean"))[1]
        for before, after in pairwise(points[2:])
    ]
    recall = compute_link_recall(track_objects(Tracker(30, weights=weights), points, 1.0)[2:])
    assert recall >= np.mean(assignments == np.arange(144)) - 0.03


def test_cars_are_tracked_at_one_frame_a_second(weights):
    starts, steps = np.array([(120, 200), (1800, 500), (150, 800)]), [(200, 0), (-180, 0), (150, 5)]
    boxes = make_boxes(starts + np.arange(9)[:, None, None] * steps, (120, 60))
    assert compute_link_recall(track_objects(Tracker(1, FRAME_SIZE, weights=weights), boxes)) == 1


@pytest.mark.parametrize("speed", [1, 2, 3])
@pytest.mark.parametrize("player_count", [0, 6])
def test_a_fast_ball_is_tracked(weights, player_count, speed):
    times = np.arange(25)[:, None, None]
    ball = (100, 700) + times * (22 * speed, -25) + times**2 * (0, 1)
    players = np.c_[250 * np.arange(player_count) + 200, np.full(player_count, 650)] + times * (
        3,
        0,
    )
    boxes = make_boxes(np.hstack([ball, players]), [(22, 22)] + [(70, 190)] * player_count)
    ids = track_objects(Tracker(30, FRAME_SIZE, weights=weights), boxes, 0.85)
    assert compute_link_recall(ids) == 1


@pytest.mark.parametrize("classes", [None, [0, 1, 24]])
def test_a_rider_with_a_bicycle_and_a_backpack_is_three_tracks(weights, classes):
    centres = np.array([(200, 500), (200, 590), (180, 460)]) + np.arange(100)[:, None, None] * (
        9,
        0,
    )
    boxes = make_boxes(centres, [(80, 220), (200, 130), (45, 70)])
    ids = track_objects(Tracker(30, FRAME_SIZE, weights=weights), boxes, [0.9, 0.8, 0.6], classes)
    assert compute_link_recall(ids[3:]) == 1


@pytest.mark.parametrize("same_object", [True, False])
@pytest.mark.parametrize(("dimension", "common_offset"), [(128, 0), (512, 0), (256, 2)])
def test_a_lone_object_is_reidentified(weights, dimension, common_offset, same_object):
    rng = np.random.default_rng(0)
    identities = rng.normal(common_offset, 1, (2, dimension))
    tracker, ids = Tracker(30, FRAME_SIZE, weights=weights), []
    for identity, x_range in ((0, (900, 1850)), (int(not same_object), (70, 900))):
        centres = np.linspace([(x_range[0], 600)], [(x_range[1], 600)], 70)
        for boxes in make_boxes(centres, (150, 400)):
            vector = identities[identity] + rng.normal(0, 0.3, dimension)
            tracks = tracker.update(boxes, [0.9], embeddings=[vector])
        ids += tracks.ids[tracks.detection_index == 0].tolist()
        for _ in range(60):
            tracker.update([], [])
    assert ids == ([1, 1] if same_object else [1, 2])


@pytest.mark.parametrize("offset", [1.5e7, -4e9, 9e11])
@pytest.mark.parametrize("as_points", [True, False])
def test_the_origin_of_the_coordinates_changes_no_id(weights, offset, as_points):
    centres = np.array([(0, 0), (3, 5), (8, 10)]) + np.arange(30)[:, None, None] * (0.1, 0)
    frames = centres if as_points else make_boxes(centres, (1, 2))
    ids = track_objects(Tracker(10, weights=weights), frames + offset)
    assert compute_link_recall(ids) == 1


@pytest.mark.parametrize("object_count", [1, 3])
@pytest.mark.parametrize("gains", [(0.25, 0.25, 0.25), (0.3, 1, 1.6), "greyscale"])
def test_ids_survive_a_change_of_lighting(weights, gains, object_count):
    boxes = np.add([40, 150, 170, 220], 200 * np.arange(object_count)[:, None] * [1, 0, 1, 0])
    image = np.full((360, 640, 3), 110, np.uint8)
    for box, colour in zip(boxes, [(40, 40, 190), (200, 190, 180), (150, 60, 20)], strict=False):
        image[box[1] : box[3], box[0] : box[2]] = colour
    relit = (
        0.6 * image.mean(2, keepdims=True).repeat(3, 2) if gains == "greyscale" else image * gains
    )
    tracker = Tracker(10, weights=weights, camera_compensation=False)
    for frame in [image] * 20 + [relit.clip(0, 255).astype(np.uint8)] * 20 + [image] * 5:
        tracks = tracker.update(boxes, [0.9] * object_count, frame=frame)
        assert tracks.ids.tolist() == list(range(1, object_count + 1))
