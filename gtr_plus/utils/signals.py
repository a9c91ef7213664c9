"""Ctrl-C and SIGTERM, as requests to stop that cannot cut a write short."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

DEFAULT_HANDLERS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class Terminated(KeyboardInterrupt):
    """By SIGTERM."""


def exit_status(interrupt: KeyboardInterrupt) -> int:
    return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)


@contextmanager
def deferred_interrupts(note: Callable[[KeyboardInterrupt], None]) -> Iterator[None]:
    """They go to `note`. A second Ctrl-C acts at once, but not SIGTERM: `timeout` sends it twice.

    A signal that the caller handles or ignores is left alone.
    """

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)
        note(KeyboardInterrupt() if number == signal.SIGINT else Terminated())

    ours = [
        number
        for number, default in DEFAULT_HANDLERS.items()
        if signal.getsignal(number) is default
        and threading.current_thread() is threading.main_thread()
    ]
    for number in ours:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number in ours:
            signal.signal(number, DEFAULT_HANDLERS[number])
