import dataclasses
import math

import numpy as np
import pytest
import torch
from helpers import trainable_checkpoint, walkers, write_sequence
from torch.nn import functional

from gtr_plus.modeling.attention import AttentionLayer
from gtr_plus.modeling.cbam import CBAM
from gtr_plus.modeling.fusion import QueryWeights, fuse_logits
from gtr_plus.modeling.graph import join_graphs
from gtr_plus.modeling.model import AssociationModel
from gtr_plus.modeling.schema import PAIR_QUERY_WIDTH
from gtr_plus.modeling.scorers import GeometryScorer
from gtr_plus.modeling.sparse import null_softmax
from gtr_plus.settings import ModelSettings
from gtr_plus.training import GTRPlus, load_config
from gtr_plus.training.data.augmentation import AugmentationSettings, ClipMapper
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.training.losses import null_cross_entropy
from gtr_plus.training.rollouts import rollout_batches


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set")
    write_sequence(folder / "a", walkers(noise=2))
    mapper, random = ClipMapper(AugmentationSettings(hide=1, overlay=1)), np.random.default_rng(0)
    return [mapper(load_sequences(folder)[0], random) for _ in range(40)]


def collect_examples(clips, checkpoint, batch_size=32):
    np.random.seed(0)
    sizes = {"side_by_side": 4, "new_frames": 4, "replay_frames": 100, "batch_size": batch_size}
    batches = rollout_batches(clips, checkpoint, **sizes)
    drawn = [next(batches) for _ in range(30)]
    return drawn[0][:2] + drawn[-1]  # births, and grown tracks


@pytest.fixture(scope="module")
def examples(clips):
    return collect_examples(clips, trainable_checkpoint())


def test_null_softmax_against_worked_values():
    logits, group = torch.tensor([2.0, 5.0, 3.0]).log(), torch.tensor([0, 0, 2])
    assert null_softmax(logits, group, 3).tolist() == pytest.approx([2 / 8, 5 / 8, 3 / 4])
    losses = null_cross_entropy(logits, torch.tensor([False, True, False]), group, 3)
    assert losses.tolist() == pytest.approx([-math.log(5 / 8), 0, -math.log(1 / 4)])


def textbook_cbam(block, x):
    pools = functional.adaptive_max_pool2d(x, 1), functional.adaptive_avg_pool2d(x, 1)
    x = x * sum(block.channel_mlp(pool.flatten(1)) for pool in pools).sigmoid()[..., None, None]
    return x * block.spatial_conv(torch.stack([x.amax(1), x.mean(1)], 1)).sigmoid()


def test_cbam_against_worked_values():
    block = CBAM(2)
    for name, parameter in block.named_parameters():
        torch.nn.init.constant_(parameter, 0 if "bias" in name else 0.1)
    # Maxima (3, 2) and means (2, 0) give the MLP 0.05 and 0.02, so both channels get this:
    channel = 1 / (1 + math.exp(-0.07))
    # The kernel spans both cells, whose maxima are 2 and 3 and whose means are 1.5 and 0.5.
    spatial = 1 / (1 + math.exp(-0.1 * channel * 7))
    maps = torch.tensor([[[1.0, 2.0], [3.0, -2.0]]])
    torch.testing.assert_close(block(maps), maps * channel * spatial)


def test_cbam_treats_each_list_alone_and_ignores_padding():
    torch.manual_seed(0)
    block, maps, lengths = CBAM(8), torch.randn(3, 5, 8), [5, 2, 1]
    result = block(maps, torch.arange(5) < torch.tensor(lengths)[:, None])
    for cells, length, refined in zip(maps, lengths, result, strict=True):
        expected = textbook_cbam(block, cells[:length].T[None, :, :, None])
        torch.testing.assert_close(refined[:length], expected[0, :, :, 0].T)
        assert not refined[length:].any()


def test_residual_cbam_adds_its_input():
    torch.manual_seed(0)
    block, maps = CBAM(8, residual=True), torch.randn(3, 5, 8)
    expected = maps + textbook_cbam(block, maps.mT[..., None])[..., 0].mT
    torch.testing.assert_close(block(maps), expected)


def test_scorer_cbam_lets_a_pair_s_queries_weigh_each_other_but_not_padding():
    def first_logits(scorer_cbam, changed):
        torch.manual_seed(0)
        scorer = GeometryScorer(ModelSettings(channels=8, scorer_cbam=scorer_cbam))
        geometry, queries = torch.randn(4, 3, PAIR_QUERY_WIDTH), torch.randn(4, 3, 8)
        geometry[:, changed] += 5
        mask = torch.tensor([[True, True, False]] * 4)
        return scorer(torch.randn(4, 104), geometry, queries, torch.randn(4, 8), mask)[0][:, 0]

    assert torch.equal(first_logits(False, []), first_logits(False, [1]))
    assert not torch.allclose(first_logits(True, []), first_logits(True, [1]))
    assert torch.equal(first_logits(True, []), first_logits(True, [2]))


def test_cbam_on_roi_features():
    torch.manual_seed(0)
    block, features = CBAM(8, side=7), torch.randn(3, 8, 7, 7)
    result = block(features.flatten(2).mT).mT.reshape(features.shape)
    torch.testing.assert_close(result, textbook_cbam(block, features))


