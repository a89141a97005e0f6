"""Exercise 4. One level of a grid encoding: interpolate between the four nearest vertices.

Check your answer with `python examples/04_encodings.py --exercise`.
"""

import course
import numpy as np
import taichi as ti
from scipy.ndimage import map_coordinates

from taichi_nerf.runtime.types import Static, Vec2


@ti.func
def answer(table: Static, point: Vec2) -> ti.f32:
    """`table[i, j]` is the feature at the vertex (i, j). The point is inside the lattice."""
    cell = ti.cast(point, ti.i32)
    return table[cell]  # Replace this line. A static loop over the corners will serve.


def check_answer(interpolate: Static) -> None:
    @ti.kernel
    def look_up(table: Static, points: Static, features: Static):
        for n in features:
            features[n] = interpolate(table, Vec2(points[0, n], points[1, n]))

    rng, features = np.random.default_rng(0), ti.field(ti.f32, 200)
    table, points = rng.normal(size=(9, 9)), rng.uniform(0, 8, (2, 200))
    look_up(course.field_of(table), course.field_of(points), features)
    expected = map_coordinates(table, points, order=1)
    course.check("the features are SciPy's bilinear ones", features.to_numpy(), expected)
