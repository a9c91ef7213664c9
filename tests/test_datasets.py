import json
import shutil
import zipfile
from collections import Counter

import cv2
import numpy as np
import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import register_lvis_instances
from detectron2.data.datasets.lvis_v1_categories import LVIS_CATEGORIES
from helpers import render, walkers, write_sequence, write_video

from gtr_plus import InputError
from gtr_plus.detectors import DetectorOutput
from gtr_plus.training import Trainer, load_config, load_model
from gtr_plus.training.data.catalog import DATA_SETS, read_set, register_set
from gtr_plus.training.data.categories import map_classes, map_to_tao
from gtr_plus.training.data.clips import load_clip
from gtr_plus.training.data.frame_clips import FrameClipMapper, FrameSettings
from gtr_plus.training.data.loader import Mixture
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.training.evaluators import build_evaluator


@pytest.fixture(autouse=True)
def forget_sets():
    before = set(DatasetCatalog)
    yield
    for name in set(DatasetCatalog) - before:
        DatasetCatalog.remove(name)
        MetadataCatalog.pop(name, None)


def load(name, root):
    register_set(name, root)
    return read_set(name)


def write_with_frames(folder, frames=9):
    write_sequence(folder, scene := walkers(frames) + 3 * np.arange(frames)[:, None, None])
    (folder / "img1").mkdir()
    for number, image in enumerate(render(scene), 1):
        cv2.imwrite(str(folder / f"img1/{number:06}.png"), image)
    return folder


def write_crowdhuman(root):
    boxes = walkers(1)[0]
    (root / "CrowdHuman/Images").mkdir(parents=True)
    cv2.imwrite(str(root / "CrowdHuman/Images/1,a.jpg"), next(render([boxes])))
    people = [{"tag": "person", "fbox": [*b[:2], *b[2:] - b[:2]], "extra": {}} for b in boxes]
    people[0]["tag"], people[1]["extra"] = "mask", {"ignore": 1}
    for split in ("train", "val"):
        text = json.dumps({"ID": "1,a", "gtboxes": people})
        (root / f"CrowdHuman/annotation_{split}.odgt").write_text(f"{text}\n\n")


def test_mot17_counts_each_video_once_and_splits_it_in_halves(tmp_path):
    for detector in ("DPM", "FRCNN", "SDP"):
        write_with_frames(tmp_path / f"MOT17/train/MOT17-02-{detector}")
    (first,), (second,) = load("mot17_train_half", tmp_path), load("mot17_val_half@sdp", tmp_path)
    assert (first.name, first.length) == ("MOT17-02-FRCNN", 5)
    assert (second.name, second.length) == ("MOT17-02-SDP", 4)
    frames, truth = list(second.source().frames()), load_clip(second).truth
    assert [frame.number for frame in frames] == [1, 2, 3, 4]
    x1, y1, x2, y2 = truth.at(0).boxes[0].round().astype(int)
    assert frames[0].image()[y1 + 1 : y2, x1 + 1 : x2].min() == 255


@pytest.mark.parametrize(
    ("name", "folders", "files"),
    [
        (
            "mot17_test",
            ["MOT17/test/MOT17-01-FRCNN", "MOT17/train/MOT17-02-FRCNN"],
            [f"MOT17-0{n}-{d}.txt" for n in (1, 2) for d in ("DPM", "FRCNN", "SDP")],
        ),
        (
            "mot20_test",
            ["mot20/test/MOT20-04", "mot20/train/MOT20-01"],
            ["MOT20-04.txt", "MOT20-01.txt"],
        ),
        ("dancetrack_test", ["dancetrack/test2/dancetrack0003"], ["tracker/dancetrack0003.txt"]),
    ],
)
def test_a_test_split_gives_the_servers_zip_with_people_alone(tmp_path, name, folders, files):
    for folder in (write_sequence(tmp_path / name, walkers(9)) for name in folders):
        rows = (folder / "det/det.txt").read_text().replace(",-1,-1,-1", ",person")
        rows += "".join(f"{frame},-1,500,280,90,50,0.95,car\n" for frame in range(1, 10))
        (folder / "det/det.txt").write_text(f"frame,id,x,y,w,h,score,label\n{rows}")
    shutil.rmtree(tmp_path / folders[0] / "gt")
    register_set(name, tmp_path)
    cfg = load_config(None, ["DATASETS.TEST", (name,), "OUTPUT_DIR", str(tmp_path)])
    assert Trainer.test(cfg, load_model()) == {}
    with zipfile.ZipFile(tmp_path / "inference" / name / "submission.zip") as archive:
        assert archive.namelist() == files
        assert len(archive.read(files[0]).splitlines()) == 36


@pytest.mark.parametrize(("name", "mota"), [("MOT17-01", 200 / 3), ("MOT20-01", 100)])
def test_only_mot20_takes_class_6_as_a_distractor(tmp_path, name, mota):
    truth = write_sequence(tmp_path / "set" / name, walkers(9)) / "gt/gt.txt"
    rows = np.loadtxt(truth, delimiter=",")
    rows[rows[:, 1] == 1, 6:8] = 0, 6
    np.savetxt(truth, rows, "%g", ",")
    register_set("set", tmp_path)
    cfg = load_config(None, ["DATASETS.TEST", ("set",), "OUTPUT_DIR", str(tmp_path)])
    assert Trainer.test(cfg, load_model())["tracking"]["MOTA"] == pytest.approx(mota)


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in DATA_SETS if "coco" not in name and name != "procedural"),
        "generated_coco_2017_val",
        "mine",
    ],
)
def test_a_missing_set_says_what_was_expected_where(tmp_path, name):
    with pytest.raises(InputError, match=f"expected {tmp_path}.*datasets/README.md"):
        load(name, tmp_path)


