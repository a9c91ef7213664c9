"""The losses of matching, confidence and box refinement."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from detectron2.structures import Boxes
from detectron2.structures.boxes import matched_pairwise_iou
from fvcore.nn import giou_loss, sigmoid_focal_loss
from torch import Tensor

from gtr_plus.modeling.graph import Graph, Prediction, apply_deltas
from gtr_plus.modeling.schema import CUE_INJECTED
from gtr_plus.modeling.sparse import LOGIT_LIMIT, group_sum
from gtr_plus.settings import ModelSettings
from gtr_plus.training.targets import Targets

ZERO_TARGET_IOU, FULL_TARGET_IOU = 0.25, 0.7
BOX_WEIGHT = 2.0
TrainingStep = tuple[Graph[Tensor], Prediction[Tensor], Targets[Tensor]]


def move_targets(targets: Targets[Any], device: torch.device) -> Targets[Tensor]:
    """Convert `targets`, of arrays or tensors, to tensors on `device`."""
    return Targets(*(torch.as_tensor(field).to(device, non_blocking=True) for field in targets))


def null_cross_entropy(logits: Tensor, matches: Tensor, group: Tensor, groups: int) -> Tensor:
    """Each group's cross-entropy under `null_softmax`; with no match, the null option is right."""
    logits = logits.clamp(max=LOGIT_LIMIT)
    return group_sum(logits.exp(), group, groups).log1p() - group_sum(
        logits * matches, group, groups
    )


def association_losses(
    steps: Iterable[TrainingStep], settings: ModelSettings, focal_gamma: float
) -> dict[str, Tensor]:
    """Means over all the steps' candidates."""
    totals: dict[str, Any] = defaultdict(float)
    count = 0
    for graph, prediction, targets in steps:
        count += len(targets.boxes)
        losses = {"loss_match": match_loss(graph, prediction.match_logits, targets, settings)}
        if settings.box_head:
            losses |= head_losses(graph, prediction, targets, focal_gamma)
        for name, loss in losses.items():
            totals[name] = totals[name] + loss
    return {name: total / max(count, 1) for name, total in totals.items()}


def match_loss(
    graph: Graph[Tensor], logits: Tensor, targets: Targets[Tensor], settings: ModelSettings
) -> Tensor:
    tracks, candidates = targets.track_weights, targets.candidate_weights
    if settings.queries_from == "detections":
        # A proposal is a copy of an old token, so it would teach nothing.
        weights = candidates * (1 - graph.cues[:, CUE_INJECTED])
        together = logits.new_zeros(len(tracks), len(candidates), dtype=torch.bool)
        together[graph.pair_track, graph.pair_candidate] = targets.matches
        by_frame = null_cross_entropy(
            logits, together[graph.window_tracks], graph.window_frames, len(logits)
        )
        return by_frame.sum(0) @ weights / max(len(graph.window_frames.unique()), 1)
    loss = tracks @ null_cross_entropy(logits, targets.matches, graph.pair_track, len(tracks))
    if settings.geometry:
        loss = loss + candidates @ null_cross_entropy(
            logits, targets.matches, graph.pair_candidate, len(candidates)
        )
    return loss


def head_losses(
    graph: Graph[Tensor],
    prediction: Prediction[Tensor],
    targets: Targets[Tensor],
    focal_gamma: float,
) -> dict[str, Tensor]:
    """Focal loss on the confidences, and L1 and GIoU on the refined boxes."""
    pairs = len(targets.matches)
    refined = apply_deltas(targets.boxes[graph.pair_candidate], prediction.box_deltas)
    if not refined.isfinite().all():  # GIoU would call them bad boxes
        raise FloatingPointError("the model has diverged; lower SOLVER.BASE_LR")
    real = targets.loss_mask[:pairs] & (targets.confidence_targets[:pairs] > 0)
    boxes, true_boxes = refined[real], targets.true_boxes[:pairs][real]
    sizes = (true_boxes[:, 2:] - true_boxes[:, :2]).tile(2)

    # Confidence is in the box as it will be reported, so a loose fit has a lower target.
    reported = Boxes(torch.cat([refined.detach(), targets.boxes]))
    overlap = matched_pairwise_iou(reported, Boxes(targets.true_boxes)).nan_to_num()
    fit = ((overlap - ZERO_TARGET_IOU) / (FULL_TARGET_IOU - ZERO_TARGET_IOU)).clamp(0, 1)
    logits = torch.cat([prediction.confidence_logits, prediction.birth_logits])
    confidences = targets.loss_mask * sigmoid_focal_loss(
        logits, fit * targets.confidence_targets, gamma=focal_gamma
    )
    return {
        "loss_confidence": confidences.sum(),
        "loss_l1": BOX_WEIGHT * ((boxes - true_boxes).abs() / sizes).sum() / 4,
        "loss_giou": BOX_WEIGHT * giou_loss(boxes, true_boxes).sum(),
    }
