"""Configs and JSON labels, as editors and other programs save them."""

import json

import cv2
import numpy as np
import pytest
from detectron2.data import MetadataCatalog

from gtr_plus import InputError
from gtr_plus.training import load_config
from gtr_plus.training.data.crowdhuman import load_crowdhuman
from gtr_plus.training.data.tao import load_tao


def test_a_config_from_windows_is_read(tmp_path):
    (path := tmp_path / "a.yml").write_bytes(b"\xef\xbb\xbfSOLVER:\r\n  BASE_LR: 1e-3  \r\n")
    assert load_config(path).SOLVER.BASE_LR == 0.001


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "a.yaml is empty"),
        ("VERSION: '2'", "a.yaml .* wrong type"),
        ("MODEL:\n\tDEVICE: cpu", "line 2"),
        ("MODEL:\n  META_ARCHITECTURE: gtrplus", "should be GTRPlus"),
    ],
)
def test_a_bad_config_is_named(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_config(tmp_path / "a.yaml")


def crowdhuman_box(root, box):
    (root / "CrowdHuman/Images").mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(root / "CrowdHuman/Images/a.jpg"), np.zeros((8, 8), np.uint8))
    text = json.dumps({"ID": "a", "gtboxes": [{"tag": "person", "fbox": box}]})
    (root / "CrowdHuman/annotation_val.odgt").write_text(text, "utf-8-sig")
    return load_crowdhuman(root, "val")[0]["annotations"][0]["bbox"]


def tao_box(root, box):
    content = {
        "videos": [{"id": 1, "name": "a"}],
        "images": [{"id": 1, "video_id": 1, "frame_index": 0, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 1, "track_id": 1, "category_id": 1, "bbox": box}],
        "categories": [{"id": 1, "name": "ball"}],
    }
    (root / "TAO/annotations").mkdir(parents=True, exist_ok=True)
    (root / "TAO/annotations/validation.json").write_text(json.dumps(content), "utf-8-sig")
    (record,) = load_tao(root, "val", "saved_forms")
    MetadataCatalog.remove("saved_forms")
    return record.annotations[0]["bbox"]


@pytest.mark.parametrize("read", [crowdhuman_box, tao_box])
def test_a_box_in_json_is_four_finite_numbers(tmp_path, read):
    assert read(tmp_path, ["1.5", 2, 3, 4]) == [1.5, 2, 3, 4]
    for box in ([None, 2, 3, 4], [float("nan"), 2, 3, 4], ["n/a", 2, 3, 4], [1, 2, 3], None):
        with pytest.raises(InputError, match=r"val.*four finite numbers"):
            read(tmp_path, box)
