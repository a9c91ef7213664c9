"""The tests wait for events, and bound times only from below, so load cannot fail them."""

import logging
import signal
import subprocess
import sys
import threading
import time
import traceback
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from helpers import ROOT, WhiteBoxDetector, command, render, walkers, write_sequence, write_video
from hypothesis import given
from hypothesis import strategies as st
from streams import BOX, FPS, IMAGE, PASSWORD, SIZE, Camera, wait_until

from gtr_plus import InputError, track
from gtr_plus.inference import loading, stages
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.io.sources import containers
from gtr_plus.io.sources.addresses import read_address
from gtr_plus.io.sources.live import LiveClock
from gtr_plus.io.sources.opening import open_source
from gtr_plus.io.video import VideoWriter


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(loading, "load_detector", lambda own, *_, **__: own or WhiteBoxDetector())
    with Camera() as camera:
        yield camera


def switch_off_after(camera, monkeypatch, frames):
    def detect(self, frame, original=WhiteBoxDetector.__call__):
        if frame.size == SIZE and frame.number == frames:
            camera.state = "down"
        return original(self, frame)

    monkeypatch.setattr(WhiteBoxDetector, "__call__", detect)


@pytest.mark.parametrize("kind", ["rtsp", "mjpeg"])
def test_a_stream_that_stalls_and_drops_is_followed(camera, monkeypatch, caplog, kind):
    def outage(state):
        """Until the reader has tried to connect again."""
        connections, camera.state = camera.connections, state
        wait_until(lambda: camera.connections > connections)
        time.sleep(0.3)
        back, camera.state = caplog.text.count("is back"), "up"
        while caplog.text.count("is back") == back:
            seen.append(next(results))
        seen.extend(islice(results, 15))

    monkeypatch.setattr(containers, "STALL_SECONDS", 0.5)
    results = track(camera.url(kind))
    seen = list(islice(results, 10))
    outage("stalled")
    outage("down")
    results.close()
    assert [result.frame_number for result in seen] == list(range(1, len(seen) + 1))
    steps = np.diff([result.timestamp for result in seen])
    assert steps.min() > 0
    assert (steps > 0.3).sum() >= 2
    np.testing.assert_allclose(seen[-1].boxes, [BOX], atol=4)
    assert f"{camera.host} was lost" in caplog.text
    assert PASSWORD not in caplog.text + repr(seen[-1])


def test_a_slow_reader_gets_recent_frames_and_the_gap_as_time(camera):
    detected = []

    class Batching(WhiteBoxDetector):
        batch_size = 16

        def detect_batch(self, frames):
            detected.append([frame.number for frame in frames])
            return super().detect_batch(frames)

    results = track(camera.url("rtsp"), Batching())
    first = next(results)
    for result in islice(results, 100):
        assert detected == [[number] for number in range(1, result.frame_number + 1)]
        if result.dropped >= first.dropped + 20:
            break
        time.sleep(0.3)
    results.close()
    assert result.dropped >= first.dropped + 20
    sent = result.frame_number - 1 + result.dropped - first.dropped
    assert result.timestamp - first.timestamp == pytest.approx(sent / FPS, abs=0.3)


def test_giving_up_raises_after_the_last_frame_and_leaves_no_thread(camera, monkeypatch):
    switch_off_after(camera, monkeypatch, 5)
    seen, url = [], camera.url("mjpeg")
    with pytest.raises(InputError, match="gave up") as caught:
        seen.extend(track(url, reconnect=0.3))
    assert len(seen) >= 5
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    assert not [thread for thread in threading.enumerate() if "receive" in thread.name]


