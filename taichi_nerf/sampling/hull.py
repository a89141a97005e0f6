"""The visual hull: the cells that the photos' silhouettes do not rule out.

Carving is cautious. A view votes against a cell only if all of the cell is inside its frame, and
all the tiles near the cell's image are fully transparent. It takes several votes to carve a cell,
so a bad mask erases nothing.
"""

import math

import numpy as np
import taichi as ti

from taichi_nerf.rays.lens import Lens, unpack_camera
from taichi_nerf.rays.photos import Photos, tile_number
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.runtime.types import Array, IVec2, Vec2, Vec3

VIEWS_PER_LAUNCH = 32  # keeps a launch far below a GPU driver's watchdog


def witnesses(photos: Photos) -> int:
    """How many views must agree before a silhouette is believed."""
    return max(2, math.ceil(0.03 * len(photos.views)))


def carve(photos: Photos, space: SceneSpace, resolution: int) -> np.ndarray:
    """True in the cells of the cube that may hold something."""
    # At half the resolution, for an eighth of the time: training soon trims the rest.
    spared = sightings(photos, space, resolution // 2) > 0
    return spared.repeat(2, axis=0).repeat(2, axis=1).repeat(2, axis=2)


def sightings(photos: Photos, space: SceneSpace, resolution: int) -> np.ndarray:
    """For each cell of the cube, the number of views that have it in frame; 0 if it is carved."""
    cameras, views = photos.cameras_in(space), len(photos.views)
    tally = ti.ndarray(IVec2, (resolution,) * 3)
    enough = witnesses(photos) if photos.have_alpha else views + 1
    # Neighbouring photos tend to agree; a shuffled order carves empty cells sooner.
    order = np.random.default_rng(0).permutation(views).astype(np.int32)
    for first in range(0, views, VIEWS_PER_LAUNCH):
        _survey(
            photos.covered,
            cameras,
            order[first : first + VIEWS_PER_LAUNCH],
            photos.grid,
            enough,
            tally,
        )
    seen, votes = np.moveaxis(tally.to_numpy(), -1, 0)
    return np.where(votes < enough, seen, 0)


@ti.kernel
def _survey(
    covered: Array, cameras: Array, views: Array, grid: ti.i32, enough: ti.i32, tally: Array
):
    for i, j, k in ti.ndrange(*tally.shape):
        centre, radius = (Vec3(i, j, k) + 0.5) / tally.shape[0], 0.87 / tally.shape[0]
        seen, votes = tally[i, j, k]
        for n in range(views.shape[0]):
            if votes == enough:
                break
            lens = unpack_camera(cameras, views[n])
            middle, extent = _image_of_ball(lens, centre, radius)
            if (middle > 0).all() and (middle < 1).all():
                seen += 1
                if (middle > extent).all() and (middle + extent < 1).all():
                    votes += _is_transparent(
                        covered, views[n], middle - extent, middle + extent, grid
                    )
        tally[i, j, k] = seen, votes


@ti.func
def _image_of_ball(lens: Lens, centre: Vec3, radius: ti.f32) -> tuple[Vec2, Vec2]:
    """The middle and half-size of a rectangle that holds the ball's image, in frame sizes."""
    pixel = lens.project(centre)
    # Off the axis by an angle a, an image is magnified by up to 1 / cos^2 a.
    magnification = 1 + ((pixel - lens.centre) / lens.focal).norm_sqr()
    distance = ti.max((centre - lens.position).norm() - radius, 1e-6)
    return pixel / lens.size, lens.focal * magnification * radius / distance / lens.size


@ti.func
def _is_transparent(covered: Array, photo: ti.i32, low: Vec2, high: Vec2, grid: ti.i32) -> ti.i32:
    """1 if nothing shows between two corners of the photo."""
    first, last = ti.cast(low * grid, ti.i32), ti.min(ti.cast(high * grid, ti.i32), grid - 1)
    shows, row = 0, first.y
    while row <= last.y and not shows:
        for column in range(first.x, last.x + 1):
            shows |= covered[tile_number(photo, IVec2(column, row), grid)]
        row += 1
    return 1 - shows
