"""Tracks people with YOLO in plain PyTorch: float32, one frame at a time, colours by FFmpeg."""

import argparse
from pathlib import Path

from gtr_plus import track
from gtr_plus.detectors.devices import choose_device
from gtr_plus.detectors.yolo.detector import YoloDetector
from gtr_plus.detectors.yolo.torch_backend import TorchBackend
from gtr_plus.io.formats.writers import format_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("sequences", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--device")
    parser.add_argument("--image-size", type=int, default=640)
    args = parser.parse_args()
    backend = TorchBackend(args.weights, choose_device(args.device), half=False)
    detector = YoloDetector(backend, ["person"], args.image_size)
    args.output.mkdir(exist_ok=True)
    for folder in args.sequences:
        rows = (format_rows(result.frame_number, result) for result in track(folder, detector))
        (args.output / f"{folder.name}.txt").write_text("".join(rows))


if __name__ == "__main__":
    main()
