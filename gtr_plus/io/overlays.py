"""Draws lines and zones with their totals, and the grid that helps to place them."""

from typing import Any

import cv2
import numpy as np

from gtr_plus.counting.regions import Regions
from gtr_plus.io.visualization import Colour, Label, draw_label, make_label

LINE_COLOUR, ZONE_COLOUR, IGNORED_COLOUR = (0, 230, 255), (255, 230, 0), (160, 160, 160)
WHITE = 255, 255, 255
CAPTION_OPACITY = 0.55  # so that objects show through
GRID_STEPS, GRID_LINES = (10, 20, 50, 100, 200, 500, 1000, 2000), 20


def _style(image: np.ndarray) -> tuple[int, float]:
    """The thickness of lines, and the scale of text."""
    side = max(image.shape[:2])
    return max(round(side / 600), 2), max(side / 2000, 0.5)


def _draw_caption(
    image: np.ndarray, label: Label, position: Any, colour: Colour, opacity: float = 1.0
) -> None:
    max_position = np.subtract(image.shape[1::-1], label.size)
    corner = np.minimum(position, max_position).clip(0).astype(int).tolist()
    draw_label(image, label, corner, colour, opacity)


def draw_regions(image: np.ndarray, regions: Regions, totals: dict[str, Any]) -> None:
    """In place. `totals` is `TrackCounter.totals`. An arrow on each line points in."""
    thickness, scale = _style(image)

    def outline(corners: np.ndarray, colour: Colour) -> None:
        cv2.polylines(image, [corners.round().astype(np.int32)], True, colour, thickness)

    for polygon in regions.ignored:
        outline(polygon.vertices, IGNORED_COLOUR)
    for zone in regions.zones.values():
        outline(zone.vertices, ZONE_COLOUR)
    for line in regions.lines.values():
        outline(line.vertices, LINE_COLOUR)
        middle = line.vertices.mean(0)
        tail, tip = np.array([middle, middle + np.multiply(line.normal, 60 * scale)], int).tolist()
        cv2.arrowedLine(image, tail, tip, LINE_COLOUR, thickness, cv2.LINE_AA, tipLength=0.4)
    for name, text in captions(totals).items():
        colour = LINE_COLOUR if name in regions.lines else ZONE_COLOUR
        label = make_label(text, scale)
        vertices = regions.counted[name].vertices
        x, y = vertices[np.lexsort(vertices.T)[0]]  # the top vertex, so the label is outside
        _draw_caption(image, label, (x, y - label.size[1] - thickness), colour, CAPTION_OPACITY)


def captions(totals: dict[str, Any]) -> dict[str, str]:
    """Of each line and zone."""
    forms = {"lines": "in {in}, out {out}", "zones": "visits {visits}, {seconds:.0f} s"}
    return {
        name: f"{name}: {form.format_map(counts)}"
        for kind, form in forms.items()
        for name, counts in totals[kind].items()
    }


def draw_grid(image: np.ndarray) -> None:
    """In place, with the coordinates along the top and the left."""
    (height, width), (_, scale) = image.shape[:2], _style(image)
    step = next(step for step in GRID_STEPS if max(width, height) / step <= GRID_LINES)
    for lines in (image[::step], image[:, ::step]):
        lines[:] = lines // 3 + 170
    for x in range(step, width - step // 2, step):
        _draw_caption(image, make_label(str(x), 0.7 * scale), (x, 0), WHITE)
    for y in range(step, height - step // 4, step):
        _draw_caption(image, make_label(str(y), 0.7 * scale), (0, y), WHITE)
