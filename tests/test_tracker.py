import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import ROOT, SIZE, assert_same_tracks, render, run, texture, walkers
from hypothesis import given
from hypothesis import strategies as st

from gtr_plus import InputError, Tracker
from gtr_plus.tracking.offline import OfflineTracker

BOX = [100.0, 100.0, 150.0, 220.0]


def test_walkers_keep_their_ids_from_the_first_frame():
    scene = walkers()
    results = run(Tracker(20, SIZE), scene)
    for boxes, tracks in zip(scene, results, strict=True):
        assert tracks.ids.tolist() == [1, 2, 3, 4]
        assert tracks.detection_index.tolist() == results[0].detection_index.tolist()
        np.testing.assert_allclose(tracks.boxes, boxes[tracks.detection_index], atol=3)


@pytest.mark.parametrize("score", [0.6, 0.9, 1.0])
@pytest.mark.parametrize("box", [BOX, [5, 5, 300, 40], [0.2, 0.2, 0.3, 0.5], [-30, 300, 40, 420]])
def test_a_still_box_of_any_shape_or_scale_comes_back_unchanged(box, score):
    for tracks in run(Tracker(), [[box]] * 10, score):
        assert tracks.ids.tolist() == [1]
        np.testing.assert_allclose(tracks.boxes, [box], atol=1e-4)


def test_two_objects_that_cross_keep_their_ids():
    scene = [
        [[100 + 6 * t, 100, 140 + 6 * t, 200], [400 - 6 * t, 110, 440 - 6 * t, 215]]
        for t in range(50)
    ]
    results = run(Tracker(20, SIZE), scene)
    assert results[-1].ids.tolist() == [1, 2]
    assert results[-1].detection_index.tolist() == results[0].detection_index.tolist()


def test_lists_arrays_and_tensors_agree_and_stay_unchanged():
    scene = walkers(8).round()
    before, tensors = scene.copy(), torch.tensor(scene, dtype=torch.float32, requires_grad=True)
    expected = run(Tracker(), scene)
    assert_same_tracks(run(Tracker(), scene.tolist()), expected)
    assert_same_tracks(run(Tracker(), tensors), expected)
    np.testing.assert_array_equal(scene, before)


def test_the_order_of_detections_changes_nothing():
    scene = walkers(count=6, noise=4)
    shuffled = [np.random.default_rng(i).permutation(boxes) for i, boxes in enumerate(scene)]
    assert_same_tracks(run(Tracker(), shuffled), run(Tracker(), scene))


def test_reset_and_other_trackers_leave_no_trace():
    scene, tracker, other = walkers(), Tracker(), Tracker()
    expected = run(tracker, scene)
    tracker.reset()
    interleaved = [(run(other, [boxes[:2] + 9]), run(tracker, [boxes])[0])[1] for boxes in scene]
    assert_same_tracks(interleaved, expected)


def test_trackers_in_threads_give_what_each_gives_alone():
    scenes = [walkers(seed=seed, noise=3) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda scene: run(Tracker(), scene), scenes))
    for scene, results in zip(scenes, together, strict=True):
        assert_same_tracks(results, run(Tracker(), scene))


@pytest.mark.parametrize("way", ["file", "pickle", "copy", "deepcopy"])
def test_a_tracker_goes_on_alike_after_it_is_saved_or_copied(tmp_path, way):
    def follow(tracker, frames):
        return [tracker.update(b, [0.9] * 4, [3, 0, 3, 5], image) for b, image in frames]

    scene, tracker = walkers(20, noise=2), Tracker(20, SIZE, window=9)
    frames = list(zip(scene, render(scene), strict=True))
    follow(tracker, frames[:12])
    if way == "file":
        tracker.save(tmp_path / "a.pth")
        twin = Tracker.load(tmp_path / "a.pth")
    else:
        twin = (
            pickle.loads(pickle.dumps(tracker)) if way == "pickle" else getattr(copy, way)(tracker)
        )
    for first, second in zip(follow(tracker, frames[12:]), follow(twin, frames[12:]), strict=True):
        assert len(first)
        np.testing.assert_equal(first.columns(), second.columns())


