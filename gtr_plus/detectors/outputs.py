"""Reads what other libraries' detectors return, with any masks, keypoints and oriented boxes."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from scipy.special import expit

from gtr_plus.detectors.base import DetectorOutput
from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.tracking.inputs import as_array
from gtr_plus.tracking.interop import Detectron2, Supervision, Ultralytics, library_of, read_content
from gtr_plus.tracking.masks import Mask

MASK_THRESHOLD = 0.5  # of a probability, as in torchvision and Detectron2


def read_output(given: Any, size: Size) -> tuple[DetectorOutput, Mapping[int, str]]:
    """One image's detections, and the names of their classes as far as they tell them.

    Args:
        given: what `Tracker.update` takes, a tuple of its first arguments, boxes alone,
            torchvision's dict, or a list that holds one such object.
        size: of the frame. Ultralytics' `Results` of a smaller copy are scaled to it.
    """
    if isinstance(given, DetectorOutput):
        return given, {}
    if isinstance(given, list) and len(given) == 1 and _is_object(given[0]):
        (given,) = given
    library = library_of(given)
    boxes, scores, classes = read_content(*_arguments(given))[0][:3]
    boxes = as_array(boxes, "boxes")
    boxes = boxes if boxes.size else boxes.reshape(0, 4)
    scores = np.ones(len(boxes)) if scores is None else as_array(scores, "scores")
    classes = np.zeros(len(boxes), int) if classes is None else as_array(classes, "classes")
    output = DetectorOutput(boxes, scores, classes)
    if isinstance(library, Ultralytics):
        return _from_results(given, output, size), given.names
    if isinstance(library, Supervision):
        output = output._replace(
            masks=None if given.mask is None else _masks(given.mask, size),
            oriented_boxes=given.data.get("xyxyxyxy"),
        )
        names = map(str, given.data.get("class_name", ()))
        return output, dict(zip(classes.astype(int).tolist(), names, strict=False))
    if isinstance(library, Detectron2):
        return _add_detectron2_shapes(output, given.get_fields(), size), {}
    if isinstance(given, Mapping):
        return _add_torchvision_shapes(output, given, size), {}
    return output, {}


def scale_output(output: DetectorOutput, scale: np.ndarray) -> DetectorOutput:
    """Convert a model's output on a resized image to the frame's pixels.

    Args:
        output: from `read_output`, whose masks already have the frame's size.
        scale: (2,), the frame's width and height over the image's.

    Returns:
        The same rows with scaled boxes, keypoints and oriented boxes, and integer classes.
    """
    output = output._replace(
        boxes=output.boxes * np.tile(scale, 2), classes=output.classes.astype(int)
    )
    if output.keypoints is not None:
        output = output._replace(keypoints=output.keypoints * (*scale, 1))
    if output.oriented_boxes is not None:
        output = output._replace(oriented_boxes=output.oriented_boxes * scale)
    return output


def _add_torchvision_shapes(
    output: DetectorOutput, fields: Mapping[str, Any], size: Size
) -> DetectorOutput:
    if fields.get("masks") is not None:
        output = output._replace(masks=_read_masks(fields["masks"], len(output.boxes), size))
    if fields.get("keypoints") is not None:
        keypoints = _read_keypoints(fields["keypoints"], len(output.boxes))
        if fields.get("keypoints_scores") is not None:  # logits; the third column is always 1
            logits = as_array(fields["keypoints_scores"], "keypoints_scores")
            if logits.shape != keypoints.shape[:2]:
                raise InputError(
                    f"return keypoints_scores of shape {keypoints.shape[:2]}, not {logits.shape}"
                )
            keypoints[..., 2] = expit(logits)
        output = output._replace(keypoints=keypoints)
    return output


def _add_detectron2_shapes(
    output: DetectorOutput, fields: Mapping[str, Any], size: Size
) -> DetectorOutput:
    masks, keypoints, boxes = (
        getattr(fields.get(name), "tensor", fields.get(name))  # unwraps `BitMasks` and the like
        for name in ("pred_masks", "pred_keypoints", "pred_boxes")
    )
    if getattr(masks, "ndim", 0) == 4:  # with do_postprocess=False, each covers only its box
        output = output._replace(masks=_paste_box_masks(masks, output.boxes, size))
    elif masks is not None:
        output = output._replace(masks=_read_masks(masks, len(output.boxes), size))
    if keypoints is not None:
        output = output._replace(keypoints=_read_keypoints(keypoints, len(output.boxes)))
    if boxes is not None and boxes.shape[1:] == (5,):
        # Detectron2's angles are counterclockwise, and OpenCV's clockwise.
        corners = [
            cv2.boxPoints(((x, y), (width, height), -degrees))
            for x, y, width, height, degrees in boxes.tolist()
        ]
        output = output._replace(oriented_boxes=np.array(corners, float).reshape(-1, 4, 2))
    return output


def _read_masks(masks: Any, box_count: int, size: Size) -> np.ndarray:
    """Convert (n, height, width) or (n, 1, height, width) booleans or probabilities to `Mask`s."""
    masks = masks if hasattr(masks, "shape") else as_array(masks, "masks")
    shape = tuple(masks.shape)
    is_stack = len(shape) >= 3 and shape[1:-2] in ((), (1,)) and all(shape[-2:])
    if shape[:1] != (box_count,) or (box_count and not is_stack):
        raise InputError(f"return masks of shape ({box_count}, height, width), not {shape}")
    return _masks((_binarize_mask(mask) for mask in masks), size)


def _binarize_mask(mask: Any) -> np.ndarray:
    pixels = mask.reshape(mask.shape[-2:]) > MASK_THRESHOLD
    return np.asarray(pixels.cpu() if hasattr(pixels, "cpu") else pixels)


def _paste_box_masks(masks: Any, boxes: np.ndarray, size: Size) -> np.ndarray:
    """Convert (n, 1, side, side) probabilities, each of which covers its box, to `Mask`s."""
    pasted = []
    for mask, box in zip(masks, np.nan_to_num(boxes), strict=True):
        pixels = _binarize_mask(mask).astype(np.uint8)
        scale_x, scale_y = (box[2:] - box[:2]) / pixels.shape[::-1]
        # The offsets align pixel centres.
        transform = np.array(
            [[scale_x, 0, box[0] + (scale_x - 1) / 2], [0, scale_y, box[1] + (scale_y - 1) / 2]]
        )
        frame_pixels = cv2.warpAffine(pixels, transform, size, flags=cv2.INTER_NEAREST)
        pasted.append(Mask.of(frame_pixels, size))
    return np.array(pasted, object)


def _read_keypoints(values: Any, box_count: int) -> np.ndarray:
    """Convert (n, k, 2) or (n, k, 3) to (n, k, 3). A missing score is 1."""
    keypoints = as_array(values, "keypoints")
    if not box_count and not keypoints.size:
        return np.zeros((0, keypoints.shape[1] if keypoints.ndim == 3 else 0, 3))
    if keypoints.shape[:1] != (box_count,) or keypoints.shape[2:] not in ((2,), (3,)):
        raise InputError(f"return keypoints of shape ({box_count}, k, 3), not {keypoints.shape}")
    if keypoints.shape[2] == 2:
        return np.dstack([keypoints, np.ones(keypoints.shape[:2])])
    return keypoints


def _is_object(given: Any) -> bool:
    return isinstance(given, Mapping) or library_of(given) is not None


def _arguments(given: Any) -> tuple[Any, Any, Any]:
    if isinstance(given, Mapping) and "boxes" in given:
        return given["boxes"], given.get("scores"), given.get("labels")
    if isinstance(given, tuple) and len(given) in (2, 3):
        return given[0], given[1], given[2] if len(given) == 3 else None
    if given is None or _is_object(given):
        return given, None, None
    try:
        table = as_array(given, "boxes")
    except InputError:
        return given, None, None  # `read_content` says what it takes
    return table, np.ones(len(table)) if table.shape[1:] == (4,) else None, None


def _from_results(results: Any, output: DetectorOutput, size: Size) -> DetectorOutput:
    if results.obb is not None:
        output = output._replace(oriented_boxes=as_array(results.obb.xyxyxyxy, "obb"))
    if results.keypoints is not None:
        keypoints = _read_keypoints(results.keypoints.data, len(results.keypoints.data))
        output = output._replace(keypoints=keypoints)
    output = scale_output(output, np.divide(size, results.orig_shape[::-1]))
    if results.masks is not None:
        masks = results.masks.data.cpu().numpy()
        output = output._replace(masks=_masks(_unpadded(masks, results.orig_shape), size))
    return output


def _unpadded(masks: np.ndarray, image_shape: tuple[int, int]) -> np.ndarray:
    """Ultralytics' masks cover the network's input, in whose middle the image lies."""
    scale = np.divide(masks.shape[1:], image_shape).min()
    height, width = (scale * np.array(image_shape)).round().astype(int)
    top, left = (masks.shape[1] - height) // 2, (masks.shape[2] - width) // 2
    return masks[:, top : top + height, left : left + width]


def _masks(stack: Any, size: Size) -> np.ndarray:
    return np.array([Mask.of(pixels, size) for pixels in stack], object)
