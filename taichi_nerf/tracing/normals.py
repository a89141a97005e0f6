"""Normals of the surfaces that rays have met, for any tracer.

A trained density is too rough for its gradient at a point to mean much. Instead, probes on a small
sphere around the point ask how solid the field is, and the normal points away from the solid ones:
that is the gradient of the field after blurring.
"""

import itertools

import numpy as np
import taichi as ti

from taichi_nerf.runtime.types import Array, Static, Vec3, Vec3Array
from taichi_nerf.tracing.batched import BatchTracer
from taichi_nerf.tracing.frame import FusedTracer
from taichi_nerf.volume.compositing import opacity

GOLDEN = (1 + 5**0.5) / 2
ICOSAHEDRON = [
    np.roll((0, a, b * GOLDEN), turn) / np.hypot(1, GOLDEN)
    for a, b, turn in itertools.product((-1, 1), (-1, 1), range(3))
]


def surface_normals(
    tracer: FusedTracer | BatchTracer,
    warp: Static,
    origins: Vec3Array,
    directions: Vec3Array,
    distances: Vec3Array,
    radius: float,
) -> Vec3Array:
    """Unit normals that face the rays, or zero where a ray met nothing. `radius` is warped."""
    rays = origins.shape[0]
    probes, colours, normals = (ti.ndarray(Vec3, rays) for _ in range(3))
    densities = ti.ndarray(ti.f32, rays)
    for offset in ICOSAHEDRON:
        _place_probes(warp, origins, directions, distances, radius * offset, probes)
        tracer.query(probes, directions, densities, colours)
        _push_away(warp, probes, densities, radius * offset, normals)
    _finish(directions, distances, normals)
    ti.sync()  # on Vulkan, an array that is dropped while still in use is never freed
    return normals


@ti.kernel
def _place_probes(
    warp: Static,
    origins: Vec3Array,
    directions: Vec3Array,
    distances: Vec3Array,
    offset: Vec3,
    probes: Vec3Array,
):
    for r in range(probes.shape[0]):
        point = origins[r] + distances[r][2] * directions[r]
        probes[r] = point + offset / warp.squeeze(point)


@ti.kernel
def _push_away(warp: Static, probes: Vec3Array, densities: Array, offset: Vec3, sums: Vec3Array):
    for r in range(probes.shape[0]):
        length = offset.norm() / warp.squeeze(probes[r])
        sums[r] -= offset.normalized() * opacity(densities[r], length)


@ti.kernel
def _finish(directions: Vec3Array, distances: Vec3Array, normals: Vec3Array):
    for r in range(normals.shape[0]):
        back = -directions[r].normalized()
        # A ray can only meet the side that faces it. Even fog gets a normal: straight back.
        normal = normals[r] + back * (ti.max(-normals[r].dot(back), 0.0) + 1e-3)
        normals[r] = ti.select(distances[r][2] > 0, normal.normalized(), 0.0)
