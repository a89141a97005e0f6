"""The one `ti.init` of the process."""

import contextlib
import io
import itertools
import math
import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import taichi as ti

from taichi_nerf.errors import NerfError
from taichi_nerf.runtime import repairs
from taichi_nerf.runtime.cores import usable_cores
from taichi_nerf.runtime.drivers import free_cuda_bytes

THREADS_FOLDER = "/proc/self/task"


@dataclass(frozen=True)
class Backend:
    arch: str
    threads: int  # on the CPU

    @property
    def is_gpu(self) -> bool:
        return self.arch != "cpu"

    @property
    def largest_buffer(self) -> int:
        """In numbers of 32 bits. Vulkan promises only 128 MiB."""
        return 2**31 if self.arch in ("cpu", "cuda") else 2**25


_running: Backend | None = None


def running() -> Backend | None:
    return _running


def current() -> Backend:
    if _running is None:
        raise NerfError("No back end has been started: call `use_device` first.")
    return _running


def free_bytes() -> float:
    """On a CUDA card. Other devices do not say, and are taken to have enough."""
    free = free_cuda_bytes() if current().arch == "cuda" else None
    return math.inf if free is None else free


def start(arch: str, log_level: str = ti.ERROR) -> Backend:
    """Start Taichi on `arch`, unless it runs there already.

    It is never restarted: the kernels of older models would write into the fields of newer ones.
    """
    global _running
    if _running is None:
        backend = Backend(arch, usable_cores())
        with _spreading_new_threads(backend):
            _initialise(backend, log_level)
        _running = backend
    if _running.arch != arch:
        raise NerfError(
            f"This process already computes on {_running.arch} and cannot switch to {arch}. "
            "Start a new Python process to change the back end."
        )
    return _running


@contextlib.contextmanager
def whole_vectors() -> Iterator[None]:
    """On a CPU, kernels first launched inside this block keep their vectors as SIMD vectors.

    Taichi normally splits them into scalars, and LLVM, left to find them again, often settles for
    narrow ones: half the speed. This is not the default because some vector operations, such as
    `any` on floats, then crash Taichi's compiler.
    """
    config = ti.lang.impl.current_cfg()
    config.real_matrix_scalarize = current().is_gpu
    try:
        yield
    finally:
        config.real_matrix_scalarize = True


@contextlib.contextmanager
def _spreading_new_threads(backend: Backend) -> Iterator[None]:
    """Give the threads that start inside this block a core each, in turn.

    Linux tends to wake all of Taichi's workers on one core, and a short loop is over before it has
    moved them apart.
    """
    if sys.platform != "linux" or backend.is_gpu:
        yield
        return
    before = set(os.listdir(THREADS_FOLDER))
    yield
    started = sorted(map(int, set(os.listdir(THREADS_FOLDER)) - before))
    for thread, core in zip(started, itertools.cycle(os.sched_getaffinity(0))):
        with contextlib.suppress(OSError):  # it has ended already, or a sandbox forbids this
            os.sched_setaffinity(thread, {core})


def _initialise(backend: Backend, log_level: str) -> None:
    repairs.apply()
    warnings.filterwarnings("ignore", "Taichi matrices/vectors with")  # wide patches are intended
    os.environ.pop("TI_ARCH", None)  # it would override `arch` behind our back
    with contextlib.redirect_stdout(io.StringIO()):
        ti.init(
            arch=getattr(ti, backend.arch),
            enable_fallback=False,
            log_level=log_level,
            unrolling_limit=0,
            cpu_max_num_threads=backend.threads,
            # Hand out blocks of iterations on demand; the default puts short loops on one core.
            make_cpu_multithreading_loop=False,
            cpu_block_dim_adaptive=False,
            default_cpu_block_dim=512,
        )
