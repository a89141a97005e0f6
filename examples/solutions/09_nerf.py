"""Solution 9. One pass over memory does what NumPy would do in a dozen."""

import taichi as ti

from taichi_nerf.runtime.types import Static


@ti.kernel
def answer(values: Static, mean: Static, square: Static, rate: ti.f32, step: ti.i32):
    for n in values:
        mean[n] = 0.9 * mean[n] + 0.1 * values.grad[n]
        square[n] = 0.999 * square[n] + 0.001 * values.grad[n] ** 2
        size = ti.sqrt(square[n] / (1 - 0.999**step)) + 1e-15
        values[n] = values[n] - rate * mean[n] / (1 - 0.9**step) / size
        values.grad[n] = 0
