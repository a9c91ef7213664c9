"""Headings, label directories, CVAT's XML and masks, as other programs write them."""

import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pycocotools.mask
import pytest
from helpers import SIZE, command, render, walkers, write_sequence, write_video

from gtr_plus import InputError, Mask, evaluate, result_files, track
from gtr_plus.inference.loading import ModelOptions
from gtr_plus.io.formats import mot
from gtr_plus.io.formats.detections import Footage, read_saved_detections
from gtr_plus.io.formats.headings import parse_columns
from gtr_plus.io.sequences import find_labelled
from gtr_plus.training.finetune.sets import prepare_own_sets

BOX = [10, 20, 40, 60]
POINT = [10, 20, 10, 20]


@pytest.fixture
def read_file(tmp_path):
    def read_content(text, name="a.csv", columns=None):
        (path := tmp_path / name).write_text(text, encoding="utf-8")
        return read_saved_detections(path, Footage(SIZE, 100, ()), parse_columns(columns))

    return read_content


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("frame,width,height,class,xmin,ymin,xmax,ymax,score\n1,640,360,a,10,20,40,60,1", BOX),
        ("frame,width,height,x,y,box_w,box_h\n1,640,360,10,20,30,40", BOX),
        ("frame,x,y,w_px,h_px,score\n1,10,20,30,40,1", BOX),
        ("Frame #,X (px),Y (px),w (px),h (px)\n1,10,20,30,40", BOX),
        ("frame,x,y,bw,bh\n1,10,20,30,40", BOX),
        ("# frame,id,x1,y1,x2,y2\n1.0e+00,7,10,20,40,60", BOX),
        ("# frame,id,x1,y1,x2,y2\n1.0e+00 7 10 20 40 60", BOX),
        ("# by my detector\n# columns: frame id x1 y1 x2 y2\n1 7 10 20 40 60", BOX),
        ("# frame,id,x,y,w,h,conf,x,y,z\n1,-1,10,20,30,40,1,5,6,7", BOX),
        ("# the x and y of each frame are in pixels\n1,-1,10,20,30,40", BOX),
        ("frame,x0,y0,x1,y1\n1,10,20,40,60", BOX),
        ("frame,x0,y0,w,h\n1,10,20,30,40", BOX),
        ("frame,x,y,w,h,angle\n1,10,20,30,40,0.5", BOX),
        ("frame,x,y,intensity\n1,10,20,0.5", POINT),
        ("frame,x,y,angle,blob_id,box_id\n1,10,20,0.5,3,4", POINT),
        ("id,uuid,frame,x,y,w,h,track_id\n#7,a-1,1,10,20,30,40,\n#1,10,a comment", BOX),
        ("#,frame,x,y,w,h\n#7,1,10,20,30,40", BOX),
        ("frame,x,y,w,h\n#2,5,5,5,5\n1,10,20,30,40", BOX),
        (",frame,x,y\n0,1,10,20", POINT),
        ("file,site,camera,note,frame,x,y\na.jpg,yard,north,ok,1,10,20", POINT),
        ("frame,x,y,w,h,class_name\n1,10,20,30,40,a;b;c", BOX),
        (
            "x_min,y_min,x_max,y_max,class_id,confidence,tracker_id,frame_index\n10,20,40,60,,,,0",
            BOX,
        ),
    ],
)
def test_headings_give_expected_box_and_no_false_score(read_file, text, expected):
    rows = read_file(text).rows
    assert rows.boxes.tolist() == [expected]
    assert (rows.frames.tolist(), rows.scores.tolist()) == ([1], [1])


