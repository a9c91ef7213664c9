import re
import shlex
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import WhiteBoxDetector, render, walkers, write_sequence, write_video

from gtr_plus import InputError, Tracks
from gtr_plus.checkpoint import SHIPPED_WEIGHTS
from gtr_plus.cli import build_parser, main
from gtr_plus.detectors import DetectorOutput
from gtr_plus.inference.loading import ModelOptions
from gtr_plus.io.sequences import find_labelled
from gtr_plus.io.video import VideoWriter
from gtr_plus.training import Trainer
from gtr_plus.training.data.clips import load_clip
from gtr_plus.training.data.records import SequenceRecord
from gtr_plus.training.evaluators.mot import MOTEvaluator
from gtr_plus.training.finetune import sets
from gtr_plus.training.finetune.footage import open_footage
from gtr_plus.training.finetune.recipe import Recipe

QUICK = "DATALOADER.ROLLOUT_CLIPS 8 DATALOADER.REPLAY_FRAMES 400 SOLVER.IMS_PER_BATCH 8"


class ZooDetector(WhiteBoxDetector):
    """Calls the white boxes geese, and also sees a bench that nobody labelled."""

    names = {3: "bench", 7: "wild goose"}  # noqa: RUF012
    calls = 0

    def __call__(self, frame):
        ZooDetector.calls += 1
        boxes, scores, classes = super().__call__(frame)[:3]
        boxes = np.vstack([boxes, [5, 300, 90, 350]])
        return DetectorOutput(boxes, np.append(scores, 0.9), np.append(classes + 7, 3))


@pytest.fixture
def zoo(monkeypatch):
    monkeypatch.setattr(sets, "load_detector", lambda *_: ZooDetector())
    ZooDetector.calls = 0


def cvat_export(folder, scene, size=(640, 360), first=1):
    """Ground truth with labels.txt and the video, and no seqinfo.ini or detections."""
    write_sequence(folder, scene)
    shutil.rmtree(folder / "det")
    (folder / "seqinfo.ini").unlink()
    rows = (folder / "gt/gt.txt").read_text().replace(",1,1,1\n", ",1,2,1.0\n").splitlines(True)
    (folder / "gt/gt.txt").write_text("".join(r for r in rows if int(r.split(",")[0]) >= first))
    (folder / "gt/labels.txt").write_text("duck\nGans\n")
    write_video(folder / "my pond.mov", render([*scene, *scene[:5]], size))
    return folder


def train(data, output, *flags, options=""):
    arguments = "--data", data, "--output", output, *flags, "--opts", *f"{QUICK} {options}".split()
    return main(["train", *map(str, arguments)])


def prepare(data, *flags):
    args = build_parser().parse_args(["train", "--data", str(data), *flags])
    names = "detector", "detections", "classes", "image_size", "device"
    return sets.prepare_own_sets(data, ModelOptions(*(getattr(args, name) for name in names)))


def test_it_learns_what_the_shipped_model_gets_wrong(tmp_path, capsys):
    """Here a lasting box with a high score is never an object, and one with a lower score is."""
    for seed in range(2):
        folder = write_sequence(tmp_path / f"data/{seed}", walkers(60, count=3, seed=seed))
        rows = (folder / "det/det.txt").read_text().replace(",0.9,", ",0.7,")
        rows += "".join(f"{frame},-1,500,280,90,50,0.95,-1,-1,-1\n" for frame in range(1, 61))
        (folder / "det/det.txt").write_text(rows)
    output = tmp_path / "out"
    assert train(tmp_path / "data", output) == 0
    assert "total_loss" in (log := next(output.glob("training-*/log.txt")).read_text())
    assert "iter: 89 " in log and "iter: 99 " not in log  # one for each training frame
    printed = capsys.readouterr().out
    before, after = map(float, re.findall(r"(?m)^(?:Before|After) +(\S+)", printed))
    assert after > before + 3

    words = shlex.split(printed.splitlines()[-1])[1:]
    words = [{"SOURCE": str(tmp_path / "data/0"), "DIR": str(tmp_path)}.get(w, w) for w in words]
    assert main(words) == 0
    assert (
        np.median(np.bincount(np.loadtxt(tmp_path / "0.txt", delimiter=",")[:, 0].astype(int))) == 3
    )

    kept = (output / "gtr_plus.pth").read_bytes()
    assert train(tmp_path / "data", output) == 1
    assert "there already" in capsys.readouterr().err
    assert (output / "gtr_plus.pth").read_bytes() == kept


