"""The model that a plugin registers is the one that runs, and no tensor is silently dropped."""

import copy
import pickle

import pytest
import torch
from detectron2.modeling import META_ARCH_REGISTRY, build_model
from helpers import SIZE, run, walkers

from gtr_plus import InputError, Tracker
from gtr_plus.checkpoint import SHIPPED_WEIGHTS
from gtr_plus.modeling.model import AssociationModel
from gtr_plus.training import load_config, load_model
from gtr_plus.training.checkpoints import Checkpointer
from gtr_plus.training.meta_arch import GTRPlus


class ZeroAffinityModel(AssociationModel):
    def forward(self, graph):
        prediction = super().forward(graph)
        return prediction._replace(affinities=0 * prediction.affinities)


@META_ARCH_REGISTRY.register()
class ZeroAffinityTracker(GTRPlus):
    @classmethod
    def from_config(cls, cfg):
        parts = super().from_config(cfg)
        return parts | {"association": ZeroAffinityModel(parts["association"].settings)}


def load_plugin_model():
    options = "MODEL.META_ARCHITECTURE", "ZeroAffinityTracker", "MODEL.DEVICE", "cpu"
    return load_model(SHIPPED_WEIGHTS, options=options)


def count_ids(tracker):
    return len({track_id for tracks in run(tracker, walkers(5)) for track_id in tracks.ids})


@pytest.mark.parametrize(
    "transfer", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_the_plugin_module_runs(transfer):
    assert count_ids(Tracker(20, SIZE)) == 4
    assert count_ids(transfer(Tracker(20, SIZE, weights=load_plugin_model().checkpoint))) == 20


def test_a_checkpoint_records_its_architecture(tmp_path):
    Checkpointer(load_plugin_model()).save_model(path := tmp_path / "plugin.pth")
    assert isinstance(load_model(path), ZeroAffinityTracker)
    with pytest.raises(InputError, match=r"ZeroAffinityTracker.*--plugin"):
        Tracker(weights=path)
    with pytest.raises(InputError, match="ZeroAffinityTracker, not GTRPlus"):
        Checkpointer(build_model(load_config(None))).load(str(path))


@pytest.mark.parametrize("name", ["association.extra.weight", "extra.weight"])
@pytest.mark.parametrize("load", [load_model, lambda path: Tracker(weights=path)])
def test_an_unused_tensor_is_an_error(tmp_path, name, load):
    content = torch.load(SHIPPED_WEIGHTS)
    content["model"][name] = torch.ones(3)
    torch.save(content, path := tmp_path / "extra.pth")
    with pytest.raises(InputError, match="tensor"):
        load(path)


def test_an_integer_is_a_valid_float(tmp_path):
    (path := tmp_path / "a.yaml").write_text("TRACKER: {REACH: 3}\nSOLVER: {BASE_LR: 1}")
    cfg = load_config(path, ["TRACKER.MEMORY_SECONDS", "120", "TRACKER.LOYALTY", 2])
    values = cfg.TRACKER.REACH, cfg.SOLVER.BASE_LR, cfg.TRACKER.MEMORY_SECONDS, cfg.TRACKER.LOYALTY
    assert repr(values) == "(3.0, 1.0, 120.0, 2.0)"
    for key, value in (("TRACKER.WINDOW", "2.5"), ("TRACKER.REACH", "True")):
        with pytest.raises(InputError, match="mismatch"):
            load_config(None, [key, value])
