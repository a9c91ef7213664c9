"""One check of settings serves every entry point."""

from dataclasses import fields

import numpy as np
import pytest
from helpers import (
    SIZE,
    WhiteBoxDetector,
    command,
    python,
    render,
    walkers,
    write_sequence,
    write_video,
)

from gtr_plus import InputError, Tracker, track
from gtr_plus.inference import loading
from gtr_plus.settings import TRACKER_VALUES, TrackerSettings
from gtr_plus.tracking.offline import OfflineTracker
from gtr_plus.training import load_config


@pytest.fixture
def sequence(tmp_path):
    return write_sequence(tmp_path / "a", walkers(30))


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("max_age", 3, "nearest is max_lost_seconds"),
        ("Windwo", 3, "nearest is window"),
        ("window", 2.5, "whole number from 1 to"),
        ("window", True, "whole number"),
        ("pixels", "false", "True or False"),
        ("report_threshold", 7, "from 0 to 1"),
        ("min_score", 25, "from 0 to 1"),
        ("conf", np.nan, "from 0 to 1"),
        ("conf", None, "a number"),
        ("max_lost_seconds", "2", "above 0"),
        ("query_choice", "best", "one of even"),
    ],
)
def test_a_bad_setting_is_named_with_what_would_do(sequence, name, value, advice):
    for start in (Tracker, OfflineTracker, lambda **s: track(sequence, detections="det", **s)):
        with pytest.raises(InputError, match=f"{name}.*{advice}"):
            start(**{name: value})


def test_every_setting_has_its_values():
    others = {field.name for field in fields(TrackerSettings) if field.type is not bool}
    assert others == TRACKER_VALUES.keys()


def test_flags_and_config_keys_get_the_same_check(sequence, tmp_path, capsys):
    assert command("--input", sequence, "--detections", "det", "--output", tmp_path, "--conf", 25)
    assert "conf must be a number from 0 to 1" in capsys.readouterr().err
    with pytest.raises(InputError, match="report_threshold must be a number from 0 to 1"):
        load_config(None, ["TRACKER.REPORT_THRESHOLD", "7.0"])


@pytest.mark.parametrize(
    "option", [{"offline": "no"}, {"stride": True}, {"image_size": 64.5}, {"reconnect": "a"}]
)
def test_track_s_own_options_are_checked(sequence, option):
    with pytest.raises(InputError, match=f"{next(iter(option))} must be"):
        track(sequence, detections="det", **option)


@pytest.mark.parametrize("setting", [{"min_length": 100}, {"look_ahead": 4}, {"fill_gaps": True}])
def test_a_tracker_refuses_the_settings_of_the_look_ahead(setting):
    with pytest.raises(InputError, match=f"cannot look ahead and {next(iter(setting))}"):
        Tracker(**setting)


def test_a_long_minimum_length_is_honoured_in_a_file(tmp_path):
    scene = [boxes[: 1 + (frame < 15)] for frame, boxes in enumerate(walkers(40))]
    results = track(write_sequence(tmp_path / "a", scene), detections="det", min_length=20)
    assert [result.ids.tolist() for result in results] == [[1]] * 40


@pytest.mark.parametrize(("memory", "lives"), [({}, False), ({"memory_seconds": 8}, True)])
def test_the_limit_on_a_lost_track_holds_with_frames(tmp_path, memory, lives):
    tracker = Tracker(10, SIZE, max_lost_seconds=2, **memory)
    scene = [*walkers(20, 1), *[np.zeros((0, 4))] * 22]
    for boxes, image in zip(scene, render(scene), strict=True):
        tracker.update(boxes, [0.9] * len(boxes), frame=image)
    assert bool(tracker.live_ids) == lives
    (config := tmp_path / "a.yaml").write_text("TRACKER: {MAX_LOST_SECONDS: 2.0}")
    options = ["TRACKER.MEMORY_SECONDS", "8.0"] if memory else []
    assert load_config(config, options).TRACKER["MEMORY_SECONDS"] == (8 if memory else 2)


def test_numpy_s_numbers_serve_and_are_saved(tmp_path):
    Tracker(window=np.int32(9), conf=np.float32(0.5)).save(tmp_path / "a.pth")
    assert Tracker.load(tmp_path / "a.pth").settings.window == 9


def test_options_are_never_abbreviated(sequence, tmp_path):
    with pytest.raises(SystemExit):
        command("--input", sequence, "--detections", "det", "--output", tmp_path, "--off")
    assert "unrecognized" in python("ablate.py", "--job=2", check=False).stderr


def test_python_loads_a_detectron2_config_as_the_command_does(tmp_path, monkeypatch):
    def load(options):
        asked.append(options.detector)
        return loading.Models(loading.load_checkpoint(), lambda _: WhiteBoxDetector())

    asked, video = [], write_video(tmp_path / "a.mp4", render(walkers(3)))
    monkeypatch.setattr(loading, "_load_through_detectron2", load)
    assert len(list(track(video, "x.yaml"))) == 3
    assert command("--input", video, "--detector", "x.yaml", "--output", tmp_path / "out") == 0
    assert asked == ["x.yaml", "x.yaml"]
