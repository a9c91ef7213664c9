"""Shapes from other libraries, unclipped boxes, tile seams, and the variants of an export."""

import numpy as np
import onnx
import pytest
import torch
from detectron2.structures import Boxes, Instances, RotatedBoxes
from helpers import WhiteBoxDetector, render, saved_yolo
from onnx import numpy_helper
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

from gtr_plus import InputError
from gtr_plus.detectors import DetectorOutput, load_detector
from gtr_plus.detectors.tiles import TiledDetector
from gtr_plus.detectors.yolo import exports
from gtr_plus.io.frames import Frame
from gtr_plus.tracking.masks import Mask
from gtr_plus.training.config import load_config
from gtr_plus.training.perception.system import Perception

FRAME = Frame.still(np.zeros((64, 64, 3), np.uint8))
BOXES = torch.tensor([[10.0, 20, 30, 50]])
KEYPOINTS = torch.tensor([[[12.0, 22, 1], [25, 45, 1]]])
MASKS = torch.zeros(1, 64, 64)
MASKS[0, 20:50, 10:30] = 0.9
MASKS[0, :5] = 0.3


def detect_with_function(output):
    return load_detector(lambda _: output)(FRAME)


@pytest.mark.parametrize("count", [1, 0])
def test_torchvision_masks_and_keypoints_are_kept(count):
    fields = {
        "boxes": BOXES,
        "scores": torch.ones(1),
        "masks": MASKS[:, None],
        "keypoints": KEYPOINTS,
    }
    fields["keypoints_scores"] = torch.tensor([[0.0, 20.0]])
    output = detect_with_function([{name: values[:count] for name, values in fields.items()}])
    assert [mask.region for mask in output.masks] == [(10, 20, 30, 50)] * count
    expected = np.array([[[12, 22, 0.5], [25, 45, 1]]])[:count]
    np.testing.assert_allclose(output.keypoints, expected, atol=1e-6)


@pytest.mark.parametrize("masks", [MASKS > 0.5, torch.ones(1, 1, 10, 10)], ids=["image", "box"])
def test_detectron2_masks_and_keypoints_are_kept(masks):
    fields = {"pred_boxes": Boxes(BOXES), "pred_masks": masks, "pred_keypoints": KEYPOINTS}
    output = detect_with_function(Instances((64, 64), **fields))
    assert np.array_equal(output.masks[0].to_array(), MASKS[0] > 0.5)
    assert np.array_equal(output.keypoints, KEYPOINTS)


def test_detectron2_rotated_boxes_keep_their_corners():
    boxes = RotatedBoxes(torch.tensor([[30.0, 30, 20 * 2**0.5, 0, 45]]))
    (corners,) = detect_with_function(Instances((64, 64), pred_boxes=boxes)).oriented_boxes
    assert {tuple(corner) for corner in corners.round()} == {(20, 40), (40, 20)}


@pytest.mark.parametrize("fields", [{"masks": MASKS[0]}, {"keypoints": KEYPOINTS[0]}])
def test_misshapen_masks_and_keypoints_are_refused(fields):
    with pytest.raises(InputError, match=rf"must return {next(iter(fields))} of shape \(1, "):
        detect_with_function({"boxes": BOXES, "scores": torch.ones(1)} | fields)


class TileOnlyDetector(WhiteBoxDetector):
    def __call__(self, frame):
        output = super().__call__(frame)
        mask = Mask.of(frame.image().min(2) > 215, frame.size)
        output = output._replace(masks=np.array([mask] * len(output.boxes), object))
        return output.select(np.full(len(output.boxes), frame.size != (640, 360)))


@pytest.mark.parametrize(
    ("tiles", "boxes"),
    [
        (2, [[250, 30, 390, 60]]),
        (2, [[250, 130, 390, 230]]),
        (2, [[250, 30, 390, 60], [260, 64, 400, 90]]),
        (4, [[100, 20, 560, 40]]),
        (2, [[286, 30, 354, 60]]),
    ],
    ids=["seam", "corner", "neighbours", "four tiles", "inside the overlap"],
)
def test_object_on_tile_seam_gives_one_box(tiles, boxes):
    output = TiledDetector(TileOnlyDetector(), tiles)(Frame.still(next(render([boxes]))))
    np.testing.assert_allclose(sorted(output.boxes.tolist()), boxes, atol=1)
    if len(boxes) == 1:
        np.testing.assert_allclose(output.masks[0].region, boxes[0], atol=1)


def test_seam_joins_keypoints_and_oriented_boxes():
    def detect_shapes(image):
        output = TileOnlyDetector()(Frame.still(image))
        corners = output.boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
        is_visible = (corners[..., :1] > 0) & (corners[..., :1] < image.shape[1])
        keypoints = np.dstack([corners, is_visible])
        return DetectorOutput(*output[:3], keypoints=keypoints, oriented_boxes=corners)

    frame = Frame.still(next(render([[[250, 30, 389, 59]]])))
    output = TiledDetector(load_detector(detect_shapes), 2)(frame)
    expected = [[250, 30], [390, 30], [390, 60], [250, 60]]
    assert output.keypoints[0, :, :2].tolist() == expected
    assert sorted(output.oriented_boxes[0].round().tolist()) == sorted(expected)


