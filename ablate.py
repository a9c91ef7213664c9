#!/usr/bin/env python
"""Train and score variants of a config, and write tables and plots to OUTPUT_DIR/report.

Run it again to go on after an interruption. DETECTRON2_DATASETS names the data root.
"""

import argparse
import sys
from pathlib import Path

from gtr_plus.cli.track import PLUGIN_ARGUMENT
from gtr_plus.errors import InputError
from gtr_plus.utils.signals import exit_status

ROOT = Path(__file__).resolve().parent
ABLATIONS = ROOT / "configs" / "ablations"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(allow_abbrev=False, description=__doc__)
    add = parser.add_argument
    add("--config-file", default=str(ABLATIONS / "short.yaml"), metavar="FILE", help="to vary")
    add("--study", type=Path, default=ABLATIONS / "study.yaml", metavar="FILE", help="the variants")
    add("--table", action="append", metavar="NAME", help="repeat for several (default: all)")
    add("--jobs", type=int, default=1, metavar="N", help="runs at a time (default: 1)")
    add("--num-gpus", type=int, default=1, metavar="N", help="for each run (default: 1)")
    add("--plugin", **PLUGIN_ARGUMENT)
    add("opts", nargs=argparse.REMAINDER, metavar="KEY VALUE", help="changes to the config")
    return parser


def main(args: argparse.Namespace) -> None:
    from gtr_plus.training.ablation.origins import require_same_origins
    from gtr_plus.training.ablation.plan import Planner
    from gtr_plus.training.ablation.report import write_table
    from gtr_plus.training.ablation.running import finish_runs
    from gtr_plus.training.ablation.study import read_study
    from gtr_plus.training.config import load_plugins

    if args.jobs < 1:
        raise InputError("--jobs must be 1 or more")
    load_plugins(args.plugin)
    study = read_study(args.study)
    study = study.only(args.table) if args.table else study
    planner = Planner(args.config_file, args.opts, study.seeds)
    tables = [(table, [planner.plan(row) for row in table.rows]) for table in study.tables]
    variants = [variant for _, rows in tables for variant in rows]
    require_same_origins(planner.output, [v.config for v in variants if v.config], args.plugin)
    command = [str(ROOT / "train_net.py"), f"--num-gpus={args.num_gpus}"]
    command += [f"--plugin={plugin}" for plugin in args.plugin]
    finish_runs((run for v in variants for run in v.trainings), command, args.jobs, "training")
    finish_runs((run for v in variants for run in v.tests), command, args.jobs, "scoring")
    for table, rows in tables:
        print(write_table(table, rows, planner.output / "report"), end="\n\n")
    print(f"wrote the tables and plots to {planner.output / 'report'}", file=sys.stderr)


if __name__ == "__main__":
    arguments = build_parser().parse_args()
    try:
        main(arguments)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt as interrupt:
        sys.exit(exit_status(interrupt))
