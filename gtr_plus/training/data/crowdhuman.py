"""Reads CrowdHuman's labels."""

import json
from pathlib import Path

from detectron2.structures import BoxMode
from PIL import Image

from gtr_plus.errors import InputError
from gtr_plus.io.formats.tables import read_text
from gtr_plus.training.data.json_boxes import read_box
from gtr_plus.training.data.mot_sets import child, missing
from gtr_plus.training.data.records import Json


def load_crowdhuman(root: Path, split: str) -> list[Json]:
    """Full-body boxes, which may cross the border, as MOT17's do."""
    folder = child(root, "CrowdHuman")
    labels = folder / f"annotation_{split}.odgt"
    if not labels.is_file():
        raise missing(f"{labels} and {folder / 'Images'}/")
    files = {
        path.stem: path
        for pattern in ("Images", "*/Images")
        for path in folder.glob(f"{pattern}/*.jpg")
    }
    records = []
    for number, line in enumerate(read_text(labels).splitlines(), 1):
        if not line.strip():
            continue
        try:
            entry = json.loads(line)
            name, objects = entry["ID"], [_annotation(box) for box in entry["gtboxes"]]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{labels}, line {number} is not an annotation: {error}") from None
        if name not in files:
            raise missing(f"{folder / 'Images' / name}.jpg")
        with Image.open(files[name]) as image:
            size = {"width": image.width, "height": image.height}
        records.append(
            {"file_name": str(files[name]), "image_id": number, "annotations": objects} | size
        )
    if not records:
        raise InputError(f"{labels} is empty")
    return records


def _annotation(box: Json) -> Json:
    ignored = box["tag"] != "person" or box.get("extra", {}).get("ignore")
    return {
        "bbox": read_box(box["fbox"]),
        "bbox_mode": BoxMode.XYWH_ABS,
        "category_id": 0,
        "iscrowd": int(bool(ignored)),
    }
