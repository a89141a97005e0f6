"""What the lessons share: their flags, checks and timings. docs/course.md is the course's index."""

import os
import runpy
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import taichi as ti
import tyro
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from taichi_nerf.command import clean_exit
from taichi_nerf.devices.choice import Arch, best_arch, use_device
from taichi_nerf.runtime import backend

EXAMPLES = Path(__file__).resolve().parent
SCENE = EXAMPLES.parent / "scenes" / "lego"
PICTURES = Path("runs", "course")


@dataclass(frozen=True)
class Options:
    """Run a lesson: it checks its results, and saves a picture in runs/course."""

    arch: Arch = "auto"
    """The back end."""
    exercise: tyro.conf.FlagCreatePairsOff[bool] = False
    """Instead, check your answer to the lesson's exercise, which is in examples/exercises."""
    solution: tyro.conf.FlagCreatePairsOff[bool] = False
    """Instead, check our answer, which is in examples/solutions."""


def run(lesson: Callable[[], Figure], profile: bool = False) -> None:
    """Start Taichi as the flags say; then run the lesson, or check an answer to its exercise."""
    options, name = tyro.cli(Options), Path(lesson.__code__.co_filename).stem
    with clean_exit():
        arch: Any = best_arch() if options.arch == "auto" else options.arch
        is_exercise = options.exercise or options.solution
        if profile and not is_exercise:  # only now, or `auto` would time its trial with it
            os.environ["TI_KERNEL_PROFILER"] = "1"  # as ti.init(kernel_profiler=True)
        print(f"Running on {use_device(arch)}.")
        if is_exercise:
            exercise = runpy.run_path(str(EXAMPLES / "exercises" / f"{name}.py"))
            solution = str(EXAMPLES / "solutions" / f"{name}.py")
            answer = (runpy.run_path(solution) if options.solution else exercise)["answer"]
            exercise["check_answer"](answer)
        else:
            figure = lesson()
            PICTURES.mkdir(parents=True, exist_ok=True)
            figure.savefig(PICTURES / f"{name}.png", dpi=90)
            print(f"Saved {PICTURES / name}.png")


def require(claim: str, holds: bool | np.bool_) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {claim}")
    print(f"ok: {claim}")


def relative_error(actual: ArrayLike, expected: ArrayLike) -> float:
    """The largest difference, as a share of the largest expected magnitude."""
    return float(np.abs(np.subtract(actual, expected)).max() / np.abs(expected).max())


def check(claim: str, actual: ArrayLike, expected: ArrayLike, tolerance: float = 1e-4) -> None:
    error = relative_error(actual, expected)
    require(claim + (f" (relative error {error:.1e})" if error else ""), error <= tolerance)


def device() -> str:
    return backend.current().arch


def on_gpu(step: str) -> bool:
    """Whether a step that uses shared memory can run. If not, say why."""
    if not backend.current().is_gpu:
        print(f"skipped: {step}. It needs a GPU: CPU threads have no block to share memory with.")
    return backend.current().is_gpu


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    """The best of a few timings."""
    work(*arguments)  # the first call compiles
    timings = []
    for _ in range(3):
        ti.sync()  # let earlier work end
        started = time.perf_counter()
        work(*arguments)
        ti.sync()  # on a GPU, the call returns as soon as the work is queued
        timings.append(time.perf_counter() - started)
    return min(timings)


def field_of(array: np.ndarray, needs_grad: bool = False) -> ti.Field:
    """A copy on the device, as a field of 32-bit scalars."""
    whole = array.dtype.kind != "f"
    field = ti.field(ti.i32 if whole else ti.f32, array.shape, needs_grad=needs_grad)
    field.from_numpy(array.astype(np.int32 if whole else np.float32))
    return field


def panels(count: int) -> tuple[Figure, Any]:
    figure = Figure(figsize=(9.6, min(3.3, 11 / count)), layout="constrained")
    return figure, figure.subplots(1, count)


def show(axes: Any, title: str, image: np.ndarray, **options: Any) -> Any:
    axes.set(title=title, xticks=[], yticks=[])
    return axes.imshow(image.clip(0, 1) if image.ndim == 3 else image, **options)


def report(axes: Any, title: str, values: dict[str, float]) -> None:
    """Print the values, and draw them as bars."""
    print(f"{title}:", *(f"{value:10.3g}  {name}" for name, value in values.items()), sep="\n")
    axes.bar_label(axes.barh(list(values), list(values.values())), fmt="{:.3g}", padding=3)
    axes.set(title=title, xlim=(0, 1.25 * max(values.values())))
    axes.invert_yaxis()
