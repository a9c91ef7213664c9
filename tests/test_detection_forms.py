"""The same detections give the same tracks, in whatever form they come."""

import json

import cv2
import numpy as np
import pycocotools.mask
import pytest
import supervision
import torch
from helpers import (
    SIZE,
    WhiteBoxDetector,
    assert_same_tracks,
    render,
    ultralytics_results,
    walkers,
    write_sequence,
    write_video,
)
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gtr_plus import InputError, Mask, evaluate, result_files, track
from gtr_plus.detectors import DetectorOutput
from gtr_plus.detectors.tiles import TiledDetector
from gtr_plus.io.frames import Frame

SCENE, CLASSES, NAMES = walkers(10, 3).round(1), [0, 1, 0], ["car", "dog", "car"]
ROWS = [
    (n, *box, label)
    for n, boxes in enumerate(SCENE.tolist(), 1)
    for box, label in zip(boxes, CLASSES, strict=True)
]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("forms") / "clip.mp4", render(SCENE))


@pytest.fixture(scope="module")
def expected(video):
    boxes = iter(SCENE)
    return list(
        track(video, lambda _: DetectorOutput(next(boxes), np.full(3, 0.9), np.array(CLASSES)))
    )


def assert_as_expected(results, expected):
    assert_same_tracks(results := list(results), expected, atol=0.02)
    assert results[-1].classes.tolist() == expected[-1].classes.tolist()


def values(x1, y1, x2, y2, label):
    sides = {"w": x2 - x1, "h": y2 - y1, "width": x2 - x1, "height": y2 - y1}
    corners = {"x": x1, "y": y1, "x1": x1, "y1": y1, "x2": x2, "y2": y2}
    corners |= {"xmin": x1, "ymin": y1, "xmax": x2, "ymax": y2}
    middle = {"cx": (x1 + x2) / 2, "cy": (y1 + y2) / 2}
    middle |= {"x_center": middle["cx"], "y_center": middle["cy"]}
    return (
        sides
        | corners
        | middle
        | {"score": 0.9, "confidence": 0.9, "class": label, "name": NAMES[label]}
    )


@pytest.mark.parametrize("suffix", [".csv", ".JSONL"])
@pytest.mark.parametrize(
    "header",
    [
        "frame,x,y,w,h,score,class",
        "frame,x1,y1,x2,y2,score,class",
        "name,confidence,xmin,ymin,xmax,ymax,frame",
        "frame,cx,cy,w,h,score,name",
        "class,x_center,y_center,width,height,confidence,frame",
    ],
)
def test_tables_with_a_header(video, expected, tmp_path, header, suffix):
    records = [values(*row) | {"frame": frame} for frame, *row in ROWS[::-1]]
    records = [{key: record[key] for key in header.split(",")} for record in records]
    lines = [header.upper(), *(",".join(map(str, record.values())) for record in records)]
    (path := tmp_path / f"a{suffix}").write_text(
        "\n\n".join(lines if suffix == ".csv" else map(json.dumps, records))
    )
    assert_as_expected(track(video, detections=path), expected)


def coco_results(name=int):
    return [
        {
            "image_id": name(n),
            "category_id": label,
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "score": 0.9,
        }
        for n, x1, y1, x2, y2, label in ROWS
    ]


def test_coco_s_results_by_frame_or_by_an_image_s_name(video, expected, tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(coco_results()))
    assert_as_expected(track(video, detections=path), expected)
    for number, image in enumerate(render(SCENE), 101):
        cv2.imwrite(str(tmp_path / f"{number:06}.bmp"), image)
    path.write_text(json.dumps(coco_results(lambda n: n + 100)))
    assert_same_tracks(track(tmp_path, detections=path, fps=20), expected, atol=0.5)


def as_results(boxes, **fields):
    table = torch.tensor(np.column_stack([boxes, [0.9] * 3, CLASSES]))
    blank = np.zeros((*SIZE[::-1], 3), np.uint8)
    return ultralytics_results(blank, "", dict(enumerate(NAMES)), table, **fields)


