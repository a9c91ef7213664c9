"""`gtr-plus track`, which is also `demo.py`."""

import argparse
from pathlib import Path
from typing import Any

from gtr_plus.cli.regions import add_region_arguments, read_regions
from gtr_plus.io.formats.writers import FORMATS

IMAGE_SIZE_ARGUMENT: dict[str, Any] = {
    "type": int,
    "metavar": "PIXELS",
    "help": "the detector's long side (default: its own)",
}
DEVICE_ARGUMENT = {"help": "the detector's: cpu, cuda, cuda:1 (default: cuda if there is one)"}
PLUGIN_ARGUMENT: dict[str, Any] = {
    "action": "append",
    "default": [],
    "metavar": "MODULE[:FUNCTION]",
    "help": "import a Detectron2 project, and call its function that adds config keys",
}


def add_parser(commands: Any) -> None:
    summary = "Write DIR/NAME.txt (MOTChallenge rows) and DIR/NAME.mp4 for each source."
    add = commands.add_parser("track", help="track videos", description=summary).add_argument
    sources = "videos, folders of images, MOTChallenge sequence folders, camera indices or URLs"
    add("--input", nargs="+", required=True, metavar="SOURCE", help=sources)
    add("--output", type=Path, required=True, metavar="DIR", help="folder for the results")
    formats = "also write the results in these formats"
    add("--format", nargs="+", action="extend", default=[], choices=FORMATS, help=formats)
    detectors = (
        "a model of Ultralytics' (.pt, ONNX, OpenVINO or TensorRT) or its name, a Hugging Face "
        "model or a Detectron2 config (default: yolov8n.pt)"
    )
    add("--detector", metavar="NAME_OR_FILE", help=detectors)
    add("--classes", nargs="+", metavar="CLASS", help="names or numbers to track (default: all)")
    conf = "the detector score that a track must reach before it is reported (default: 0.3)"
    add("--conf", type=float, metavar="SCORE", help=conf)
    files = (
        "use det/NAME.txt of each sequence folder, or this file or folder, in place of a detector"
    )
    add("--detections", metavar="NAME_OR_FILE", help=files)
    columns = "the headings of a detection file's fields, as in frame=t,x1=left"
    add("--columns", action="append", metavar="FIELD=HEADING,...", help=columns)
    add("--image-size", **IMAGE_SIZE_ARGUMENT)
    tiles = "also detect on N x N overlapping tiles, for small objects"
    add("--tiles", type=int, default=1, metavar="N", help=tiles)
    precision = "the detector's: auto, fp32, fp16 on CUDA, or int8 for YOLO on a CPU"
    add("--precision", default="auto", metavar="KIND", help=precision)
    add_region_arguments(add)
    anchor = "the point of a box that lines, zones and --ignore test (default: bottom)"
    add("--anchor", default="bottom", metavar="bottom|center", help=anchor)
    add("--start", type=float, metavar="SECONDS", help="begin here; frames keep their numbers")
    add("--end", type=float, metavar="SECONDS", help="stop before here")
    split = "start new files for a camera or stream after so long"
    add("--split", type=float, metavar="SECONDS", help=split)
    strides = (
        "detect on every Nth frame; auto skips frames while the tracks are steady or nothing moves"
    )
    add("--stride", type=_stride, default=1, metavar="N|auto", help=strides)
    add("--device", **DEVICE_ARGUMENT)
    add("--fps", type=float, help="frame rate of folders of images (default: 30)")
    delay = "frames to wait, to confirm tracks and fill gaps; 0 gives the online result"
    add("--look-ahead", type=int, metavar="FRAMES", help=delay)
    add("--offline", action="store_true", help="read each file whole, then join and fill tracks")
    add("--no-video", action="store_true", help="write the result files alone")
    add("--show", action="store_true", help="also show the tracks in a window; q or Esc stops")
    patience = "for how long to try a lost camera or stream again (default: 60)"
    add("--reconnect", type=float, metavar="SECONDS", help=patience)
    add("--redo", action="store_true", help="also track sources that an earlier run finished")
    add("--weights", metavar="FILE", help="a GTR+ checkpoint, or open (default: the shipped one)")
    add("--config-file", metavar="FILE", help="build the model from this Detectron2 config")
    add("--opts", nargs="+", default=[], metavar="KEY VALUE", help="changes to the config")
    add("--plugin", **PLUGIN_ARGUMENT)


def run(args: argparse.Namespace) -> int:
    from gtr_plus.inference.runner import track_to_files

    settings = {"look_ahead": args.look_ahead, "conf": args.conf}
    statistics = track_to_files(
        args.input,
        args.output,
        args.detector,
        formats=args.format,
        video=not args.no_video,
        show=args.show,
        redo=args.redo,
        detections=args.detections,
        columns=args.columns and ",".join(args.columns),
        classes=args.classes,
        image_size=args.image_size,
        device=args.device,
        precision=args.precision,
        tiles=args.tiles,
        regions=read_regions(args, len(args.input)),
        anchor=args.anchor,
        start=args.start,
        end=args.end,
        split=args.split,
        stride=args.stride,
        offline=args.offline,
        fps=args.fps,
        reconnect=args.reconnect,
        weights=args.weights,
        config_file=args.config_file,
        opts=args.opts,
        plugins=args.plugin,
        **{name: value for name, value in settings.items() if value is not None},
    )
    return int(bool(statistics.failed))


def _stride(text: str) -> int | str:
    """The pipeline checks the value, for every caller."""
    try:
        return int(text)
    except ValueError:
        return text
