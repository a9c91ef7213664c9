import re
import shutil
import signal
import sys
from fractions import Fraction
from pathlib import Path
from unittest.mock import Mock

import av
import cv2
import numpy as np
import pytest
from helpers import ROOT, command, python, render, walkers, write_sequence, write_video

from gtr_plus import result_files, track
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.io.sources.opening import open_source
from gtr_plus.io.video import VideoWriter
from gtr_plus.io.visualization import track_colour


@pytest.fixture
def sequence(tmp_path):
    folder = write_sequence(tmp_path / "walk", walkers(20))
    write_video(folder / "video.mp4", render(walkers(20)))
    return folder


@pytest.mark.parametrize(
    "program", [["demo.py"], [Path(sys.executable).with_name("gtr-plus"), "track"]]
)
def test_the_commands_write_rows_a_video_and_their_speed(tmp_path, sequence, program):
    done = python(
        *program, "--input", sequence, "--detections", "det", "--output", tmp_path / "out"
    )
    assert re.fullmatch(r"20 frames in [\d.]+ s, [\d.]+ fps", done.stderr.splitlines()[-1])
    assert sorted(path.name for path in tmp_path.glob("out/[!.]*")) == ["walk.mp4", "walk.txt"]
    lines = (tmp_path / "out/walk.txt").read_text().splitlines()
    assert len(lines) == 80
    assert re.fullmatch(r"1,1(,[\d.]+){5},-1,-1,-1", lines[0])
    rows = read_boxes(tmp_path / "out/walk.txt").at(20)
    *_, last = open_source(tmp_path / "out/walk.mp4").frames()
    for track_id, (x1, y1, _, _) in zip(rows.ids, rows.boxes.round().astype(int), strict=True):
        label = last.image()[y1 - 14 : y1 - 2, x1 : x1 + 12].reshape(-1, 3)
        np.testing.assert_allclose(np.median(label, 0), track_colour(track_id), atol=50)


@pytest.mark.parametrize("times", [None, [0, 0.04, 0.05, 0.2, 0.24, 0.5]])
def test_the_video_is_playable_at_an_odd_size_and_keeps_its_timing(tmp_path, sequence, times):
    rate = Fraction(24000, 1001)
    video = write_video(tmp_path / "odd.mkv", render(walkers(6), (641, 361)), rate, times)
    (tmp_path / "det.txt").write_text("1,-1,5,5,20,40,0.9\n")
    assert (
        command("--input", video, "--detections", tmp_path / "det.txt", "--output", tmp_path) == 0
    )
    with av.open(str(tmp_path / "odd.mp4")) as container:
        stream = container.streams.video[0]
        codec = stream.codec_context
        assert (codec.name, codec.pix_fmt, codec.width) == ("h264", "yuv420p", 642)
        found = [picture.time for picture in container.decode(stream)]
    assert found == pytest.approx(times or np.arange(6) / float(rate), abs=1e-3)


