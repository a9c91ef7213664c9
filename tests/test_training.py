import os
from argparse import Namespace
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
import torch
from helpers import ROOT, last_figures, python, run, trainable_checkpoint, walkers, write_sequence
from hypothesis import given
from hypothesis import strategies as st

from gtr_plus import InputError, Tracker
from gtr_plus.checkpoint import load_checkpoint
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.tracking.core import TrackerCore
from gtr_plus.training import Trainer, launch, load_config
from gtr_plus.training.data.augmentation import AugmentationSettings, augment, identify
from gtr_plus.training.data.clips import load_clip, warp_clip
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.training.data.simulation.detector import simulate_detector
from gtr_plus.training.optimizer import SinglePrecisionMuon
from gtr_plus.training.rollouts import Rollout

SMALL = [
    *("DATASETS.TRAIN", "('walks',)", "DATASETS.TRAIN_RATIOS", "()", "DATASETS.TEST", "('walks',)"),
    *("SOLVER.MAX_ITER", "150", "SOLVER.CHECKPOINT_PERIOD", "100", "SOLVER.WARMUP_ITERS", "10"),
    *(
        "SOLVER.IMS_PER_BATCH",
        "8",
        "DATALOADER.ROLLOUT_CLIPS",
        "8",
        "DATALOADER.ROLLOUT_FRAMES",
        "4",
    ),
    *("DATALOADER.REPLAY_FRAMES", "2000", "SOLVER.INITIAL_WEIGHTS", "''"),
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for seed in range(2):
        write_sequence(root / f"walks/{seed}", walkers(60, seed=seed))
    return root


@pytest.fixture(scope="module")
def clip(root):
    return identify(load_clip(load_sequences(root / "walks", "det")[0]))


def train_net(root, output, *flags, options=(), check=True):
    arguments = "--config-file", "configs/gtr_plus.yaml", *flags, *SMALL, "OUTPUT_DIR", output
    environment = {**os.environ, "DETECTRON2_DATASETS": str(root)}
    return python("train_net.py", *arguments, *options, env=environment, check=check)


def hota(done):
    return last_figures(done)[0]


def test_training_learns_resumes_and_gives_checkpoints_that_track(root, tmp_path):
    score = hota(train_net(root, tmp_path))
    assert score > 85
    for name in ("gtr_plus.pth", "model_final.pth"):
        assert run(Tracker(20, weights=tmp_path / name), walkers(seed=9))[-1].ids.tolist() == [
            1,
            2,
            3,
            4,
        ]
    options = "MODEL.WEIGHTS", tmp_path / "gtr_plus.pth"
    assert hota(train_net(root, tmp_path, "--eval-only", options=options)) == score

    (tmp_path / "last_checkpoint").write_text("model_0000099.pth")
    resumed = train_net(root, tmp_path, "--resume")
    assert "Starting training from iteration 100" in resumed.stdout
    assert hota(resumed) > 85
    state = torch.load(tmp_path / "model_final.pth")["trainer"]["loop"]["optimizer"]
    assert state["parts"][1]["state"][0]["step"] == 150


@pytest.mark.parametrize("key", ["MODEL.WEIGHTS", "SOLVER.INITIAL_WEIGHTS"])
def test_training_can_start_from_the_open_model(root, tmp_path, monkeypatch, key):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(root))
    options = *SMALL, "OUTPUT_DIR", str(tmp_path), key, "open"
    trainer = Trainer(load_config(None, options))
    trainer.resume_or_load(resume=False)
    first = trainer.meta_arch.association.evidence.pair.weight
    assert first.equal(load_checkpoint("open").model.network.evidence.pair.weight)


def test_the_open_recipe_trains_with_no_data(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path / "nothing"))
    options = *SMALL[6:], "SOLVER.MAX_ITER", "20", "DATALOADER.REPLAY_FRAMES", "200"
    trainer = Trainer(
        load_config(ROOT / "configs/open.yaml", [*options, "OUTPUT_DIR", str(tmp_path)])
    )
    trainer.resume_or_load(resume=False)
    trainer.train()
    assert load_checkpoint(tmp_path / "gtr_plus.pth").header() == load_checkpoint("open").header()


WORKER_PROGRAM = """
import sys, torch
from itertools import islice
from gtr_plus.training import Trainer, load_config
from gtr_plus.training.rollout_loader import WEIGHT_SYNC_PERIOD
trainer = Trainer(load_config(None, sys.argv[1:]))
batches = trainer.build_train_loader(trainer.cfg)
assert (next(batches)[0].graph.query_tokens.abs() < 100).all()
with torch.no_grad():
    trainer.meta_arch.association.encoder.layer.output_norm.bias += 1e4
tokens = [batch[0].graph.query_tokens for batch in islice(batches, 3 * WEIGHT_SYNC_PERIOD)]
batches.close()
print(int(torch.cat(tokens).abs().max()))
"""


def test_workers_run_the_rollouts_with_the_trained_weights(root, tmp_path):
    """In a new process, since forking one with other tests' threads is unsafe."""
    options = "DATALOADER.NUM_WORKERS", "2", "DATALOADER.REPLAY_FRAMES", "16", "MODEL.DEVICE", "cpu"
    environment = {**os.environ, "DETECTRON2_DATASETS": str(root)}
    done = python("-c", WORKER_PROGRAM, *SMALL, *options, "OUTPUT_DIR", tmp_path, env=environment)
    assert int(done.stdout.split()[-1]) > 1000


