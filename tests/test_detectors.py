import copy
import functools
import os
import platform
import shutil
import threading
from fractions import Fraction
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from helpers import assert_close_detections, python, saved_yolo

from gtr_plus import InputError, detectors, track
from gtr_plus.detectors import load_detector, registry
from gtr_plus.detectors.base import choose_classes
from gtr_plus.detectors.devices import choose_device
from gtr_plus.detectors.yolo import openvino_backend
from gtr_plus.detectors.yolo import weights as weights_module
from gtr_plus.detectors.yolo.batched import BatchedYoloDetector
from gtr_plus.detectors.yolo.detector import YoloDetector
from gtr_plus.detectors.yolo.library import import_ultralytics
from gtr_plus.detectors.yolo.torch_backend import TorchBackend
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import open_source

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="OpenVINO is for x86")


@pytest.fixture(scope="module")
def frame(sample_clip):
    return list(open_source(sample_clip).frames())[-1]


@pytest.fixture
def release_folder(tmp_path, monkeypatch):
    """Stands in for the server of YOLO's official weights."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(weights_module, "RELEASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GTR_PLUS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path
        server.shutdown()


def plain_yolo(weights, device="cpu"):
    return YoloDetector(TorchBackend(weights, torch.device(device)), None, 640)


def test_classes_are_chosen_by_name_in_any_case_or_by_number():
    names = {0: "person", 9: "traffic light", 3: "0"}
    assert choose_classes(names, ["Traffic_Light", "PERSON"]).keys() == {0, 9}
    assert choose_classes(names, [9, "0"]).keys() == {9, 3}
    with pytest.raises(InputError, match=r"unknown class 'persn'.*person"):
        choose_classes(names, ["persn"])


def test_yolo_agrees_with_ultralytics(yolo_weights, frame):
    found = plain_yolo(yolo_weights)(frame)
    from ultralytics import YOLO

    boxes = YOLO(yolo_weights).predict(frame.image(), device="cpu", verbose=False)[0].boxes.numpy()
    expected = detectors.DetectorOutput(boxes.xyxy.astype(float), boxes.conf, boxes.cls)
    assert_close_detections(found, expected, 0.999)


@on_x86
def test_openvino_agrees_with_pytorch_and_converts_once(yolo_weights, frame, monkeypatch):
    detector = load_detector(yolo_weights, device="cpu")
    assert isinstance(detector.backend, openvino_backend.OpenVinoBackend)
    assert_close_detections(detector(frame), plain_yolo(yolo_weights)(frame), 0.95)
    monkeypatch.delattr(openvino_backend, "_convert")
    assert load_detector(yolo_weights, ["bus"], device="cpu").names == {5: "bus"}


@pytest.mark.parametrize("copies", [1, 2])
def test_threads_that_start_together_do_not_deadlock(copies, tmp_path):
    """Libraries set themselves up on first use, so this needs a new process."""
    model = import_ultralytics().nn.tasks.DetectionModel
    torch.save({"model": model("yolov8n.yaml", nc=1, verbose=False)}, path := tmp_path / "a.pt")
    load_detector(path, device="cpu").warm_up((64, 64))  # converting it would be that first use
    code = f"""
import threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from gtr_plus.detectors import DetectorOutput, base, load_detector
# Numba starts up with so many calls that the pauses below would add up to minutes.
base.finish_detections(DetectorOutput(np.ones((1, 4)), np.ones(1), np.ones(1)), (64, 64))
detectors = [load_detector({str(path)!r}, image_size=64, device="cpu") for _ in range({copies})]
# Each call lets another thread in.
threading.setprofile(lambda frame, event, _: event == "call" and time.sleep(0.001))
list(ThreadPoolExecutor(4).map(lambda n: detectors[n % {copies}].warm_up((64, 64)), range(4)))
"""
    python("-c", code, timeout=120)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_runs_in_half_precision_and_agrees(yolo_weights, frame):
    detector = plain_yolo(yolo_weights, "cuda")
    assert next(detector.backend.network.parameters()).dtype == torch.float16
    assert_close_detections(detector(frame), plain_yolo(yolo_weights)(frame), 0.95)


@pytest.mark.parametrize("family", ["yolov5n", "yolo11n-seg", "yolov10n", "yolo26n"])
def test_other_yolo_families_load_from_awkward_names(tmp_path, family):
    tasks = import_ultralytics().nn.tasks
    build = tasks.SegmentationModel if "seg" in family else tasks.DetectionModel
    torch.save(
        {"model": build(f"{family}.yaml", nc=3, verbose=False)},
        path := tmp_path / "it's yolov5n.pt",
    )
    output, *maps = load_detector(path, device="cpu", feature_layers=[]).backend(
        np.zeros((64, 96, 3), np.uint8)
    )
    assert output.shape == (4 + 3, 8 * 12 + 4 * 6 + 2 * 3)
    assert [feature_map.shape[1:] for feature_map in maps] == [(8, 12), (4, 6), (2, 3)]
    assert (output[2:4] > output[:2]).all()


def test_roi_features_come_from_under_their_boxes():
    class Ramps:
        """One box, and a map whose two channels are each cell's x and y."""

        names, stride, workers, identity = {0: "thing"}, 32, 1, "ramps"

        def __call__(self, image):
            rows, columns = np.mgrid[: image.shape[0] // 4, : image.shape[1] // 4]
            ramps = np.stack([columns, rows]).astype(np.float32) * 4 + 2
            return [np.array([[20.0], [30], [60], [50], [0.9]]), ramps]

    frame = Frame(1, 0.0, (256, 144), np.zeros((144, 256, 3), np.uint8))
    found = YoloDetector(Ramps(), None, 128, roi_size=2)(frame)
    assert found.boxes.tolist() == [[40, 36, 120, 76]]  # less 12 rows of padding, and doubled
    np.testing.assert_allclose(found.features[0], [[[30, 50], [30, 50]], [[35, 35], [45, 45]]])


def test_loading_yolo_changes_no_global_setting_and_turns_reporting_off(yolo_weights, tmp_path):
    code = f"""
import os, sys, cv2, torch
from gtr_plus.detectors import load_detector
state = lambda: (torch.save, cv2.getNumThreads(), os.environ.get("OMP_NUM_THREADS"))
before = state()
load_detector({str(yolo_weights)!r})
from ultralytics.utils import AUTOINSTALL, events
assert state() == before and not AUTOINSTALL and not events.events.enabled
assert sys.modules.get("openvino_telemetry") is None
"""
    python("-c", code, env={**os.environ, "GTR_PLUS_CACHE": str(tmp_path)})


def test_the_default_detector_is_downloaded_once(release_folder, yolo_weights, sample_clip):
    shutil.copy(yolo_weights, release_folder)
    results = list(track(sample_clip, classes=["person"]))
    assert len(set(results[0].ids) & set(results[-1].ids)) >= 2
    assert {results[-1].names[label] for label in results[-1].classes} == {"person"}
    (release_folder / "yolov8n.pt").unlink()
    assert isinstance(load_detector(), YoloDetector)


@pytest.mark.parametrize("reply", [None, "<html>Log in</html>"])
def test_only_an_unnamed_detector_falls_back(release_folder, monkeypatch, caplog, reply):
    if reply:
        (release_folder / "yolov8n.pt").write_text(reply)
    monkeypatch.setattr(registry, "_load_hugging_face", lambda request, _: request.name)
    assert load_detector() == "facebook/detr-resnet-50"
    (line,) = caplog.messages
    assert "slow on a CPU" in line and "--detector" in line and "\n" not in line
    with pytest.raises(InputError, match="could not download"):
        load_detector("yolov8n.pt")
    assert not list((release_folder / "cache").iterdir())


def torch_yolo(path):
    return YoloDetector(TorchBackend(path, torch.device("cpu")), None, None)


BLANK = Frame.still(np.zeros((48, 64, 3), np.uint8))


@pytest.mark.parametrize("size", [96, [64, 96]])
def test_yolo_runs_at_the_size_that_it_was_trained_at(tmp_path, size):
    path = saved_yolo(tmp_path / "a.pt", extras={"train_args": {"imgsz": size}})
    assert [load_detector(path, None, s, "cpu").image_size for s in (None, 64)] == [96, 64]


@pytest.mark.parametrize(
    "options",
    [
        {"ch": 1},
        {"extras": {"best": np.float32(1), "epoch": np.int64(3), "done": np.True_}},
        {"kind": "WorldModel", "family": "yolov8n-worldv2", "changes": {"names": ["a", "b", "c"]}},
        {"kind": "YOLOEModel", "family": "yoloe-v8n", "changes": {"pe": torch.ones(1, 3, 512)}},
    ],
)
def test_less_usual_yolo_checkpoints_run(tmp_path, options):
    detector = torch_yolo(saved_yolo(tmp_path / "a.pt", **options))
    (output,) = detector.backend(BLANK.image((64, 64)))
    assert (len(detector.names), output.shape) == (3, (7, 84))


def test_a_refused_yolo_checkpoint_says_why(tmp_path):
    with pytest.raises(InputError, match="no classes"):
        torch_yolo(saved_yolo(tmp_path / "a.pt", "YOLOEModel", "yoloe-v8n"))
    with pytest.raises(InputError, match="types outside the supported"):
        torch_yolo(saved_yolo(tmp_path / "b.pt", extras={"when": Fraction(1)}))


def test_old_yolo_names_find_their_retrained_releases(release_folder):
    (release_folder / "yolov5su.pt").write_text("PK")
    assert weights_module.find_weights("yolov5s.pt").name == "yolov5su.pt"


@pytest.mark.parametrize("fault", [torch.nan, 0.5])
def test_half_precision_that_disagrees_gives_way_to_float32(tmp_path, caplog, fault):
    backend = TorchBackend(saved_yolo(tmp_path / "a.pt"), torch.device("cpu"), half=True)
    backend.network.register_forward_hook(lambda _, __, outputs: (outputs[0] + fault,))
    detector = BatchedYoloDetector(backend, None, 64)
    for _ in range(2):
        detector.detect_batch([BLANK])
    assert next(backend.network.parameters()).dtype == torch.float32
    (line,) = caplog.messages
    assert "float32" in line


@pytest.mark.parametrize("name", [0, "0", "CUDA:0"])
def test_a_number_is_that_gpu(name):
    if torch.cuda.is_available():
        assert choose_device(name) == torch.device("cuda:0")
    else:
        with pytest.raises(InputError, match=r"cuda:0 is not available: .+; use --device cpu"):
            choose_device(name)


def test_an_unusable_default_gpu_is_named(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "zeros", fail)
    with pytest.raises(InputError, match=r"cuda is not available: no kernel image.*--device cpu"):
        choose_device(None)


def saved_transformer(folder, family, processor=None, dtype=torch.float32):
    """A tiny model with random weights."""
    import transformers

    sizes = {"num_labels": 3, "num_queries": 20, "d_model": 32, "decoder_layers": 2}
    resnet = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4}
    if family == "RfDetr":
        backbone = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        backbone = transformers.RfDetrDinov2Config(**backbone, out_indices=[1, 2])
    elif family == "LwDetr":
        backbone = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        backbone = transformers.LwDetrViTConfig(**backbone, image_size=640, out_indices=[1, 2])
        sizes |= {"projector_scale_factors": [1.0], "group_detr": 1}
    elif family == "RTDetr":
        backbone = transformers.RTDetrResNetConfig(**resnet, out_indices=[2, 3, 4])
        sizes |= {"encoder_in_channels": [8] * 3, "encoder_hidden_dim": 32}
        sizes |= {"decoder_in_channels": [32] * 3}
    else:
        backbone = transformers.ResNetConfig(**resnet, out_indices=[2, 3, 4])
        sizes |= {"encoder_layers": 1, "num_queries": 300}
    config = getattr(transformers, f"{family}Config")(backbone_config=backbone, **sizes)
    torch.manual_seed(0)
    getattr(transformers, f"{family}ForObjectDetection")(config).to(dtype).save_pretrained(folder)
    processor_name = f"{'DeformableDetr' if family == 'LwDetr' else family}ImageProcessor"
    getattr(transformers, processor_name)(**processor or {}).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    ("family", "processor", "dtype", "asked", "seen"),
    [
        ("Detr", {"size": {"shortest_edge": 96, "longest_edge": 200}}, torch.half, None, (96, 128)),
        ("Detr", {"pad_size": {"height": 64, "width": 64}}, torch.bfloat16, 128, (96, 128)),
        ("RTDetr", {"size": {"height": 128, "width": 128}}, torch.float32, None, (128, 128)),
        ("RTDetr", None, torch.float32, 360, (352, 352)),
        ("RfDetr", {"size": {"height": 112, "width": 112}}, torch.float32, 640, (616, 616)),
        ("LwDetr", {"size": {"height": 640, "width": 640}}, torch.float32, None, (640, 640)),
    ],
)
def test_transformers_run_at_a_size_that_they_take(tmp_path, family, processor, dtype, asked, seen):
    folder, shapes = saved_transformer(tmp_path, family, processor, dtype), []
    detector = load_detector(folder, None, asked, "cpu")
    detector.model.register_forward_pre_hook(
        lambda _, __, inputs: shapes.append(inputs["pixel_values"].shape[2:]), with_kwargs=True
    )
    assert np.isfinite(detector(BLANK).boxes).all()
    assert shapes == [seen]


