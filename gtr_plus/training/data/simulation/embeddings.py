"""A simulated re-identification model of random quality, whose output depends on the crop alone."""

import numpy as np

from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.training.data.clips import Clip
from gtr_plus.training.data.simulation.noise import Random, log_uniform, rough_noise
from gtr_plus.utils.jit import jit

UNINFORMATIVE_PROBABILITY = 0.12  # of a model that gives all objects the same identity vector
SAMPLE_ROWS, SAMPLE_COLUMNS = 6, 4  # points of a crop
SIDE_MARGIN = 0.1  # of a box's width; the background shows there


class Embedder:
    """Maps boxes to vectors as a network would, so that a still false box has a steady vector.

    A vector is the sum of the objects that are visible in the crop, weighted by area; the
    background at that position; a term for the crop's misalignment; a common offset; and noise.

    Args:
        clip: supplies the ground truth.
        rng: draws the model's quality, and later its noise.
    """

    def __init__(self, clip: Clip, rng: Random) -> None:
        self.ground_truth = ground_truth = clip.truth
        self.rng = rng
        dimension = int(rng.choice([24, 32, 48]))
        identities, owners = np.unique(ground_truth.ids, return_inverse=True)
        vectors = rng.normal(size=(len(identities), dimension))
        if rng.random() < 0.6:  # clusters of similar clothing or paint
            centres = rng.normal(size=(rng.integers(2, 7), dimension))
            cluster_weight = log_uniform(rng, 0.4, 2.5)
            vectors += cluster_weight * centres[rng.integers(len(centres), size=len(vectors))]
            vectors /= np.hypot(1, cluster_weight)
        if rng.random() < UNINFORMATIVE_PROBABILITY:
            vectors[:] = vectors[:1]
        drift = sum(
            log_uniform(rng, 0.1, limit) * rough_noise(ground_truth, rng, frames, dimension)
            for limit, frames in ((0.7, log_uniform(rng, 2, 12)), (1.0, log_uniform(rng, 20, 200)))
        )
        self.object_vectors = vectors[owners] + drift

        sides = ground_truth.boxes[:, 2:] - ground_truth.boxes[:, :2]
        wavelength = (np.median(sides) if len(sides) else 100.0) * log_uniform(rng, 0.5, 4)
        self.background_frequencies = rng.normal(size=(2, dimension)) / wavelength
        self.background_phases = rng.uniform(0, 2 * np.pi, dimension)
        self.background_weight = log_uniform(rng, 0.1, 1.5)
        # A trained network attends to the object that its box is aligned with, even a hidden one.
        self.alignment_weight = rng.choice([0, 1, 1, 1]) * log_uniform(rng, 0.3, 4)
        self.area_exponent = rng.uniform(1, 3)
        self.misalignment_basis = log_uniform(rng, 0.2, 2.5) * rng.normal(size=(4, dimension))
        self.common_offset = log_uniform(rng, 0.1, 3) * rng.normal(size=dimension)
        self.noise_scale = log_uniform(rng, 0.1, 1.0)

    def __call__(self, frame: int, boxes: np.ndarray) -> np.ndarray:
        """Return (n, d) vectors for (n, 4) `boxes` of the clip's frame of index `frame`."""
        objects = slice(*self.ground_truth.frames.searchsorted((frame, frame + 1)))
        areas, misalignments = _measure_crops(
            boxes, self.ground_truth.boxes[objects], self.ground_truth.visibility[objects]
        )
        areas[:, -1] = self.background_weight * (areas[:, -1] + 0.15)
        overlaps = pairwise_iou(boxes, self.ground_truth.boxes[objects])
        areas[:, :-1] += self.alignment_weight * overlaps**3 * (areas[:, :-1] + 0.1) ** 0.3
        weights = areas**self.area_exponent
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        phases = (boxes[:, :2] + boxes[:, 2:]) / 2 @ self.background_frequencies
        vectors = weights[:, :-1] @ self.object_vectors[objects]
        vectors += weights[:, -1:] * np.sqrt(2) * np.cos(phases + self.background_phases)
        vectors += misalignments @ self.misalignment_basis
        return vectors + self.common_offset + self.rng.normal(0, self.noise_scale, vectors.shape)


@jit
def _measure_crops(
    crops: np.ndarray, objects: np.ndarray, visibility: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each crop's area fractions, (n, objects + 1), and its offset from the largest, (n, 4).

    The last column is the background. Of two objects, the one with the lower bottom is in front.
    """
    areas = np.zeros((len(crops), len(objects) + 1))
    misalignments = np.zeros((len(crops), 4))
    for row, crop in enumerate(crops):
        for point in range(SAMPLE_ROWS * SAMPLE_COLUMNS):
            x = crop[0] + (crop[2] - crop[0]) * (point % SAMPLE_COLUMNS + 1) / (SAMPLE_COLUMNS + 1)
            y = crop[1] + (crop[3] - crop[1]) * (point // SAMPLE_COLUMNS + 0.5) / SAMPLE_ROWS
            front = -1
            for index in range(len(objects)):
                left, right = objects[index, 0], objects[index, 2]
                margin = SIDE_MARGIN * (right - left)
                inside = left + margin < x < right - margin
                inside = inside and objects[index, 1] < y < objects[index, 3]
                if inside and (front < 0 or objects[index, 3] > objects[front, 3]):
                    front = index
            visible = min(2 * visibility[front], 1.0) if front >= 0 else 0.0
            areas[row, front] += visible / (SAMPLE_ROWS * SAMPLE_COLUMNS)
            areas[row, -1] += (1 - visible) / (SAMPLE_ROWS * SAMPLE_COLUMNS)
        largest = areas[row].argmax()
        if largest < len(objects):
            for edge in range(4):
                side = objects[largest, edge % 2 + 2] - objects[largest, edge % 2]
                misalignments[row, edge] = np.tanh((crop[edge] - objects[largest, edge]) / side)
    return areas, misalignments
