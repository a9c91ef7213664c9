"""Chooses and reads the columns of a header that give a box or a point.

A heading that may be geometry and is not understood is an error. Any other is left unread.
"""

import logging
import re
from itertools import pairwise

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.io.formats.headings import BARE_RANK, GEOMETRY_FIELDS, fold_heading
from gtr_plus.io.formats.tables import MAPPED_RANK, Table

CORNERS = "x", "y", "x2", "y2"
TOP_LEFT_AND_SIZE = "x", "y", "w", "h"
CENTRE_AND_SIZE = "cx", "cy", "w", "h"
# In order of precedence. With corners, a width and a height may be those of the image.
LAYOUTS = CORNERS, TOP_LEFT_AND_SIZE, CENTRE_AND_SIZE, ("x", "y"), ("cx", "cy")
HEADER_HINT = (
    "head it frame, score and x,y,w,h (top left), x1,y1,x2,y2, cx,cy,w,h, or x,y (points); "
    "or for detections map its headings with --columns FIELD=HEADING,..."
)
# In an unknown heading beside x and y, each of these suggests that the rows are not 2D points.
GEOMETRY_WORDS = frozenset(
    (
        *("w", "h", "width", "height", "size", "extent", "length", "radius", "diameter"),
        *("z", "depth", "left", "top", "right", "bottom", "bb", "box", "bbox", "xyxy", "xywh"),
    )
)
ID_WORDS = frozenset(("id", "uid", "uuid", "idx", "index", "number", "no", "key"))


def read_box_columns(table: Table, frame_size: tuple[int, int] | None = None) -> np.ndarray:
    """Read the geometry of a table that has a header.

    Args:
        table: the rows.
        frame_size: (width, height) of the source, to tell the image's size from a box's.

    Returns:
        (n, 4): x1, y1, x2, y2. Both corners of a point are the same.
    """
    indices = _find_geometry_columns(table)
    layout = _choose_layout(table, indices)
    is_mapped = any(table.columns.get(name) for name in layout)
    if not is_mapped:
        _reject_polygons(table)
    if not table.columns.get(layout[0]):
        _reject_third_axis(table, indices[layout[0]])
    if len(layout) == 2 and not {"w", "h"} <= table.columns.keys():
        _check_points(table, layout, indices, is_mapped)
    values = np.column_stack([table.parse_numbers(indices[name], name) for name in layout])
    if len(layout) == 2:
        return np.tile(values, 2)
    _warn_if_rotated(table)
    if layout == CORNERS:
        return values
    sizes = values[:, 2:]
    if frame_size and len(sizes) and (sizes == frame_size).all() and "w" not in table.columns:
        raise table.make_header_error(
            f"{table.get_heading(indices['w'])!r} and {table.get_heading(indices['h'])!r} hold the "
            "frame's size in every row; map the box's with --columns, or give w=,h= for points"
        )
    top_left = values[:, :2] - sizes / 2 if layout == CENTRE_AND_SIZE else values[:, :2]
    return np.hstack([top_left, top_left + sizes])


def find_unknown_columns(table: Table) -> list[int]:
    """Return the indices of the headings that are not understood, apart from ids."""
    return [
        index
        for index, meaning in enumerate(table.meanings)
        if meaning is None
        and (words := split_heading(table.get_heading(index)))
        and ID_WORDS.isdisjoint(words)
    ]


