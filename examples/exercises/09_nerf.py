"""Exercise 9. Write Adam as one kernel, which also clears the gradient for the next step.

Check your answer with `python examples/09_nerf.py --exercise`.
"""

import course
import numpy as np
import taichi as ti

from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static
from taichi_nerf.training.adam import Adam


@ti.kernel
def answer(values: Static, mean: Static, square: Static, rate: ti.f32, step: ti.i32):
    """β1 is 0.9, β2 is 0.999 and ε is 1e-15. Steps count from 1; the moments start at 0."""
    for n in values:
        values[n] = values[n] - rate * values.grad[n]  # This is plain descent. Replace it.
        values.grad[n] = 0


def check_answer(update: Static) -> None:
    rng, mean, square = np.random.default_rng(0), ti.field(ti.f32, 64), ti.field(ti.f32, 64)
    yours, ours = (course.field_of(np.zeros(64), needs_grad=True) for _ in range(2))
    adam = Adam(Storage(), {"values": ours})
    for step in range(1, 6):
        gradient = rng.normal(size=64).astype(np.float32)
        yours.grad.from_numpy(gradient)
        ours.grad.from_numpy(gradient)
        update(yours, mean, square, 0.1, step)
        adam.step(0.1, step)
    course.check("five steps end where the library's do", yours.to_numpy(), ours.to_numpy(), 1e-3)
    course.require("the gradient is cleared", not yours.grad.to_numpy().any())
