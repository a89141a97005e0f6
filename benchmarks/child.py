"""Running a command in a child process, to measure it as a user meets it. Needs Linux or macOS."""

import os
import shlex
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    first_step: float  # seconds until training's progress bar; 0 without one
    gigabytes: float  # at the peak, which on Linux is never under this process's own


def run_command(name: str, *arguments: object, kernel_cache: str = "") -> Cost:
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
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.monotonic() - started, first_step, peak_bytes / 1e9)