def split_heading(heading: str) -> list[str]:
    """Return the lower-case words of a heading in snake_case, camelCase or prose."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())


def make_missing_field_error(table: Table, description: str) -> InputError:
    """Build the error for a header that lacks a field. It names the unknown headings."""
    unknown = [
        repr(table.get_heading(index)) for index, each in enumerate(table.meanings) if each is None
    ]
    details = f" (not understood: {', '.join(unknown)})" if unknown else ""
    return table.make_header_error(f"no heading means {description}{details}; {HEADER_HINT}")


def _find_geometry_columns(table: Table) -> dict[str, int]:
    indices = {}
    folded = [fold_heading(heading) for heading in table.header or []]
    for name in GEOMETRY_FIELDS:
        if folded[-3:] == ["x", "y", "z"] and name in ("x", "y") and name in folded[:-3]:
            # MOTChallenge's rows end with a position in the world.
            index: int | None = next(iter(table.find_columns(name)), None)
        else:
            index = table.find_column(name)
        if index is not None:
            indices[name] = index
    for axis in "xy":
        start = table.find_column(f"{axis}0")
        if start is None or axis in table.columns:
            continue
        if axis in indices and _get_rank(table, indices[axis]) < BARE_RANK:
            is_pair = f"{axis}1" in folded[indices[axis]] and f"{axis}2" not in indices
            if not is_pair:
                raise make_missing_field_error(table, f"one start and one end of {axis}")
            indices[f"{axis}2"] = indices[axis]  # x0,y0,x1,y1
        indices[axis] = start
    return indices


def _choose_layout(table: Table, indices: dict[str, int]) -> tuple[str, ...]:
    mapped = {name for name in GEOMETRY_FIELDS if table.columns.get(name)}
    has_extent = not indices.keys().isdisjoint(("w", "h", "x2", "y2"))
    for layout in LAYOUTS:
        if indices.keys() >= set(layout) >= mapped and (len(layout) == 4 or not has_extent):
            return layout
    layouts = [layout for layout in LAYOUTS if len(layout) == (4 if has_extent else 2)]
    nearest = max(layouts, key=lambda layout: len(indices.keys() & layout))
    missing = [name for name in nearest if name not in indices]
    if not missing:
        raise InputError(f"columns names {', '.join(sorted(mapped))}, which are not one box's")
    raise make_missing_field_error(table, " or ".join(missing))


def _get_rank(table: Table, index: int) -> int:
    meaning = table.meanings[index]
    return meaning.rank if meaning else MAPPED_RANK


def _reject_polygons(table: Table) -> None:
    if indices := table.find_columns("x3"):
        raise table.make_header_error(
            f"{table.get_heading(indices[0])!r} suggests a polygon; give the enclosing box, or "
            "name two opposite corners with --columns x1=,y1=,x2=,y2= and their headings"
        )


def _reject_third_axis(table: Table, x_index: int) -> None:
    bare_indices = [i for i in table.find_columns("x") if _get_rank(table, i) == BARE_RANK]
    if set(bare_indices) - {x_index}:
        return  # x, y and z are a position in the world, beside the box
    for index in table.find_columns("z"):
        if not set(table.get_cells(index)) <= {"", "-1", "-1.0"}:
            raise table.make_header_error(
                f"tracking is 2D, so it cannot use {table.get_heading(index)!r}; to leave that "
                "out, name the two axes with --columns x=HEADING,y=HEADING"
            )


def _check_points(
    table: Table, layout: tuple[str, ...], indices: dict[str, int], is_mapped: bool
) -> None:
    """Refuse to read points where other columns may give their size."""
    is_corner = layout[0] == "x" and _get_rank(table, indices["x"]) in range(BARE_RANK)
    if is_corner or table.find_columns("x0"):
        raise make_missing_field_error(table, "w and h, or x2 and y2")
    if is_mapped:
        return
    unknown = find_unknown_columns(table)
    suspects = [
        i for i in unknown if GEOMETRY_WORDS.intersection(split_heading(table.get_heading(i)))
    ]
    positive = [
        index
        for index in unknown
        if (values := table.try_parse_numbers(index)) is not None and np.all(values > 0)
    ]
    suspects += [i for pair in pairwise(positive) if pair[1] - pair[0] == 1 for i in pair]
    if suspects:
        headings = ", ".join(repr(table.get_heading(index)) for index in sorted(set(suspects)))
        raise table.make_header_error(
            f"{headings} may be geometry; map a size with --columns w=HEADING,h=HEADING, or give "
            "--columns w=,h= for points"
        )


def _warn_if_rotated(table: Table) -> None:
    for index in table.find_columns("angle")[:1]:
        if (angles := table.try_parse_numbers(index, blank=0)) is not None and angles.any():
            logging.getLogger(__name__).warning(
                f"{table.path}: {table.get_heading(index)!r} is not read, so the boxes are upright"
            )