@pytest.mark.parametrize(
    ("text", "cause", "columns", "expected"),
    [
        ("frame,x,y,z\n1,10,20,5", "'z'", "x=x,y=y", POINT),
        ("frame,x,y,z,w,h\n1,10,20,5,30,40", "'z'", "x=x,y=y", BOX),
        ("frame,position_x,position_y\n1,10,20", "position_x", "x=position_x,y=position_y", POINT),
        (",x,y\n1,10,20", "no heading means frame.*''", None, None),
        ("t,u,v\n1,10,20", "'t', 'u', 'v'", {"frame": "t", "x": "u", "y": "v"}, POINT),
        ("frame,x,y,breite,höhe\n1,10,20,30,40", "'breite', 'höhe' may", "w=breite,h=Höhe", BOX),
        ("frame,x,y,blobSize\n1,10,20,3", "'blobSize' may be geometry", "w=,h=", POINT),
        ("frame,x,y,width,height\n1,10,20,640,360", "frame's size", "w=,h=", POINT),
        ("frame,x,y,width,height,w,h\n1,10,20,9,9,30,40", "both", "width=w,height=h", BOX),
        ("t,a,b,c,d\n1,10,20,40,60", "--columns", "frame=t,x1=a,y1=b,x2=c,y2=d", BOX),
        ("# frame,id,a,b,c,d\n1,7,25,40,30,40", "'a'", "cx=a,cy=b,w=c,h=d", BOX),
        ("frame,x1,y1,x2,y2,x3,y3\n1,10,20,40,20,40,60", "polygon", "x2=x3,y2=y3", BOX),
        ("frame,x,y,my_score\n1,10,20,0.5", "may be the score", "score=my_score", POINT),
        ("frame x y w (px) h (px) id\n1 10 20 30 40 5", "number of cells", None, None),
    ],
)
def test_unclear_heading_is_an_error_that_columns_resolves(
    read_file, text, cause, columns, expected
):
    with pytest.raises(InputError, match=cause):
        read_file(text)
    if columns:
        assert read_file(text, columns=columns).rows.boxes.tolist() == [expected]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("frame", "FIELD=HEADING"),
        ("depth=x", "no field 'depth'"),
        ("x=x,x1=y", "repeats"),
        ("frame=time", "no single heading is 'time'"),
    ],
)
def test_invalid_columns_are_rejected(read_file, columns, cause):
    with pytest.raises(InputError, match=cause):
        read_file("frame,x,y\n1,10,20", columns=columns)


def test_columns_option_reaches_command_and_api(tmp_path):
    sequence = write_sequence(tmp_path / "a", walkers(6))
    records = ({"t": n, "u": 10, "v": 20, "w": 30, "h": 40} for n in range(1, 7))
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    options = "--input", sequence, "--detections", path, "--output", tmp_path
    assert command(*options, "--columns", "frame=t,x1=u", "--columns", "y1=v") == 0
    np.testing.assert_allclose(mot.read_boxes(tmp_path / "a.txt").boxes[-1], BOX, atol=2)
    first = next(track(sequence, detections=path, columns={"frame": "t", "x": "u", "y": "v"}))
    assert first.detections.boxes.tolist() == [BOX]
    with pytest.raises(InputError, match="has no header"):
        track(sequence, detections="det", columns="frame=t")


def test_class_in_scientific_notation_is_a_number(read_file):
    detections = read_file("frame,x,y,class\n1,10,20,2.000e+00")
    assert (detections.rows.classes.tolist(), detections.names) == ([2], {})


@pytest.mark.parametrize(
    ("header", "cells", "classes", "names"),
    [
        ("label", ("café", "Café", "cafe\u0301", "café"), [0, 0, 0, 0], {0: "café"}),
        ("class,name", ("3,car", "3,car", "3,Car.", "5,bus"), [3, 3, 3, 5], {3: "car", 5: "bus"}),
        ("class,name", ("3,a.jpg", "3,b.jpg", "3,c.jpg"), [3, 3, 3], {}),
    ],
)
def test_class_takes_its_most_common_spelling(read_file, header, cells, classes, names):
    detections = read_file(f"frame,x,y,{header}\n" + "".join(f"1,10,20,{c}\n" for c in cells))
    assert (detections.rows.classes.tolist(), detections.names) == (classes, names)


