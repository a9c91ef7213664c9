"""What earlier releases wrote still opens. The files in stored/ must never be written again."""

import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT, SIZE, render, walkers, write_sequence

from gtr_plus import Tracker, result_files
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.training import Trainer, load_config, load_model

STORED = ROOT / "tests" / "stored"


def assert_as_it_was(tracks, rows):
    """Whatever is reported is as it was. Boxes of lost objects may now end sooner."""
    assert (tracks.detection_index >= 0).sum() >= 2
    kept = np.isin(rows.ids, tracks.ids)
    assert tracks.ids.tolist() == rows.ids[kept].tolist()
    np.testing.assert_allclose(tracks.boxes, rows.boxes[kept], atol=0.02)
    np.testing.assert_allclose(tracks.scores, rows.scores[kept], atol=0.001)


@pytest.mark.parametrize(
    ("release", "frames"), [("0.1.0", False), ("0.1.0", True), ("0.3.0", True)]
)
def test_a_checkpoint_tracks_as_it_did(release, frames):
    scene = [b[1:] if 8 < f < 12 else b for f, b in enumerate(walkers(16, 3, noise=2))]
    tracker = Tracker(20, SIZE, weights=STORED / release / "model.pth", camera_compensation=False)
    expected = read_boxes(STORED / release / "tracks.txt")
    for number, (boxes, image) in enumerate(zip(scene, render(scene), strict=True), 1):
        tracks = tracker.update(boxes, [0.9] * len(boxes), frame=image if frames else None)
        assert len(tracks) == len(expected.at(number))
        assert_as_it_was(tracks, expected.at(number))


@pytest.mark.parametrize("config", ["0.1.0/config.yaml", "0.3.0/config.yaml", "0.3.0/dumped.yaml"])
def test_a_config_loads_its_checkpoint_and_resumes_its_training(tmp_path, monkeypatch, config):
    config, weights = STORED / config, (STORED / config).with_name("model.pth")
    assert load_model(weights, str(config)).association.settings.channels == 4
    write_sequence(tmp_path / "walks/0", walkers(60))
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    shutil.copy(weights, tmp_path)
    (tmp_path / "last_checkpoint").write_text("model.pth")
    trainer = Trainer(load_config(config, ["OUTPUT_DIR", str(tmp_path)]))
    trainer.resume_or_load(resume=True)
    assert trainer.start_iter == 100
    trainer.train()
    assert len(Tracker(weights=tmp_path / "gtr_plus.pth").update(walkers()[0], [0.9] * 4)) == 4


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_saved_tracker_goes_on(tmp_path, saved_again):
    tracker = Tracker.load(STORED / "0.3.0/tracker.pth")
    if saved_again:
        tracker.save(tmp_path / "a.pth")
        tracker = Tracker.load(tmp_path / "a.pth")
    scene = [b[1:] if 9 < f < 14 else b for f, b in enumerate(walkers(20, 3, noise=2))][12:]
    expected = read_boxes(STORED / "0.3.0/continued.txt")
    for number, (boxes, image) in enumerate(zip(scene, render(scene), strict=True), 13):
        tracks = tracker.update(boxes, [0.9] * len(boxes), [3, 0, 3][-len(boxes) :], image)
        assert_as_it_was(tracks, expected.at(number))
    assert sorted(tracks.classes) == [0, 3, 3]


@pytest.mark.parametrize(("name", "rows"), [("tracks.csv", 8), ("continued.txt", 22)])
def test_results_are_read_and_known_as_ours(tmp_path, name, rows):
    path = shutil.copy(STORED / "0.3.0" / name, tmp_path / name)
    assert len(read_boxes(path)) == rows
    with result_files(path):
        pass
    assert not len(read_boxes(path))


def test_settings_that_went_unchecked_still_open(tmp_path):
    content = torch.load(STORED / "0.3.0/model.pth")
    content["gtr_plus"]["tracker"] |= {"pixels": "false", "report_threshold": 7}
    torch.save(content, tmp_path / "a.pth")
    settings = Tracker(weights=tmp_path / "a.pth").settings
    assert (settings.pixels, settings.report_threshold) == (True, 1)


def test_a_saved_tracker_with_embeddings_continues():
    tracker = Tracker.load(STORED / "0.4.0/tracker.npz")
    vectors = np.eye(3, 16) + np.random.default_rng(0).normal(0, 0.05, (30, 3, 16))
    expected = read_boxes(STORED / "0.4.0/continued.txt")
    for number, boxes in enumerate(walkers(30, 3, noise=2)[20:], 21):
        tracks = tracker.update(boxes, [0.9] * 3, embeddings=vectors[number - 1])
        assert tracks.ids.tolist() == expected.at(number).ids.tolist()
        # The scene's cosine statistics are sampled differently now; the boxes' noise is 2 pixels.
        np.testing.assert_allclose(tracks.boxes, expected.at(number).boxes, atol=1)