def write_export(path, is_quantized=False, **arguments):
    """Write an ONNX file like Ultralytics', which on a black image finds x from -8 to 24."""
    row = [[-8, 16, 24, 48, 0.75, 0]] if arguments.get("nms") else [[8], [32], [32], [32], [0.75]]
    constants = {"row": np.float32([row]), "scale": np.float32(0.01)}
    nodes = [make_node("Identity", ["images"], ["pixels"])]
    if is_quantized:
        nodes = [
            make_node("QuantizeLinear", ["images", "scale"], ["integers"]),
            make_node("DequantizeLinear", ["integers", "scale"], ["pixels"]),
        ]
    nodes += [
        make_node("ReduceMax", ["pixels"], ["maximum"], keepdims=0),
        make_node("Add", ["row", "maximum"], ["output0"]),
        make_node("Relu", ["pixels"], ["output1"]),
    ]
    shapes = {"images": [1, 3, 64, 64], "output0": constants["row"].shape}
    shapes |= {"output1": [1, 3, 64, 64]} if arguments.get("embed") else {}
    image, *outputs = (
        make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    )
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = make_graph(nodes, "yolo", [image], outputs, tensors)
    model = make_model(graph, opset_imports=[make_opsetid("", 17)], ir_version=10)
    metadata = {"names": {0: "cat"}, "stride": 32, "imgsz": [64, 64], "task": "detect"}
    onnx.helper.set_model_props(
        model, {k: str(v) for k, v in (metadata | {"args": arguments}).items()}
    )
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_quantized_onnx_runs_in_onnx_runtime(tmp_path, precision):
    path = write_export(tmp_path / "a.onnx", is_quantized=True)
    detector = load_detector(path, precision=precision)
    assert isinstance(detector.backend, exports.OnnxRuntimeBackend)
    assert detector(FRAME).boxes.tolist() == [[0, 16, 24, 48]]


@pytest.mark.parametrize("arguments", [{"nms": None}, {"nms": True}, {"embed": 1}], ids=str)
def test_export_warns_of_nms_and_ignores_feature_maps(tmp_path, caplog, arguments):
    output = load_detector(write_export(tmp_path / "a.onnx", **arguments), precision="fp32")(FRAME)
    assert output.boxes.tolist() == [[0, 16, 24, 48]]
    assert output.features is None
    assert ("nms=True" in caplog.text) == bool(arguments.get("nms"))


@pytest.mark.parametrize(("clip_boxes", "left"), [(True, 0), (False, -8)])
def test_config_decides_whether_yolo_boxes_are_clipped(tmp_path, clip_boxes, left):
    options = {"NAME": str(write_export(tmp_path / "a.onnx")), "CLIP_BOXES": clip_boxes}
    changes = [part for key, value in options.items() for part in (f"MODEL.DETECTOR.{key}", value)]
    detector = Perception(load_config(None, [*changes, "MODEL.DEVICE", "cpu"])).open()
    assert detector(FRAME).boxes.tolist() == [[left, 16, 24, 48]]
    assert TiledDetector(detector, 2)(FRAME).boxes.min() == left


@pytest.mark.parametrize(
    ("kind", "family"),
    [("PoseModel", "yolo11n-pose"), ("RTDETRDetectionModel", "yolov8n-rtdetr")],
)
def test_ultralytics_predictor_can_leave_boxes_unclipped(tmp_path, monkeypatch, kind, family):
    """Random weights score almost nothing, so the score thresholds are removed."""
    monkeypatch.setattr("gtr_plus.detectors.yolo.predictor.MIN_SCORE", 1e-6)
    monkeypatch.setattr("gtr_plus.detectors.base.MIN_SCORE", 0)
    path = saved_yolo(tmp_path / "a.pt", kind, family)
    frame = Frame.still(next(render([[]], (200, 130))))

    def enlarge_boxes(_, __, outputs):
        outputs[0][..., 2:4] *= 3

    def detect_boxes(clip_boxes):
        detector = load_detector(path, None, 160, "cpu", clip_boxes=clip_boxes)
        if detector.is_detr:  # its untrained boxes are a grid that ends at the border
            detector.predictor.model.register_forward_hook(enlarge_boxes)
        return detector(frame).boxes

    clipped = detect_boxes(True)
    unclipped = detect_boxes(False)
    assert clipped.min() == 0 > unclipped.min()
    np.testing.assert_allclose(unclipped.clip(0, frame.size * 2), clipped, atol=1e-3)
