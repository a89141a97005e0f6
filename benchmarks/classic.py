"""The classic method's short runs, which can stand beside nerf-pytorch's on the same scene.

python -m benchmarks.classic SCENE narrow|small|rate
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
import tyro

from taichi_nerf import api
from taichi_nerf.capture.images import on_white
from taichi_nerf.devices.choice import Arch
from taichi_nerf.outputs.metrics import psnr

PIXEL_STRIDE = 1009  # whole frames of these networks would take longer than their training
NARROW = api.PaperSettings(
    trunk_width=64, colour_width=32, coarse_samples=32, fine_samples=32, rays=256
)


def sparse_psnr(model: api.Model, capture: api.Capture) -> float:
    scores = []
    for view in capture.held_out:
        width, height = view.camera.size
        y, x = np.divmod(np.arange(0, width * height, PIXEL_STRIDE), width)
        rays = view.camera.rough_rays((np.column_stack([x, y]) + 0.5) / (width, height))
        colours = model.render_rays(view.camera.position, rays).colour
        scores.append(psnr(colours, on_white(view.read()[y, x])))
    return float(np.mean(scores))


def rays_per_second(capture: api.Capture, arch: Arch, forming_steps: int) -> None:
    """At the start, and after a scene has formed from steps of fewer rays."""
    paper, reports = api.PaperSettings(), list[api.Progress]()
    with TemporaryDirectory() as run:
        few = replace(paper, rays=64)
        with api.train(
            capture, few, steps=forming_steps, arch=arch, out=run, callback=reports.append
        ) as model:
            print(f"{sparse_psnr(model, capture):.2f} dB after {forming_steps} steps of 64 rays")
        steps, seconds = reports[2].steps - 1, reports[2].seconds - reports[0].seconds
        print(f"At the start: {64 * steps / seconds:.0f} rays/s")
        reports.clear()
        api.train(
            capture, paper, steps=forming_steps + 9, out=run, resume=True, callback=reports.append
        ).close()
    print(f"Then: {8 * paper.rays / (reports[-1].seconds - reports[0].seconds):.0f} rays/s")


def main(
    scene: Path,
    part: Literal["narrow", "small", "rate"],
    /,
    steps: int = 1000,
    seeds: tuple[int, ...] = (0, 1, 2, 3, 4),
    arch: Arch = "auto",
) -> None:
    """Score a narrow copy of the paper preset, or the small preset; or time the paper preset."""
    capture = api.load_capture(scene)
    if part == "rate":
        return rays_per_second(capture, arch, steps)
    settings = NARROW if part == "narrow" else api.SmallSettings()
    for seed in seeds:
        with api.train(capture, settings, steps=steps, seed=seed, arch=arch) as model:
            print(f"Seed {seed}: {sparse_psnr(model, capture):.2f} dB", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
