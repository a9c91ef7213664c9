"""Works through runs of train_net.py, several at a time, skipping those that are finished."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence

import cv2
from tqdm import tqdm

from gtr_plus.errors import InputError
from gtr_plus.training.ablation.plan import Run
from gtr_plus.utils.signals import deferred_interrupts

LOG_FILE = "console.txt"
POLL_SECONDS = 0.1


def finish_runs(runs: Iterable[Run], command: Sequence[str], jobs: int, label: str) -> None:
    """A failure or an interruption ends the others too. Trainings go on from their checkpoints."""
    distinct = {run.product: run for run in runs}.values()
    waiting = [run for run in distinct if not run.product.exists()]
    threads = max(cv2.getNumberOfCPUs() // jobs, 1)
    environment = {"OMP_NUM_THREADS": str(threads), **os.environ}
    running: dict[subprocess.Popen[bytes], Run] = {}
    done = len(distinct) - len(waiting)
    interrupts: list[KeyboardInterrupt] = []
    progress = tqdm(desc=label, total=len(distinct), initial=done, unit="run", disable=None)
    try:
        with progress, deferred_interrupts(interrupts.append):
            while waiting or running:
                while waiting and len(running) < jobs:
                    (run := waiting.pop(0)).folder.mkdir(parents=True, exist_ok=True)
                    with (run.folder / LOG_FILE).open("ab") as log:
                        arguments = [sys.executable, *command, *run.arguments]
                        process = subprocess.Popen(
                            arguments, stdout=log, stderr=log, env=environment
                        )
                    running[process] = run
                time.sleep(POLL_SECONDS)
                if interrupts:
                    raise interrupts[0]
                for process in [process for process in running if process.poll() is not None]:
                    _require_success(running.pop(process), process.returncode)
                    progress.update()
    finally:
        for process in running:
            process.terminate()
            process.wait()


def _require_success(run: Run, status: int) -> None:
    if status:
        log = run.folder / LOG_FILE
        last = log.read_text(errors="replace").strip().rpartition("\n")[2].removeprefix("error: ")
        raise InputError(f"a run ended with status {status}: {last} (see {log})")
