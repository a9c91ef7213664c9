"""The `state` entry of a saved tracker: arrays and plain values, which load without running code.

| Key | Content |
|---|---|
| `format` | STATE_FORMAT. `checkpoint/migrations.py` brings older ones up to it |
| `fps`, `frame_size`, `camera_motion` | The tracker's attributes of these names |
| `clock` | `now`, `frame`, `last_key`, `last_id`, and `frame_size`, the latest that was known |
| `classes` | The class of each column of `class_scores` |
| `tracks` | An array for each column of `TrackTable`, or for each field of a column |
| `scene` | (total, weight) for each running mean |
| `camera` | The estimator's `previous` image, its `corners`, and their `age` |
| `points` | If points were given: the `previous` ones, and the `means` that set their scale |

A field or a mean that a file lacks starts as it does in a new tracker.
"""

from typing import Any

import numpy as np

from gtr_plus.tracking.core import TrackerCore
from gtr_plus.tracking.motion.camera import CameraEstimator
from gtr_plus.tracking.points import PointScale
from gtr_plus.tracking.state.scene import MEAN_NAMES
from gtr_plus.tracking.state.table import append_rows

State = dict[str, Any]


def core_state(core: TrackerCore) -> State:
    """The entries `clock`, `classes`, `tracks` and `scene`."""
    clock = {"now": core.now, "frame": core.frame, "frame_size": core.frame_size}
    tracks = {
        name: {field: column[field] for field in column.dtype.names}
        if column.dtype.names
        else column
        for name, column in core.table._asdict().items()
    }
    return {
        "clock": clock | {"last_key": core.last_key, "last_id": core.last_id},
        "classes": list(core.class_columns),
        "tracks": tracks,
        "scene": dict(zip(MEAN_NAMES, core.scene.tolist(), strict=True)),
    }


def restore_core(core: TrackerCore, state: State) -> None:
    """Into a new core. The kernels check no bounds, so a state of another shape must not pass."""
    classes, clock, tracks = state["classes"], state["clock"], state["tracks"]
    blank = core.table._replace(class_scores=np.zeros((0, max(len(classes), 1))))
    if "embeddings" in tracks:
        shape = 0, core.model.queries, tracks["embeddings"].shape[2]
        blank = blank._replace(embeddings=np.zeros(shape, np.float32))
    table = append_rows(blank, len(tracks["stats"]["key"]))
    for name, column in table._asdict().items():
        if column.dtype.names:
            for field in tracks[name].keys() & column.dtype.names:
                _fill(column[field], tracks[name][field])
        elif column.size:
            _fill(column, tracks[name])
    remembered = table.stats["remembered"]
    if (
        len(set(classes)) < len(classes)
        or ((remembered < 0) | (remembered > core.settings.window)).any()
    ):
        raise ValueError("the state does not fit the settings")
    for place, name in enumerate(MEAN_NAMES):
        core.scene[place] = tuple(state["scene"].get(name, core.scene[place]))
    core.table, core.class_columns = table, {int(name): n for n, name in enumerate(classes)}
    size = clock["frame_size"]
    core.now, core.frame_size = float(clock["now"]), size and tuple(size)
    core.frame, core.last_key, core.last_id = (
        int(clock[n]) for n in ("frame", "last_key", "last_id")
    )


def _fill(column: np.ndarray, stored: np.ndarray) -> None:
    if stored.shape != column.shape:
        raise ValueError("the state does not fit the settings")
    column[...] = stored


def camera_state(camera: CameraEstimator) -> State:
    return {"previous": camera.previous, "corners": camera.corners, "age": camera.age}


def restore_camera(camera: CameraEstimator, state: State) -> None:
    camera.previous, camera.corners, camera.age = state["previous"], state["corners"], state["age"]


def restore_point_scale(state: State) -> PointScale:
    scale = PointScale()
    scale.previous = state["previous"].reshape(-1, 2)
    _fill(scale.means, state["means"])
    return scale
