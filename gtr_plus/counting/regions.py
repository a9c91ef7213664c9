"""The lines, zones and ignored polygons of a source, and the point of a box that they test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from gtr_plus.counting.geometry import FrameSize, Line, Polygon, get_anchor_limits
from gtr_plus.errors import InputError
from gtr_plus.utils.checks import check_value

MAX_REGIONS = 100
ANCHORS = "bottom", "center"
type Coordinates = Sequence[float] | Sequence[Sequence[float]] | np.ndarray


@dataclass(frozen=True)
class Regions:
    """All regions of one source."""

    lines: dict[str, Line] = field(default_factory=dict)
    zones: dict[str, Polygon] = field(default_factory=dict)
    ignored: tuple[Polygon, ...] = ()
    anchor: str = "bottom"

    @classmethod
    def from_coordinates(
        cls,
        lines: Mapping[str, Coordinates] | None = None,
        zones: Mapping[str, Coordinates] | None = None,
        ignore: Sequence[Coordinates] | None = None,
        anchor: str = "bottom",
    ) -> Self:
        """Validate the arguments of the same names of `track_to_files`."""
        for parameter, regions in (("lines", lines), ("zones", zones)):
            if not isinstance(regions, Mapping | None) or not all(
                isinstance(name, str) and name.strip() for name in regions or ()
            ):
                raise InputError(
                    f"{parameter} must each have a name, as in {{'door': (x1, y1, ...)}}"
                )
        ignored: Any = () if ignore is None else ignore
        if len(ignored) and _is_one_polygon(ignored):
            ignored = [ignored]
        return cls() | cls(
            {name: Line(name, values) for name, values in (lines or {}).items()},
            {name: Polygon(f"the zone {name!r}", values) for name, values in (zones or {}).items()},
            tuple(Polygon("an ignored polygon", values) for values in ignored),
            check_value("anchor", anchor, str, ANCHORS),
        )

    def __or__(self, other: Self) -> Self:
        """Return the regions of both operands, with the anchor of the right one."""
        names = [*self.lines, *self.zones, *other.lines, *other.zones]
        if len(names) + len(self.ignored) + len(other.ignored) > MAX_REGIONS:
            raise InputError(f"a source may have at most {MAX_REGIONS} lines and polygons")
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"two lines or zones are named {repeated[0]!r}")
        return type(self)(
            self.lines | other.lines,
            self.zones | other.zones,
            self.ignored + other.ignored,
            other.anchor,
        )

    @property
    def counted(self) -> dict[str, Line | Polygon]:
        return {**self.lines, **self.zones}

    def require_inside(self, frame_size: FrameSize) -> None:
        """Raise `InputError` unless every region lies in the frame."""
        for region in (*self.counted.values(), *self.ignored):
            region.require_inside(frame_size)

    def compute_anchors(self, boxes: np.ndarray, frame_size: FrameSize | None) -> np.ndarray:
        """Compute the point of each box that the regions test.

        Args:
            boxes: (n, 4) as x1, y1, x2, y2, or (n, 2) points.
            frame_size: (width, height) to clamp the anchors to, if it is known. Points are not
                clamped, since they may be in other units.

        Returns:
            (n, 2): x and y.
        """
        top_left = np.asarray(boxes[:, :2], float)
        bottom_right = np.asarray(boxes[:, -2:], float)
        anchors = (top_left + bottom_right) / 2
        if self.anchor == "bottom":
            anchors[:, 1] = bottom_right[:, 1]
        if frame_size is not None:
            is_box = (top_left != bottom_right).any(1)
            anchors[is_box] = anchors[is_box].clip(0, get_anchor_limits(frame_size))
        return anchors

    def find_unignored_rows(self, boxes: np.ndarray, frame_size: FrameSize) -> np.ndarray:
        """Return the indices of the boxes whose anchors are in no ignored polygon."""
        anchors = self.compute_anchors(boxes, frame_size)
        is_ignored = np.zeros(len(anchors), bool)
        for polygon in self.ignored:
            is_ignored |= polygon.contains_points(anchors)
        return np.flatnonzero(~is_ignored)


def _is_one_polygon(values: Any) -> bool:
    """Tell a polygon, which starts with a number or a pair of numbers, from a list of polygons."""
    return np.isscalar(values[0]) or (len(values[0]) == 2 and np.isscalar(values[0][0]))
