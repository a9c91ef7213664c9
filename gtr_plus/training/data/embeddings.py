"""Embeddings that a real network gave a sequence's detections, and embeddings with gaps."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.training.data.simulation.noise import Random, log_uniform

EMBEDDING_DIRECTORY = "embeddings"  # of a sequence; it has NETWORK.npz for each network
EmbeddingFunction = Callable[[int, np.ndarray], np.ndarray]  # frame index, (n, 4) boxes -> (n, d)


class StoredEmbeddings(NamedTuple):
    """The content of a file that `tools/harvest_embeddings.py` wrote, sorted by frame."""

    frames: np.ndarray  # (n,), counted from 1
    boxes: np.ndarray  # (n, 4)
    vectors: np.ndarray  # (n, d)

    def find_vectors(self, frame: int, boxes: np.ndarray, min_iou: float = 0.6) -> np.ndarray:
        """Look up the stored box that overlaps each of `boxes` most.

        Args:
            frame: the frame's number, from 1.
            boxes: (n, 4).
            min_iou: a box with no stored box of this IoU gets zeros.

        Returns:
            (n, d) vectors.
        """
        rows = slice(*self.frames.searchsorted((frame, frame + 1)))
        if rows.start == rows.stop:
            return np.zeros((len(boxes), self.vectors.shape[1]), self.vectors.dtype)
        overlaps = pairwise_iou(boxes.astype(float), self.boxes[rows].astype(float))
        return self.vectors[rows][overlaps.argmax(1)] * (overlaps.max(1, keepdims=True) >= min_iou)


def load_embeddings(sequence_directory: Path) -> dict[str, StoredEmbeddings]:
    """Return the embeddings that are stored with the sequence, by the network's name."""
    paths = sorted((sequence_directory / EMBEDDING_DIRECTORY).glob("*.npz"))
    return {path.stem: StoredEmbeddings(**np.load(path)) for path in paths}


def drop_embeddings(embed: EmbeddingFunction, rng: Random) -> EmbeddingFunction:
    """Return `embed` with zeros for a random fraction of the boxes, or on most frames."""
    period = int(rng.choice([1, 1, int(rng.integers(2, 11))]))
    fraction = log_uniform(rng, 0.06, 0.8) if period == 1 else rng.uniform(0.5, 1.2)

    def embed_some(frame: int, boxes: np.ndarray) -> np.ndarray:
        kept = rng.random((len(boxes), 1)) < fraction * (frame % period == 0)
        return embed(frame, boxes) * kept

    return embed_some
