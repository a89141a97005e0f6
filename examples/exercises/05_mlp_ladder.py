"""Exercise 5. A layer's weight gradient, x.T @ dy, in 4 x 4 patches that are summed in registers.

Check your answer with `python examples/05_mlp_ladder.py --exercise`.
"""

import course
import numpy as np
import taichi as ti

from taichi_nerf.field.product import store
from taichi_nerf.runtime.types import Static


@ti.kernel
def answer(x: Static, dy: Static, gradient: Static):
    """A row of x, and of dy, is one sample. `gradient` has the shape (inputs, outputs)."""
    for i, j in ti.ndrange(x.shape[1] // 4, dy.shape[1] // 4):
        patch = ti.Matrix.zero(ti.f32, 4, 4)
        # Add each sample's share to the patch, with 8 loads for 16 multiply-adds.
        store(gradient, 4 * i, 4 * j, patch)


def check_answer(weight_gradient: Static) -> None:
    rng, gradient = np.random.default_rng(0), ti.field(ti.f32, (24, 40))
    x, dy = rng.normal(size=(101, 24)), rng.normal(size=(101, 40))
    weight_gradient(course.field_of(x), course.field_of(dy), gradient)
    course.check("the gradient is x.T @ dy", gradient.to_numpy(), x.T @ dy)
