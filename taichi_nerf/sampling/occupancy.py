"""Which cells of the cube may hold something, and how a ray leaps over the rest.

Each cell has a *life*: the number of times that it may yet be probed and found empty before rays
skip it. Finding density there renews it. Carved cells are known to be empty, and never probed.

Rays read a summary that is small enough to stay in cache. Cells are grouped into *bricks* of
4 x 4 x 4. A brick has a bit for each cell, and a *clearance*: the distance to the nearest brick
with a live cell, counted in bricks along the longest axis.
"""

import numpy as np
import taichi as ti

from taichi_nerf.rays.space import reciprocal
from taichi_nerf.rays.warp import Course, Warp
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.transfer import upload
from taichi_nerf.runtime.types import IVec3, Static, Vec2, Vec3

CARVED = -1
FULL_LIFE = 3
MAX_CLEARANCE = 12
SURELY_EMPTY = 0.05  # a density, as the optical depth across the scene


def doubled(cells: np.ndarray) -> np.ndarray:
    """The same cube, with each cell cut into eight."""
    return cells.repeat(2, axis=0).repeat(2, axis=1).repeat(2, axis=2)


@ti.func
def _least(a: ti.f32, b: ti.f32) -> ti.f32:
    """`ti.min` also looks for NaN, which takes three times as long."""
    return ti.select(a < b, a, b)


@ti.data_oriented
class Occupancy:
    def __init__(self, storage: Storage, resolution: int, warp: Warp) -> None:
        self.warp = warp
        self.resolution, self.side = resolution, resolution // 4  # in cells, and in bricks
        self.bricks = self.side**3
        with storage.tree() as tree:
            self.life = tree.field(ti.i32, self.bricks, 64)
            self._bits = tree.field(ti.u32, self.bricks, 2)
            self._clearance = tree.field(ti.i32, self.bricks)
            self._scratch = tree.field(ti.i32, self.bricks)
        self.carried = {"live_bits": self._bits, "clearances": self._clearance}  # they lag `life`

    def start_from(self, possible: np.ndarray) -> None:
        """Bring to life the cells that are true in a cubic array, and carve the others."""
        by_brick = possible.reshape((self.side, 4) * 3).transpose(0, 2, 4, 1, 3, 5)
        self.restore(np.where(by_brick, np.int8(FULL_LIFE), np.int8(CARVED)).reshape(-1, 64))

    def restore(self, life: np.ndarray) -> None:
        upload(self.life, life)
        self.summarise()

    @ti.func
    def cell_at(self, point: Vec3) -> IVec3:
        return ti.math.clamp(ti.cast(point * self.resolution, ti.i32), 0, self.resolution - 1)

    @ti.func
    def address(self, cell: IVec3) -> tuple:
        """A cell's brick, and its slot in that brick."""
        return (cell >> 2).dot(IVec3(self.side**2, self.side, 1)), (cell & 3).dot(IVec3(16, 4, 1))

    @ti.func
    def cell_of(self, brick: ti.i32, slot: ti.i32) -> IVec3:
        corner = IVec3(brick // self.side**2, brick // self.side, brick) % self.side
        return 4 * corner + (IVec3(slot >> 4, slot >> 2, slot) & 3)

    @ti.func
    def is_live(self, brick: ti.i32, slot: ti.i32) -> bool:
        return (self._bits[brick, slot >> 5] >> ti.u32(slot & 31)) & 1 != 0

    @ti.func
    def is_near_life(self, brick: ti.i32) -> bool:
        return self._clearance[brick] <= 1

    @ti.func
    def is_live_at(self, position: Vec3) -> bool:
        brick, slot = self.address(self.cell_at(position))
        return self.is_live(brick, slot)

    @ti.func
    def locate(self, point: Vec3) -> tuple:
        """A scene point's place in the cube, and the factor from the field's density there to the
        density that rays meet, per scene unit: 0 wherever they skip.
        """
        position = self.warp.to_cube(point)
        inside = ti.math.clamp(position, 0.0, 1.0)
        met = (inside == position).all() and self.is_live_at(inside)
        return inside, ti.select(met, self.warp.squeeze(point), 0.0)

    @ti.func
    def skip(self, course: Course, start: ti.f32, step: ti.f32) -> ti.f32:
        """The first of start, start + step, ... that is in a live cell, or else is past far."""
        s = start
        while s < course.far:
            position = self.warp.position(course, s)
            cell = self.cell_at(position)
            brick, slot = self.address(cell)
            if self.is_live(brick, slot):
                break
            # Leave the largest box that is known to be empty: this cell, or a cube of bricks.
            reach = 4 * self._clearance[brick]
            slowness = reciprocal(self.warp.heading(course, s)) * (1 / (step * self.resolution))
            ahead = ti.select(slowness > 0, 1, 0)
            corner = (cell & ~3) + 4 * (1 - ahead) + (2 * ahead - 1) * reach
            walls = ti.select(reach > 0, corner, cell + ahead)
            x, y, z = (walls - position * self.resolution) * slowness  # in steps
            leap = _least(_least(x, y), _least(z, self.warp.longest_leap / step))
            s += step * ti.select(leap > 0, ti.floor(leap) + 1, 1.0)
        return s

    @ti.func
    def live_span(self, course: Course) -> Vec2:
        """The s from a course's first live cell to its last. Out of order if it meets none."""
        step = 2 / self.resolution  # carving leaves nothing thinner
        first = s = self.skip(course, course.near, step)
        last = course.near - step
        while s < course.far:
            last = s
            s = self.skip(course, s + step, step)
        return Vec2(ti.max(first - step, course.near), ti.min(last + step, course.far))

    @ti.kernel
    def summarise(self):
        """Bring the bits and clearances up to date with the cells' lives."""
        for brick in range(self.bricks):
            anything = ti.u32(0)
            for word in range(2):
                bits = ti.u32(0)
                for bit in range(32):
                    bits |= ti.u32(self.life[brick, 32 * word + bit] > 0) << ti.u32(bit)
                self._bits[brick, word] = bits
                anything |= bits
            self._scratch[brick] = ti.select(anything != 0, 0, MAX_CLEARANCE)
        self._spread(self._scratch, self._clearance, 1)
        self._spread(self._clearance, self._scratch, self.side)
        self._spread(self._scratch, self._clearance, self.side**2)

    @ti.func
    def _spread(self, source: Static, target: Static, stride: Static) -> None:
        """One axis of the distance transform, which separates into three such passes."""
        for brick in range(self.bricks):
            along = brick // stride % self.side
            nearest, offset = source[brick], 1
            while offset < nearest:
                before = source[brick - ti.min(offset, along) * stride]
                after = source[brick + ti.min(offset, self.side - 1 - along) * stride]
                nearest = ti.min(nearest, ti.max(ti.min(before, after), offset))
                offset += 1
            target[brick] = nearest
