"""Finds sequences with ground truth, as MOTChallenge ships them and as CVAT exports them."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from natsort import natsorted

from gtr_plus.errors import InputError
from gtr_plus.io.alignment import better_alignment
from gtr_plus.io.display import Size
from gtr_plus.io.formats import mot
from gtr_plus.io.formats.cvat_reader import is_cvat_file
from gtr_plus.io.sources.filenames import find_entry
from gtr_plus.io.sources.opening import Source, in_stated_pixels, open_source
from gtr_plus.io.video import is_annotated_video
from gtr_plus.settings import DEFAULT_FPS

MAX_DEPTH = 4  # folders below the one given
TRUTH_FILES = "gt.txt", "gt.xml", "annotations.xml"  # in order of precedence
CVAT_IMAGE_DIRECTORY = "images"
VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv"),
}


@dataclass(frozen=True)
class LabelledSequence:
    """Its rate, size and length come from seqinfo.ini, or else from its frames, on first use."""

    name: str  # unique among those found together, and fit to name a file
    folder: Path  # shared with other sequences, where the ground truth is NAME.txt
    truth_file: Path

    @property
    def has_own_folder(self) -> bool:
        return _has_sequence_directory(self.truth_file)

    @property
    def own_name(self) -> str:
        """Before it was made unique."""
        return self.folder.name if self.has_own_folder else get_sequence_stem(self.truth_file)

    @cached_property
    def info(self) -> mot.SequenceInfo | None:
        stated = self.has_own_folder and find_entry(self.folder, "seqinfo.ini").exists()
        return mot.read_sequence_info(self.folder) if stated else None

    @cached_property
    def frames(self) -> Path | None:
        """A folder of images, or a video: one in the sequence's folder, or NAME.mp4 beside it."""
        inside = []
        if self.has_own_folder:
            usual = mot.sequence_frames(self.folder, self.info)
            if usual and (usual.is_dir() or not is_annotated_video(usual)):
                return usual
            if files_in(images := self.folder / CVAT_IMAGE_DIRECTORY, mot.IMAGE_SUFFIXES):
                return images
            inside = files_in(self.folder, VIDEO_SUFFIXES)
        parent = self.folder.parent if self.has_own_folder else self.folder
        beside = [path for path in files_in(parent, VIDEO_SUFFIXES) if path.stem == self.own_name]
        for found in (inside, beside):
            if len(videos := [path for path in found if not is_annotated_video(path)]) > 1:
                names = ", ".join(video.name for video in videos)
                raise InputError(f"{self.name} has several videos ({names}); leave one there")
            if videos:
                return videos[0]
        return None

    @cached_property
    def source(self) -> Source | None:
        if self.frames is None:
            return None
        if not self.frames.is_dir():
            video = open_source(self.frames)
            return in_stated_pixels(video, self.info.size) if self.info else video
        source = open_source(self.frames, self.info.fps if self.info else None)
        if self.class_names and not self.info:
            _check_cvat_numbers(source)
        return source

    @property
    def fps(self) -> float:
        return stated.fps if (stated := self.info or self.source) else DEFAULT_FPS

    @property
    def size(self) -> Size | None:
        return stated.size if (stated := self.info or self.source) else None

    @cached_property
    def known_length(self) -> int | None:
        """None where there is only the ground truth to go by."""
        if self.info:
            return self.info.length
        if self.source:
            return self.source.length or max(frame.number for frame in self.source.frames())
        return None

    @cached_property
    def length(self) -> int:
        return self.known_length or int(self.read_truth().frames[-1])

    @cached_property
    def class_names(self) -> dict[int, str] | None:
        return mot.read_class_names(self.truth_file)

    def read_truth(self) -> mot.BoxRows:
        return mot.read_ground_truth(self.truth_file, self.known_length)

    @property
    def may_be_misaligned(self) -> bool:
        """Whether it is CVAT's export beside a video, of which the task may have held a part."""
        return bool(self.class_names and not self.info and self.frames and self.frames.is_file())

    def check_alignment(self, truth: mot.BoxRows, found: mot.BoxRows) -> None:
        """`found` holds detections or tracks of the whole video."""
        if self.may_be_misaligned and (fit := better_alignment(truth, found, self.length)):
            raise InputError(
                f"the labels of {self.name} fit its video from frame {fit[0]} in steps of "
                f"{fit[1]}, as when a CVAT task has a start frame or a frame step; export it "
                "with its images, and use those in place of the video"
            )


def footage_name(name: str) -> str:
    """MOT17 holds each video three times, once for each public detector."""
    return re.sub(r"(?i)(MOT17-\d\d)-(DPM|FRCNN|SDP)$", r"\1", name)


