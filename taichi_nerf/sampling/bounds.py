"""A box around the subject, from the cameras and the silhouettes alone.

The hull itself will not do: space that few cameras have in frame survives carving, however empty.
So the box holds the part of the hull that most cameras see, with what hangs on to it, such as an
arm that leaves most frames. It is then stretched until it explains the rest of the silhouettes.
"""

import numpy as np
from scipy import ndimage

from taichi_nerf.capture.framing import CHECK_POSES
from taichi_nerf.errors import NerfError
from taichi_nerf.rays.photos import Photos
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.sampling.hull import best_cells, find_hull

RESOLUTION = 48
WELL_SEEN = 0.7  # of the views that the best-seen cell is in
GLIMPSED = (0.2, 0.3, 0.4, 0.5, 0.6)  # may be enough, for cells attached to well-seen ones


def find_bounds(photos: Photos, box: np.ndarray) -> tuple[np.ndarray, bool]:
    """Low and high corners in the input's frame: a search of a wide `box`, then a closer one.

    Also whether the silhouettes agree with each other, as they do if the poses are right.
    """
    for _ in range(2):
        space = SceneSpace.around(box)
        seen, witnesses, agrees = find_hull(photos, space, RESOLUTION)
        if seen.max() < 2:
            raise NerfError(f"The photos' silhouettes have no point in common. {CHECK_POSES}")
        well_seen = max(2, int(WELL_SEEN * seen.max()))
        core = seen >= well_seen
        has_silhouettes = photos.backdrop.has_silhouettes
        cells = np.argwhere(_with_limbs(core, seen) if has_silhouettes else core)
        low, high = cells.min(axis=0), cells.max(axis=0)
        if has_silhouettes:
            lows, highs = _needs_of_each_view(photos, space, seen, well_seen)
            # Only as far as several views demand: one bad mask must not stretch the box.
            low = np.minimum(low, np.sort(lows, axis=0)[witnesses - 1])
            high = np.maximum(high, np.sort(highs, axis=0)[-witnesses])
        box = space.to_input(np.array([low - 0.5, high + 1.5]) / RESOLUTION)
    return box, agrees


def _with_limbs(core: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The core and the less-seen cells attached to it, as far as those are walled in by carving.

    Following a limb keeps the uncarved border small. Leaking into unchecked space makes it soar.
    The test is lenient: too large a box costs a little speed, but too small a one cuts the scene.
    """

    def open_border(cells: np.ndarray) -> int:
        return int(np.count_nonzero(seen[ndimage.binary_dilation(cells) & ~cells]))

    limit = 2.5 * open_border(core)
    for share in GLIMPSED:
        grown = ndimage.binary_propagation(core, mask=seen >= share * seen.max())
        if open_border(grown) <= limit:
            return grown
    return core


def _needs_of_each_view(
    photos: Photos, space: SceneSpace, seen: np.ndarray, well_seen: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each view, the first and last cell of a box that explains its silhouette's outskirts.

    Where a silhouette's ray meets no well-seen cell, the best-seen one that it meets is due.
    """
    nearby = ndimage.maximum_filter(seen, 3)  # a tile's middle can be just off the subject
    photo, cell = best_cells(photos, space, photos.silhouettes(), nearby - 1)
    due = nearby.flat[cell] < well_seen
    places = np.column_stack(np.unravel_index(cell[due], seen.shape))
    lows = np.full((len(photos.views), 3), RESOLUTION)
    highs = np.full_like(lows, -1)
    np.minimum.at(lows, photo[due], places)
    np.maximum.at(highs, photo[due], places)
    return lows, highs
