"""The visual hull: the cells that the photos' silhouettes do not rule out.

Carving is cautious. A view votes against a cell only if all of the cell is inside its frame, and
all the tiles near the cell's image show only backdrop. It takes several *witnesses* to carve a
cell, and more where the photos disagree, so that wrong poses and bad masks erase nothing.
"""

import math
from typing import NamedTuple

import numpy as np
import taichi as ti

from taichi_nerf.rays.lens import Lens, unpack_camera
from taichi_nerf.rays.photos import Photos, tile_ray
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.runtime.types import Array, IVec2, Vec2, Vec3
from taichi_nerf.sampling.occupancy import doubled

VIEWS_PER_LAUNCH = 32  # keeps a launch far below a GPU driver's watchdog
SILHOUETTE_RAYS = 2**17
FEWEST_WITNESSES, USUAL_WITNESSES, MOST_WITNESSES = 0.03, 0.08, 0.45  # of the views
LANDSLIDE = 12  # votes, with at most one against


class Hull(NamedTuple):
    seen: np.ndarray  # for each cell, the views that have it in frame; 0 if it is carved
    witnesses: int
    agrees: bool  # whether the silhouettes do, with each other


def carve(photos: Photos, space: SceneSpace, resolution: int) -> np.ndarray:
    """True in the cells of the cube that may hold something."""
    # At half the resolution, for an eighth of the time: training soon trims the rest.
    return doubled(find_hull(photos, space, resolution // 2).seen > 0)


def find_hull(photos: Photos, space: SceneSpace, resolution: int) -> Hull:
    for enough in (USUAL_WITNESSES, MOST_WITNESSES):  # a poll that stops sooner is quicker
        seen, votes = _poll(photos, space, resolution, enough)
        wrong = _share_of_wrong_views(photos, space, seen, votes)
        share = min(FEWEST_WITNESSES + 2 * wrong, MOST_WITNESSES)
        if share <= enough:
            break
    witnesses = max(2, math.ceil(share * len(photos.views)))
    return Hull(np.where(votes < witnesses, seen, 0), witnesses, wrong < FEWEST_WITNESSES)


def best_cells(
    photos: Photos, space: SceneSpace, tiles: np.ndarray, merit: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cast rays through some of the `tiles` that are true, over the cube's cells.

    Returns each ray's photo, and the flat index of the first cell of most positive `merit` on it.
    """
    stride = photos.stride(SILHOUETTE_RAYS)
    chosen = (np.flatnonzero(tiles.ravel()[::stride]) * stride).astype(np.int32)
    cells = np.empty_like(chosen)
    if len(chosen):
        _find_best(photos.cameras_in(space), photos.grid, chosen, merit.astype(np.float32), cells)
    return chosen[cells >= 0] // photos.grid**2, cells[cells >= 0]


def _poll(photos: Photos, space: SceneSpace, resolution: int, share: float) -> np.ndarray:
    """For each cell, the views that have it in frame, and those that vote against it, until that
    `share` of them has.
    """
    cameras, views = photos.cameras_in(space), len(photos.views)
    tally = ti.ndarray(IVec2, (resolution,) * 3)
    # Neighbouring photos tend to agree; a shuffled order settles empty cells sooner.
    order = np.random.default_rng(0).permutation(views).astype(np.int32)
    enough = max(2, math.ceil(share * views))
    for part in np.split(order, range(VIEWS_PER_LAUNCH, views, VIEWS_PER_LAUNCH)):
        _survey(photos.summed_silhouettes, cameras, part, enough, tally)
    return np.moveaxis(tally.to_numpy(), -1, 0)


def _share_of_wrong_views(
    photos: Photos, space: SceneSpace, seen: np.ndarray, votes: np.ndarray
) -> float:
    """Something lies on every ray through a silhouette. If each of its cells has votes against it,
    the fewest of them are surely false. A typical photo's worst ray thus counts the wrong views.
    """
    tiles, views = photos.silhouettes(), len(photos.views)
    for axis in (1, 2):  # the middle of a tile at the rim may be off the subject
        tiles &= np.roll(tiles, 1, axis) & np.roll(tiles, -1, axis)
    against = votes / np.maximum(seen, 1)
    photo, cell = best_cells(photos, space, tiles, (1 - against) * (seen >= 0.2 * views))
    worst = np.zeros(views)
    np.maximum.at(worst, photo, against.flat[cell])
    return float(np.median(worst))


@ti.kernel
def _find_best(cameras: Array, grid: ti.i32, tiles: Array, merit: Array, cells: Array):
    for n in range(tiles.shape[0]):
        _, ray = tile_ray(cameras, tiles[n], grid)
        side, t, far = merit.shape[0], 0.0, ray.enter(0.0, 1.0)[1]
        best, found = 0.0, -1
        while t < far:
            i, j, k = ti.math.clamp(ti.cast(ray.at(t) * side, ti.i32), 0, side - 1)
            if merit[i, j, k] > best:
                best, found = merit[i, j, k], (i * side + j) * side + k
            t += 0.7 / side
        cells[n] = found


@ti.kernel
def _survey(shown: Array, cameras: Array, views: Array, enough: ti.i32, tally: Array):
    side = tally.shape[0]
    ti.loop_config(block_dim=32)
    for i, j in ti.ndrange(side, side):
        for n in range(views.shape[0]):
            lens = unpack_camera(cameras, views[n])
            for k in range(side):
                seen, votes = tally[i, j, k]
                if votes < enough:
                    middle, extent = _image_of_ball(lens, (Vec3(i, j, k) + 0.5) / side, 0.87 / side)
                    low, high = middle - extent, middle + extent
                    seen += ti.select(middle.min() > 0 and middle.max() < 1, 1, 0)
                    if low.min() > 0 and high.max() < 1:
                        votes += ti.select(_tiles_shown(shown, views[n], low, high) == 0, 1, 0)
                    if votes >= LANDSLIDE and votes >= seen - 1:  # no other view need be asked
                        seen, votes = enough, enough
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
def _tiles_shown(shown: Array, photo: ti.i32, low: Vec2, high: Vec2) -> ti.i32:
    """How many tiles between two corners of the photo are not all backdrop."""
    grid = shown.shape[1] - 1
    left, top = ti.cast(low * grid, ti.i32)
    right, bottom = ti.min(ti.cast(high * grid, ti.i32) + 1, grid)
    down_to_bottom = shown[photo, bottom, right] - shown[photo, bottom, left]
    return down_to_bottom - shown[photo, top, right] + shown[photo, top, left]
