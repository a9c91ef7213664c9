"""Runs a command in a process of its own, and reports its time and peak memory."""

import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import av

ROOT = Path(__file__).resolve().parents[1]
# Ultralytics' analytics and run-time installs, off.
OFFLINE = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0"}


@dataclass(frozen=True)
class Run:
    text: str  # both streams
    seconds: float
    megabytes: float  # resident, of the largest process

    @property
    def fps(self) -> float:
        return self.number(r"([\d.]+) fps")

    def number(self, pattern: str) -> float:
        return float(re.findall(pattern, self.text)[-1])


def run(*arguments: object, python: str = sys.executable, **environment: str) -> Run:
    command, start = [python, *map(str, arguments)], time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        variables = os.environ | OFFLINE | environment
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=ROOT, env=variables)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        log.seek(0)
        text = log.read()
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{text[-3000:]}")
    return Run(text, seconds, usage.ru_maxrss / 1024)


def show(label: str, figure: str, done: Run | None = None) -> None:
    memory = f"{done.megabytes:6.0f} MB" if done else ""
    print(f"  {label:54} {figure:34}{memory}".rstrip(), flush=True)


def frame_rate(video: Path) -> float:
    with av.open(str(video)) as container:
        return float(container.streams.video[0].average_rate or 0)


def remux(video: Path, path: Path, repeats: int) -> Path:
    """The video several times over, without encoding it again."""
    with av.open(str(video)) as source, av.open(str(path), "w") as target:
        stream = source.streams.video[0]
        copy, period = target.add_stream_from_template(stream), stream.duration or 0
        for turn in range(repeats):
            source.seek(0)
            for packet in source.demux(stream):
                if packet.pts is None or packet.dts is None:
                    continue
                packet.pts, packet.dts = packet.pts + turn * period, packet.dts + turn * period
                packet.stream = copy
                target.mux(packet)
    return path