@pytest.mark.parametrize("with_scores", [True, False])
def test_the_labels_that_ultralytics_saves(video, expected, tmp_path, with_scores):
    for number, boxes in enumerate(SCENE, 1):
        as_results(boxes).save_txt(tmp_path / f"labels/clip_{number}.txt", with_scores)
    (tmp_path / "labels/other_1.txt").write_text("of another video")
    results = list(track(video, detections=tmp_path))
    assert_same_tracks(results, expected, atol=0.02 if with_scores else 1)
    assert set(results[-1].detection_scores) == {0.9 if with_scores else 1}


@pytest.mark.parametrize(
    "form",
    [
        lambda b: np.column_stack([b, [0.9] * 3, CLASSES]),
        lambda b: (b.tolist(), [0.9] * 3, CLASSES),
        lambda b: [
            {
                "boxes": torch.tensor(b),
                "scores": torch.full((3,), 0.9),
                "labels": torch.tensor(CLASSES),
            }
        ],
        lambda b: supervision.Detections(b, None, np.full(3, 0.9), np.array(CLASSES)),
        lambda b: [as_results(b)],
    ],
    ids=["table", "tuple", "torchvision", "supervision", "ultralytics"],
)
def test_what_a_function_returns(video, expected, form):
    boxes = iter(SCENE)
    assert_as_expected(track(video, lambda _: form(next(boxes))), expected)


def test_a_function_may_give_boxes_alone_or_nothing_but_not_junk(video):
    assert len(list(track(video, lambda _: SCENE[0]))[-1]) == 3
    assert not any(map(len, track(video, lambda _: [])))
    for junk in (None, "boxes", np.ones((2, 9))):
        with pytest.raises(InputError, match="function must give boxes"):
            list(track(video, lambda _, junk=junk: junk))


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.jsonl", "a.xml"])
def test_our_own_results_read_back(video, expected, tmp_path, name):
    with result_files(tmp_path / name) as write:
        for result in expected:
            write(result)
    for found, own in zip(track(video, detections=tmp_path / name), expected, strict=True):
        np.testing.assert_allclose(found.detections.boxes, own.boxes, atol=0.02)


@pytest.mark.filterwarnings("ignore:skipping boxes")
@pytest.mark.parametrize("options", [{}, {"offline": True}, {"stride": "auto"}])
def test_points_are_tracked_as_points(video, tmp_path, options):
    rows = (f"{frame},{(x1 + x2) / 2},{(y1 + y2) / 2}" for frame, x1, y1, x2, y2, _ in ROWS)
    (path := tmp_path / "a.csv").write_text("\n".join(["frame,x,y", "1,nan,5", *rows]))
    *_, last = track(video, detections=path, **options)
    assert sorted(last.ids) == [1, 2, 3]
    np.testing.assert_allclose(np.sort(last.boxes[:, 2]), SCENE[-1, :, ::2].mean(1), atol=3)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"images": []}', "not COCO's results"),
        ("a.json", '[{"image_id": 1, "bbox": [1, 2]}]', "not COCO's results"),
        ("a.json", '[{"image_id": 0, "bbox": [1, 2, 30, 40]}]', "detection 1: the frame must be"),
        ("a.json", "[" * 10**5, "not JSON"),
        ("a.jsonl", '{"frame": 1, "bbox": [1, 2, 3, 4]}', "x1,y1,x2,y2, cx,cy,w,h"),
        ("a.jsonl", "\n[1]", "one object for each"),
        ("a.jsonl", '{"frame": 1, "x": 5, "y": 5, "mask": {"size": [1, 1]}}', "its size is"),
        ("a.csv", "frame,a,b,c,d\n1,2,3,4,5", "x1,y1,x2,y2, cx,cy,w,h"),
        ("a.xml", "<a>", "CVAT"),
        ("clip_1.txt", "0 0.1 0.1 0.2 0.2 0.3 0.1 0.4 0.4", "clip_1.txt, line 1: it should be"),
        ("clip_1.txt", "0 100 100 20 20", "shares of the frame"),
        ("other_1.txt", "0 0.1 0.1 0.2 0.2", "such as clip_1.txt"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_in_one_line(video, tmp_path, name, text, cause):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause) as caught:
        track(video, detections=tmp_path if path.suffix == ".txt" else path)
    assert "\n" not in str(caught.value)


