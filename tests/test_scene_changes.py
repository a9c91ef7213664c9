"""What counts as a cut, and as movement for the automatic stride."""

import av
import numpy as np
import pytest
from helpers import SIZE, texture

from gtr_plus.inference.stillness import StillnessGate
from gtr_plus.io.frames import Frame
from gtr_plus.tracking.inputs import read_detections
from gtr_plus.tracking.motion import cuts
from gtr_plus.tracking.motion.camera import CameraEstimator


def make_spotlight(x, y, radius):
    rows, columns = np.mgrid[: SIZE[1], : SIZE[0]]
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / (2 * radius**2))[..., None]


def add_letterbox(image):
    return np.pad(image[50:-50], ((50, 50), (0, 0), (0, 0)))


def detect_cut(*images):
    rng = np.random.default_rng(0)
    estimator = CameraEstimator()
    detections = read_detections(np.zeros((0, 4)), [], None, 0.1)
    for image in images:
        noisy = np.clip(image + rng.normal(0, 3, (*image.shape[:2], 1)), 0, 255)
        move = estimator.update(noisy.astype(np.uint8), detections)
    return move.cut


LIGHTING_CHANGES = {
    "infrared": lambda image: image.mean(2)[..., None] * (0.1 + 2 * make_spotlight(320, 330, 120)),
    "reversed contrast": lambda image: 255 - image,
    "one lamp left": lambda image: image * (0.05 + make_spotlight(560, 60, 70)),
    "darkness and a glow": lambda image: 0.02 * image + 200 * make_spotlight(100, 100, 40),
}


@pytest.mark.parametrize("name", LIGHTING_CHANGES)
def test_lighting_change_is_not_a_cut(name):
    changed = LIGHTING_CHANGES[name](texture()) * np.ones(3)
    assert not detect_cut(texture(), changed)
    assert not detect_cut(changed, texture())


def test_other_scene_is_a_cut_when_darker_or_letterboxed():
    assert detect_cut(texture(), 0.4 * texture(seed=1))
    first, second = (add_letterbox(texture(seed=seed))[::2, ::2, 0] for seed in (0, 1))
    assert not cuts._is_lighting_change(first, second)


@pytest.mark.parametrize("layout", ["yuv420p", "yuv444p", "nv12", "yuv420p10le", None])
def test_equal_luma_object_is_movement(layout):
    def make_frame(left):
        image = np.full((360, 640, 3), (50, 130, 62), np.uint8)
        image[100:120, left : left + 20] = (50, 50, 215)
        if layout:
            image = av.VideoFrame.from_ndarray(image, "bgr24").reformat(format=layout)
        return Frame(1, 0.0, SIZE, image)

    gate = StillnessGate()
    assert [gate.is_still(make_frame(left)) for left in (40, 40, 46)] == [False, True, False]
