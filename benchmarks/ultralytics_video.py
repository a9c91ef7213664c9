"""Times Ultralytics' track mode on people. Each video's first batch is left out, as warm-up.

The tracks go to OUTPUT/FOLDER.txt, named after each video's folder.
"""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import yaml

from gtr_plus.io.frames import fit_size
from gtr_plus.io.sources.opening import open_source
from gtr_plus.utils.atomic import cache_entry
from gtr_plus.utils.cache import cache_folder
from gtr_plus.utils.hashing import fingerprint


def openvino_export(weights: Path, shape: list[int], calibration: Path | None) -> Path:
    """In 8 bits, if there is a video to calibrate on."""
    from ultralytics import YOLO

    key = fingerprint(weights.read_bytes(), shape, calibration)
    if not (path := cache_folder() / f"peer-{key}_openvino_model").exists():
        with cache_entry(path) as draft:
            model, options = YOLO(shutil.copy(weights, draft.parent)), {}
            if calibration:
                (images := draft.with_name("images")).mkdir()
                for frame in islice(open_source(calibration).frames(), 0, 240, 10):
                    cv2.imwrite(str(images / f"{frame.number}.jpg"), frame.image())
                sets = {"train": str(images), "val": str(images), "names": model.names}
                (data := draft.with_name("data.yaml")).write_text(yaml.safe_dump(sets))
                options = {"quantize": 8, "data": str(data)}
            Path(model.export(format="openvino", imgsz=shape, **options)).rename(draft)
    return path


def mot_rows(frames: list[Any]) -> Iterator[str]:
    for number, boxes in enumerate(frames, 1):
        for x1, y1, x2, y2, key, *_ in boxes.data.tolist() if boxes and boxes.is_track else ():
            yield f"{number},{key:.0f},{x1:.2f},{y1:.2f},{x2 - x1:.2f},{y2 - y1:.2f}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--image-size", type=int, default=640)
    parser.add_argument("--frames", type=int, help="of each video (default: all)")
    parser.add_argument("--save", action="store_true", help="write annotated videos")
    fastest = "ByteTrack; on OpenVINO, or on CUDA in half precision and batches of 16"
    parser.add_argument("--fastest", action="store_true", help=fastest)
    parser.add_argument("--int8", action="store_true", help="with --fastest on a CPU: in 8 bits")
    args = parser.parse_args()
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    os.environ["NNCF_CI"] = "1"  # no telemetry
    from ultralytics import YOLO

    weights, options = args.weights, {"imgsz": args.image_size, "batch": 1, "classes": [0]}
    options |= {"device": args.device, "save": args.save, "project": str(args.output)}
    if args.fastest and args.device == "cpu":
        size = fit_size(open_source(args.videos[0]).size, args.image_size)
        options["imgsz"] = [-(-side // 32) * 32 for side in size[::-1]]
        weights = openvino_export(weights, options["imgsz"], args.videos[0] if args.int8 else None)
    elif args.fastest:
        options |= {"quantize": 16, "batch": 16}
    if args.fastest:
        options["tracker"] = "bytetrack.yaml"
    frames, seconds = 0, 0.0
    for video in args.videos:
        results = YOLO(weights).track(video, stream=True, verbose=False, **options)
        stream = (result.boxes for result in islice(results, args.frames))
        warm_up = list(islice(stream, options["batch"]))
        start = time.perf_counter()
        timed = list(stream)
        frames, seconds = frames + len(timed), seconds + time.perf_counter() - start
        args.output.mkdir(parents=True, exist_ok=True)
        (args.output / f"{video.parent.name}.txt").write_text("".join(mot_rows(warm_up + timed)))
    print(f"{frames / seconds:.1f} fps")


if __name__ == "__main__":
    main()