def test_a_crowd_is_not_cut_to_100_boxes(tmp_path):
    detector = load_detector(saved_transformer(tmp_path, "DeformableDetr"), None, 128, "cpu")

    def spread(_, __, outputs):
        centres = torch.cartesian_prod(torch.arange(20.0), torch.arange(15.0)) / 21 + 0.03
        outputs.pred_boxes = torch.cat([centres, torch.full((300, 2), 0.03)], 1)[None]
        outputs.logits = torch.tensor([3.0, -9, -9]).expand(1, 300, 3).contiguous()

    detector.model.register_forward_hook(spread)
    assert len(detector(BLANK).boxes) == 300


@pytest.mark.parametrize("clip_boxes", [True, False])
def test_softmax_detector_keeps_weak_boxes_and_suggests_conf(tmp_path, clip_boxes):
    directory = saved_transformer(tmp_path, "Detr")
    detector = load_detector(directory, None, 64, "cpu", clip_boxes=clip_boxes)

    def replace_outputs(_, __, outputs):
        outputs.pred_boxes = torch.tensor([[[0.0, 0.5, 0.5, 0.5]]])
        outputs.logits = torch.tensor([[[0.4, 0.05, 0.05, 0.5]]]).log()

    detector.model.register_forward_hook(replace_outputs)
    output = detector(BLANK)
    assert output.scores == pytest.approx([0.4])
    assert output.boxes.tolist() == [[0 if clip_boxes else -16, 12, 16, 36]]
    assert detector.default_conf == 0.7


