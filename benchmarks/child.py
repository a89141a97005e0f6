"""Running things in a child process, to measure them as a user meets them. Needs Linux or macOS."""

import multiprocessing
import os
import resource
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple, TypeVar

Result = TypeVar("Result")


class Cost(NamedTuple):
    seconds: float
    first_step: float  # seconds until training's progress bar; 0 without one
    gigabytes: float  # at the peak, which on Linux is never under this process's own
    processor_seconds: float  # of all threads together


def run_command(name: object, *arguments: object, kernel_cache: str = "") -> Cost:
    """Run one of the product's commands, and exit if it fails."""
    words = [sys.executable, "-m", f"taichi_nerf.{name}", *map(str, arguments)]
    cache = {"TI_OFFLINE_CACHE_FILE_PATH": kernel_cache} if kernel_cache else {}
    started, first_step, messages = time.monotonic(), 0.0, b""
    child = subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=os.environ | cache
    )
    assert child.stderr
    while chunk := os.read(child.stderr.fileno(), 4096):
        messages += chunk
        if not first_step and b"Training" in messages:
            first_step = time.monotonic() - started
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"Failed: {shlex.join(words)}\n{messages.decode(errors='replace')}")
    seconds, busy = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    return Cost(seconds, first_step, _peak_gigabytes(usage), busy)


def run_call(function: Callable[[], object]) -> Cost:
    """In this process, so the peak is that of its whole life."""
    started, before = time.monotonic(), sum(os.times()[:4])
    function()
    seconds, busy = time.monotonic() - started, sum(os.times()[:4]) - before
    return Cost(seconds, 0, _peak_gigabytes(resource.getrusage(resource.RUSAGE_SELF)), busy)


def in_child(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        return child.submit(function, *arguments).result()


def _peak_gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
