"""Pictures for training clips that have none: figures or plain items, drawn on the true boxes."""

import cv2
import numpy as np

from gtr_plus.io.frames import fit_size
from gtr_plus.tracking.boxes import quad
from gtr_plus.training.data.clips import Clip
from gtr_plus.training.data.simulation.noise import Random, smooth_noise
from gtr_plus.utils.jit import jit

CANVAS_SIDE = 480
SPRITE = 32, 16  # height, width
IDENTICAL = 0.25  # of the clips
UPRIGHT = 1.4  # height over width, above which objects are drawn as people
LEAST_VISIBILITY = 0.2


def _colours(random: Random, count: int) -> np.ndarray:
    """Mostly dark and dull, as clothes and cars are."""
    grey = 20 + 215 * random.random((count, 1)) ** 1.8
    return grey * np.exp(random.normal(size=(count, 3)) * 0.4 * random.random((count, 1)) ** 2)


class FigurePainter:
    """Draws a frame of the clip. Figures sway, turn and change in the light.

    `variety` runs from 0, where all look the same, to 1. By default it is random.
    """

    def __init__(self, clip: Clip, random: Random, variety: float | None = None) -> None:
        assert clip.size is not None
        if variety is None:
            variety = 0.0 if random.random() < IDENTICAL else random.random() ** 0.6
        self.truth, self.cameras = clip.truth, clip.cameras
        self.scale = CANVAS_SIDE / max(clip.size)
        self.size = fit_size((round(clip.size[0]), round(clip.size[1])), CANVAS_SIDE)
        identities, self.wearer = np.unique(clip.truth.ids, return_inverse=True)
        sides = clip.truth.boxes[:, 2:] - clip.truth.boxes[:, :2]
        self.upright = bool(sides[:, 1].sum() > UPRIGHT * sides[:, 0].sum())
        dress = self._outfit if self.upright or random.random() < 0.3 else self._paintwork
        outfits = np.stack([dress(random) for _ in range(len(identities) + 1)])
        if random.random() < 0.25:  # teams
            teams = min(int(random.integers(2, 5)), len(outfits))
            outfits = outfits[random.integers(teams, size=len(outfits))]
        self.outfits = (outfits[-1] + variety * (outfits - outfits[-1])).astype(np.float32)
        liveliness = random.uniform(0.3, 1.5) if self.upright else random.uniform(0, 0.8) ** 2
        self.poses = liveliness * np.hstack(
            [smooth_noise(clip.truth, random, frames, 2) for frames in (random.uniform(1, 5), 25)]
        )
        ground = _colours(random, 1) * 0.7 + 35
        for cells in (4, 16, 64):
            blotches = random.normal(size=(cells, cells, 1)) + 0.2 * random.normal(
                size=(cells, cells, 3)
            )
            ground = ground * np.exp(cv2.resize(blotches * random.uniform(0, 0.35), (256, 256)))
        self.ground = cv2.resize(ground.clip(0, 255).astype(np.uint8), self.size)

    @staticmethod
    def _outfit(random: Random) -> np.ndarray:
        """(2, *SPRITE, 3): from the front, and from behind."""
        neck_waist_hem = np.array([4, random.integers(13, 20), random.integers(22, 32)])
        parts = neck_waist_hem.searchsorted(np.arange(SPRITE[0]))
        sides = np.tile(_colours(random, 4)[parts, None], (2, 1, SPRITE[1], 1))
        for side in sides:
            top, left = random.integers(2, 16), random.integers(2, 9)
            side[top : top + random.integers(12), left : left + random.integers(8)] = _colours(
                random, 1
            )
            side *= np.exp(cv2.resize(random.normal(0, 0.2, (10, 5)), SPRITE[::-1]))[..., None]
        return sides

    @staticmethod
    def _paintwork(random: Random) -> np.ndarray:
        """As `_outfit`, in one colour, which may be bright."""
        colour = random.uniform(15, 240, 3) if random.random() < 0.6 else _colours(random, 1)
        grain = cv2.resize(random.normal(0, 0.25 * random.random() ** 2, (6, 6)), SPRITE[::-1])
        return np.stack([colour * np.exp(grain)[..., None]] * 2)

    def __call__(self, frame: int) -> np.ndarray:
        shift = np.zeros(2) if self.cameras is None else self.scale * self.cameras[frame, :2, 2]
        canvas = np.roll(self.ground, shift[::-1].round().astype(int), (0, 1))
        start, end = self.truth.frames.searchsorted((frame, frame + 1))
        for row in start + self.truth.boxes[start:end, 3].argsort():
            if self.truth.visibility[row] > LEAST_VISIBILITY:
                box, outfit = self.scale * self.truth.boxes[row], self.outfits[self.wearer[row]]
                _paint(canvas, box, outfit, self.poses[row], self.upright)
        return canvas


@jit
def _paint(
    canvas: np.ndarray, box: np.ndarray, outfit: np.ndarray, pose: np.ndarray, upright: bool
) -> None:
    (x1, y1, x2, y2), (lean, stride, turn, light) = quad(box), quad(pose)
    back, gain = min(max(0.5 + 0.5 * turn, 0.0), 1.0), max(1 + 0.12 * light, 0.5)
    for y in range(max(round(y1), 0), min(round(y2), canvas.shape[0])):
        down = min(max((y + 0.5 - y1) / (y2 - y1), 0.0), 0.999)
        centre = (x1 + x2) / 2 + 0.2 * lean * (down - 0.4) * (x2 - x1)
        half = 0.15 if down < 0.14 else 0.38 if down < 0.55 else max(0.27 + 0.07 * stride, 0.1)
        half = (half if upright else 0.5 - 0.4 * (down - 0.5) ** 2) * (x2 - x1)
        for x in range(max(round(centre - half), 0), min(round(centre + half), canvas.shape[1])):
            across = min(max((x + 0.5 - centre) / (2 * half) + 0.5, 0.0), 0.999)
            row, column = int(down * SPRITE[0]), int(across * SPRITE[1])
            for channel in range(3):
                front = outfit[0, row, column, channel]
                colour = gain * (front + back * (outfit[1, row, column, channel] - front))
                canvas[y, x, channel] = min(colour, 255.0)
