"""Where a CPU's training step goes, and what limits each stage: python -m benchmarks.stages SCENE

A stage's limit is the time that its arithmetic would take at the rate of NumPy's large matmul, or
its bytes at the rate of a plain copy, whichever is longer.
"""

import time
import timeit
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import tyro

from benchmarks.machine import matmul_gflops
from taichi_nerf import api
from taichi_nerf.field.mlp_cpu import CpuPasses
from taichi_nerf.methods.model import FINE_STRIDE
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.transfer import to_device
from taichi_nerf.runtime.types import Vec3
from taichi_nerf.tracing.march import Marcher
from taichi_nerf.training.adam import Adam
from taichi_nerf.training.pixels import PixelPicker
from taichi_nerf.volume.compositing import Compositor

MLPS = "MLPs, forward and backward"
CACHE_LINE = 64


def methods_by_stage(trainer: api.Trainer) -> dict[str, list[tuple[object, str]]]:
    return {
        "Pixels and rays": [(PixelPicker, "draw"), (PixelPicker, "reweigh")],
        "Marching": [(Marcher, "march")],
        MLPS: [(CpuPasses, "forward"), (CpuPasses, "backward")],
        "Compositing and its gradient": [(Compositor, "forward"), (Compositor, "backward")],
        "The grid's gradient": [(trainer.model.scene.field.encoding, "backward")],
        "Adam": [(Adam, "step")],
        "Occupancy": [(trainer.pipeline, "refresh_occupancy")],
    }


def seconds_by_stage(trainer: api.Trainer, steps: int) -> dict[str, float]:
    spent: dict[str, float] = defaultdict(float)

    def timed(stage: str, method: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any, **named: Any) -> None:
            started = time.perf_counter()
            method(*arguments, **named)
            spent[stage] += (time.perf_counter() - started) / steps

        return call

    with ExitStack() as patches:
        for stage, methods in methods_by_stage(trainer).items():
            for owner, name in methods:
                patches.enter_context(patch.object(owner, name, timed(stage, getattr(owner, name))))
        whole = timeit.timeit(trainer.step, number=steps) / steps
    return spent | {"The rest": whole - sum(spent.values()), "A step": whole}


def work_by_stage(trainer: api.Trainer) -> dict[str, tuple[float, float]]:
    """Floating-point operations and bytes, in a step like the latest."""
    model, rays = trainer.model, trainer.pipeline.rays
    count, kept, field = rays.count[None], trainer.pipeline.samples.count[None], model.scene.field
    batch = [to_device(each.to_numpy()[:count], Vec3) for each in (rays.origin, rays.direction)]
    met = FINE_STRIDE * model.trace(*batch).samples.to_numpy().sum()
    density, colour = (
        sum(2 * layer.inputs * layer.outputs for layer in network.layers)
        for network in (field.density_net, field.colour_net)
    )
    look_up = model.settings.levels * 4 * CACHE_LINE  # a cell's corners lie in pairs
    table = sum(4 * np.prod(table.shape) for table in field.encoding.parameters.values())
    return {
        "Pixels and rays": (0, 2 * CACHE_LINE * count),  # a pixel, and its tile's weight
        "Marching": (met * density, met * look_up),
        MLPS: (3 * kept * (density + colour), 0),
        "Compositing and its gradient": (0, 2 * 4 * 11 * kept),  # σ, c, T, their gradients, δ
        "The grid's gradient": (0, 2 * kept * look_up),
        "Adam": (0, table),
    }


def copied_bytes_per_second() -> float:
    threads = backend.current().threads
    source, target = np.ones((2, threads, 2**28 // threads), np.uint8)
    with ThreadPoolExecutor(threads) as pool:
        copy = timeit.repeat(lambda: list(pool.map(np.copyto, target, source)), number=1)
    return 2 * source.nbytes / min(copy)


def numpy_mlp_seconds(trainer: api.Trainer) -> float:
    """For the three products of each layer alone, without biases or relus."""
    samples, total = trainer.pipeline.samples.count[None], 0.0
    for network in trainer.model.scene.field.networks().values():
        for layer in network.layers:
            x, y = (np.ones((samples, n), np.float32) for n in (layer.inputs, layer.outputs))
            weights = np.ones((layer.inputs, layer.outputs), np.float32)
            names = {"np": np, "x": x, "y": y, "w": weights, "dx": x.copy(), "out": y.copy()}
            products = "np.matmul(x, w, out=out), x.T @ y, np.matmul(y, w.T, out=dx)"
            total += float(np.median(timeit.repeat(products, globals=names, number=1, repeat=30)))
    return total


def main(scene: Path, /, settled: int = 1200, steps: int = 128) -> None:
    """Print a table of the stages of the fast method.

    Args:
        scene: The scene's folder.
        settled: Steps to take first, so that the scene has formed.
        steps: Steps to time.
    """
    api.use_device("cpu")
    with api.Trainer(api.load_capture(scene), budget=api.Budget(steps=settled + steps)) as trainer:
        while trainer.model.steps < settled:
            trainer.advance()
        spent, work = seconds_by_stage(trainer, steps), work_by_stage(trainer)
        in_numpy = numpy_mlp_seconds(trainer)
    rates = 1e9 * matmul_gflops(), copied_bytes_per_second()
    print(f"Matmul: {rates[0] / 1e9:.0f} GFLOP/s. Copying: {rates[1] / 1e9:.0f} GB/s.\n")
    print("| Stage | ms | Limit |\n|---|---|---|")
    for stage, seconds in spent.items():
        limit = f"{1e3 * np.divide(work[stage], rates).max():.2f}" if stage in work else ""
        print(f"| {stage} | {1e3 * seconds:.2f} | {limit} |")
    print(f"\nThe MLPs run at {in_numpy / spent[MLPS]:.0%} of NumPy's rate on the same shapes.")


if __name__ == "__main__":
    tyro.cli(main)
