"""Names the output files, so that none overwrites an input or another source's output."""

import logging
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from gtr_plus.errors import InputError
from gtr_plus.io.formats.counts import (
    COUNTS_OPENING,
    COUNTS_SUFFIX,
    EVENTS_HEADER,
    EVENTS_SUFFIX,
    recover_totals,
)
from gtr_plus.io.formats.writers import FORMATS, opens_with
from gtr_plus.io.provenance import is_from_other_source
from gtr_plus.io.sources.addresses import read_address
from gtr_plus.io.sources.opening import source_name
from gtr_plus.io.video import is_annotated_video
from gtr_plus.utils.atomic import find_locked_paths, lock_output, partial_name

# By suffix, in the order of the fields: whether a file is an earlier result.
OTHER_FILES: dict[str, Callable[[Path], bool]] = {
    ".mp4": is_annotated_video,
    EVENTS_SUFFIX: lambda path: opens_with(path, EVENTS_HEADER),
    COUNTS_SUFFIX: lambda path: opens_with(path, COUNTS_OPENING),
}


class OutputPaths(NamedTuple):
    results: list[Path]  # MOTChallenge's rows, then the other formats
    video: Path
    events: Path
    counts: Path

    @property
    def times(self) -> Path:
        """Of a live source's frames."""
        return self.video.with_suffix(".csv")

    def files(self, video: bool, live: bool, counts: bool) -> list[Path]:
        """Those that a run writes."""
        others = [self.video] * video + [self.times] * live + [self.events, self.counts] * counts
        return self.results + others

    def is_unused(self) -> bool:
        files = self.files(True, True, True)
        return not any(map(os.path.lexists, chain(files, map(partial_name, files))))

    def next_part(self) -> "OutputPaths":
        """A live source's, with the time in their names."""

        def stamped(path: Path, stamp: str) -> Path:
            stem = self.video.stem
            return path.with_name(stem + stamp + path.name.removeprefix(stem))

        for second in count(int(time.time())):
            stamp = time.strftime("_%Y%m%dT%H%M%SZ", time.gmtime(second))
            results, others = ([stamped(p, stamp) for p in own] for own in (self.results, self[1:]))
            if (part := OutputPaths(results, *others)).is_unused():
                break
        return part


def plan_outputs(
    given: Sequence[str], folder: Path, inputs: Iterable[Path], formats: Sequence[str]
) -> list[OutputPaths]:
    """Choose each source's output paths.

    A source gets its parent directory's name in front if it shares its name with another source
    of this run, or with one whose results are in `folder`.
    """
    addresses = [read_address(text) for text in given]
    sources = [Path(text) for text, address in zip(given, addresses, strict=True) if not address]
    taken = {_identity(path) for path in chain(inputs, sources)}
    kinds = [kind for name, kind in FORMATS.items() if name in ("mot", *formats)]

    def find_path(name: str, suffix: str, is_result: Callable[[Path], bool]) -> Path:
        stems = chain([name, f"{name}_tracked"], (f"{name}_tracked{n}" for n in count(2)))
        while True:
            path = folder / f"{next(stems)}{suffix}"
            key = _identity(path)
            if key not in taken and (not path.exists() or is_result(path)):
                return path

    def claim_paths(source: Path, has_unique_name: bool) -> OutputPaths:
        name = source_name(source)
        long_name = f"{Path(os.path.realpath(source)).parent.name}_{name}"
        names = chain([name] * has_unique_name, [long_name], (f"{long_name}_{n}" for n in count(2)))
        for candidate in names:
            results = [find_path(candidate, kind.suffix, kind.wrote) for kind in kinds]
            if not is_from_other_source(results[0], source):
                break
        if has_unique_name and candidate != name:
            logging.getLogger(__name__).warning(
                f"{folder} has another source's results named {name}, so those of {source} are "
                f"named {candidate}"
            )
        others = [find_path(candidate, *other) for other in OTHER_FILES.items()]
        taken.update(map(_identity, results + others))
        return OutputPaths(results, *others)

    def claim_unused(name: str) -> OutputPaths:
        """What a live source showed cannot be tracked again, so no earlier result is replaced."""
        stems = chain([name], (f"{name}_{n}" for n in count(2)))
        while True:
            stem = next(stems)
            results = [folder / f"{stem}{kind.suffix}" for kind in kinds]
            paths = OutputPaths(results, *(folder / f"{stem}{suffix}" for suffix in OTHER_FILES))
            files = paths.files(True, True, True)
            if paths.is_unused() and taken.isdisjoint(map(_identity, files)):
                taken.update(map(_identity, files))
                return paths

    name_counts = Counter(source_name(source).casefold() for source in sources)
    of_files = iter(
        [
            claim_paths(source, name_counts[source_name(source).casefold()] == 1)
            for source in sources
        ]
    )
    return [claim_unused(address.name) if address else next(of_files) for address in addresses]


def recover_outputs(output_directory: Path) -> None:
    """Remove the lock files of killed runs, and make their totals match their events."""
    suffixes = *(kind.suffix for kind in FORMATS.values()), *OTHER_FILES, ".csv"
    for path in find_locked_paths(output_directory):
        if path.name.endswith(suffixes):
            # A running writer holds its lock, and another user's file may be read-only.
            with suppress(InputError, OSError), lock_output(path, timeout=0):
                if path.name.endswith(COUNTS_SUFFIX):
                    recover_totals(path)


def _identity(path: Path) -> str:
    """`Path.resolve` would raise on a loop of links, which is one source's fault alone."""
    return os.path.realpath(path).casefold()  # some file systems ignore case
