"""The training photos and their cameras, on the device.

A pixel is one u32 of RGBA. Photos are ndarrays, not fields, so that a scene of another size needs
no new kernels. They are stored in chunks, because Vulkan promises only 128 MiB to a buffer.

Each photo is also cut into the same square grid of *tiles*, numbered through all the photos. Tiles
are what silhouettes and training errors are recorded for.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import taichi as ti

from taichi_nerf.capture.record import View
from taichi_nerf.errors import NerfError
from taichi_nerf.rays.lens import pack_cameras
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.types import Array, IVec2, Vec4

CHUNK_PIXELS = 2**25
MAX_TOTAL_PIXELS = 2**30  # 4 GiB
MAX_TILES = 2**20
SMALLEST_TILE = 4  # pixels to a side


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
        _check_limits(sizes)
        self.grid = max(
            1, min(math.isqrt(MAX_TILES // len(views)), int(sizes.min()) // SMALLEST_TILE)
        )
        self.tiles = len(views) * self.grid**2
        self.covered = ti.ndarray(ti.i32, self.tiles)  # 1 where a tile is not all transparent

        self.chunks: list[Chunk] = []
        self._transparent: list[bool] = []
        self._border_colours: list[np.ndarray] = []
        starts = [self._upload(first, last) for first, last in _chunk_ranges(sizes.prod(axis=1))]
        # For each photo: its width, its height, and where in its chunk it starts.
        self.layout = _to_device(np.column_stack([sizes, np.concatenate(starts)]).astype(np.int32))
        for chunk in self.chunks:
            _find_coverage(chunk.pixels, self.layout, chunk.photos, self.grid, self.covered)

    @property
    def have_alpha(self) -> bool:
        """Whether the photos' transparency tells the object from its background."""
        return 2 * sum(self._transparent) >= len(self.views)

    @property
    def background(self) -> np.ndarray:
        """The colour behind the scene: white under transparency, else that of the photos' edges."""
        if any(self._transparent):
            return np.ones(3)
        return np.median(self._border_colours, axis=0) / 255

    def cameras_in(self, space: SceneSpace) -> ti.Ndarray:
        return _to_device(pack_cameras([view.camera for view in self.views], space))

    def _upload(self, first: int, last: int) -> np.ndarray:
        """Decode photos into a new chunk, and return where each starts."""
        views = self.views[first:last]
        ends = np.cumsum([math.prod(view.camera.size) for view in views])
        starts = np.concatenate([[0], ends[:-1]])
        pixels = np.empty((ends[-1], 4), np.uint8)

        def decode(view: View, start: int, end: int) -> tuple[bool, np.ndarray]:
            rgba = view.read()
            pixels[start:end] = rgba.reshape(-1, 4)
            border = np.concatenate([rgba[0], rgba[-1], rgba[:, 0], rgba[:, -1]])
            return bool(rgba[..., 3].min() < 250), np.median(border[:, :3], axis=0)

        with ThreadPoolExecutor(backend.current().threads) as pool:
            for transparent, border_colour in pool.map(decode, views, starts, ends):
                self._transparent.append(transparent)
                self._border_colours.append(border_colour)
        self.chunks.append(Chunk(_to_device(pixels.view("<u4").ravel()), (first, last)))
        return starts


@ti.kernel
def _find_coverage(pixels: Array, layout: Array, photos: IVec2, grid: ti.i32, covered: Array):
    for tile in range(photos[0] * grid * grid, photos[1] * grid * grid):
        photo, place = locate_tile(tile, grid)
        size = IVec2(layout[photo, 0], layout[photo, 1])
        low, high = place * size // grid, ((place + 1) * size + grid - 1) // grid
        bits = ti.u32(0)
        for y in range(low.y, high.y):
            for x in range(low.x, high.x):
                bits |= pixels[layout[photo, 2] + y * size.x + x]
        covered[tile] = ti.select(bits >> 24 != 0, 1, 0)


@ti.func
def locate_tile(tile: ti.i32, grid: ti.i32) -> tuple:
    """A tile's photo, and its column and row there."""
    return tile // (grid * grid), IVec2(tile % grid, tile // grid % grid)


@ti.func
def tile_number(photo: ti.i32, place: IVec2, grid: ti.i32) -> ti.i32:
    return (photo * grid + place.y) * grid + place.x


def _check_limits(sizes: np.ndarray) -> None:
    pixels = sizes.prod(axis=1)
    excess = max(pixels.max() / CHUNK_PIXELS, pixels.sum() / MAX_TOTAL_PIXELS)
    if excess > 1:
        raise NerfError(
            f"The training photos have {pixels.sum():,} pixels, and the largest {pixels.max():,}. "
            f"The limits are {MAX_TOTAL_PIXELS:,} and {CHUNK_PIXELS:,}: "
            f"make --downscale {math.ceil(math.sqrt(excess))} times larger."
        )


def _chunk_ranges(pixels: np.ndarray) -> list[tuple[int, int]]:
    firsts, filled = [0], 0
    for index, count in enumerate(pixels):
        if filled + count > CHUNK_PIXELS:
            firsts.append(index)
            filled = 0
        filled += count
    return list(zip(firsts, [*firsts[1:], len(pixels)], strict=True))


def _to_device(array: np.ndarray) -> ti.Ndarray:
    dtype = {"u": ti.u32, "i": ti.i32, "f": ti.f32}[array.dtype.kind]
    copy = ti.ndarray(dtype, array.shape)
    copy.from_numpy(array)
    return copy
