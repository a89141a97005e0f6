"""Lesson 8. Atomics and divergence. Its page is docs/course/08_atomics.md."""

import course
import numpy as np
import taichi as ti
from matplotlib.figure import Figure

from taichi_nerf.rays.space import Ray
from taichi_nerf.rays.warp import Bounded
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static, Vec3
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.stratified import first_sample, next_sample

RAYS, SAMPLES = 4096, 64
SIZE, CELLS, STEP = 128, 64, 1 / 128  # pixels across, cells across, and between samples
WARP = 32  # threads that share one stream of instructions


@ti.kernel
def scatter_each(entry: Static, gradient: Static, table: Static):
    """The backward pass of a look-up: each sample adds to the entry that it read."""
    for i, r in entry:
        table[entry[i, r]] += gradient[i, r]


@ti.kernel
def scatter_merged(entry: Static, gradient: Static, table: Static):
    """A ray stays in a cell for several samples. Add those up first, in a register."""
    for r in range(RAYS):
        total = 0.0
        for i in range(SAMPLES):
            total += gradient[i, r]
            if i + 1 == SAMPLES or entry[ti.min(i + 1, SAMPLES - 1), r] != entry[i, r]:
                table[entry[i, r]] += total
                total = 0.0


def scatter() -> dict[str, float]:
    rng, times = np.random.default_rng(0), {}
    start, end = rng.random((2, RAYS, 3))
    points = np.linspace(start, end, SAMPLES)
    gradients = rng.random((SAMPLES, RAYS))
    entry, gradient = course.field_of(gradients.astype(int)), course.field_of(gradients)
    table = ti.field(ti.f32, 64**3)
    for side in (2, 64):
        entries = (points * side).astype(np.int32) @ np.array([side * side, side, 1], np.int32)
        entry.from_numpy(entries)
        expected = np.bincount(entries.ravel(), gradients.ravel(), 64**3)
        for name, kernel in (("each", scatter_each), ("merged", scatter_merged)):
            table.fill(0)
            kernel(entry, gradient, table)
            course.check(f"scatter_{name} is NumPy's bincount", table.to_numpy(), expected)
            times[f"{name}, {side}³"] = 1e3 * course.seconds(kernel, entry, gradient, table)
        merged = RAYS + np.count_nonzero(np.diff(entries, axis=0))
        print(f"in {side}x{side}x{side} cells, merging leaves {merged:,} of {entries.size:,} adds")
    return times


@ti.kernel
def march(occupancy: Static, depths: Static, costs: Static):
    """Each ray's optical depth through a ring, and the evaluations of the scene that it took."""
    for row, column in depths:
        towards = Vec3(column + 0.5 - SIZE / 2, row + 0.5 - SIZE / 2, 2 * SIZE).normalized()
        path = occupancy.warp.course(Ray(Vec3(0.5, 0.5, -1.5), towards))
        depth, cost = 0.0, 0
        s = first_sample(occupancy, path, STEP, 0.5)
        while s < path.far:  # each thread leaves this loop at a time of its own
            depth += STEP * ti.max(inside_ring(*path.point(s)), 0.0)
            cost += 1
            s = next_sample(occupancy, path, STEP, s)
        depths[row, column], costs[row, column] = depth, cost


@ti.pyfunc
def inside_ring(x: ti.f32, y: ti.f32, z: ti.f32) -> ti.f32:
    """How deep a point is in a tilted ring. A pyfunc serves kernels and NumPy alike."""
    along, across = 0.6 * (y - 0.5) + 0.8 * (z - 0.5), 0.8 * (y - 0.5) - 0.6 * (z - 0.5)
    return 0.08 - (((((x - 0.5) ** 2 + along**2) ** 0.5 - 0.3) ** 2) + across**2) ** 0.5


def skip() -> np.ndarray:
    occupancy = Occupancy(Storage(), CELLS, Bounded())
    depths, costs = ti.field(ti.f32, (SIZE, SIZE)), ti.field(ti.i32, (SIZE, SIZE))
    occupancy.start_from(np.ones((CELLS,) * 3, bool))
    march(occupancy, depths, costs)
    expected, before = depths.to_numpy(), costs.to_numpy().sum()

    middles = (np.indices((CELLS,) * 3) + 0.5) / CELLS
    occupancy.start_from(inside_ring(*middles) > -0.87 / CELLS)  # half a cell's diagonal
    march(occupancy, depths, costs)
    course.check("skipping empty cells changes no pixel", depths.to_numpy(), expected)
    print(f"it leaves {costs.to_numpy().sum():,} of {before:,} evaluations")
    return costs.to_numpy()


def busy_share(costs: np.ndarray) -> float:
    """If threads take these costs in order: a warp runs for as long as its slowest thread."""
    warps = costs.reshape(-1, WARP)
    return warps.sum() / (WARP * warps.max(axis=1).sum())


def lesson() -> Figure:
    figure, axes = course.panels(3)
    course.report(axes[0], f"scatter: ms on {course.device()}", scatter())
    costs = skip()
    figure.colorbar(course.show(axes[1], "evaluations for each ray", costs), shrink=0.6)
    orders = {
        "at random": np.random.default_rng(0).permutation(costs.ravel()),
        "by rows": costs,
        "by 8x4 tiles": costs.reshape(-1, 4, SIZE // 8, 8).swapaxes(1, 2),
        "packed": np.arange(costs.sum() // WARP * WARP + WARP) < costs.sum(),  # a sample each
    }
    shares = {name: 100 * busy_share(order) for name, order in orders.items()}
    course.report(axes[2], "busy threads, in %", shares)
    return figure


if __name__ == "__main__":
    course.run(lesson)
