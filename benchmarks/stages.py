"""Where a training step's time goes, kernel by kernel: python -m benchmarks.stages SCENE"""

import os
from pathlib import Path

import taichi as ti
import tyro

from taichi_nerf import api
from taichi_nerf.devices.choice import Arch


def main(scene: Path, /, settled: int = 2000, steps: int = 256, arch: Arch = "auto") -> None:
    """Print Taichi's profile of some steps of training.

    Args:
        scene: The scene's folder.
        settled: Steps to take first, so that the scene has formed.
        steps: Steps to profile.
        arch: The back end.
    """
    os.environ["TI_KERNEL_PROFILER"] = "1"
    api.use_device(arch)
    with api.Trainer(api.load_capture(scene), budget=api.Budget(steps=settled + steps)) as trainer:
        while trainer.model.steps < settled:
            trainer.advance()
        ti.profiler.clear_kernel_profiler_info()
        for _ in range(steps):
            trainer.step()
        ti.profiler.print_kernel_profiler_info()


if __name__ == "__main__":
    tyro.cli(main)