def test_the_command_keeps_each_live_run_and_fails_on_giving_up(
    camera, tmp_path, monkeypatch, capfd, caplog
):
    switch_off_after(camera, monkeypatch, 8)
    for kind, stem in (("ts", camera.stem), ("mjpeg", f"{camera.stem}_2")):
        camera.state = "up"
        options = "--output", tmp_path, "--reconnect", 0, "--format", "csv", "cvat"
        assert command("--input", camera.url(kind), *options) == 1
        times = np.loadtxt(tmp_path / f"{stem}.csv", delimiter=",", skiprows=1)
        assert read_boxes(tmp_path / f"{stem}.txt").frames.max() == len(times) >= 8
        seconds = np.loadtxt(tmp_path / f"{stem}.tracks.csv", delimiter=",", skiprows=1)[:, 9]
        assert seconds[-1] == times[-1, 1]
        assert (tmp_path / f"{stem}.cvat.xml").read_text().count("<box ") == len(seconds)
        played = [frame.timestamp for frame in open_source(tmp_path / f"{stem}.mp4").frames()]
        assert played == pytest.approx(times[:, 1] - times[0, 1], abs=2e-3)
    text = capfd.readouterr().err + caplog.text
    assert text.count("gave up") == text.count("dropped") == 2
    assert PASSWORD not in text
    for path in tmp_path.rglob("*"):
        assert PASSWORD.encode() not in path.name.encode() + path.read_bytes()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_stall_loses_no_row(camera, tmp_path, number):
    code = (
        "import sys, helpers, gtr_plus.inference.loading as loading\n"
        "loading.load_detector = lambda *_, **__: helpers.WhiteBoxDetector()\n"
        "sys.exit(helpers.command(*sys.argv[1:]))"
    )
    arguments = sys.executable, "-c", code, "--input", camera.url("ts"), "--output", tmp_path
    rows = tmp_path / f"{camera.stem}.txt.partial"
    with subprocess.Popen(arguments, cwd=ROOT / "tests", stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: rows.exists() and rows.read_text().count("\n") >= 45)
            camera.state, before = "stalled", rows.read_text()
            process.send_signal(number)
            assert PASSWORD.encode() not in process.communicate(timeout=120)[1]
        finally:
            process.kill()
    ending, status = ("", 143) if number == signal.SIGTERM else (".partial", -9)
    rows, video, times = (tmp_path / f"{camera.stem}.{s}{ending}" for s in ("txt", "mp4", "csv"))
    assert process.returncode == status
    assert set(tmp_path.glob("[!.]*")) == {rows, video, times}
    assert rows.read_text().startswith(before)
    played, last = len(list(open_source(video).frames())), read_boxes(rows).frames.max()
    assert last - (FPS + 2 if ending else 0) <= played <= last + bool(ending)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"offline": True}, "offline"),
        ({"look_ahead": 3}, "look ahead"),
        ({"detections": "det"}, "detections"),
        ({"fps": 5}, "fps"),
        ({"reconnect": -1}, "reconnect"),
    ],
)
def test_options_that_do_not_suit_a_live_source_are_refused(webcam, option, cause):
    with pytest.raises(InputError, match=cause):
        track(0, **option)


@pytest.mark.parametrize("kind", ["rtsp", "ts"])
def test_a_wrong_password_is_told_but_not_repeated(camera, caplog, kind):
    av.logging.set_level(av.logging.DEBUG)
    caplog.set_level(logging.DEBUG)
    url = camera.url(kind, f"not-{PASSWORD}")
    with pytest.raises(InputError, match="401") as caught:
        track(url)
    assert PASSWORD not in caplog.text + "".join(traceback.format_exception(caught.value))


def test_a_misplaced_url_is_not_repeated(camera, capsys):
    with pytest.raises(SystemExit):
        command("--input", "a.mp4", "--output", "out", camera.url("rtsp"))
    assert PASSWORD not in capsys.readouterr().err


@given(st.text("@:/?#%[] a1", max_size=4), st.text("@:/?#%[] a1", max_size=4))
def test_no_password_reaches_a_name_or_a_label(before, after):
    password = f"{before}{PASSWORD}{after}"
    for url in (
        f"rtsp://me:{password}@host:554/a",
        f"http://host/video?user=me&pwd={password}",
        f"rtsp://host/user=me_password={password}",
        Path(f"rtsp://me:{password}@host/a"),
    ):
        assert PASSWORD not in repr(read_address(url) or url)


