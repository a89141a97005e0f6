"""Rendering with a `Hierarchy`, a batch of rays at a time. It serves networks of any size.

The interface is that of `frame.FusedTracer`, which describes the arguments.
"""

import taichi as ti

from taichi_nerf.rays.space import Ray
from taichi_nerf.runtime.types import Array, Vec3, Vec3Array
from taichi_nerf.tracing.hierarchy import Hierarchy
from taichi_nerf.volume.compositing import opacity
from taichi_nerf.volume.tally import new_tally


@ti.data_oriented
class BatchTracer:
    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy, self.rays, self.samples = hierarchy, hierarchy.rays, hierarchy.samples

    def trace(
        self,
        origins: Vec3Array,
        directions: Vec3Array,
        width: int,
        step: float,
        crop_low: Vec3,
        crop_high: Vec3,
        *results: object,
    ) -> None:
        for first in range(0, origins.shape[0], self.rays.capacity):
            self._load_rays(origins, directions, first)
            self.hierarchy.sample_coarse(None, (crop_low, crop_high))
            self.hierarchy.sample_fine(None)
            self.hierarchy.fine_passes.forward()
            self._tally(directions, first, *results)

    def query(
        self, points: Vec3Array, directions: Vec3Array, densities: Array, colours: Vec3Array
    ) -> None:
        for first in range(0, points.shape[0], self.rays.capacity):
            self._load_rays(points, directions, first)
            self._sample_origins()
            self.hierarchy.fine_passes.encode()
            self.hierarchy.fine_passes.forward()
            self._read_samples(first, densities, colours)

    @ti.kernel
    def _load_rays(self, origins: Vec3Array, directions: Vec3Array, first: ti.i32):
        self.rays.count[None] = ti.min(origins.shape[0] - first, self.rays.capacity)
        for r in range(self.rays.count[None]):
            self.rays.put(r, Ray(origins[first + r], directions[first + r].normalized()))

    @ti.kernel
    def _tally(
        self,
        directions: Vec3Array,
        first: ti.i32,
        background: Vec3,
        colours: Vec3Array,
        opacities: Array,
        distances: Vec3Array,
        counts: Array,
        profile: Array,
    ):
        ti.loop_config(block_dim=32)
        for r in range(self.rays.count[None]):
            course, tally = self.hierarchy.warp.course(self.rays.get(r)), new_tally()
            scale = 1 / directions[first + r].norm()
            for i in range(self.samples.first[r], self.samples.first[r + 1]):
                t = (course.offset + course.distance(self.samples.s[i])) * scale
                alpha = opacity(self.samples.density[i], self.samples.length[i])
                weight = tally.meet(t, alpha, first + r, profile)
                tally.light += weight * self.samples.colour[i]
            tally.report(first + r, background, colours, opacities, distances, counts)

    @ti.kernel
    def _sample_origins(self):
        self.samples.count[None] = self.rays.count[None]
        for r in range(self.rays.count[None]):
            position, scale = self.hierarchy.occupancy.locate(self.rays.origin[r])
            self.samples.put(r, r, 0.0, position, scale)

    @ti.kernel
    def _read_samples(self, first: ti.i32, densities: Array, colours: Vec3Array):
        for r in range(self.rays.count[None]):
            densities[first + r] = self.samples.density[r] * self.samples.length[r]
            colours[first + r] = self.samples.colour[r]
