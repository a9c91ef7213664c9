"""Scores a detector on still images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.data import MetadataCatalog
from detectron2.evaluation import COCOEvaluator, DatasetEvaluator, LVISEvaluator
from detectron2.structures import Boxes, Instances

from gtr_plus.detectors import DetectorOutput
from gtr_plus.errors import InputError
from gtr_plus.training.data.categories import map_classes
from gtr_plus.training.data.records import ImageRecord


class DetectionEvaluator(DatasetEvaluator):
    """Box AP, from Detectron2's COCO or LVIS evaluator, in the classes of the data set."""

    def __init__(self, name: str, output_dir: Path) -> None:
        self.metadata = MetadataCatalog.get(name)
        kind = LVISEvaluator if self.metadata.evaluator_type == "lvis" else COCOEvaluator
        self.inner = kind(name, tasks=("bbox",), output_dir=str(output_dir))
        self.class_map: dict[int, int] = {}

    def reset(self) -> None:
        self.inner.reset()

    def process(
        self, inputs: list[ImageRecord], outputs: list[tuple[DetectorOutput, Mapping[int, str]]]
    ) -> None:
        for record, (detections, names) in zip(inputs, outputs, strict=True):
            self.class_map = self.class_map or map_classes(names, self.metadata.thing_classes)
            if not self.class_map:
                raise InputError(f"{self.metadata.name} has none of the detector's classes")
            labels = np.array(
                [self.class_map.get(label, -1) for label in detections.classes.tolist()], int
            )
            instances = Instances(
                (record.entry["height"], record.entry["width"]),
                pred_boxes=Boxes(torch.as_tensor(detections.boxes)),
                scores=torch.as_tensor(detections.scores),
                pred_classes=torch.as_tensor(labels),
            )
            self.inner.process(
                [record.entry], [{"instances": instances[instances.pred_classes >= 0]}]
            )

    def evaluate(self) -> Any:
        vars(np)["float"] = float  # lvis 0.5.3 uses this name, which NumPy removed
        try:
            return self.inner.evaluate()
        finally:
            del vars(np)["float"]
