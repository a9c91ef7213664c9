"""Brings what earlier releases stored up to date as it is read, a format at a time.

A step must never change, since it describes files that exist. New inputs of the model need no step:
`fit_inputs` matches them by name.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gtr_plus.modeling.schema import INPUTS, input_widths

FORMAT_VERSION, STATE_FORMAT = 4, 3  # of a checkpoint, and of a saved tracker's state
PREFIX = "association."  # where the meta-architecture keeps the model
Content = dict[str, Any]


def migrate(content: Content) -> Content:
    """A checkpoint of any earlier format, as the current one. It gives the tracks that it gave."""
    while (version := content["gtr_plus"]["format"]) < FORMAT_VERSION:
        content = CHECKPOINT_STEPS[version](content)
    return fit_inputs(content)


def migrate_state(state: Content, header: Content) -> Content:
    """The same for a saved tracker's state, as arrays. `header` is its checkpoint's."""
    while (version := state.get("format", 1)) < STATE_FORMAT:
        state = STATE_STEPS[version](state, header)
    return state


def fit_inputs(content: Content) -> Content:
    """Move each input's weights to where the schema now has it. A new input gets zeros."""
    header, tensors, current = content["gtr_plus"], dict(content["model"]), input_widths()
    for name, (_, layer) in INPUTS.items():
        stored = header["inputs"][name]
        unread = name == "neighbour" and header["model"]["appearance_channels"]
        if PREFIX + layer not in tensors or unread or [*stored.items()] == [*current[name].items()]:
            continue
        weight = tensors[PREFIX + layer]
        *blocks, rest = np.split(weight, np.cumsum([*stored.values()]), 1)
        named = dict(zip(stored, blocks, strict=True))
        fitted = [
            resize(named.get(block, weight[:, :0]), (len(weight), width))
            for block, width in current[name].items()
        ]
        tensors[PREFIX + layer] = np.hstack([*fitted, rest])
    return content | {"model": tensors, "gtr_plus": header | {"inputs": current}}


