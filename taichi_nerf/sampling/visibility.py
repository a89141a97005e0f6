"""Which cells may hold something, in a scene that has no silhouettes to carve it.

No photo says anything of a cell that no camera sees, so the field would fill it with noise. And
haze around a camera would cost its photo little, yet blind every new view from nearby.
"""

import numpy as np
import taichi as ti
from scipy import ndimage

from taichi_nerf.rays.photos import Photos, tile_ray
from taichi_nerf.rays.space import Ray, SceneSpace
from taichi_nerf.rays.warp import Warp
from taichi_nerf.runtime.random import uniform
from taichi_nerf.runtime.types import Array, Static, Vec3
from taichi_nerf.sampling.occupancy import doubled

RAYS = 2**18


def visible_cells(
    photos: Photos, space: SceneSpace, warp: Warp, clearance: np.ndarray, resolution: int
) -> np.ndarray:
    """True in the cells that some camera sees, and that are not within any camera's `clearance`."""
    seen, too_near = (ti.ndarray(ti.i32, (resolution // 2,) * 3) for _ in range(2))
    radii = (clearance / space.side).astype(np.float32)
    _survey(photos.cameras_in(space), photos.grid, photos.stride(RAYS), warp, radii, seen, too_near)
    # Rays pass between some cells, and a new view looks a little past the edges of the photos.
    return doubled(ndimage.maximum_filter(seen.to_numpy(), 5) > too_near.to_numpy())


@ti.kernel
def _survey(
    cameras: Array,
    grid: ti.i32,
    stride: ti.i32,
    warp: Static,
    clearance: Array,
    seen: Array,
    too_near: Array,
):
    for n in range(cameras.shape[0] * grid * grid // stride):
        photo, ray = tile_ray(cameras, n * stride, grid)
        _mark(seen, warp, ray, 1e9)
        ray.direction = (
            Vec3(uniform(n, 0), uniform(n, 1 << 24), uniform(n, 1 << 25)) - 0.5
        ).normalized(1e-9)
        _mark(too_near, warp, ray, clearance[photo])


@ti.func
def _mark(cells: Array, warp: Static, ray: Ray, distance: ti.f32) -> None:
    """Mark the cells that a ray has passed right through by that distance."""
    course, side = warp.course(ray), cells.shape[0]
    s = 0.5 / side
    while (
        s < course.far
        and course.offset + course.distance(ti.min(s + 1 / side, course.far)) < distance
    ):
        cell = ti.math.clamp(ti.cast(warp.position(course, s) * side, ti.i32), 0, side - 1)
        if not cells[cell]:  # reading first spares the other cores' caches
            cells[cell] = 1
        s += 1 / side
