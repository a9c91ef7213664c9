"""The GPU's path. Its logic runs on the CPU too, without graphs or half precision."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import av
import numpy as np
import pytest
import torch
from helpers import (
    WhiteBoxDetector,
    assert_close_detections,
    assert_same_tracks,
    render,
    texture,
    walkers,
    write_video,
)

from gtr_plus import track
from gtr_plus.detectors import load_detector
from gtr_plus.detectors.yolo.batched import BatchedYoloDetector
from gtr_plus.detectors.yolo.cuda_graph import CudaGraphRunner
from gtr_plus.detectors.yolo.detector import YoloDetector
from gtr_plus.detectors.yolo.library import import_ultralytics
from gtr_plus.detectors.yolo.network import YoloNetwork
from gtr_plus.detectors.yolo.pixels import Planes, planar_encoding
from gtr_plus.detectors.yolo.torch_backend import TorchBackend
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import open_source

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])


@pytest.fixture(scope="module")
def frames(sample_clip):
    return list(open_source(sample_clip).frames())[::10]


def fresh(frame):
    return Frame(frame.number, frame.timestamp, frame.size, frame.picture)


def batched_yolo(weights, device, batch_size):
    detector = BatchedYoloDetector(TorchBackend(weights, torch.device(device)), None, 640)
    detector.batch_size = batch_size
    return detector


@on_each_device
@pytest.mark.parametrize(("space", "levels"), [(2, 0), (1, 1), (1, 2), (5, 2), (6, 1)])
@pytest.mark.parametrize("size", [(666, 400), (444, 266), (222, 133), (800, 480)])
def test_colours_agree_with_ffmpeg_within_three_levels(device, space, levels, size):
    picture = av.VideoFrame.from_ndarray(texture((66, 40)), "bgr24").reformat(666, 400, "yuv420p")
    picture.colorspace, picture.color_range = space, levels
    frame = Frame(1, 0.0, (666, 400), picture)
    (image,) = Planes([frame], planar_encoding(frame), torch.device(device)).images(size).cpu()
    assert np.abs(image.numpy().astype(int) - frame.image(size)).mean() < 3


def test_rotated_and_unusual_pictures_are_left_to_ffmpeg(tmp_path):
    for name, size, rotation in (("turned.mp4", (64, 48), 90), ("odd.mp4", (65, 49), 0)):
        video = write_video(tmp_path / name, [texture(size)], rotation=rotation)
        assert planar_encoding(next(open_source(video).frames())) is None


@on_each_device
def test_batches_agree_with_plain_pytorch(yolo_weights, frames, device):
    plain = YoloDetector(TorchBackend(yolo_weights, torch.device("cpu")), None, 640)
    narrow = Frame.still(np.ascontiguousarray(frames[0].image()[:, 16:]))
    mixed = [*frames[:3], Frame.still(frames[0].image()), narrow]
    given = [fresh(frame) for frame in mixed]
    results = batched_yolo(yolo_weights, device, 2).detect_batch(given)
    for found, frame, original in zip(results, given, mixed, strict=True):
        assert_close_detections(found, plain(original), 0.95, score_error=0.06)
        preview, expected = (f.image(f.preview_size).astype(int) for f in (frame, original))
        assert np.abs(preview - expected).mean() < 3


def test_half_precision_agrees_and_keeps_corners_in_full_precision(yolo_weights, frames):
    backends = (TorchBackend(yolo_weights, torch.device("cpu"), half=h) for h in (True, False))
    half, full = (BatchedYoloDetector(backend, None, 320) for backend in backends)
    half.batch_size = full.batch_size = 1
    assert_close_detections(*(d.detect_batch([fresh(frames[0])])[0] for d in (half, full)), 0.98)
    (output,) = half.backend.network(torch.zeros(1, 32, 32, 3, dtype=torch.uint8))
    assert output.dtype == torch.float32


@pytest.mark.parametrize("family", ["yolov8n", "yolo11n", "yolo26n"])
def test_a_warm_network_does_nothing_that_a_graph_cannot_hold(tmp_path, family):
    """The meta device, like a graph, refuses to read values or to mix in tensors from the CPU."""
    build = import_ultralytics().nn.tasks.DetectionModel
    torch.save({"model": build(f"{family}.yaml", nc=3, verbose=False)}, tmp_path / "a.pt")
    network = YoloNetwork(tmp_path / "a.pt").copy_for_one_shape()
    images = torch.zeros(2, 64, 96, 3, dtype=torch.uint8)
    (expected,) = network(images)
    (output,) = network.to("meta")(images.to("meta"))
    assert output.shape == expected.shape


@on_each_device
def test_boxes_do_not_depend_on_the_rest_of_the_batch(yolo_weights, frames, device):
    detector = batched_yolo(yolo_weights, device, 2)
    second = detector.detect_batch([fresh(frames[0]), fresh(frames[1])])[1]
    (alone,) = detector.detect_batch([fresh(frames[1])])
    np.testing.assert_allclose(alone.boxes, second.boxes, atol=1e-3)


@on_each_device
@pytest.mark.parametrize("size", [(65, 49), (48, 64), (2, 700)])
def test_odd_and_small_frames_pass_through_the_pipeline(yolo_weights, tmp_path, device, size):
    detector = BatchedYoloDetector(TorchBackend(yolo_weights, torch.device(device)), None, 64)
    detector.warm_up(size)
    video = write_video(tmp_path / "a.mp4", [np.zeros((*size[::-1], 3), np.uint8)] * 3)
    assert [result.image.shape[1::-1] for result in track(video, detector)] == [size] * 3


@needs_cuda
def test_cuda_replays_a_graph_and_repeats_itself(yolo_weights, sample_clip):
    detector = load_detector(yolo_weights, ["person"], device="cuda")
    first, second = (list(track(sample_clip, detector)) for _ in range(2))
    assert detector._runner.graph is not None
    assert len(set(first[0].ids) & set(first[-1].ids)) >= 2
    assert_same_tracks(first, second)


@pytest.mark.parametrize(("stride", "sizes"), [(1, [8, 8, 5]), (3, [2, 2, 2, 1])])
def test_the_pipeline_batches_frames_and_keeps_their_order(tmp_path, stride, sizes):
    seen = []

    class Batching(WhiteBoxDetector):
        batch_size, workers = 8, 2

        def detect_batch(self, frames):
            seen.append(len(frames))
            return super().detect_batch(frames)

    video = write_video(tmp_path / "a.mp4", render(walkers(21)))
    assert_same_tracks(*(track(video, d, stride=stride) for d in (Batching(), WhiteBoxDetector())))
    assert sorted(seen, reverse=True) == sizes


@needs_cuda
def test_cuda_runs_what_no_graph_can_hold(caplog):
    replay = CudaGraphRunner(
        lambda values: values + torch.ones(1).cuda(), torch.zeros(1, device="cuda")
    )
    replay.input += 2
    assert replay().item() == 3
    assert "without a CUDA graph" in caplog.text


def test_only_one_graph_is_captured_at_a_time(monkeypatch):
    inside, most = [], []

    def capture(self, graph):
        inside.append(graph)
        time.sleep(0.02)
        most.append(len(inside))
        inside.pop()

    monkeypatch.setattr(CudaGraphRunner, "_capture", capture)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", object)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: CudaGraphRunner(abs, SimpleNamespace(is_cuda=True)), range(3)))
    assert most == [1, 1, 1]


@needs_cuda
def test_cuda_tracks_in_two_threads_at_once(yolo_weights, sample_clip):
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda _: list(track(sample_clip, yolo_weights, device=0)), range(2))
        assert_same_tracks(*runs)


@needs_cuda
def test_cuda_gives_way_to_float32_where_half_precision_fails(yolo_weights, frames, caplog):
    detector = batched_yolo(yolo_weights, "cuda", 2)
    detector.backend.network.register_forward_hook(lambda _, __, out: (out[0] * torch.nan,))
    assert len(detector.detect_batch([fresh(frames[0])])[0].boxes) >= 3
    assert "float32" in caplog.text