def test_read_only_arrays_serve_since_none_is_changed():
    arrays = walkers(1)[0], np.full(4, 0.9), np.arange(4), texture(), np.eye(2, 3)
    before, tracker = copy.deepcopy(arrays), Tracker()
    for writable in (True, False):
        for array in arrays:
            array.flags.writeable = writable
        assert len(tracker.update(*arrays[:4], camera_motion=arrays[4])) == 4
    np.testing.assert_equal(arrays, before)


def test_normalised_boxes_work_or_are_named():
    boxes = walkers(1)[0] / np.tile(SIZE, 2)
    for tracker, frame in ((Tracker(frame_size=SIZE), None), (Tracker(), texture())):
        with pytest.raises(InputError, match="boxes seem normalised"):
            tracker.update(boxes, [0.9] * 4, frame=frame)
        assert len(tracker.update(walkers(1)[0], [0.9] * 4, frame=frame)) == 4
        tracker.update([[0, 0, 1, 1]], [0.1], frame=frame)  # now it is a speck in the corner
    tracker = Tracker(frame_size=(1, 1))
    for _ in range(5):
        tracks = tracker.update(boxes, [0.9] * 4, frame=texture())
    assert tracks.ids.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(("name", "value"), [("fps", 0), ("fps", "fast"), ("frame_size", 640)])
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(InputError, match=name):
        Tracker(**{name: value})


def test_a_box_that_shrinks_to_nothing_and_coasts_stays_finite():
    scene = [[[100, 100, 100 + 200 * 0.7**t, 100 + 300 * 0.7**t]] for t in range(45)] + [[]] * 200
    boxes = np.concatenate([tracks.boxes for tracks in run(Tracker(30, SIZE), scene)])
    assert len(boxes) and np.isfinite(boxes).all()
    assert (boxes[:, 2:] > boxes[:, :2]).all()


def test_timestamps_rounded_to_milliseconds_change_no_id():
    def ids(digits):
        tracker, frames = Tracker(frame_size=SIZE), [*range(4), 9, 10, *range(14, 40, 2)]
        times = np.round(np.array(frames) * 1001 / 24000, digits)
        seen = zip(walkers()[frames], times, strict=True)
        return [tracker.update(b, [0.9] * 4, timestamp=t).ids.tolist() for b, t in seen]

    assert ids(3) == ids(12)
    assert ids(3)[-1] == [1, 2, 3, 4]


def test_empty_input_gives_well_shaped_output():
    for empty in ([], np.zeros((0, 4)), torch.zeros(0, 4)):
        tracks = Tracker().update(empty, [], [])
        assert [column.shape for column in tracks.columns()] == [(0,), (0, 4), *[(0,)] * 4]


@pytest.mark.parametrize("fps", [1, 10, 30])
@pytest.mark.parametrize(("late", "expected"), [(-1, 1), (0, 1), (1, 2)])
def test_a_lost_track_ends_after_its_limit_in_seconds(fps, late, expected):
    tracker = Tracker(fps, SIZE)
    gap = round(tracker.settings.max_lost_seconds * fps) + late
    results = run(tracker, [[BOX]] * 20 + [[]] * (gap - 1) + [[BOX]] * 5)
    assert results[-1].ids.tolist() == [expected]


def test_timestamps_scale_the_prediction():
    tracker = Tracker()
    for frame in (0, 1, 2, 3, 4, 5, 14, 15):
        x = 100 + 12 * frame
        tracks = tracker.update([[x, 100, x + 50, 220]], [0.9], timestamp=round(frame / 30, 3))
        assert tracks.ids.tolist() == [1]


def test_a_missed_object_is_injected_but_never_feeds_its_own_filter():
    scene = [boxes if frame != 30 else boxes[1:] for frame, boxes in enumerate(walkers())]
    on, off = Tracker(20, SIZE), Tracker(20, SIZE, injection=False)
    injected, plain = run(on, scene[:31])[-1], run(off, scene[:31])[-1]
    assert (len(injected), len(plain)) == (4, 3)
    np.testing.assert_allclose(
        injected.boxes[injected.detection_index < 0], walkers()[30, :1], atol=3
    )
    np.testing.assert_array_equal(on._core.table.filters, off._core.table.filters)


