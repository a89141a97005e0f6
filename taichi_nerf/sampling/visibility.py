"""Which cells may hold something, in a scene that has no silhouettes to carve it.

No photo says anything of a cell that no camera sees, so the field would fill it with noise. And
just in front of a camera, a floater could paint that one photo at no cost to the others.
"""

import numpy as np
import taichi as ti
from scipy import ndimage

from taichi_nerf.rays.photos import Photos, tile_ray
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.rays.warp import Warp
from taichi_nerf.runtime.types import Array, Static

RAYS = 2**18


def visible_cells(
    photos: Photos, space: SceneSpace, warp: Warp, nearest: np.ndarray, resolution: int
) -> np.ndarray:
    """True in the cells that some camera sees, and that are not within `nearest` of one."""
    seen, too_near = np.zeros((2,) + (resolution // 2,) * 3, np.int32)
    clear = (nearest / space.side).astype(np.float32)
    _walk(photos.cameras_in(space), photos.grid, photos.stride(RAYS), warp, clear, seen, too_near)
    # Rays pass between some cells, and a new view looks a little past the edges of the photos.
    visible = ndimage.maximum_filter(seen, 5) > too_near
    return visible.repeat(2, axis=0).repeat(2, axis=1).repeat(2, axis=2)


@ti.kernel
def _walk(
    cameras: Array,
    grid: ti.i32,
    stride: ti.i32,
    warp: Static,
    nearest: Array,
    seen: Array,
    too_near: Array,
):
    for n in range(cameras.shape[0] * grid * grid // stride):
        photo, ray = tile_ray(cameras, n * stride, grid)
        course, side = warp.course(ray), seen.shape[0]
        s = 0.5 / side
        while s < course.far:
            cell = ti.math.clamp(ti.cast(warp.position(course, s) * side, ti.i32), 0, side - 1)
            s += 1 / side
            # A cell is too near only if all of it is. Reading first spares the other cores' caches.
            if course.offset + course.distance(ti.min(s + 1 / side, course.far)) < nearest[photo]:
                if not too_near[cell]:
                    too_near[cell] = 1
            elif not seen[cell]:
                seen[cell] = 1
