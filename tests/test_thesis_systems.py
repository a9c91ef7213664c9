"""GTR, GPAT and MQTFormer, on made-up appearance features."""

import dataclasses
import math

import numpy as np
import pytest
import torch
from helpers import ROOT, assert_same_tracks, walkers

from gtr_plus import InputError, Tracker
from gtr_plus.checkpoint import Checkpoint
from gtr_plus.detectors import DetectorOutput
from gtr_plus.io.formats.mot import BoxRows
from gtr_plus.modeling.graph import Prediction
from gtr_plus.modeling.model import AssociationModel, to_tensors
from gtr_plus.modeling.schema import CUE_INJECTED
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.tracking.association.rules import adjust_affinities
from gtr_plus.tracking.core import FrameInput, TrackerCore
from gtr_plus.tracking.inputs import read_detections
from gtr_plus.tracking.motion import kalman
from gtr_plus.training import load_config
from gtr_plus.training.config import node_fields
from gtr_plus.training.data.clips import Clip
from gtr_plus.training.losses import association_losses, head_losses
from gtr_plus.training.targets import Targets
from gtr_plus.training.teacher_forcing import teacher_forced_steps

SHAPE = (6, 3, 3)
BOX = np.array([100.0, 100, 130, 140])


def system(name, tracker=None, **model):
    cfg = load_config(ROOT / f"configs/systems/{name}.yaml" if name != "gtr_plus" else None)
    small = {"channels": 32, "heads": 2, "appearance_channels": SHAPE[0], "roi_size": SHAPE[1]}
    torch.manual_seed(0)
    network = AssociationModel(ModelSettings(**node_fields(cfg.MODEL.ASSOCIATION) | small | model))
    return Checkpoint(network, TrackerSettings(**node_fields(cfg.TRACKER) | (tracker or {})))


def footage(seed, frames=6, count=4):
    """Boxes, and features that keep to their object. The first object is missed once."""
    random = np.random.default_rng(seed)
    looks = random.normal(size=(count, 6, 1, 1)) + 0.1 * random.normal(size=(frames, count, *SHAPE))
    scene, seen = walkers(frames, count, seed), np.ones((frames, count), bool)
    seen[2, 0] = False
    return scene, looks.astype(np.float32), seen


def losses_on(checkpoint, seed, features=None):
    scene, looks, seen = footage(seed)
    frames, ids = np.indices(seen.shape).reshape(2, -1)
    ones = np.ones(seen.size)
    truth = BoxRows(frames, ids, scene.reshape(-1, 4), ones, 0 * ids, ones)
    clip = Clip(truth[:0], truth, np.arange(len(scene)) / 20, None, None)
    found = [
        DetectorOutput(b[s] + 1, np.linspace(0.7, 0.9, s.sum()), 0 * s[s])
        for b, s in zip(scene, seen, strict=True)
    ]
    features = torch.from_numpy(looks[seen]) if features is None else features
    steps = teacher_forced_steps(clip, found, features, checkpoint)
    return association_losses(steps, checkpoint.model.settings, 2.0)


def step_through(core, frames):
    """Link row n to track n. Returns the last frame's step, uncommitted."""
    for number, (boxes, scores) in enumerate(frames, 1):
        found = read_detections(boxes, scores, None, 0)
        features = np.full((len(boxes), *SHAPE), number, np.float32)
        step = core.prepare(FrameInput(found._replace(descriptors=features), number / 10, 0.1))
        if number == len(frames):
            return step
        graph, candidates, pairs = step.graph, len(step.graph.cues), len(step.graph.pair_track)
        tokens, sure = np.zeros((candidates, 32)), np.full(max(candidates, pairs), 9.0)
        prediction = Prediction(tokens, sure[:candidates], None, sure, sure, np.zeros((pairs, 4)))
        core.commit(
            step,
            prediction,
            np.flatnonzero((graph.pair_track == graph.pair_candidate) & graph.pair_detected),
        )


def core_of(checkpoint):
    return TrackerCore(checkpoint.model.settings, checkpoint.settings)


