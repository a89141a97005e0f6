"""Solution 5. The same outer products as in the forward pass, but summed over the samples."""

import taichi as ti

from taichi_nerf.field.product import load_row, store
from taichi_nerf.runtime.types import Static


@ti.kernel
def answer(x: Static, dy: Static, gradient: Static):
    for i, j in ti.ndrange(x.shape[1] // 4, dy.shape[1] // 4):
        patch = ti.Matrix.zero(ti.f32, 4, 4)
        for s in range(x.shape[0]):
            patch += load_row(x, s, 4 * i, 4).outer_product(load_row(dy, s, 4 * j, 4))
        store(gradient, 4 * i, 4 * j, patch)
