"""`gtr-plus train`."""

import argparse
import shlex
from pathlib import Path
from typing import Any

from gtr_plus.cli.track import DEVICE_ARGUMENT, IMAGE_SIZE_ARGUMENT


def add_parser(commands: Any) -> None:
    summary = (
        "Fine-tune a model on labelled sequences, and write DIR/gtr_plus.pth. Needs Detectron2."
    )
    add = commands.add_parser(
        "train", help="learn from your footage", description=summary
    ).add_argument
    data = "sequences with gt/gt.txt, as MOTChallenge has them or CVAT exports them"
    add("--data", type=Path, required=True, metavar="DIR", help=data)
    output = "folder for the model (default: output/trained)"
    add("--output", type=Path, default=Path("output/trained"), metavar="DIR", help=output)
    add(
        "--weights",
        metavar="FILE",
        help="the checkpoint to start from, or open (default: the shipped one)",
    )
    add(
        "--detections",
        metavar="NAME",
        help="use each sequence's det/NAME.txt (default: det, if any)",
    )
    detectors = "YOLO weights or name, or a Hugging Face model (default: yolov8n.pt)"
    add("--detector", metavar="NAME_OR_FILE", help=detectors)
    classes = "the detector's classes to use (default: those that match the labelled boxes)"
    add("--classes", nargs="+", metavar="CLASS", help=classes)
    add("--image-size", **IMAGE_SIZE_ARGUMENT)
    add("--device", **DEVICE_ARGUMENT)
    add(
        "--iterations", type=int, metavar="N", help="of training (default: one a frame, up to 2000)"
    )
    add("--seed", type=int, metavar="N", help="of training's random choices (default: 1)")
    add("--opts", nargs="+", default=[], metavar="KEY VALUE", help="changes to the config")


def run(args: argparse.Namespace) -> int:
    from tabulate import tabulate

    from gtr_plus.training import fine_tune  # without Detectron2, this says how to get it

    result = fine_tune(
        args.data,
        args.output,
        weights=args.weights,
        detections=args.detections,
        detector=args.detector,
        classes=args.classes,
        image_size=args.image_size,
        device=args.device,
        iterations=args.iterations,
        seed=args.seed,
        opts=args.opts,
    )
    scores = {"Before": result.before, "After": result.after}
    rows = [{"Held-out frames": name, **figures} for name, figures in scores.items()]
    print(tabulate(rows, "keys", floatfmt=".2f"), end="\n\n")
    if result.improved:
        print(f"Wrote the trained model to {result.weights}. Track with:")
    else:
        verdict = f"Training did not help, so {result.weights} is the model that it began with"
        print(f"{verdict}. Track with:")
    print(f"  {_track_command(args, result.weights, result.classes)}")
    return 0


def _track_command(args: argparse.Namespace, weights: Path, classes: list[str]) -> str:
    words = ["gtr-plus", "track", "--input", "SOURCE", "--output", "DIR", f"--weights={weights}"]
    if not classes:
        return shlex.join([*words, f"--detections={args.detections or 'det'}"])
    flags = {"detector": args.detector, "image-size": args.image_size}
    words += [f"--{flag}={value}" for flag, value in flags.items() if value]
    return shlex.join([*words, "--classes", *classes])
