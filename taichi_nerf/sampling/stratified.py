"""Stratified sampling (Mildenhall et al. 2020, equation 2)."""

import taichi as ti


@ti.func
def stratified(near: ti.f32, length: ti.f32, stratum: ti.f32, jitter: ti.f32) -> ti.f32:
    """The sample in one of the strata of equal `length` that follow `near`.

    A uniform `jitter` in [0, 1) lets training reach every point of the ray; rendering uses 0.5.
    """
    return near + (stratum + jitter) * length
