import csv
import json

import cv2
import numpy as np
import pytest
from helpers import SIZE, WhiteBoxDetector, command, render, walkers, write_sequence, write_video
from hypothesis import given
from hypothesis import strategies as st

from gtr_plus import (
    InputError,
    OfflineTracker,
    TrackCounter,
    Tracker,
    Tracks,
    track,
    track_to_files,
)
from gtr_plus.cli import main
from gtr_plus.io.formats import mot
from gtr_plus.io.sources.opening import open_source

DOOR, ROOM = {"door": (100, 0, 100, 200)}, {"room": (100, 0, 300, 0, 300, 200, 100, 200)}


def tracks_of(ids, boxes, ended=()):
    ones = np.ones(len(ids), int)
    return Tracks(
        np.array(ids, int), np.reshape(boxes, (-1, 4)), *[ones] * 4, ended=np.array(ended, int)
    )


def walk(counter, xs, y=100):
    """One box of 40 x 80, at ten frames a second. None is a frame in which it is hidden."""
    events = []
    for frame, x in enumerate(xs):
        seen = tracks_of([], []) if x is None else tracks_of([1], [x - 20, y - 40, x + 20, y + 40])
        events += counter.update(seen, frame / 10)
    return [(event.frame, event.event) for event in events + counter.finish()]


@pytest.mark.parametrize(
    ("xs", "events"),
    [
        ([60, 90, 105, 130, 95, 60], [(3, "in"), (5, "out")]),
        ([60, *[97, 103] * 20, 60], []),
        ([60, *[97, 103] * 20, 140], [(41, "in")]),
        ([60, 80, None, None, None, 150, 160], [(6, "in")]),
        ([150, 160], []),
    ],
    ids=["there and back", "stands and returns", "stands and goes on", "hidden", "born inside"],
)
def test_a_line_counts_each_crossing_once(xs, events):
    assert walk(TrackCounter(DOOR), xs) == events


def test_going_around_a_line_s_end_is_no_crossing_and_its_order_sets_the_direction():
    assert walk(TrackCounter(DOOR), [60, 140], y=260) == []
    assert walk(TrackCounter({"door": (100, 200, 100, 0)}), [60, 140]) == [(2, "out")]


@given(st.lists(st.floats(0, 200), min_size=1, max_size=40))
def test_ins_and_outs_alternate_and_add_up_to_the_change_of_side(xs):
    kinds = [kind for _, kind in walk(TrackCounter(DOOR), xs)]
    assert all(a != b for a, b in zip(kinds, kinds[1:], strict=False))  # noqa: RUF007
    assert kinds.count("in") - kinds.count("out") == (xs[-1] >= 100) - (xs[0] >= 100)


def test_a_visit_lasts_through_hiding_and_ends_with_its_track():
    counter = TrackCounter(zones=ROOM)
    assert walk(counter, [60, 150, None, None, 200, 350]) == [(2, "in"), (6, "out")]
    assert counter.totals()["zones"]["room"] == {
        "visits": 1, "seconds": 0.4, "classes": {"1": {"visits": 1, "seconds": 0.4}}
    }  # fmt: skip
    assert walk(TrackCounter(zones=ROOM), [150, 160]) == [(1, "in")]
    counter.update(tracks_of([2], [150, 50, 190, 130]), 1.0)
    (left,) = counter.update(tracks_of([], [], ended=[2]), 1.1)
    assert (left.seconds, left.event, counter._tracks) == (1.0, "out", {})


def test_the_ground_truth_is_counted_exactly(real_data):
    (folder,) = (real_data / "street-dev").iterdir()
    truth, info = mot.read_ground_truth(folder / "gt/gt.txt"), mot.read_sequence_info(folder)
    truth = truth[truth.targets]
    counter = TrackCounter(
        {"a": (384, 0, 384, 576)}, {"b": (256, 192, 512, 192, 512, 384, 256, 384)}, anchor="center"
    )
    for frame in range(1, info.length + 1):
        counter.update(tracks_of(truth.at(frame).ids, truth.at(frame).boxes), frame / info.fps)
    counter.finish()
    totals, centres = counter.totals(), (truth.boxes[:, :2] + truth.boxes[:, 2:]) / 2
    inside = ((centres >= (256, 192)) & (centres <= (512, 384))).all(1)
    assert (totals["lines"]["a"]["in"], totals["lines"]["a"]["out"]) == (14, 18)
    assert totals["zones"]["b"]["seconds"] == pytest.approx(inside.sum() / info.fps, abs=1e-3)


