"""HOTA, CLEAR and Identity figures, computed by TrackEval with MOT17's distractor rules."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array
from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA, Identity

from gtr_plus.io.formats.mot import BoxRows

COMBINED = "COMBINED"
Counts = list[dict[str, Any]]  # TrackEval's result for each of METRICS
METRICS = HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})
DENSITY_LIMITS = 5, 10, 20, 40
DENSITY_GROUPS = "under 5", "5 to 10", "10 to 20", "20 to 40", "40 and over"
_OTHER, _TARGET, _DISTRACTOR = range(3)  # the only classes that TrackEval is told of


def density_group(objects_per_frame: float) -> str:
    return DENSITY_GROUPS[bisect_right(DENSITY_LIMITS, objects_per_frame)]


class _MotRules(MotChallenge2DBox):
    """TrackEval's preprocessing, a frame at a time and without its folder layout."""

    def __init__(self) -> None:
        self.benchmark, self.do_preproc = "MOT17", True
        names = "person_on_vehicle", "static_person", "distractor", "reflection"
        self.class_name_to_class_id = dict.fromkeys(names, _DISTRACTOR) | {"pedestrian": _TARGET}
        self.valid_class_numbers = [_OTHER, _TARGET, _DISTRACTOR]

    def counted_rows(self, truth: BoxRows, results: BoxRows, overlaps: np.ndarray) -> np.ndarray:
        """The rows of one frame's results that show no distractor."""
        rows = np.arange(len(results))
        if not truth.distractors.any():
            return rows
        roles = np.select([truth.targets, truth.distractors], [_TARGET, _DISTRACTOR], _OTHER)
        frame = {
            "gt_ids": np.arange(len(truth)),
            "gt_dets": truth.boxes,
            "gt_classes": roles,
            "gt_extras": {"zero_marked": truth.targets},
            "tracker_ids": rows,
            "tracker_dets": results.boxes,
            "tracker_classes": np.full(len(rows), _TARGET),
            "tracker_confidences": rows,  # they pass through unchanged
            "similarity_scores": overlaps,
        }
        raw = {key: [value] for key, value in frame.items()} | {"num_timesteps": 1, "seq": ""}
        return self.get_preprocessed_seq_data(raw, "pedestrian")["tracker_confidences"][0]


class ScoredFrame(NamedTuple):
    """A frame's targets, and the results that count."""

    number: int
    object_ids: np.ndarray
    track_ids: np.ndarray
    overlaps: coo_array  # (objects, tracks); a crowd's would not fit in memory as dense arrays


def scored_frames(truth: BoxRows, results: BoxRows) -> list[ScoredFrame]:
    """Without the frames that are empty on both sides, which change no figure."""
    rules, frames = _MotRules(), []
    for number in np.union1d(truth.frames, results.frames).tolist():
        objects, tracks = truth.at(number), results.at(number)
        overlaps = rules._calculate_box_ious(objects.boxes, tracks.boxes, "x0y0x1y1")
        targets, counted = objects.targets, rules.counted_rows(objects, tracks, overlaps)
        sparse = coo_array(overlaps[targets][:, counted])
        frames.append(ScoredFrame(number, objects.ids[targets], tracks.ids[counted], sparse))
    return frames


class _DenseOverlaps:
    def __init__(self, frames: Sequence[ScoredFrame]) -> None:
        self.frames = frames

    def __getitem__(self, index: int) -> np.ndarray:
        return self.frames[index].overlaps.toarray()


def count_frames(frames: Sequence[ScoredFrame]) -> Counts:
    data: dict[str, Any] = {"num_timesteps": len(frames)}
    data["similarity_scores"] = _DenseOverlaps(frames)
    sides = {"gt": [f.object_ids for f in frames], "tracker": [f.track_ids for f in frames]}
    for side, ids in sides.items():
        known = np.unique(np.concatenate([np.zeros(0, int), *ids]))
        data[f"{side}_ids"] = [known.searchsorted(own) for own in ids]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(known), sum(map(len, ids))
    return [metric.eval_sequence(data) for metric in METRICS]


def count_sequence(truth: BoxRows, results: BoxRows) -> Counts:
    return count_frames(scored_frames(truth, results))


def detection_figures(sequences: Iterable[Counts]) -> dict[str, float]:
    """False positives, misses, precision and recall of the boxes, as CLEAR matches them."""
    clear = [counts[1] for counts in sequences]
    hits, false, missed = (
        sum(int(c[key]) for c in clear) for key in ("CLR_TP", "CLR_FP", "CLR_FN")
    )
    shares = {"Precision": hits / max(hits + false, 1), "Recall": hits / max(hits + missed, 1)}
    return {"FP": false, "FN": missed} | {key: 100 * share for key, share in shares.items()}


def summarise(sequences: Mapping[str, Counts]) -> dict[str, dict[str, float]]:
    """The figures of each sequence, and of all of them under COMBINED."""
    combined = [
        metric.combine_sequences({name: counts[index] for name, counts in sequences.items()})
        for index, metric in enumerate(METRICS)
    ]
    return {
        name: {key: 100 * float(hota[key].mean()) for key in ("HOTA", "DetA", "AssA")}
        | {"MOTA": 100 * float(clear["MOTA"]), "IDF1": 100 * float(identity["IDF1"])}
        | {"IDSW": int(clear["IDSW"])}
        for name, (hota, clear, identity) in {**sequences, COMBINED: combined}.items()
    }
