"""Finds the conventionally named files of a sequence, in any letter case."""

from contextlib import suppress
from pathlib import Path


def find_entry(directory: Path, name: str) -> Path:
    """Return `directory / name`, or if that is missing, an entry that differs only in case."""
    path = directory / name
    if path.exists():
        return path
    with suppress(OSError):
        matches = (entry for entry in directory.iterdir() if entry.name.lower() == name.lower())
        return min(matches, default=path)
    return path
