"""Draws training clips from several sets, by ratio."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog, build_detection_train_loader
from detectron2.utils import comm
from torch.utils.data import Dataset, Sampler

from gtr_plus.errors import InputError
from gtr_plus.training.data.catalog import read_set
from gtr_plus.training.data.categories import map_classes
from gtr_plus.training.data.records import Record

Mapper = Callable[[Record, np.random.Generator], Any]


class Mixture(Dataset[Any]):
    """Endless. Draw n depends on the seed and n alone, so a resumed run goes on where it was."""

    def __init__(self, cfg: CfgNode, mapper: Mapper) -> None:
        names = cfg.DATASETS.TRAIN
        ratios = cfg.DATASETS.TRAIN_RATIOS or [1] * len(names)
        if not names or len(ratios) != len(names) or min(ratios) <= 0:
            raise InputError("DATASETS.TRAIN must name a set, and TRAIN_RATIOS a share for each")
        self.records: list[Record] = []
        shares = []
        for name, ratio in zip(names, ratios, strict=True):
            self.records += (records := _in_classes_of(names[0], name, read_set(name)))
            lengths = np.array([record.length for record in records])
            shares.append(lengths / lengths.sum() * ratio / sum(ratios))
        self.bounds, self.mapper = np.concatenate(shares).cumsum()[:-1], mapper
        self.seed = cfg.SEED if cfg.SEED >= 0 else comm.shared_random_seed()

    def __getitem__(self, draw: int) -> Any:
        random = np.random.default_rng((self.seed, draw))
        index = int(self.bounds.searchsorted(random.random()))
        return self.mapper(self.records[index], random)


def _in_classes_of(first: str, name: str, records: list[Record]) -> list[Record]:
    """The first set fixes the classes. Objects of a class that it lacks become distractors."""
    own, wanted = (MetadataCatalog.get(n).get("thing_classes") for n in (name, first))
    if not own or not wanted or own == wanted:
        return records
    if not (class_map := map_classes(dict(enumerate(own)), wanted)):
        raise InputError(f"{name} has none of the classes of {first}")
    labels = tuple(class_map.get(label, -1) for label in range(len(own)))
    return [replace(record, class_map=labels) for record in records]


class DrawSampler(Sampler[int]):
    """This process's share of the draws."""

    def __init__(self, first: int) -> None:
        self.first, self.step = first + comm.get_rank(), comm.get_world_size()

    def __iter__(self) -> Iterator[int]:
        return count(self.first, self.step)


def build_clip_loader(cfg: CfgNode, mixture: Mixture, batch_size: int, first_draw: int) -> Any:
    """`batch_size` is over all processes."""
    if batch_size % comm.get_world_size():
        raise InputError("the number of processes must divide SOLVER.IMS_PER_BATCH")
    return build_detection_train_loader(
        mixture,
        mapper=None,
        sampler=DrawSampler(first_draw),
        total_batch_size=batch_size,
        aspect_ratio_grouping=False,
        num_workers=cfg.DATALOADER.NUM_WORKERS,
    )
