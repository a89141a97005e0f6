"""Rendering: one thread takes one ray all the way, and no samples are stored.

Directions need not have unit length here. Distances come back in multiples of that length, so a
camera that scales its rays to one unit along its axis gets depth along that axis.
"""

from typing import NamedTuple

import numpy as np
import taichi as ti

from taichi_nerf.field.radiance import RadianceField
from taichi_nerf.rays.lens import unpack_camera
from taichi_nerf.rays.space import Ray
from taichi_nerf.runtime.types import Array, Vec2, Vec3, Vec3Array, Vec4
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.stratified import first_sample, next_sample
from taichi_nerf.volume.compositing import ends_ray, opacity

RAYS_PER_LAUNCH = 2**17  # keeps a launch far below a GPU driver's watchdog
COLOUR_WEIGHT = 0.05  # faint samples pool their weights up to this, and share one colour


class Traced(NamedTuple):
    """One row for each ray."""

    colour: np.ndarray  # with the background behind it
    opacity: np.ndarray  # Σ w
    distance: np.ndarray  # Σ w t / Σ w; 0 where opacity is under a half
    samples: np.ndarray  # how many it took


@ti.kernel
def camera_rays(camera: Array, first: ti.i32, origins: Vec3Array, directions: Vec3Array):
    """Rays through the centres of the pixels from `first` on, row by row."""
    for n in range(origins.shape[0]):
        lens = unpack_camera(camera, 0)
        width = ti.i32(lens.size.x)
        ray = lens.ray(Vec2((first + n) % width, (first + n) // width) + 0.5)
        along_axis = ti.max(ray.direction.dot(lens.rotation[:, 2]), 1e-3)  # a fisheye sees sideways
        origins[n], directions[n] = ray.origin, ray.direction / along_axis


@ti.data_oriented
class Tracer:
    def __init__(self, field: RadianceField, occupancy: Occupancy) -> None:
        self.field, self.occupancy = field, occupancy

    @ti.kernel
    def trace(
        self,
        origins: Vec3Array,
        directions: Vec3Array,
        step: ti.f32,
        stop: ti.f32,
        background: Vec3,
        colours: Vec3Array,
        opacities: Array,
        distances: Array,
        counts: Array,
        slots: ti.i32,
        profile: Array,
    ):
        """Fill a `Traced`, and `profile[r]` with t, α, T and w for the first `slots` samples."""
        ti.loop_config(block_dim=128)
        for r in range(origins.shape[0]):
            scale = 1 / directions[r].norm()
            ray = Ray(origins[r], directions[r] * scale)
            near, far = ray.enter()
            t = first_sample(self.occupancy, ray, far, step, 0.5)
            light, colour, pooled = Vec3(0), Vec3(0.5), 0.0
            transmittance, distance, count = 1.0, 0.0, 0
            while t < far:
                features = self.field.grid.encode(ray.at(t))
                alpha = opacity(self.field.density(features), step)
                last = ends_ray(transmittance, alpha, stop)
                alpha = ti.select(last, 1.0, alpha)
                weight = transmittance * alpha
                if count < slots:
                    record = Vec4((near + t) * scale, alpha, transmittance, weight)
                    for column in ti.static(range(4)):
                        profile[r, count, column] = record[column]
                pooled += weight
                if pooled > COLOUR_WEIGHT:
                    colour = self.field.colour(features, ray.direction)
                    light += pooled * colour
                    pooled = 0.0
                distance += weight * (near + t) * scale
                transmittance -= weight
                count += 1
                t = next_sample(self.occupancy, ray, far, step, ti.select(last, far, t))
            colours[r] = light + pooled * colour + transmittance * background
            opacities[r], counts[r] = 1 - transmittance, count
            distances[r] = distance / (1 - transmittance) if transmittance <= 0.5 else 0.0

    @ti.kernel
    def query(self, points: Vec3Array, directions: Vec3Array, densities: Array, colours: Vec3Array):
        """The field as rays meet it: without density in the cells that they skip."""
        for n in range(points.shape[0]):
            point = ti.math.clamp(points[n], 0.0, 1.0)
            brick, slot = self.occupancy.address(self.occupancy.cell_at(point))
            features = self.field.grid.encode(point)
            there = (point == points[n]).all() and self.occupancy.is_live(brick, slot)
            densities[n] = ti.select(there, self.field.density(features), 0.0)
            colours[n] = self.field.colour(features, directions[n].normalized())
