"""Lesson 7. Stratified against hierarchical sampling. Its page is docs/course/07_sampling.md."""

import course
import numpy as np
import taichi as ti
from matplotlib.figure import Figure

from taichi_nerf.runtime.random import derive
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Array, Static, Vec2
from taichi_nerf.sampling.hierarchical import Candidates
from taichi_nerf.volume.compositing import opacity

RAYS, SPAN = 1024, (0.0, 1.0)
COSTS = 32, 64, 128, 256  # evaluations of the scene for each ray; the paper's is 256
SOFTNESS = 0.01  # about how far the density takes to rise
EXACT_STEPS = 2**13


@ti.func
def scene(r: ti.i32, t: ti.f32) -> tuple:
    """Density and grey: a solid with a soft surface and a grain, at another depth for each ray."""
    depth = t - (0.3 + 0.4 * r / RAYS)
    return 200 / (1 + ti.exp(ti.min(-depth / SOFTNESS, 50))), 0.5 + 0.5 * ti.sin(150 * t)


@ti.func
def render(places: Static, r: ti.i32) -> ti.f32:
    """Lesson 3's sum, at uneven places. It keeps the weights, to draw more places from."""
    light, transmittance = 0.0, 1.0
    for n in range(places.count):
        density, grey = scene(r, places.s[r, n])
        alpha = opacity(density, places.following(r, n, SPAN[1]) - places.s[r, n])
        places.weight[r, n] = transmittance * alpha
        light += transmittance * alpha * grey
        transmittance *= 1 - alpha
    return light


@ti.kernel
def stratified(places: Static, key: ti.u32, pixels: Array):
    for r in range(RAYS):
        places.stratify(r, Vec2(SPAN), derive(key, r), 1.0)  # each ray gets a key of its own
        pixels[r] = render(places, r)


@ti.kernel
def hierarchical(coarse: Static, fine: Static, key: ti.u32, pixels: Array):
    for r in range(RAYS):
        coarse.stratify(r, Vec2(SPAN), derive(key, 2 * r), 1.0)
        render(coarse, r)
        fine.refine(r, coarse, Vec2(SPAN), derive(key, 2 * r + 1), 1.0)
        pixels[r] = render(fine, r)


def exact_pixels() -> np.ndarray:
    t = (np.arange(EXACT_STEPS) + 0.5) / EXACT_STEPS
    depth = t - (0.3 + 0.4 * np.arange(RAYS)[:, None] / RAYS)
    optical_depth = np.cumsum(200 / (1 + np.exp(-depth / SOFTNESS)), axis=1) / EXACT_STEPS
    return -np.diff(np.exp(-optical_depth), prepend=1) @ (0.5 + 0.5 * np.sin(150 * t))


def lesson() -> Figure:
    storage, exact, pixels = Storage(), exact_pixels(), np.empty(RAYS, np.float32)
    errors: dict[str, list[float]] = {"stratified": [], "hierarchical": []}
    figure, axes = course.panels(2)
    for cost in COSTS:
        # As in the paper: a quarter coarse, and then those places again with twice as many more.
        even, coarse, fine = (Candidates(storage, RAYS, cost * n // 4) for n in (4, 1, 3))
        stratified(even, 0, pixels)
        errors["stratified"].append(np.sqrt(np.mean((pixels - exact) ** 2)))
        hierarchical(coarse, fine, 0, pixels)
        errors["hierarchical"].append(np.sqrt(np.mean((pixels - exact) ** 2)))
        print(f"cost {cost:3}:", ", ".join(f"{name} {e[-1]:.4f}" for name, e in errors.items()))
        if cost == 128:
            rows = {"stratified": even, "coarse": coarse, "fine": fine}
            ticks = [places.s.to_numpy()[RAYS // 2] for places in rows.values()]
            axes[0].eventplot(ticks, linelengths=0.7, linewidths=0.6)
            axes[0].set(yticks=range(3), yticklabels=list(rows), xlabel="t", ylim=(2.6, -0.6))
            axes[0].set_title("one ray's samples, at a cost of 128")

    course.require("the fine places are in order", (np.diff(fine.s.to_numpy()) >= 0).all())
    plain, guided = np.array(list(errors.values()))
    course.require("stratified ends near the exact pixels", plain[-1] < 0.02)
    course.require("hierarchical is nearer at every cost", (guided < plain).all())
    again = np.empty_like(pixels)
    hierarchical(coarse, fine, 0, again)
    course.check("the same key gives the same pixels", again, pixels, 0)

    for name, curve in errors.items():
        axes[1].loglog(COSTS, curve, "o-", label=name)
    axes[1].set(title="root mean square error of a pixel", xlabel="evaluations for each ray")
    axes[1].set_xticks(COSTS, map(str, COSTS))
    axes[1].set_xticks([], minor=True)
    axes[1].legend()
    return figure


if __name__ == "__main__":
    course.run(lesson)
