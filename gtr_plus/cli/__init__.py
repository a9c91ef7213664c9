"""The `gtr-plus` command. Each subcommand has `add_parser`, and `run`, which gives the exit status.

Heavy imports wait inside `run`, so that `--help` is quick.
"""

import argparse
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import gtr_plus
from gtr_plus.cli import evaluate, grid, track, train
from gtr_plus.errors import InputError
from gtr_plus.io.sources.addresses import safe_label
from gtr_plus.utils.signals import exit_status

COMMANDS = {"track": track, "grid": grid, "eval": evaluate, "train": train}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # or a new option could change an old one

    def error(self, message: str) -> NoReturn:
        """The message repeats a misplaced argument, which may be a URL with its password."""
        super().error(" ".join(safe_label(w) if ":" in w else w for w in message.split(" ")))


class _VersionAction(argparse.Action):
    """Unlike argparse's own, it reads the package's metadata only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print(f"{parser.prog} {gtr_plus.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="gtr-plus", description="GTR+, a multi-object tracker.")
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True)
    for command in COMMANDS.values():
        command.add_parser(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        return COMMANDS[args.command].run(args)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print("error: out of memory; give a shorter or smaller input", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        return exit_status(interrupt)
