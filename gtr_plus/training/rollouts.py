"""Training batches from the tracker's own histories, mistakes included."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gtr_plus.checkpoint import Checkpoint
from gtr_plus.modeling.graph import Graph, Prediction, join_graphs
from gtr_plus.tracking.appearance.base import View
from gtr_plus.tracking.core import FrameInput, Step, TrackerCore
from gtr_plus.tracking.inputs import Detections, add_embeddings, read_detections
from gtr_plus.tracking.motion.camera import CameraMove
from gtr_plus.tracking.points import PointScale, squares
from gtr_plus.tracking.results import centres
from gtr_plus.training.data.clips import Clip
from gtr_plus.training.targets import TargetAssigner, Targets, join_targets

CERTAIN_LOGIT = 10.0
BLIND_PROPOSALS = 0.15  # of the clips; offline passes keep the appearance of detections alone
SPARSE_FRAME_SIZE = 2  # candidates; it bounds the sampling weight of an empty frame
FIRST_FILL = 0.05  # of the replay, so that the first batches after a resume are not all alike


class Example(NamedTuple):
    """One frame, as the tracker met it."""

    graph: Graph[np.ndarray]
    targets: Targets[np.ndarray]


def join_examples(examples: Sequence[Example]) -> Example:
    """Lay frames side by side in one graph, for a model with a causal encoder."""
    graphs, targets = zip(*examples, strict=True)
    return Example(join_graphs(graphs), join_targets(targets))


class Rollout:
    """One clip being tracked."""

    def __init__(self, clip: Clip, core: TrackerCore, blind_proposals: bool = False) -> None:
        self.blind_proposals = blind_proposals
        self.clip, self.core, self.assigner = clip, core, TargetAssigner(clip.truth)
        self.point_scale, self.point_side = PointScale(), 0.0

    @property
    def finished(self) -> bool:
        return self.core.frame == len(self.clip)

    def prepare(self, detections: Detections | None = None) -> Step:
        """By default, with the clip's own detections."""
        clip, frame = self.clip, self.core.frame
        if detections is None:
            detections = self._detect(frame)
        earlier = max(frame - 1, 0)
        step_seconds = clip.times[min(earlier + 1, len(clip) - 1)] - clip.times[earlier]
        now, motion = float(clip.times[frame]), clip.camera_motion(frame)
        uses_pixels = clip.picture and self.core.appearance.uses_pixels
        picture = clip.picture(frame) if clip.picture and uses_pixels else None
        if self.blind_proposals and uses_pixels:
            descriptors = self.core.appearance.extract(detections, View(picture, clip.size))
            detections, picture = detections._replace(descriptors=descriptors), None
        camera = CameraMove(motion, cut=False)
        return self.core.prepare(
            FrameInput(
                detections, now, float(step_seconds), camera, clip.size, picture, self.point_side
            )
        )

    def _detect(self, frame: int) -> Detections:
        clip, rows = self.clip, self.clip.detections.at(frame)
        boxes, least = rows.boxes, self.core.settings.min_score
        if clip.as_points:
            self.point_side = self.point_scale.update(centres(boxes), rows.scores)
            boxes = squares(centres(boxes), self.point_side)
        detections = read_detections(boxes, rows.scores, None, least)
        embeddings = clip.embed and clip.embed(frame, rows.boxes)
        return add_embeddings(detections, embeddings, len(boxes), 0)

    def commit(
        self, step: Step, prediction: Prediction[np.ndarray], forced: bool = False
    ) -> Example:
        """If `forced`, the tracker is made to link and start the right tracks."""
        truth = self.clip.truth.at(self.core.frame - 1)
        if self.point_side:
            truth = replace(truth, boxes=squares(centres(truth.boxes), self.point_side))
        answer = self.assigner.answer(truth, self.core.table, step)
        if forced:
            births = np.where(answer.shows >= 0, CERTAIN_LOGIT, prediction.birth_logits)
            prediction = prediction._replace(birth_logits=births)
        outcome = self.core.commit(
            step, prediction, np.flatnonzero(answer.matches) if forced else None
        )
        return Example(step.graph, self.assigner.label(answer, step, outcome))


def rollout_batches(
    clips: Iterable[Clip],
    checkpoint: Checkpoint,
    *,
    side_by_side: int,
    new_frames: int,
    replay_frames: int,
    batch_size: int,
) -> Iterator[list[Example]]:
    """Endless batches. `checkpoint` holds the model in training, so histories improve with it."""
    random = np.random.default_rng(np.random.randint(2**31))
    supply = iter(clips)

    def start(clip: Clip) -> Rollout:
        # The exit rule would end tracks whose return the model has to learn from.
        core = TrackerCore(
            checkpoint.model.settings, replace(checkpoint.settings, exit_seconds=0.0)
        )
        return Rollout(clip, core, blind_proposals=random.random() < BLIND_PROPOSALS)

    # Short first clips end at different times, so that old and young tracks are always mixed.
    firsts = (next(supply) for _ in range(side_by_side))
    rollouts = [start(c.take(np.arange(1 + random.integers(len(c))))) for c in firsts]
    replay: list[Example] = []
    # A loss is a mean over candidates, so uniform draws would all but ignore sparse scenes.
    weights = np.zeros(replay_frames)
    made = 0
    while True:
        turn = random.choice(side_by_side, min(new_frames, side_by_side), replace=False)
        steps = [rollouts[index].prepare() for index in turn]
        predictions = checkpoint.model.predict_many([step.graph for step in steps])
        for index, step, prediction in zip(turn, steps, predictions, strict=True):
            slot = made % replay_frames
            replay[slot : slot + 1] = [rollouts[index].commit(step, prediction)]
            weights[slot] = (len(step.graph.cues) + SPARSE_FRAME_SIZE) ** -0.5
            made += 1
            if rollouts[index].finished:
                rollouts[index] = start(next(supply))
        if made >= FIRST_FILL * replay_frames:
            drawn = random.choice(replay_frames, batch_size, p=weights / weights.sum())
            yield [replay[index] for index in drawn]
