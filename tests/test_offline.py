import warnings

import numpy as np
import pytest
from helpers import (
    SIZE,
    WhiteBoxDetector,
    assert_same_tracks,
    render,
    run,
    walkers,
    write_sequence,
    write_video,
)
from hypothesis import given
from hypothesis import strategies as st

from gtr_plus import InputError, Tracker, track
from gtr_plus.checkpoint import Checkpoint
from gtr_plus.cli import main
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.modeling.model import AssociationModel
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.tracking.motion.camera import CameraMove
from gtr_plus.tracking.offline import OfflineTracker
from gtr_plus.tracking.postprocess.consensus import Pass, join_passes


def offline(scene, fps=20):
    tracker = OfflineTracker(fps, SIZE)
    return run(tracker, scene), tracker.finish()


def test_it_fills_a_gap_and_fits_better_than_the_online_result():
    truth, scene = walkers(60, noise=0), list(walkers(60, noise=2))
    scene[30:34] = [boxes[1:] for boxes in scene[30:34]]
    online, finished = offline(scene)
    assert_same_tracks(online, run(Tracker(20, SIZE), scene))
    assert all(tracks.ids.tolist() == [1, 2, 3, 4] for tracks in finished)
    assert sorted(finished[31].detection_index) == [-1, 0, 1, 2]

    def error(results):
        boxes = np.array([t.boxes[t.boxes[:, 0].argsort()] for t in results[35:]])
        return np.abs(boxes - truth[35:]).mean()

    assert error(finished) < error(online)


def made_up_pass(keys, direction):
    """`keys` is (frames, detections). A pass is less sure where a detection changes its track."""
    affinities = np.where(np.diff(keys, axis=0, prepend=keys[:1]), 0.5, 1).ravel()
    frames, index = (a.ravel() for a in np.indices(keys.shape))
    order, ones = np.lexsort((direction * frames, keys.ravel())), np.ones(keys.size)
    columns = frames, keys.ravel(), np.zeros((keys.size, 4)), ones, 0 * index, index, ones
    columns += ones > 0, affinities
    return Pass(*(column[order] for column in columns))


@pytest.mark.parametrize(("span", "keys"), [(slice(40, None), (3, 2)), (slice(40, 44), (2, 1))])
def test_one_pass_s_break_or_brief_swap_is_mended(span, keys):
    right = np.tile([1, 2], (80, 1))
    wrong = right.copy()
    wrong[span] = keys
    joined = join_passes([made_up_pass(wrong, 1), made_up_pass(right, -1)], 0.05)
    assert len(set(joined.tracks)) == 2
    assert len(set(zip(joined.tracks, joined.detection_index, strict=True))) == 2


def test_it_follows_the_camera_backwards_and_joins_nothing_across_a_cut():
    tracker, boxes, pan = OfflineTracker(20), walkers(1)[0], np.array([[1.0, 0, 120], [0, 1, 0]])
    for frame in range(40):
        shifted = boxes + np.array([120, 0, 120, 0]) * (frame >= 10)
        move = CameraMove(pan if frame == 10 else np.eye(2, 3), cut=frame == 20)
        tracker.update(shifted, [0.9] * 4, camera_motion=move)
    ids = [t.ids[t.detection_index.argsort()].tolist() for t in tracker.finish()]
    assert ids[:20] == [ids[0]] * 20
    assert ids[20:] == [ids[20]] * 20
    assert sorted(ids[0] + ids[20]) == list(range(1, 9))


box = st.tuples(st.floats(0, 200), st.floats(0, 50), st.floats(1e-3, 90), st.floats(1e-3, 90))


@given(
    st.lists(st.tuples(st.lists(box, max_size=4), st.floats(0, 1), st.integers(1, 6)), max_size=5)
)
def test_any_input_gives_unique_ids_and_finite_boxes(stretches):
    tracker, now, frames = OfflineTracker(), 0.0, 0
    for rows, seconds, repeats in stretches:
        boxes = np.reshape(rows, (-1, 2, 2)).cumsum(1).reshape(-1, 4)
        for _ in range(repeats):
            now, frames = now + seconds, frames + 1
            tracker.update(boxes, [0.9] * len(boxes), timestamp=now)
    with warnings.catch_warnings(action="error"):
        results = tracker.finish()
    assert len(results) == frames
    for tracks in results:
        assert len(set(tracks.ids)) == len(tracks)
        assert np.isfinite(tracks.boxes).all()
        assert (tracks.boxes[:, 2:] > tracks.boxes[:, :2]).all()


