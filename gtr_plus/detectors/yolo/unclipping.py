"""Restores the boxes that Ultralytics' predictors clip to the image. They have no option for it."""

from typing import Any

import torch
from torch import Tensor


def disable_clipping(predictor: Any, is_detr: bool) -> None:
    """Make a predictor return boxes that may extend past the image.

    Args:
        predictor: Ultralytics' predictor for upright boxes, which is called with one image.
        is_detr: whether it is RT-DETR's, whose rows are normalised centres and sizes.
    """
    from ultralytics.utils import ops

    method_name = "postprocess" if is_detr else "construct_results"
    build_results = getattr(predictor, method_name)

    def build_unclipped_results(predictions: Any, batch: Tensor, images: Any, **extras: Any) -> Any:
        rows = predictions[0].flatten(0, -2).float().clone()  # the predictor clips in place
        (results,) = build_results(predictions, batch, images, **extras)
        height, width = results.orig_shape
        if is_detr:
            boxes = rows[:, :4] * rows.new_tensor([width, height, width, height])
        else:
            boxes = ops.xyxy2xywh(rows[:, :4])
            boxes = ops.scale_boxes(batch.shape[2:], boxes, (height, width), xywh=True)
        boxes = ops.xywh2xyxy(boxes)
        if len(results):
            # The predictor drops and reorders rows, so match them by clipped box and score.
            keys = torch.hstack([ops.clip_boxes(boxes.clone(), (height, width)), rows[:, 4:5]])
            table = results.boxes.data
            indices = torch.cdist(table[:, :5].to(keys), keys, p=1).argmin(1)
            table[:, :4] = boxes[indices].to(table)
        return [results]

    setattr(predictor, method_name, build_unclipped_results)
