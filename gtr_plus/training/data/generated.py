"""Writes miniature data sets of moving shapes in the official layouts, to try a config on."""

import json
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from gtr_plus.io.formats.mot import SequenceInfo, write_sequence_info
from gtr_plus.training.data.records import Json

SIZE, FPS = (160, 128), 10
# An oval and a rectangle. LVIS v1 knows these names and synsets; the ids are arbitrary, as TAO's.
CATEGORIES = [
    {"id": 41, "name": "ball", "synset": "ball.n.06"},
    {"id": 139, "name": "box", "synset": "box.n.01"},
]
Random = np.random.Generator
Scene = Iterator[tuple[np.ndarray, list[tuple[int, int, list[float]]]]]


def _scene(random: Random, frames: int, count: int = 3) -> Scene:
    """Each frame's image, and its objects as (id, class, [x, y, w, h])."""
    coarse = random.integers(20, 90, (SIZE[1] // 16, SIZE[0] // 16, 3), np.uint8)
    background, sizes = cv2.resize(coarse, SIZE), random.uniform(22, 36, (count, 2))
    hues = (random.random() + np.arange(count) / count) % 1 * 180
    colours = cv2.cvtColor(np.array([[(h, 200, 250) for h in hues]], np.uint8), cv2.COLOR_HSV2BGR)
    classes, room = random.integers(2, size=count).tolist(), SIZE - sizes
    starts, speeds = random.random((count, 2)) * room, random.uniform(-3, 3, (count, 2))
    for frame in range(frames):
        corners = np.abs((starts + frame * speeds + room) % (2 * room) - room)  # they bounce
        image, boxes = background.copy(), np.hstack([corners, sizes]).round()
        for (x, y, w, h), label, colour in zip(
            boxes.astype(int).tolist(), classes, colours[0].tolist(), strict=True
        ):
            if label:
                cv2.rectangle(image, (x, y, w, h), colour, cv2.FILLED)
            else:
                cv2.ellipse(image, ((x + w / 2, y + h / 2), (w, h), 0), colour, cv2.FILLED)
        yield image, list(zip(range(1, count + 1), classes, boxes.tolist(), strict=True))


def _write(path: Path, content: np.ndarray | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    data = (
        content.encode() if isinstance(content, str) else cv2.imencode(".jpg", content)[1].tobytes()
    )
    path.write_bytes(data)


def _write_mot17(folder: Path, random: Random, frames: int = 40) -> None:
    truth, detections = [], []
    for frame, (image, objects) in enumerate(_scene(random, frames), 1):
        _write(folder / "img1" / f"{frame:06}.jpg", image)
        for identity, _, box in objects:
            truth.append(f"{frame},{identity},{','.join(map(str, box))},1,1,1\n")
            if random.random() > 0.05:
                seen = ",".join(f"{value:.1f}" for value in box + random.normal(0, 0.7, 4))
                detections.append(f"{frame},-1,{seen},{random.uniform(0.55, 1):.2f}\n")
    _write(folder / "gt" / "gt.txt", "".join(truth))
    _write(folder / "det" / "det.txt", "".join(detections))
    write_sequence_info(folder, SequenceInfo(FPS, SIZE, frames))


def _write_json_set(labels: Path, images: Path, random: Random, videos: int, frames: int) -> None:
    """In TAO's format, which contains COCO's."""
    content: Json = {"info": {}, "categories": CATEGORIES}
    content |= {key: [] for key in ("videos", "images", "annotations", "tracks")}
    for video in range(videos):
        federated: Json = {"neg_category_ids": [], "not_exhaustive_category_ids": []}
        content["videos"].append({"id": video, "name": f"val/{video}", **federated})
        for frame, (image, objects) in enumerate(_scene(random, frames)):
            name, image_id = f"val/{video}/{frame}.jpg", len(content["images"])
            _write(images / name, image)
            place = {"video_id": video, "frame_index": 30 * frame, "file_name": name}
            content["images"].append({"id": image_id, "width": SIZE[0], "height": SIZE[1], **place})
            for identity, label, box in objects:
                track = {"video_id": video, "category_id": CATEGORIES[label]["id"]}
                shape = {"bbox": box, "area": box[2] * box[3], "iscrowd": 0, "image_id": image_id}
                ids = {"id": len(content["annotations"]) + 1, "track_id": 10 * video + identity}
                content["annotations"].append(track | shape | ids)
                if frame == 0:
                    content["tracks"].append(track | {"id": ids["track_id"]})
    _write(labels, json.dumps(content))


def write_generated_sets(root: Path) -> None:
    random = np.random.default_rng(0)
    for number in range(1, 7):
        _write_mot17(root / "MOT17" / "train" / f"MOT17-{number:02}-FRCNN", random)
    _write_json_set(root / "TAO/annotations/validation.json", root / "TAO/frames", random, 4, 8)
    for split, count in (("train", 100), ("val", 12)):
        labels = root / "coco" / "annotations" / f"instances_{split}2017.json"
        _write_json_set(labels, root / "coco" / f"{split}2017", random, count, 1)