def test_sparse_attention_agrees_with_dense_and_a_bias_of_log_2_counts_a_key_twice():
    torch.manual_seed(0)
    layer, queries, keys = AttentionLayer(8, 2), torch.randn(3, 2, 8), torch.randn(5, 8)
    group, bias = torch.tensor([0, 0, 2, 2, 2]), torch.tensor([2.0, 1, 1, 1, 1]).log()
    sparse = layer(queries, keys, group, bias)
    for index, own in enumerate(([0, 0, 1], [], [2, 3, 4])):
        torch.testing.assert_close(sparse[index], layer(queries[index, None], keys[own])[0])


def test_query_weights_against_worked_values():
    # Confidence, speed, acceleration and age; then cosines of 1 and -1, which counts as 0.
    cues = torch.tensor([[[0.9, 0.0, 0.0, 0.0], [0.5, 1.0, 2.0, 0.0], [1.0, 1.0, 1.0, 1.0]]])
    tokens, current = torch.tensor([[[2.0, 0], [-1, 0], [1, 0]]]), torch.tensor([[3.0, 0]])
    mask = torch.tensor([[True, True, False]])
    raw = np.array([1 + 0.9 + 0.5, 0 + 0.5 + 1 / (1 + math.exp(-2)), 0])
    weights = QueryWeights(ModelSettings())(cues, tokens, mask, current)
    assert weights[0].tolist() == pytest.approx(raw / raw.sum())
    trusted = QueryWeights(ModelSettings())(
        cues, tokens, mask, current, torch.tensor([[0.2, 1, 1]])
    )
    raw[0] *= 0.2
    assert trusted[0].tolist() == pytest.approx(raw / raw.sum())


def test_fusion_against_worked_values():
    # Two queries give two candidates the likelihoods (.5, .25) and (.2, .6); the rest is null.
    logits = torch.tensor([[2.0, 1.0, 9.0], [1.0, 3.0, 9.0]]).log()
    mask, group = torch.tensor([[True, True, False]] * 2), torch.tensor([0, 0])
    off = ModelSettings(similarity_weight=False, confidence_weight=False, motion_weight=False)
    equal = QueryWeights(off)(torch.rand(2, 3, 4), torch.rand(2, 3, 5), mask, torch.rand(2, 5))
    product = np.array([0.5 * 0.2, 0.25 * 0.6, 0.25 * 0.2])
    for weights in (None, equal):
        fused = null_softmax(fuse_logits(logits, mask, weights), group, 1)
        assert fused.tolist() == pytest.approx(product[:2] / product.sum())
    weighted = fuse_logits(logits, mask, torch.tensor([[0.75, 0.25, 0.0]] * 2))
    assert weighted.exp().tolist() == pytest.approx([2**1.5, 3**0.5])


def test_the_shipped_model_has_every_part_on():
    checkpoint = trainable_checkpoint()
    settings = checkpoint.model.settings
    assert settings.encoder_cbam and settings.decoder_cbam and checkpoint.settings.injection
    assert settings.queries > 1


@pytest.mark.parametrize(
    "change",
    [
        {"encoder_cbam": False},
        {"decoder_cbam": False},
        {"similarity_weight": False},
        {"confidence_weight": False},
        {"motion_weight": False},
        {"decoder_layers": 0},
        {"rivalry_rounds": 0},
        {"queries": 1},
    ],
    ids=str,
)
def test_each_switch_changes_the_output(examples, change):
    shipped = trainable_checkpoint().model
    changed = AssociationModel(dataclasses.replace(shipped.settings, **change))
    assert not changed.load_state_dict(shipped.state_dict(), strict=False).missing_keys
    graph = join_graphs([example.graph for example in examples])
    names = "queries", "query_tokens", "query_mask", "pair_queries"
    fewer = graph._replace(**{n: getattr(graph, n)[:, : changed.settings.queries] for n in names})
    assert (
        np.abs(changed.predict(fewer).match_logits - shipped.predict(graph).match_logits).max()
        > 0.01
    )


@pytest.mark.parametrize(
    "option",
    ["GEOMETRY True", "WEIGHTS_ACT_ON feature", "WEIGHTS_ACT_ON attention", "FULL_WINDOW True"],
)
def test_every_parameter_learns(clips, option):
    torch.manual_seed(0)
    model = GTRPlus(load_config(None, f"MODEL.ASSOCIATION.{option}".split()))
    examples = collect_examples(clips, model.checkpoint, batch_size=6)
    before = {name: value.clone() for name, value in model.named_parameters()}
    optimizer, losses = torch.optim.Adam(model.parameters(), 2e-3), []
    for _ in range(30):
        optimizer.zero_grad()
        (loss := sum(model(examples).values())).backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.6 * losses[0]
    assert [
        name for name, value in model.named_parameters() if torch.equal(value, before[name])
    ] == []


def test_joined_frames_get_the_answers_that_they_get_alone(examples):
    model, graphs = trainable_checkpoint().model, [example.graph for example in examples]
    together = model.predict_many(graphs)
    for graph, joined in zip(graphs, together, strict=True):
        for a, b in zip(model.predict(graph), joined, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_agrees_with_the_cpu(examples):
    model, graph = (
        trainable_checkpoint().model,
        join_graphs([example.graph for example in examples]),
    )
    expected = model.predict(graph).affinities
    np.testing.assert_allclose(model.cuda().predict(graph).affinities, expected, atol=1e-2)
