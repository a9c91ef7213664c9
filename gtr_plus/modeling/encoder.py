"""The window encoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gtr_plus.modeling.attention import AttentionLayer
from gtr_plus.modeling.evidence import Evidence
from gtr_plus.modeling.graph import Graph
from gtr_plus.modeling.tokenizers import AppearanceTokenizer, NeighbourTokenizer
from gtr_plus.settings import ModelSettings


class Encoded(NamedTuple):
    to_cache: Tensor  # (N, C), what the window keeps of each candidate
    candidates: Tensor  # (N, C)
    queries: Tensor  # (T, m, C)
    memory: Tensor | None  # (M + N, C): the window, then the candidates, if all was encoded


class WindowEncoder(nn.Module):
    """Relates the window's tokens.

    With `full_window`, all attend to all, on every frame. Otherwise it is causal: a new token
    attends to the cached tokens of the tracks that it is paired with, and is never encoded again.
    """

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.full_window = settings.full_window
        tokenizer = AppearanceTokenizer if settings.appearance_channels else NeighbourTokenizer
        self.tokenizer = tokenizer(settings)
        if settings.geometry:
            self.candidate = nn.Linear(settings.evidence_channels, settings.channels)
        if settings.geometry and not settings.full_window:
            self.pair = nn.Linear(settings.evidence_channels, settings.channels)
        self.layer = AttentionLayer(settings.channels, settings.heads)

    def forward(self, graph: Graph[Tensor], evidence: Evidence | None) -> Encoded:
        tokens = self.tokenizer(graph)
        if evidence is not None:
            tokens = tokens + self.candidate(evidence.candidates)
        if self.full_window:
            window = torch.cat([graph.window_tokens, tokens])
            memory = self.layer(window.unsqueeze(0), window).squeeze(0)
            current = memory[len(graph.window_tokens) :]
            return Encoded(tokens, current, memory[graph.query_rows], memory)
        keys = graph.query_tokens[:, 0].index_select(0, graph.pair_track)
        if evidence is not None:
            keys = keys + self.pair(evidence.pairs)
        tokens = self.layer(tokens.unsqueeze(1), keys, graph.pair_candidate).squeeze(1)
        return Encoded(tokens, tokens, graph.query_tokens, None)