def resize(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Cut, or padded with zeros, at the end of each axis."""
    cut = array[tuple(map(slice, shape))]
    return np.pad(cut, [(0, new - old) for old, new in zip(cut.shape, shape, strict=True)])


def _from_format_1(content: Content) -> Content:
    """Format 2 added inputs and outputs at the ends of layers. Zeros there switch them off."""
    header, tensors = content["gtr_plus"], dict(content["model"])
    learns_weight = header["model"].get("weights_act_on") == "logits"
    additions = {  # outputs, inputs
        "evidence.track.0": (0, 7),
        "evidence.pair": (0, 25),
        "scorer.logit": (int(learns_weight), 0),
        "box_head.mlp.0": (0, 1),
        "box_head.mlp.2": (8, 0),
    }
    for layer, (outputs, inputs) in additions.items():
        for kind, sides in (("weight", ((0, outputs), (0, inputs))), ("bias", (0, outputs))):
            if (name := f"{PREFIX}{layer}.{kind}") in tensors:
                tensors[name] = np.pad(tensors[name], sides)
    rules = {"calming": 0.0, "report_margin": 0.0, "max_coast_seconds": 1.0, "pixels": False}
    header = header | {"format": 2, "tracker": header["tracker"] | rules}
    return content | {"model": tensors, "gtr_plus": header}


def _from_format_2(content: Content) -> Content:
    """Format 3 names the model's inputs. These were format 2's."""
    inputs = {
        "candidate": "occlusion 2, crowding 1, rival_overlap 2, occludes 1, relative_size 3, "
        "borders 3, score 4, is_proposal 1, scene 14",
        "neighbour": "role 2, score 2, cover 1, comparison 9",
        "track": "mean_scores 2, hit_rate 1, confidence 2, affinity 2, occlusion 2, absence 3, "
        "age 2, established 1, last_score 1, size_change 2, prediction_error 4, fast_velocity 4, "
        "slow_velocity 2, predicted_borders 3, last_borders 3, scene 14, latest_answer 2, "
        "appearance 5",
        "pair": "score_change 3, relative_error 4, mahalanobis 2, inside_prediction 1, "
        "hypotheses 72, appearance 16",
        "pair_query": "score_change 1, as_seen 9, extrapolated 9",
    }
    widths = {
        name: {block: int(width) for block, width in map(str.split, text.split(","))}
        for name, text in inputs.items()
    }
    # Settings were not checked then. These values act as the stored ones did.
    tracker = dict(content["gtr_plus"]["tracker"])
    for name in ("camera_compensation", "injection", "iou_rule", "pixels", "fill_gaps"):
        tracker[name] = bool(tracker[name])
    for name in ("predictor_score", "min_score", "start_threshold", "report_threshold"):
        tracker[name] = min(max(tracker[name], 0), 1)
    changes = {"format": 3, "inputs": widths, "tracker": tracker}
    return content | {"gtr_plus": content["gtr_plus"] | changes}


def _from_format_3(content: Content) -> Content:
    """Format 4 has a ninth motion hypothesis to refine with, a far gate and calibration."""
    header, tensors = content["gtr_plus"], dict(content["model"])
    for name in {f"{PREFIX}box_head.mlp.2.{kind}" for kind in ("weight", "bias")} & tensors.keys():
        earlier, pixels = tensors[name][:-4], tensors[name][-4:]
        tensors[name] = np.concatenate([earlier, np.zeros_like(pixels), pixels])
    rules = {"reach": 0.0, "score_temperature": 1.0}
    header = header | {"format": 4, "tracker": header["tracker"] | rules}
    return content | {"model": tensors, "gtr_plus": header}


def _from_state_1(state: Content, header: Content) -> Content:
    """Format 1 held the tracker's attributes, with numbered columns."""
    core, table, camera = state["core"], state["core"]["table"], state["camera"]
    numbers = {
        "mean_score": 0, "recent_score": 1, "hit_rate": 2, "confidence": 3, "mean_confidence": 4,
        "affinity": 5, "mean_affinity": 6, "occlusion": slice(7, 9), "misses": 9, "coasted": 10,
        "prediction_error": slice(11, 15), "latest_confidence": 15, "accepted": 16,
        "appearance_error": 17, "clear_seconds": 18, "switch_score": 19, "doubted_at": 20,
    }  # fmt: skip
    stats = {name: table["habits"][:, column] for name, column in numbers.items()}
    stats |= {"key": table["keys"], "id": table["ids"], "length": table["lengths"]}
    named = table["ids"] > 0  # every track with an id was reported, and goes on being so
    stats |= {"remembered": table["remembered"], "established": named, "confirmed": named}
    columns = {"state": slice(0, 4), "time": 4, "score": 5, "frame": 6, "quality": 7}
    history = {name: table["history"][:, :, column] for name, column in columns.items()}
    kept = {
        name: table[name] for name in ("tokens", "filters", "averages", "refined", "class_scores")
    }
    memory = table["appearance" if header["model"]["appearance_channels"] else "looks"]
    means = (
        "any_score top_score tracked_score tracked_share matched_share low_noise_error "
        "high_noise_error line_fit_error step size_error own_colour other_colour own_template"
    )
    return {
        "format": 2,
        **{name: state["own"][name] for name in ("fps", "frame_size", "camera_motion")},
        "clock": {n: core[n] for n in ("now", "frame", "last_key", "last_id")}
        | {"frame_size": None},
        "classes": sorted(core["class_columns"], key=core["class_columns"].get),
        "tracks": {"stats": stats, "history": history, "appearance": memory, **kept},
        "scene": dict(zip(means.split(), core["scene"].tolist(), strict=True)),
        "camera": {
            "previous": camera["_previous"],
            "corners": camera["_corners"],
            "age": camera["_reuses"],
        },
    }


def _from_state_2(state: Content, header: Content) -> Content:
    """Format 3 has each track's best score, and may hold embeddings and the scale of points."""
    tracks = state["tracks"]
    stats = tracks["stats"] | {"best_score": tracks["history"]["score"].max(1)}
    return state | {"format": 3, "tracks": tracks | {"stats": stats}, "points": None}


CHECKPOINT_STEPS = {1: _from_format_1, 2: _from_format_2, 3: _from_format_3}
STATE_STEPS = {1: _from_state_1, 2: _from_state_2}
