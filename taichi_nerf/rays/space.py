"""Scene space, in which the subject lies within the cube [0, 1]^3.

It is the input's frame, shifted and scaled but never turned, so directions are the same in both.
A ray's direction has unit length, and t is the distance along it in scene units.
"""

from dataclasses import dataclass

import numpy as np
import taichi as ti
from numpy.typing import ArrayLike

from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Static, Vec2, Vec3, struct


@dataclass(frozen=True)
class SceneSpace:
    centre: tuple[float, float, float]  # of the cube, in the input's frame
    side: float  # in the input's units

    @classmethod
    def around(cls, box: ArrayLike) -> "SceneSpace":
        """The smallest cube that holds a box, given as its low and its high corner."""
        low, high = np.asarray(box, float).reshape(2, 3)
        x, y, z = ((low + high) / 2).tolist()
        return cls((x, y, z), float(np.max(high - low)))

    def from_input(self, points: ArrayLike) -> np.ndarray:
        # In float64, so that far-off origins such as map coordinates cost no precision.
        return (np.asarray(points, float) - self.centre) / self.side + 0.5

    def to_input(self, points: ArrayLike) -> np.ndarray:
        return (np.asarray(points, float) - 0.5) * self.side + self.centre

    @property
    def to_input_matrix(self) -> np.ndarray:
        matrix = np.diag([self.side] * 3 + [1.0])
        matrix[:3, 3] = self.to_input((0, 0, 0))
        return matrix


@ti.func
def reciprocal(direction: Vec3) -> Vec3:
    """1 / direction, kept finite for rays that run along an axis."""
    return 1 / ti.select(ti.abs(direction) < 1e-9, 1e-9, direction)


@struct
class Ray:
    origin: Vec3
    direction: Vec3

    @ti.func
    def at(self, t: ti.f32) -> Vec3:
        return self.origin + t * self.direction

    @ti.func
    def span(self, low: Static, high: Static) -> Vec2:
        """The t at which the ray enters and leaves a box. It misses if they are out of order."""
        slowness = reciprocal(self.direction)
        a, b = (low - self.origin) * slowness, (high - self.origin) * slowness
        return Vec2(ti.max(ti.min(a, b).max(), 0.0), ti.max(a, b).min())

    @ti.func
    def enter(self, low: ti.f32, high: ti.f32) -> Vec2:
        """Move the origin to where the ray enters a cube; return that t, and the length inside.

        Far from the origin, a short step would be lost in rounding and a march would never end.
        """
        near, far = self.span(low, high)
        self.origin = self.at(near)
        return Vec2(near, ti.min(far - near, 3**0.5 * (high - low)))


@ti.data_oriented
class Rays:
    """A batch of rays. Its count stays on the device, so no step waits to read it."""

    def __init__(self, storage: Storage, capacity: int) -> None:
        self.capacity = capacity
        with storage.tree() as tree:
            self.count = tree.field(ti.i32)
            self.origin = tree.field(ti.f32, capacity, vector=3)
            self.direction = tree.field(ti.f32, capacity, vector=3)
            self.transparency = tree.field(ti.f32, capacity)  # of the ray's pixel in its photo

    @ti.func
    def get(self, index: ti.i32) -> Ray:
        return Ray(self.origin[index], self.direction[index])

    @ti.func
    def put(self, index: ti.i32, ray: Ray) -> None:
        self.origin[index], self.direction[index] = ray.origin, ray.direction
