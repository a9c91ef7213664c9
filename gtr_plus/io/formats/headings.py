"""The known column headings. A heading matches exactly, after folding case and separators."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from string import ascii_lowercase
from typing import NamedTuple

from gtr_plus.errors import InputError

type ColumnsOption = Mapping[str, str] | str | None


class Meaning(NamedTuple):
    field: str
    rank: int  # of two headings for one field, the one with the lower rank is read


type HeadingTable = Mapping[str, Meaning]


def fold_heading(heading: str) -> str:
    """Return a heading's letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _combine_words(*choices: str) -> list[str]:
    """Concatenate one word of each space-separated list in every way. A "-" is no word."""
    return ["".join(words).replace("-", "") for words in product(*map(str.split, choices))]


def _build_table(fields: Mapping[str, Sequence[Sequence[str]]]) -> dict[str, Meaning]:
    """Index each field's groups of headings, which are in order of rank."""
    return {
        heading: Meaning(field, rank)
        for field, groups in fields.items()
        for rank, group in enumerate(groups)
        for heading in group
    }


_BOX = "b bb bbox box boundingbox"
_UNIT = "- px pix pixel pixels"
_CENTRE = "c center centre centroid"
_NUMBER = "- id idx index no nr num number"
_SCORE = "conf confidence confidencescore confscore score scores prob probability"
_FRAME = [_combine_words("frame", _NUMBER), [*_combine_words("image img", _NUMBER), "f"]]


def _list_axis_fields(axis: str, start: str, end: str, size: str) -> dict[str, list[list[str]]]:
    any_box = f"- {_BOX}"
    minimum = f"{start} {axis}1 {axis}min min{axis} {axis}tl tl{axis} topleft{axis} {axis}{start}"
    maximum = f"{end} {axis}2 {axis}max max{axis} {axis}br br{axis} bottomright{axis} {axis}{end}"
    return {
        # "bx" and "by" are left out: they are the centre as often as the corner.
        axis: [
            _combine_words(any_box, minimum, _UNIT),
            _combine_words(_BOX.removeprefix("b "), axis, _UNIT),
            _combine_words(axis, _UNIT),
        ],
        f"{axis}0": [_combine_words(any_box, f"{axis}0", _UNIT)],
        f"{axis}2": [_combine_words(any_box, maximum, _UNIT)],
        f"c{axis}": [
            _combine_words(any_box, _CENTRE, axis, _UNIT)
            + _combine_words(any_box, axis, _CENTRE, _UNIT)
        ],
        size[0]: [
            _combine_words(_BOX, f"{size} {size[0]}", _UNIT),
            _combine_words(f"{size} {size[0]}", _UNIT),
        ],
    }


BARE_RANK = 2  # of "x" and "y", which are a corner in a box's row and also serve for points
BOX_HEADINGS = _build_table(
    {
        "frame": _FRAME,
        "id": [
            _combine_words("track tracker tracking", "id"),
            _combine_words("- object obj target instance", "id"),
            _combine_words("track object identity", "- number"),
        ],
        **_list_axis_fields("x", "left", "right", "width"),
        **_list_axis_fields("y", "top", "bottom", "height"),
        # Our own files have the track's score first, and the detector's as detection_score.
        "score": [_combine_words(_SCORE), _combine_words("det detection", _SCORE)],
        "class": [
            _combine_words("class cls", "- id idx index"),
            _combine_words("category label", "- id"),
        ],
        "class_name": [_combine_words("class cls category label", "name"), ["name"]],
        "counts": [_combine_words("counts flag active consider considered notignored")],
        "visibility": [_combine_words("vis visibility", "- ratio")],
        # These are recognised only so that they are not dropped silently, or taken for others.
        "z": [_combine_words("z z0 z1 z2 zmin zmax cz zc centerz zcenter", f"{_UNIT} m mm um")],
        "x3": [_combine_words("x y", "3 4")],
        "angle": [_combine_words("angle rotation theta", "- deg degrees rad radians")],
        "unused": [
            _combine_words("seconds time timestamp date detected area intensity brightness mass"),
            _combine_words("image img frame video", "width height w h"),
        ],
    }
)
CAMERA_FIELDS = "a11", "a12", "tx", "a21", "a22", "ty"
_LETTER = " ".join(["-", *ascii_lowercase])
CAMERA_HEADINGS = _build_table(
    {"frame": _FRAME}
    | {
        field: [[field, *_combine_words(_LETTER, element)]]
        for field, element in zip(CAMERA_FIELDS, ("11", "12", "13", "21", "22", "23"), strict=True)
    }
)
GEOMETRY_FIELDS = "x", "y", "w", "h", "x2", "y2", "cx", "cy"
MAPPABLE_FIELDS = "frame", "id", *GEOMETRY_FIELDS, "score", "class", "class_name"


def parse_columns(columns: ColumnsOption) -> dict[str, str]:
    """Validate the option `columns`.

    Args:
        columns: a heading for each field, as a mapping or as "FIELD=HEADING,...". A field may go
            by any of its known headings, and an empty heading means that the file has none.

    Returns:
        The headings by the names in MAPPABLE_FIELDS.
    """
    syntax = f"columns must be FIELD=HEADING,..., as in frame=t,x1=left, not {columns!r}"
    if isinstance(columns, str):
        pairs = [tuple(item.split("=", 1)) for item in columns.split(",")]
    elif isinstance(columns, Mapping | None):
        pairs = list((columns or {}).items())
    else:
        raise InputError(syntax)
    headings: dict[str, str] = {}
    for pair in pairs:
        if len(pair) != 2 or not all(isinstance(part, str) for part in pair):
            raise InputError(syntax)
        meaning = BOX_HEADINGS.get(fold_heading(pair[0]))
        if meaning is None or meaning.field not in MAPPABLE_FIELDS:
            raise InputError(
                f"columns has no field {pair[0]!r}; the fields are x1, y1, "
                f"{', '.join(MAPPABLE_FIELDS)}"
            )
        heading = pair[1].strip()
        if meaning.field in headings or (heading and heading in headings.values()):
            raise InputError(f"columns repeats the field or the heading of {'='.join(pair)}")
        headings[meaning.field] = heading
    return headings
