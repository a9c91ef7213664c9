"""Teacher forcing: tracks a clip along its ground truth, with gradients through every token."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gtr_plus.checkpoint import Checkpoint
from gtr_plus.detectors import DetectorOutput
from gtr_plus.modeling.model import to_arrays, to_tensors
from gtr_plus.tracking.core import TrackerCore
from gtr_plus.tracking.inputs import read_detections
from gtr_plus.training.data.clips import Clip
from gtr_plus.training.losses import TrainingStep, move_targets
from gtr_plus.training.rollouts import Rollout


def teacher_forced_steps(
    clip: Clip, frames: list[DetectorOutput], features: Tensor, checkpoint: Checkpoint
) -> Iterator[TrainingStep]:
    """`features` holds those of all the frames' boxes, in order.

    The tracker stores arrays, which carry no gradient, so it is given row numbers to store.
    """
    model, device = checkpoint.model, checkpoint.model.device
    rollout = Rollout(clip, TrackerCore(model.settings, checkpoint.settings, row_shapes=(1, ())))
    features, first = features.to(device), 0
    tokens = torch.zeros(1, model.settings.channels, device=device)
    for output in frames:
        detections = read_detections(
            output.boxes, output.scores, None, checkpoint.settings.min_score
        )
        step = rollout.prepare(
            detections._replace(descriptors=(first + detections.rows).astype(np.float32))
        )
        first += len(output.boxes)
        graph = to_tensors(step.graph, device)
        graph = graph._replace(
            appearance=features[graph.appearance.long()],
            query_tokens=tokens[graph.query_tokens[..., 0].long()],
            window_tokens=tokens[graph.window_tokens.flatten().long()],
        )
        prediction = model(graph)
        rows = len(tokens) + np.arange(len(prediction.tokens))
        tokens = torch.cat([tokens, prediction.tokens])
        example = rollout.commit(
            step, to_arrays(prediction)._replace(tokens=rows[:, None]), forced=True
        )
        yield graph, prediction, move_targets(example.targets, device)
