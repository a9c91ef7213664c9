"""`use_in_ultralytics` behind Ultralytics' own tracking callbacks, with made-up detections."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import texture, ultralytics_results

from gtr_plus import use_in_ultralytics
from gtr_plus.detectors.yolo.library import import_ultralytics

DETECTIONS = torch.tensor([[10.0, 10, 50, 90, 0.9, 0], [100, 10, 140, 90, 0.15, 0]])


def start_tracking(dataset, persist, has_tracked_before=False, **options):
    """Return a predictor, and a function that runs the callbacks of one frame on it."""
    get_config = import_ultralytics().cfg.get_cfg
    from ultralytics.trackers import register_tracker

    model = SimpleNamespace(callbacks=defaultdict(list), add_callback=None)
    if has_tracked_before:
        register_tracker(model, persist)
    register_tracker(use_in_ultralytics(model), persist)
    predictor = SimpleNamespace(
        args=get_config(overrides={"mode": "track", "task": "detect", "conf": 0.1} | options),
        dataset=SimpleNamespace(**dataset),
        device=torch.device("cpu"),
        model=SimpleNamespace(format="onnx", metadata={}),
        callbacks=model.callbacks,
    )
    image = texture((160, 100))

    def run_callbacks(event):
        for callback in predictor.callbacks[event]:
            callback(predictor)

    def track_frame():
        paths = ["source"] * predictor.dataset.bs
        predictor.batch = paths, [image] * len(paths), None
        run_callbacks("on_predict_batch_start")
        predictor.results = [
            ultralytics_results(image, path, {0: "cat"}, DETECTIONS.clone()) for path in paths
        ]
        run_callbacks("on_predict_postprocess_end")
        return predictor.results[0].boxes

    run_callbacks("on_predict_start")
    return predictor, track_frame


@pytest.mark.parametrize("has_tracked_before", [False, True])
def test_thread_pool_of_cuda_is_not_used(has_tracked_before):
    predictor, track_frame = start_tracking({"mode": "video", "bs": 1}, True, has_tracked_before)
    with ThreadPoolExecutor(1) as predictor._tracker_pool:
        assert [track_frame().id[0] for _ in range(3)] == [1, 1, 1]


def test_clock_follows_frames_that_a_stream_drops():
    dataset = {"mode": "stream", "bs": 2, "fps": [20, 10]}
    predictor, track_frame = start_tracking(dataset, False, vid_stride=2)
    for predictor.dataset.frame_steps in ([2, 2], [2, 2], [10, 2]):
        track_frame()
    times = [adapter.tracker._core.now for adapter in predictor.trackers]
    assert times == pytest.approx([0.6, 0.4])


def test_independent_images_keep_every_box_and_get_no_ids():
    boxes = start_tracking({"mode": "image", "bs": 1}, persist=False)[1]()
    assert boxes.id is None
    assert np.array_equal(boxes.data, DETECTIONS)
    assert start_tracking({"mode": "image", "bs": 1}, persist=True)[1]().id[0] == 1
