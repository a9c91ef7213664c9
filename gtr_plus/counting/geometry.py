"""Lines and polygons, and the test of a path against them."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
import shapely

from gtr_plus.errors import InputError
from gtr_plus.tracking.inputs import as_array

MAX_VERTICES = 1000
type Point = Sequence[float]
type FrameSize = tuple[float, float]


class Region:
    """A boundary that separates an inner side from an outer one."""

    boundary: Any  # a Shapely geometry

    def __init__(self, label: str, coordinates: Any, vertex_counts: range, syntax: str) -> None:
        values = as_array(coordinates, label).ravel()
        if len(values) % 2 or len(values) // 2 not in vertex_counts:
            raise InputError(f"{label} must be {syntax}")
        if not np.isfinite(values).all():
            raise InputError(f"{label} must be {syntax}, all finite")
        self.label = label
        self.vertices = values.reshape(-1, 2)

    def __repr__(self) -> str:
        return f"{self.label} {self.vertices.tolist()}"

    def require_inside(self, frame_size: FrameSize) -> None:
        """Raise `InputError` unless all vertices are pixel coordinates in the frame."""
        is_outside = ((self.vertices < 0) | (self.vertices > frame_size)).any(1)
        if is_outside.any():
            x, y = self.vertices[is_outside][0]
            raise InputError(
                f"{self.label} has the point {x:g},{y:g} outside the frame of "
                f"{frame_size[0]} x {frame_size[1]}; gtr-plus grid shows the coordinates"
            )
        if self.vertices.max() <= 1 < min(frame_size):
            raise InputError(f"{self.label} seems normalised to 0..1; give it in pixels")

    def find_intersections(self, start: Point, end: Point) -> np.ndarray:
        """Intersect a straight path with the boundary.

        Args:
            start: x and y of the path's first point.
            end: x and y of its last point.

        Returns:
            (n, 2): the points of intersection, in order from `start`.
        """
        points = shapely.get_coordinates(self.boundary & shapely.linestrings([start, end]))
        return points[np.linalg.norm(points - start, axis=1).argsort()]


class Line(Region):
    """A segment. Its inner side is the right of the image if it runs from top to bottom."""

    def __init__(self, name: str, coordinates: Any) -> None:
        super().__init__(f"the line {name!r}", coordinates, range(2, 3), "x1,y1,x2,y2")
        self.boundary = shapely.LineString(self.vertices)
        if not self.boundary.length:
            raise InputError(f"{self.label} has no length")
        dx, dy = (self.vertices[1] - self.vertices[0]).tolist()
        self.normal = dy / self.boundary.length, -dx / self.boundary.length  # points inwards

    def compute_depths(self, points: np.ndarray) -> np.ndarray:
        """Return the (n,) distances of (n, 2) points from the infinite line, negative outside."""
        dx, dy = self.vertices[1] - self.vertices[0]
        offsets = points - self.vertices[0]
        return (offsets[:, 0] * dy - offsets[:, 1] * dx) / self.boundary.length

    def project_size(self, width: float, height: float) -> float:
        """Return a box's extent across the line."""
        return abs(self.normal[0]) * width + abs(self.normal[1]) * height


class Polygon(Region):
    """A simple polygon. Its boundary belongs to its inner side."""

    def __init__(self, label: str, coordinates: Any) -> None:
        syntax = f"x1,y1,x2,y2,x3,y3, with 3 to {MAX_VERTICES} corners"
        super().__init__(label, coordinates, range(3, MAX_VERTICES + 1), syntax)
        if not shapely.MultiPoint(self.vertices).convex_hull.area:
            raise InputError(f"{label} has no area; give its corners in order around it")
        self._polygon = shapely.Polygon(self.vertices)
        if not self._polygon.is_valid:
            raise InputError(
                f"{label} has edges that cross or touch; give its corners in order around it"
            )
        self.boundary = self._polygon.exterior
        self._passable_boundary = self.boundary

    def clip_to_frame(self, frame_size: FrameSize) -> Self:
        """Return a copy whose depths ignore the edges on the frame's border.

        An anchor is clamped to the frame, so it cannot leave through such an edge.
        """
        clipped = copy.copy(self)
        frame = shapely.box(0, 0, *get_anchor_limits(frame_size))
        clipped._passable_boundary = (self.boundary & frame) - frame.exterior
        return clipped

    def contains_points(self, points: np.ndarray) -> np.ndarray:
        """Return (n,) booleans for (n, 2) points."""
        shapely.prepare(self._polygon)  # a no-op except at first, and after unpickling
        return shapely.intersects_xy(self._polygon, points)

    def compute_depths(self, points: np.ndarray) -> np.ndarray:
        """Return the (n,) distances of (n, 2) points from the boundary, negative outside."""
        distances = shapely.distance(self._passable_boundary, shapely.points(points))
        distances[np.isnan(distances)] = np.inf  # the polygon is the whole frame
        return np.where(self.contains_points(points), distances, -np.maximum(distances, 1e-12))

    def project_size(self, width: float, height: float) -> float:
        """Return a box's smallest extent across an edge."""
        return min(width, height)

    def sample_path(self, start: Point, end: Point) -> np.ndarray:
        """Return the (n, 2) midpoints of the pieces into which the boundary cuts a path."""
        cuts = [np.array(start), *self.find_intersections(start, end), np.array(end)]
        return np.array([(first + second) / 2 for first, second in pairwise(cuts)])

    def is_in_core(self, point: Point, fraction: float) -> bool:
        """Test whether an inner point's depth is at least `fraction` of the local thickness."""
        nearest = shapely.shortest_line(self._passable_boundary, shapely.Point(point))
        if nearest is None or not nearest.length:
            return False
        origin = shapely.get_coordinates(nearest)[0]
        return len(self.find_intersections(point, origin + (point - origin) / fraction)) > 0


def get_anchor_limits(frame_size: FrameSize) -> list[float]:
    """Return the largest x and y of an anchor: the last pixel, unless the frame is normalised."""
    return [side - 1 if side > 1 else side for side in frame_size]