@pytest.fixture
def sequence(tmp_path):
    """Two boxes go right at 4 pixels a frame, from x = 80 and x = 380."""
    scene = np.array([[60, 50, 100, 150], [360, 200, 400, 300]]) + np.arange(40)[:, None, None] * (
        4,
        0,
        4,
        0,
    )
    folder = write_sequence(tmp_path / "walk", scene)
    write_video(folder / "video.mp4", render(scene))
    return folder


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_command_writes_events_totals_and_a_summary(sequence, tmp_path, capsys):
    regions = "--line", "=1+é=150,0,150,360", "--zone", "bay=402,0,502,0,502,360,402,360"
    options = (
        "--input",
        sequence,
        "--detections",
        "det",
        "--output",
        tmp_path,
        "--format",
        "summary",
    )
    assert command(*options, *regions) == 0
    events = [
        (r["frame"], r["id"], r["name"], r["event"]) for r in rows(tmp_path / "walk.events.csv")
    ]
    assert [event[2:] for event in events] == [("bay", "in"), ("'=1+é", "in"), ("bay", "out")]
    assert [event[0] for event in events] == ["7", "19", "32"]
    totals = json.loads((tmp_path / "walk.counts.json").read_text())
    assert (totals["lines"]["=1+é"]["in"], totals["zones"]["bay"]["seconds"]) == (1, 1.25)
    assert "=1+é: in 1, out 0" in capsys.readouterr().err
    for row in rows(tmp_path / "walk.summary.csv"):
        assert (row["last_seconds"], row["seconds_in_view"], row["best_score"]) == (
            "1.95",
            "2.0",
            "0.9",
        )
        assert float(row["path_length"]) == pytest.approx(156, abs=3)
    blue, green, red = next(open_source(tmp_path / "walk.mp4").frames()).image()[330, 150].tolist()
    assert min(green, red) > blue + 80
    assert command(*options, "--line", "other=10,0,10,360") == 0  # not skipped as finished
    assert not rows(tmp_path / "walk.events.csv")


def test_someone_else_s_events_file_is_kept(sequence, tmp_path):
    (tmp_path / "walk.events.csv").write_text("my own")
    track_to_files(sequence, tmp_path, detections="det", lines=DOOR, video=False)
    assert (tmp_path / "walk.events.csv").read_text() == "my own"
    assert len(rows(tmp_path / "walk_tracked.events.csv")) == 1


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--line=a=10,0,10,361", "outside the frame of 640 x 360"),
        ("--line=a=0.5,0,0.5,1", "normalised"),
        ("--line=a=1,2,3", "x1,y1,x2,y2"),
        ("--line=a=5,5,5,5", "no length"),
        ("--line=1,2,3,4", "NAME="),
        ("--line=a=1,2,3,nan", "must be"),
        ("--line=a=1,2,3,4@2", "1 to 1"),
        ("--zone=a=0,0,9,9,18,18", "no area"),
        ("--ignore=0,0,9,9", "3 to"),
        ("--start=9", "no frame from 9"),
        ("--end=0", "above 0"),
        ("--split=60", "not live"),
        ("--tiles=2", "need a detector"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(sequence, tmp_path, capsys, option, cause):
    assert (
        command("--input", sequence, "--detections", "det", "--output", tmp_path / "out", option)
        == 1
    )
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_region_may_belong_to_one_source(sequence, tmp_path):
    given = sequence, write_sequence(tmp_path / "other", walkers(3))
    regions = "--line", "a=150,0,150,360@1", "--line", "b=9,0,9,9"
    assert command("--input", *given, "--detections", "det", "--output", tmp_path, *regions) == 0
    totals = (json.loads((tmp_path / f"{path.name}.counts.json").read_text()) for path in given)
    assert [list(own["lines"]) for own in totals] == [["a", "b"], ["b"]]


@pytest.mark.parametrize(
    "polygon",
    [[0, 120, 640, 120, 640, 180, 0, 180], [[(0, 120), (640, 120), (640, 180), (0, 180)]]],
)
def test_what_stands_in_an_ignored_polygon_is_dropped(sequence, polygon):
    for result in track(sequence, WhiteBoxDetector(), ignore=polygon):
        assert result.boxes[:, 3] == pytest.approx([300], abs=4)


def test_the_grid_is_drawn_on_the_first_frame(sequence, tmp_path):
    assert main(["grid", "--input", str(sequence), "--output", str(tmp_path)]) == 0
    picture = cv2.imread(str(tmp_path / "walk.grid.png"))
    assert picture.shape[1::-1] == SIZE
    assert picture[200].min() >= 170 > picture[190, 200:300].min()


@pytest.mark.parametrize("mode", ["update", "finish", "online", "look-ahead", "stride", "offline"])
def test_each_track_starts_and_ends_once_around_its_boxes(tmp_path, mode):
    scene = [boxes[(frame > 15) : 2 + (frame > 30)] for frame, boxes in enumerate(walkers(70, 3))]
    if mode in ("update", "finish"):
        tracker = (Tracker if mode == "update" else OfflineTracker)(20, SIZE, max_lost_seconds=1)
        results = [tracker.update(boxes, [0.9] * len(boxes)) for boxes in scene]
        results = results if mode == "update" else tracker.finish()
    else:
        options = {
            "online": {"look_ahead": 0},
            "stride": {"stride": 3},
            "offline": {"offline": True},
        }
        folder = write_sequence(tmp_path / "a", scene)
        results = list(track(folder, detections="det", max_lost_seconds=1, **options.get(mode, {})))
    seen, over = set(), set()
    for result in results:
        assert set(result.started) == set(result.ids) - seen
        assert over.isdisjoint([*result.ids, *result.ended])
        seen, over = seen | set(result.ids), over | set(result.ended)
    assert (len(seen), over) == (3, seen - set(results[-1].ids))
    assert len(over) == 1


def test_a_counter_needs_times_that_do_not_go_back():
    (counter := TrackCounter(DOOR)).update(tracks_of([], []), 1.0)
    for timestamp in (None, 0.5):
        with pytest.raises(InputError, match="timestamp"):
            counter.update(tracks_of([], []), timestamp)
