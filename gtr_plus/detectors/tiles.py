"""Finds small objects, by also detecting on overlapping parts of the frame."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from gtr_plus.detectors.base import (
    Detector,
    DetectorOutput,
    DetectorWrapper,
    concatenate_outputs,
    finish_detections,
)
from gtr_plus.detectors.seams import TileFragments, join_fragments
from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame
from gtr_plus.tracking.masks import Region
from gtr_plus.utils.hashing import fingerprint

OVERLAP = 0.2  # of a tile's side
EDGE = 0.01  # of a tile's side; a box this near to a cut may show only part of its object


def tile_regions(size: Size, tiles: int) -> list[Region]:
    """`tiles` x `tiles` of one size, which cover the frame."""
    spans = []
    for side in size:
        length = int(np.ceil(side / (tiles - (tiles - 1) * OVERLAP)))
        starts = np.linspace(0, side - length, tiles).round().astype(int).tolist()
        spans.append([(start, start + length) for start in starts])
    return [(x1, y1, x2, y2) for (x1, x2), (y1, y2) in product(*spans)]


class TiledDetector(DetectorWrapper):
    """An object that no tile contains comes from the whole frame, or from its joined fragments."""

    def __init__(self, detector: Detector, tiles: int) -> None:
        super().__init__(detector)
        self.tiles, self.identity = tiles, fingerprint(detector.identity, tiles)

    def detect_batch(self, frames: Sequence[Frame]) -> list[DetectorOutput]:
        wholes = self.detector.detect_batch(frames)
        return [self._with_tiles(*pair) for pair in zip(frames, wholes, strict=True)]

    def _with_tiles(self, frame: Frame, whole: DetectorOutput) -> DetectorOutput:
        regions, image = tile_regions(frame.size, self.tiles), frame.image()
        crops = [Frame.still(image[y1:y2, x1:x2]) for x1, y1, x2, y2 in regions]
        outputs = [whole]
        fragments = []
        for output, region in zip(self.detector.detect_batch(crops), regions, strict=True):
            output = _translate_output(output, region[:2], frame.size)
            truncated_sides = _find_truncated_sides(output.boxes, region, frame.size)
            is_fragment = np.any(truncated_sides, axis=1)
            outputs.append(output.select(~is_fragment))
            fragments.append(
                TileFragments(region, output.select(is_fragment), truncated_sides[is_fragment])
            )
        complete = concatenate_outputs(outputs)
        joined = concatenate_outputs([complete, *join_fragments(fragments, complete)])
        return finish_detections(joined, frame.size, self.clip_boxes)


def _find_truncated_sides(boxes: np.ndarray, region: Region, size: Size) -> np.ndarray:
    """Return (n, 4) booleans: whether each side of a box reaches an inner edge of its tile."""
    margins = (boxes - region) * (1, 1, -1, -1)
    max_margins = EDGE * np.tile(np.subtract(region[2:], region[:2]), 2)
    return (margins <= max_margins) & np.not_equal(region, (0, 0, *size))


def _translate_output(
    output: DetectorOutput, corner: tuple[int, int], size: Size
) -> DetectorOutput:
    """Convert from the pixels of the tile at `corner` to those of a frame of `size`."""
    output = output._replace(boxes=output.boxes + corner * 2)
    if output.masks is not None:
        output = output._replace(
            masks=np.array([m.placed(corner, size) for m in output.masks], object)
        )
    if output.keypoints is not None:
        output = output._replace(keypoints=np.add(output.keypoints, (*corner, 0)))
    if output.oriented_boxes is not None:
        output = output._replace(oriented_boxes=output.oriented_boxes + corner)
    return output
