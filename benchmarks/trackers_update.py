"""Times one update of GTR+ and of each public tracker that is installed, on the same boxes.

The peers run at their defaults, on boxes alone. All get the recorded camera motion.
"""

import logging
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from measure import show
from peers import TRACKERS, Builder, Clip, read_clip, run_clip

CROWD_FRAMES, CROWD_WARM_UP, CROWD_SECONDS = 60, 5, 1.0


ON_REAL_DATA = {"gtr_plus", "trackers BoTSORT", "boxmot occluboost"}


def crowd(objects: int) -> Clip:
    """People who wander at a constant density, each missed in one frame of twenty."""
    random, side, frames = np.random.default_rng(0), int(200 * objects**0.5), []
    corners, velocities = random.uniform(0, side, (objects, 2)), random.normal(0, 1.5, (objects, 2))
    for _ in range(CROWD_FRAMES):
        corners += velocities
        boxes = np.c_[corners, corners + np.array([40, 100])] + random.normal(0, 1, (objects, 4))
        rows = np.c_[boxes, np.full(objects, 0.9), np.zeros(objects)]
        frames.append(rows[random.random(objects) > 0.05].astype(np.float32))
    return Clip(30, (side, side), frames, {})


def milliseconds(build: Builder, name: str, clip: Clip) -> Iterator[float]:
    return (1e3 * seconds for _, seconds in run_clip(build, name, clip))


def crowd_milliseconds(build: Builder, name: str, clip: Clip) -> float:
    """The median. A slow tracker is stopped early, which can only favour it."""
    times: list[float] = []
    for spent in milliseconds(build, name, clip):
        times.append(spent)
        if sum(times[CROWD_WARM_UP:]) > 1e3 * CROWD_SECONDS:
            break
    return float(np.median(times[CROWD_WARM_UP:]))


def main() -> None:
    logging.disable(logging.INFO)
    clips = [read_clip(path.parent) for path in sorted(Path(sys.argv[1]).glob("*/seqinfo.ini"))]
    crowds = crowd(100), crowd(1000)
    show("ms an update", f"{'real':>7}{'100':>9}{'1,000':>9}{'growth':>9}")
    for build, names in TRACKERS.items():
        if find_spec(build.__name__) is None:
            show(build.__name__, "not installed; see --peers-python")
            continue
        for name in names:
            label, real = f"{build.__name__} {name}".strip(), ""
            few, many = (crowd_milliseconds(build, name, clip) for clip in crowds)
            if label in ON_REAL_DATA:
                real = f"{np.mean([t for c in clips for t in milliseconds(build, name, c)]):.2f}"
            show(label, f"{real:>7}{few:9.2f}{many:9.1f}{many / few:9.1f}")


if __name__ == "__main__":
    main()
