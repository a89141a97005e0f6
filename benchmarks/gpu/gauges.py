"""Measurements of a model or a trainer whose kernels are compiled."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import taichi as ti
from taichi.lang.kernel_impl import Kernel

from benchmarks.classic import sparse_psnr
from benchmarks.gpu.turns import Findings
from taichi_nerf import api
from taichi_nerf.capture.camera import Size
from taichi_nerf.capture.images import on_white
from taichi_nerf.capture.thinning import spread
from taichi_nerf.outputs.metrics import psnr
from taichi_nerf.rays.lens import pack_cameras
from taichi_nerf.runtime.transfer import to_device
from taichi_nerf.runtime.types import Vec3
from taichi_nerf.tracing.frame import camera_rays, rays_per_launch
from taichi_nerf.volume.tally import Traced

QUEUED_STEPS = 8  # the driver would make the host wait before it had queued many more
PROFILED_REPORTS = 2  # enough for the work that only some steps do


def scorer(model: api.Model, capture: api.Capture) -> Callable[[int], float]:
    """From a number of held-out views to their PSNR. `classic` is scored on a few pixels of all."""
    if model.settings.method == "classic":
        return lambda _: sparse_psnr(model, capture)
    truths = {view.name: on_white(view.read()) for view in capture.held_out}
    return lambda views: statistics.mean(
        psnr(model.render(view.camera).colour, truths[view.name], view.ignored())
        for view in spread(capture.held_out, views)
    )


def frame_rates(model: api.Model, views: Sequence[api.View], size: Size) -> Findings:
    """At full quality: left on the device, as for a window, and copied to the host by `render`."""
    width, height = views[0].camera.size
    upright = size[::-1] if height > width else size
    cameras = [view.camera.reframed(*upright) for view in views]
    pixels, most = size[0] * size[1], rays_per_launch()
    counts = {first: min(most, pixels - first) for first in range(0, pixels, most)}
    buffers = {
        count: (ti.ndarray(Vec3, count), ti.ndarray(Vec3, count), Traced.on_device(count))
        for count in set(counts.values())
    }

    def trace(camera: api.Camera) -> None:
        packed = to_device(pack_cameras([camera], model.scene.space))
        for first, count in counts.items():
            camera_rays(packed, first, *buffers[count][:2])
            model.trace(*buffers[count], width=camera.size[0])
        ti.sync()

    def rate(draw: Callable[[api.Camera], object]) -> float:
        started = time.perf_counter()
        for camera in cameras:
            draw(camera)
        return len(cameras) / (time.perf_counter() - started)

    return {"on_device": rate(trace), "to_host": rate(model.render)}


def step_pace(trainer: api.Trainer) -> Findings:
    """If launching a step takes as long as the whole of it, the GPU is waiting for Python."""
    ti.sync()
    started = time.perf_counter()
    for _ in range(QUEUED_STEPS):
        trainer.step()
    launched = time.perf_counter()
    ti.sync()
    each = 1000 / QUEUED_STEPS
    return {
        "launching_ms": each * (launched - started),
        "step_ms": each * (time.perf_counter() - started),
    }


def profile_steps(trainer: api.Trainer) -> Findings:
    """For one step, with its share of the reports between steps."""
    before = trainer.model.steps
    trainer.budget = api.Budget(steps=10**9)  # or each report would come after a single step
    with _profiled(lambda: trainer.model.steps - before) as findings:
        for _ in range(PROFILED_REPORTS):
            trainer.advance()
    return findings


def profile_frame(model: api.Model, camera: api.Camera) -> Findings:
    with _profiled(lambda: 1) as findings:
        model.render(camera)
    return findings


@contextmanager
def _profiled(repeats: Callable[[], int]) -> Iterator[Findings]:
    """Python's calls of kernels, the launches that they make, one for each outermost loop, and the
    transfers for which the host waits until the device is idle.
    """
    findings: Findings = {}
    ti.sync()
    ti.profiler.clear_kernel_profiler_info()
    with (
        _spy(Kernel, "__call__") as calls,
        _spy(ti.ScalarField, "__getitem__") as reads,
        _spy(ti.ScalarField, "__setitem__") as writes,
    ):
        yield findings
    ti.sync()
    profiler = ti.profiler.kernel_profiler.get_default_kernel_profiler()
    profiler._update_records()
    milliseconds: Any = Counter()
    for record in profiler._traced_records:
        milliseconds[record.name] += record.kernel_time / repeats()
    copies = sum(any(isinstance(a, np.ndarray) for a in call.args) for call in calls.call_args_list)
    findings |= {
        "calls": calls.call_count / repeats(),
        "launches": len(profiler._traced_records) / repeats(),
        "host_transfers": (reads.call_count + writes.call_count + copies) / repeats(),
        "kernel_ms": dict(milliseconds.most_common()),
    }


def _spy(owner: type, method: str) -> Any:
    return patch.object(owner, method, autospec=True, side_effect=getattr(owner, method))
