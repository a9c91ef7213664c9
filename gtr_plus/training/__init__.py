"""The Detectron2 layer: config, meta-architecture, data, trainer and evaluator.

Importing it registers the meta-architecture. Tracking does not need it.
"""

# ruff: noqa: E402
from gtr_plus.errors import require_detectron2

require_detectron2()

from gtr_plus.training.checkpoints import load_model
from gtr_plus.training.config import add_gtr_plus_config, load_config, load_plugins
from gtr_plus.training.finetune.run import FineTuning, fine_tune
from gtr_plus.training.meta_arch import GTRPlus
from gtr_plus.training.trainer import Trainer

__all__ = [
    "FineTuning",
    "GTRPlus",
    "Trainer",
    "add_gtr_plus_config",
    "fine_tune",
    "load_config",
    "load_model",
    "load_plugins",
]
