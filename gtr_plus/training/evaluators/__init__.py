"""One evaluator for each kind of data set."""

from pathlib import Path

from detectron2.data import MetadataCatalog
from detectron2.evaluation import DatasetEvaluator

from gtr_plus.errors import InputError
from gtr_plus.training.evaluators.detection import DetectionEvaluator
from gtr_plus.training.evaluators.mot import MOTEvaluator
from gtr_plus.training.evaluators.tao import TAOEvaluator


def inference_folder(output: Path, name: str) -> Path:
    return output / "inference" / name.lstrip("/")


def build_evaluator(name: str, folder: Path) -> DatasetEvaluator:
    kind = MetadataCatalog.get(name).get("evaluator_type")
    if kind == "mot":
        return MOTEvaluator(folder, MetadataCatalog.get(name).get("thing_classes") == ["person"])
    if kind == "tao":
        return TAOEvaluator(name, folder)
    if kind in ("coco", "lvis"):
        return DetectionEvaluator(name, folder)
    raise InputError(f"{name} needs an evaluator_type of mot, tao, coco or lvis, not {kind}")
