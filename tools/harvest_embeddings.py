#!/usr/bin/env python
"""Write a network's embeddings of a set's detections, for training and for the benchmark.

Each sequence with frames gets embeddings/NAME.npz, with one vector for each detection of score 0.1
or more.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from gtr_plus.io.formats import mot
from gtr_plus.training.data.embeddings import EMBEDDING_DIRECTORY
from gtr_plus.training.data.mot_sets import load_sequences
from gtr_plus.training.data.records import SequenceRecord
from gtr_plus.utils.atomic import partial_file
from gtr_plus.utils.runtimes import import_openvino

MIN_SCORE = 0.1
TIMM_CROP_SIZE = 48, 96  # width, height
TIMM_STRIDE, TIMM_DIMENSION = 16, 64
Encoder = Callable[[list[np.ndarray]], np.ndarray]  # n BGR crops -> (n, d)


def build_openvino_encoder(path: Path) -> Encoder:
    """Load a re-identification model that takes one BGR crop with values from 0 to 255."""
    options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    model = import_openvino().Core().compile_model(path, "CPU", options)
    _, _, height, width = model.input().shape

    def encode_crop(crop: np.ndarray) -> np.ndarray:
        return model(cv2.dnn.blobFromImage(crop, 1.0, (width, height)))[0].ravel()

    return lambda crops: np.stack([encode_crop(crop) for crop in crops])


def build_timm_encoder(name: str) -> Encoder:
    """Load a timm classifier. Its stride-16 map is averaged by row, then randomly projected."""
    import timm
    import torch

    model: Any = timm.create_model(name, features_only=True)
    strides = model.feature_info.reduction()
    model = timm.create_model(
        name, pretrained=True, features_only=True, out_indices=[strides.index(TIMM_STRIDE)]
    ).eval()
    mean, deviation = (
        torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std")
    )
    feature_count = model.feature_info.channels()[0] * TIMM_CROP_SIZE[1] // TIMM_STRIDE
    projection = np.random.default_rng(0).normal(size=(feature_count, TIMM_DIMENSION))

    @torch.inference_mode()
    def encode_crops(crops: list[np.ndarray]) -> np.ndarray:
        batch = torch.from_numpy(
            cv2.dnn.blobFromImages(crops, 1 / 255, TIMM_CROP_SIZE, swapRB=True)
        )
        return model((batch - mean) / deviation)[0].mean(3).flatten(1).numpy() @ projection

    return encode_crops


def crop_box(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the pixels of `box`, (4,), clipped to `image` and at least 1 x 1."""
    limits = np.array(image.shape[1::-1])
    left, top = box[:2].round().clip(0, limits - 1).astype(int)
    right, bottom = box[2:].round().clip((left + 1, top + 1), limits).astype(int)
    return image[top:bottom, left:right]


def write_embeddings(
    record: SequenceRecord, detection_names: list[str], encoder: Encoder, path: Path
) -> None:
    """Embed the boxes of each of the sequence's detection files `detection_names` into `path`."""
    files = [mot.detection_file(record.folder, name) for name in detection_names]
    tables = [mot.read_detection_file(file, record.length)[0] for file in files]
    frames, boxes, vectors = [], [], []
    for frame in record.source().frames():
        detections = [table.at(frame.number) for table in tables]
        frame_boxes = np.concatenate([rows.boxes[rows.scores >= MIN_SCORE] for rows in detections])
        if len(frame_boxes):
            image = frame.image()
            encoded = encoder([crop_box(image, box) for box in frame_boxes])
            frames.append(np.full(len(frame_boxes), frame.number))
            boxes.append(frame_boxes)
            vectors.append(encoded / np.linalg.norm(encoded, axis=1, keepdims=True))
    path.parent.mkdir(exist_ok=True)
    with partial_file(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(
            file,
            frames=np.concatenate(frames),
            boxes=np.concatenate(boxes, dtype=np.float32),
            vectors=np.concatenate(vectors, dtype=np.float16),
        )
    print(f"{path}: {sum(map(len, frames))} vectors", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+", help="directories of sequences")
    parser.add_argument("--network", required=True, help="a timm name, or an OpenVINO .xml file")
    parser.add_argument("--detections", nargs="+", default=["det"], help="file stems in det/")
    args = parser.parse_args()
    if args.network.endswith(".xml"):
        name, encoder = Path(args.network).stem, build_openvino_encoder(Path(args.network))
    else:
        name, encoder = args.network.partition(".")[0], build_timm_encoder(args.network)
    for directory in args.sets:
        for record in load_sequences(directory):
            if record.source().read_pictures is not None:
                path = record.folder / EMBEDDING_DIRECTORY / f"{name}.npz"
                write_embeddings(record, args.detections, encoder, path)


if __name__ == "__main__":
    main()
