"""Every config builds, and the quick ones train, evaluate and track from end to end."""

import os
import pickle

import numpy as np
import pytest
import torch
from detectron2.modeling import build_model
from helpers import ROOT, last_figures, python

from gtr_plus import InputError, track
from gtr_plus.cli import main
from gtr_plus.io.formats.mot import read_boxes
from gtr_plus.training import Trainer, load_config, load_model
from gtr_plus.training.perception.weights import load_part

CONFIGS = sorted(
    path.relative_to(ROOT / "configs").as_posix()
    for path in (ROOT / "configs").rglob("*.yaml")
    if path.parent.name != "systems" and not path.name.startswith("base")
)
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
SEQUENCE = "generated/MOT17/train/MOT17-01-FRCNN"

# Imported by each process of a run: it records that process's last weights.
SPY = """
import torch
from detectron2.utils import comm
from gtr_plus.training import Trainer

def after_step(self, original=Trainer.after_step):
    if self.iter == self.max_iter - 1:
        weights = {name: value.detach() for name, value in self.meta_arch.named_parameters()}
        torch.save(weights, f"{self.cfg.OUTPUT_DIR}/rank{comm.get_rank()}.pth")
    original(self)

Trainer.after_step = after_step
"""
THIRD_PARTY = """
import torch
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import Boxes, Instances

def add_config(cfg):
    cfg.MODEL.FIXED_BOX = [0.0, 0.0, 1.0, 1.0]

@META_ARCH_REGISTRY.register()
class FixedDetector(torch.nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.box, self.score = cfg.MODEL.FIXED_BOX, torch.nn.Parameter(torch.zeros(1))

    def forward(self, inputs):
        boxes, classes = Boxes(torch.tensor([self.box])), torch.zeros(1, dtype=int)
        found = Instances((1, 1), pred_boxes=boxes, scores=self.score, pred_classes=classes)
        return [{"instances": found} for _ in inputs]
"""


def quick(name, output, *flags, options=(), **environment):
    arguments = (
        "--config-file",
        f"configs/quick/{name}.yaml",
        *flags,
        "OUTPUT_DIR",
        output,
        *options,
    )
    return python("train_net.py", *arguments, env=os.environ | ONE_THREAD | environment)


def tracked_rows(output, *arguments):
    assert main(["track", *map(str, arguments), "--output", str(output), "--no-video"]) == 0
    return read_boxes(next(output.glob("*.txt")))


STUDIES = {f"ablations/{name}.yaml" for name in ("appearance", "rematch", "study")}


@pytest.mark.parametrize("name", [name for name in CONFIGS if name not in STUDIES])
def test_every_config_builds(name):
    cfg = load_config(ROOT / "configs" / name, ["MODEL.DEVICE", "cpu"])
    optimizer = Trainer.build_optimizer(cfg, model := build_model(cfg))
    rates = {group["lr"] for group in optimizer.param_groups}
    assert rates == {cfg.SOLVER.BASE_LR, cfg.SOLVER.BASE_LR * cfg.SOLVER.BACKBONE_MULTIPLIER}
    optimised = sum(len(group["params"]) for group in optimizer.param_groups)
    assert optimised == sum(parameter.requires_grad for parameter in model.parameters())


def test_gtr_trains_its_detector_which_then_tracks_from_the_checkpoint_alone(tmp_path):
    assert last_figures(quick("gtr", tmp_path))[0] > 40
    assert list(tmp_path.glob("events.out.tfevents*"))
    weights, source = tmp_path / "gtr_plus.pth", ("--input", tmp_path / SEQUENCE)
    plain = tracked_rows(tmp_path / "a", *source, "--weights", weights)
    configured = tracked_rows(
        tmp_path / "b",
        *source,
        "--weights",
        weights,
        "--config-file",
        ROOT / "configs/quick/gtr.yaml",
    )
    assert len(plain) > 60
    np.testing.assert_array_equal(plain.boxes, configured.boxes)
    detector = load_model(weights).perception.open()
    assert detector.names == {0: "ball", 1: "box"}
    assert sum(map(len, track(source[1], detector, weights=weights))) == len(plain)

    # The same detector, frozen: it needs weights, and training leaves them alone.
    frozen = "MODEL.DETECTOR.FROZEN", "True", "MODEL.DETECTOR.CLASS_NAMES", "['ball', 'box']"
    with pytest.raises(AssertionError, match="the detector has no weights"):
        quick("gtr", tmp_path / "c", options=frozen)
    quick(
        "gtr",
        tmp_path / "c",
        options=(*frozen, "MODEL.DETECTOR.WEIGHTS", weights, "SOLVER.MAX_ITER", 11),
    )
    before, after = (torch.load(path)["model"] for path in (weights, tmp_path / "c/gtr_plus.pth"))
    assert all(torch.equal(before[name], after[name]) for name in before if "detector" in name)


def test_tao_trains_on_stills_and_reports_track_map_and_box_ap(tmp_path):
    done = quick("tao", tmp_path)
    assert last_figures(done)[0] > 10
    assert "copypaste: AP,AP50" in done.stdout
    assert (tmp_path / "inference/generated_tao_val/submission.json").stat().st_size > 1000


def test_gpat_evaluates_periodically_and_resumes_to_the_same_weights(tmp_path):
    done = quick("gpat", tmp_path, options=("TEST.EVAL_PERIOD", 100))
    assert done.stdout.count("copypaste: HOTA") == 2
    assert last_figures(done)[0] > 75
    unbroken = torch.load(tmp_path / "gtr_plus.pth")["model"]
    (tmp_path / "last_checkpoint").write_text("model_0000099.pth")
    assert "Starting training from iteration 100" in quick("gpat", tmp_path, "--resume").stdout
    if not torch.cuda.is_available():  # whose sums are not repeatable
        torch.testing.assert_close(torch.load(tmp_path / "gtr_plus.pth")["model"], unbroken)
    files = "--input", tmp_path / SEQUENCE, "--detections", "det"
    assert (
        len(tracked_rows(tmp_path / "a", *files, "--weights", tmp_path / "model_final.pth")) > 100
    )


