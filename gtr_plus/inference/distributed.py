"""The processes that `torchrun` has started, or this one alone."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import cv2

from gtr_plus.utils.threads import share_of_cores

# One share may take days longer than another. If a process dies, torchrun ends the rest.
PATIENCE = timedelta(days=20)


@dataclass(frozen=True)
class ProcessGroup:
    rank: int
    size: int
    met: float  # this process's `time.perf_counter` when all had arrived

    def share[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def gather[Item](self, value: Item) -> list[Item]:
        """Every process's value, once all have one."""
        values = [value] * self.size
        if self.size > 1:
            from torch import distributed

            distributed.all_gather_object(values, value)
        return values

    def wait(self) -> None:
        self.gather(None)


@contextmanager
def join_process_group() -> Iterator[ProcessGroup]:
    """Under `torchrun`, a machine's processes split its cores, and take its GPUs in turn."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield ProcessGroup(0, 1, time.perf_counter())
        return
    import torch
    from torch import distributed

    cv2.setNumThreads(share_of_cores(cv2.getNumThreads()))
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group("gloo", timeout=PATIENCE)
    try:
        distributed.barrier()
        yield ProcessGroup(
            distributed.get_rank(), distributed.get_world_size(), time.perf_counter()
        )
    finally:
        distributed.destroy_process_group()
