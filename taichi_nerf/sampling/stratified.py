"""Stratified sampling (Mildenhall et al. 2020, equation 2), through an occupancy grid.

From where it enters the cube, a ray is cut into strata `step` long. Stratum k has its sample at
t = (k + jitter) step, unless that is in an empty cell. The samples end at the first t >= `far`.
"""

import taichi as ti

from taichi_nerf.rays.space import Ray
from taichi_nerf.runtime.types import Static


@ti.func
def first_sample(occupancy: Static, ray: Ray, far: ti.f32, step: ti.f32, jitter: ti.f32) -> ti.f32:
    """A uniform `jitter` in [0, 1) lets training reach every point; rendering uses 0.5."""
    return occupancy.skip(ray, jitter * step, far, step)


@ti.func
def next_sample(occupancy: Static, ray: Ray, far: ti.f32, step: ti.f32, t: ti.f32) -> ti.f32:
    """The strata share one jitter, because evenly spaced samples integrate with less noise."""
    return occupancy.skip(ray, t + step, far, step)
