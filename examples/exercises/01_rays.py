"""Exercise 1. Go the other way: find the pixel that shows each point.

Check your answer with `python examples/01_rays.py --exercise`.
"""

import course
import numpy as np
import taichi as ti
from scipy.spatial.transform import Rotation

from taichi_nerf.runtime.types import Mat3, Static, Vec2, Vec3

WIDTH, HEIGHT = 64, 48


@ti.kernel
def answer(points: Static, rotation: Mat3, origin: Vec3, focal: ti.f32, size: Vec2, pixels: Static):
    """`pixels[n]` is x and y from the top left corner. The first pixel's centre is (0.5, 0.5)."""
    for n in points:
        pixels[n] = size / 2  # Replace this line.


def check_answer(project: Static) -> None:
    rng, focal, origin = np.random.default_rng(0), 70.0, np.array([1.0, -2.0, 0.5])
    rotation = Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix()
    x, y = (rng.random((100, 2)) * (WIDTH, HEIGHT)).T
    local = np.column_stack([x - WIDTH / 2, HEIGHT / 2 - y, np.full_like(x, -focal)])
    points, pixels = ti.field(Vec3, 100), ti.field(Vec2, 100)
    points.from_numpy((origin + rng.uniform(0.02, 0.1, (100, 1)) * local @ rotation.T).astype("f"))
    project(points, Mat3(rotation), origin, focal, (WIDTH, HEIGHT), pixels)
    course.check("a point on a pixel's ray lands on that pixel", pixels.to_numpy().T, [x, y])
