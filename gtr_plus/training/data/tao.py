"""Reads TAO's labels."""

import json
from collections import defaultdict
from pathlib import Path

from detectron2.data import MetadataCatalog
from detectron2.structures import BoxMode

from gtr_plus.errors import InputError
from gtr_plus.io.formats.tables import read_text
from gtr_plus.training.data.json_boxes import read_box
from gtr_plus.training.data.mot_sets import child, missing
from gtr_plus.training.data.records import ImageListRecord, Json

LABEL_FILES = {"train": "train", "val": "validation", "test": "test_without_annotations"}
VIDEO_FPS = 30  # "frame_index" counts these; one frame in thirty is labelled


def load_tao(root: Path, split: str, name: str) -> list[ImageListRecord]:
    """The labelled frames of each video. Sets the categories in `name`'s metadata."""
    folder = child(root, "TAO")
    wanted = f"{LABEL_FILES[split]}.json"
    labels = next(iter(sorted(folder.glob(f"annotations*/{wanted}"))), None)
    if labels is None:
        raise missing(f"{folder / 'annotations' / wanted} and {folder / 'frames'}/")
    text = read_text(labels)
    try:
        content = json.loads(text)
        categories = sorted(content["categories"], key=lambda category: category["id"])
        names = [category["name"] for category in categories]
        records = _read_videos(content, categories, folder / "frames")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{labels} is not in TAO's format: {error!r}") from None
    MetadataCatalog.get(name).set(
        json_file=str(labels),
        categories=categories,
        thing_classes=names,
    )
    return records


def _read_videos(content: Json, categories: list[Json], frames: Path) -> list[ImageListRecord]:
    images, objects = defaultdict(list), defaultdict(list)
    for image in sorted(content["images"], key=lambda image: image["frame_index"]):
        images[image["video_id"]].append(image)
    for annotation in content.get("annotations", ()):
        objects[annotation["image_id"]].append(annotation)
    labels = {category["id"]: label for label, category in enumerate(categories)}
    labels |= {old["id"]: labels[c["id"]] for c in categories for old in c.get("merged", ())}
    return [
        ImageListRecord(
            name=video["name"],
            length=len(own),
            video_id=video["id"],
            image_ids=[image["id"] for image in own],
            files=[frames / image["file_name"] for image in own],
            seconds=[image["frame_index"] / VIDEO_FPS for image in own],
            annotations=[
                {
                    "frame": frame,
                    "track_id": annotation["track_id"],
                    "bbox": read_box(annotation["bbox"]),
                    "bbox_mode": BoxMode.XYWH_ABS,
                    "category_id": labels[annotation["category_id"]],
                }
                for frame, image in enumerate(own, 1)
                for annotation in objects[image["id"]]
            ],
        )
        for video in content["videos"]
        if (own := images[video["id"]])
    ]