def test_unfinished_distillation_checkpoint_loads_its_student(tmp_path):
    ultralytics = import_ultralytics()
    from ultralytics.nn.distill_model import DistillationModel

    student = ultralytics.nn.tasks.DetectionModel("yolov8n.yaml", nc=3, verbose=False)
    student.args = ultralytics.cfg.get_cfg(overrides={"imgsz": 64})
    model = DistillationModel(copy.deepcopy(student), student)
    model.teacher_model = None  # as in the trainer's moving average
    torch.save({"model": None, "ema": model}, path := tmp_path / "last.pt")
    detector = torch_yolo(path)
    (output,) = detector.backend(BLANK.image((64, 64)))
    assert (detector.image_size, output.shape) == (64, (7, 84))


def test_the_fallback_numbers_its_classes_as_yolo_does(release_folder):
    try:
        detector = load_detector(None, [0, 2, 11, 79])
    except InputError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(f"the model hub is out of reach: {error}")
    assert detector.names == {0: "person", 2: "car", 11: "stop sign", 79: "toothbrush"}


def test_detr_finds_the_people(frame):
    try:
        detector = load_detector("facebook/detr-resnet-50", ["person"], 320)
    except InputError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(f"the model hub is out of reach: {error}")
    found = detector(frame)
    heights = found.boxes[:, 3] - found.boxes[:, 1]
    assert ((found.scores > 0.9) & (heights > frame.size[1] / 2)).sum() >= 3
    assert set(found.classes) == set(detector.names)