def test_a_recording_behind_a_url_drops_nothing_and_ends(camera, tmp_path):
    options = {"movflags": "+faststart"}
    video = write_video(tmp_path / "a.mp4", render(walkers(40)), options=options)
    camera.recording = video.read_bytes()
    assert [len(result) for result in track(camera.url("recording"))] == [4] * 40


def test_a_url_takes_no_files_from_the_working_folder(camera, tmp_path, monkeypatch):
    monkeypatch.chdir(write_sequence(tmp_path / "other", walkers(3)))
    Path("camera.txt").write_text("of another video")
    camera.recording = write_video(tmp_path / "a.mkv", render(walkers(3))).read_bytes()
    with pytest.raises(InputError, match="no detections"):
        track(camera.url("recording"), detections="det")
    assert len(list(track(camera.url("recording"), detections="det/det.txt"))) == 3


def test_files_go_before_live_sources(camera, tmp_path, monkeypatch, capsys):
    switch_off_after(camera, monkeypatch, 3)
    given = camera.url("mjpeg"), write_video(tmp_path / "a.mp4", render(walkers(3)))
    assert command("--input", *given, "--output", tmp_path / "out", "--reconnect", 0) == 1
    text = capsys.readouterr().err
    assert text.index("a.txt") < text.index(f"{camera.stem}.txt")


@pytest.fixture
def webcam(monkeypatch):
    """It is unplugged after five frames, and comes back once, at twice the size."""
    sessions = [[IMAGE], [IMAGE] * 5, [], [cv2.resize(IMAGE, None, fx=2, fy=2)] * 5]

    class Capture:
        def __init__(self, index):
            self.images = sessions.pop(0) if sessions and index == 0 else []
            self.isOpened, self.get, self.release = self.images.__len__, lambda _: 100, list

        def read(self):
            return (True, self.images.pop()) if self.images else (False, None)

    monkeypatch.setattr(cv2, "VideoCapture", Capture)


def test_a_camera_may_come_back_at_another_size(webcam):
    with pytest.raises(InputError, match="camera 1 cannot be opened"):
        track(1, WhiteBoxDetector())
    seen = list(islice(results := track("0", WhiteBoxDetector()), 10))
    results.close()
    assert {result.image.shape for result in seen} == {IMAGE.shape}
    np.testing.assert_allclose(seen[-1].boxes, [BOX], atol=4)


def test_a_folder_named_like_a_camera_is_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("0").mkdir()
    cv2.imwrite("0/1.png", IMAGE)
    assert open_source("0").length == 1


def test_the_video_keeps_time_for_weeks_and_shortens_an_outage_to_an_hour(tmp_path):
    steps = np.array([0, *[3000] * 700, 0.1, 86_400, 0.1, 0.1])
    writer = VideoWriter(tmp_path / "a.mp4", SIZE, FPS, live=True)
    for timestamp in steps.cumsum():
        writer.write(IMAGE, timestamp)
    writer.close()
    played = [frame.timestamp for frame in open_source(tmp_path / "a.mp4").frames()]
    np.testing.assert_allclose(played, steps.clip(max=3600).cumsum(), atol=1e-3, rtol=0)


def test_the_clock_follows_the_sender_until_that_jumps():
    clock = LiveClock()
    ticks = (50, 7), (50.1, 7), (50.2, 7.5), (3, 8.5), (3.1, 8.5), (9000, 9.5), (None, 10)
    assert [clock.tick(*tick) for tick in ticks] == pytest.approx([0, 0.1, 0.2, 1.2, 1.3, 2.3, 2.8])


def test_a_live_source_s_low_scores_are_told_while_it_runs(camera, monkeypatch, caplog):
    monkeypatch.setattr(stages, "LIVE_HINT_SECONDS", 0.2)
    results = track(camera.url("mjpeg"), conf=0.95)
    assert not any(map(len, islice(results, 30)))
    assert caplog.text.count("--conf") == 1
    results.close()
