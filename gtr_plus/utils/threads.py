"""Runs the stages of a stream in threads, in order."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice, repeat
from threading import Thread
from typing import Self


class DeferredError:
    """Holds back a stream's error until the block ends, so that items under way finish first."""

    def __init__(self, *kinds: type[BaseException]) -> None:
        self.kinds = kinds
        self.error: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None and self.error:
            raise self.error

    def until_error[Item](self, items: Iterable[Item]) -> Generator[Item]:
        try:
            yield from items
        except self.kinds as error:
            self.error = error


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int, depth: int
) -> Generator[Result]:
    """`map` in threads, in order, never more than `depth` items ahead of the reader."""
    pending: deque[Future[Result]] = deque()
    with DeferredError(Exception) as deferred:
        pool = ThreadPoolExecutor(workers)
        try:
            for item in deferred.until_error(items):
                pending.append(pool.submit(function, item))
                if len(pending) > depth:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def read_ahead[Item](items: Iterator[Item], group: int, depth: int) -> Generator[Item]:
    """The same items, produced by another thread, at most `depth` groups ahead of the reader."""
    with DeferredError(Exception) as deferred:
        items = deferred.until_error(items)
        groups = map_ahead(lambda _: list(islice(items, group)), repeat(None), 1, depth)
        with closing(groups):
            while taken := next(groups):
                yield from taken


def share_of_cores(cores: int) -> int:
    """What is left for this process, where `torchrun` has started several on the machine."""
    return max(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def in_thread[Result](function: Callable[..., Result], *arguments: object) -> Future[Result]:
    """Unlike a pool's thread, one that hangs on the network does not keep the program alive."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future
