"""`gtr-plus grid`."""

import argparse
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

from gtr_plus.cli.regions import add_region_arguments, read_regions
from gtr_plus.errors import InputError


def add_parser(commands: Any) -> None:
    summary = "Write a source's first frame as DIR/NAME.grid.png, with a grid of its coordinates."
    add = commands.add_parser("grid", help="find coordinates", description=summary).add_argument
    add("--input", required=True, metavar="SOURCE", help="as for track")
    add("--output", type=Path, required=True, metavar="DIR", help="folder for the picture")
    add("--start", type=float, metavar="SECONDS", help="take the frame from here")
    add_region_arguments(add)


def run(args: argparse.Namespace) -> int:
    import cv2

    from gtr_plus.counting.counter import TrackCounter
    from gtr_plus.counting.regions import Regions
    from gtr_plus.io.overlays import draw_grid, draw_regions
    from gtr_plus.io.sources.opening import open_source, read_span
    from gtr_plus.utils.atomic import partial_file

    regions = Regions.from_coordinates(**read_regions(args, 1)[0])
    source = open_source(args.input, span=read_span(args.start, None))
    if source.read_pictures is None:
        raise InputError(f"{source.label} has no frames to draw on")
    regions.require_inside(source.size)
    with closing(source.frames()) as frames:
        image = next(frames).image()
    draw_grid(image)
    draw_regions(image, regions, TrackCounter.from_regions(regions).totals())
    args.output.mkdir(parents=True, exist_ok=True)
    with partial_file(path := args.output / f"{source.name}.grid.png") as draft:
        draft.write_bytes(cv2.imencode(".png", image)[1].tobytes())
    print(f"wrote {path}, of {source.size[0]} x {source.size[1]} pixels", file=sys.stderr)
    return 0
