"""Requests to stop: Ctrl-C, and the SIGTERM that a cluster sends when a job's time is up."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect requests to stop, and pass the first one on when the block ends."""
    received: list[int] = []
    with _handling(received.append, signal.SIGINT, signal.SIGTERM):
        yield received
    if received:
        signal.raise_signal(received[0])


def exit_on_sigterm() -> AbstractContextManager[None]:
    """Unwind the stack, as Ctrl-C does, and exit with the status that a shell would report."""
    return _handling(lambda number: sys.exit(128 + number), signal.SIGTERM)


@contextmanager
def _handling(handler: Callable[[int], None], *numbers: int) -> Iterator[None]:
    before = {}
    if threading.current_thread() is threading.main_thread():  # only it may handle signals
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {n: signal.signal(n, lambda number, _: handler(number)) for n in heeded}
    try:
        yield
    finally:
        for number, former in before.items():
            signal.signal(number, former)
