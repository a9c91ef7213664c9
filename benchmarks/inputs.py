"""The steps of speed.py that make or read inputs. Each runs in a process of its own."""

import json
import shutil
import sys
import time
from pathlib import Path

import av
import numpy as np
from measure import remux, show

from gtr_plus.io.formats import mot
from gtr_plus.io.formats.detections import Footage, read_saved_detections
from gtr_plus.io.sources.opening import open_source
from gtr_plus.tracking.boxes import pairwise_iou

STILL_FRAMES, NOISE = 1800, 4.0  # a minute; grey levels
BOXES_A_FRAME, USUAL_FRAMES = 30, 1000
HEADS = "yolov8n-seg", "yolov8n-pose", "yolov8n-obb", "yolov8n-rtdetr"


def still(video: Path, path: Path) -> None:
    """The video's first frame for a minute, with fresh noise, encoded as a camera would."""
    image, random = next(open_source(video).frames()).image(), np.random.default_rng(0)
    with av.open(str(second := path.with_stem("part")), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "g": "60"})
        stream.codec_context.height, stream.codec_context.width = image.shape[:2]
        for _ in range(60):
            noise = NOISE * random.standard_normal((*image.shape[:2], 1), np.float32)
            noisy = (image + noise).clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "bgr24")))
        container.mux(stream.encode())
    remux(second, path, STILL_FRAMES // 60)


def decode(video: Path) -> None:
    frames, start = open_source(video).frames(), time.perf_counter()
    print(f"{sum(1 for _ in frames) / (time.perf_counter() - start):.1f} fps")


def kept(plain: Path, fast: Path) -> None:
    """The share of the first folder's boxes that the second has, at an IoU of 0.5."""
    found = []
    for path in plain.glob("*.txt"):
        first, second = mot.read_tracks(path), mot.read_tracks(fast / path.name)
        for frame in np.unique(first.frames).tolist():
            overlaps = pairwise_iou(first.at(frame).boxes, second.at(frame).boxes)
            found += (overlaps.max(1, initial=0) >= 0.5).tolist()
    print(f"{np.mean(found):.1%}")


def models(weights: Path, folder: Path) -> None:
    """Two exports, and other heads. Those take what fits of the weights; the rest is random."""
    from gtr_plus.detectors.yolo.library import import_ultralytics

    yolo = import_ultralytics().YOLO
    folder.mkdir()
    copy = Path(shutil.copy(weights, folder))
    yolo(copy).export(format="onnx", simplify=False)
    yolo(copy).export(format="openvino")
    for head in HEADS:
        yolo(f"{head}.yaml", "detect" if "detr" in head else None).load(copy).save(
            folder / f"{head}.pt"
        )
    copy.unlink()


def files(folder: Path) -> None:
    for frames in (USUAL_FRAMES, 10 * USUAL_FRAMES):
        (labels := folder / f"{frames}/labels").mkdir(parents=True)
        boxes = np.random.default_rng(0).uniform(20, 500, (BOXES_A_FRAME, 4)).round(1).tolist()
        rows = [(frame, *box, 0.9, 1) for frame in range(1, frames + 1) for box in boxes]
        header = "frame", "x", "y", "w", "h", "score", "class"
        coco = [{"image_id": r[0], "bbox": r[1:5], "score": 0.9, "category_id": 1} for r in rows]
        texts = {
            "a.csv": "\n".join(",".join(map(str, row)) for row in (header, *rows)),
            "a.jsonl": "\n".join(json.dumps(dict(zip(header, row, strict=True))) for row in rows),
            "a.json": json.dumps(coco),
        }
        for name, text in texts.items():
            labels.with_name(name).write_text(text)
        text = "".join(f"1 {' '.join(f'{v / 1000:g}' for v in box)} 0.9\n" for box in boxes)
        for frame in range(1, frames + 1):
            (labels / f"a_{frame}.txt").write_text(text)
        for name in (*texts, "labels"):
            start = time.perf_counter()
            read_saved_detections(labels.with_name(name), Footage((1000, 1000), frames, ()))
            show(f"{name}, {len(rows)} boxes", f"{time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    steps = {step.__name__: step for step in (still, decode, kept, models, files)}
    steps[sys.argv[1]](*map(Path, sys.argv[2:]))
