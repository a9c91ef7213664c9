"""The counter's rules, on tracks that are fed to it directly."""

import copy
import csv
import json
import pickle

import numpy as np
import pytest
from helpers import SIZE, command, write_sequence

from gtr_plus import InputError, TrackCounter, Tracks, result_files, track
from gtr_plus.io.formats.counts import CountWriter
from gtr_plus.tracking.results import TimedTracks

DOOR = {"door": (300, 0, 300, 360)}
ROOM = {"room": (200, 100, 400, 100, 400, 360, 200, 360)}
CLASS_NAMES = {0: "car", 1: "truck"}


def make_result(frame, seconds, anchors, size=(40, 80), class_id=0, is_detected=True, ended=()):
    """Build a frame's tracks from {id: (x, y) of the box's bottom centre}."""
    width, height = size
    boxes = [[x - width / 2, y - height, x + width / 2, y] for x, y in anchors.values()]
    count = len(anchors)
    return TimedTracks(
        np.array(list(anchors), int),
        np.reshape(boxes, (-1, 4)),
        np.ones(count),
        np.full(count, class_id),
        np.arange(count) if is_detected else np.full(count, -1),
        np.ones(count),
        frame,
        seconds,
        CLASS_NAMES,
        SIZE,
        ended=np.array(ended, int),
    )


def make_path(anchors, predicted=(), **options):
    """Build one track's results at 10 frames a second. An anchor of None is a frame with no box."""
    return [
        make_result(
            index + 1,
            index / 10,
            {} if anchor is None else {1: anchor},
            is_detected=index not in predicted,
            **options,
        )
        for index, anchor in enumerate(anchors)
    ]


def count_events(counter, results):
    events = [event for result in results for event in counter.update(result)]
    return [(event.frame, event.event) for event in events + counter.finish()]


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(("options", "expected"), [({}, [(2, "out")]), ({"anchor": "center"}, [])])
def test_default_anchor_is_bottom_centre(options, expected):
    counter = TrackCounter({"floor": (100, 280, 500, 280)}, **options)
    assert count_events(counter, make_path([(300, 250), (300, 330)], size=(60, 170))) == expected


def test_anchor_is_clamped_to_frame():
    results = make_path([(x, 420) for x in (150, 250, 350, 450)])
    counter = TrackCounter(DOOR, ROOM)
    assert count_events(counter, results) == [(2, "in"), (3, "in"), (4, "out")]
    counter = TrackCounter(DOOR, frame_size=SIZE)
    for result in results:
        counter.update(Tracks(*result.columns()), result.timestamp)
    assert counter.totals()["lines"]["door"]["in"] == 1


def test_jitter_along_frame_border_is_not_counted():
    path = [(250, 400), *[(298, 400), (302, 400)] * 9, (250, 400)]
    assert count_events(TrackCounter(DOOR), make_path(path)) == []


def test_anchor_option_reaches_lines_and_ignored_polygons(tmp_path, capsys):
    scene = [[[280, 60 + 3 * step, 340, 230 + 3 * step]] for step in range(30)]
    sequence = write_sequence(tmp_path / "a", scene)
    options = "--input", sequence, "--detections", "det", "--output", tmp_path
    for extra, expected in (([], 1), (["--anchor", "center"], 0)):
        assert command(*options, "--line", "floor=100,280,500,280", *extra) == 0
        totals = json.loads((tmp_path / "a.counts.json").read_text())
        assert totals["lines"]["floor"]["out"] == expected
    polygon = 0, 100, 640, 100, 640, 200, 0, 200
    for anchor, expected in (("bottom", 1), ("center", 0)):
        first = next(track(sequence, detections="det", ignore=polygon, anchor=anchor))
        assert len(first.detections.boxes) == expected
    assert command(*options, "--anchor", "top") == 1
    assert "anchor must be one of bottom, center" in capsys.readouterr().err