@given(arrays(bool, st.tuples(st.integers(1, 9), st.integers(1, 9))))
def test_a_mask_s_run_lengths_are_pycocotools(pixels):
    mask = Mask.of(pixels, pixels.shape[::-1])
    runs = pycocotools.mask.encode(np.asfortranarray(pixels, np.uint8))
    assert mask.to_rle() == {"size": runs["size"], "counts": runs["counts"].decode()}
    assert np.array_equal(mask.to_array(), pixels)


@pytest.mark.parametrize("options", [{}, {"offline": True}, {"stride": 2}, {"look_ahead": 0}])
def test_masks_and_keypoints_stay_with_their_tracks_and_read_back(video, tmp_path, options):
    def detect(image):
        boxes = WhiteBoxDetector()(Frame.still(image)).boxes[::-1].copy()
        masks = torch.zeros(3, *SIZE[::-1])
        for mask, (x1, y1, x2, y2) in zip(masks, boxes.astype(int), strict=True):
            mask[y1:y2, x1:x2] = 1
        return as_results(boxes, masks=masks, keypoints=torch.tensor(boxes).reshape(3, 2, 2))

    with result_files(path := tmp_path / "a.jsonl") as write:
        for result in (results := list(track(video, detect, **options))):
            write(result)
    for result in results:
        detected = result.detection_index >= 0
        assert [mask is not None for mask in result.masks] == detected.tolist()
        assert np.isnan(result.keypoints[~detected]).all()
        regions = np.reshape([mask.region for mask in result.masks[detected]], (-1, 4))
        np.testing.assert_allclose(regions, result.boxes[detected], atol=3)
        np.testing.assert_allclose(result.keypoints[detected, :, :2].reshape(-1, 4), regions)
    again = next(track(video, detections=path)).detections
    assert np.array_equal(again.masks[1].to_array(), results[0].masks[1].to_array())
    np.testing.assert_allclose(again.keypoints, results[0].keypoints)


@pytest.mark.parametrize("tiles", [2, 3])
def test_tiles_find_what_the_whole_frame_misses_and_each_object_once(tiles):
    class ShortSighted(WhiteBoxDetector):
        def __call__(self, frame):
            found = super().__call__(frame)
            return found.select(found.boxes[:, 2] - found.boxes[:, 0] > frame.size[0] / 30)

    boxes = [[x, 170, x + 14, 184] for x in range(10, 620, 45)] + [[100, 10, 540, 120]]
    found = TiledDetector(ShortSighted(), tiles)(Frame.still(next(render([boxes]))))
    np.testing.assert_allclose(sorted(found.boxes.tolist()), sorted(boxes), atol=1)


def test_each_class_is_scored_apart_by_name(tmp_path):
    truth = write_sequence(tmp_path / "truth/walk", SCENE) / "gt/gt.txt"
    rows = [line.split(",")[:6] for line in truth.read_text().splitlines()]
    truth.write_text("".join(f"{','.join(row)},1,{2 if row[1] == '2' else 1},1\n" for row in rows))
    truth.with_name("labels.txt").write_text("<car>\nDog\n")
    (run := tmp_path / "run").mkdir()
    (run / "walk.txt").write_text("".join(f"{','.join(row)}\n" for row in rows))
    assert "has no classes" in evaluate(truth.parents[2], run, tmp_path / "a")["notes"][0]
    named = (f"{','.join(row)},{'<car>' if row[1] == '1' else 'dog'}\n" for row in rows)
    (run / "walk.tracks.csv").write_text("frame,id,x,y,w,h,class_name\n" + "".join(named))
    classes = evaluate(truth.parents[2], run, tmp_path / "a")["runs"]["run"]["classes"]
    assert {name: (f["FN"], f["FP"]) for name, f in classes.items()} == {
        "<car>": (10, 0),
        "dog": (0, 10),
    }
    assert "&lt;car&gt;" in (tmp_path / "a/report.html").read_text()
