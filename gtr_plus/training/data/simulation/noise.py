"""Random values that change smoothly over time."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from gtr_plus.io.formats.mot import BoxRows

Random = np.random.Generator


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def wander(random: Random, frames: float, *shape: int) -> np.ndarray:
    """Smooth unit noise that changes over about so many steps of the first axis."""
    frames = max(frames, 0.3)
    noise = gaussian_filter1d(random.normal(size=shape), frames, axis=0, mode="wrap", truncate=2.5)
    return noise / np.sqrt(max(min(1 / (2 * np.sqrt(np.pi) * frames), 1), 1 / shape[0]))


def smooth_noise(rows: BoxRows, random: Random, frames: float, count: int) -> np.ndarray:
    """(rows, count): `wander` along each object."""
    noise = np.empty((len(rows), count))
    if len(rows):
        noise[np.lexsort((rows.frames, rows.ids))] = wander(random, frames, len(rows), count)
    return noise


def rough_noise(rows: BoxRows, random: Random, frames: float, count: int) -> np.ndarray:
    """The same, but jagged, as a detector's errors are. Its memory fades over so many frames."""
    kept, noise = np.exp(-1 / frames), random.normal(size=(len(rows), count))
    start = kept * random.normal(size=(1, count))
    faded = lfilter([np.sqrt(1 - kept**2)], [1, -kept], noise, axis=0, zi=start)[0]
    noise[np.lexsort((rows.frames, rows.ids))] = faded
    return noise


def by_object(rows: BoxRows, random: Random, count: int) -> np.ndarray:
    """(rows, count): unit noise that each object keeps."""
    identities, owner = np.unique(rows.ids, return_inverse=True)
    return random.normal(size=(len(identities), count))[owner]
