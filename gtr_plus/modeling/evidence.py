"""Turns the geometry of each track, candidate and pair into learned evidence."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gtr_plus.modeling.attention import mlp
from gtr_plus.modeling.graph import Graph
from gtr_plus.modeling.schema import CANDIDATE_WIDTH, PAIR_WIDTH, TRACK_WIDTH
from gtr_plus.modeling.sparse import group_sum, null_softmax


class Evidence(NamedTuple):
    tracks: Tensor  # (T, E)
    candidates: Tensor  # (N, E)
    pairs: Tensor  # (P, E)


class MessagePassing(nn.Module):
    """Shows each pair the strongest other pairs of its track and of its candidate."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        summary = channels // 3
        self.summarise = nn.Linear(channels, 2 * (summary + 1))
        self.update = mlp(channels + 2 * (summary + 1), channels, channels)

    def forward(self, pairs: Tensor, sides: Tensor, groups: int) -> Tensor:
        """`sides` (2P,) numbers each pair's track and candidate in turn, in one range."""
        summaries = self.summarise(pairs).unflatten(1, (2, -1)).flatten(0, 1)
        share = null_softmax(summaries[:, :1], sides, groups)
        own = share * summaries[:, 1:]
        others = group_sum(own, sides, groups).index_select(0, sides) - own
        context = torch.cat([share, others], 1).unflatten(0, (pairs.shape[0], 2)).flatten(1)
        return pairs + self.update(torch.cat([pairs, context], 1))


class GeometryEvidence(nn.Module):
    def __init__(self, channels: int, rounds: int) -> None:
        super().__init__()
        self.track = mlp(TRACK_WIDTH, channels, channels)
        self.candidate = mlp(CANDIDATE_WIDTH, channels, channels)
        self.pair = nn.Linear(PAIR_WIDTH, channels)
        self.mix = nn.Linear(channels, channels)
        self.rounds = nn.ModuleList(MessagePassing(channels) for _ in range(rounds))
        self.norm = nn.LayerNorm(channels)

    def forward(self, graph: Graph[Tensor]) -> Evidence:
        tracks, candidates = self.track(graph.tracks), self.candidate(graph.candidates)
        pairs = (
            self.pair(graph.pairs)
            + tracks.index_select(0, graph.pair_track)
            + candidates.index_select(0, graph.pair_candidate)
        )
        pairs = self.mix(pairs.relu())
        sides = torch.stack([graph.pair_track, graph.pair_candidate + tracks.shape[0]], 1).flatten()
        for layer in self.rounds:
            pairs = layer(pairs, sides, tracks.shape[0] + candidates.shape[0])
        return Evidence(tracks, candidates, self.norm(pairs))
