"""The association model, put together from its parts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gtr_plus.modeling.attention import mlp
from gtr_plus.modeling.decoder import TrajectoryDecoder
from gtr_plus.modeling.encoder import Encoded, WindowEncoder
from gtr_plus.modeling.evidence import Evidence, GeometryEvidence
from gtr_plus.modeling.fusion import QueryWeights, fuse_logits
from gtr_plus.modeling.graph import (
    Graph,
    Prediction,
    join_graphs,
    split_prediction,
)
from gtr_plus.modeling.heads import PairHead, TokenHead, detector_confidences
from gtr_plus.modeling.scorers import DotScorer, GeometryScorer
from gtr_plus.modeling.sparse import LOGIT_LIMIT, group_sum, null_softmax
from gtr_plus.modeling.tokenizers import AppearanceTokenizer
from gtr_plus.settings import ModelSettings


def to_tensors(graph: Graph[Any], device: torch.device) -> Graph[Tensor]:
    """Convert `graph`, of arrays or tensors, to tensors on `device`."""
    return Graph(*(torch.as_tensor(field).to(device, non_blocking=True) for field in graph))


def to_arrays(prediction: Prediction[Tensor]) -> Prediction[np.ndarray]:
    return Prediction(*(tensor.numpy(force=True) for tensor in prediction))


class AssociationModel(nn.Module):
    """Scores a frame's candidates against the live tracks. It holds no tracking state."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.settings, geometry = settings, settings.geometry
        channels, evidence = settings.channels, settings.evidence_channels
        self.evidence = GeometryEvidence(evidence, settings.rivalry_rounds) if geometry else None
        self.encoder = WindowEncoder(settings)
        self.decoder = TrajectoryDecoder(settings)
        self.scorer = GeometryScorer(settings) if geometry else DotScorer(settings)
        if settings.queries_from == "tracks":
            self.fusion = QueryWeights(settings)
        if settings.box_head and geometry:
            self.box_head = PairHead(evidence + 2 * channels + 1, evidence)
            self.birth_head = mlp(evidence + channels, 2 * channels, 1)
        elif settings.box_head:
            self.token_head = TokenHead(channels)

    @property
    def device(self) -> torch.device:
        return self.encoder.layer.output.weight.device

    def forward(self, graph: Graph[Tensor]) -> Prediction[Tensor]:
        evidence = None if self.evidence is None else self.evidence(graph)
        encoded = self.encoder(graph, evidence)
        if self.settings.queries_from == "tracks":
            logits, affinities, pairs = self._query_with_tracks(graph, encoded, evidence)
        else:
            (logits, affinities), pairs = self._query_with_detections(graph, encoded), None
        if self.settings.box_head and evidence is not None and pairs is not None:
            pairs = torch.cat([pairs, 4 * affinities.detach().unsqueeze(1)], 1)
            confidences, deltas = self.box_head(pairs, graph.pair_offsets)
            births = self.birth_head(torch.cat([evidence.candidates, encoded.candidates], 1))[:, 0]
        else:
            if self.settings.box_head:
                births, deltas = self.token_head(encoded.candidates, graph.cues)
            else:
                births, deltas = (
                    detector_confidences(graph.cues),
                    logits.new_zeros(graph.cues.shape[0], 4),
                )
            confidences, deltas = births[graph.pair_candidate], deltas[graph.pair_candidate]
        return Prediction(encoded.to_cache, births, logits, affinities, confidences, deltas)

    def _query_with_tracks(
        self, graph: Graph[Tensor], encoded: Encoded, evidence: Evidence | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """A track's past tokens choose among the candidates. Also returns each pair's features."""
        track, candidate, place = (
            graph.pair_track,
            graph.pair_candidate,
            self.settings.weights_act_on,
        )
        window = graph.queries, encoded.queries, graph.query_mask
        weights = None if place == "logits" else self.fusion(*window, encoded.queries[:, 0])
        queries = self.decoder.decode_tracks(graph, encoded, evidence, weights)
        cues, past, mask = (part.index_select(0, track) for part in window)
        in_use = mask[:, : queries.shape[1]]
        tokens, pairs, trust = encoded.candidates.index_select(0, candidate), None, None
        if evidence is None:
            logits = self.scorer(queries, encoded.candidates)[track, :, candidate]
        else:
            queries, geometry = queries.index_select(0, track), graph.pair_queries
            if weights is not None and place == "feature":
                geometry = (weights[track].unsqueeze(2) * geometry).sum(1, keepdim=True)
            pairs = torch.cat([evidence.pairs, tokens], 1)
            logits, trust = self.scorer(pairs, geometry, queries, tokens, in_use)
            pairs = torch.cat([pairs, queries[:, 0]], 1)

        pair_weights = self.fusion(cues, past, mask, tokens, trust) if place == "logits" else None
        logits = fuse_logits(logits, in_use, pair_weights)
        logits = logits.where(graph.pair_detected, -LOGIT_LIMIT)
        affinities = null_softmax(logits, track, graph.queries.shape[0])
        if evidence is not None:
            affinities = (affinities * null_softmax(logits, candidate, graph.cues.shape[0])).sqrt()
        return logits, affinities, pairs

    def _query_with_detections(
        self, graph: Graph[Tensor], encoded: Encoded
    ) -> tuple[Tensor, Tensor]:
        """Each candidate chooses in each earlier frame, and the choices are summed by track."""
        tokenizer, window = self.encoder.tokenizer, len(graph.window_tokens)
        assert isinstance(tokenizer, AppearanceTokenizer) and encoded.memory is not None
        queries = encoded.to_cache
        if self.settings.encoder_cbam or self.settings.decoder_cbam:
            queries = tokenizer.tokenize(graph, self.decoder.cbam)
        queries = self.decoder.decode_detections(queries, encoded)
        logits = self.scorer(queries, encoded.memory[:window]).T
        choices = null_softmax(logits, graph.window_frames, window)
        by_track = group_sum(
            choices * graph.window_weights.unsqueeze(1), graph.window_tracks, graph.queries.shape[0]
        )
        return logits, by_track[graph.pair_track, graph.pair_candidate] * graph.pair_detected

    @torch.inference_mode()
    def predict(self, graph: Graph[np.ndarray]) -> Prediction[np.ndarray]:
        """`forward` on arrays."""
        return to_arrays(self(to_tensors(graph, self.device)))

    def predict_many(self, graphs: list[Graph[np.ndarray]]) -> list[Prediction[np.ndarray]]:
        if self.settings.full_window:
            return [self.predict(graph) for graph in graphs]
        return split_prediction(self.predict(join_graphs(graphs)), graphs)
