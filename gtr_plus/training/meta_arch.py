"""GTR+ as a Detectron2 meta-architecture."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
import yaml
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from torch import Tensor, nn

from gtr_plus.checkpoint import Checkpoint
from gtr_plus.checkpoint.reading import STOCK_ARCHITECTURE
from gtr_plus.detectors import DetectorOutput
from gtr_plus.errors import InputError
from gtr_plus.inference.pipeline import FrameResult, track_source
from gtr_plus.io.frames import Frame
from gtr_plus.io.sources.opening import read_image
from gtr_plus.modeling.model import AssociationModel, to_tensors
from gtr_plus.settings import ModelSettings, TrackerSettings
from gtr_plus.training.config import node_fields
from gtr_plus.training.data.frame_clips import FrameClip
from gtr_plus.training.data.records import ImageRecord, Record
from gtr_plus.training.losses import association_losses, move_targets
from gtr_plus.training.perception.system import Perception
from gtr_plus.training.rollouts import Example
from gtr_plus.training.teacher_forcing import teacher_forced_steps


@META_ARCH_REGISTRY.register()
class GTRPlus(nn.Module):
    """GTR, GPAT, MQTFormer or GTR+, as the config says. It runs the tracker that users call."""

    @configurable
    def __init__(
        self,
        *,
        association: AssociationModel,
        perception: Perception,
        settings: TrackerSettings,
        focal_gamma: float = 0.0,
    ) -> None:
        super().__init__()
        self.association, self.perception = association, perception
        self.settings, self.focal_gamma = settings, focal_gamma

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        return {
            "association": AssociationModel(ModelSettings(**node_fields(cfg.MODEL.ASSOCIATION))),
            "perception": Perception(cfg),
            "settings": TrackerSettings(**node_fields(cfg.TRACKER)),
            "focal_gamma": cfg.MODEL.FOCAL_GAMMA,
        }

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.association, self.settings)

    def header(self) -> dict[str, Any]:
        """A model with RoI features also records how to build the network that gives them."""
        header, cfg = self.checkpoint.header(), self.perception.cfg
        if cfg.MODEL.META_ARCHITECTURE != STOCK_ARCHITECTURE:
            header["architecture"] = cfg.MODEL.META_ARCHITECTURE
        if self.perception.source:
            model = yaml.safe_load(cfg.MODEL.dump())
            for key in ("ASSOCIATION", "DEVICE", "WEIGHTS"):
                del model[key]
            model["DETECTOR"]["CLASS_NAMES"] = self.perception.class_names
            header["perception"] = {"MODEL": model, "INPUT": {"FORMAT": cfg.INPUT.FORMAT}}
        return header

    def forward(self, inputs: list[Any]) -> Any:
        """In training, the losses. Otherwise a video's tracks, or a still image's detections."""
        if not self.training:
            return [self.detect(r) if isinstance(r, ImageRecord) else self.track(r) for r in inputs]
        parts = (
            [self._clip_losses(clip) for clip in inputs]
            if self.perception.source
            else [self._losses(inputs)]
        )
        losses = _mean_losses(parts)
        # A clip may hold no pair or proposal, but DDP expects a gradient for every parameter.
        if torch.distributed.is_initialized():
            losses["loss_match"] += 0 * sum(
                p.flatten()[0] for p in self.parameters() if p.requires_grad
            )
        return losses

    def track(self, record: Record) -> list[FrameResult]:
        files = None
        if not self.perception.cfg.MODEL.DETECTOR.NAME and not (files := record.detections()):
            raise InputError(f"{record.name} has no det/det.txt; set MODEL.DETECTOR.NAME")
        source, detector = record.source(), self.perception.open(files)
        return list(track_source(source, detector, self.checkpoint, keep_images=False))

    def detect(self, record: Record) -> tuple[DetectorOutput, Mapping[int, str]]:
        if not self.perception.cfg.MODEL.DETECTOR.NAME:
            raise InputError("detection AP needs a detector; set MODEL.DETECTOR.NAME")
        image, detector = read_image(record.image_files()[0]), self.perception.open(None)
        return detector(Frame.still(image)), detector.names

    def _losses(self, examples: list[Example]) -> dict[str, Tensor]:
        model = self.association
        steps = []
        for example in examples:
            graph = to_tensors(example.graph, model.device)
            steps.append((graph, model(graph), move_targets(example.targets, model.device)))
        return association_losses(steps, model.settings, self.focal_gamma)

    def _clip_losses(self, sample: FrameClip) -> dict[str, Tensor]:
        seen = self.perception.observe(sample, self.settings.min_score)
        # The association's exponentials would overflow half precision.
        with torch.autocast(self.association.device.type, enabled=False):
            steps = teacher_forced_steps(
                sample.clip, seen.frames, seen.features.float(), self.checkpoint
            )
            return seen.losses | association_losses(
                steps, self.association.settings, self.focal_gamma
            )


def _mean_losses(parts: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    means: dict[str, Any] = defaultdict(float)
    for losses in parts:
        for name, loss in losses.items():
            means[name] = means[name] + loss / len(parts)
    return dict(means)