@pytest.mark.parametrize("is_flat", [True, False])
@pytest.mark.parametrize(("count", "score"), [(21, None), (17, None), (14, 0.5), (14, 90)])
def test_keypoints_are_read_as_pairs_or_triples(read_file, count, score, is_flat):
    expected = np.random.default_rng(0).uniform((300, 200, 1), (330, 240, 1), (count, 3))
    expected[:, 2] = score or 1
    values = expected[:, : 3 if score else 2]
    record = {"frame": 1, "x": 300, "y": 200, "w": 30, "h": 40}
    record["keypoints"] = (values.ravel() if is_flat else values).tolist()
    shapes = read_file(json.dumps(record), "a.jsonl").shapes
    np.testing.assert_array_equal(shapes["keypoints"], [expected])


@pytest.mark.parametrize(
    ("endings", "score"), [(["", " 2"], 1), ([" 1", ""], 1), ([" 0.5", " 0.5 2"], 0.5)]
)
def test_label_rows_may_lack_an_id(tmp_path, endings, score):
    for frame, ending in enumerate(endings, 1):
        (tmp_path / f"clip_{frame}.txt").write_text(f"0 0.5 0.5 0.1 0.2{ending}\n")
    rows = read_saved_detections(tmp_path, Footage(SIZE, 2, ())).rows
    assert rows.scores.tolist() == [score, score]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_labels_saved_with_a_stride_need_that_stride(tmp_path, suffix):
    video = write_video(tmp_path / f"clip{suffix}", render([[]] * 17, (64, 40)))
    for number in range(1, 7):
        (tmp_path / f"clip_{number}.txt").write_text(f"0 {number / 10} 0.5 0.25 0.5\n")
    for stride in (1, 2, "auto"):
        with pytest.raises(InputError, match="--stride 3"):
            track(video, detections=tmp_path, stride=stride)
    with pytest.raises(InputError, match=r"--start 0\.15"):
        track(video, detections=tmp_path, stride=3, start=0.2)
    centres = {
        result.frame_number: result.detections.boxes[0, ::2].mean()
        for result in track(video, detections=tmp_path, stride=3)
        if result.detections
    }
    assert centres == pytest.approx({3 * index + 1: 6.4 * (index + 1) for index in range(6)})
    (tmp_path / "clip_17.txt").touch()
    assert sum(len(r.detections.boxes) for r in track(video, detections=tmp_path)) == 6


@pytest.mark.parametrize(
    ("tag", "attributes", "expected"),
    [
        ("polygon", 'points="10,20;40,30;20,60"', BOX),
        ("polyline", 'points="10,60;40,20"', BOX),
        ("points", 'points="10,20"', POINT),
        ("box", 'xtl="5" ytl="25" xbr="45" ybr="55" rotation="90"', BOX),
        ("ellipse", 'cx="25" cy="40" rx="20" ry="15" rotation="90"', BOX),
        ("mask", 'left="10" top="20" width="30" height="40" rle="0, 1200"', BOX),
    ],
)
def test_cvat_shapes_give_enclosing_boxes(read_file, tag, attributes, expected):
    shapes = "".join(f'<{tag} frame="{n}" outside="{n}" {attributes}/>' for n in (0, 1))
    text = f'<annotations><track id="0" label="fish">{shapes}</track></annotations>'
    np.testing.assert_allclose(read_file(text, "a.xml").rows.boxes, [expected])


def test_cvat_points_among_boxes_are_left_out_with_a_warning(read_file, caplog):
    shapes = '<points frame="0" points="1,2"/>', '<polygon frame="0" points="10,20;40,60;9e1,5e1"/>'
    tracks = "".join(f'<track label="fish">{shape}</track>' for shape in shapes)
    rows = read_file(f"<annotations>{tracks}</annotations>", "a.xml").rows
    assert rows.boxes.tolist() == [[10, 20, 90, 60]]
    assert "points are left out" in caplog.text


def test_cvat_output_serves_for_training(tmp_path):
    sequence = write_sequence(tmp_path / "walk", walkers(24))
    shutil.rmtree(sequence / "gt")
    with result_files(sequence / "walk.cvat.xml") as write:
        for result in track(sequence, detections="det"):
            write(result)
    sets = prepare_own_sets(tmp_path, ModelOptions())
    assert (sets.recall, len(sets.held_out[0].truth())) == (1, 96)


