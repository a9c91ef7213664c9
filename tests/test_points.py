"""Points in place of boxes."""

import numpy as np
import pytest
from helpers import assert_same_tracks, walkers

from gtr_plus import InputError, Tracker
from gtr_plus.tracking.offline import OfflineTracker


def paths(count=4, frames=50):
    return walkers(frames, count, noise=0.3)[..., :2]


@pytest.mark.parametrize("weights", [None, "open"])
@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize(
    ("scale", "origin"), [(1, 0), (1e-3, 0), (1e-4, -33.9), (1e3, 0), (0.05, 5e6)]
)
def test_points_keep_their_ids_at_any_scale(scale, origin, count, weights):
    tracker, scene = Tracker(20, weights=weights), origin + scale * paths(count)
    for frame, points in enumerate(scene):
        tracks = tracker.update(points)
        if frame > 3:
            tracks = tracks.select(tracks.detection_index.argsort())
            assert sorted(tracks.ids) == [*range(1, count + 1)]
            np.testing.assert_allclose(tracks.centres, points, atol=2 * scale, rtol=0)
            np.testing.assert_array_equal(tracks.boxes, np.tile(tracks.centres, 2))


def test_points_that_cross_keep_their_course():
    tracker, ids = Tracker(30), []
    for step in range(-30, 31):
        tracks = tracker.update([(5 * step, 2 * step), (5 * step, 3 - 2 * step), (0, 200)])
        ids.append(dict(zip(tracks.detection_index.tolist(), tracks.ids.tolist(), strict=True)))
    assert ids[10] == ids[-1] and len(ids[-1]) == 3


def test_scores_classes_and_empty_frames():
    tracker = Tracker(20)
    assert not len(tracker.update([]))
    for frame, points in enumerate(paths()):
        if frame in (20, 21):
            tracker.update([] if frame == 20 else np.zeros((0, 2)))
        else:
            tracks = tracker.update(points, [0.9, 0.9, 0.9, 0.05], [7, 7, 2, 2])
    assert (tracks.ids.tolist(), sorted(tracks.classes)) == ([1, 2, 3], [2, 7, 7])


def test_a_saved_tracker_and_the_offline_pass_take_them(tmp_path):
    tracker, scene = OfflineTracker(20), paths()
    for points in scene[:30]:
        tracker.update(points)
    tracker.save(tmp_path / "a.pth")
    loaded = Tracker.load(tmp_path / "a.pth")
    assert_same_tracks(*([each.update(p) for p in scene[30:]] for each in (tracker, loaded)))
    for tracks, points in zip(tracker.finish(), scene, strict=True):
        np.testing.assert_allclose(
            tracks.boxes[tracks.boxes[:, 0].argsort()], np.tile(points, 2), atol=2
        )


def test_boxes_and_points_do_not_mix_until_a_reset():
    tracker, boxes = Tracker(), walkers()[0]
    for first, second in ((boxes, boxes[:, :2]), (boxes[:, :2], boxes)):
        tracker.reset()
        tracker.update(first, [0.9] * 4)
        with pytest.raises(InputError, match="not both"):
            tracker.update(second, [0.9] * 4)


def test_bad_points_are_skipped_or_refused():
    tracker = Tracker()
    with pytest.warns(UserWarning, match="skipping"):
        results = [tracker.update([(1, n), (np.nan, 4), (50, n)]) for n in range(8)]
    assert sorted(results[-1].detection_index) == [0, 2]
    with pytest.raises(InputError, match="limit"):
        Tracker().update(np.zeros((10_001, 2)))
    with pytest.raises(InputError, match="scores must have shape"):
        Tracker().update([(1, 2)], [0.5, 0.5])
