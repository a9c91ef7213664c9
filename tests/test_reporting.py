"""Only what is there is reported: confirmation by the detector's scores, and no lingering boxes."""

import csv
import json

import numpy as np
import pytest
from helpers import (
    ROOT,
    SIZE,
    assert_same_tracks,
    command,
    render,
    run,
    texture,
    walkers,
    write_sequence,
)
from scipy.special import logit

from gtr_plus import Tracker, Tracks, track
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.io.visualization import Annotator
from gtr_plus.tracking.offline import OfflineTracker

BOX = np.array([100.0, 100, 150, 220])
RIGHT = np.array([1.0, 0, 1, 0])


def reported(scores, speed=0.0, **settings):
    tracker = Tracker(30, SIZE, **settings)
    return [len(tracker.update([BOX + speed * n * RIGHT], [s])) for n, s in enumerate(scores)]


def scored_sequence(folder, scene, scores):
    """`scores` is by frame and box."""
    write_sequence(folder, scene)
    rows = (folder / "det/det.txt").read_text().splitlines()
    scored = zip(rows, (score for frame in scores for score in frame), strict=True)
    (folder / "det/det.txt").write_text("".join(f"{r[:-13]},{s}\n" for r, s in scored))
    return folder


@pytest.mark.parametrize("weights", [None, ROOT / "tests/stored/0.1.0/model.pth"])
@pytest.mark.parametrize("speed", [0, 2])
@pytest.mark.parametrize("score", [0.03, 0.08, 0.29])
def test_a_lasting_weak_box_is_no_track(score, speed, weights):
    assert not any(reported([score] * 100, speed, weights=weights))


@pytest.mark.parametrize("options", [{"look_ahead": 0}, {}, {"offline": True}, {"stride": 2}])
def test_every_output_leaves_out_a_weak_box_beside_a_walker(tmp_path, options, caplog):
    scene = np.hstack([walkers(60, 1), np.tile(BOX + 400 * RIGHT, (60, 1, 1))])
    folder = scored_sequence(tmp_path / "a", scene, [[0.9, 0.08]] * 60)
    assert [r.ids.tolist() for r in track(folder, detections="det", **options)] == [[1]] * 60
    assert not caplog.text


def test_one_sure_detection_or_three_fair_ones_confirm_and_weak_ones_carry_on():
    assert reported([0.6]) == [1]
    assert reported([0.9] * 30 + [0.1] * 30) == [1] * 60
    assert reported([0.45] * 30)[:2] == [0, 0]
    assert all(reported([0.45] * 30)[15:])
    assert all(reported([0.12] * 30, conf=0.1)[15:])
    assert not any(reported([0.85] * 30, conf=0.9))


def test_a_weak_box_in_plain_view_ends_although_it_once_scored_high():
    assert not any(reported([0.6] + [0.1] * 60)[10:])


def test_a_lower_conf_also_lowers_the_model_s_doubt_and_leaves_the_detector_s_scores():
    tracker = Tracker(30, SIZE, conf=0.05)
    results = run(tracker, [[BOX]] * 30, 0.15)
    assert [tracks.detection_scores.tolist() for tracks in results[10:]] == [[0.15]] * 20


@pytest.mark.parametrize(("weak", "options"), [(6, {}), (40, {"offline": True})])
def test_a_confirmed_track_is_reported_from_its_first_box(tmp_path, weak, options):
    folder = scored_sequence(
        tmp_path / "a", walkers(60, 1), [[0.25]] * weak + [[0.9]] * (60 - weak)
    )
    results = list(track(folder, detections="det", **options))
    assert [result.ids.tolist() for result in results] == [[1]] * 60
    assert [result.detection_scores[0] for result in results[weak - 1 : weak + 1]] == [0.25, 0.9]


def test_low_scores_are_told_and_conf_lowers_the_bar(tmp_path, caplog):
    folder = scored_sequence(tmp_path / "a", walkers(60), [[0.15] * 4] * 60)
    options = "--input", folder, "--detections", "det", "--output", tmp_path
    assert command(*options) == 0
    (line,) = caplog.messages
    assert "--conf" in line and "0.15" in line
    assert not (tmp_path / "a.txt").read_text()
    assert command(*options, "--conf", 0.1) == 0
    rows = read_boxes(tmp_path / "a.txt")
    assert set(rows.ids) == {1, 2, 3, 4} and len(rows) > 0.95 * 240
    assert len(caplog.messages) == 1


def test_outputs_carry_the_detector_s_score(tmp_path):
    missed = 7, 11, 15, 20  # the earlier ones show that this scene's objects return
    scene = [boxes[:0] if frame in missed else boxes for frame, boxes in enumerate(walkers(30, 1))]
    folder = scored_sequence(tmp_path / "a", scene, [[0.77] * len(boxes) for boxes in scene])
    options = "--detections", "det", "--output", tmp_path, "--format", "csv", "jsonl"
    assert command("--input", folder, *options) == 0
    header, *rows = csv.reader((tmp_path / "a.tracks.csv").read_text().splitlines())
    assert [row[-1] for row in (header, *rows[19:22])] == ["detection_score", "0.77", "", "0.77"]
    lines = (tmp_path / "a.tracks.jsonl").read_text().splitlines()
    assert [json.loads(line)["detection_score"] for line in lines[19:21]] == [0.77, None]
    online = run(Tracker(20, SIZE), scene, 0.77)
    np.testing.assert_equal([t.detection_scores for t in online[19:21]], [[0.77], [np.nan]])


