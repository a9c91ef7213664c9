"""The user's cache: downloaded and converted detectors, and unpacked training videos."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import platformdirs

from gtr_plus.utils.atomic import cache_entry
from gtr_plus.utils.hashing import content_fingerprint

CHECKSUM_FILE = "checksum"


def cache_folder() -> Path:
    folder = Path(os.environ.get("GTR_PLUS_CACHE") or platformdirs.user_cache_dir("gtr-plus"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def load_cached_directory[Content](
    directory: Path, write_files: Callable[[Path], None], read_files: Callable[[Path], Content]
) -> Content:
    """Read a cache entry, and build it first if it is missing or fails its checksum.

    Args:
        directory: the entry. If its parent is read-only, the entry is built but not stored.
        write_files: fills the empty directory that it is passed.
        read_files: loads such a directory into memory.

    Returns:
        The result of `read_files`.
    """
    if _has_valid_checksum(directory):
        return read_files(directory)
    logger = logging.getLogger(__name__)
    if directory.exists():
        logger.warning(f"rebuilding the corrupt cache entry {directory}")
        shutil.rmtree(directory, ignore_errors=True)
    with ExitStack() as stack:
        try:
            build_directory = stack.enter_context(cache_entry(directory))
        except OSError as error:
            logger.warning(
                f"cannot store {directory}: {error.strerror}; "
                "set GTR_PLUS_CACHE to a writable directory"
            )
            build_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        build_directory.mkdir(exist_ok=True)
        write_files(build_directory)
        (build_directory / CHECKSUM_FILE).write_bytes(_compute_checksum(build_directory))
        return read_files(build_directory)


def _compute_checksum(directory: Path) -> bytes:
    paths = sorted(path for path in directory.iterdir() if path.name != CHECKSUM_FILE)
    return content_fingerprint(path for path in paths if not path.name.startswith(".")).encode()


def _has_valid_checksum(directory: Path) -> bool:
    try:
        return (directory / CHECKSUM_FILE).read_bytes() == _compute_checksum(directory)
    except OSError:
        return False
