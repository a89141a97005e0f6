"""The clock by which training is timed. It stands still while Taichi compiles a kernel."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_seconds_stopped = 0.0


def now() -> float:
    return time.perf_counter() - _seconds_stopped


@contextmanager
def stopped() -> Iterator[None]:
    global _seconds_stopped
    before = now()
    yield
    _seconds_stopped += now() - before
