"""The caller's embeddings: they keep ids where boxes cannot, and useless ones do no harm."""

import numpy as np
import pytest
from helpers import SIZE, WhiteBoxDetector, assert_same_tracks, render, walkers, write_video

from gtr_plus import InputError, Tracker, track
from gtr_plus.tracking.offline import OfflineTracker

FRAMES, GONE = 90, range(40, 60)


def exchange():
    """Five people, of whom the outer two go unseen and come back in each other's place."""
    scene = walkers(FRAMES, 5) * (0.8, 1, 0.8, 1)
    for frame, boxes in enumerate(scene):
        people = [1, 2, 3] if frame in GONE else [0, 1, 2, 3, 4]
        places = [4, 1, 2, 3, 0] if frame >= GONE.stop else people
        yield boxes[places], np.array(people)


def vectors(length, seed=0, noise=0.5):
    random = np.random.default_rng(seed)
    own = random.normal(size=(5, length))
    return [
        own[people] + noise * random.normal(size=(len(people), length)) for _, people in exchange()
    ]


def follow(tracker, embeddings, start=0):
    frames = zip(list(exchange())[start:], embeddings[start:], strict=False)
    return [tracker.update(b, [0.9] * len(b), embeddings=e) for (b, _), e in frames]


def ids_by_person(tracks):
    seen = tracks.select(tracks.detection_index >= 0)
    return seen.ids[seen.detection_index.argsort()].tolist()


@pytest.mark.parametrize("weights", [None, "open"])
@pytest.mark.parametrize("length", [64, 512, 2048])
def test_objects_that_exchange_places_unseen_keep_their_ids(length, weights):
    results = follow(Tracker(20, SIZE, weights=weights), vectors(length))
    assert ids_by_person(results[-1]) == ids_by_person(results[30])
    blind = follow(Tracker(20, SIZE, weights=weights), [None] * FRAMES)
    assert ids_by_person(blind[-1]) != ids_by_person(blind[30])


def test_their_scale_and_a_part_that_all_share_do_not_matter():
    plain = follow(Tracker(20, SIZE), given := vectors(128))
    assert_same_tracks(plain, follow(Tracker(20, SIZE), [1e-6 * e for e in given]), 1e-3)
    crowded = follow(Tracker(20, SIZE), [e + 30 for e in given])  # every cosine is over 0.99
    assert ids_by_person(crowded[-1]) == ids_by_person(plain[-1])


@pytest.mark.parametrize("useless", [np.ones, np.zeros, np.random.default_rng(0).random])
def test_useless_ones_change_no_id(useless):
    scene = walkers(60, noise=1.5)
    given, plain = Tracker(20, SIZE), Tracker(20, SIZE)
    for boxes in scene:
        tracks = given.update(boxes, [0.9] * 4, embeddings=useless((4, 64)))
        assert_same_tracks([tracks], [plain.update(boxes, [0.9] * 4)], atol=1.5)


def test_they_may_be_missing_from_frames_and_rows():
    given = vectors(64)
    given[5][1] = 0
    results = follow(Tracker(20, SIZE), [None if f % 3 == 2 else e for f, e in enumerate(given)])
    assert ids_by_person(results[-1]) == ids_by_person(results[30])


def test_a_saved_tracker_keeps_them(tmp_path):
    tracker, given = Tracker(20, SIZE), vectors(64)
    follow(tracker, given[:50])
    tracker.save(tmp_path / "a.pth")
    assert_same_tracks(
        follow(Tracker.load(tmp_path / "a.pth"), given, 50), follow(tracker, given, 50)
    )


def test_the_offline_pass_has_them_too():
    follow(tracker := OfflineTracker(20, SIZE), vectors(64))
    results = tracker.finish()
    assert ids_by_person(results[-1]) == ids_by_person(results[30])


def test_a_detector_may_supply_them(tmp_path):
    scene, given = [boxes for boxes, _ in exchange()], vectors(64)

    class Recognising(WhiteBoxDetector):
        def __call__(self, frame):
            found, boxes = super().__call__(frame), scene[frame.number - 1]
            rows = np.abs(found.boxes[:, :1] - boxes[:, 0]).argmin(1)
            return found._replace(embeddings=given[frame.number - 1][rows])

    results = list(track(write_video(tmp_path / "a.mp4", render(scene)), Recognising()))
    # Later, two figures touch and the detector merges them.
    before, after = (r.ids[r.boxes[:, 0].argsort()].tolist() for r in (results[30], results[66]))
    assert after == [before[place] for place in (4, 1, 2, 3, 0)]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.ones((3, 8)), r"shape \(4, d\)"),
        (np.ones(4), r"shape \(4, d\)"),
        (np.ones((4, 0)), r"shape \(4, d\)"),
        (np.ones((4, 9)), "earlier ones had 8"),
        (np.ones((4, 20_000)), "limit"),
        (np.full((4, 8), np.nan), "finite"),
        ("abcd", "numbers"),
    ],
)
def test_bad_ones_are_refused_and_change_nothing(bad, message):
    first, second = walkers(2)
    tracker, twin = Tracker(), Tracker()
    for each in (tracker, twin):
        each.update(first, [0.9] * 4, embeddings=np.eye(4, 8))
    with pytest.raises(InputError, match=message):
        tracker.update(second, [0.9] * 4, embeddings=bad)
    assert_same_tracks(*([each.update(second, [0.9] * 4)] for each in (tracker, twin)))
    assert len(tracker.update([], [], embeddings=[])) <= 4