def test_crowdhuman_marks_masks_and_ignored_people(tmp_path):
    write_crowdhuman(tmp_path)
    (record,) = load("crowdhuman_train", tmp_path)
    assert (record.entry["width"], record.entry["height"]) == (640, 360)
    assert load_clip(record).truth.scores.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("kind", ["still", "images", "video"])
def test_boxes_stay_on_their_pixels_with_one_flip_and_scale_a_clip(tmp_path, kind):
    write_crowdhuman(tmp_path)
    folder = write_with_frames(tmp_path / "set/a")
    if kind == "video":
        write_video(
            folder / "video.mp4", [cv2.imread(str(p)) for p in sorted(folder.glob("img1/*"))]
        )
        shutil.rmtree(folder / "img1")
    (record,) = (
        load("crowdhuman_train", tmp_path) if kind == "still" else load_sequences(folder.parent)
    )
    mapper, flips = FrameClipMapper(FrameSettings(frames=4, size=(480, 320)), True), set()
    for seed in range(8):
        clip, images, _ = mapper(record, np.random.default_rng(seed))
        assert len(clip) == len(images) == 4
        for frame, box in zip(clip.truth.frames, clip.truth.boxes.round().astype(int), strict=True):
            assert images[frame][box[1] + 2 : box[3] - 2, box[0] + 2 : box[2] - 2].mean() > 245
        middle, other = (clip.truth.boxes[clip.truth.ids == i] for i in (2, 3))
        assert np.ptp(middle[:, 3] - middle[:, 1]) < 4
        assert np.ptp(middle[:, :2], axis=0).max() > 0
        (flipped,) = set(middle[:, 0] > other[:, 0])
        flips.add(flipped)
    assert flips == {True, False}


def test_sets_are_mixed_by_ratio_whatever_their_size(tmp_path):
    write_crowdhuman(tmp_path)
    write_sequence(tmp_path / "MOT20/train/MOT20-01", walkers(50))
    names = "mot20_train", "crowdhuman_train"
    for name in names:
        register_set(name, tmp_path)
    cfg = load_config(None, ["DATASETS.TRAIN", names, "DATASETS.TRAIN_RATIOS", (1, 3), "SEED", 0])
    mixture = Mixture(cfg, lambda record, _: record.name)
    assert Counter(mixture[draw] for draw in range(2000))["MOT20-01"] == pytest.approx(500, abs=60)


def test_coco_classes_carry_over_to_lvis_and_lvis_to_tao():
    coco, lvis = (
        MetadataCatalog.get(n).thing_classes for n in ("coco_2017_train", "lvis_v1_train")
    )
    to_lvis = map_classes(dict(enumerate(coco)), lvis)
    assert {name for label, name in enumerate(coco) if label not in to_lvis} == {"hot dog"}
    assert lvis[to_lvis[coco.index("mouse")]] == "mouse_(computer_equipment)"
    assert map_classes(dict(enumerate(lvis)), lvis) == {label: label for label in range(1203)}
    tao = [
        {"id": 805, "name": "baby", "synset": "person.n.01"},
        {"id": 7, "name": "x", "synset": "car.n.01"},
    ]
    assert map_to_tao(dict(enumerate(lvis)), tao) == {
        lvis.index("person"): 805,
        lvis.index("car_(automobile)"): 7,
    }


def test_the_real_tao_excerpt_is_read(real_data, tmp_path):
    content = json.loads((real_data / "tao-tiny/ann.json").read_text())
    content["categories"].append({"id": 95, "name": "bird", "synset": "bird.n.01"})  # cut from it
    (tmp_path / "TAO/annotations").mkdir(parents=True)
    (tmp_path / "TAO/annotations/train.json").write_text(json.dumps(content))
    (record,) = load("tao_train", tmp_path)
    assert record.times() == [13, 14]
    assert record.files[0].is_relative_to(tmp_path / "TAO/frames/train/YFCC100M")
    assert load_clip(record).truth.ids.tolist() == [1, 3, 1, 3]


@pytest.mark.parametrize("kind", ["lvis", "crowdhuman"])
def test_perfect_detections_get_full_ap(tmp_path, kind):
    write_crowdhuman(tmp_path)
    boxes = walkers(1)[0][2:]
    if kind == "lvis":
        person = next(
            category["id"] for category in LVIS_CATEGORIES if category["name"] == "person"
        )
        image = {"id": 1, "width": 640, "height": 360, "coco_url": "val2017/1.jpg"}
        image |= {"neg_category_ids": [], "not_exhaustive_category_ids": []}
        shared = {"image_id": 1, "category_id": person, "area": 4000, "segmentation": [[0] * 6]}
        objects = [
            shared | {"id": i + 1, "bbox": [*b[:2], *b[2:] - b[:2]]} for i, b in enumerate(boxes)
        ]
        content = {"images": [image], "annotations": objects, "categories": LVIS_CATEGORIES}
        (tmp_path / "lvis.json").write_text(json.dumps(content))
        register_lvis_instances(name := "lvis_v1_made_up", {}, str(tmp_path / "lvis.json"), "coco/")
    else:
        register_set(name := "crowdhuman_val", tmp_path)
    records, evaluator = read_set(name), build_evaluator(name, tmp_path / "out")
    evaluator.reset()
    evaluator.process(
        records, [(DetectorOutput(boxes, np.full(2, 0.9), np.full(2, 4)), {4: "Person"})]
    )
    assert evaluator.evaluate()["bbox"]["AP"] == pytest.approx(100)
    assert not hasattr(np, "float")
