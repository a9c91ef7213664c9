"""Make a candidate's token from its own map: its RoI feature, or else its nearest neighbours."""

from torch import Tensor, nn

from gtr_plus.modeling.attention import mlp
from gtr_plus.modeling.cbam import CBAM
from gtr_plus.modeling.graph import Graph
from gtr_plus.modeling.schema import CUE_INJECTED, NEIGHBOUR_WIDTH
from gtr_plus.settings import ModelSettings


class NeighbourTokenizer(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.embed = mlp(NEIGHBOUR_WIDTH, settings.channels, settings.channels)
        residual = settings.cbam_residual
        self.cbam = CBAM(settings.channels, None, residual) if settings.encoder_cbam else None

    def forward(self, graph: Graph[Tensor]) -> Tensor:
        maps, mask = self.embed(graph.neighbours), graph.neighbour_mask
        maps = maps * mask.unsqueeze(2) if self.cbam is None else self.cbam(maps, mask)
        return maps.sum(1)


class AppearanceTokenizer(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        depth, side, channels = settings.appearance_channels, settings.roi_size, settings.channels
        self.cbam = CBAM(depth, side, settings.cbam_residual) if settings.encoder_cbam else None
        self.embed = mlp(depth * side**2, channels, channels)
        self.flag = nn.Linear(1, channels, bias=False)
        nn.init.zeros_(self.flag.weight)
        self.norm = nn.LayerNorm(channels)

    def forward(self, graph: Graph[Tensor]) -> Tensor:
        return self.tokenize(graph, self.cbam)

    def tokenize(self, graph: Graph[Tensor], cbam: CBAM | None) -> Tensor:
        maps = graph.appearance.flatten(2).transpose(1, 2)
        maps = maps if cbam is None else cbam(maps)
        return self.norm(self.embed(maps.flatten(1))) + self.flag(graph.cues[:, CUE_INJECTED, None])