@pytest.mark.parametrize("rate", [1.0, 1e30])
def test_a_ruined_model_is_not_handed_back(rate, tmp_path, capsys):
    write_sequence(tmp_path / "data", walkers(40))
    assert (
        train(tmp_path / "data", tmp_path, "--iterations", 6, options=f"SOLVER.BASE_LR {rate}") == 0
    )
    assert "did not help" in capsys.readouterr().out
    assert (tmp_path / "gtr_plus.pth").read_bytes() == SHIPPED_WEIGHTS.read_bytes()


def test_an_interrupted_run_goes_on(zoo, tmp_path, monkeypatch):
    steps, run_step = [], Trainer.run_step

    def counted(trainer):
        steps.append(trainer.iter)
        if len(steps) == 6:
            raise KeyboardInterrupt
        run_step(trainer)

    monkeypatch.setattr(Trainer, "run_step", counted)
    arguments = cvat_export(tmp_path / "pond", walkers(30)), tmp_path / "out", "--iterations", 8
    assert train(*arguments, options="SOLVER.CHECKPOINT_PERIOD 4") == 130
    assert not (tmp_path / "out/gtr_plus.pth").exists()
    assert train(*arguments, options="SOLVER.CHECKPOINT_PERIOD 4") == 0
    assert steps == [0, 1, 2, 3, 4, 5, 4, 5, 6, 7]
    assert ZooDetector.calls == 35  # each frame of the video, once


def test_cvat_export_gives_disjoint_labelled_frames_and_the_matching_classes(zoo, tmp_path):
    scene = 2 * walkers(50, count=3)
    made = prepare(cvat_export(tmp_path / "pond", scene, (1280, 720), first=11))
    assert made.classes == ["wild goose"] and made.recall == 1
    for (record,), frames in ((made.training, scene[10:40]), (made.held_out, scene[10:])):
        clip = load_clip(record)
        np.testing.assert_allclose(clip.truth.boxes, frames.reshape(-1, 4), atol=0.02)
        np.testing.assert_allclose(
            np.sort(clip.detections.boxes[:3], 0), np.sort(frames[0], 0), atol=3
        )
        assert len(clip.detections) == len(clip.truth)
        assert clip.size == record.source().size == (1280, 720)


def test_the_cache_follows_the_video_and_the_detector_but_not_the_labels(zoo, tmp_path):
    folder = cvat_export(tmp_path / "pond", walkers(30))

    def detects(*flags):
        ZooDetector.calls = 0
        prepare(folder, *flags)
        return ZooDetector.calls > 0

    assert detects() and not detects()
    (folder / "gt/labels.txt").write_text("swan\ngoose\n")
    assert not detects()
    assert detects("--image-size", "320")
    write_video(folder / "my pond.mov", render(walkers(31)))
    assert detects()


def test_the_sample_clip_counts_as_footage_and_an_annotated_video_does_not(sample_clip, tmp_path):
    (folder := cvat_export(tmp_path / "pond", walkers(30))).joinpath("my pond.mov").unlink()
    with closing(VideoWriter(folder / "out.mp4", (640, 360), 20)) as writer:
        writer.write(next(render(walkers(1))), 0)
    with pytest.raises(InputError, match="has drawn on"):
        open_footage(*find_labelled(folder))
    shutil.copy(sample_clip, folder)
    assert open_footage(*find_labelled(folder)).length == 30


