"""Draws tracks on a frame."""

import colorsys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from gtr_plus.io.display import Size
from gtr_plus.io.fonts import render_with_system_font
from gtr_plus.io.formats.rows import single_line
from gtr_plus.tracking.results import TimedTracks, Tracks

TRAIL_SECONDS = 1.5
TRAIL_SMOOTHING = 0.4
TINT, KEYPOINT_SCORE = 0.45, 0.5  # of a mask; the least that is drawn
GOLDEN_RATIO = 0.618034  # steps the hue so that ids close in number differ most in colour
FONT = cv2.FONT_HERSHEY_SIMPLEX
SIDE_PER_LINE = 30  # pixels of a box's side, for each pixel of its lines
HEIGHT_PER_SCALE = 100  # pixels of a box's height, for each unit of font scale
LABEL_OVERHANG = 1.6  # times the box's width
OCCUPANCY_CELLS = 320  # along the frame's long side
TOLERATED_COVER = 0.2  # of another box; below it, a label keeps its place and does not flit

Colour = tuple[int, int, int]


class Label(NamedTuple):
    text: str
    scale: float
    weight: int
    margin: int
    size: Size
    glyphs: np.ndarray | None = None  # (height, width) coverage, where OpenCV's font lacks them


def track_colour(track_id: int) -> Colour:
    """BGR, and light enough to carry black text."""
    red, green, blue = colorsys.hsv_to_rgb(track_id * GOLDEN_RATIO % 1, 0.65, 1)
    return round(255 * blue), round(255 * green), round(255 * red)


