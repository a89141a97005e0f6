"""An encoding of your own: three planes of trainable features. docs/encodings.md explains it.

python -m taichi_nerf.train scenes/lego --encoding examples/triplane.py:TriPlane
"""

import taichi as ti

from taichi_nerf import api
from taichi_nerf.runtime.types import Patch, Vec2, Vec3


class TriPlane(api.Encoding):
    """A point's features are those of its shadows on the xy, yz and zx planes, side by side."""

    width = 15  # 5 features from each plane
    trainable = {"planes": (3, 128, 128, 5)}  # plane, row, column, feature
    planes: ti.Field

    @ti.func
    def encode(self, point: Vec3) -> Patch:
        xy = self.interpolate(0, point.xy)
        yz = self.interpolate(1, point.yz)
        zx = self.interpolate(2, point.zx)
        return ti.types.vector(self.width, ti.f32)(xy, yz, zx)

    @ti.func
    def interpolate(self, plane: ti.i32, shadow: Vec2) -> Patch:
        """Bilinear interpolation between the four vertices around a point of the unit square."""
        cells = self.planes.shape[1] - 1
        cell = ti.math.clamp(ti.cast(shadow * cells, ti.i32), 0, cells - 1)  # even on the border
        i, j = cell
        u, v = shadow * cells - cell
        near = ti.math.mix(self.vertex(plane, i, j), self.vertex(plane, i, j + 1), v)
        far = ti.math.mix(self.vertex(plane, i + 1, j), self.vertex(plane, i + 1, j + 1), v)
        return ti.math.mix(near, far, u)

    @ti.func
    def vertex(self, plane: ti.i32, i: ti.i32, j: ti.i32) -> Patch:
        return ti.Vector([self.planes[plane, i, j, n] for n in range(self.planes.shape[3])])
