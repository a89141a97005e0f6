"""A box around the subject, from the cameras and the silhouettes alone.

The hull itself will not do: space that few cameras have in frame survives carving, however empty.
So the box holds the part of the hull that most cameras see, with what hangs on to it, such as an
arm that leaves most frames. It is then stretched until it explains the rest of the silhouettes.
"""

import numpy as np
import taichi as ti
from scipy import ndimage

from taichi_nerf.errors import NerfError
from taichi_nerf.rays.lens import unpack_camera
from taichi_nerf.rays.photos import Photos, locate_tile
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.runtime.types import Array, IVec3
from taichi_nerf.sampling.hull import sightings, witnesses

RESOLUTION = 48
WELL_SEEN = 0.7  # of the views that the best-seen cell is in
GLIMPSED = (0.2, 0.3, 0.4, 0.5, 0.6)  # may be enough, for cells attached to well-seen ones
SILHOUETTE_RAYS = 2**17
CHECK_POSES = (
    "Check that the poses map camera to world, and that a camera's x, y, z point right, up and "
    "back (from OpenCV's axes, negate the second and third columns). If they do, give --bounds."
)


def find_bounds(photos: Photos) -> np.ndarray:
    """The box's low and high corners in the input's frame: a wide search, then a closer one."""
    box = _around_cameras(photos)
    for _ in range(2):
        space = SceneSpace.around(box)
        seen = sightings(photos, space, RESOLUTION)
        if seen.max() < 2:
            raise NerfError(f"The photos' silhouettes have no point in common. {CHECK_POSES}")
        well_seen = max(2, int(WELL_SEEN * seen.max()))
        core = seen >= well_seen
        cells = np.argwhere(_with_limbs(core, seen) if photos.have_alpha else core)
        low, high = cells.min(axis=0), cells.max(axis=0)
        if photos.have_alpha:
            lows, highs = _needs_of_each_view(photos, space, seen, well_seen)
            # Only as far as several views demand: one bad mask must not stretch the box.
            low = np.minimum(low, np.sort(lows, axis=0)[witnesses(photos) - 1])
            high = np.maximum(high, np.sort(highs, axis=0)[-witnesses(photos)])
        box = space.to_input(np.array([low - 0.5, high + 1.5]) / RESOLUTION)
    return box


def _with_limbs(core: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The core and the less-seen cells attached to it, as far as those are walled in by carving.

    Following a limb keeps the uncarved border small. Leaking into unchecked space makes it soar.
    The test is lenient: too large a box costs a little speed, but too small a one cuts the scene.
    """

    def open_border(cells: np.ndarray) -> int:
        return int(np.count_nonzero(seen[ndimage.binary_dilation(cells) & ~cells]))

    for share in GLIMPSED:
        grown = ndimage.binary_propagation(core, mask=seen >= share * seen.max())
        if open_border(grown) <= 2.5 * open_border(core):
            return grown
    return core


def _around_cameras(photos: Photos) -> np.ndarray:
    """A cube that reaches from the point nearest all view axes out to the cameras."""
    positions = np.array([view.camera.position for view in photos.views])
    axes = np.array([view.camera.forward for view in photos.views])
    middle = positions.mean(axis=0)
    spread = np.linalg.norm(positions - middle, axis=1).mean()
    if not spread > 0 or np.abs(positions[:, :2]).max() < 1e-4 * np.abs(positions).max():
        raise NerfError(f"The cameras are all in one place, or on the z axis. {CHECK_POSES}")
    # Least squares, pulled gently to a point ahead of the cameras in case their axes are parallel.
    ahead = middle + 4 * spread * axes.mean(axis=0)
    across = np.eye(3) - axes[:, :, None] * axes[:, None, :]
    focus = ahead + np.linalg.solve(
        across.mean(axis=0) + 1e-3 * np.eye(3),
        np.einsum("nij,nj->i", across, positions - ahead) / len(axes),
    )
    if np.mean(np.sum((focus - positions) * axes, axis=1) < 0) > 0.8:  # it is behind the cameras
        if np.linalg.norm(axes.mean(axis=0)) < 0.9:
            raise NerfError(f"The cameras face away from each other. {CHECK_POSES}")
        focus = ahead
    reach = np.quantile(np.linalg.norm(positions - focus, axis=1), 0.75)
    return np.array([focus - reach, focus + reach])


def _needs_of_each_view(
    photos: Photos, space: SceneSpace, seen: np.ndarray, well_seen: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each view, the first and last cell of a box that explains its silhouette's outskirts."""
    lows = np.full((len(photos.views), 3), RESOLUTION, np.int32)
    highs = np.full_like(lows, -1)
    nearby = ndimage.maximum_filter(seen, 3)  # a tile's middle can be just off the subject
    stride = photos.tiles // SILHOUETTE_RAYS | 1
    cameras = photos.cameras_in(space)
    _explain(photos.covered, cameras, photos.grid, stride, nearby, well_seen, lows, highs)
    return lows, highs


@ti.kernel
def _explain(
    covered: Array,
    cameras: Array,
    grid: ti.i32,
    stride: ti.i32,
    seen: Array,
    well_seen: ti.i32,
    lows: Array,
    highs: Array,
):
    """Where a silhouette's ray meets no well-seen cell, the best-seen one that it meets is due."""
    for n in range(cameras.shape[0] * grid * grid // stride):
        if covered[n * stride]:
            photo, place = locate_tile(n * stride, grid)
            lens = unpack_camera(cameras, photo)
            ray = lens.ray((place + 0.5) / grid * lens.size)
            t, far = 0.0, ray.enter()[1]
            best, due = 1, IVec3(-1)
            while t < far and best < well_seen:
                cell = ti.math.clamp(ti.cast(ray.at(t) * RESOLUTION, ti.i32), 0, RESOLUTION - 1)
                if seen[cell] > best:
                    best, due = seen[cell], cell
                t += 1 / RESOLUTION
            if 1 < best < well_seen:
                for axis in ti.static(range(3)):
                    ti.atomic_min(lows[photo, axis], due[axis])
                    ti.atomic_max(highs[photo, axis], due[axis])
