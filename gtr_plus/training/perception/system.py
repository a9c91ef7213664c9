"""The detector and the backbone that supply a model with boxes and RoI features."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog
from torch import Tensor, nn

from gtr_plus.detectors import Detector, DetectorOutput, load_detector
from gtr_plus.detectors.base import DEFAULT_IMAGE_SIZE, choose_classes
from gtr_plus.detectors.registry import detector_kind
from gtr_plus.errors import InputError
from gtr_plus.io.display import Size
from gtr_plus.io.frames import Frame, fit_size
from gtr_plus.tracking.boxes import pairwise_iou
from gtr_plus.training.data.frame_clips import FrameClip
from gtr_plus.training.perception.networks import (
    BackboneNetwork,
    DetectorNetwork,
    MapPooler,
    Maps,
    detector_config,
)
from gtr_plus.training.perception.weights import load_part

MAX_TRAINING_BOXES = 128  # a frame; an untrained detector gives hundreds
COVERED_IOU, TRUTH_JITTER = 0.5, 0.03


class ClipDetections(NamedTuple):
    frames: list[DetectorOutput]
    features: Tensor  # of all the frames' boxes, in order
    losses: dict[str, Tensor]


class Perception(nn.Module):
    """The detector of MODEL.DETECTOR, and the appearance of MODEL.APPEARANCE."""

    def __init__(self, cfg: CfgNode) -> None:
        super().__init__()
        self.cfg, options, source = cfg, cfg.MODEL.DETECTOR, cfg.MODEL.APPEARANCE.SOURCE
        model = cfg.MODEL.ASSOCIATION
        if source not in ("detector", "backbone"):
            raise InputError(
                f"MODEL.APPEARANCE.SOURCE must be detector or backbone, not {source!r}"
            )
        self.source = source if model.APPEARANCE_CHANNELS else None
        self.detector: DetectorNetwork | None = None
        if options.NAME and detector_kind(options.NAME) == "detectron2":
            self.detector_cfg = detector_config(options.NAME, options.OPTS, cfg.MODEL.DEVICE)
            self.detector = DetectorNetwork(self.detector_cfg, options.CLIP_BOXES)
            if options.FROZEN:
                self.detector.requires_grad_(False)
        elif not options.FROZEN or options.OPTS or options.WEIGHTS:
            raise InputError(
                "MODEL.DETECTOR's FROZEN, OPTS and WEIGHTS are for a Detectron2 config"
            )
        if not options.FROZEN and not self.source:
            raise InputError("a detector can be trained only with a model that has appearance")
        self.backbone = BackboneNetwork(cfg) if self.source == "backbone" else None
        self.pooler: MapPooler | None = None
        if self.source and (network := self.backbone or self.detector):
            if not network.backbone_shapes:
                raise InputError(
                    "this detector hides its maps; set MODEL.APPEARANCE.SOURCE backbone"
                )
            self.pooler = MapPooler(
                network.backbone_shapes, cfg.MODEL.APPEARANCE.LAYERS, model.ROI_SIZE
            )
            self._check_channels(self.pooler.channels)
        elif self.source and not options.NAME:
            raise InputError("detection files have no maps; set MODEL.APPEARANCE.SOURCE backbone")
        self.device = cfg.MODEL.DEVICE
        self.class_names = list(options.CLASS_NAMES)

    def _check_channels(self, channels: int) -> None:
        if channels != (stated := self.cfg.MODEL.ASSOCIATION.APPEARANCE_CHANNELS):
            key = "MODEL.ASSOCIATION.APPEARANCE_CHANNELS"
            raise InputError(f"the feature maps have {channels} channels, but {key} is {stated}")

    def initialise(self, part: str, will_train: bool) -> None:
        """Load the first weights of "detector" or "backbone", which no checkpoint has supplied."""
        if part == "detector":
            key, node = "MODEL.DETECTOR.WEIGHTS", self.cfg.MODEL.DETECTOR
            learns = will_train and not node.FROZEN
        else:
            key, node, learns = "MODEL.APPEARANCE.WEIGHTS", self.cfg.MODEL.APPEARANCE, will_train
        if node.WEIGHTS:
            prefix = f"perception.{part}.model."
            load_part(getattr(self, part).model, node.WEIGHTS, prefix, whole=not learns)
        elif not learns:
            raise InputError(f"the {part} has no weights; set {key}")

    @cached_property
    def external(self) -> Detector:
        """An Ultralytics or Hugging Face detector. It is frozen, and opened on first use."""
        options, own_maps = self.cfg.MODEL.DETECTOR, self.source == "detector"
        return load_detector(
            options.NAME or None,
            options.CLASSES,
            options.IMAGE_SIZE or None,
            self.device,
            feature_layers=self.cfg.MODEL.APPEARANCE.LAYERS if own_maps else None,
            roi_size=self.cfg.MODEL.ASSOCIATION.ROI_SIZE,
            clip_boxes=options.CLIP_BOXES,
        )

    def learn_classes(self, names: list[str]) -> None:
        """A detector in training takes the classes of its data."""
        heads = self.detector_cfg.MODEL
        counts = {node.get("NUM_CLASSES") for node in heads.values() if isinstance(node, CfgNode)}
        if len(names) not in counts:
            raise InputError(f"the data has {len(names)} classes; set the detector's NUM_CLASSES")
        self.class_names = list(names)

    @property
    def detector_names(self) -> Mapping[int, str]:
        """Of a Detectron2 detector."""
        options, names = self.cfg.MODEL.DETECTOR, self.class_names
        for name in () if names else self.detector_cfg.DATASETS.TRAIN[:1]:
            names = MetadataCatalog.get(name).get("thing_classes") or []
        if not names:
            raise InputError("name the detector's classes in MODEL.DETECTOR.CLASS_NAMES")
        return choose_classes(dict(enumerate(names)), options.CLASSES)

    def open(self, files: Detector | None = None) -> Detector:
        """The detector to track with: `files` if given, or else the config's, with its features."""
        if files is not None and self.source == "detector":
            raise InputError(
                "this model takes its features from its detector, so it cannot use files"
            )
        boxes = files or (None if self.detector else self.external)
        return boxes if boxes is not None and self.pooler is None else _Tracking(self, boxes)

    def detect(
        self, images: list[np.ndarray], maps: Maps, frame_size: Size | None = None
    ) -> list[DetectorOutput]:
        """Detect the selected classes. The arguments are those of `DetectorNetwork.detect`."""
        if self.detector is None:
            return [self.external(Frame.still(image)) for image in images]
        classes = list(self.detector_names)
        outputs = self.detector.detect(images, maps, frame_size)
        return [output.select(np.isin(output.classes, classes)) for output in outputs]

    def pool(self, images: list[np.ndarray], maps: Maps, boxes: list[np.ndarray]) -> Tensor:
        assert self.pooler is not None
        return self.pooler(maps if self.backbone is None else self.backbone(images), boxes)

    def observe(self, sample: FrameClip, min_score: float) -> ClipDetections:
        """The boxes that training shows the tracker, their features and the detector's losses."""
        clip, images, options = sample.clip, sample.images, self.cfg.MODEL.DETECTOR
        truths = [clip.truth.at(frame) for frame in range(len(clip))]
        maps: Maps = {}
        learning = self.detector is not None and not options.FROZEN
        losses = self.detector.losses(images, truths, maps) if self.detector and learning else {}
        if options.NAME:
            frames = self.detect(images, maps)
        else:
            rows = (clip.detections.at(frame) for frame in range(len(clip)))
            frames = [DetectorOutput(row.boxes, row.scores, row.classes) for row in rows]
        strongest = (np.argsort(-f.scores, kind="stable")[:MAX_TRAINING_BOXES] for f in frames)
        frames = [
            f.select(r[f.scores[r] >= min_score]) for f, r in zip(frames, strongest, strict=True)
        ]
        if learning or not (options.NAME or sample.has_detections):
            frames = [
                _with_missed(f, t.boxes[t.scores > 0]) for f, t in zip(frames, truths, strict=True)
            ]
        if self.pooler is not None:
            return ClipDetections(
                frames, self.pool(images, maps, [f.boxes for f in frames]), losses
            )
        features = torch.from_numpy(np.concatenate([np.asarray(f.features) for f in frames]))
        self._check_channels(features.shape[1])
        return ClipDetections(frames, features, losses)


