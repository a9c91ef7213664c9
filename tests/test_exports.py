import csv
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import SIZE, command, walkers, write_sequence

from gtr_plus import InputError, result_files, track
from gtr_plus.detectors import FileDetector
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.tracking.results import TimedTracks

FRAME_COUNT = 40
ALL = "--format", "csv", "jsonl", "cvat"
NAMES = "a.txt", "a.tracks.csv", "a.tracks.jsonl", "a.cvat.xml"


@pytest.fixture
def options(tmp_path):
    scene = [
        boxes[1:] if frame == 30 else boxes for frame, boxes in enumerate(walkers(FRAME_COUNT))
    ]
    sequence = write_sequence(tmp_path / "a", scene)
    return "--input", sequence, "--detections", "det", "--output", tmp_path / "out"


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def shown_by_cvat(path, frames):
    """{(frame from 1, id): box}. A box lasts until the next one of its track, or the end."""
    shown = {}
    for element in ElementTree.parse(path).iter("track"):
        starts = [int(box.get("frame")) for box in element]
        assert starts == sorted(set(starts)) and starts[0] >= 0 and starts[-1] < frames
        for box, start, end in zip(element, starts, [*starts[1:], frames], strict=True):
            assert (box.get("keyframe"), box.get("occluded")) == ("1", "0")
            corners = [float(box.get(key)) for key in ("xtl", "ytl", "xbr", "ybr")]
            if box.get("outside") == "0":
                shown |= {(n + 1, int(element.get("id"))): corners for n in range(start, end)}
    return shown


def assert_all_agree(folder):
    rows, table, lines, xml = (folder / name for name in NAMES)
    expected, records = read_boxes(rows), read_jsonl(lines)
    as_text = [{key: "" if v is None else str(v) for key, v in r.items()} for r in records]
    assert read_csv(table) == as_text
    numbers = [list(record.values())[:7] for record in records]
    assert numbers == np.loadtxt(rows, delimiter=",")[:, :7].tolist()
    assert [record["seconds"] for record in records] == pytest.approx((expected.frames - 1) / 20)
    shown = shown_by_cvat(xml, FRAME_COUNT)
    assert sorted(shown) == list(zip(expected.frames, expected.ids, strict=True))
    np.testing.assert_allclose([shown[key] for key in sorted(shown)], expected.boxes, atol=0.02)
    return records


def result(frame, classes, names):
    count = len(classes)
    columns = np.arange(count) + 1, walkers(1, count)[0], np.ones(count), np.array(classes, int)
    return TimedTracks(*columns, np.arange(count), np.ones(count), frame, 0.0, names, SIZE)


def test_every_format_holds_the_same_tracks_from_the_command_and_from_python(tmp_path, options):
    assert command(*options, *ALL) == 0
    records = assert_all_agree(tmp_path / "out")
    assert {(r["frame"], r["detected"]) for r in records if r["frame"] == 31} == {(31, 0), (31, 1)}
    size = ElementTree.parse(tmp_path / "out/a.cvat.xml").find("meta/task/original_size")
    assert (int(size.findtext("width")), int(size.findtext("height"))) == SIZE
    with result_files(*(tmp_path / name for name in NAMES)) as write:
        for found in track(tmp_path / "a", detections="det"):
            write(found)
    for name in NAMES:
        assert (tmp_path / name).read_text() == (tmp_path / "out" / name).read_text()


def test_ctrl_c_leaves_every_format_valid(tmp_path, options, monkeypatch):
    def interrupt(self, frame, original=FileDetector.__call__):
        if frame.number == 20:
            raise KeyboardInterrupt
        return original(self, frame)

    monkeypatch.setattr(FileDetector, "__call__", interrupt)
    assert command(*options, *ALL) == 130
    assert 0 < assert_all_agree(tmp_path / "out")[-1]["frame"] < 20


