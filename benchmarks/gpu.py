#!/usr/bin/env python
"""Run the CUDA tests, a short training in mixed precision, and the GPU's benchmark.

It needs no network, and takes under ten minutes.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import torch
from measure import ROOT

IMAGE_SIZE = 1280
TESTED = "batched", "configs", "detectors", "model", "training", "ultralytics"
CORES_A_PROCESS = 3  # for decoding, suppression and association


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data root, with the mot17-val videos")
    parser.add_argument("--detector", type=Path, required=True, help="YOLOv8n's weights")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch sees no GPU")
    print(torch.cuda.get_device_name(), f"and {os.cpu_count()} cores", flush=True)
    weights, processes = args.detector.resolve(), max((os.cpu_count() or 1) // CORES_A_PROCESS, 2)
    files = (f"tests/test_{name}.py" for name in TESTED)
    tests = "-m", "pytest", "--quiet", "-n", 4, "-k", "cuda or mixed_precision", *files
    speed = "benchmarks/speed.py", args.data.resolve(), "--detector", weights, "--device", "cuda"
    parts = "--parts", "tracks", "stages", "long", "agreement", "--processes", processes
    environment = os.environ | {"GTR_PLUS_TEST_DETECTOR": str(weights)}
    statuses = [
        subprocess.call([sys.executable, *map(str, command)], cwd=ROOT, env=environment)
        for command in (tests, (*speed, "--image-size", IMAGE_SIZE, *parts))
    ]
    sys.exit(any(statuses))


if __name__ == "__main__":
    main()