@pytest.mark.parametrize("stride", [1, 3, "auto"])
def test_track_gives_every_frame_with_its_picture(tmp_path, stride):
    scene = walkers(30, noise=0)
    clip = write_video(tmp_path / "clip.mp4", render(scene))
    results = track(clip, WhiteBoxDetector(), offline=True, stride=stride)
    for number, (result, boxes) in enumerate(zip(results, scene, strict=True), 1):
        assert (result.frame_number, result.ids.tolist()) == (number, [1, 2, 3, 4])
        np.testing.assert_allclose(np.sort(result.boxes, 0), np.sort(boxes, 0), atol=5)
        assert result.image[int(boxes[0, 1]) + 50, int(boxes[0, 0]) + 20].min() > 215


def test_the_command_writes_the_offline_tracks(tmp_path):
    scene = [boxes[1:] if 30 <= frame < 35 else boxes for frame, boxes in enumerate(walkers(60))]
    folder = write_sequence(tmp_path / "walk", scene)
    options = ["track", "--input", str(folder), "--detections", "det", "--output", str(tmp_path)]
    assert main([*options, "--offline"]) == 0
    rows = read_boxes(tmp_path / "walk.txt")
    assert (len(rows), set(rows.ids)) == (240, {1, 2, 3, 4})
    expected = np.concatenate([tracks.boxes for tracks in offline(scene)[1]])
    np.testing.assert_allclose(rows.boxes, expected, atol=0.05)


def test_a_damaged_file_gives_what_was_read_and_then_its_error(tmp_path):
    clip = write_video(tmp_path / "clip.mkv", render(walkers(60)))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 9 // 10])
    results = []
    with pytest.raises(InputError, match="damaged"):
        results.extend(track(clip, WhiteBoxDetector(), offline=True))
    assert 0 < len(results) < 60
    assert all(len(result) == 4 and result.image is not None for result in results)


def test_a_model_with_roi_features_is_refused():
    model = AssociationModel(ModelSettings(appearance_channels=4))
    with pytest.raises(InputError, match="offline"):
        OfflineTracker(weights=Checkpoint(model, TrackerSettings()))


def followed_objects(scene, results):
    """For each id, the objects whose detections it was given. `scene` is of (object, box)."""
    objects = {}
    for rows, tracks in zip(scene, results, strict=True):
        for key, row in zip(tracks.ids, tracks.detection_index, strict=True):
            objects.setdefault(key, set()).update([rows[row][0]] if row >= 0 else [])
    return sorted(map(sorted, objects.values()))


def offline_in_1080p(scene):
    tracker = OfflineTracker(30, (1920, 1080))
    run(tracker, [[box for _, box in rows] for rows in scene])
    return tracker.finish()


@pytest.mark.parametrize("speed", [20, 35])
def test_a_car_that_left_is_not_one_that_enters_on_the_other_side(speed):
    def lane(frame):
        lefts = {car: speed * frame - 400 * car - 100 for car in range(12)}
        boxes = {car: np.clip([x, 450, x + 200, 550], 0, 1920) for car, x in lefts.items()}
        return [(car, box) for car, box in boxes.items() if box[2] - box[0] >= 60]

    scene = [lane(frame) for frame in range(6600 // speed)]
    assert followed_objects(scene, offline_in_1080p(scene)) == [[car] for car in range(12)]


@pytest.mark.parametrize("speed", [60, 90, 110, -110])
def test_it_keeps_whatever_the_online_result_follows(speed):
    lefts = 900 + speed * np.arange(-8, 8)
    scene = [[(0, np.array([x, 470, x + 120, 530]))] for x in lefts]
    online = run(Tracker(30, (1920, 1080)), [[rows[0][1]] for rows in scene])
    online_ids = [key for tracks in online for key in tracks.ids[tracks.detection_index >= 0]]
    kept = sum((tracks.detection_index >= 0).sum() for tracks in offline_in_1080p(scene))
    assert kept >= sum(count for count in np.bincount(online_ids) if count >= 3)


def test_the_report_threshold_is_honoured():
    tracker = OfflineTracker(20, SIZE, report_threshold=0.999, score_temperature=1)
    run(tracker, walkers(30, noise=3))
    assert all((tracks.scores > 0.999).all() for tracks in tracker.finish())
