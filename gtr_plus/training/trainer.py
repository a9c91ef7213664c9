"""Detectron2's trainer, fed with clips or rollouts."""

import json
import logging
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.data import MetadataCatalog, build_detection_test_loader
from detectron2.engine import AMPTrainer, DefaultTrainer, SimpleTrainer, TrainerBase
from detectron2.engine.defaults import create_ddp_model
from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm
from torch.nn.parallel import DistributedDataParallel

from gtr_plus.errors import InputError
from gtr_plus.training.checkpoints import MODEL_FILE, Checkpointer
from gtr_plus.training.config import node_fields
from gtr_plus.training.data.augmentation import AugmentationSettings, ClipMapper
from gtr_plus.training.data.catalog import prepare_sets, read_set
from gtr_plus.training.data.frame_clips import FrameClipMapper, FrameSettings
from gtr_plus.training.data.loader import Mapper, Mixture, build_clip_loader
from gtr_plus.training.evaluators import build_evaluator, inference_folder
from gtr_plus.training.meta_arch import GTRPlus
from gtr_plus.training.optimizer import build_optimizer
from gtr_plus.training.rollout_loader import load_rollout_batches
from gtr_plus.utils.atomic import partial_file

RESULTS_FILE = "results.json"


class Trainer(DefaultTrainer):
    """Ends by writing the model alone, with no optimizer state, to OUTPUT_DIR/gtr_plus.pth."""

    def __init__(self, cfg: CfgNode) -> None:
        # DefaultTrainer's own constructor assumes CUDA for DDP, and fixes the checkpointer.
        TrainerBase.__init__(self)
        self.cfg = cfg = self.auto_scale_workers(cfg, comm.get_world_size())
        self.start_iter, self.max_iter = 0, cfg.SOLVER.MAX_ITER
        prepare_sets(cfg)
        for name in cfg.DATASETS.TEST:
            read_set(name)  # a missing set should fail now, not after the training
        self.meta_arch: GTRPlus = self.build_model(cfg)
        batches, optimizer = self.build_train_loader(cfg), self.build_optimizer(cfg, self.meta_arch)
        on_cuda = self.meta_arch.association.device.type == "cuda"
        if cfg.SOLVER.AMP.ENABLED and not on_cuda:
            logging.getLogger(__name__).warning("Mixed precision needs CUDA; using full precision.")
        placement = {} if on_cuda else {"device_ids": None}
        model = create_ddp_model(self.meta_arch, broadcast_buffers=False, **placement)
        loop = AMPTrainer if cfg.SOLVER.AMP.ENABLED and on_cuda else SimpleTrainer
        self._trainer = loop(model, batches, optimizer)
        self.scheduler = self.build_lr_scheduler(cfg, optimizer)
        self.checkpointer = Checkpointer(
            self.meta_arch, cfg.OUTPUT_DIR, trainer=weakref.proxy(self)
        )
        self.register_hooks(self.build_hooks())

    def resume_or_load(self, resume: bool = True) -> None:
        """Load the last checkpoint if `resume`, or else MODEL.WEIGHTS or SOLVER.INITIAL_WEIGHTS."""
        weights = self.cfg.MODEL.WEIGHTS or self.cfg.SOLVER.INITIAL_WEIGHTS
        self.checkpointer.resume_or_load(weights, resume=resume)
        if resume and self.checkpointer.has_checkpoint():
            self.start_iter = self.iter + 1

    def build_train_loader(self, cfg: CfgNode) -> Iterator[Any]:
        perception, detector = self.meta_arch.perception, cfg.MODEL.DETECTOR
        pictures: dict[str, Any] = {} if cfg.TRACKER.PIXELS else {"footage": 0.0, "figures": 0.0}
        mapper: Mapper = ClipMapper(AugmentationSettings(**node_fields(cfg.INPUT.CLIPS) | pictures))
        if perception.source:
            mapper = FrameClipMapper(
                FrameSettings(**node_fields(cfg.INPUT.FRAMES)), detector.CLIP_BOXES
            )
        elif detector.NAME:
            raise InputError("a model without RoI features trains on detection files alone")
        mixture = Mixture(cfg, mapper)
        if not detector.FROZEN:
            classes = MetadataCatalog.get(cfg.DATASETS.TRAIN[0]).get("thing_classes")
            perception.learn_classes(classes or ["object"])
        return self._clip_batches(mixture) if perception.source else self._rollout_batches(mixture)

    # These two are generators, so they start only once `resume_or_load` has set `start_iter`.
    def _clip_batches(self, mixture: Mixture) -> Iterator[Any]:
        size = self.cfg.SOLVER.IMS_PER_BATCH
        for batch in build_clip_loader(self.cfg, mixture, size, self.start_iter * size):
            torch.manual_seed(hash((mixture.seed, self.iter, comm.get_rank())))
            yield batch

    def _rollout_batches(self, mixture: Mixture) -> Iterator[Any]:
        first_draw = self.start_iter * self.cfg.DATALOADER.ROLLOUT_FRAMES  # past all that were used
        yield from load_rollout_batches(self.cfg, mixture, self.meta_arch.checkpoint, first_draw)

    @classmethod
    def build_optimizer(cls, cfg: CfgNode, model: GTRPlus) -> torch.optim.Optimizer:
        return build_optimizer(cfg, model)

    @classmethod
    def build_test_loader(cls, cfg: CfgNode, dataset_name: str) -> Any:
        """A batch is a whole video, so processes never split one."""
        prepare_sets(cfg)
        return build_detection_test_loader(read_set(dataset_name), mapper=None)

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
        return build_evaluator(dataset_name, inference_folder(Path(cfg.OUTPUT_DIR), dataset_name))

    @classmethod
    def test(cls, cfg: CfgNode, model: Any, evaluators: Any = None) -> Any:
        """Outside DDP, whose processes would wait for each other while they hold unequal shares."""
        if isinstance(model, DistributedDataParallel):
            model = model.module
            for buffer in model.buffers():  # each process has its own batch statistics
                torch.distributed.broadcast(buffer, 0)
        results = super().test(cfg, model, evaluators)
        if comm.is_main_process() and (names := cfg.DATASETS.TEST):
            Path(cfg.OUTPUT_DIR).mkdir(parents=True, exist_ok=True)
            with partial_file(Path(cfg.OUTPUT_DIR) / RESULTS_FILE) as draft:
                draft.write_text(json.dumps({names[0]: results} if len(names) == 1 else results))
        return results

    def state_dict(self) -> dict[str, Any]:
        """Detectron2 0.6 leaves out the optimizer."""
        return super().state_dict() | {"loop": self._trainer.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._trainer.load_state_dict(self._trainer.state_dict() | state_dict["loop"])

    def after_train(self) -> None:
        if comm.is_main_process() and self.iter >= self.max_iter:
            self.checkpointer.save_model(Path(self.cfg.OUTPUT_DIR) / MODEL_FILE)
        super().after_train()
