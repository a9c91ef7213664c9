"""Say whether a detection or proposal shows a real object, and refine its box."""

import torch
from torch import Tensor, nn

from gtr_plus.modeling.attention import mlp
from gtr_plus.modeling.schema import CUE_INJECTED, CUE_SCORE, CUES, OFFSETS

MAX_SHRINK, MAX_GROWTH = 0.45, 1.5  # of an edge, in box sizes; a box never turns inside out
TOKEN_DELTA_SCALE, GAIN_SCALE = 0.1, 1 / 7


class _Refiner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        lower = torch.tensor([-MAX_GROWTH, -MAX_GROWTH, -MAX_SHRINK, -MAX_SHRINK])
        self.lower = nn.Buffer(lower, persistent=False)
        self.upper = nn.Buffer(-lower.flip(0), persistent=False)


class PairHead(_Refiner):
    """Judges a box as the next of one track.

    The refinement mixes the box with the track's own predictions and adds nothing else, so it
    assumes no shape of object, and leaves alone a box that they all agree with.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.mlp = mlp(inputs, hidden, 1 + 4 * OFFSETS)

    def forward(self, pairs: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Returns confidence logits (P,) and box deltas (P, 4)."""
        outputs = self.mlp(pairs)
        gains = outputs[:, 1:].unflatten(1, (OFFSETS, 4)) * GAIN_SCALE
        return outputs[:, 0], (gains * offsets).sum(1).clamp(self.lower, self.upper)


class TokenHead(_Refiner):
    """Judges a box by its token, as a correction to the detector's own score."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mlp = mlp(channels + CUES, channels, 5)

    def forward(self, tokens: Tensor, cues: Tensor) -> tuple[Tensor, Tensor]:
        """Returns confidence logits (N,) and box deltas (N, 4)."""
        outputs = self.mlp(torch.cat([tokens, cues], 1))
        deltas = (TOKEN_DELTA_SCALE * outputs[:, 1:]).clamp(self.lower, self.upper)
        return outputs[:, 0] + cues[:, CUE_SCORE].logit(1e-2), deltas


def detector_confidences(cues: Tensor) -> Tensor:
    """With no head, a detection is as good as its score, and nothing vouches for a proposal."""
    return (cues[:, CUE_SCORE] * (1 - cues[:, CUE_INJECTED])).logit(1e-6)