@pytest.mark.parametrize("frames_after", [0, 10])
def test_outage_is_not_dwell_time(tmp_path, frames_after):
    times = [index / 10 for index in range(30)] + [15 + index / 10 for index in range(frames_after)]
    results = [make_result(n, time, {1: (300, 200)}) for n, time in enumerate(times, 1)]
    results.append(make_result(len(times) + 1, 15 + frames_after / 10, {}, ended=[1]))
    counter = TrackCounter(zones=ROOM)
    count_events(counter, results)
    with result_files(path := tmp_path / "a.summary.csv") as write:
        for result in results:
            write(result)
    expected = 3 + frames_after / 10
    room = counter.totals()["zones"]["room"]
    assert (room["visits"], room["seconds"]) == (1, expected)
    assert float(read_rows(path)[0]["seconds_in_view"]) == expected


def test_time_lapse_is_not_an_outage():
    counter = TrackCounter(zones=ROOM)
    count_events(counter, [make_result(n + 1, 2.0 * n, {1: (300, 200)}) for n in range(5)])
    assert counter.totals()["zones"]["room"]["seconds"] == 10


@pytest.mark.parametrize("speed", [1, 7, 14.5, 36, 150])
@pytest.mark.parametrize(
    "zone",
    [
        (200, 200, 440, 200, 440, 216, 200, 216),
        (200, 200, 440, 203, 440, 206, 200, 203),
        (0, 0, 200, 0, 200, 200, 440, 200, 440, 204, 0, 204),
    ],
    ids=["band", "slanted", "thin arm"],
)
def test_path_through_thin_zone_is_one_visit(zone, speed):
    for offset in (0.1, 0.5, 0.9):
        path = [(320, y) for y in np.arange(199 - offset * speed, 230 + speed, speed)]
        events = count_events(TrackCounter(zones={"band": zone}), make_path(path))
        assert [direction for _, direction in events] == ["in", "out"]


def test_grazing_a_corner_is_not_a_visit():
    assert count_events(TrackCounter(zones=ROOM), make_path([(182, 120), (222, 80)])) == []


def test_crossing_needs_a_detection_beyond_the_line():
    path = [(x, 200) for x in range(150, 400, 20)]
    counter = TrackCounter(DOOR, ROOM)
    assert count_events(counter, make_path(path, predicted=range(2, 13))) == []
    assert counter.totals()["zones"]["room"]["seconds"] == 0
    # A later detection confirms it, and the interpolated boxes give its time.
    counter = TrackCounter(DOOR, ROOM)
    assert count_events(counter, make_path(path, predicted=range(2, 12))) == [(4, "in"), (9, "in")]
    assert counter.totals()["zones"]["room"]["seconds"] == 1


@pytest.mark.parametrize(
    ("line", "path", "is_missed"),
    [
        ((0, 12, 640, 12), [(300, y) for y in range(30, 300, 10)], True),
        ((0, 12, 640, 12), [(300, y) for y in range(300, 20, -10)], True),
        ((630, 0, 630, 360), [(x, 200) for x in range(300, 625, 10)], True),
        ((0, 360, 640, 360), [(300, y) for y in range(100, 420, 10)], True),
        ((0, 350, 640, 350), [(300, y) for y in range(100, 420, 10)], False),
        ((0, 12, 640, 12), [(x, 200) for x in range(20, 625, 10)], False),
    ],
)
def test_line_near_border_is_counted_or_named(caplog, line, path, is_missed):
    events = count_events(TrackCounter({"entry": line}), make_path(path))
    assert ("'entry'" in caplog.text) == is_missed
    assert len(events) == (line[1] == 350)


def test_totals_and_event_file_use_final_class(tmp_path):
    counter = TrackCounter(zones=ROOM)
    writer = CountWriter(tmp_path / "events.csv", tmp_path / "counts.json", counter)
    for index in range(10):
        writer.write(make_result(index + 1, index / 10, {1: (300, 200)}, class_id=int(index < 3)))
    writer.finish()
    assert counter.totals()["zones"]["room"]["classes"] == {"car": {"visits": 1, "seconds": 1}}
    assert [row["class_name"] for row in read_rows(tmp_path / "events.csv")] == ["car"]


