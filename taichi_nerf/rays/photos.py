"""The training photos and their cameras, on the device.

A pixel is one u32 of RGBA. Photos are ndarrays, not fields, so that a scene of another size needs
no new kernels. They are stored in chunks, because Vulkan promises only 128 MiB to a buffer.

Each photo is also cut into the same square grid of *tiles*, numbered through all the photos. Tiles
are what silhouettes and training errors are recorded for.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np
import taichi as ti
from scipy import ndimage

from taichi_nerf.capture.backdrop import FLAT_TOLERANCE, JUDGED_PHOTOS, find_backdrop, thumbnail
from taichi_nerf.capture.limits import MAX_TRAINED_PIXELS_EACH, check_trained_sizes
from taichi_nerf.capture.record import View
from taichi_nerf.capture.thinning import spread
from taichi_nerf.rays.lens import pack_cameras, unpack_camera
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.transfer import to_device
from taichi_nerf.runtime.types import Array, IVec2, Static, Vec3, Vec4

CHUNK_PIXELS = MAX_TRAINED_PIXELS_EACH
MAX_TILES = 2**20
SMALLEST_TILE = 4  # pixels to a side
IGNORED = 1  # the alpha, of 255, that stands for a pixel which a mask says to ignore


class Chunk(NamedTuple):
    pixels: ti.Ndarray
    photos: tuple[int, int]  # the first it holds, and one past the last


@ti.func
def unpack_rgba(pixel: ti.u32) -> Vec4:
    return Vec4([ti.f32((pixel >> shift) & 255) for shift in ti.static((0, 8, 16, 24))]) / 255


class Photos:
    def __init__(self, views: Sequence[View]) -> None:
        self.views = views
        sizes = np.array([view.camera.size for view in views], np.int64)
        check_trained_sizes(view.camera.size for view in views)
        self.pixels, self.shortest_side = int(sizes.prod(axis=1).sum()), int(sizes.min())
        most = math.isqrt(MAX_TILES // len(views))
        self.grid = max(1, min(most, self.shortest_side // SMALLEST_TILE))
        self.tiles = len(views) * self.grid**2
        self.covered = ti.ndarray(ti.i32, self.tiles)  # 1 where a tile is not all backdrop

        self.chunks: list[Chunk] = []
        self._thumbnails: list[np.ndarray] = []
        starts = [self._upload(first, last) for first, last in _chunk_ranges(sizes.prod(axis=1))]
        # For each photo: its width, its height, and where in its chunk it starts.
        self.layout = to_device(np.column_stack([sizes, np.concatenate(starts)]).astype(np.int32))
        self.backdrop = find_backdrop(spread(self._thumbnails, JUDGED_PHOTOS), views)
        self._find_silhouettes()

    def _find_silhouettes(self) -> None:
        flat, colour = self.backdrop.flat, self.backdrop.colour
        for pixels, photos in self.chunks:
            _find_coverage(pixels, self.layout, photos, self.grid, flat, colour, self.covered)
        if flat:  # what the subject encloses may be a part of it that has the backdrop's colour
            filled = [ndimage.binary_fill_holes(tiles) for tiles in self.silhouettes()]
            self.covered.from_numpy(np.array(filled, np.int32).ravel())

    def silhouettes(self) -> np.ndarray:
        """`covered`, as (photo, row, column)."""
        return self.covered.to_numpy().reshape(-1, self.grid, self.grid) > 0

    @cached_property
    def summed_silhouettes(self) -> ti.Ndarray:
        """For each corner of each tile, how many above it and to its left are `covered`."""
        tiles = np.pad(self.silhouettes(), ((0, 0), (1, 0), (1, 0)))
        return to_device(tiles.cumsum(1, np.int32).cumsum(2, np.int32))

    def stride(self, most: int) -> int:
        """A step through the tiles that visits about `most` of them, and every column."""
        stride = self.tiles // most + 1
        while math.gcd(stride, self.grid) > 1:
            stride += 1
        return stride

    def cameras_in(self, space: SceneSpace) -> ti.Ndarray:
        return to_device(pack_cameras([view.camera for view in self.views], space))

    def _upload(self, first: int, last: int) -> np.ndarray:
        """Decode photos into a new chunk, and return where each starts."""
        views = self.views[first:last]
        ends = np.cumsum([math.prod(view.camera.size) for view in views])
        starts = np.concatenate([[0], ends[:-1]])
        pixels = np.empty((ends[-1], 4), np.uint8)

        def decode(view: View, start: int, end: int) -> np.ndarray:
            rgba = view.read()
            pixels[start:end] = rgba.reshape(-1, 4)
            alpha = pixels[start:end, 3]
            alpha[alpha == IGNORED] += 1
            if (ignored := view.ignored()) is not None:
                alpha[ignored.ravel()] = IGNORED
            return thumbnail(rgba)

        with ThreadPoolExecutor(backend.current().threads) as pool:
            self._thumbnails += pool.map(decode, views, starts, ends)
        self.chunks.append(Chunk(to_device(pixels.view("<u4").ravel()), (first, last)))
        return starts


@ti.kernel
def _find_coverage(
    pixels: Array,
    layout: Array,
    photos: IVec2,
    grid: ti.i32,
    flat: Static,
    backdrop: Vec3,
    covered: Array,
):
    for tile in range(photos[0] * grid * grid, photos[1] * grid * grid):
        photo, place = locate_tile(tile, grid)
        size = IVec2(layout[photo, 0], layout[photo, 1])
        low, high = place * size // grid, ((place + 1) * size + grid - 1) // grid
        bits = ti.u32(0)
        for y in range(low.y, high.y):
            for x in range(low.x, high.x):
                pixel = pixels[layout[photo, 2] + y * size.x + x]
                if ti.static(flat):
                    difference = ti.abs(unpack_rgba(pixel).xyz - backdrop).max()
                    pixel = ti.select(difference > (FLAT_TOLERANCE + 0.5) / 255, pixel, ti.u32(0))
                bits |= pixel
        covered[tile] = ti.select(bits >> 24 != 0, 1, 0)


@ti.func
def locate_tile(tile: ti.i32, grid: ti.i32) -> tuple:
    """A tile's photo, and its column and row there."""
    return tile // (grid * grid), IVec2(tile % grid, tile // grid % grid)


@ti.func
def tile_ray(cameras: Array, tile: ti.i32, grid: ti.i32) -> tuple:
    """A tile's photo, and the ray through its middle."""
    photo, place = locate_tile(tile, grid)
    lens = unpack_camera(cameras, photo)
    return photo, lens.ray((place + 0.5) / grid * lens.size)


def _chunk_ranges(pixels: np.ndarray) -> list[tuple[int, int]]:
    firsts, filled = [0], 0
    for index, count in enumerate(pixels):
        if filled + count > CHUNK_PIXELS:
            firsts.append(index)
            filled = 0
        filled += count
    return list(zip(firsts, [*firsts[1:], len(pixels)], strict=True))
