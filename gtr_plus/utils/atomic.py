"""Writes files and folders that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gtr_plus.errors import InputError

LOCK_SUFFIX = ".lock"
LOCK_TIMEOUT_SECONDS = 0.25  # a run that removes stale locks holds each one for a moment


def partial_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


@contextmanager
def lock_output(path: Path, timeout: float = LOCK_TIMEOUT_SECONDS) -> Iterator[None]:
    """Hold the exclusive right to write `path`, through a hidden file that is then removed.

    Raises:
        InputError: if another process or thread still holds it after `timeout` seconds.
    """
    from filelock import FileLock, Timeout  # it loads asyncio, which would slow `--help`

    lock = FileLock(path.with_name(f".{path.name}{LOCK_SUFFIX}"), thread_local=False)
    try:
        lock.acquire(timeout)
    except Timeout:
        raise InputError(f"another run is writing {path}; choose another output") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and its lock removes the file itself
            Path(lock.lock_file).unlink()
        lock.release()


def find_locked_paths(directory: Path) -> list[Path]:
    """Return the paths in `directory` that have a lock file, whether it is held or stale."""
    return [
        lock_path.with_name(lock_path.stem.removeprefix("."))
        for lock_path in directory.glob(f".?*{LOCK_SUFFIX}")
    ]


@contextmanager
def partial_file(path: Path) -> Iterator[Path]:
    """A file that takes its real name only once the block ends well, so none is half written.

    It is refused while another process or thread writes the same file.
    """
    with lock_output(path):
        yield (partial := partial_name(path))
        if partial.exists():
            partial.replace(path)


@contextmanager
def cache_entry(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` in one step, so no process finds half an entry."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        yield (draft := Path(scratch) / path.name)
        try:
            draft.replace(path)
        except OSError:
            if not path.exists():  # else another process has just made the same folder
                raise
