"""Detectron2's launcher insists on CUDA. On a CPU, the same flags start processes over gloo."""

import os
from collections.abc import Callable
from typing import Any

import torch
from detectron2.engine import launch as launch_on_gpus
from detectron2.engine.launch import _find_free_port
from detectron2.utils import comm
from torch import distributed, multiprocessing

from gtr_plus.errors import InputError
from gtr_plus.inference.distributed import PATIENCE


def launch(main: Callable[[Any], Any], args: Any, device: str) -> None:
    """`args` come from Detectron2's `default_argument_parser`, and are passed on to `main`."""
    if device != "cpu":
        if args.num_gpus > torch.cuda.device_count():
            raise InputError(
                f"{args.num_gpus} GPUs are asked for, but there are {torch.cuda.device_count()}"
            )
        layout = args.num_gpus, args.num_machines, args.machine_rank, args.dist_url
        launch_on_gpus(main, *layout, (args,), PATIENCE)
    elif args.num_gpus * args.num_machines <= 1:
        main(args)
    else:
        if args.num_machines == 1:
            args.dist_url = f"tcp://127.0.0.1:{_find_free_port()}"
        multiprocessing.spawn(_cpu_process, (main, args), args.num_gpus)


def _cpu_process(local_rank: int, main: Callable[[Any], Any], args: Any) -> None:
    local, machines = args.num_gpus, args.num_machines
    rank = args.machine_rank * local + local_rank
    distributed.init_process_group("gloo", args.dist_url, PATIENCE, machines * local, rank)
    groups = [
        distributed.new_group(list(range(m * local, (m + 1) * local))) for m in range(machines)
    ]
    comm._LOCAL_PROCESS_GROUP = groups[args.machine_rank]
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(torch.get_num_threads() // local, 1))
    main(args)
    comm.synchronize()
    distributed.destroy_process_group()