def test_outputs_overwrite_no_input_and_not_each_other(tmp_path, sequence):
    twin = shutil.copytree(sequence, tmp_path / "b/walk")
    assert (
        command("--input", sequence, twin, "--detections", "det", "--output", tmp_path / "out") == 0
    )
    assert len(list(tmp_path.glob("out/[!.]*"))) == 4

    shutil.copy(sequence / "det/det.txt", rows := sequence / "video.txt")
    inputs = {path: path.read_bytes() for path in (rows, sequence / "video.mp4")}
    for _ in range(2):
        assert (
            command("--input", sequence / "video.mp4", "--detections", rows, "--output", sequence)
            == 0
        )
    assert inputs == {path: path.read_bytes() for path in inputs}
    assert sorted(path.name for path in sequence.glob("*tracked*")) == [
        "video_tracked.mp4",
        "video_tracked.txt",
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--input missing.mp4", "missing.mp4: no such file"),
        ("--input junk.mp4", "not a readable video"),
        ("--input walk/det/det.txt", "video"),
        ("--input walk/gt", "holds no images"),
        ("--input ftp://user:secret@localhost/a", "starts with rtsp://"),
        ("--input user:secret@localhost/a", "starts with rtsp://"),
        ("--detections det --reconnect 5", "not live"),
        ("--detections det --show", "needs a screen"),
        ("--detector none.yml", "no such config"),
        ("--detections other", "no detections"),
        ("--detections det --classes car", "give no detector"),
        ("--detections det --stride 0", "stride"),
        ("--detections det --stride fast", "auto or from 1"),
        ("--detections det --stride 30 --opts TRACKER.MAX_LOST_SECONDS 1.0", "1.5 s apart"),
        ("--detections det --fps 5", "own frame rate"),
        ("--detections det --output junk.mp4", "junk.mp4"),
        ("--detections det --weights junk.mp4", "not a GTR+ checkpoint"),
        ("--detections det --weights none.pth", "no such weights"),
        ("--detections det --opts TRACKER.TYPO 1", "TRACKER.TYPO"),
        ("--detections det --opts MODEL.ASSOCIATION.QUERIES 2", "trained with"),
        ("--detections det --config-file none.yaml", "none.yaml"),
        ("--detector junk.mp4", "not an Ultralytics checkpoint"),
        ("--detector models/none.pt", "no such detector"),
        ("--detector walk", "cannot load the detector"),
        ("--device cuda:99", "not available"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, sequence, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DISPLAY", raising=False)
    Path("junk.mp4").write_bytes(b"junk" * 100)
    assert command("--input", "walk", "--output", "out", *arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert "secret" not in line
    assert not list(tmp_path.glob("out/*"))


def test_a_damaged_source_keeps_its_results_and_fails(tmp_path, capsys):
    sequence = write_sequence(tmp_path / "a", walkers(9))
    (sequence / "img1").mkdir()
    for number, image in enumerate(render(walkers(9)), 1):
        av.VideoFrame.from_ndarray(image, "bgr24").to_image().save(sequence / f"img1/{number}.png")
    (sequence / "img1/7.png").write_bytes(b"")
    assert command("--input", sequence, "--detections", "det", "--output", tmp_path) == 1
    assert "7.png" in capsys.readouterr().err
    assert (
        read_boxes(tmp_path / "a.txt").frames.max() == open_source(tmp_path / "a.mp4").length == 6
    )


@pytest.mark.parametrize(
    ("number", "default"),
    [(signal.SIGINT, signal.default_int_handler), (signal.SIGTERM, signal.SIG_DFL)],
)
def test_a_signal_while_the_video_is_written_leaves_valid_files(
    tmp_path, monkeypatch, capsys, number, default
):
    def write(self, image, timestamp, original=VideoWriter.write):
        if timestamp == 5 / 20:
            signal.raise_signal(number)
        original(self, image, timestamp)

    folder = write_sequence(tmp_path / "a", walkers(60))
    write_video(folder / "video.mp4", render(walkers(60)))
    monkeypatch.setattr(VideoWriter, "write", write)
    before = signal.signal(number, default)  # background jobs ignore Ctrl-C
    status = command("--input", folder, "--detections", "det", "--output", tmp_path)
    assert signal.signal(number, before) is default
    assert status == 128 + number
    frames = read_boxes(tmp_path / "a.txt").frames.max()
    assert 6 <= frames == open_source(tmp_path / "a.mp4").length < 60
    assert f"end at frame {frames}" in capsys.readouterr().err


@pytest.mark.parametrize("extra", [[], ["--no-video"]])
def test_show_previews_the_tracks_until_q_is_pressed(tmp_path, monkeypatch, extra):
    shown, window = [], Mock()
    for name in ("namedWindow", "resizeWindow", "destroyAllWindows"):
        monkeypatch.setattr(cv2, name, getattr(window, name))
    monkeypatch.setattr(cv2, "imshow", lambda _, image: shown.append(image))
    monkeypatch.setattr(cv2, "waitKey", lambda _: ord("q") if len(shown) == 3 else -1)
    monkeypatch.setenv("DISPLAY", ":mock")
    folder = write_sequence(tmp_path / "a", walkers(60))
    write_video(folder / "video.mp4", render(walkers(60)))
    options = "--input", folder, "--detections", "det", "--output", tmp_path, *extra
    assert command(*options, "--show") == 130
    assert 3 <= len(shown) == read_boxes(tmp_path / "a.txt").frames.max() < 60
    assert (shown[0] == track_colour(1)).all(2).sum() > 100
    window.destroyAllWindows.assert_called_once()


@pytest.mark.parametrize("name", ["-a.mp4", "é b.mp4", "50%d.mp4"])
def test_awkward_file_names(tmp_path, sequence, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sequence / "video.mp4", tmp_path / name)
    assert command(f"--input={name}", "--detections", "walk/det/det.txt", "--output=-out") == 0
    assert len(read_boxes((tmp_path / "-out" / name).with_suffix(".txt"))) == 80
    assert open_source(tmp_path / "-out" / name).length == 20


def test_a_config_builds_the_same_model_and_its_options_act(tmp_path, sequence):
    def rows(*extra):
        shared = "--input", sequence, "--detections", "det", "--no-video", "--output", tmp_path
        assert command(*shared, *extra) == 0
        return (tmp_path / "walk.txt").read_text()

    assert rows("--config-file", ROOT / "configs/gtr_plus.yaml") == rows() != ""
    assert rows("--opts", "TRACKER.REPORT_THRESHOLD", "1.0") == ""


def test_tracking_needs_no_detectron2_and_no_detector_library(tmp_path, sequence):
    absent = (
        "detectron2",
        "fvcore",
        "supervision",
        "ultralytics",
        "openvino",
        "transformers",
        "trackeval",
        "torchvision",
    )
    code = f"import runpy, sys; sys.modules.update(dict.fromkeys({absent}))\n"
    code += "runpy.run_path('demo.py', run_name='__main__')"
    arguments = "-c", code, "--input", sequence, "--output", tmp_path
    python(*arguments, "--detections", "det")
    assert "[yolo]" in python(*arguments, check=False).stderr


def test_a_second_run_cannot_write_a_file_that_one_is_writing(tmp_path, capsys):
    sequence = write_sequence(tmp_path / "cam", walkers(5))
    options = "--input", sequence, "--detections", "det", "--output", tmp_path / "out"
    with result_files(tmp_path / "out/cam.txt") as write:
        write(next(track(sequence, detections="det")))
        assert command(*options) == 1
        assert "another run is writing" in capsys.readouterr().err
    assert len((tmp_path / "out/cam.txt").read_text().splitlines()) == 4
    assert command(*options) == 0
    assert "frame/s" not in capsys.readouterr().err  # no bar where standard error is a file
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"cam.txt", ".finished"}