def test_event_file_is_sorted_by_time(tmp_path):
    writer = CountWriter(tmp_path / "events.csv", tmp_path / "counts.json", TrackCounter(DOOR))
    for index, (slow, fast) in enumerate([(290, 200), (301, 250), (302, 350), (350, 400)]):
        writer.write(make_result(index + 1, index / 10, {1: (slow, 200), 2: (fast, 300)}))
    writer.finish()
    rows = read_rows(tmp_path / "events.csv")
    assert [(row["frame"], row["id"]) for row in rows] == [("2", "1"), ("3", "2")]


@pytest.mark.parametrize(
    "polygon", [(220, 100, 420, 100, 140, 300, 500, 300), (0, 0, 90, 0, 0, 90, 90, 90)]
)
def test_self_intersecting_polygon_is_rejected(polygon):
    with pytest.raises(InputError, match="'bay' has edges that cross"):
        TrackCounter(zones={"bay": polygon})


@pytest.mark.parametrize("predicted_count", [0, 40])
def test_lost_track_leaves_zone_within_three_seconds(predicted_count):
    path = [(300, 200)] * (5 + predicted_count) + [None] * 50
    counter = TrackCounter(zones=ROOM)
    reports = [
        (result.timestamp, event)
        for result in make_path(path, predicted=range(5, 100))
        for event in counter.update(result)
    ]
    report_time, event = reports[-1]
    assert (len(reports), event.event, event.seconds) == (2, "out", 0.4)
    assert report_time <= 3.4
    assert counter.finish() == []
    assert counter.totals()["zones"]["room"]["seconds"] == 0.5


@pytest.mark.parametrize(("gap", "visits", "seconds"), [(20, 1, 3), (60, 2, 1)])
def test_early_return_is_the_same_visit(gap, visits, seconds):
    counter = TrackCounter(zones=ROOM)
    count_events(counter, make_path([(300, 200)] * 5 + [None] * gap + [(300, 200)] * 5))
    room = counter.totals()["zones"]["room"]
    assert (room["visits"], room["seconds"]) == (visits, seconds)


@pytest.mark.parametrize("length", [10, 100, 300])
def test_points_count_independently_of_line_length(length):
    line = {"gate": (50, 150 - length / 2, 50, 150 + length / 2)}
    swinging = [(50 + 0.4 * np.cos(step * np.pi / 20), 150) for step in range(81)]
    assert len(count_events(TrackCounter(line), make_path(swinging, size=(0, 0)))) == 4
    standing = np.random.default_rng(0).normal((50, 150), 0.3, (200, 2))
    assert len(count_events(TrackCounter(line), make_path(standing, size=(0, 0)))) <= 1


def test_timestamps_are_finite_floats():
    counter = TrackCounter(zones=ROOM)
    tracks = Tracks(*make_result(1, 0, {1: (300, 200)}).columns())
    for timestamp in (np.nan, np.inf, -np.inf, "soon"):
        with pytest.raises(InputError, match="timestamp"):
            counter.update(tracks, timestamp)
    events = [event for n in range(4) for event in counter.update(tracks, np.float32(n / 4))]
    assert type(events[0].seconds) is float
    assert json.loads(json.dumps(counter.totals()))["zones"]["room"]["seconds"] == 0.75


@pytest.mark.parametrize("method", ["pickle", "copy", "file"])
def test_restored_counter_continues_identically(tmp_path, method):
    results = make_path([(x, 400) for x in range(102, 500, 20)], predicted=[11, 12])
    counter = TrackCounter(DOOR, ROOM, anchor="center")
    for result in results[:12]:
        counter.update(result)
    counter.save(tmp_path / "counter")
    restored = {
        "pickle": lambda: pickle.loads(pickle.dumps(counter)),
        "copy": lambda: copy.copy(counter),
        "file": lambda: TrackCounter.load(tmp_path / "counter"),
    }[method]()
    expected = [(11, "in"), (16, "out")]
    assert count_events(counter, results[12:]) == count_events(restored, results[12:]) == expected
    assert restored.totals() == counter.totals()


def test_damaged_counter_file_is_rejected(tmp_path):
    TrackCounter(DOOR).save(path := tmp_path / "counter")
    path.write_bytes(path.read_bytes().replace(b"300.0", b"301.0"))
    with pytest.raises(InputError, match="holds no saved counter"):
        TrackCounter.load(path)
