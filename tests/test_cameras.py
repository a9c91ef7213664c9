"""Several live sources in one process. The tests wait for events, so load cannot fail them."""

import json
import threading
from collections import Counter
from contextlib import ExitStack, closing
from itertools import islice

import numpy as np
import pytest
from helpers import WhiteBoxDetector
from streams import BOX, IMAGE, Camera, wait_until

from gtr_plus import InputError, track, track_many, track_to_files
from gtr_plus.inference.sharing import SharedDetector
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import open_source
from gtr_plus.utils.threads import in_thread

ZONE = {"all": (0, 0, 160, 0, 160, 96, 0, 96)}


@pytest.fixture
def cameras(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ExitStack() as stack:
        yield [stack.enter_context(Camera()) for _ in range(3)]


def lines_in(path):
    return path.read_text().count("\n") if path.exists() else 0


def test_a_dead_and_a_stalled_camera_stop_no_other(cameras, tmp_path):
    urls = [camera.url("ts") for camera in cameras]
    rows = [tmp_path / f"{camera.stem}.txt.partial" for camera in cameras]
    options = {"zones": ZONE, "reconnect": 0}
    run = in_thread(lambda: track_to_files(urls, tmp_path, WhiteBoxDetector(), **options))
    wait_until(lambda: run.done() or min(map(lines_in, rows)) > 5)
    cameras[0].state, cameras[1].state = "down", "stalled"
    before = lines_in(rows[2])
    wait_until(lambda: run.done() or lines_in(rows[2]) > before + 20)
    assert lines_in(tmp_path / f"{cameras[2].stem}.events.csv") == 2  # while it still runs
    for camera in cameras:
        camera.state = "down"
    assert len(run.result(120).failed) == 3
    for camera in cameras:
        found = read_boxes(tmp_path / f"{camera.stem}.txt")
        assert set(found.ids) == {1}
        np.testing.assert_allclose(found.boxes[-1], BOX, atol=3)
        totals = json.loads((tmp_path / f"{camera.stem}.counts.json").read_text())
        assert totals["zones"]["all"]["visits"] == 1


def test_track_many_gives_each_source_s_results_in_order_and_tells_of_failures_last(cameras):
    sources, numbers = (
        {"a": cameras[0].url("mjpeg"), "b": cameras[1].url("rtsp"), "c": "none.mp4"},
        Counter(),
    )
    with pytest.raises(InputError, match=r"none\.mp4: no such file"):
        for name, result in track_many(sources, WhiteBoxDetector(), reconnect=0):
            numbers[name] += 1
            assert result.frame_number == numbers[name]
            if min(numbers["a"], numbers["b"]) == 5:
                cameras[0].state = cameras[1].state = "down"
    assert min(numbers["a"], numbers["b"]) >= 5


def test_waiting_frames_are_batched_in_the_order_they_came():
    class Batched(WhiteBoxDetector):
        batch_size = 3

        def detect_batch(self, frames):
            batches.append([frame.number for frame in frames])
            opened.wait()
            return super().detect_batch(frames)

    batches, opened, shared, answers = [], threading.Event(), SharedDetector(Batched()), []
    for number in range(5):
        answers.append(in_thread(shared, Frame(number, 0.0, (160, 96), IMAGE)))
        wait_until(lambda: batches and len(shared._waiting) == len(answers) - 1)
    opened.set()
    assert [len(answer.result(120).boxes) for answer in answers] == [1] * 5
    assert batches == [[0], [1, 2, 3], [4]]


def test_split_files_lose_no_frame_and_each_plays(cameras, tmp_path):
    options = {"split": 1, "end": 2.5, "zones": ZONE}
    track_to_files(cameras[0].url("ts"), tmp_path, WhiteBoxDetector(), **options)
    parts = sorted(tmp_path.glob("*Z.txt"))
    frames = [read_boxes(part).frames.tolist() for part in parts]
    assert len(parts) >= 2
    assert np.concatenate(frames).tolist() == list(range(1, frames[-1][-1] + 1))
    for part, numbers in zip(parts, frames, strict=True):
        assert len(list(open_source(part.with_suffix(".mp4")).frames())) == len(numbers)
    assert sum(lines_in(part.with_suffix(".events.csv")) - 1 for part in parts) == 1


@pytest.mark.parametrize("stride", [3, "auto"])
def test_a_live_stride_gives_proposals_between_detections(cameras, stride):
    with closing(track(cameras[0].url("mjpeg"), WhiteBoxDetector(), stride=stride)) as results:
        seen = list(islice(results, 30))
    skipped = [result for result in seen if result.detections is None]
    assert skipped and [result.ids.tolist() for result in seen] == [[1]] * 30
    for result in skipped:
        assert result.detection_index.tolist() == [-1]
        np.testing.assert_allclose(result.boxes, [BOX], atol=3)
