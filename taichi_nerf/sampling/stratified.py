"""Stratified sampling (Mildenhall et al. 2020, equation 2): one sample in each stratum of a course.

The strata are either a fixed number between near and far, or of a fixed length through an
occupancy grid. There, stratum k has its sample at s = (k + jitter) step, unless that is in an empty
cell, and the samples end at the first s >= far.
"""

import taichi as ti

from taichi_nerf.rays.warp import Course
from taichi_nerf.runtime.types import Static, Vec2


@ti.func
def in_stratum(span: Vec2, stratum: ti.i32, strata: ti.i32, jitter: ti.f32) -> ti.f32:
    """A uniform `jitter` in [0, 1) lets training reach every point; rendering uses 0.5."""
    return ti.math.mix(span[0], span[1], (stratum + jitter) / strata)


@ti.func
def first_sample(occupancy: Static, course: Course, step: ti.f32, jitter: ti.f32) -> ti.f32:
    return occupancy.skip(course, course.near + jitter * step, step)


@ti.func
def next_sample(occupancy: Static, course: Course, step: ti.f32, s: ti.f32) -> ti.f32:
    """The strata share one jitter, because evenly spaced samples integrate with less noise."""
    return occupancy.skip(course, s + step, step)
