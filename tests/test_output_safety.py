"""Earlier results survive failures, and what a failure leaves is consistent."""

import csv
import errno
import json
import shutil
from collections import Counter
from concurrent.futures import Future
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from helpers import WhiteBoxDetector, command, render, walkers, write_sequence, write_video
from streams import Camera
from test_counter_rules import DOOR, make_path

import gtr_plus
from gtr_plus import InputError, TrackCounter, track_many, track_to_files
from gtr_plus.cli import main
from gtr_plus.detectors import FileDetector
from gtr_plus.inference.sharing import SharedDetector
from gtr_plus.io.formats.counts import LiveCountWriter
from gtr_plus.io.formats.rows import RowWriter
from gtr_plus.io.frames import Frame
from gtr_plus.io.outputs import recover_outputs
from gtr_plus.utils.atomic import lock_output

DETECTION = [[10, 5, 30, 35, 0.9, 0]]


def write_clip(path, frame_count=20, size=(64, 40)):
    path.parent.mkdir(exist_ok=True)
    return write_video(path, render([[]] * frame_count, size))


def read_results(directory):
    paths = (path for path in directory.glob("[!.]*") if path.suffix != ".partial")
    return {path.name: path.read_bytes() for path in paths}


@pytest.mark.parametrize("bad_output", [[[10, 5, 30, 35, 1.5, 0]], None])
def test_detector_error_keeps_earlier_results(tmp_path, bad_output):
    video = write_clip(tmp_path / "clip.mp4")
    output = tmp_path / "out"
    options = {"formats": ["csv", "cvat"], "lines": {"door": (40, 0, 40, 40)}}
    track_to_files(video, output, lambda _: DETECTION, **options)
    expected = read_results(output)
    outputs = iter([DETECTION] * 15 + [bad_output] * 5)
    assert track_to_files(video, output, lambda _: next(outputs), **options).failed
    assert read_results(output) == expected
    assert (output / "clip.txt.partial").read_text()


def test_interrupted_rerun_keeps_complete_results(tmp_path, monkeypatch, capsys):
    def detect_until_interrupt(self, frame, detect=FileDetector.__call__):
        if frame.number == 15:
            raise KeyboardInterrupt
        return detect(self, frame)

    output = tmp_path / "out"
    options = "--input", write_sequence(tmp_path / "a", walkers(20)), "--detections", "det"
    assert command(*options, "--output", output) == 0
    expected = read_results(output)
    monkeypatch.setattr(FileDetector, "__call__", detect_until_interrupt)
    assert command(*options, "--output", output, "--redo") == 130
    assert read_results(output) == expected
    assert "a.txt.partial" in capsys.readouterr().err


def test_another_video_with_the_same_stem_keeps_both_results(tmp_path):
    def track_video(path):
        run = track_to_files(path, tmp_path / "out", lambda _: DETECTION, video=False)
        return run.files[0].name

    first = write_clip(tmp_path / "monday/clip.mp4", 5)
    second = write_clip(tmp_path / "tuesday/clip.mp4", 6)
    third = write_clip(tmp_path / "tuesday/clip.mkv", 7)
    expected = ["clip.txt", "tuesday_clip.txt", "tuesday_clip_2.txt"]
    assert [track_video(path) for path in (first, second, third)] == expected
    assert [track_video(path) for path in (third, second, first)] == expected[::-1]
    assert [(tmp_path / "out" / name).read_text().count("\n") for name in expected] == [5, 6, 7]
    assert track_video(shutil.copy(first, tmp_path)) == "clip.txt"  # moved
    assert track_video(write_clip(tmp_path / "clip.mp4", 8)) == "clip.txt"  # edited


def test_track_many_continues_after_a_detector_error(tmp_path):
    def detect_small_frames(image):
        if image.shape[1] > 64:
            raise RuntimeError("out of memory")
        return DETECTION

    sources = {
        "bad": write_clip(tmp_path / "a.mp4", size=(96, 40)),
        "good": write_clip(tmp_path / "b.mp4"),
    }
    frame_counts = Counter()
    with pytest.raises(InputError, match="source bad: RuntimeError: out of memory"):
        for name, _ in track_many(sources, detect_small_frames):
            frame_counts[name] += 1
    assert frame_counts == {"good": 20}


def test_error_in_a_shared_batch_reaches_only_its_frame():
    class SelectiveDetector(WhiteBoxDetector):
        def __call__(self, frame):
            if frame.number == 2:
                raise RuntimeError("bad frame")
            return super().__call__(frame)

    image = np.zeros((8, 8, 3), np.uint8)
    jobs = [(Frame(number, 0.0, (8, 8), image), Future()) for number in (1, 2, 3)]
    SharedDetector(SelectiveDetector())._run_batch(jobs)
    assert [future.exception(0) is None for _, future in jobs] == [True, False, True]


def test_split_source_has_one_summary_row_for_each_track(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    options = {"split": 1, "end": 1.5, "formats": ["summary"], "video": False}
    with Camera() as camera:
        track_to_files(camera.url("ts"), tmp_path, WhiteBoxDetector(), **options)
    parts = sorted(tmp_path.glob("*.summary.csv"))
    (row,) = (row for part in parts for row in csv.DictReader(part.read_text().splitlines()))
    assert len(parts) == 2
    assert float(row["first_seconds"]) < 1 <= float(row["last_seconds"])


def test_restart_removes_stale_locks_only(tmp_path):
    (output := tmp_path / "out").mkdir()
    for name in (".camera0.txt.lock", ".camera0.mp4.lock", ".editor.lock"):
        (output / name).touch()
    with lock_output(output / "camera1.txt"):
        track_to_files(write_sequence(tmp_path / "a", walkers(3)), output, detections="det")
        assert {path.name for path in output.glob("*.lock")} == {
            ".camera1.txt.lock",
            ".editor.lock",
        }


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), SystemExit("killed")])
@pytest.mark.parametrize("failing_step", ["totals", "events", "rename"])
def test_live_totals_equal_events_after_a_failure(tmp_path, monkeypatch, failing_step, error):
    def write_or_fail(self, rows, write=RowWriter.write):
        if failing_step == ("totals" if rows.startswith("{") else "events"):
            raise error
        write(self, rows)

    def fail_to_rename(*_):
        raise error

    events_path = tmp_path / "a.events.csv"
    totals_path = tmp_path / "a.counts.json"
    writer = LiveCountWriter(events_path, totals_path, TrackCounter(DOOR))
    *results, last = make_path([(x, 200) for x in (200, 400, 200, 400)])
    for result in results:
        writer.write(result)
    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(RowWriter, "write", write_or_fail)
        patch.setattr(Path, "replace", fail_to_rename)
        writer.write(last)
    writer.close()
    (tmp_path / ".a.counts.json.lock").touch()
    recover_outputs(tmp_path)
    door = json.loads(totals_path.read_text())["lines"]["door"]
    expected = 3 if failing_step == "rename" else 2
    assert door["in"] + door["out"] == events_path.read_text().count("\n") - 1 == expected
    assert set(tmp_path.iterdir()) == {events_path, totals_path}


def test_version_is_reported(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert gtr_plus.__version__ == version("gtr-plus")
    assert capsys.readouterr().out == f"gtr-plus {gtr_plus.__version__}\n"