def coasting_frames(pictures, others=(), classes=(), dropout_count=0):
    """For how long a still object is reported after 60 detections, at 30 frames a second.

    Before those, the detector misses it `dropout_count` times, for a second each.
    """
    tracker, count, image = Tracker(30, SIZE), 0, next(render([[BOX]]))
    for detected in ([1] * 10 + [0] * 30) * dropout_count + [1] * 60:
        tracker.update([BOX] * detected, [0.9] * detected, frame=image)
    for picture in pictures:
        count += 1 in tracker.update(others, [0.9] * len(others), classes, picture).ids
    return count


def test_no_long_ghost_after_a_still_object_is_taken_away():
    assert coasting_frames([texture()] * 60) <= 7
    assert coasting_frames([texture()] * 60, [[0, 0, 600, 350]], [5]) <= 7  # on a table
    tracker = OfflineTracker(30, SIZE)
    run(tracker, [[]] * 60 + [[BOX]] * 60 + [[]] * 60)
    lengths = [len(tracks) for tracks in tracker.finish()]
    assert sum(lengths[:60]) <= 7 and sum(lengths[120:]) <= 7 and all(lengths[60:120])


def test_an_object_that_still_shows_keeps_its_box_where_lost_objects_return():
    assert coasting_frames(render([[BOX]] * 60), dropout_count=4) > 5
    assert coasting_frames([texture()] * 60, dropout_count=4) <= 1


def test_a_walker_behind_another_keeps_its_box_where_lost_objects_return():
    tracker, front, shown = Tracker(30, SIZE), np.array([300.0, 80, 380, 260]), []
    for x in range(0, 320, 2):
        box = BOX + x * RIGHT
        hidden = front[0] - 10 < box[0] and box[2] < front[2] + 10
        missed = x < 160 and x % 40 >= 24  # four dropouts, after which it is where it was predicted
        boxes = [front] if hidden or missed else [front, box]
        tracks = tracker.update(boxes, [0.9] * len(boxes))
        shown += [len(tracks) == 2] * int(hidden)
    assert all(shown[:8]) and tracks.ids.tolist() == [1, 2]


@pytest.mark.parametrize("speed", [3, 8, 25])
@pytest.mark.parametrize("clipped", [False, True])
def test_an_object_that_left_the_image_leaves_no_box(speed, clipped):
    boxes = [BOX + x * RIGHT for x in range(0, 525, speed)]
    scene = [[box.clip(0, 640) if clipped else box] for box in boxes] + [[]] * 60
    assert sum(map(len, run(Tracker(30, SIZE), scene)[len(boxes) :])) <= 7


def test_a_bouncing_ball_leaves_no_trail_of_ghosts():
    frames = np.arange(120)
    corners = np.column_stack([100 + 12 * frames, 900 - abs(600 * np.sin(frames * np.pi / 40))])
    results = run(Tracker(30, (1920, 1080)), np.hstack([corners, corners + 24])[:, None], 0.85)
    assert sum((tracks.detection_index < 0).sum() for tracks in results) <= 30


@pytest.mark.parametrize("every", [1, 5])
def test_every_reported_track_has_three_detections(tmp_path, every):
    random = np.random.default_rng(0)
    scene = [b[random.random(4) < 0.3 + 0.7 * (f % 90 < 3)] for f, b in enumerate(walkers(200))]
    scene = [boxes[: 4 * (frame % every == 0)] for frame, boxes in enumerate(scene)]
    scene[-1] = np.vstack([scene[-1], [560, 20, 600, 120]])
    results = track(write_sequence(tmp_path / "a", scene), detections="det")
    ids = np.concatenate([result.ids[result.detection_index >= 0] for result in results])
    assert np.bincount(ids)[1:].min() >= 3


def test_labels_scale_with_their_boxes_and_spare_small_objects():
    def drawn(*boxes):
        ids, image = np.arange(len(boxes)) + 1, np.zeros((1080, 1920, 3), np.uint8)
        tracks = Tracks(ids, np.array(boxes, float), ids, 0 * ids, ids, ids)
        Annotator((1920, 1080), {0: "person", 1: "car"}).draw(image, tracks, 0, None)
        return image.any(2)

    large, small = [500, 500, 700, 900], [510, 480, 530, 498]
    assert drawn(large)[:497].sum() > 8 * drawn(small)[:477].sum() > 0
    assert not drawn(large, small)[484:495, 514:527].any()


@pytest.mark.parametrize("weights", [None, "open"])
@pytest.mark.parametrize("sides", [(250, 100), (300, 50), (40, 40)])
def test_a_still_object_with_a_fair_score_is_reported_beside_a_sure_walker(sides, weights):
    tracker, parked = Tracker(30, SIZE, weights=weights), np.add([300, 240] * 2, [0, 0, *sides])
    counts = [len(tracker.update([BOX + x * RIGHT, parked], [0.92, 0.55])) for x in range(150)]
    assert np.mean(counts[5:]) > 1.95


def test_the_temperature_divides_each_score_s_logit_and_changes_nothing_else():
    plain, tempered = (run(Tracker(20, SIZE, score_temperature=t), walkers(9), 0.6) for t in (1, 2))
    assert_same_tracks(plain, tempered)
    assert logit(tempered[-1].scores) == pytest.approx(logit(plain[-1].scores) / 2, abs=1e-3)
