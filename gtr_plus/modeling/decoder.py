"""The trajectory decoder."""

import torch
from torch import Tensor, nn

from gtr_plus.modeling.attention import AttentionLayer
from gtr_plus.modeling.cbam import CBAM
from gtr_plus.modeling.encoder import Encoded
from gtr_plus.modeling.evidence import Evidence
from gtr_plus.modeling.graph import Graph
from gtr_plus.modeling.schema import QUERY_WIDTH
from gtr_plus.settings import ModelSettings


class TrajectoryDecoder(nn.Module):
    """Lets queries attend to the encoded window, or, where it is cached, to their candidates."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        channels, depth = settings.channels, settings.decoder_layers
        self.weights_act_on = settings.weights_act_on
        if settings.geometry:
            self.query = nn.Linear(QUERY_WIDTH, channels)
            self.track = nn.Linear(settings.evidence_channels, channels)
        if settings.geometry and not settings.full_window:
            self.pair = nn.Linear(settings.evidence_channels, channels)
        self.cbam: CBAM | None = None
        if settings.decoder_cbam and settings.queries_from == "tracks":
            self.cbam = CBAM(channels, None, settings.cbam_residual)
        elif settings.decoder_cbam:
            self.cbam = CBAM(
                settings.appearance_channels, settings.roi_size, settings.cbam_residual
            )
        self.layers = nn.ModuleList(AttentionLayer(channels, settings.heads) for _ in range(depth))
        self.among_queries = nn.ModuleList(
            AttentionLayer(channels, settings.heads)
            for _ in range(depth if settings.weights_act_on == "attention" else 0)
        )

    def decode_detections(self, queries: Tensor, encoded: Encoded) -> Tensor:
        """(N, C) -> (N, C). These queries have been through `cbam` as maps."""
        queries = queries.unsqueeze(1)
        for layer in self.layers:
            queries = layer(queries, encoded.memory)
        return queries.squeeze(1)

    def decode_tracks(
        self,
        graph: Graph[Tensor],
        encoded: Encoded,
        evidence: Evidence | None,
        weights: Tensor | None,
    ) -> Tensor:
        """Returns (T, m, C), or (T, 1, C) where `weights` (T, m) act on the feature."""
        queries = encoded.queries
        if evidence is not None:
            queries = queries + self.query(graph.queries.asinh())
            queries = queries + self.track(evidence.tracks).unsqueeze(1)
        if self.cbam is not None:
            queries = self.cbam(queries, graph.query_mask)
        if weights is not None and self.weights_act_on == "feature":
            queries = (weights.unsqueeze(2) * queries).sum(1, keepdim=True)
        keys, group = encoded.memory, None
        if keys is None:
            keys, group = encoded.candidates.index_select(0, graph.pair_candidate), graph.pair_track
            keys = keys if evidence is None else keys + self.pair(evidence.pairs)
        for index, layer in enumerate(self.layers):
            if weights is not None and self.weights_act_on == "attention":
                used = torch.nonzero(graph.query_mask, as_tuple=True)
                among = self.among_queries[index]
                queries = among(queries, queries[used], used[0], weights[used].log())
            queries = layer(queries, keys, group)
        return queries