VARIANTS = {
    "gtr": ("gtr", {}),
    "gpat": ("gpat", {}),
    "mqtformer": ("mqtformer", {}),
    "feature": ("mqtformer", {"weights_act_on": "feature", "decoder_cbam": True}),
    "attention": ("mqtformer", {"weights_act_on": "attention", "decoder_layers": 2}),
    "causal": ("mqtformer", {"full_window": False}),
    "with geometry": ("gtr_plus", {}),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_system_learns_with_every_parameter_and_ignores_order(variant):
    name, changes = VARIANTS[variant]
    checkpoint = system(name, {"iou_rule": False, "centre_gate": 0.0, "injection": True}, **changes)
    model = checkpoint.model
    before = {name: value.clone() for name, value in model.named_parameters()}
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for seed in range(100):
        optimizer.zero_grad()
        sum(losses_on(checkpoint, seed).values()).backward()
        optimizer.step()
    assert [
        name for name, value in model.named_parameters() if torch.equal(value, before[name])
    ] == []

    scene, looks, _ = footage(1000, frames=10)
    random = np.random.default_rng(0)
    orders = [random.permutation(4) for _ in scene]
    results = []
    for frame_orders in ([np.arange(4)] * 10, orders):
        tracker, frames = (
            Tracker(20, weights=checkpoint),
            zip(scene, looks, frame_orders, strict=True),
        )
        results.append([tracker.update(b[o], [0.9] * 4, features=f[o]) for b, f, o in frames])
    assert_same_tracks(*results)
    assert results[0][-1].ids.tolist() == [1, 2, 3, 4]
    assert results[0][-1].detection_index.tolist() == results[0][0].detection_index.tolist()


@pytest.mark.parametrize("name", ["gtr", "mqtformer"])
def test_gradients_reach_the_features_of_every_frame(name):
    _, looks, seen = footage(0)
    features = torch.tensor(looks[seen], requires_grad=True)
    losses_on(system(name), 0, features)["loss_match"].backward()
    assert features.grad.flatten(1).abs().sum(1).min() > 0


@pytest.mark.parametrize("switch", ["encoder_cbam", "decoder_cbam"])
def test_each_cbam_block_acts_where_detections_query(switch):
    full, without = system("gpat"), system("gpat", **{switch: False})
    without.model.load_state_dict(full.model.state_dict(), strict=False)
    assert losses_on(full, 0)["loss_match"] != losses_on(without, 0)["loss_match"]


def test_gtr_sums_each_earlier_frames_softmax_by_track_with_decay():
    checkpoint, far = system("gtr"), BOX + 300
    step = step_through(
        core_of(checkpoint), [([BOX, far], [0.9, 0.8]), ([BOX], [0.9]), ([BOX], [0.9])]
    )
    # The window is track 0 in frames 2 and 1, then track 1 in frame 1.
    checkpoint.model.scorer.forward = lambda *_: torch.tensor([[3.0, 2.0, 5.0]]).log()
    affinities = checkpoint.model.predict(step.graph).affinities
    assert affinities == pytest.approx([3 / 4 + 0.9 * 2 / 8, 0.9 * 5 / 8])


def test_the_weighted_mean_query_enters_the_decoder():
    checkpoint = system("mqtformer", weights_act_on="feature", decoder_layers=0)
    graph = to_tensors(
        step_through(core_of(checkpoint), [([BOX], [0.9])] * 4).graph, torch.device("cpu")
    )
    encoded = checkpoint.model.encoder(graph, None)._replace(
        queries=torch.tensor([[[4.0], [8], [0]]])
    )
    weights = torch.tensor([[0.5, 0.25, 0.25]])
    assert checkpoint.model.decoder.decode_tracks(graph, encoded, None, weights).tolist() == [[[4]]]


@pytest.mark.parametrize(
    ("choice", "ages"), [("even", [0.1, 0.4, 0.7]), ("recent", [0.1, 0.2, 0.3])]
)
def test_queries_are_chosen_within_the_window(choice, ages):
    checkpoint = system("mqtformer", {"window": 8, "query_choice": choice})
    graph = step_through(core_of(checkpoint), [([BOX], [0.9])] * 20).graph
    assert len(graph.window_tokens) == 7
    assert graph.queries[0, :, 3] == pytest.approx(ages)


def test_speed_and_acceleration_are_in_box_sizes_and_seconds():
    # x = 200 t^2 for a box of side 20. The last two steps centre on 0.8 s, where x' = 320.
    frames = [
        ([np.array([0, 0, 20, 20]) + np.array([2, 0, 2, 0]) * n**2], [0.9]) for n in range(1, 11)
    ]
    graph = step_through(core_of(system("mqtformer")), frames).graph
    assert graph.queries[0, 0, :3] == pytest.approx([0.9, 320 / 20, 400 / 20])


def test_gtr_rules_against_worked_values():
    checkpoint = system("mqtformer")
    core, half, near, far = core_of(checkpoint), BOX + np.array([10, 0, 10, 0]), BOX + 70, BOX + 90
    step = step_through(
        core, [([BOX], [0.9]), ([], []), ([], []), ([half, near, far], [0.9, 0.8, 0.7])]
    )

    def scores(**changes):
        settings = dataclasses.replace(checkpoint.settings, **changes)
        return adjust_affinities(np.full(3, 0.4), core.table, step.candidates, core.model, settings)

    # The gate is 5 * 50^2: it holds 2 * 70^2, and not 2 * 90^2.
    assert scores() == pytest.approx([0.5, 0.4 * 0.9**2, 0])
    assert scores(iou_rule=False, centre_gate=0, decay=1) == pytest.approx([0.4] * 3)


def test_a_track_ends_when_it_leaves_the_window():
    for gap, tracks in ((2, 1), (3, 0)):
        frames = [([BOX], [0.9])] + [([], [])] * gap + [([BOX], [0.9])]
        assert (
            len(step_through(core_of(system("gtr", {"window": 4})), frames).graph.queries) == tracks
        )


def test_gpat_injects_unless_a_strong_detection_matches_and_coasts_one_window():
    checkpoint, moved = system("gpat", {"window": 5}), BOX + 4

    def last(*later):
        core = core_of(checkpoint)
        graph = step_through(core, [([BOX], [0.9]), *(([moved], [score]) for score in later)]).graph
        return graph, core.table.filters[0, kalman.LOW_NOISE, 0, kalman.POSITION]

    assert last(0.7)[0].cues[:, CUE_INJECTED].tolist() == [0]
    graph, centre = last(0.5, 0.5)
    assert graph.cues[:, CUE_INJECTED].tolist() == [0, 1]
    assert graph.appearance[:, 0, 0, 0].tolist() == [3, 2]  # the proposal's is the track's last
    assert centre == 115 < last(0.7, 0.5)[1]
    assert [len(last(*[0.5] * count)[0].cues) for count in (5, 6)] == [2, 1]


def test_head_losses_against_worked_values():
    graph = step_through(core_of(system("gtr")), [([BOX], [0.9])] * 2).graph
    graph, box = to_tensors(graph, torch.device("cpu")), torch.tensor([[0.0, 0, 10, 10]])
    truth = torch.tensor([[2.0, 0, 10, 10], [0, 0, 0, 0]])  # for the pair, and for the birth
    targets = Targets(
        torch.tensor([True]),
        None,
        None,
        box,
        truth,
        torch.tensor([1.0, 0]),
        torch.ones(2, dtype=bool),
    )
    logits = torch.tensor([math.log(3)])
    losses = head_losses(
        graph, Prediction(None, logits, None, None, logits, torch.zeros(1, 4)), targets, 2
    )
    focal = -(0.25**2) * math.log(0.75) - 0.75**2 * math.log(0.25)
    expected = {"loss_confidence": focal, "loss_l1": 2 * (2 / 8) / 4, "loss_giou": 2 * (1 - 0.8)}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("features", [None, np.zeros((1, 6)), np.full((1, *SHAPE), np.nan)])
def test_missing_or_wrong_features_are_named(features):
    tracker = Tracker(weights=system("gpat"))
    assert len(tracker.update([], [])) == 0
    with pytest.raises(InputError, match="features"):
        tracker.update([BOX], [0.9], features=features)
