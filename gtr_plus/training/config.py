"""GTR+'s keys in a Detectron2 config, and how a config is loaded."""

import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import torch
import yaml
from detectron2.config import CfgNode, get_cfg
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.utils.file_io import PathManager

from gtr_plus.checkpoint.reading import STOCK_ARCHITECTURE
from gtr_plus.errors import InputError
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.training.data.augmentation import AugmentationSettings
from gtr_plus.training.data.frame_clips import FrameSettings

_plugin_configs: dict[str, Callable[[CfgNode], None]] = {}
PathManager.set_logging(False)  # iopath's telemetry, which prints a traceback as it fails


def add_gtr_plus_config(cfg: CfgNode) -> None:
    """Add GTR+'s keys. Those of a settings class are its fields, in capitals."""
    cfg.MODEL.DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    cfg.MODEL.ASSOCIATION = settings_node(ModelSettings())
    cfg.TRACKER = settings_node(TrackerSettings())
    # Of the confidence's loss; 0 is plain cross-entropy, which keeps confidences calibrated.
    cfg.MODEL.FOCAL_GAMMA = 0.0

    cfg.MODEL.DETECTOR = detector = CfgNode()
    # YOLO weights, a Hugging Face name or a Detectron2 config. Empty means detection files.
    detector.NAME = ""
    detector.CLASSES = []  # those to track; empty means all
    detector.IMAGE_SIZE = 0  # the long side, outside training; 0 is the detector's own, or 640
    # The rest is for a Detectron2 detector.
    detector.OPTS = []  # KEY, VALUE, ... for its config
    detector.WEIGHTS = ""  # its first weights; MODEL.WEIGHTS overrides them
    detector.FROZEN = True
    detector.CLIP_BOXES = True  # to the image; the training boxes too
    detector.CLASS_NAMES = []  # by default, those of its config's first training set

    # Read when MODEL.ASSOCIATION.APPEARANCE_CHANNELS is above 0.
    cfg.MODEL.APPEARANCE = appearance = CfgNode()
    appearance.SOURCE = "detector"  # its own maps; or "backbone", that of MODEL.BACKBONE
    appearance.LAYERS = []  # a backbone's by name, or YOLO's by number (empty: the head's inputs)
    appearance.WEIGHTS = ""  # the backbone's first weights

    cfg.INPUT.CLIPS = settings_node(AugmentationSettings())  # without RoI features
    cfg.INPUT.FRAMES = settings_node(FrameSettings())  # with them
    # How often each of DATASETS.TRAIN is drawn. Empty means equally often.
    cfg.DATASETS.TRAIN_RATIOS = ()
    # Processes that load clips. Without RoI features they also track them, with weights that are a
    # few iterations old, so only 0 gives the same model on every run.
    cfg.DATALOADER.NUM_WORKERS = 0
    # Without RoI features, this many clips are tracked side by side,
    cfg.DATALOADER.ROLLOUT_CLIPS = 128
    # each iteration tracks this many new frames,
    cfg.DATALOADER.ROLLOUT_FRAMES = 16
    # and SOLVER.IMS_PER_BATCH frames come from the latest so many. With them, a batch is clips.
    cfg.DATALOADER.REPLAY_FRAMES = 12000

    # A checkpoint, or "open", that training starts from if MODEL.WEIGHTS is empty. Evaluation and
    # tracking never read it.
    cfg.SOLVER.INITIAL_WEIGHTS = ""
    cfg.SOLVER.OPTIMIZER = "muon"  # or "adamw", or "adam"
    cfg.SOLVER.BACKBONE_MULTIPLIER = 1.0  # of the learning rate


def settings_node(settings: Any) -> CfgNode:
    return CfgNode({name.upper(): value for name, value in asdict(settings).items()})


def node_fields(node: CfgNode) -> dict[str, Any]:
    """The keyword arguments of the settings class that a node mirrors."""
    return {name.lower(): value for name, value in node.items()}


def load_plugins(plugins: Sequence[str]) -> None:
    """Each is MODULE, which registers things, or MODULE:FUNCTION, which also adds config keys."""
    if plugins and "" not in sys.path:
        sys.path.append("")  # the working directory, where such projects are run from
    for plugin in plugins:
        name, _, function = plugin.partition(":")
        try:
            module = importlib.import_module(name)
            if function:
                _plugin_configs[plugin] = getattr(module, function)
        except (AttributeError, ImportError) as error:
            raise InputError(f"cannot load the plugin {plugin}: {error}") from error