def test_two_cpu_processes_end_with_equal_weights_and_score_as_one(tmp_path):
    (tmp_path / "spy.py").write_text(SPY)
    flags, cpu = ("--num-gpus", 2, "--plugin", "spy"), ("MODEL.DEVICE", "cpu")
    two = quick("mqtformer", tmp_path, *flags, options=cpu, PYTHONPATH=str(tmp_path))
    torch.testing.assert_close(
        *(torch.load(tmp_path / f"rank{r}.pth") for r in (0, 1)), atol=0, rtol=0
    )
    one = quick(
        "mqtformer",
        tmp_path,
        "--eval-only",
        options=(*cpu, "MODEL.WEIGHTS", tmp_path / "gtr_plus.pth"),
    )
    assert last_figures(one) == last_figures(two)
    assert last_figures(one)[0] > 75


def test_retinanet_trains_jointly(tmp_path):
    small = [
        "MODEL.RETINANET.NUM_CLASSES",
        2,
        "MODEL.FPN.OUT_CHANNELS",
        32,
        "MODEL.RESNETS.NORM",
        "BN",
    ]
    small += ["MODEL.RESNETS.RES2_OUT_CHANNELS", 32, "MODEL.RESNETS.WIDTH_PER_GROUP", 8]
    detector = (
        "MODEL.DETECTOR.NAME",
        "COCO-Detection/retinanet_R_50_FPN_1x.yaml",
        "MODEL.DETECTOR.OPTS",
        small,
    )
    short = "MODEL.APPEARANCE.LAYERS", ["p3", "p4"], "SOLVER.MAX_ITER", 11
    assert "loss_box_reg" in quick("gtr", tmp_path, options=(*detector, *short)).stdout
    assert load_model(tmp_path / "gtr_plus.pth").perception.detector.model.num_classes == 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_mixed_precision_trains(tmp_path):
    assert last_figures(quick("gtr", tmp_path, options=("SOLVER.AMP.ENABLED", True)))[0] > 40


def test_a_third_partys_detector_tracks_with_the_shipped_model(tmp_path):
    (tmp_path / "third.py").write_text(THIRD_PARTY)
    (tmp_path / "fixed.yaml").write_text(
        "MODEL: {META_ARCHITECTURE: FixedDetector, FIXED_BOX: [8., 8., 40., 90.]}\nVERSION: 2"
    )
    torch.save({"model": {"score": torch.tensor([0.9])}}, tmp_path / "fixed.pth")
    python("tools/make_sample_clip.py", tmp_path / "clip.mp4")
    options = (
        "MODEL.DETECTOR.WEIGHTS",
        tmp_path / "fixed.pth",
        "MODEL.DETECTOR.CLASS_NAMES",
        ["thing"],
    )
    arguments = (
        "--input",
        tmp_path / "clip.mp4",
        "--output",
        tmp_path / "out",
        "--detector",
        tmp_path / "fixed.yaml",
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    python(
        "demo.py", *arguments, "--plugin", "third:add_config", "--opts", *options, env=environment
    )
    np.testing.assert_allclose(read_boxes(tmp_path / "out/clip.txt").boxes[0], [8, 8, 40, 90])


def test_yolo_features_train_a_scaled_down_config(real_data, yolo_weights, tmp_path):
    sets = "DATASETS.TRAIN", ["tud-dev"], "DATASETS.TEST", ["tud-dev"], "SOLVER.MAX_ITER", 40
    config, environment = (
        "configs/small/mqtformer.yaml",
        os.environ | {"DETECTRON2_DATASETS": str(real_data)},
    )
    options = *sets, "MODEL.DETECTOR.NAME", yolo_weights, "OUTPUT_DIR", tmp_path
    assert (
        last_figures(python("train_net.py", "--config-file", config, *options, env=environment))[0]
        > 40
    )
    model = (
        "--config-file",
        ROOT / config,
        "--weights",
        tmp_path / "gtr_plus.pth",
        "--detector",
        yolo_weights,
    )
    demo = tracked_rows(tmp_path / "a", "--input", real_data / "tud-dev/TUD-Campus", *model)
    assert len(demo) == pytest.approx(
        len(read_boxes(tmp_path / "inference/tud-dev/TUD-Campus.txt")), rel=0.02
    )


class Trap:
    def __reduce__(self):
        return print, ("ran",)


@pytest.mark.parametrize("protocol", [2, 5])
def test_pickled_weights_may_hold_arrays_and_nothing_else(tmp_path, capsys, protocol):
    layer, path = torch.nn.Linear(1, 1), tmp_path / "weights.pkl"
    arrays = {"weight": np.full((1, 1), 3, np.float32), "bias": np.zeros(1, np.float32)}
    path.write_bytes(pickle.dumps({"model": arrays, "__author__": "test"}, protocol))
    load_part(layer, str(path), "", whole=True)
    assert layer.weight.item() == 3
    for content, cause in ((Trap(), "not an array"), ({"weight": arrays["weight"]}, "lacks 1")):
        path.write_bytes(pickle.dumps({"model": content, "__author__": "test"}, protocol))
        with pytest.raises(InputError, match=cause):
            load_part(layer, str(path), "", whole=True)
    assert "ran" not in capsys.readouterr().out
