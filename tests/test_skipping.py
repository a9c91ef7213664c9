"""Work that is left out: before a late start, between strides, and in a still scene."""

import av
import cv2
import numpy as np
import pytest
from helpers import WhiteBoxDetector, assert_same_tracks, render, texture, walkers, write_video

from gtr_plus import track
from gtr_plus.io.sources import decoding
from gtr_plus.io.sources.opening import open_source

SMALL = 160, 96


def write_clip(path, parameters="keyint=20:scenecut=0:bframes=3:b-adapt=0", frames=130):
    with av.open(str(path), "w") as container:
        options = {} if path.suffix == ".avi" else {"x264-params": parameters}
        stream = container.add_stream("libx264" if options else "mpeg4", 20, options)
        stream.codec_context.width, stream.codec_context.height = SMALL
        for number in range(frames):
            image = np.roll(texture(SMALL), number, 1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


@pytest.fixture(
    scope="module", params=["a.mp4", "a.mkv", "a.ts", "open.mp4", "open.mkv", "a.avi", "images"]
)
def clip(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / request.param
    if request.param == "images":
        path.mkdir()
        for number in range(190):
            cv2.imwrite(str(path / f"{number}.bmp"), np.roll(texture(SMALL), number, 1))
    elif path.stem == "open":
        write_clip(path, parameters="keyint=20:scenecut=0:bframes=3:b-adapt=0:open-gop=1")
    else:
        write_clip(path)
    return path, list(open_source(path).frames())


def assert_same_frames(found, expected):
    assert [frame.number for frame in found] == [frame.number for frame in expected]
    assert [f.timestamp for f in found] == pytest.approx([f.timestamp for f in expected], abs=1e-3)
    for own, other in zip(found, expected, strict=True):
        assert own.undecoded or np.array_equal(own.image(), other.image())


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("span", [(0, 1), (0.3, np.inf), (2.95, 4), (3, 3.5), (5.12, np.inf)])
def test_a_span_has_the_frames_of_the_whole(clip, span, stride):
    path, whole = clip
    expected = [frame for frame in whole if span[0] - 1e-3 <= frame.timestamp < span[1] - 1e-3]
    found = list(open_source(path, span=span).frames(stride))
    assert_same_frames(found, expected)
    assert not any(frame.undecoded for frame in found[::stride])
    if stride > 1 and path.suffix in (".mp4", ""):
        assert any(frame.undecoded for frame in found)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_late_start_decodes_little(tmp_path, monkeypatch, name):
    def decode(self, item, original=decoding.Decoder._decode):
        decoded.append(item.time)
        return original(self, item)

    source, decoded = open_source(write_clip(tmp_path / name, frames=400), span=(19, 20)), []
    monkeypatch.setattr(decoding.Decoder, "_decode", decode)
    assert next(iter(list(source.frames()))).number == 381
    assert len(decoded) < 90


def test_a_stride_over_uneven_timing_decodes_every_frame(tmp_path):
    times = np.cumsum([0, *np.random.default_rng(0).choice([0.03, 0.1], 39)])
    video = write_video(tmp_path / "a.mp4", render(walkers(40)), times=times)
    assert not any(frame.undecoded for frame in open_source(video).frames(2))


def test_tracks_keep_the_source_s_numbers_and_times(tmp_path):
    video = write_video(tmp_path / "a.mp4", render(walkers(40)))
    results = list(track(video, WhiteBoxDetector(), start=0.5, end=1.5))
    assert [(r.frame_number, len(r)) for r in results] == [(n, 4) for n in range(11, 31)]
    assert results[0].timestamp == 0.5


class Counted(WhiteBoxDetector):
    def __init__(self):
        self.frames = []

    def __call__(self, frame):
        self.frames.append(frame.number)
        return super().__call__(frame)


@pytest.mark.parametrize("moves_at", [100, 101, 102, 103])
def test_a_still_scene_is_hardly_detected_on_and_movement_brings_detection_back(tmp_path, moves_at):
    random, box = np.random.default_rng(0), np.array([[100, 100, 140, 200]])
    scene = [box + np.multiply((2, 0, 2, 0), max(n - moves_at + 1, 0)) for n in range(1, 121)]
    noise = random.integers(0, 16, (4, 360, 640, 3), np.uint8)
    noisy = (cv2.add(image, noise[n % 4]) for n, image in enumerate(render(scene)))
    video = write_video(tmp_path / "a.mp4", noisy, 30)
    results = list(track(video, detector := Counted(), stride="auto"))
    assert sum(number < moves_at for number in detector.frames) <= 3
    assert min(number for number in detector.frames if number >= moves_at) <= moves_at + 3
    assert [result.ids.tolist() for result in results] == [[1]] * 120
    np.testing.assert_allclose(results[-5].boxes, scene[-5], atol=4)
    if moves_at == 100:
        assert_same_tracks(results, track(video, Counted(), stride="auto"))


@pytest.mark.parametrize(("fps", "patience"), [(0.5, 5), (30, 0.2)])
def test_a_still_object_keeps_its_id_while_the_tracker_rests(tmp_path, fps, patience):
    video = write_video(tmp_path / "a.mp4", render([[[100, 100, 140, 200]]] * 120), fps)
    results = track(video, Counted(), stride="auto", max_lost_seconds=patience)
    assert [result.ids.tolist() for result in results] == [[1]] * 120
