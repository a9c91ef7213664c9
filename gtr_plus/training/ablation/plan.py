"""Turns a study's rows into runs of train_net.py. Rows with the same config share their runs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from gtr_plus.errors import InputError
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.training.ablation.study import Row
from gtr_plus.training.checkpoints import MODEL_FILE, misfits
from gtr_plus.training.config import load_config, node_fields
from gtr_plus.training.trainer import RESULTS_FILE
from gtr_plus.utils.hashing import fingerprint

TRAINING_ONLY = "SOLVER", "DATALOADER", "INPUT.CLIPS", "INPUT.FRAMES", "DATASETS.TRAIN"
# With detections as queries there is one query and no weight, so these keys would change nothing.
OF_TRACK_QUERIES = "QUERY_CHOICE", "_WEIGHT"


@dataclass(frozen=True)
class Run:
    arguments: tuple[str, ...]  # of train_net.py
    product: Path  # written whole, as the run ends

    @property
    def folder(self) -> Path:
        return self.product.parent


@dataclass(frozen=True)
class Variant:
    """A row's runs, one of each for each seed. If the row does not suit the config, why not."""

    row: Row
    trainings: tuple[Run, ...] = ()
    tests: tuple[Run, ...] = ()
    retrained: bool = False
    obstacle: str | None = None
    config: CfgNode | None = None  # with all of the row's changes


class Planner:
    def __init__(self, config_file: str, options: Sequence[str], seeds: Sequence[int]) -> None:
        self.config_file, self.options, self.seeds = config_file, list(options), seeds
        self.base = self._load({})
        self.output = Path(self.base.OUTPUT_DIR)
        if not self.base.DATASETS.TEST:
            raise InputError("DATASETS.TEST names no set to score on")

    def plan(self, row: Row) -> Variant:
        """A row with a wrong key is an error. One that this model cannot take has an obstacle."""
        changes = row.train | row.test
        if own := [key for key in changes if key in ("SEED", "OUTPUT_DIR")]:
            raise InputError(f"row {row.name!r} sets {own[0]}, which the study sets for each run")
        if row.detections:
            first = self.base.DATASETS.TEST[0].partition("@")[0]
            names = (first if name == "det" else f"{first}@{name}" for name in row.detections)
            changes["DATASETS.TEST"] = tuple(names)
        trained, tested = self._load(row.train), self._load(changes)
        try:
            models = [ModelSettings(**node_fields(c.MODEL.ASSOCIATION)) for c in (trained, tested)]
            TrackerSettings(**node_fields(tested.TRACKER))
        except InputError as error:
            return Variant(row, obstacle=str(error))
        if misfits(*models) or any(key.startswith(TRAINING_ONLY) for key in row.test):
            raise InputError(f"row {row.name!r} changes what is learned; move that under train")
        if row.detections and tested.MODEL.DETECTOR.NAME:
            return Variant(row, obstacle="this config runs its own detector")
        if models[1].queries_from != "tracks" and any(
            k.endswith(OF_TRACK_QUERIES) for k in changes
        ):
            return Variant(row, obstacle="this model has no queries to choose or weigh")
        if "MODEL.ASSOCIATION.LEARNED_WEIGHT" in changes and not models[1].geometry:
            return Variant(row, obstacle="learned trust needs geometry")

        model = self.output / self._folder_name(row.train, trained, self.base)
        test = self._folder_name(changes, tested, trained, tested.DATASETS.TEST)
        trainings, tests = [], []
        for seed in self.seeds:
            weights = model / f"seed-{seed}" / MODEL_FILE
            training = row.train | {"SEED": seed, "DATASETS.TEST": ()}
            trainings.append(self._run("--resume", training, weights))
            testing = changes | {"SEED": seed, "MODEL.WEIGHTS": str(weights)}
            tests.append(self._run("--eval-only", testing, weights.parent / test / RESULTS_FILE))
        return Variant(row, tuple(trainings), tuple(tests), trained != self.base, config=tested)

    def _pairs(self, changes: dict[str, Any]) -> list[str]:
        return self.options + [part for key, v in changes.items() for part in (key, repr(v))]

    def _load(self, changes: dict[str, Any]) -> CfgNode:
        return load_config(self.config_file, self._pairs(changes))

    def _run(self, flag: str, changes: dict[str, Any], product: Path) -> Run:
        pairs = self._pairs(changes | {"OUTPUT_DIR": str(product.parent)})
        return Run((flag, "--config-file", self.config_file, *pairs), product)

    def _folder_name(self, keys: dict[str, Any], cfg: CfgNode, base: CfgNode, *more: Any) -> str:
        """What differs from `base`, then a digest, so that no run of another config is reused."""
        changed = [key for key in sorted(keys) if _value(cfg, key) != _value(base, key)]
        words = "_".join(f"{key.rpartition('.')[2]}-{_value(cfg, key)}" for key in changed)
        content = cfg.clone()
        content.defrost()
        content.OUTPUT_DIR, content.SEED, content.DATASETS.TEST = "", 0, ()
        label = re.sub(r"[^\w.-]+", "", words.lower())[:80] or "base"
        return f"{label}-{fingerprint(content.dump(), *more)[:8]}"


def _value(cfg: CfgNode, key: str) -> Any:
    for part in key.split("."):
        cfg = cfg[part]
    return cfg
