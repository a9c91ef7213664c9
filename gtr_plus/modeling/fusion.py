"""MQTFormer's fusion of a track's queries."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gtr_plus.modeling.schema import QUERY_ACCELERATION, QUERY_SCORE, QUERY_SPEED
from gtr_plus.settings import ModelSettings


class QueryWeights(nn.Module):
    """How far to trust each of a track's queries (Eq. 4.7 to 4.13)."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        if settings.motion_weight:
            self.alpha = nn.Parameter(torch.tensor(1.0))
            self.beta = nn.Parameter(torch.tensor(0.5))

    def forward(
        self,
        cues: Tensor,
        tokens: Tensor,
        mask: Tensor,
        current: Tensor,
        trust: Tensor | None = None,
    ) -> Tensor:
        """Rows that sum to 1, from (B, m, QUERY_WIDTH), (B, m, C), (B, m) and (B, C).

        `trust` (B, m) is a learned factor on the thesis's weights.
        """
        # The floor makes the weights equal where all of them would be 0.
        weights = torch.full_like(cues[..., 0], 1e-9)
        if self.settings.similarity_weight:
            weights = weights + functional.cosine_similarity(tokens, current[:, None], 2).relu()
        if self.settings.confidence_weight:
            weights = weights + cues[..., QUERY_SCORE]
        if self.settings.motion_weight:
            speed, acceleration = cues[..., QUERY_SPEED], cues[..., QUERY_ACCELERATION]
            weights = weights + (self.alpha * speed + self.beta * acceleration).sigmoid()
        weights = weights * (mask if trust is None else mask * trust)
        return weights / weights.sum(1, keepdim=True)


def fuse_logits(logits: Tensor, mask: Tensor, weights: Tensor | None = None) -> Tensor:
    """(P, m) -> (P,). Unweighted, it is the sum: the product of likelihoods (Eq. 4.2 to 4.5)."""
    return (logits * mask).sum(1) if weights is None else mask.sum(1) * (weights * logits).sum(1)