def plain_config() -> CfgNode:
    """Detectron2's defaults, and the plugins'."""
    cfg = get_cfg()
    for add_keys in _plugin_configs.values():
        add_keys(cfg)
    return cfg


def merge_config(
    cfg: CfgNode, path: str | Path | None, options: Sequence[Any], trusted: bool = False
) -> CfgNode:
    """Only a `trusted` file may hold Python code."""
    try:
        if path:
            changes = _flatten_config(CfgNode.load_yaml_with_base(str(path), allow_unsafe=trusted))
            with _accept_integers(cfg, changes):
                cfg.merge_from_file(str(path), allow_unsafe=trusted)
        for index in range(0, len(options), 2):
            option = list(options[index : index + 2])
            with _accept_integers(cfg, {option[0]: cfg._decode_cfg_value(option[-1])}):
                cfg.merge_from_list(option)
    except TypeError as error:  # Detectron2 takes the file's shape on trust
        raise InputError(f"bad config: {path} is empty, or has a wrong type: {error}") from error
    except (AssertionError, AttributeError, KeyError, OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"bad config: {' '.join(str(error).split())}") from error
    cfg.freeze()
    return cfg


def _flatten_config(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of `node` by their dotted keys."""
    leaves: dict[str, Any] = {}
    for key, value in node.items():
        name = f"{prefix}{key}"
        leaves |= _flatten_config(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return leaves


@contextmanager
def _accept_integers(cfg: CfgNode, changes: Mapping[str, Any]) -> Iterator[None]:
    """Let a merge of `changes` set float keys to integers, which yacs takes for a type mismatch."""
    current = _flatten_config(cfg)
    keys = [
        key.split(".")
        for key, value in changes.items()
        if type(value) is int and isinstance(current.get(key), float)
    ]
    leaves = [(reduce(getitem, parents, cfg), name) for *parents, name in keys]
    for node, name in leaves:
        node[name] = 0
    yield
    for node, name in leaves:
        node[name] = float(node[name])


def load_config(
    path: str | Path | None, options: Sequence[Any] = (), header: dict[str, Any] | None = None
) -> CfgNode:
    """Make a frozen config: the defaults, then `header`, the file and `options`, in that order.

    Args:
        path: a YAML file, or None.
        options: KEY, VALUE, KEY, VALUE.
        header: a checkpoint's "gtr_plus" entry, whose settings replace the defaults.
    """
    cfg = plain_config()
    add_gtr_plus_config(cfg)
    cfg.MODEL.META_ARCHITECTURE = (header or {}).get("architecture", STOCK_ARCHITECTURE)
    if header is not None:
        try:
            cfg.merge_from_other_cfg(CfgNode(header.get("perception", {})))
        except KeyError as error:
            raise InputError(f"the checkpoint needs its --plugin: {error.args[0]}") from None
        cfg.MODEL.ASSOCIATION = settings_node(ModelSettings(**header["model"]))
        cfg.TRACKER = settings_node(TrackerSettings(**header["tracker"]))
    merge_config(cfg, path, options)
    _follow_given_settings(cfg, path, options)
    if (name := cfg.MODEL.META_ARCHITECTURE) not in META_ARCH_REGISTRY:
        raise InputError(
            f"bad config: MODEL.META_ARCHITECTURE should be GTRPlus, not {name!r}, "
            "unless a --plugin registers that"
        )
    return cfg


def _follow_given_settings(cfg: CfgNode, path: str | Path | None, options: Sequence[Any]) -> None:
    """As `TrackerSettings.changed` does for keywords."""
    in_file = CfgNode.load_yaml_with_base(str(path)).get("TRACKER", {}) if path else {}
    keys = [*in_file, *(key.removeprefix("TRACKER.") for key in options[::2])]
    settings = TrackerSettings(**node_fields(cfg.TRACKER))
    for name, value in settings.followers([key.lower() for key in keys]).items():
        cfg.TRACKER[name.upper()] = value
