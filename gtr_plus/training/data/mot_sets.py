"""Sets of MOTChallenge sequences: MOT17, MOT20, DanceTrack and any folder like them."""

from dataclasses import replace
from pathlib import Path

from gtr_plus.errors import InputError
from gtr_plus.io.formats.mot import detection_file, read_sequence_info
from gtr_plus.io.sequences import footage_name
from gtr_plus.training.data.records import SequenceRecord

MOT17_DETECTORS = "DPM", "FRCNN", "SDP"
LAYOUT_HELP = "DETECTRON2_DATASETS sets the data root, and datasets/README.md shows the layouts"


def missing(what: str) -> InputError:
    return InputError(f"expected {what}; {LAYOUT_HELP}")


def child(folder: Path, name: str) -> Path:
    """Whatever its letter case, which differs between downloads."""
    found = sorted(path for path in folder.glob("*") if path.name.lower() == name.lower())
    return found[0] if found else folder / name


def _record(folder: Path, detections: str, part: str) -> SequenceRecord:
    length = read_sequence_info(folder).length
    half = length // 2 + 1
    first, last = {"whole": (1, length), "train": (1, half), "val": (half + 1, length)}[part]
    files = detection_file(folder, detections), folder / "gt" / "gt.txt"
    detection_path, truth_path = (path if path.is_file() else None for path in files)
    return SequenceRecord(
        name=folder.name,
        length=last - first + 1,
        folder=folder,
        first_frame=first,
        detection_file=detection_path,
        truth_file=truth_path,
    )


def load_sequences(
    folder: Path, detections: str | None = None, pattern: str = "*", part: str = "whole"
) -> list[SequenceRecord]:
    """With `detections` named, only the sequences that have them."""
    headers = folder.glob(f"{pattern}/seqinfo.ini", case_sensitive=False)
    sequences = sorted({header.parent for header in headers}, key=lambda p: p.name)
    records = [_record(sequence, detections or "det", part) for sequence in sequences]
    records = [record for record in records if record.detection_file or not detections]
    if not records:
        extra = f" and det/{detections}.txt" if detections else ""
        raise missing(f"{folder / pattern}/ with seqinfo.ini{extra}")
    return records


def _load_split(
    folder: Path, split: str, detections: str | None, pattern: str, part: str
) -> list[SequenceRecord]:
    """MOTChallenge's server wants the training sequences with the test split's."""
    records = load_sequences(folder / split, detections, pattern, part)
    if split == "test":
        training = load_sequences(folder / "train", detections, pattern)
        records += [replace(record, truth_file=None) for record in training]
    return records


def load_mot17(root: Path, detections: str | None, split: str, part: str) -> list[SequenceRecord]:
    """Each video comes once for each public detector. Take one copy: FRCNN's, unless named."""
    detector = (detections or "FRCNN").upper()
    records = _load_split(child(root, "MOT17"), split, None, f"*-{detector}", part)
    return [
        replace(r, submit_as=tuple(f"{footage_name(r.name)}-{d}.txt" for d in MOT17_DETECTORS))
        for r in records
    ]


def load_mot20(root: Path, detections: str | None, split: str, part: str) -> list[SequenceRecord]:
    return _load_split(child(root, "MOT20"), split, detections, "*", part)


def load_dancetrack(root: Path, detections: str | None, split: str) -> list[SequenceRecord]:
    """The download has train1 and train2, and test1 and test2."""
    records = load_sequences(child(root, "DanceTrack"), detections, f"{split}*/*")
    return [replace(record, submit_as=(f"tracker/{record.name}.txt",)) for record in records]
