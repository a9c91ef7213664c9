"""Compiles kernels with Numba, and caches them until a module that they depend on changes."""

import inspect
import logging
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Self

import numba
from numba.core import caching

from gtr_plus.utils.hashing import content_fingerprint, fingerprint

# The modules whose functions, constants or record types a kernel in another file may inline.
INLINED_SOURCES = "modeling/schema.py", "tracking/**/*.py", "utils/jit.py"
SOURCE_STAMP = content_fingerprint(
    sorted(path for pattern in INLINED_SOURCES for path in Path(__file__).parents[1].glob(pattern))
)


class _VerifiedCacheFile(caching.IndexDataCacheFile):
    """Treats an unreadable or corrupt index or data file as a cache miss."""

    def _load_index(self) -> dict[Any, str]:
        try:
            return super()._load_index()
        except Exception:  # pickle raises many types for corrupt bytes
            return {}

    def _load_data(self, name: str) -> Any:
        try:
            checksum, payload = super()._load_data(name)
        except Exception:
            return None
        return pickle.loads(payload) if checksum == fingerprint(payload) else None

    def _save_data(self, name: str, data: Any) -> None:
        payload = self._dump(data)
        super()._save_data(name, (fingerprint(payload), payload))


class _CacheSearchPath:
    """Loads from the first of `directories` that has an entry, and saves to the last."""

    def __init__(self, directories: list[str], name: str, stamp: object) -> None:
        self.files = [_VerifiedCacheFile(directory, name, stamp) for directory in directories]
        self.save = self.files[-1].save
        self.flush = self.files[-1].flush

    def load(self, key: object) -> Any:
        return next(filter(None, (file.load(key) for file in self.files)), None)


class _ReadOnlyLocator(caching.UserWideCacheLocator):
    """The last locator. Numba's own reject a directory that is not writable."""

    @classmethod
    def from_function(cls, function: Callable[..., Any], path: str) -> Self:
        return cls(function, path)


class _CacheImplementation(caching.CompileResultCacheImpl):
    _locator_classes = [*caching.CompileResultCacheImpl._locator_classes, _ReadOnlyLocator]  # noqa: RUF012


class _PackageCache(caching.FunctionCache):
    """Numba watches a kernel's own file alone, though it inlines code and constants of others."""

    _impl_class = _CacheImplementation

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = SOURCE_STAMP, content_fingerprint([function.__code__.co_filename])
        directories = _list_cache_directories(function, self.cache_path)
        self._cache_file = _CacheSearchPath(directories, self._impl.filename_base, stamp)

    def save_overload(self, *arguments: Any) -> None:
        """The first kernel is small, so the warning comes early."""
        try:
            super().save_overload(*arguments)
        except OSError:
            _warn_once(
                "compiling the tracker, and cannot cache it; "
                "set NUMBA_CACHE_DIR to a writable directory"
            )
        else:
            _warn_once("compiling the tracker for this machine; this happens once")


def _list_cache_directories(function: Callable[..., Any], selected_directory: str) -> list[str]:
    """Return the read-only directories that Numba skipped, followed by `selected_directory`."""
    locators: list[Any] = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
    if getattr(numba.config, "CACHE_DIR", None):  # Numba defines it at run time
        locators.insert(0, caching.UserProvidedCacheLocator)
    directories = []
    for locator in locators:
        directory = locator(function, inspect.getfile(function)).get_cache_path()
        if directory == selected_directory:
            break
        directories.append(directory)
    return [*directories, selected_directory]


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def jit[**Arguments, Returned](
    function: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """Compile a function. On arrays this small, NumPy's calls cost more than the arithmetic."""
    return _compile(function)


def jit_fast_math[**Arguments, Returned](
    function: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """`jit`, and free to add in any order, which lets long sums use vector instructions."""
    return _compile(function, fastmath={"reassoc", "contract"})


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    kernel: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no locator in NUMBA_CACHE_LOCATOR_CLASSES accepts it
        kernel._cache = _PackageCache(function)
    return kernel
