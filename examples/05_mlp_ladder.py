"""Lesson 5. An MLP, one idea to a rung. Its page is docs/course/05_mlp_ladder.md.

Every rung computes y = relu(relu(x A) B). A row of x is one sample.
"""

from collections.abc import Callable

import course
import numpy as np
import taichi as ti
from matplotlib.figure import Figure
from taichi.lang.simt.block import SharedArray, sync

from taichi_nerf.field.mlp import LayerShape, Mlp
from taichi_nerf.field.passes import mlp_passes
from taichi_nerf.field.product import load_row, store
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Patch, Static

SAMPLES, WIDTH = 2**14, 64
TILE = 32  # samples to a block
THREADS = (TILE // 4) * (WIDTH // 4)  # to a block: one for each 4 x 4 patch of its tile


@ti.kernel
def naive(x: Static, transposed: Static, y: Static):
    """A thread for each output. The weights are stored as W.T: a row for each neuron."""
    for i, j in ti.ndrange(SAMPLES, WIDTH):
        total = 0.0
        for k in range(WIDTH):
            total += x[i, k] * transposed[j, k]
        y[i, j] = ti.max(total, 0.0)


@ti.kernel
def layout(x: Static, weights: Static, y: Static):
    """Neighbouring threads have neighbouring j, and now read neighbouring weights."""
    for i, j in ti.ndrange(SAMPLES, WIDTH):
        total = 0.0
        for k in range(WIDTH):
            total += x[i, k] * weights[k, j]
        y[i, j] = ti.max(total, 0.0)


@ti.func
def patch_at(x: Static, weights: Static, i: ti.i32, j: ti.i32) -> Patch:
    """4 x 4 outputs at once: 8 loads feed 16 multiply-adds."""
    patch = ti.Matrix.zero(ti.f32, 4, 4)
    for k in range(WIDTH):
        column = ti.Vector([x[i + r, k] for r in range(4)])
        patch += column.outer_product(load_row(weights, k, j, 4))
    return ti.max(patch, 0.0)


@ti.kernel
def registers(x: Static, weights: Static, y: Static):
    for i, j in ti.ndrange(SAMPLES // 4, WIDTH // 4):
        store(y, 4 * i, 4 * j, patch_at(x, weights, 4 * i, 4 * j))


@ti.func
def stage(shared: Static, source: Static, first_row: ti.i32, thread: ti.i32) -> None:
    """The block's threads fill a shared array together, in coalesced reads."""
    for turn in range(shared.shape[0] * WIDTH // THREADS):
        n = turn * THREADS + thread
        shared[n // WIDTH, n % WIDTH] = source[first_row + n // WIDTH, n % WIDTH]


@ti.kernel
def shared_memory(x: Static, weights: Static, y: Static):
    """A block reads its samples and the weights from global memory once."""
    ti.loop_config(block_dim=THREADS)
    for rank in range(SAMPLES // TILE * THREADS):
        first, thread = rank // THREADS * TILE, rank % THREADS
        i, j = thread // (WIDTH // 4) * 4, thread % (WIDTH // 4) * 4
        tile, near = SharedArray((TILE, WIDTH), ti.f32), SharedArray((WIDTH, WIDTH), ti.f32)
        stage(tile, x, first, thread)
        stage(near, weights, 0, thread)
        sync()  # both arrays are full
        store(y, first + i, j, patch_at(tile, near, i, j))


@ti.kernel
def fusion(x: Static, a: Static, b: Static, y: Static):
    """Both layers in one launch. The hidden values never leave the block."""
    ti.loop_config(block_dim=THREADS)
    for rank in range(SAMPLES // TILE * THREADS):
        first, thread = rank // THREADS * TILE, rank % THREADS
        i, j = thread // (WIDTH // 4) * 4, thread % (WIDTH // 4) * 4
        tile, near = SharedArray((TILE, WIDTH), ti.f32), SharedArray((WIDTH, WIDTH), ti.f32)
        stage(tile, x, first, thread)
        stage(near, a, 0, thread)
        sync()
        hidden = patch_at(tile, near, i, j)
        sync()  # nobody still reads what is about to be replaced
        store(tile, i, j, hidden)
        stage(near, b, 0, thread)
        sync()
        store(y, first + i, j, patch_at(tile, near, i, j))


def lesson() -> Figure:
    rng = np.random.default_rng(0)
    inputs, matrices = rng.normal(size=(SAMPLES, WIDTH)), rng.normal(size=(2, WIDTH, WIDTH))
    expected = np.maximum(np.maximum(inputs @ matrices[0], 0) @ matrices[1], 0)
    a, b, a_t, b_t = map(course.field_of, (*matrices, *matrices.transpose(0, 2, 1)))
    hidden = ti.field(ti.f32, inputs.shape)

    storage = Storage()
    mlp, count = Mlp(storage, WIDTH, [LayerShape(WIDTH)] * 2), ti.field(ti.i32, ())
    for layer, matrix in zip(mlp.layers, matrices.astype(np.float32), strict=True):
        layer.weights.from_numpy(np.pad(matrix, ((0, 1), (0, 0))))  # the last row is the bias
    product = mlp_passes(storage, mlp, SAMPLES, count)
    x, y, count[None] = product.input, product.output, SAMPLES  # every rung uses its buffers
    x.from_numpy(inputs.astype(np.float32))

    rungs: dict[str, Callable] = {
        "naive": lambda: (naive(x, a_t, hidden), naive(hidden, b_t, y)),
        "layout": lambda: (layout(x, a, hidden), layout(hidden, b, y)),
        "registers": lambda: (registers(x, a, hidden), registers(hidden, b, y)),
    }
    if course.on_gpu("shared memory, and fusion"):
        rungs["shared memory"] = lambda: (shared_memory(x, a, hidden), shared_memory(hidden, b, y))
        rungs["fusion"] = lambda: fusion(x, a, b, y)
    rungs["taichi_nerf"] = product.forward

    speeds = {}
    for name, rung in rungs.items():
        hidden.fill(0)  # or a rung that did nothing would pass on the results of the one before
        y.fill(0)
        rung()
        course.check(f"{name} agrees with NumPy", y.to_numpy(), expected)
        speeds[name] = 2 * (2 * SAMPLES * WIDTH * WIDTH) / course.seconds(rung) / 1e9

    figure, axes = course.panels(1)
    course.report(axes, f"GFLOP/s on {course.device()}", speeds)
    return figure


if __name__ == "__main__":
    course.run(lesson)
