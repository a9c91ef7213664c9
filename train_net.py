#!/usr/bin/env python
"""Train or evaluate GTR+ with Detectron2. DETECTRON2_DATASETS names the data root.

With MODEL.DEVICE cpu, --num-gpus N runs N processes on the CPU.
"""

import argparse
import sys
from typing import Any

from gtr_plus.errors import InputError, require_detectron2

try:
    require_detectron2()
except InputError as error:
    sys.exit(f"error: {error}")

from detectron2.engine import default_argument_parser, default_setup
from detectron2.evaluation import verify_results
from detectron2.utils import comm
from detectron2.utils.logger import setup_logger

from gtr_plus.checkpoint import SHIPPED_WEIGHTS
from gtr_plus.cli.track import PLUGIN_ARGUMENT
from gtr_plus.training import Trainer, load_config
from gtr_plus.training.checkpoints import Checkpointer
from gtr_plus.training.config import load_plugins
from gtr_plus.training.launch import launch


def main(args: argparse.Namespace) -> Any:
    load_plugins(args.plugin)  # each process needs them
    cfg = load_config(args.config_file, args.opts)
    default_setup(cfg, args)
    setup_logger(cfg.OUTPUT_DIR, comm.get_rank(), name="gtr_plus")
    if args.eval_only:
        model = Trainer.build_model(cfg)
        weights = cfg.MODEL.WEIGHTS or str(SHIPPED_WEIGHTS)
        Checkpointer(model, cfg.OUTPUT_DIR).resume_or_load(weights, resume=args.resume)
        results = Trainer.test(cfg, model)
        if comm.is_main_process():
            verify_results(cfg, results)
        return results
    trainer = Trainer(cfg)
    trainer.resume_or_load(resume=args.resume)
    return trainer.train()


if __name__ == "__main__":
    parser = default_argument_parser(epilog=__doc__)
    parser.allow_abbrev = False
    parser.add_argument("--plugin", **PLUGIN_ARGUMENT)
    args = parser.parse_args()
    try:
        load_plugins(args.plugin)
        launch(main, args, load_config(args.config_file, args.opts).MODEL.DEVICE)
    except InputError as error:
        sys.exit(f"error: {error}")
