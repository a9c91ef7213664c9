"""GTR+, a multi-object tracker.

| To | Use |
|---|---|
| Get the tracks of a video, frame by frame | `track` |
| Track boxes from a detector of your own | `Tracker` |
| Track several cameras at once | `track_many` |
| Count crossings and visits | `TrackCounter` |
| Track inside Ultralytics' `model.track` | `use_in_ultralytics` |
| Write result files and annotated videos | `track_to_files`, or `result_files` |
| Score results | `evaluate` |
| Train on your own footage | `gtr_plus.training.fine_tune` |
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gtr_plus.errors import InputError

if TYPE_CHECKING:
    from gtr_plus.counting.counter import Event, TrackCounter
    from gtr_plus.evaluation.api import evaluate
    from gtr_plus.inference.api import track
    from gtr_plus.inference.jobs import RunStatistics
    from gtr_plus.inference.many import track_many
    from gtr_plus.inference.pipeline import FrameResult
    from gtr_plus.inference.runner import track_to_files
    from gtr_plus.inference.ultralytics_mode import use_in_ultralytics
    from gtr_plus.io.formats.writers import result_files
    from gtr_plus.tracking.masks import Mask
    from gtr_plus.tracking.offline import OfflineTracker
    from gtr_plus.tracking.results import Tracks
    from gtr_plus.tracking.tracker import Tracker

    __version__: str

__all__ = [
    "Event",
    "FrameResult",
    "InputError",
    "Mask",
    "OfflineTracker",
    "RunStatistics",
    "TrackCounter",
    "Tracker",
    "Tracks",
    "evaluate",
    "result_files",
    "track",
    "track_many",
    "track_to_files",
    "use_in_ultralytics",
]

# Loaded on first use, so that `--help` does not wait for NumPy and Numba.
_MODULES = {
    "Event": "counting.counter",
    "FrameResult": "inference.pipeline",
    "Mask": "tracking.masks",
    "OfflineTracker": "tracking.offline",
    "RunStatistics": "inference.jobs",
    "TrackCounter": "counting.counter",
    "Tracker": "tracking.tracker",
    "Tracks": "tracking.results",
    "evaluate": "evaluation.api",
    "result_files": "io.formats.writers",
    "track": "inference.api",
    "track_many": "inference.many",
    "track_to_files": "inference.runner",
    "use_in_ultralytics": "inference.ultralytics_mode",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        from importlib.metadata import distributions

        return next((package.version for package in distributions(name="gtr-plus")), "unknown")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
