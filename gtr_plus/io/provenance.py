"""Records which source a set of results came from, so that another source does not replace it."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from gtr_plus.utils.atomic import partial_file
from gtr_plus.utils.hashing import fingerprint

RECORD_DIRECTORY = ".finished"
FORMAT = "gtr-plus source 1"
SAMPLE_BYTES = 65_536  # from each end of a file
MAX_DIRECTORY_DEPTH = 2  # as in SEQUENCE/img1/


def get_record_path(result_path: Path, suffix: str) -> Path:
    """Return the path of a hidden record about the results whose first file is `result_path`."""
    return result_path.parent / RECORD_DIRECTORY / f"{result_path.stem}{suffix}"


def record_source(result_path: Path, source: Path) -> None:
    """Store that `result_path` and its sibling results came from `source`."""
    record = {"format": FORMAT, "path": _hash_path(source), "content": _hash_content(source)}
    record_path = get_record_path(result_path, ".source")
    record_path.parent.mkdir(exist_ok=True)
    with partial_file(record_path) as temporary_path:
        temporary_path.write_text(json.dumps(record))


def is_from_other_source(result_path: Path, source: Path) -> bool:
    """Test whether `result_path` came from a source with both another path and other content.

    A source that was edited or moved is thus the same one. A result with no record is anyone's.
    """
    try:
        record = json.loads(get_record_path(result_path, ".source").read_text())
        return (
            result_path.exists()
            and record["path"] != _hash_path(source)
            and record["content"] != _hash_content(source)
        )
    except (KeyError, OSError, TypeError, ValueError):
        return False


def _hash_path(source: Path) -> str:
    return fingerprint(os.path.realpath(source))


def _hash_content(source: Path) -> str:
    try:
        return fingerprint(*_sample_content(source, MAX_DIRECTORY_DEPTH))
    except OSError:  # the error is reported where the source is opened
        return ""


def _sample_content(path: Path, depth: int) -> Iterator[object]:
    """Yield sizes and a few blocks, since hashing whole videos would take too long."""
    if path.is_file():
        size = path.stat().st_size
        with path.open("rb") as file:
            yield size
            yield file.read(SAMPLE_BYTES)
            file.seek(max(size - SAMPLE_BYTES, 0))
            yield file.read()
    elif depth:
        entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
        files = [entry for entry in entries if entry.is_file()]
        yield [(file.name, file.stat().st_size) for file in files]
        for entry in (*files[:1], *files[-1:], *filter(Path.is_dir, entries)):
            yield from _sample_content(entry, depth - 1)
