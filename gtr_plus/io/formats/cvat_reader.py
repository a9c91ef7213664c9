"""Reads the tracks of the format "CVAT for video 1.1"."""

import logging
import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from gtr_plus.errors import InputError

CORNER_ATTRIBUTES = "xtl", "ytl", "xbr", "ybr"
POINT_SHAPES = "points", "polygon", "polyline"
HEADER_BYTES = 512


def is_cvat_file(path: Path) -> bool:
    """Test whether a file starts as CVAT's XML does, whatever its suffix."""
    if not path.is_file():  # reading the start of a pipe would consume it
        return False
    try:
        with path.open("rb") as file:
            start = file.read(HEADER_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
    except OSError:
        return False
    return start.startswith(b"<") and b"<annotations" in start


def read_cvat_records(path: Path) -> list[dict[str, Any]]:
    """Read each visible shape of each track as the upright box that encloses it.

    Returns:
        For each, `frame` (from 1), `id`, `label`, `x1`, `y1`, `x2`, `y2` and `counts`. A rotated
        box also has `oriented_box`. A single point is a box with no size, and is left out if there
        are other shapes.
    """
    try:
        root = ElementTree.parse(path).getroot()
        tracks = root.findall("track")
        if root.tag != "annotations" or (root.find("image") is not None and not tracks):
            raise ValueError("it has no tracks")
        if len({track.get("task_id") for track in tracks}) > 1:
            raise ValueError("it holds several tasks; export each by itself")
        records = [
            {"id": track.get("id", index), "label": track.attrib["label"]} | record
            for index, track in enumerate(tracks)
            for shape in track
            if _is_visible(shape) and shape.tag != "attribute" and (record := _read_shape(shape))
        ]
        return _drop_points_among_boxes(path, records)
    except KeyError as error:
        problem = f"an element lacks the attribute {error}"
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        problem = str(error)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    raise InputError(f"{path} is not in the format CVAT for video: {problem}")


def _drop_points_among_boxes(path: Path, records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    boxes = [each for each in records if (each["x1"], each["y1"]) != (each["x2"], each["y2"])]
    if 0 < len(boxes) < len(records):
        logging.getLogger(__name__).warning(
            f"{path} has tracks of both boxes and single points; the points are left out"
        )
    return boxes or records


def _is_visible(shape: ElementTree.Element) -> bool:
    return shape.get("outside", "0").strip().lower() not in ("1", "true")


def _read_shape(shape: ElementTree.Element) -> dict[str, Any] | None:
    if not len(vertices := _read_vertices(shape)):
        return None
    is_ignored = shape.findtext("attribute[@name='ignored']", "").strip().lower() == "true"
    corners = [*vertices.min(0).tolist(), *vertices.max(0).tolist()]
    record: dict[str, Any] = dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True))
    record |= {"frame": int(shape.attrib["frame"]) + 1, "counts": int(not is_ignored)}
    if shape.tag == "box" and float(shape.get("rotation", 0)):
        record["oriented_box"] = vertices.tolist()
    return record


def _read_vertices(shape: ElementTree.Element) -> np.ndarray:
    """Return (n, 2) points whose enclosing box is that of the shape."""

    def read_attributes(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    angle = math.radians(float(shape.get("rotation", 0)))  # clockwise, about the centre
    rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    if shape.tag == "box":
        x1, y1, x2, y2 = read_attributes(*CORNER_ATTRIBUTES)
        corners = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])
        return (corners - corners.mean(0)) @ rotation + corners.mean(0) if angle else corners
    if shape.tag == "ellipse":
        centre = np.array(read_attributes("cx", "cy"))
        half_size = np.linalg.norm(np.diag(read_attributes("rx", "ry")) @ rotation, axis=0)
        return np.array([centre - half_size, centre + half_size])
    if shape.tag in POINT_SHAPES:
        points = [point.split(",") for point in shape.attrib["points"].strip("; ").split(";")]
        return np.array(points, float).reshape(len(points), 2)
    if shape.tag == "skeleton":
        joints = [_read_vertices(joint) for joint in shape.findall("points") if _is_visible(joint)]
        return np.vstack([np.zeros((0, 2)), *joints])
    if shape.tag == "mask":
        left, top, width, height = read_attributes("left", "top", "width", "height")
        return np.array([[left, top], [left + width, top + height]])
    if shape.tag == "cuboid":
        suffixes = [corner + face for corner in ("tl", "bl", "tr", "br") for face in "12"]
        return np.array([read_attributes(f"x{suffix}", f"y{suffix}") for suffix in suffixes])
    raise ValueError(f"a track has the unknown shape <{shape.tag}>")
