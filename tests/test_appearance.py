import pickle

import cv2
import numpy as np
import pytest
from helpers import SIZE, assert_same_tracks, texture, walkers
from hypothesis import given
from hypothesis import strategies as st

from gtr_plus import Tracker
from gtr_plus.modeling.schema import STRIPES
from gtr_plus.tracking.appearance.descriptor import (
    COLOURS,
    align_templates,
    colour_distance,
    describe_boxes,
    is_seen,
)
from gtr_plus.tracking.core import MAX_REMEMBERED

STILL = np.eye(2, 3)
GROUND = (90 + texture() // 4).astype(np.uint8)
OUTFITS = [
    [(30, 30, 200), (40, 40, 40)],
    [(200, 90, 30), (220, 220, 220)],
    [(40, 170, 50), (120, 60, 30)],
    [(30, 200, 220), (90, 30, 120)],
]


def dressed(boxes, outfits):
    image = GROUND.copy()
    for (x1, y1, x2, y2), (top, bottom) in zip(np.round(boxes).astype(int), outfits, strict=False):
        cv2.rectangle(image, (x1 + 4, y1), (x2 - 4, y2), bottom, cv2.FILLED)
        cv2.rectangle(image, (x1 + 4, y1), (x2 - 4, (y1 + y2) // 2), top, cv2.FILLED)
    return image


def see(tracker, boxes, outfits):
    frame = dressed(boxes, outfits)
    return tracker.update(boxes, [0.9] * len(boxes), frame=frame, camera_motion=STILL)


def test_a_look_is_a_histogram_for_each_stripe_at_any_scale():
    boxes = walkers(1)[0]
    image = dressed(boxes, OUTFITS)
    looks = describe_boxes(image, boxes, SIZE)
    np.testing.assert_allclose((looks[:, :COLOURS] ** 2).reshape(4, STRIPES, -1).sum(2), 1, 1e-5)
    halved = describe_boxes(cv2.resize(image, None, fx=0.5, fy=0.5), boxes, SIZE)
    distances = np.array([[colour_distance(a, b) for b in halved] for a in looks])
    assert distances.diagonal().max() + 2 < distances[~np.eye(4, dtype=bool)].min()


@pytest.mark.parametrize("shift", [(3, 0), (-2, 4), (0, -5)])
def test_layouts_tell_how_far_the_content_moved(shift):
    image, box = cv2.GaussianBlur(texture(), None, 7), np.array([[200.0, 100, 280, 260]])
    old, new = (describe_boxes(a, box, SIZE)[0] for a in (image, np.roll(image, shift, (1, 0))))
    np.testing.assert_allclose(
        np.multiply(align_templates(old, new)[1:], (80, 160)), shift, atol=1.5
    )


@given(
    st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=2), st.floats(1e-3, 1e6), st.integers(1, 9)
)
def test_any_box_on_any_picture_gives_a_finite_look(corner, side, pixels):
    box = np.array([[*corner, corner[0] + side, corner[1] + side]])
    (look,) = describe_boxes(np.zeros((pixels, 1, 3), np.uint8), box, SIZE)
    assert np.isfinite(look).all()
    assert is_seen(look) or not look.any()


def returning_ids(seconds, outfit, **settings):
    """The last of four walkers vanishes, and somebody appears a little further on."""
    gap, tracker = round(10 * seconds), Tracker(10, SIZE, **settings)
    scene = walkers(40 + gap + 10)
    scene = scene[0] + 0.4 * (scene - scene[0]) + np.random.default_rng(0).normal(0, 1, scene.shape)
    for frame, boxes in enumerate(scene):
        outfits = OUTFITS if frame < 40 else [*OUTFITS[:3], outfit]
        tracks = see(tracker, boxes[:3] if 40 <= frame < 40 + gap else boxes, outfits)
        if frame == 39:
            before = tracks.ids[tracks.detection_index == 3].item()
    return before, tracks.ids[tracks.detection_index == 3].item()


def test_a_person_gets_their_id_back_after_a_long_absence_and_a_stranger_does_not():
    before, after = returning_ids(6, OUTFITS[3])
    assert after == before
    assert returning_ids(6, OUTFITS[3], pixels=False)[1] == 5
    assert returning_ids(6, [(250, 250, 250), (30, 160, 30)])[1] == 5
    assert returning_ids(Tracker().settings.memory_seconds + 0.5, OUTFITS[3])[1] == 5


def test_the_memory_is_bounded():
    tracker = Tracker(10, (6400, 3600), max_lost_seconds=0.2, memory_seconds=1000)
    for frame in range(150):
        boxes = [
            [600 * column, 300 * (frame // 15), 600 * column + 60, 300 * (frame // 15) + 150]
            for column in range(10)
        ]
        tracker.update(boxes, [0.9] * 10, frame=GROUND, camera_motion=STILL)
    assert tracker._core.last_id >= 90
    assert len(tracker.live_ids) == MAX_REMEMBERED + 10


def test_frames_of_any_layout_agree_and_a_copy_goes_on_alike():
    scene, tracker = walkers(12), Tracker(20, SIZE)
    expected = [see(tracker, boxes, OUTFITS) for boxes in scene]
    tracker, results = Tracker(20, SIZE), []
    for index, boxes in enumerate(scene):
        image = dressed(boxes, OUTFITS)
        image = (np.asfortranarray(image), cv2.cvtColor(image, cv2.COLOR_BGR2BGRA), image)[
            index % 3
        ]
        image.flags.writeable = False
        results.append(tracker.update(boxes, [0.9] * 4, frame=image, camera_motion=STILL))
        tracker = pickle.loads(pickle.dumps(tracker))
    assert_same_tracks(results, expected)
