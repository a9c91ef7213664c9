import time

import numpy as np
import pytest
from helpers import (
    WhiteBoxDetector,
    assert_same_tracks,
    render,
    walkers,
    write_sequence,
    write_video,
)

from gtr_plus import InputError, track


def dancers(frames):
    """Four overlapping boxes that sway, each at its own pace."""
    sway = 25 * np.sin(np.arange(frames)[:, None] * (0.3, 0.35, 0.4, 0.45))
    left = 200 + 18 * np.arange(4) + sway
    top = np.broadcast_to(100 + 12 * np.arange(4), left.shape)
    return np.stack([left, top, left + 40, top + 100], 2)


def track_scene(folder, scene, fps=30):
    return list(track(write_sequence(folder, scene, fps), detections="det", stride="auto"))


def detected(results):
    return np.array([result.detections is not None for result in results])


def test_steady_tracks_are_detected_less_often_and_filled_between(tmp_path):
    scene = walkers(90)
    results = track_scene(tmp_path / "a", scene)
    assert detected(results)[30:].mean() == 0.25
    for result, boxes in zip(results, scene, strict=True):
        assert result.ids.tolist() == [1, 2, 3, 4]
        np.testing.assert_allclose(result.boxes[result.boxes[:, 0].argsort()], boxes, atol=6)


def test_restless_tracks_get_every_frame_until_they_calm_down(tmp_path):
    wild = dancers(90)
    still = np.repeat(wild[:1], 60, 0), np.repeat(wild[-1:], 150, 0)
    seen = detected(track_scene(tmp_path / "a", np.concatenate([still[0], wild, still[1]])))
    assert seen[40:60].mean() == seen[-20:].mean() == 0.25
    assert seen[110:150].all()


def test_an_empty_scene_is_skipped_and_a_newcomer_is_found(tmp_path):
    results = track_scene(tmp_path / "a", [*np.zeros((61, 0, 4)), *walkers(40)])
    assert detected(results)[40:60].mean() == 0.25
    assert all(len(result) == 4 for result in results[65:])


def test_a_low_frame_rate_skips_nothing(tmp_path):
    assert detected(track_scene(tmp_path / "a", walkers(30), fps=5)).all()


def test_the_result_does_not_depend_on_threads_batches_or_timing(tmp_path):
    class Uneven(WhiteBoxDetector):
        def __init__(self, workers, batch_size):
            self.workers, self.batch_size = workers, batch_size

        def __call__(self, frame):
            time.sleep(0.004 * (frame.number % 3))
            return super().__call__(frame)

    scene = walkers(110)
    scene[40:55] += 30 * np.sin(np.arange(15))[:, None, None] * (0, 1, 0, 1)
    video = write_video(tmp_path / "a.mp4", render(scene), fps=30)
    detectors = WhiteBoxDetector(), Uneven(8, 1), Uneven(2, 8)
    first, *others = (list(track(video, detector, stride="auto")) for detector in detectors)
    assert len(set(np.diff(np.flatnonzero(detected(first))))) > 2
    for other in others:
        assert detected(other).tolist() == detected(first).tolist()
        assert_same_tracks(first, other)


@pytest.mark.parametrize("stride", ["Auto", 1.5, 31, None])
def test_other_strides_are_refused(tmp_path, stride):
    with pytest.raises(InputError, match="auto or from 1 to 30"):
        track(write_sequence(tmp_path / "a", walkers(3)), detections="det", stride=stride)
