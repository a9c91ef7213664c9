"""Ultralytics' exports, its other kinds of model, and its track mode."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import assert_close_detections, saved_yolo, ultralytics_results

from gtr_plus import InputError, Tracker, track_to_files, use_in_ultralytics
from gtr_plus.detectors import load_detector
from gtr_plus.detectors.tiles import TiledDetector
from gtr_plus.detectors.yolo import exports, predictor, quantization
from gtr_plus.detectors.yolo.library import import_ultralytics
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import open_source
from gtr_plus.utils.runtimes import has_openvino

needs_openvino = pytest.mark.skipif(not has_openvino(), reason="OpenVINO is for x86")


@pytest.fixture(scope="module")
def frame(sample_clip):
    return list(open_source(sample_clip).frames())[-1]


def load(path):
    return import_ultralytics().YOLO(path)


def export(weights, folder, **options):
    model = load(shutil.copy(weights, folder / "model.pt"))
    usual = {} if "format" in options else {"format": "onnx", "simplify": False}
    return Path(model.export(**{"imgsz": 320} | usual | options))


@pytest.fixture(scope="module")
def reference(yolo_weights, frame):
    return load_detector(load(yolo_weights), "person", 320, "cpu")(frame)


@pytest.mark.parametrize(
    "options",
    [{"imgsz": (192, 320)}, {"dynamic": True}, {"nms": True}, {"format": "openvino"}],
    ids=str,
)
def test_an_export_takes_the_fast_path_and_agrees(
    yolo_weights, frame, reference, tmp_path, options, monkeypatch
):
    path = export(yolo_weights, tmp_path, **options)
    for openvino in {has_openvino(), path.is_dir()}:
        monkeypatch.setattr(exports, "has_openvino", lambda openvino=openvino: openvino)
        detector = load_detector(path, "person")
        assert isinstance(detector, exports.ExportedYoloDetector)
        assert_close_detections(detector(frame), reference, 0.85, 0.15)
    if "dynamic" not in options:
        with pytest.raises(InputError, match="exported for 320 pixels"):
            load_detector(path, image_size=640)


@pytest.mark.parametrize(
    ("kind", "family", "field", "exported"),
    [
        ("SegmentationModel", "yolo11n-seg", "masks", True),
        ("PoseModel", "yolo11n-pose", "keypoints", False),
        ("OBBModel", "yolo11n-obb", "oriented_boxes", False),
        ("RTDETRDetectionModel", "yolov8n-rtdetr", "boxes", False),
    ],
)
def test_other_heads_run_through_ultralytics(
    sample_clip, tmp_path, monkeypatch, kind, family, field, exported
):
    """Random weights score almost nothing, so every box is let through."""
    for name in ("predictor.MIN_SCORE", "predictor.MASK_MIN_SCORE"):
        monkeypatch.setattr(f"gtr_plus.detectors.yolo.{name}", 1e-6)
    monkeypatch.setattr("gtr_plus.detectors.base.MIN_SCORE", 0)
    path = saved_yolo(
        tmp_path / "a.pt",
        kind,
        family,
        extras={"train_args": {"imgsz": 160, "task": {"masks": "segment"}.get(field)}},
    )
    for model in [path, export(path, tmp_path, imgsz=160)] if exported else [path]:
        detector = load_detector(model, device="cpu")
        assert isinstance(detector, predictor.UltralyticsDetector)
        found = detector(next(open_source(sample_clip).frames()))
        assert getattr(found, field) is not None
        assert len(getattr(found, field)) == len(found.boxes) >= (field != "masks")


def test_shapes_are_drawn_and_written(sample_clip, tmp_path):
    def detect(image):
        masks = torch.zeros(1, 96, 128)  # as large as a padded input
        masks[0, 40:60, 40:60] = 1
        oriented = torch.tensor([[200.0, 100, 120, 40, 0.5, 0.9, 0]])
        fields = {"obb": oriented, "masks": masks, "keypoints": torch.tensor([[[20.0, 20, 1]]])}
        return ultralytics_results(image, "", {0: "ship"}, **fields)

    track_to_files(sample_clip, tmp_path, detect, formats=["jsonl"], end=0.2)
    first = (tmp_path / "sample.tracks.jsonl").read_text().splitlines()[0]
    assert all(
        key in first for key in ('"mask": {', '"keypoints": [[20.0', '"oriented_box": [[', '"ship"')
    )
    plain, drawn = (
        next(open_source(p).frames()).image() for p in (sample_clip, tmp_path / "sample.mp4")
    )
    x = plain.shape[1] * 50 // 128
    for place in ((20, 20), (plain.shape[0] // 2, x)):
        assert np.abs(plain[place].astype(int) - drawn[place]).max() > 25


def test_classes_prompt_an_open_vocabulary_model(tmp_path, monkeypatch):
    """The text encoder is a download, so made-up vectors stand in for it."""
    path = saved_yolo(
        tmp_path / "a.pt", "WorldModel", "yolov8n-worldv2", {"names": ["a", "b", "c"]}
    )
    monkeypatch.setattr(predictor, "find_spec", lambda _: None)
    with pytest.raises(InputError, match="text encoder"):
        load_detector(path, ["red hat"], 64, "cpu")
    monkeypatch.setattr(predictor, "find_spec", lambda _: True)
    world = import_ultralytics().nn.tasks.WorldModel
    monkeypatch.setattr(
        world, "get_text_pe", lambda _, text, *__, **___: torch.ones(1, len(text), 512)
    )
    detector = load_detector(path, ["red hat", "kite"], 64, "cpu")
    assert detector.names == {0: "red hat", 1: "kite"}
    assert set(detector(Frame.still(np.zeros((64, 64, 3), np.uint8))).classes) <= {0, 1}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.onnx", "not a model that loads"),
        ("a.xml", "lacks a.bin"),
        ("a.torchscript", "ONNX, OpenVINO or TensorRT"),
        ("a.engine", r"\[tensorrt\]|does not name its task"),
    ],
)
def test_a_file_that_cannot_run_is_named_in_one_line(tmp_path, name, cause):
    (tmp_path / name).write_text("junk")
    with pytest.raises(InputError, match=cause) as caught:
        load_detector(tmp_path / name)
    assert "\n" not in str(caught.value)


def test_a_classifier_is_refused(tmp_path):
    with pytest.raises(InputError, match="for classify; tracking needs"):
        load_detector(saved_yolo(tmp_path / "a.pt", "ClassificationModel", "yolov8n-cls"))


@needs_openvino
def test_int8_is_converted_once_and_checks_itself(yolo_weights, frame, reference, monkeypatch):
    monkeypatch.setattr(quantization, "CALIBRATION_IMAGES", 6)
    first = load_detector(yolo_weights, "person", 320, precision="int8")(frame)
    assert_close_detections(first, reference, 0.8, 0.2)
    monkeypatch.delattr(quantization, "_calibration_images")
    assert np.array_equal(
        load_detector(yolo_weights, "person", 320, precision="int8")(frame).boxes, first.boxes
    )
    monkeypatch.setattr(quantization, "MAX_SCORE_ERROR", 1e-4)
    with pytest.raises(InputError, match=r"in 8 bits.*--precision auto"):
        load_detector(yolo_weights, "person", 320, precision="int8")(frame)
    with pytest.raises(InputError, match="fp16 needs a CUDA"):
        load_detector(yolo_weights, device="cpu", precision="fp16")


def test_one_call_puts_our_tracker_behind_track_mode(yolo_weights, sample_clip):
    images = [frame.image() for frame in open_source(sample_clip).frames()][:6]
    model, tracker = use_in_ultralytics(load(yolo_weights), fps=10), Tracker(10)
    options = {"imgsz": 320, "conf": 0.1, "verbose": False, "device": "cpu"}
    for image in images:
        (tracked,) = model.track(image, persist=True, **options)
        (plain,) = model.predict(image, **options)
        expected = tracker.update(plain)
        expected = expected.select(expected.detection_index >= 0)
        assert plain.boxes.id is None
        assert tracked.boxes.id.tolist() == expected.ids.tolist() != []
        np.testing.assert_allclose(
            tracked.boxes.xyxy, expected.boxes.clip(0, tracked.orig_shape[::-1] * 2), atol=0.01
        )
    model = use_in_ultralytics(load(yolo_weights))
    next(model.track(sample_clip, stream=True, vid_stride=2, **options))
    assert model.predictor.trackers[0].tracker.fps == open_source(sample_clip).fps / 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_cuda_takes_a_loaded_model_and_tiles(yolo_weights, frame, reference, precision):
    for model in (yolo_weights, load(yolo_weights)):
        detector = load_detector(model, "person", 320, "cuda", precision=precision)
        assert_close_detections(detector(frame), reference, 0.85, 0.15)
        assert len(TiledDetector(detector, 2)(frame).boxes) >= 3