@pytest.mark.parametrize(
    "name", ["walk.cvat.xml", "gt/walk.xml", "walk/gt/gt.xml", "walk/annotations.xml"]
)
def test_cvat_output_serves_as_labels(tmp_path, name):
    sequence = write_sequence(tmp_path / "walk", walkers(8))
    with result_files(tmp_path / "labels" / name, tmp_path / "run/walk.txt") as write:
        for result in track(sequence, detections="det"):
            write(result)
    directory = (tmp_path / "labels" / name).parent
    for root in (directory, tmp_path / "labels" / name):
        (labelled,) = find_labelled(root)
        assert (labelled.name, len(labelled.read_truth())) == ("walk", 32)
    scores = evaluate(directory, tmp_path / "run", tmp_path / "report", top=0)
    assert scores["runs"]["run"]["combined"]["HOTA"] == pytest.approx(100)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize(("end", "expected"), [(0.3, ("6", "1")), (None, ("9", "0"))])
def test_cvat_tracks_are_closed_unless_the_source_ends(tmp_path, suffix, end, expected):
    video = write_video(tmp_path / f"clip{suffix}", render([[]] * 10, (64, 40)))
    with result_files(path := tmp_path / "a.xml") as write:
        for result in track(video, lambda _: [[10, 5, 30, 35, 0.9, 0]], end=end):
            write(result)
    last_box = ElementTree.parse(path).find("track")[-1]
    assert (last_box.get("frame"), last_box.get("outside")) == expected


@pytest.mark.parametrize(
    "mask",
    [
        [[10, 10, float("nan"), 10, 50, 50]],
        [[10, 10, 1e9, 10, 50, 50]],
        [[10, 10, 50, 50]],
        [[10, 10, 50, 10, 50]],
        [10, 10, 50, 10, 50, 50],
        "text",
        {"size": [360, 640]},
        *(
            {"size": [360, 640], "counts": counts}
            for counts in (
                [5, 5],
                [230400, 5],
                [230405, -5],
                [0.5, 230399.5],
                [[230400]],
                None,
                "",
                "55",
                "PPQ",
                "PPQ7" * 3,
                "o" * 30 + "0",
                "é !",
            )
        ),
    ],
)
def test_invalid_mask_is_rejected_with_its_line(read_file, mask):
    record = {"frame": 1, "x": 10, "y": 20, "w": 30, "h": 40, "mask": mask}
    with pytest.raises(InputError, match=r"a\.jsonl, line 1: .*mask"):
        read_file(json.dumps(record), "a.jsonl")


@pytest.mark.parametrize("region", [(300, 100, 340, 180), (0, 0, 3, 360), (639, 359, 640, 360)])
def test_mask_from_run_lengths_is_cropped_and_round_trips(region):
    """Writing and drawing decode only `region`, so they cost what a detector's mask does."""
    pixels = np.zeros(SIZE[::-1], np.uint8, order="F")
    pixels[region[1] : region[3], region[0] : region[2]] = 1
    runs = pycocotools.mask.encode(pixels)
    mask = Mask.from_rle(runs)
    assert mask.region == region
    assert mask.to_rle()["counts"] == runs["counts"].decode()


@pytest.mark.parametrize(
    ("result_classes", "is_rejected"),
    [
        ((0, 1, 2), True),
        ((2, 3, 4), True),
        ((2, 3, 1), True),
        ((1, 2, 3), False),
        ((1, 1, 1), False),
    ],
)
def test_evaluation_rejects_another_class_numbering(tmp_path, result_classes, is_rejected):
    def write_rows(name, classes):
        (path := tmp_path / name).parent.mkdir(parents=True)
        rows = (f"1,{i},{100 * i},10,50,50,1,{number},1\n" for i, number in enumerate(classes))
        path.write_text("".join(rows))
        return path

    arguments = write_rows("a/gt/gt.txt", (1, 2, 3)), write_rows("run/a.txt", result_classes)
    if is_rejected:
        with pytest.raises(InputError, match="numbers its classes differently"):
            evaluate(*arguments, tmp_path / "report")
    else:
        (run,) = evaluate(*arguments, tmp_path / "report", top=0)["runs"].values()
        assert list(run["classes"]) == ["1", "2", "3"]