def test_camera_motion_carries_tracks_through_a_jump():
    boxes, jump = walkers(1)[0], np.array([[1, 0, 120], [0, 1, 0]])
    tracker = Tracker(20)
    before = run(tracker, [boxes] * 10)[-1]
    after = tracker.update(boxes + np.array([120, 0, 120, 0]), [0.9] * 4, camera_motion=jump)
    assert after.ids.tolist() == before.ids.tolist()
    assert after.detection_index.tolist() == before.detection_index.tolist()


def test_camera_motion_is_estimated_from_frames():
    world, tracker = texture((900, 500)), Tracker()
    for step in range(8):
        tracker.update([BOX], [0.9], frame=world[3 * step :, 14 * step :][:360, :640])
        if step:
            np.testing.assert_allclose(tracker.camera_motion @ (320, 180, 1), (306, 177), atol=0.5)


@pytest.mark.parametrize("frame", [np.zeros((360, 640, 3), np.uint8), texture((320, 200))[..., 0]])
def test_black_frames_and_new_sizes_give_no_motion_and_no_cut(frame):
    tracker = Tracker(frame_size=SIZE)
    for image in (texture(), frame, texture()):
        assert tracker.update([BOX], [0.9], frame=image).ids.tolist() == [1]
        assert tracker.camera_motion is None