def _with_missed(detections: DetectorOutput, truth: np.ndarray) -> DetectorOutput:
    """Add the true boxes that nothing covers, so association can learn before detection has."""
    missed = truth[pairwise_iou(truth, detections.boxes).max(1, initial=0) < COVERED_IOU]
    sizes = np.tile(missed[:, 2:] - missed[:, :2], 2)
    noise = (TRUTH_JITTER * torch.randn(missed.shape)).numpy()
    return DetectorOutput(
        np.vstack([detections.boxes, missed + sizes * noise]),
        np.append(detections.scores, torch.empty(len(missed)).uniform_(0.5, 1).numpy()),
        np.append(detections.classes, np.zeros(len(missed), int)),
    )


class _Tracking(Detector):
    """Runs the Detectron2 networks for the pipeline. `boxes` is the detector, if it is not one."""

    def __init__(self, perception: Perception, boxes: Detector | None) -> None:
        self.perception, self.boxes = perception, boxes
        self.names = perception.detector_names if boxes is None else boxes.names
        self.camera_motions = {} if boxes is None else boxes.camera_motions
        self.clip_boxes = perception.cfg.MODEL.DETECTOR.CLIP_BOXES

    @torch.inference_mode()
    def __call__(self, frame: Frame) -> DetectorOutput:
        perception, maps = self.perception, Maps()
        size = fit_size(frame.size, perception.cfg.MODEL.DETECTOR.IMAGE_SIZE or DEFAULT_IMAGE_SIZE)
        images, scale = [frame.image(size)], np.tile(np.divide(size, frame.size), 2)
        if self.boxes is None:
            (detections,) = perception.detect(images, maps, frame.size)
        else:
            detections = self.boxes(frame)
        if perception.pooler is None:
            return detections
        # The tracker skips broken boxes, but the pooler must survive them first.
        boxes = np.nan_to_num(detections.boxes * scale).clip(-1e5, 1e5)
        boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2])
        return detections._replace(features=perception.pool(images, maps, [boxes]).cpu().numpy())