class Annotator:
    """Draws boxes, ids and trails. A box with no detection behind it has a thin outline."""

    def __init__(self, size: Size, names: Mapping[int, str]) -> None:
        self.size = size
        self.names = names
        self.thickness = max(round(max(size) / 700), 2)
        self.font_scale = max(max(size) / 2600, 0.45)
        self.least_scale = max(max(size) / 5000, 0.33)  # still legible on a full screen
        self.trails: dict[int, np.ndarray] = {}  # rows of x, y and the time

    def draw(
        self, image: np.ndarray, tracks: Tracks, timestamp: float, camera_motion: np.ndarray | None
    ) -> None:
        """In place."""
        self._extend_trails(tracks, timestamp, camera_motion)
        if isinstance(tracks, TimedTracks):
            self._draw_shapes(image, tracks)
        limit = 4 * max(self.size)
        boxes = tracks.boxes.clip(-limit, limit).round().astype(int)
        sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))
        ids, thicknesses = tracks.ids.tolist(), (sides // SIDE_PER_LINE).clip(1, self.thickness)
        for row, (track_id, box) in enumerate(zip(ids, boxes.tolist(), strict=True)):
            colour, thickness = track_colour(track_id), int(thicknesses[row])
            trail = self.trails[track_id][:, :2].clip(-limit, limit)
            cv2.polylines(image, [trail.astype(np.int32)], False, colour, thickness, cv2.LINE_AA)
            outline = max(thickness, 2) if tracks.detection_index[row] >= 0 else 1
            if box[:2] == box[2:]:
                cv2.circle(image, box[:2], 2 * self.thickness, colour, outline, cv2.LINE_AA)
            elif getattr(tracks, "oriented_boxes", None) is None or outline == 1:
                cv2.rectangle(image, box[:2], box[2:], colour, outline)
        occupancy = _Occupancy(self.size, boxes)
        for row in sides.argsort(kind="stable").tolist():  # small objects choose first
            name = self.names.get(int(tracks.classes[row]), "") * (len(self.names) > 1)
            label = self._fit_label(ids[row], name, boxes[row])
            corner = occupancy.place(label.size, boxes[row].tolist())
            draw_label(image, label, corner, track_colour(ids[row]))

    def _draw_shapes(self, image: np.ndarray, tracks: TimedTracks) -> None:
        for row in np.flatnonzero(tracks.detection_index >= 0).tolist():
            colour = track_colour(int(tracks.ids[row]))
            if tracks.masks is not None and (mask := tracks.masks[row]):
                x1, y1, x2, y2 = mask.region
                region = image[y1:y2, x1:x2]
                tinted = cv2.transform(
                    region, np.c_[np.eye(3) * (1 - TINT), np.multiply(colour, TINT)]
                )
                cv2.copyTo(tinted, mask.crop().view(np.uint8), region)
            if tracks.keypoints is not None:
                seen = tracks.keypoints[row][tracks.keypoints[row, :, 2] >= KEYPOINT_SCORE]
                for point in seen[:, :2].round().astype(int).tolist():
                    cv2.circle(image, point, self.thickness + 1, colour, cv2.FILLED, cv2.LINE_AA)
            if tracks.oriented_boxes is not None:
                corners = tracks.oriented_boxes[row].round().astype(np.int32)
                cv2.polylines(image, [corners], True, colour, self.thickness, cv2.LINE_AA)

    def _extend_trails(self, tracks: Tracks, now: float, motion: np.ndarray | None) -> None:
        """Trails stay on the ground as the camera moves."""
        since = now - TRAIL_SECONDS
        self.trails = {i: t[t[:, 2] >= since] for i, t in self.trails.items() if t[-1, 2] >= since}
        if motion is not None:
            for trail in self.trails.values():
                trail[:, :2] = trail[:, :2] @ motion[:, :2].T + motion[:, 2]
        for track_id, (x1, _, x2, y2) in zip(
            tracks.ids.tolist(), tracks.boxes.tolist(), strict=True
        ):
            foot = np.array([[(x1 + x2) / 2, y2, now]])
            if (trail := self.trails.get(track_id, foot[:0])).size:
                foot[0, :2] += (1 - TRAIL_SMOOTHING) * (trail[-1, :2] - foot[0, :2])
            self.trails[track_id] = np.concatenate([trail, foot])

    def _fit_label(self, track_id: int, name: str, box: np.ndarray) -> Label:
        """The largest text that is not much wider than the box. A small box gets its id alone."""
        width, height = (box[2:] - box[:2]).tolist()
        room, largest = LABEL_OVERHANG * width, min(self.font_scale, height / HEIGHT_PER_SCALE)
        for text in (f"{name} {track_id}".strip(), str(track_id)):
            scale = min(largest, room / make_label(text, 1).size[0])
            if scale >= self.least_scale:
                break
        return make_label(text, round(max(scale, self.least_scale), 2))


class _Occupancy:
    """A coarse map on which a rectangle's sum is the share of boxes and labels that it hides."""

    def __init__(self, size: Size, boxes: np.ndarray) -> None:
        self.size, self.cell = size, max(max(size) // OCCUPANCY_CELLS, 1)
        self.shares = np.zeros((size[1] // self.cell + 1, size[0] // self.cell + 1), np.float32)
        for box in boxes.tolist():
            self._add(box)

    def place(self, size: Size, box: list[int]) -> list[int]:
        """A label's top left: above its box, unless it hides less below the box or inside it."""
        (width, height), places = size, []
        x = max(min(box[0], self.size[0] - width), 0)
        for top in (box[1] - height, box[3], box[1]):
            y = max(min(top, self.size[1] - height), 0)
            places.append([x, y, x + width, y + height])
        best = min(places, key=lambda place: max(self._cells(place).sum(), TOLERATED_COVER))
        self._add(best)
        return best[:2]

    def _cells(self, box: list[int]) -> np.ndarray:
        x1, y1, x2, y2 = (max(edge // self.cell, 0) for edge in box)
        return self.shares[y1:y2, x1:x2]

    def _add(self, box: list[int]) -> None:
        cells = self._cells(box)
        cells += 1 / max(cells.size, 1)


@lru_cache(4096)
def make_label(text: str, scale: float) -> Label:
    text = single_line(text)
    weight, margin = 1 + (scale > 0.7), max(round(5 * scale), 1)
    (width, height), _ = cv2.getTextSize(text, FONT, scale, weight)
    if (glyphs := render_with_system_font(text, height)) is not None:
        height, width = glyphs.shape
    return Label(text, scale, weight, margin, (width + 2 * margin, height + 2 * margin), glyphs)


def draw_label(
    image: np.ndarray, label: Label, corner: Sequence[int], colour: Colour, opacity: float = 1.0
) -> None:
    """Draw black text on a coloured background, in place.

    Args:
        image: (height, width, 3) BGR.
        label: from `make_label`.
        corner: x and y of its top left.
        colour: of the background.
        opacity: of the background, from 0 to 1.
    """
    x, y = corner
    width, height = label.size
    region = image[max(y, 0) : max(y + height + 1, 0), max(x, 0) : max(x + width + 1, 0)]
    if not region.size:
        return
    if opacity < 1:
        region[:] = region * (1 - opacity) + np.multiply(colour, opacity)
    else:
        cv2.rectangle(image, (x, y), (x + width, y + height), colour, cv2.FILLED)
    if label.glyphs is None:
        origin = x + label.margin, y + height - label.margin
        cv2.putText(
            image, label.text, origin, FONT, label.scale, (0, 0, 0), label.weight, cv2.LINE_AA
        )
        return
    coverage = np.pad(label.glyphs, (label.margin, label.margin + 1))[max(-y, 0) :, max(-x, 0) :]
    region[:] = region * (1 - coverage[: region.shape[0], : region.shape[1], None] / 255)
