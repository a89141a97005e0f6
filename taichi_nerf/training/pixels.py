"""Choosing each step's pixels: more of them where the model is still wrong.

Each tile of each photo has a weight that follows its recent squared error, and is drawn in
proportion to it. Weights are integers, so their sums do not depend on the order of the threads.
"""

import math

import taichi as ti

from taichi_nerf.capture.backdrop import GAP_ALPHA
from taichi_nerf.rays.lens import unpack_camera
from taichi_nerf.rays.photos import IGNORED, MAX_TILES, Photos, locate_tile, unpack_rgba
from taichi_nerf.rays.space import SceneSpace
from taichi_nerf.runtime.prefix_sum import PrefixSum
from taichi_nerf.runtime.random import derive, uniform
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Array, IVec2, Vec2, Vec4
from taichi_nerf.sampling.samples import Samples

USUAL_ERROR, USUAL_WEIGHT = 2e-3, 200  # 27 dB
MIN_WEIGHT = 4  # no tile is ever forgotten
MAX_WEIGHT = 2000  # times MAX_TILES, it fits an i32
FIRST_WEIGHTS = 10, 500  # of a transparent tile, and of any other
# In a real scene, much of the largest error is glints, noise and movement, which cannot be learned.
ERROR_POWERS = {"object": 1.0, "forward": 0.5, "unbounded": 0.5}
MIN_RAYS = 16
BLUR, WIDEST_BLUR = 0.3, 3  # times the root of the pixels to each sample so far; and in pixels
SIGNPOSTS = 2**15  # a search through all the tiles would miss the cache at most of its turns