def test_a_crowd_gets_as_many_boxes_in_fewer_frames():
    def sizes(objects, *opts):
        record = SequenceRecord(name="a", length=9000, folder=Path())
        cfg = Recipe(SHIPPED_WEIGHTS, None, None, opts).fitted_to(
            sets.Sets([record], [], [], 1.0, objects)
        )
        return cfg.SOLVER.IMS_PER_BATCH, cfg.DATALOADER.REPLAY_FRAMES, cfg.SOLVER.MAX_ITER

    batch, replay, iterations = sizes(20)
    assert sizes(2) == (batch, replay, iterations) and iterations < 9000
    assert sizes(80) == (batch // 4, replay // 4, iterations)
    assert sizes(80, "SOLVER.IMS_PER_BATCH", "40")[:2] == (40, replay // 4)


def keep_rows(path, keep):
    rows = path.read_text().splitlines(True)
    path.write_text("".join(row for row in rows if keep(int(row.split(",")[0]))))


@pytest.mark.parametrize(
    ("spoil", "flags", "message"),
    [
        (lambda d: keep_rows(d / "gt/gt.txt", lambda n: n < 9), [], "has 8 labelled frames"),
        (lambda d: keep_rows(d / "gt/gt.txt", lambda n: n % 2), [], "labelled every 2 frames"),
        (lambda d: keep_rows(d / "det/det.txt", lambda n: n < 4), [], "cover 5% of the labelled"),
        (lambda d: shutil.rmtree(d / "det"), [], "no frames to run a detector on"),
        (lambda d: shutil.rmtree(d / "gt"), [], "no ground truth"),
        (lambda d: (d / "seqinfo.ini").unlink(), [], "no frames and no seqinfo.ini"),
        (None, ["--detections", "other"], "other.txt"),
        (None, ["--detections", "det", "--classes", "car"], "give no detector"),
        (None, ["--iterations", "0"], "iterations must be"),
        (None, ["--weights", "none.pth"], "no such weights file"),
    ],
)
def test_bad_input_is_one_line_and_no_model(spoil, flags, message, tmp_path, capsys):
    folder = write_sequence(tmp_path / "data", walkers(60))
    if spoil:
        spoil(folder)
    assert train(folder, tmp_path / "out", *flags) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "out/gtr_plus.pth").exists()


def test_the_held_out_frames_are_tracked_from_the_start_and_scored_alone(tmp_path):
    """Here the tracks are wrong before the last quarter, and right in it."""
    folder = write_sequence(tmp_path / "data/a", scene := walkers(40))
    (record,) = prepare(tmp_path / "data").held_out
    assert (record.first_frame, record.length, record.warm_up) == (1, 40, 30)
    ids, evaluator = np.arange(4) + 1, MOTEvaluator(folder / "out")
    frames = [Tracks(ids, b + 200 * (n < 30), ids / 4, ids, ids, ids) for n, b in enumerate(scene)]
    evaluator.process([record], [frames])
    assert evaluator.evaluate()["tracking"]["HOTA"] == pytest.approx(100)


@pytest.mark.parametrize(("first", "step"), [(1, 1), (1, 2), (31, 1), (11, 3)])
def test_labels_of_a_cvat_task_with_a_step_or_a_later_start(tmp_path, zoo, capsys, first, step):
    whole = walkers(80, 3, noise=0) + np.arange(80)[:, None, None] * (2, 0, 2, 0)
    folder = cvat_export(tmp_path / "pond", whole[first - 1 :: step][:22])
    write_video(folder / "my pond.mov", render(whole))
    results = write_sequence(tmp_path / "whole", whole) / "gt/gt.txt"
    status = main(["eval", *map(str, ("--gt", folder, "--results", results, "--output", tmp_path))])
    if (first, step) == (1, 1):
        assert (status, len(prepare(folder).training)) == (0, 1)
    else:
        assert status == 1 and f"from frame {first} in steps of {step}" in capsys.readouterr().err
        with pytest.raises(InputError, match=f"in steps of {step}"):
            prepare(folder)
