"""Score queries against tokens."""

import torch
from torch import Tensor, nn

from gtr_plus.modeling.cbam import CBAM
from gtr_plus.modeling.schema import PAIR_QUERY_WIDTH
from gtr_plus.settings import ModelSettings

MIN_TRUST = 1e-3


class DotScorer(nn.Module):
    """GTR's scorer: a dot product."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.project = nn.Linear(settings.channels, settings.channels)

    def forward(self, queries: Tensor, tokens: Tensor) -> Tensor:
        """(..., C) and (N, C) -> (..., N)"""
        return self.project(queries) @ tokens.T * tokens.shape[1] ** -0.5


class GeometryScorer(nn.Module):
    """The dot product on nearby pairs, plus the evidence of their geometry."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        channels, hidden = settings.channels, 2 * settings.channels
        self.pair = nn.Linear(settings.evidence_channels + channels, hidden)
        self.query = nn.Linear(PAIR_QUERY_WIDTH + channels, hidden)
        learns_weight = settings.learned_weight and settings.weights_act_on == "logits"
        self.logit = nn.Linear(hidden, 1 + learns_weight)
        self.cbam = CBAM(hidden, None, settings.cbam_residual) if settings.scorer_cbam else None

    def forward(
        self, pairs: Tensor, geometry: Tensor, queries: Tensor, tokens: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """(P, E + C), (P, m, PAIR_QUERY_WIDTH), (P, m, C), (P, C), (P, m) -> logits, trust"""
        hidden = self.query(torch.cat([geometry, queries], 2)) + self.pair(pairs).unsqueeze(1)
        hidden = hidden.relu() if self.cbam is None else self.cbam(hidden.relu(), mask)
        logits, *trust = self.logit(hidden).unbind(2)
        logits = logits + (queries * tokens.unsqueeze(1)).mean(2)
        return logits, trust[0].sigmoid() + MIN_TRUST if trust else None
