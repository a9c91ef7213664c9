import runpy
import sys
from itertools import islice

import numpy as np
import pytest
from helpers import ROOT, walkers, write_sequence, write_video

from gtr_plus.detectors.yolo.library import import_ultralytics
from gtr_plus.io.sources.opening import open_source


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(ROOT / f"examples/{name}.py", run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def test_line_crossings_are_counted_once_each(example, tmp_path):
    starts = np.array([[200, 10], [140, 120], [400, 230], [20, 230]])
    corners = starts + np.arange(50)[:, None, None] * np.array([[4, 0], [5, 0], [-4, 0], [1, 0]])
    scene = np.concatenate([corners, corners + np.array([40, 100])], 2)
    hidden = [boxes[1:] if 23 <= frame <= 27 else boxes for frame, boxes in enumerate(scene)]
    sequence = write_sequence(tmp_path / "a", hidden)  # the first crosses while unseen
    printed = example("count_line_crossings", sequence, 320, "--detections", "det")
    assert printed == ["2 to the right, 1 to the left"]


def test_masks_stay_with_their_tracks(example):
    assert example("supervision_masks") == [
        f"track 1: adult, {41 * 101} pixels",
        f"track 2: child, {31 * 81} pixels",
    ]


def test_results_are_written(example, tmp_path):
    sequence = write_sequence(tmp_path / "a", walkers(10))
    printed = example("write_results", sequence, tmp_path / "out/a", "--detections", "det")
    assert printed == ["4 tracks"]
    assert {path.name for path in tmp_path.glob("out/*")} == {"a.csv", "a.jsonl", "a.xml"}


def test_ultralytics_results_keep_their_ids(
    example, real_data, yolo_weights, tmp_path, monkeypatch
):
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    import_ultralytics()
    frames = islice(open_source(real_data / "tud-dev/TUD-Campus").frames(), 4)
    video = write_video(tmp_path / "a.mp4", (frame.image() for frame in frames))
    lines = [set(line.split(", ")) for line in example("ultralytics_results", video, yolo_weights)]
    assert len(lines) == 4
    assert {"person 1", "person 2", "person 3"} <= lines[1] & lines[3]