def test_no_id_survives_a_cut():
    tracker = Tracker()
    ids = [tracker.update([BOX], [0.9], frame=texture(seed=i // 5)).ids.tolist() for i in range(10)]
    assert (ids[4], ids[9]) == ([1], [2])


def test_a_flipping_or_doubled_label_gives_one_track_of_the_leading_class():
    tracker = Tracker()
    for frame in range(12):
        if frame % 3 == 2:
            tracks = tracker.update([BOX, np.add(BOX, 1)], [0.9, 0.8], [2, 7])
        else:
            tracks = tracker.update([BOX], [0.9], [7 if frame % 3 else 2])
        assert tracks.ids.tolist() == [1]
    assert tracker.update([BOX], [0.9], [7]).classes.tolist() == [2]


def test_a_rider_and_a_bicycle_stay_two():
    tracker = Tracker()
    for x in range(100, 160, 4):
        tracks = tracker.update(
            [[x, 80, x + 50, 200], [x - 5, 120, x + 60, 220]], [0.9, 0.8], [0, 1]
        )
        assert dict(zip(tracks.ids, tracks.classes, strict=True)) == {1: 0, 2: 1}


def test_invalid_boxes_are_skipped_with_one_warning():
    boxes = [[5, 5, 5, 9], [9, 9, 2, 2], [np.nan, 0, 4, 4], [0, 0, np.inf, 4], BOX]
    with pytest.warns(UserWarning, match="skipping") as caught:
        results = run(Tracker(), [boxes] * 3)
    assert len(caught) == 1
    assert results[-1].detection_index.tolist() == [4]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("boxes", [1, 2, 3, 4]),
        ("boxes", [["a", 2, 3, 4]]),
        ("boxes", np.ones((10_001, 4))),
        ("scores", [0.9, 0.9]),
        ("scores", [90]),
        ("classes", [0.5]),
        ("classes", ["car"]),
        ("frame", np.zeros((9, 9, 3))),
        ("frame", np.zeros((1, 16_385, 3), np.uint8)),
        ("frame", np.broadcast_to(np.uint8(0), (16_000, 16_000, 3))),
        ("timestamp", -1),
        ("timestamp", "noon"),
        ("camera_motion", np.eye(3)),
        ("camera_motion", np.zeros((2, 3))),
        ("features", np.zeros((1, 8))),
    ],
)
def test_misuse_names_the_argument_and_loses_nothing(name, value):
    tracker = Tracker()
    run(tracker, [[BOX]])
    with pytest.raises(InputError, match=name):
        tracker.update(**{"boxes": [BOX], "scores": [0.9], name: value})
    assert run(tracker, [[BOX]])[0].ids.tolist() == [1]


def test_state_does_not_grow_with_the_video():
    tracker, sizes = Tracker(5), []
    for frame in range(1200):
        run(tracker, [[np.add(BOX, 400 * (frame // 10))]])
        if frame % 200 == 199:
            sizes.append(len(pickle.dumps(tracker._core)))
    assert tracker._core.last_id >= 100
    assert max(sizes) < 1.01 * sizes[0]


number = st.one_of(st.floats(-50, 300), st.floats(allow_nan=True), st.sampled_from([0.0, 60.0]))
detection = st.tuples(number, number, number, number, st.floats(0, 1), st.integers(0, 2))


@given(
    st.lists(
        st.tuples(st.lists(detection, max_size=6), st.floats(0, 2), st.integers(1, 3)), max_size=8
    )
)
def test_any_input_gives_unique_ids_and_finite_boxes(frames):
    tracker, now = Tracker(), 0.0
    for rows, seconds, repeats in frames:
        rows = np.reshape(rows, (-1, 6))
        for _ in range(repeats):
            now += seconds
            with warnings.catch_warnings(action="ignore"):
                tracks = tracker.update(rows[:, :4], rows[:, 4], rows[:, 5], timestamp=now)
            assert len(set(tracks.ids)) == len(tracks)
            assert np.isfinite(tracks.boxes).all()
            assert (tracks.boxes[:, 2:] > tracks.boxes[:, :2]).all()
            assert np.isfinite(tracker._core.table.tokens).all()


@given(
    st.lists(st.tuples(st.sets(st.integers(0, 5)), st.floats(0, 3), st.integers(1, 4)), max_size=12)
)
def test_an_ended_id_never_returns_and_only_recent_tracks_are_kept(frames):
    tracker, now, seen, ended, times = Tracker(frame_size=SIZE), 0.0, set(), set(), []
    for places, seconds, repeats in frames:
        for step in [seconds] + [0.04] * repeats:
            now += step
            boxes = [np.add(BOX, 30 * place) for place in places]
            tracks = tracker.update(boxes, [0.9] * len(boxes), timestamp=now)
            assert set(tracks.ids) <= tracker.live_ids
            assert not tracker.live_ids & ended
            seen |= tracker.live_ids
            ended = seen - tracker.live_ids
            times += [now] * len(boxes)
            recent = np.greater(times, now - tracker.settings.max_lost_seconds - 0.01).sum()
            assert len(tracker._core.table.stats) <= recent


def test_endless_new_classes_are_refused_and_the_tracker_goes_on(monkeypatch):
    monkeypatch.setattr("gtr_plus.tracking.core.MAX_CLASSES", 3)
    tracker = Tracker()
    for label in range(3):
        tracker.update([BOX], [0.9], [label])
    with pytest.raises(InputError, match="classes"):
        tracker.update([BOX], [0.9], [3])
    assert tracker.update([BOX], [0.9], [0]).ids.tolist() == [1]


def test_threads_that_share_a_tracker_take_turns():
    tracker, image = Tracker(), texture()

    def work(seed):
        random = np.random.default_rng(seed)
        for _ in range(100):
            corners = random.uniform(0, 250, (random.integers(1, 8), 2))
            tracker.update(np.hstack([corners, corners + 90]), [0.9] * len(corners), frame=image)
        copy.copy(tracker)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert tracker._core.frame == 400


@pytest.mark.parametrize("kind", [Tracker, OfflineTracker])
@pytest.mark.parametrize("size", [(1280, 720), (320, 240)])
def test_tracks_are_rescaled_when_the_frame_s_size_changes(kind, size):
    tracker, scene, results = kind(20), walkers(40, noise=0), []
    scales = [np.ones(4)] * 20 + [np.tile(np.divide(size, SIZE), 2)] * 20
    for boxes, image, scale in zip(scene, render(scene), scales, strict=True):
        image = cv2.resize(image, None, fx=scale[0], fy=scale[1])
        results.append(tracker.update(boxes * scale, [0.9] * 4, frame=image))
    results = tracker.finish() if kind is OfflineTracker else results
    for tracks, boxes, scale in zip(results, scene, scales, strict=True):
        assert tracks.ids.tolist() == [1, 2, 3, 4]
        np.testing.assert_allclose(tracks.boxes / scale, boxes[tracks.detection_index], atol=3)


def test_timestamps_in_milliseconds_get_one_warning():
    tracker = Tracker()
    with pytest.warns(UserWarning, match="milliseconds") as caught:
        for frame in range(20):
            tracker.update([BOX], [0.9], timestamp=33 * frame)
    assert [Path(warning.filename).name for warning in caught] == ["test_tracker.py"]


def test_the_model_leaves_the_process_s_thread_count_alone(monkeypatch):
    monkeypatch.delattr(torch, "set_num_threads")
    assert len(run(Tracker(weights=ROOT / "tests/stored/0.1.0/model.pth"), walkers(3))[-1]) == 4


def in_view(centres, sides):
    """The boxes of which at least a third is in a 1080p frame, cut at its edge, and their rows."""
    boxes = np.hstack([centres - np.divide(sides, 2), centres + np.divide(sides, 2)])
    boxes = boxes.clip(0, (1920, 1080) * 2)
    rows = np.flatnonzero((boxes[:, 2:] - boxes[:, :2]).prod(1) > np.prod(sides) / 3)
    return boxes[rows], rows


@pytest.mark.parametrize("weights", [None, "open"])
@pytest.mark.parametrize(
    ("sides", "spacing", "step", "count"),
    [
        pytest.param((50, 50), (-90, 0), (22, 0), 30, id="a belt"),
        pytest.param((70, 40), (0, -70), (0, 12), 20, id="a belt that runs down"),
        pytest.param((180, 90), (-380, 0), (25, 0), 6, id="a lane"),
        pytest.param((20, 20), (0, 0), (45, 0), 1, id="a ball"),
        pytest.param((16, 16), (0, 0), (0, 30), 1, id="a ball that falls"),
    ],
)
def test_evenly_spaced_and_fast_objects_get_one_id_each(sides, spacing, step, count, weights):
    tracker, links = Tracker(30, (1920, 1080), weights=weights), set()
    starts = np.where(step, 0, 500) + np.outer(range(count), spacing)
    for frame in range(180):
        boxes, objects = in_view(starts + frame * np.array(step), sides)
        tracks = tracker.update(boxes, [0.9] * len(boxes))
        seen = tracks.select(tracks.detection_index >= 0)
        links |= set(zip(seen.ids.tolist(), objects[seen.detection_index].tolist(), strict=True))
    assert len(links) == len(dict(links)) == len(set(dict(links).values())) >= 0.8 * count


@pytest.mark.parametrize("weights", [None, "open"])
def test_items_of_different_colours_in_one_spot_get_different_ids(weights):
    tracker, ids = Tracker(30, SIZE, weights=weights), []
    for colour in ((20, 20, 230), (230, 90, 20), (20, 210, 210)):
        image = texture()
        image[100:160, 300:360] = colour
        for _ in range(25):
            tracks = tracker.update([[300, 100, 360, 160]], [0.9], frame=image)
        ids += tracks.ids.tolist()
        for _ in range(35):
            tracker.update([], [], frame=texture())
    assert ids == [1, 2, 3]


def test_proposals_for_a_later_time_go_on_at_each_track_s_speed():
    tracker = Tracker(10, SIZE)
    for x in range(0, 200, 10):
        tracker.update([[x, 50, x + 60, 200, 0.9, 2], [400, 50, 460, 200, 0.8, 3]])
    ahead = tracker.provisional_tracks(2.0).tracks
    assert ahead.boxes[ahead.classes.argsort(), 0] == pytest.approx([200, 400], abs=3)
