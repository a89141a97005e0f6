"""How many cores the process may use. This imports no Taichi."""

import os


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # obeys taskset and cluster schedulers
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
