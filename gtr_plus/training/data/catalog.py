"""Names of data sets, and their registration. A new set is an entry of DATA_SETS."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import load_coco_json
from detectron2.utils import comm

from gtr_plus.errors import InputError
from gtr_plus.training.data.crowdhuman import load_crowdhuman
from gtr_plus.training.data.generated import write_generated_sets
from gtr_plus.training.data.mot_sets import (
    load_dancetrack,
    load_mot17,
    load_mot20,
    load_sequences,
    missing,
)
from gtr_plus.training.data.records import ImageRecord, Json, Record
from gtr_plus.training.data.scenes.kinds import list_scenes
from gtr_plus.training.data.tao import LABEL_FILES, load_tao

GENERATED = "generated_"  # before a name, it asks for a miniature of that set
MOT_SPLITS = {
    "train": ("train", "whole"),
    "train_half": ("train", "train"),
    "val_half": ("train", "val"),
    "test": ("test", "whole"),
}


class SetRequest(NamedTuple):
    name: str
    root: Path
    detections: str | None  # what follows an @ in the name


class DataSet(NamedTuple):
    """How to register a set."""

    load: Callable[[SetRequest], Sequence[Record | Json]]
    evaluator_type: str = "mot"
    classes: Sequence[str] = ("person",)  # empty where its files name them, or nothing does


def _sequences(load: Callable[..., Sequence[Record]], **options: str) -> DataSet:
    return DataSet(lambda request: load(request.root, request.detections, **options))


def _crowdhuman(split: str) -> DataSet:
    return DataSet(lambda request: load_crowdhuman(request.root, split), "coco")


def _tao(split: str) -> DataSet:
    return DataSet(lambda request: load_tao(request.root, split, request.name), "tao", ())


def _coco(split: str) -> DataSet:
    """Detectron2 has these under its own root. This serves their miniatures."""

    def load(request: SetRequest) -> list[Json]:
        labels = request.root / "coco" / "annotations" / f"instances_{split}2017.json"
        if not labels.is_file():
            raise missing(f"{labels} for {request.name}")
        return load_coco_json(labels, request.root / "coco" / f"{split}2017", request.name)

    return DataSet(load, "coco", ())


DATA_SETS = {
    "procedural": DataSet(lambda request: list_scenes(request.detections), classes=()),
    **{
        f"{family}_{name}": _sequences(load, split=split, part=part)
        for family, load in (("mot17", load_mot17), ("mot20", load_mot20))
        for name, (split, part) in MOT_SPLITS.items()
    },
    **{f"dancetrack_{s}": _sequences(load_dancetrack, split=s) for s in ("train", "val", "test")},
    **{f"crowdhuman_{split}": _crowdhuman(split) for split in ("train", "val")},
    **{f"tao_{split}": _tao(split) for split in LABEL_FILES},
    **{f"coco_2017_{split}": _coco(split) for split in ("train", "val")},
}


def register_set(name: str, root: Path) -> None:
    """NAME[@DETECTIONS] is one of DATA_SETS, or else a folder of sequences under `root`."""
    base, _, detections = name.removeprefix(GENERATED).partition("@")
    folder = DataSet(lambda request: load_sequences(root / base, request.detections), classes=())
    load, evaluator_type, classes = DATA_SETS.get(base, folder)
    DatasetCatalog.register(name, partial(load, SetRequest(name, root, detections or None)))
    MetadataCatalog.get(name).set(evaluator_type=evaluator_type)
    if classes:
        MetadataCatalog.get(name).set(thing_classes=list(classes))


def data_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


def prepare_sets(cfg: CfgNode) -> None:
    """Register the config's sets, unless the user has, and generate those that it asks for."""
    names = [*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST]
    generated = Path(cfg.OUTPUT_DIR) / "generated"
    if any(name.startswith(GENERATED) and name not in DatasetCatalog for name in names):
        if comm.get_local_rank() == 0:
            write_generated_sets(generated)
        comm.synchronize()
    for name in names:
        if name not in DatasetCatalog:
            register_set(name, generated if name.startswith(GENERATED) else data_root())


def read_set(name: str) -> list[Record]:
    metadata = MetadataCatalog.get(name)
    if metadata.get("json_file") and not Path(metadata.json_file).is_file():
        raise missing(
            f"{metadata.json_file} for {name}, with images under {metadata.get('image_root')}"
        )
    if not (records := DatasetCatalog.get(name)):
        raise InputError(f"{name} is empty")
    return [ImageRecord.of(record) if isinstance(record, dict) else record for record in records]
