"""Finds each run's result file for each labelled sequence."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gtr_plus.errors import InputError
from gtr_plus.io.sequences import (
    MAX_DEPTH,
    LabelledSequence,
    find_labelled,
    footage_name,
    get_sequence_stem,
    list_track_files,
    subfolders,
    unique_names,
)

MAX_LISTED = 8  # names in a message

Footage = dict[str, list[LabelledSequence]]  # one sequence each, or MOT17's copies of it
Copies = dict[str, Path]  # a run's files for one footage, by the ending of their names: "-SDP", ""


class Pair(NamedTuple):
    name: str
    sequence: LabelledSequence
    files: dict[str, Path]  # by run


class Pairing(NamedTuple):
    runs: dict[str, Path]
    pairs: list[Pair]  # those that every run has
    left_out: list[str]
    notes: list[str]


def pair_files(truth: Path, results: Sequence[Path]) -> Pairing:
    footage: Footage = defaultdict(list)
    for sequence in find_labelled(truth):
        footage[footage_name(sequence.name)].append(sequence)
    paths = [Path(os.path.abspath(path)) for path in results]  # noqa: PTH100 (links keep their names)
    runs = dict(zip(map(printable, unique_names(paths, "/")), paths, strict=True))
    notes: list[str] = []
    found = {run: _find_files(path, footage, notes) for run, path in runs.items()}
    pairs = [
        pair
        for name, sequences in footage.items()
        for pair in _pair_copies(name, sequences, {run: found[run].get(name, {}) for run in runs})
    ]
    common = [pair for pair in pairs if len(pair.files) == len(runs)]
    gaps = {
        run: [pair.name for pair in pairs if pair.files and run not in pair.files] for run in runs
    }
    lacks = [f"{run} has no result for {listed(names)}" for run, names in gaps.items() if names]
    if not common:
        raise InputError(f"the runs have no sequence in common: {'; '.join(lacks)}")
    notes += [f"{lack}; left out for every run." for lack in lacks]
    if untracked := [pair.name for pair in pairs if not pair.files]:
        notes.append(f"No run has a result for {listed(untracked)}; left out.")
    if any(len(found[run].get(pair.name, ())) > 1 for pair in common for run in runs):
        notes.append("Equal results for MOT17's copies of a video count once.")
    left_out = [pair.name for pair in pairs if len(pair.files) < len(runs)]
    return Pairing(runs, common, left_out, notes)


def printable(name: str) -> str:
    """A file's name may hold a terminal's escape codes, or bytes that are not text."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)


def listed(names: Iterable[object]) -> str:
    texts = [printable(str(name)) for name in names]
    more = f" and {len(texts) - MAX_LISTED} more" if len(texts) > MAX_LISTED else ""
    return ", ".join(texts[:MAX_LISTED]) + more


def _find_files(place: Path, footage: Footage, notes: list[str]) -> dict[str, Copies]:
    if not place.exists():
        raise InputError(f"{place}: no such file or folder")
    if place.is_file() and len(footage) == 1:
        return {name: {"": place} for name in footage}
    owners = _owners(footage)
    folders = [[place]] if place.is_file() else list(_result_folders(place, owners))
    if len(folders) > 1:
        names = listed(files[0].parent.relative_to(place) for files in folders)
        raise InputError(f"{place} has results in several folders ({names}); give each as a run")
    found: dict[str, Copies] = defaultdict(dict)
    strays = []
    for file in folders[0] if folders else ():
        if len(names_of_file := owners.get(_key(get_sequence_stem(file)), [])) > 1:
            choices = listed(f"{name}.txt" for name in names_of_file)
            raise InputError(f"{file} fits several sequences; narrow --gt, or name it {choices}")
        if not names_of_file:
            strays.append(file.name)
            continue
        copies, ending = found[names_of_file[0]], _ending(get_sequence_stem(file))
        if copies.setdefault(ending, file) != file:
            raise InputError(f"{copies[ending]} and {file} are for the same sequence; leave one")
    if not found:
        expected = listed(f"{name}.txt" for name in footage)
        raise InputError(f"{place} has no result for any sequence; expected {expected}")
    if strays:
        notes.append(f"No ground truth fits {listed(strays)} in {listed([place.name])}; left out.")
    return found


def _key(name: str) -> str:
    return footage_name(name).casefold()


def _ending(name: str) -> str:
    return name.removeprefix(footage_name(name)).upper()


def _owners(footage: Footage) -> dict[str, list[str]]:
    """A result may be named after its sequence, the folder or the video, in that order."""
    by_folder, by_video = defaultdict(list), defaultdict(list)
    for name, (sequence, *_) in footage.items():
        by_folder[_key(sequence.own_name)].append(name)
        with suppress(InputError):  # reported where the sequence is used
            if sequence.frames and sequence.frames.is_file():
                by_video[_key(sequence.frames.stem)].append(name)
    return by_video | by_folder | {_key(name): [name] for name in footage}


def _result_folders(
    folder: Path, owners: dict[str, list[str]], depth: int = MAX_DEPTH
) -> Iterator[list[Path]]:
    """The text files of each topmost folder that has a result."""
    files = list_track_files(folder)
    if any(_key(get_sequence_stem(file)) in owners for file in files):
        yield files
    elif depth:
        for below in subfolders(folder):
            yield from _result_folders(below, owners, depth - 1)


def _pair_copies(
    name: str, sequences: list[LabelledSequence], runs: dict[str, Copies]
) -> Iterator[Pair]:
    """One pair, unless a run's results differ between MOT17's copies: then one for each copy."""
    firsts = {run: next(iter(copies.values())) for run, copies in runs.items() if copies}
    if all(filecmp.cmp(firsts[run], file, False) for run in firsts for file in runs[run].values()):
        yield Pair(printable(name), sequences[0], firsts)
        return
    truths = {_ending(sequence.name): sequence for sequence in sequences}
    for ending in sorted({ending for copies in runs.values() for ending in copies} - {""}):
        files = {run: file for run, own in runs.items() if (file := own.get(ending, own.get("")))}
        yield Pair(printable(name + ending), truths.get(ending, sequences[0]), files)