def test_muon_in_single_precision_steps_as_pytorch_s_does():
    torch.manual_seed(0)
    gradients = [torch.randn(3, *shape) for shape in ((20, 50), (50, 20), (20, 50))]
    results = []
    for kind in (SinglePrecisionMuon, torch.optim.Muon):
        weights = [torch.nn.Parameter(torch.ones(g.shape[1:])) for g in gradients]
        optimizer = kind(weights, lr=0.1, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
        for step in range(3):
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient[step].clone()
            optimizer.step()
        results.append(weights)
    torch.testing.assert_close(*results, atol=0.003, rtol=0)


def test_a_missing_set_is_named_before_training(root, tmp_path):
    done = train_net(root, tmp_path, options=("DATASETS.TEST", "('absent',)"), check=False)
    assert done.returncode == 1
    assert str(root / "absent") in done.stderr.splitlines()[-1]
    assert not list(tmp_path.glob("*.pth"))


def test_a_foreign_checkpoint_never_leaves_random_weights(root, tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(root))
    torch.save({"model": {"backbone.weight": torch.zeros(1)}}, weights := tmp_path / "detector.pth")
    trainer = Trainer(
        load_config(None, [*SMALL, "OUTPUT_DIR", str(tmp_path), "MODEL.WEIGHTS", str(weights)])
    )
    with pytest.raises(InputError, match="not a GTR"):
        trainer.resume_or_load(resume=False)


def test_a_config_cannot_run_code(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a.yaml").write_text(f"SEED: !!python/object/apply:os.rmdir ['{tmp_path / 'a'}']")
    with pytest.raises(InputError, match="bad config"):
        load_config(tmp_path / "a.yaml")
    assert (tmp_path / "a").exists()


@given(seed=st.integers(0, 10**6))
def test_augmented_detections_stay_on_their_objects(clip, seed):
    changed = augment(
        clip,
        AugmentationSettings(shake=0.5, transpose=0.5, simulate=0, clutter=0, decoys=0, shadows=0),
        np.random.default_rng(seed),
    )
    assert (np.diff(changed.times) > 0).all()
    assert ((changed.detections.scores >= 0) & (changed.detections.scores <= 1)).all()
    overlaps = []
    for frame in range(len(changed)):
        rows, truth = changed.detections.at(frame), changed.truth.at(frame)
        overlaps += pairwise_iou(rows.boxes, truth.boxes)[rows.ids[:, None] == truth.ids].tolist()
    assert len(overlaps) == len(changed.detections)
    assert not overlaps or np.mean(overlaps) > 0.7


@given(seed=st.integers(0, 10**6))
def test_a_simulated_detector_finds_a_composed_crowd_and_every_frame_can_be_drawn(clip, seed):
    settings = AugmentationSettings(
        simulate=1, crowd=1, figures=1, hide=0, rescore=0, decoys=0, exchange=0
    )
    changed = augment(clip, settings, np.random.default_rng(seed))
    rows, truth = changed.detections, changed.truth
    assert len(truth) > 5 * len(changed)
    assert len(set(zip(truth.frames, truth.ids, strict=True))) == len(truth)
    assert (rows.boxes[:, 2:] > rows.boxes[:, :2]).all()
    assert ((rows.scores > 0) & (rows.scores <= 1)).all()
    own = pairwise_iou(rows.at(0).boxes, truth.at(0).boxes)[
        rows.at(0).ids[:, None] == truth.at(0).ids
    ]
    assert own.mean() > 0.5
    assert changed.picture(len(changed) - 1).dtype == np.uint8


def test_a_simulated_detector_misses_what_is_hidden(clip):
    front = replace(
        clip.truth, ids=clip.truth.ids + 10, boxes=clip.truth.boxes + np.array([-20, -5, 20, 30])
    )
    scene = replace(clip, truth=clip.truth.merge(front))
    ids = np.concatenate([simulate_detector(scene, np.random.default_rng(s)).ids for s in range(5)])
    assert (ids > 10).sum() > 0.95 * 5 * len(front)
    assert ((ids >= 0) & (ids < 10)).sum() < 0.8 * 5 * len(front)


def test_a_clip_s_pictures_follow_its_frames(clip):
    numbered = replace(clip, picture=lambda frame: frame)
    assert numbered.take(np.arange(50, 10, -4)).take(np.array([3, 2])).picture(1) == 42
    assert warp_clip(numbered, np.diag([-1, 1, 1])).picture is None


def test_the_target_assigner_asks_for_a_swap_to_be_undone(clip):
    checkpoint = trainable_checkpoint()
    rollout = Rollout(clip, TrackerCore(checkpoint.model.settings, checkpoint.settings))
    for _ in range(22):
        step = rollout.prepare()
        example = rollout.commit(step, checkpoint.model.predict(step.graph))
        graph = example.graph
        if rollout.core.frame == 20:  # pretend that two tracks had each followed the other's object
            table = rollout.core.table
            table.stats["key"][:2] = table.stats["key"][1::-1].copy()
    # Their last two boxes say otherwise, but the twenty before decide.
    tracks = graph.pair_track[example.targets.matches]
    assert sorted(tracks) == [2, 3]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_processes_wait_for_days_for_each_other_s_share(monkeypatch, device):
    def note(*arguments):
        limits.extend(value for value in arguments if isinstance(value, timedelta))
        raise StopIteration

    limits = []
    args = Namespace(num_gpus=2, num_machines=1, machine_rank=0, dist_url="auto")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(launch, "launch_on_gpus", note)
    monkeypatch.setattr(launch.distributed, "init_process_group", note)
    monkeypatch.setattr(launch.multiprocessing, "spawn", lambda work, given, _: work(0, *given))
    with pytest.raises(StopIteration):
        launch.launch(print, args, device)
    assert limits[0] > timedelta(days=7)
