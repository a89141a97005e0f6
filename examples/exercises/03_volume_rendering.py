"""Exercise 3. Render depth: the mean of the samples' t, by their weights.

Check your answer with `python examples/03_volume_rendering.py --exercise`.
"""

import course
import numpy as np
import taichi as ti

from taichi_nerf.runtime.types import Static


@ti.kernel
def answer(density: Static, length: ti.f32, depth: Static):
    """Ray r has `density[r, i]` at t = (i + 0.5) * length. Set `depth[r]` to Σ w t / Σ w."""
    for r in depth:
        moment, total = 0.0, 0.0
        for i in range(density.shape[1]):
            weight = density[r, i]  # Replace this line, and keep track of the light that is left.
            moment += weight * (i + 0.5) * length
            total += weight
        depth[r] = moment / total


def check_answer(render_depth: Static) -> None:
    sigma, t = np.geomspace(0.2, 20, 32), (np.arange(1000) + 0.5) * 0.002
    depth = ti.field(ti.f32, len(sigma))
    render_depth(course.field_of(np.outer(sigma, t > 1)), 0.002, depth)
    exact = 1 + 1 / sigma - 1 / np.expm1(sigma)
    course.check("fog from t = 1 to 2 has its exact depth", depth.to_numpy(), exact, 1e-3)
