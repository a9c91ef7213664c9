"""Runs the rollouts of a training, in its own process or in data loader workers."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from gtr_plus.checkpoint import Checkpoint
from gtr_plus.training.data.loader import Mixture
from gtr_plus.training.rollouts import Example, join_examples, rollout_batches

WEIGHT_SYNC_PERIOD = 20  # iterations


class RolloutDataset(IterableDataset[list[Example]]):
    """Endless batches. Each process and worker has its own part of the clips and of the replay."""

    def __init__(
        self, cfg: CfgNode, mixture: Mixture, checkpoint: Checkpoint, first_draw: int
    ) -> None:
        self.cfg = cfg
        self.mixture = mixture
        self.checkpoint = checkpoint
        self.first_draw = first_draw + comm.get_rank()
        self.process_count = comm.get_world_size()

    def __iter__(self) -> Iterator[list[Example]]:
        worker, loader = get_worker_info(), self.cfg.DATALOADER
        shard_count = self.process_count * max(loader.NUM_WORKERS, 1)
        first_draw = self.first_draw + self.process_count * (worker.id if worker else 0)
        batches = rollout_batches(
            (self.mixture[draw] for draw in count(first_draw, shard_count)),
            self.checkpoint,
            side_by_side=max(loader.ROLLOUT_CLIPS // shard_count, 1),
            new_frames=max(loader.ROLLOUT_FRAMES // self.process_count, 1),
            replay_frames=max(loader.REPLAY_FRAMES // shard_count, 1),
            batch_size=max(self.cfg.SOLVER.IMS_PER_BATCH // self.process_count, 1),
        )
        full_window = self.checkpoint.model.settings.full_window
        return (batch if full_window else [join_examples(batch)] for batch in batches)


def load_rollout_batches(
    cfg: CfgNode, mixture: Mixture, checkpoint: Checkpoint, first_draw: int
) -> Iterator[list[Example]]:
    """Track the clips of `mixture` with the model in training, and sample the frames.

    Args:
        cfg: gives the sizes under DATALOADER, and SOLVER.IMS_PER_BATCH.
        mixture: the clips.
        checkpoint: the model in training, and its tracker settings.
        first_draw: the index in `mixture` of the first clip.

    Yields:
        Batches: one joined graph, or with a full-window encoder a graph for each frame.
    """
    if not cfg.DATALOADER.NUM_WORKERS:
        yield from RolloutDataset(cfg, mixture, checkpoint, first_draw)
        return
    model = checkpoint.model
    shared_model = copy.deepcopy(model).cpu().share_memory()
    loader = DataLoader(
        RolloutDataset(cfg, mixture, replace(checkpoint, model=shared_model), first_draw),
        batch_size=None,
        num_workers=cfg.DATALOADER.NUM_WORKERS,
        pin_memory=model.device != torch.device("cpu"),
        in_order=False,
    )
    for iteration, batch in enumerate(loader):
        if iteration % WEIGHT_SYNC_PERIOD == 0:
            shared_model.load_state_dict(model.state_dict())
        yield batch