@ti.data_oriented
class PixelPicker:
    def __init__(
        self,
        storage: Storage,
        photos: Photos,
        space: SceneSpace,
        samples: Samples,
        error_power: float,
    ) -> None:
        """Weights go with the squared error to the `error_power`; with 0 they are all equal."""
        self.rays, self._samples = samples.rays, samples
        self._photos, self.cameras = photos, photos.cameras_in(space)
        self._power = error_power
        self._totals = PrefixSum(storage, MAX_TILES)
        with storage.tree() as tree:
            self.weight = tree.field(ti.i32, MAX_TILES)
            self._reports = tree.field(ti.i32, MAX_TILES, 2)  # their sum and their number
            self._signpost = tree.field(ti.i32, SIGNPOSTS + 1)  # the tile at each equal share
            self._tile = tree.field(ti.i32, self.rays.capacity)
            self._address = tree.field(ti.i32, self.rays.capacity, vector=2)  # photo, pixel
            self.rgba = tree.field(ti.f32, self.rays.capacity, vector=4)
            # A true colour may lie anywhere from `rgba` up to this.
            self.ceiling = tree.field(ti.f32, self.rays.capacity, vector=3)
        self.carried = {"tile_reports": self._reports}
        self._start(photos.covered, FIRST_WEIGHTS if error_power else (1, 1))

    def draw(self, key: int, batch: int, blur: int = 0) -> None:
        """Choose rays and their `rgba`: enough for about `batch` samples, or, if that is 0, as many
        as there is room for.

        A ray passes through a pixel's centre. With `blur`, it passes midway between four pixels
        that are so far apart, and gets their mean.
        """
        photos, layout = self._photos, self._photos.layout
        self._draw(key, batch, blur, self.cameras, layout, photos.grid, photos.tiles)
        gap_alpha = 0 if photos.backdrop.alpha_counts else GAP_ALPHA
        for chunk in photos.chunks:
            self._fetch(chunk.pixels, chunk.photos, layout, blur, gap_alpha)

    def blur_after(self, samples: int) -> int:
        """While rays are sparse, detail finer than the space between them is only noise."""
        spacing = math.sqrt(self._photos.pixels / (samples + 1))
        return min(int(BLUR * spacing), WIDEST_BLUR, self._photos.shortest_side - 1)

    def reweigh(self) -> None:
        """Take in the errors reported since the last call. Call it before the first draw."""
        self._reweigh(self._photos.tiles, 0.5 if self._power else 0)

    def release_photos(self) -> None:
        del self._photos, self.cameras

    @ti.func
    def report(self, ray: ti.i32, squared_error: ti.f32) -> None:
        weight = (
            ti.i32(USUAL_WEIGHT * (squared_error / USUAL_ERROR + 1e-9) ** self._power) + MIN_WEIGHT
        )
        self._reports[self._tile[ray], 0] += ti.math.clamp(weight, MIN_WEIGHT, MAX_WEIGHT)
        self._reports[self._tile[ray], 1] += 1

    @ti.func
    def is_ignored(self, ray: ti.i32) -> bool:
        return _marks_ignored(self.rgba[ray].w)

    @ti.func
    def photo_of(self, ray: ti.i32) -> ti.i32:
        return self._address[ray][0]

    @ti.func
    def photo_run(self, ray: ti.i32) -> ti.i32:
        """How many rays this one's photo has, if this is its first; else 0."""
        count = 0
        if self.photo_of(self.ray_after(ray, -1)) != self.photo_of(ray):
            while self.photo_of(self.ray_after(ray, count)) == self.photo_of(ray):
                count += 1
        return count

    @ti.func
    def ray_after(self, ray: ti.i32, places: ti.i32) -> ti.i32:
        """A photo's rays follow each other, and may wrap around from the batch's end."""
        return (ray + places) % self.rays.count[None]

    @ti.func
    def weight_of(self, ray: ti.i32) -> ti.f32:
        return self.weight[self._tile[ray]]

    @ti.kernel
    def _start(self, covered: Array, weights: IVec2):
        for tile in range(covered.shape[0]):
            self.weight[tile] = ti.select(covered[tile], weights[1], weights[0])

    @ti.kernel
    def _reweigh(self, tiles: ti.i32, trust: ti.f32):
        ti.loop_config(block_dim=128)
        for tile in range(tiles):
            total, count = self._reports[tile, 0], self._reports[tile, 1]
            if count > 0:
                self.weight[tile] += ti.i32(trust * (total / count - self.weight[tile]))
                self._reports[tile, 0] = self._reports[tile, 1] = 0
        self._totals.scan(self.weight, tiles)
        for post in range(SIGNPOSTS + 1):
            self._signpost[post] = self._tile_at(post / SIGNPOSTS, tiles, 0, tiles - 1)

    @ti.kernel
    def _draw(
        self,
        key: ti.u32,
        batch: ti.i32,
        blur: ti.i32,
        cameras: Array,
        layout: Array,
        grid: ti.i32,
        tiles: ti.i32,
    ):
        # As many rays as would have filled the last batch.
        growth = ti.min(batch / (self._samples.count[None] + 1), 2.0)
        count = ti.math.clamp(ti.i32(self.rays.count[None] * growth), MIN_RAYS, self.rays.capacity)
        count = ti.select(batch == 0, self.rays.capacity, count)
        self.rays.count[None] = count
        for r in range(count):
            # One ray from each equal share of the total weight. The shares start anywhere, so that
            # the rays that a full batch drops are not always those of the last photo.
            share = ti.math.fract((r + uniform(derive(key, r), 0)) / count + uniform(key, -1))
            post = ti.min(ti.i32(share * SIGNPOSTS), SIGNPOSTS - 1)
            self._tile[r] = self._tile_at(
                share, tiles, self._signpost[post], self._signpost[post + 1]
            )
        for r in range(count):
            own, tile = derive(key, r), self._tile[r]
            photo, place = locate_tile(tile, grid)
            size = IVec2(layout[photo, 0], layout[photo, 1])
            spot = (place + Vec2(uniform(own, 1), uniform(own, 2))) / grid
            pixel = ti.math.clamp(ti.cast(spot * size - blur / 2, ti.i32), 0, size - 1 - blur)
            self.rays.put(r, unpack_camera(cameras, photo).ray(pixel + (blur + 1) / 2))
            self._address[r] = photo, layout[photo, 2] + pixel.y * size.x + pixel.x

    @ti.func
    def _tile_at(self, share: ti.f32, tiles: ti.i32, first: ti.i32, last: ti.i32) -> ti.i32:
        """The tile at which the running total of the weights passes this share of the whole."""
        total = ti.i32(share * self._totals.before[tiles])
        low, high = first, last + 1
        while high - low > 1:
            middle = (low + high) >> 1
            below = self._totals.before[middle] <= total
            low, high = ti.select(below, middle, low), ti.select(below, high, middle)
        return low

    @ti.kernel
    def _fetch(self, pixels: Array, photos: IVec2, layout: Array, blur: ti.i32, gap_alpha: ti.f32):
        for r in range(self.rays.count[None]):
            photo, place = self._address[r]
            if photos[0] <= photo < photos[1]:
                rgba = _mean_of_corners(pixels, place, blur, blur * layout[photo, 0], gap_alpha)
                self.rgba[r], self.ceiling[r] = rgba, rgba.xyz
                self.rays.transparency[r] = ti.select(self.is_ignored(r), 0.0, 1 - rgba.w)


@ti.func
def _mean_of_corners(
    pixels: Array, first: ti.i32, across: ti.i32, down: ti.i32, gap_alpha: ti.f32
) -> Vec4:
    """Colours count by their alpha. If any of the pixels is ignored or a gap, so is the mean."""
    total, ignored = Vec4(0), False
    for x, y in ti.static(ti.ndrange(2, 2)):
        rgba = unpack_rgba(pixels[first + x * across + y * down])
        total += Vec4(rgba.xyz * rgba.w, rgba.w) / 4
        ignored = ignored or _marks_ignored(rgba.w) or rgba.w < gap_alpha
    alpha = ti.select(_marks_ignored(total.w), 0.0, total.w)
    return Vec4(total.xyz / ti.max(total.w, 1e-9), ti.select(ignored, IGNORED / 255, alpha))


@ti.func
def _marks_ignored(alpha: ti.f32) -> bool:
    return ti.abs(alpha * 255 - IGNORED) < 0.5
