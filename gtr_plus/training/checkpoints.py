"""Detectron2's checkpointer, held to GTR+'s format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.modeling import build_model

from gtr_plus.checkpoint.reading import (
    STOCK_ARCHITECTURE,
    find_checkpoint,
    read_checkpoint_file,
    read_settings,
)
from gtr_plus.errors import InputError
from gtr_plus.settings import ModelSettings
from gtr_plus.training.config import load_config
from gtr_plus.training.meta_arch import GTRPlus
from gtr_plus.utils.atomic import partial_file

MODEL_FILE = "gtr_plus.pth"
OPTIONAL_WEIGHTS = "similarity_weight", "confidence_weight", "motion_weight"
MOTION_WEIGHT_TENSORS = {"association.fusion.alpha", "association.fusion.beta"}


def misfits(trained: ModelSettings, wanted: ModelSettings) -> list[str]:
    """The settings that would need a new training. A term of the weights may be left out later."""
    return [
        name
        for name, value in vars(wanted).items()
        if getattr(trained, name) != value and (value or name not in OPTIONAL_WEIGHTS)
    ]


class Checkpointer(DetectionCheckpointer):
    """Its files open in `Tracker` too. It runs no code from a file, and leaves no weight random."""

    def __init__(self, model: GTRPlus, save_dir: str = "", **checkpointables: Any) -> None:
        super().__init__(model, save_dir, **checkpointables)
        self.will_train = bool(checkpointables)

    def save(self, name: str, **extras: Any) -> None:
        """Whenever the process is killed, `last_checkpoint` names a whole file."""
        if not (self.save_dir and self.save_to_disk):
            return
        path = Path(self.save_dir) / f"{name}.pth"
        self.logger.info(f"Saving checkpoint to {path}")
        states = {key: part.state_dict() for key, part in self.checkpointables.items()}
        self._write(path, self.model.state_dict(), states | extras)
        with partial_file(path.with_name("last_checkpoint")) as draft:
            draft.write_text(path.name)

    def save_model(self, path: Path) -> None:
        """With no optimizer state."""
        tensors = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        self._write(path, tensors, {})

    def _write(self, path: Path, tensors: dict[str, Any], extras: dict[str, Any]) -> None:
        with partial_file(path) as draft, draft.open("wb") as file:
            torch.save({"model": tensors, "gtr_plus": self.model.header(), **extras}, file)

    def load(self, path: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if not path:
            self._initialise_parts(set())
        elif not Path(path := str(find_checkpoint(path))).is_file():
            raise InputError(f"{path}: no such weights file")
        return super().load(path, *args, **kwargs)

    def _initialise_parts(self, supplied: set[str]) -> None:
        for part, _ in self.model.perception.named_children():
            if not any(name.startswith(f"perception.{part}.") for name in supplied):
                self.model.perception.initialise(part, self.will_train)

    def _load_file(self, filename: str) -> dict[str, Any]:
        content = _with_tensors(read_checkpoint_file(filename))
        trained, wanted = read_settings(content, filename)[0], self.model.association.settings
        for name in misfits(trained, wanted):
            key, old, new = name.upper(), getattr(trained, name), getattr(wanted, name)
            raise InputError(
                f"{filename} was trained with MODEL.ASSOCIATION.{key} {old}, not {new}"
            )
        own, stored = self.model.state_dict(), content["model"]
        parts = {"association", *(_part_of(name) for name in stored)}
        for name, tensor in own.items():
            if _part_of(name) in parts and (
                name not in stored or stored[name].shape != tensor.shape
            ):
                raise InputError(f"{filename} has no {name} that fits this config's model")
        self._check_architecture(content, filename)
        self._initialise_parts(set(stored))
        perception = self.model.perception
        if "detector" in parts and not perception.class_names:
            perception.class_names = content["gtr_plus"]["perception"]["MODEL"]["DETECTOR"][
                "CLASS_NAMES"
            ]
        return content | {
            "model": self.model.state_dict() | {k: stored[k] for k in stored if k in own}
        }

    def _check_architecture(self, content: dict[str, Any], filename: str) -> None:
        """Refuse a file whose meta-architecture or tensors this config's model would not run."""
        expected = content["gtr_plus"].get("architecture")
        actual = self.model.header().get("architecture", STOCK_ARCHITECTURE)
        if expected and expected != actual and not self.will_train:
            raise InputError(
                f"{filename} was trained with MODEL.META_ARCHITECTURE {expected}, not {actual}"
            )
        own, stored = self.model.state_dict().keys(), content["model"].keys()
        # A config may leave out a whole detector or backbone, or the motion term of the weights.
        own_parts = set(map(_part_of, own))
        for name in sorted(stored - own - MOTION_WEIGHT_TENSORS):
            if _part_of(name) in own_parts or not name.startswith("perception."):
                raise InputError(
                    f"{filename} has the tensor {name}, which this config's model does not use; "
                    "give the --plugin and the config that it was trained with"
                )
        missing = sorted(name for name in own - stored if not name.startswith("perception."))
        if missing and not self.will_train:
            raise InputError(f"{filename} has no {missing[0]} that fits this config's model")


def _with_tensors(value: Any) -> Any:
    """In place of arrays, through nested dicts and lists."""
    if isinstance(value, dict):
        return type(value)({key: _with_tensors(part) for key, part in value.items()})
    if isinstance(value, list):
        return list(map(_with_tensors, value))
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def _part_of(name: str) -> str:
    """The association, the detector or the backbone."""
    return name.removeprefix("perception.").partition(".")[0]


def load_model(
    weights: str | os.PathLike[str] | None = None,
    config_file: str | None = None,
    options: Sequence[Any] = (),
) -> GTRPlus:
    """Build the meta-architecture through Detectron2, ready to track.

    Args:
        weights: a checkpoint, or "open". By default the config's, or else the shipped one.
        config_file: by default, the config is the checkpoint's own.
        options: changes to the config, as KEY, VALUE, KEY, VALUE.

    Returns:
        The model in evaluation mode. Its `perception.open()` is the detector to give `track`.
    """
    cfg = load_config(config_file, options)
    weights = str(find_checkpoint(weights or cfg.MODEL.WEIGHTS or None))
    if not config_file:
        cfg = load_config(None, options, read_checkpoint_file(weights)["gtr_plus"])
    model = build_model(cfg).eval()
    Checkpointer(model).load(weights)
    return model
