"""The convolutional block attention module, as GPAT uses it."""

import torch
from torch import Tensor, nn

LIST_KERNEL, GRID_KERNEL = (3, 1), (7, 7)
REDUCTION = 4


class CBAM(nn.Module):
    """Channel attention, then spatial attention (Eq. 3.3 to 3.12).

    A map is a list of cells (C x L x 1), or a square grid of them if `side` is given.
    """

    def __init__(self, channels: int, side: int | None = None, residual: bool = False) -> None:
        super().__init__()
        self.side, self.residual, hidden = side, residual, max(channels // REDUCTION, 1)
        self.channel_mlp = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels)
        )
        self.spatial_conv = nn.Conv2d(2, 1, GRID_KERNEL if side else LIST_KERNEL, padding="same")

    def forward(self, maps: Tensor, mask: Tensor | None = None) -> Tensor:
        """`maps` is (B, cells, C). `mask` (B, cells) marks those in use; the first always is."""
        if not maps.shape[0]:
            return maps
        if mask is None:
            largest, mean = maps.amax(1), maps.mean(1)
        else:
            mask = mask.unsqueeze(2)
            largest = torch.where(mask, maps, maps[:, :1]).amax(1)
            maps = maps * mask
            mean = maps.sum(1) / mask.sum(1)
        gains = self.channel_mlp(torch.stack([largest, mean])).sum(0).sigmoid().unsqueeze(1)
        refined = self._attend_to_cells(maps * gains)
        return maps + refined if self.residual else refined

    def _attend_to_cells(self, maps: Tensor) -> Tensor:
        summary = torch.stack([maps.amax(2), maps.mean(2)], 1)
        if self.side:
            spatial = self.spatial_conv(summary.unflatten(2, (self.side, self.side)))
            return maps * spatial.flatten(1).unsqueeze(2).sigmoid()
        # The kernel is one cell wide, so the lists can be the columns of one image: far faster.
        return maps * self.spatial_conv(summary.permute(1, 2, 0)).permute(2, 1, 0).sigmoid()