def find_labelled(root: Path) -> list[LabelledSequence]:
    """Every sequence's labels in or below `root`; failing that, each NAME.txt or .xml in it."""
    if not root.exists():
        raise InputError(f"{root}: no such file or folder")
    root = Path(os.path.abspath(root))  # noqa: PTH100 (a link's own name is the sequence's)
    if root.is_dir():
        files = list(_truth_files(root)) or list_track_files(root)
        files = [file for file in files if file.name != mot.LABELS_FILE]
    else:
        files = [root] if root.suffix.lower() != ".zip" else []
    if not files:
        if archives := [root] if root.is_file() else files_in(root, {".zip"}):
            raise InputError(f"{archives[0]} is an archive; unzip it into a folder of its own")
        raise InputError(f"{root} holds no ground truth; expected SEQUENCE/gt/gt.txt in it")
    places = [_place(file) for file in files]
    return [
        LabelledSequence(name, place if _has_sequence_directory(file) else file.parent, file)
        for name, place, file in zip(unique_names(places, "_"), places, files, strict=True)
    ]


def unique_names(paths: list[Path], separator: str) -> list[str]:
    """The last part of each path, with as many of its parents as tell it from the others."""
    depths = [1] * len(paths)
    while True:
        names = [separator.join(p.parts[1:][-n:]) for p, n in zip(paths, depths, strict=True)]
        uses = Counter(name.casefold() for name in names)
        clashes = [index for index, name in enumerate(names) if uses[name.casefold()] > 1]
        if not clashes:
            return names
        if all(depths[index] >= len(paths[index].parts) for index in clashes):
            raise InputError(f"{paths[clashes[0]]} and {paths[clashes[-1]]} have the same name")
        for index in clashes:
            depths[index] += 1


def files_in(folder: Path, suffixes: set[str]) -> list[Path]:
    """Those that are not hidden, in natural order."""
    paths = folder.iterdir() if folder.is_dir() else ()
    return natsorted(
        (p for p in paths if p.suffix.lower() in suffixes and p.name[0] != "." and p.is_file()),
        key=lambda path: path.name,
    )


def list_track_files(directory: Path) -> list[Path]:
    """Return each NAME.txt, and each file of CVAT's XML that has no NAME.txt."""
    text_files = files_in(directory, {".txt"})
    names = {file.stem for file in text_files}
    return text_files + [
        file for file in _list_cvat_files(directory) if get_sequence_stem(file) not in names
    ]


def get_sequence_stem(path: Path) -> str:
    """Return the NAME of NAME.txt, NAME.xml or NAME.cvat.xml."""
    return path.stem.removesuffix(".cvat") if path.suffix.lower() == ".xml" else path.stem


def subfolders(folder: Path) -> list[Path]:
    """Without hidden ones, or links that lead back up."""
    paths = [p for p in folder.iterdir() if not p.name.startswith((".", "__")) and p.is_dir()]
    here = folder.resolve()
    return natsorted((p for p in paths if not here.is_relative_to(p.resolve())), key=str)


def _truth_files(folder: Path, depth: int = MAX_DEPTH) -> Iterator[Path]:
    below = subfolders(folder)
    for directory in (*(path for path in below if path.name.lower() == "gt"), folder):
        cvat_files = _list_cvat_files(directory)
        files = {file.name.lower(): file for file in files_in(directory, {".txt"}) + cvat_files}
        candidates = [files[name] for name in TRUTH_FILES if name in files]
        if len(cvat_files) == 1 and _has_sequence_directory(cvat_files[0]):
            candidates += cvat_files
        if candidates:
            yield candidates[0]
            return
    for path in below if depth else ():
        if path.name != "img1":
            yield from _truth_files(path, depth - 1)


def _list_cvat_files(directory: Path) -> list[Path]:
    return list(filter(is_cvat_file, files_in(directory, {".xml"})))


def _has_sequence_directory(truth_file: Path) -> bool:
    """Test whether the labels are in a directory of their own, which then names the sequence."""
    if truth_file.name.lower() in TRUTH_FILES:
        return True
    directory = truth_file.parent
    if truth_file.suffix.lower() != ".xml" or len(_list_cvat_files(directory)) > 1:
        return False
    directory = directory.parent if directory.name.lower() == "gt" else directory
    return any(
        find_entry(directory, name).exists() for name in ("seqinfo.ini", "img1", "video.mp4")
    )


def _place(truth_file: Path) -> Path:
    """The path that names its sequence."""
    if not _has_sequence_directory(truth_file):
        return truth_file.with_name(get_sequence_stem(truth_file))
    return truth_file.parents[truth_file.parent.name.lower() == "gt"]


def _check_cvat_numbers(images: Source) -> None:
    """CVAT takes an image's name, if it is a number, as its frame. Trackers count from 1."""
    stems = [file.stem for file in images.files]
    if all(map(str.isdecimal, stems)) and list(map(int, stems)) != list(range(1, len(stems) + 1)):
        raise InputError(
            f"{images.path} has {len(stems)} images named {stems[0]} to {stems[-1]}, and CVAT "
            "numbers frames by such names; renumber the images and gt.txt to count from 1"
        )
