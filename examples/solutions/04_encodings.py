"""Solution 4. A corner's weight is the product of its nearness along each axis."""

import taichi as ti

from taichi_nerf.runtime.types import IVec2, Static, Vec2


@ti.func
def answer(table: Static, point: Vec2) -> ti.f32:
    cell, feature = ti.cast(point, ti.i32), 0.0
    for i, j in ti.static(ti.ndrange(2, 2)):
        nearness = 1 - ti.abs(point - cell - IVec2(i, j))
        feature += nearness.x * nearness.y * table[cell + IVec2(i, j)]
    return feature