def test_foreign_files_stay_and_a_missing_result_is_made_again(tmp_path, options, capsys):
    (out := tmp_path / "out").mkdir()
    theirs = "1,1,5,5,9,9,1,1,1\n", "frame,id\n", '{"frame": 1}\n', "<annotations/>"
    for name, text in zip(NAMES, theirs, strict=True):
        (out / name).write_text(text)
        with pytest.raises(InputError, match="not overwritten"), result_files(out / name):
            pass
    for extra, skipped in (([], False), (ALL, False), (ALL, True)):
        assert command(*options, *extra) == 0
        assert ("skipped" in capsys.readouterr().err) == skipped
    (out / "a_tracked.cvat.xml").unlink()
    assert command(*options, *ALL) == 0
    assert tuple((out / name).read_text() for name in NAMES) == theirs
    assert {p.name for p in out.glob("a_*")} == {f"a_tracked{name[1:]}" for name in NAMES}


def test_class_names_stay_text(tmp_path):
    spelt = {
        "=1+1": "'=1+1",
        " @a": "' @a",
        "\t-1": "' -1",
        "a;+1": "a;'+1",
        'a,"b"\nc': 'a,"b" c',
        "<é>&\0\ud800": "<é>&  ",
        "t-shirt": "t-shirt",
    }
    with result_files(*(tmp_path / name for name in ("a.CSV", "a.jsonl", "a.xml"))) as write:
        write(result(1, range(len(spelt) + 1), dict(enumerate(spelt))))
    assert [row["class_name"] for row in read_csv(tmp_path / "a.CSV")] == [*spelt.values(), "7"]
    assert [row["class_name"] for row in read_jsonl(tmp_path / "a.jsonl")] == [*spelt, "7"]
    root = ElementTree.parse(tmp_path / "a.xml")
    labels = [element.get("label") for element in root.iter("track")]
    assert labels == [*(name.replace("'", "") for name in spelt.values()), "7"]
    assert sorted(labels) == [name.text for name in root.iter("name")]


def test_cvat_shows_no_box_in_a_gap_or_after_a_tracks_end(tmp_path):
    counts = {1: 3, 2: 1, 3: 2, 4: 0, 5: 0, 6: 3, 7: 1}
    with result_files(path := tmp_path / "a.xml") as write:
        for frame, count in counts.items():
            write(result(frame, [0] * count, {}))
    expected = {(frame, row + 1) for frame, count in counts.items() for row in range(count)}
    assert shown_by_cvat(path, 7).keys() == expected


def test_cvat_takes_a_tracks_last_class_and_one_source(tmp_path):
    with result_files(path := tmp_path / "a.xml") as write:
        write(result(1, [0], {0: "cat"}))
        write(result(2, [1], {1: "dog"}))
        with pytest.raises(InputError, match="one source"):
            write(result(1, [0], {}))
    assert [element.get("label") for element in ElementTree.parse(path).iter("track")] == ["dog"]


def test_an_error_in_the_block_keeps_earlier_results_even_empty_ones(tmp_path):
    paths = [tmp_path / name for name in NAMES]
    with result_files(*paths) as write:
        write(result(1, [], {}))
    assert shown_by_cvat(paths[3], 1) == {} and read_csv(paths[1]) == []
    before = [path.read_text() for path in paths]
    with pytest.raises(KeyboardInterrupt), result_files(*paths) as write:
        write(result(1, [0], {}))
        raise KeyboardInterrupt
    assert [path.read_text() for path in paths] == before
    assert len(shown_by_cvat(tmp_path / "a.cvat.xml.partial", 1)) == 1


@pytest.mark.parametrize("names", [[], ["a.xlsx"], ["a.csv", "b/../a.csv"]])
def test_bad_names_are_refused(tmp_path, names):
    with (
        pytest.raises(InputError, match="result file"),
        result_files(*(tmp_path / n for n in names)),
    ):
        pass
    assert not list(tmp_path.iterdir())
