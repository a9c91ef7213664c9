"""The options `--line`, `--zone` and `--ignore`."""

import argparse
from collections.abc import Callable
from typing import Any

from gtr_plus.errors import InputError

POLYGON = "X1,Y1,X2,Y2,X3,Y3..."
OPTIONS = {
    "line": (
        "NAME=X1,Y1,X2,Y2",
        "count crossings of this line; with @N after it, in source N alone",
    ),
    "zone": (f"NAME={POLYGON}", "count visits to this polygon, and the time spent in it"),
    "ignore": (POLYGON, "drop detections whose anchor is in this polygon"),
}


def add_region_arguments(add: Callable[..., Any]) -> None:
    for option, (form, purpose) in OPTIONS.items():
        add(f"--{option}", action="append", default=[], metavar=form, help=purpose)


def read_regions(args: argparse.Namespace, sources: int) -> list[dict[str, Any]]:
    """For each source, as `track_to_files` takes them."""
    regions: list[dict[str, Any]] = [
        {"lines": {}, "zones": {}, "ignore": []} for _ in range(sources)
    ]
    for option, (form, _) in OPTIONS.items():
        for text in getattr(args, option):
            name, _, rest = text.rpartition("=")
            numbers, marked, source = rest.partition("@")
            try:
                coordinates = [float(number) for number in numbers.split(",")]
                if bool(name.strip()) == (option == "ignore"):
                    raise ValueError
            except ValueError:
                raise InputError(f"--{option} must be {form}, not {text!r}") from None
            if marked and not (source.isdecimal() and 1 <= int(source) <= sources):
                raise InputError(f"--{option} {text!r}: @ must be followed by 1 to {sources}")
            for own in [regions[int(source) - 1]] if marked else regions:
                if option == "ignore":
                    own["ignore"].append(coordinates)
                elif own[f"{option}s"].setdefault(name, coordinates) is not coordinates:
                    raise InputError(f"two {option}s are named {name!r}")
    return regions
