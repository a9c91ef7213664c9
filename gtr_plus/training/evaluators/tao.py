"""Scores tracks on TAO."""

import json
import logging
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from detectron2.data import MetadataCatalog
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm
from trackeval.datasets import TAO
from trackeval.metrics import TrackMAP

from gtr_plus.errors import InputError
from gtr_plus.inference.pipeline import FrameResult
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.tracking.inputs import DUPLICATE_ACROSS_CLASSES
from gtr_plus.training.data.categories import map_to_tao
from gtr_plus.training.data.records import ImageListRecord, Json

MAX_BOXES_PER_IMAGE = 300


class TAOEvaluator(DatasetEvaluator):
    """Writes submission.json, and its track mAP where the split has labels."""

    def __init__(self, name: str, output_dir: Path) -> None:
        self.metadata, self.output_dir = MetadataCatalog.get(name), output_dir
        self.reset()

    def reset(self) -> None:
        self._rows: list[Json] = []
        self._labelled = False

    def process(self, inputs: list[ImageListRecord], outputs: list[list[FrameResult]]) -> None:
        for record, frames in zip(inputs, outputs, strict=True):
            self._labelled |= bool(record.annotations)
            if not (categories := map_to_tao(frames[0].names, self.metadata.categories)):
                raise InputError("TAO has none of the detector's classes")
            classes = classify_tracks(frames, categories)
            for image_id, frame in zip(record.image_ids, frames, strict=True):
                place = {"image_id": image_id, "video_id": record.video_id}
                rows: list[Json] = [
                    place | classes[track] | {"track_id": track, "bbox": [x1, y1, x2 - x1, y2 - y1]}
                    for track, (x1, y1, x2, y2) in zip(
                        frame.ids.tolist(), frame.boxes.tolist(), strict=True
                    )
                    if track in classes
                ]
                self._rows += sorted(rows, key=lambda row: -row["score"])[:MAX_BOXES_PER_IMAGE]

    def evaluate(self) -> dict[str, dict[str, float]] | None:
        comm.synchronize()  # it waits for as long as it takes, where `gather` gives up
        shards = comm.gather((self._rows, self._labelled))
        if not comm.is_main_process():
            return None
        unique: dict[tuple[int, int], int] = {}  # TAO's track ids are unique over all videos
        rows = [
            row
            | {"track_id": unique.setdefault((row["video_id"], row["track_id"]), len(unique) + 1)}
            for shard, _ in shards
            for row in shard
        ]
        self.output_dir.mkdir(parents=True, exist_ok=True)
        (path := self.output_dir / "submission.json").write_text(json.dumps(rows))
        logging.getLogger(__name__).info(f"The tracks are in {path}")
        if not any(labelled for _, labelled in shards):
            return {}
        return {"tracking": track_map(Path(self.metadata.json_file), path)}


def classify_tracks(
    frames: Sequence[FrameResult], categories: Mapping[int, int]
) -> dict[int, Json]:
    """Each track's category is the one with the highest mean score over its detections."""
    totals: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    lengths: Counter[int] = Counter()
    for frame in frames:
        found, seen = frame.detections, frame.detection_index >= 0
        if found is None:
            continue
        # A detector gives a box's scores for several classes as several copies of the box.
        boxes = np.asarray(found.boxes, float)
        copies = pairwise_iou(boxes[frame.detection_index[seen]], boxes) > DUPLICATE_ACROSS_CLASSES
        for track, own in zip(frame.ids[seen].tolist(), copies, strict=True):
            lengths[track] += 1
            ascending = sorted(
                zip(found.scores[own].tolist(), found.classes[own].tolist(), strict=True)
            )
            scores = {categories[label]: score for score, label in ascending if label in categories}
            for category, score in scores.items():
                totals[track][category] += score
    best = {track: max(scores, key=scores.__getitem__) for track, scores in totals.items()}
    return {t: {"category_id": c, "score": totals[t][c] / lengths[t]} for t, c in best.items()}


def track_map(labels: Path, results: Path) -> dict[str, float]:
    """TAO's figures, with its federated labels. The headline one is mAP50."""
    with tempfile.TemporaryDirectory() as scratch:  # TrackEval wants each file alone in a folder
        for name, file in (("truth", labels), ("results", results)):
            (Path(scratch) / name).mkdir()
            shutil.copyfile(file, Path(scratch) / name / "rows.json")
        places = {"GT_FOLDER": f"{scratch}/truth", "TRACKERS_FOLDER": scratch}
        options = {"TRACKERS_TO_EVAL": ["results"], "TRACKER_SUB_FOLDER": "", "PRINT_CONFIG": False}
        dataset = TAO(places | options)
    metric = TrackMAP({"USE_AREA_RANGES": False, "USE_TIME_RANGES": False, "PRINT_CONFIG": False})
    counts: dict[str, Json] = {name: {} for name in dataset.class_list}
    for video in dataset.seq_list:
        raw = dataset.get_raw_seq_data("results", video)
        for name, own in counts.items():
            own[video] = metric.eval_sequence(dataset.get_preprocessed_seq_data(raw, name))
    by_class = {name: metric.combine_sequences(own) for name, own in counts.items()}
    precision = 100 * metric.combine_classes_class_averaged(by_class)["AP_all"]
    return {
        "mAP50": float(precision[0]),
        "mAP75": float(precision[5]),
        "mAP": float(precision.mean()),
    }
