"""Solution 1. A rotation's inverse is its transpose; dividing by the depth undoes the ray."""

import taichi as ti

from taichi_nerf.runtime.types import Mat3, Static, Vec2, Vec3


@ti.kernel
def answer(points: Static, rotation: Mat3, origin: Vec3, focal: ti.f32, size: Vec2, pixels: Static):
    for n in points:
        right, up, back = rotation.transpose() @ (points[n] - origin)
        pixels[n] = size / 2 + focal * Vec2(right, -up) / -back
