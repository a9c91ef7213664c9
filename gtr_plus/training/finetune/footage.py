"""Reads a sequence once, and caches what training needs of it: boxes, camera and small frames."""

from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from gtr_plus.detectors import Detector, DetectorOutput
from gtr_plus.errors import InputError
from gtr_plus.inference.stages import detect_frames
from gtr_plus.inference.stride import Stride
from gtr_plus.io.formats.mot import BoxRows, SequenceInfo, write_sequence_info
from gtr_plus.io.sequences import LabelledSequence
from gtr_plus.io.sources.opening import Source
from gtr_plus.settings import TrackerSettings
from gtr_plus.utils.atomic import cache_entry
from gtr_plus.utils.cache import cache_folder
from gtr_plus.utils.hashing import file_stamps, fingerprint

DETECTIONS_FILE = "detections.npz"


def open_footage(sequence: LabelledSequence) -> Source:
    """Its place is the sequence's folder, where detection and camera files are looked for."""
    if source := sequence.source:
        return replace(source, place=sequence.folder, name=sequence.name, length=sequence.length)
    if not (info := sequence.info):
        raise InputError(
            f"{sequence.name} has no frames and no seqinfo.ini; put its video in {sequence.folder} "
            "(one that GTR+ has drawn on does not count)"
        )
    return Source(sequence.folder, sequence.name, info.fps, info.size, info.length, None)


def cache_sequence(source: Source, detector: Detector, length: int) -> Path:
    """A sequence folder of the first `length` frames. Its boxes keep the source's pixels."""
    places = [file.resolve() for file in source.files[:1]]
    identity = places, file_stamps(source.files), source.fps, source.size, length
    key = fingerprint(identity, detector.identity, detector.names)
    if not (folder := cache_folder() / f"sequence-{key}").exists():
        with cache_entry(folder) as draft:
            _write_sequence(draft, source, detector, length)
    return folder


def cached_detections(folder: Path) -> BoxRows:
    with np.load(folder / DETECTIONS_FILE) as arrays:
        return BoxRows(**arrays)


def cached_detection_file(folder: Path, classes: list[int] | None) -> Path:
    """A MOTChallenge file of the detections of these classes, or of all."""
    if not (path := folder / f"detections-{fingerprint(classes)}.txt").exists():
        rows = cached_detections(folder)
        rows = rows if classes is None else rows[np.isin(rows.classes, classes)]
        sizes = rows.boxes[:, 2:] - rows.boxes[:, :2]
        table = np.column_stack([rows.frames, rows.ids, rows.boxes[:, :2], sizes, rows.scores])
        with cache_entry(path) as draft:
            np.savetxt(draft, table, "%.9g", ",")
    return path


def _write_sequence(folder: Path, source: Source, detector: Detector, length: int) -> None:
    filmed = source.read_pictures is not None
    (folder / "img1" if filmed else folder).mkdir(parents=True)
    detected: list[DetectorOutput] = []
    motions = {}
    with closing(source.frames()) as frames:
        stream = detect_frames(
            islice(frames, length),
            detector,
            Stride(1),
            TrackerSettings(),
            threaded=filmed,
            keep_images=False,
        )
        with closing(stream):
            for packet in tqdm(stream, source.name, length, unit="frame", disable=None):
                if packet.frame.number != len(detected) + 1:
                    raise InputError(f"{source.name} is damaged at frame {len(detected) + 1}")
                assert packet.detections is not None
                detected.append(packet.detections)
                if packet.camera.motion is not None:
                    motions[packet.frame.number] = packet.camera.motion
                if packet.preview is not None:
                    image = folder / "img1" / f"{packet.frame.number}.jpg"
                    image.write_bytes(cv2.imencode(".jpg", packet.preview)[1].tobytes())
    if len(detected) < length:
        raise InputError(f"{source.name} has {len(detected)} frames, but labels up to {length}")
    if filmed or motions:  # with a file, nothing is estimated again from the small frames
        camera = [(n, *motions.get(n, np.eye(2, 3)).flat) for n in range(2, length + 1)]
        np.savetxt(folder / "camera.txt", camera, "%.9g", ",")
    write_sequence_info(folder, SequenceInfo(source.fps, source.size, length))
    boxes, scores, classes = (np.concatenate([output[n] for output in detected]) for n in range(3))
    numbers = np.repeat(np.arange(length) + 1, [len(output.scores) for output in detected])
    rows = BoxRows(
        numbers, np.full(len(numbers), -1), boxes, scores, classes, np.ones(len(numbers))
    )
    np.savez(folder / DETECTIONS_FILE, **vars(rows))
