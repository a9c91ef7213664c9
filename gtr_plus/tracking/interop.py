"""supervision's `Detections`, Ultralytics' `Results` and Detectron2's `Instances`, in and out.

They are known by the names of their types, so that none of these libraries has to be imported.
"""

import sys
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from gtr_plus.errors import InputError
from gtr_plus.tracking.inputs import are_points, as_array, is_picture, read_frame_size


class Content(NamedTuple):
    """What such an object holds for the tracker."""

    boxes: Any  # upright, as x1, y1, x2, y2
    scores: Any = None
    classes: Any = None
    size: tuple[float, float] | None = None
    picture: np.ndarray | None = None


class Library(Protocol):
    def read(self, given: Any) -> Content: ...

    def pick(self, given: Any, rows: list[int], ids: np.ndarray) -> Any:
        """These rows of every field, with ids in place of any that were there."""

    def build(self, given: Any, ids: Any, boxes: Any, scores: Any, classes: Any) -> Any:
        """An object of the same image that holds only these columns."""


class Supervision:
    def read(self, given: Any) -> Content:
        return Content(given.xyxy, given.confidence, given.class_id)

    def pick(self, given: Any, rows: list[int], ids: np.ndarray) -> Any:
        picked = given[np.array(rows, int)]
        picked.tracker_id = ids
        return picked

    def build(self, given: Any, ids: Any, boxes: Any, scores: Any, classes: Any) -> Any:
        return type(given)(
            boxes,
            confidence=scores,
            class_id=classes,
            tracker_id=ids,
            metadata=dict(given.metadata),
        )


class Ultralytics:
    """A row of its boxes, upright or oriented, is the shape, an id if any, the score and class."""

    def read(self, given: Any) -> Content:
        if (boxes := given.boxes if given.obb is None else given.obb) is None:
            raise InputError("these Results hold no boxes; the model must detect objects")
        picture = given.orig_img if is_picture(given.orig_img) else None
        size = read_frame_size(given.orig_shape[::-1])
        return Content(boxes.xyxy, boxes.conf, boxes.cls, size, picture)

    def pick(self, given: Any, rows: list[int], ids: np.ndarray) -> Any:
        picked = given[rows]
        field, width = ("boxes", 4) if given.obb is None else ("obb", 5)
        boxes = getattr(picked, field)
        values = as_array(boxes.data, field)
        table = self._table(given, values[:, :width], ids, values[:, -2:])
        setattr(picked, field, type(boxes)(table, given.orig_shape))
        return picked

    def build(self, given: Any, ids: Any, boxes: Any, scores: Any, classes: Any) -> Any:
        table = self._table(given, boxes, ids, scores, classes)
        return type(given)(given.orig_img, given.path, given.names, table, speed=given.speed)

    def _table(self, given: Any, *columns: np.ndarray) -> Any:
        """Never in half precision, which would give two tracks one id from 2,048 on."""
        model = (given.boxes if given.obb is None else given.obb).data
        table = np.column_stack(columns).astype(np.float32)
        return table if isinstance(model, np.ndarray) else _tensor(table).to(model.device)


class Detectron2:
    def read(self, given: Any) -> Content:
        fields, (height, width) = given.get_fields(), given.image_size
        if fields and "pred_boxes" not in fields:
            raise InputError(f"these Instances have no pred_boxes, only {', '.join(fields)}")
        boxes = as_array(self._boxes(given), "pred_boxes")
        if boxes.shape[1:] == (5,):
            boxes = _around_rotated(boxes)
        size = read_frame_size((width, height))
        return Content(boxes, fields.get("scores"), fields.get("pred_classes"), size)

    def pick(self, given: Any, rows: list[int], ids: np.ndarray) -> Any:
        fields = {  # its own indexing fails on fields that are lists
            name: [values[row] for row in rows] if isinstance(values, list) else values[rows]
            for name, values in given.get_fields().items()
        }
        fields["track_ids"] = _tensor(ids).to(self._boxes(given).device)
        return type(given)(given.image_size, **fields)

    def build(self, given: Any, ids: Any, boxes: Any, scores: Any, classes: Any) -> Any:
        structures = sys.modules["detectron2.structures"]  # loaded, since it holds `Instances`
        return type(given)(
            given.image_size,
            pred_boxes=structures.Boxes(_tensor(boxes)),
            scores=_tensor(scores).float(),
            pred_classes=_tensor(classes),
            track_ids=_tensor(ids),
        ).to(self._boxes(given).device)

    def _boxes(self, given: Any) -> Any:
        boxes = given.get_fields().get("pred_boxes", np.zeros((0, 4)))
        return _tensor(getattr(boxes, "tensor", boxes))


def _tensor(values: Any) -> Any:
    return sys.modules["torch"].as_tensor(values)  # loaded, since the caller's objects hold tensors


def _around_rotated(boxes: np.ndarray) -> np.ndarray:
    """The upright boxes around (centre x, centre y, width, height, degrees)."""
    turn, sides = np.radians(boxes[:, 4:]), boxes[:, 2:4]
    reach = (np.abs(np.cos(turn)) * sides + np.abs(np.sin(turn)) * sides[:, ::-1]) / 2
    return np.hstack([boxes[:, :2] - reach, boxes[:, :2] + reach])


LIBRARIES: dict[tuple[str, str], Library] = {
    ("supervision", "Detections"): Supervision(),
    ("ultralytics", "Results"): Ultralytics(),
    ("detectron2", "Instances"): Detectron2(),
}


def library_of(given: object) -> Library | None:
    kind: type = type(given)
    return _library_of_type(kind)


@cache
def _library_of_type(kind: type) -> Library | None:
    names = ((base.__module__.partition(".")[0], base.__name__) for base in kind.__mro__)
    return next((LIBRARIES[name] for name in names if name in LIBRARIES), None)


def read_content(boxes: Any, scores: Any, classes: Any) -> tuple[Content, "Origin | None"]:
    """`Tracker.update`'s first three arguments, whether they are arrays or one object."""
    if (library := library_of(boxes)) is None:
        if scores is not None:
            return Content(boxes, scores, classes), None
        return _read_table(boxes, classes), None
    if scores is not None or classes is not None:
        raise InputError(
            f"{type(boxes).__name__} hold their scores and classes; give an image as frame="
        )
    content = library.read(boxes)
    if content.scores is None:
        content = content._replace(scores=np.ones(len(content.boxes)))
    return content, Origin(as_array(content.boxes, "boxes"))


def _read_table(given: Any, classes: Any) -> Content:
    """Points, or boxes whose scores and classes are further columns."""
    with suppress(InputError):
        table = as_array(given, "boxes")
        if table.shape[1:] == (5,):
            return Content(table[:, :4], table[:, 4], classes)
        if table.shape[1:] == (6,) and classes is None:
            return Content(table[:, :4], table[:, 4], table[:, 5])
        if table.shape[:1] == (0,) or are_points(table):
            return Content(table, None, classes)
    raise InputError(
        "give boxes and scores, an (n, 6) array, points, or one frame's Detections, Results or "
        f"Instances; this is one {type(given).__name__}"
    )


class Origin(NamedTuple):
    """Recognises the object that was tracked, without keeping its image and masks in memory."""

    boxes: np.ndarray

    def library_for(self, given: object) -> Library:
        library = library_of(given)
        if library is None or not np.array_equal(
            as_array(library.read(given).boxes, "boxes"), self.boxes, equal_nan=True
        ):
            raise InputError("these are not the detections that were tracked, row for row")
        return library
