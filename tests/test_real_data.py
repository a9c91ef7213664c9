"""The shipped checkpoint on real sequences. These skip where the data is absent."""

import importlib
import json

import numpy as np
import pytest
from helpers import ROOT, SHARED, python

from gtr_plus import Tracks
from gtr_plus.checkpoint import SHIPPED_WEIGHTS
from gtr_plus.cli import main
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.training import Trainer, load_config, load_model
from gtr_plus.training.data.catalog import DATA_SETS, SetRequest
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.training.data.records import SequenceRecord
from gtr_plus.training.evaluators.mot import MOTEvaluator


def independent_figures(set_folder, results, with_video=False):
    code = (
        f"import sys, json, pathlib; sys.path.insert(0, {str(SHARED / 'tools')!r}); import score; "
        f"table = score.score(*map(pathlib.Path, sys.argv[1:]), {with_video}); "
        "print(json.dumps(table['ALL'], default=int))"
    )
    return json.loads(python("-B", "-c", code, set_folder, results).stdout.splitlines()[-1])


# Rounding differs between machines, so the bounds allow for what that does to each set.
@pytest.mark.parametrize(
    ("name", "floor", "switches"),
    [
        ("mot17-val", 69.4, 210),
        ("mot17-val@yolov8n", 49.3, 75),
        ("dance-dev", 63, 400),
        ("cars-dev", 87, 10),
    ],
)
def test_online_scores_hold_and_equal_the_independent_scorer(
    real_data, tmp_path, monkeypatch, name, floor, switches
):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(real_data))
    options = (
        "DATASETS.TEST",
        f"('{name}',)",
        "OUTPUT_DIR",
        str(tmp_path),
        "TRACKER.LOOK_AHEAD",
        "0",
        "TRACKER.PIXELS",
        "False",
    )
    cfg = load_config(None, options)
    figures = Trainer.test(cfg, load_model(options=options))["tracking"]
    folder, _, detections = name.partition("@")
    expected = independent_figures(
        real_data / folder, tmp_path / "inference" / name, bool(detections)
    )
    assert figures == pytest.approx(expected, abs=1e-3)
    assert figures["HOTA"] >= floor
    assert figures["IDSW"] <= switches


def test_the_accuracy_benchmark_s_frames_and_offline_pass_gain(real_data, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    accuracy = importlib.import_module("accuracy")
    records = load_sequences(real_data / "mot17-val", "yolov8n", "*-11")
    records += load_sequences(real_data / "tud-dev")
    online, offline = accuracy.score(SHIPPED_WEIGHTS, records, offline=True)
    (with_frames,) = accuracy.score(SHIPPED_WEIGHTS, records, accuracy.footage)
    assert with_frames["HOTA"] > online["HOTA"] + 1
    assert offline["DetA"] > online["DetA"]


def test_from_video_to_tracks(real_data, yolo_weights, tmp_path):
    videos = [str(path.parent) for path in (real_data / "mot17-val").glob("*/video.mp4")]
    options = (
        "--detector",
        str(yolo_weights),
        "--classes",
        "person",
        "--no-video",
        "--stride",
        "auto",
    )
    assert main(["track", "--input", *videos, *options, "--output", str(tmp_path)]) == 0
    assert independent_figures(real_data / "mot17-val", tmp_path, True)["HOTA"] >= 51


def test_the_evaluator_reproduces_mpntrack_on_the_official_layout(real_data, tmp_path):
    python("-B", SHARED / "tools/official_layout.py", tmp_path, "05", "09", "11", "--no-frames")
    evaluator = MOTEvaluator(tmp_path / "out")
    for record in DATA_SETS["mot17_train"].load(SetRequest("", tmp_path, None)):
        rows = read_boxes(real_data / "mpntrack-results" / f"{record.name}.txt")
        frames = (rows.at(frame) for frame in range(1, record.length + 1))
        evaluator.process(
            [record],
            [[Tracks(f.ids, f.boxes, f.scores, f.classes, f.ids, f.scores) for f in frames]],
        )
    figures = evaluator.evaluate()["tracking"]
    published = {"HOTA": 61.60, "MOTA": 65.83, "IDF1": 71.43, "IDSW": 39}
    assert {name: figures[name] for name in published} == pytest.approx(published, abs=0.005)

    for name, half in (("mot17_train_half", "mot17-train"), ("mot17_val_half", "mot17-val")):
        (record, *_), (expected,) = (
            DATA_SETS[name].load(SetRequest("", tmp_path, "sdp")),
            load_sequences(real_data / half, "sdp", "*05"),
        )
        for read in (SequenceRecord.truth, lambda r: r.detections().rows):
            np.testing.assert_array_equal(read(record).frames, read(expected).frames)
            np.testing.assert_array_equal(read(record).boxes, read(expected).boxes)
