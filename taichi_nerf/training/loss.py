"""The photometric loss: Huber's, between a ray's colour and its photo's, on the same background."""

import math

import taichi as ti

from taichi_nerf.runtime.random import derive, uniform
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Vec3
from taichi_nerf.training.pixels import PixelPicker
from taichi_nerf.volume.compositing import Compositor


@ti.data_oriented
class PhotometricLoss:
    def __init__(self, storage: Storage, picker: PixelPicker, compositor: Compositor) -> None:
        self.picker, self.compositor, self.rays = picker, compositor, picker.rays
        with storage.tree() as tree:
            self._squared_error = tree.field(ti.f32)
            self._pixels = tree.field(ti.f32)

    @ti.kernel
    def choose_backgrounds(self, key: ti.u32, plain: Vec3, randomness: ti.f32):
        for r in range(self.rays.count[None]):
            own = derive(key, r)
            random = Vec3(uniform(own, 0), uniform(own, 1), uniform(own, 2))
            self.compositor.background[r] = ti.math.mix(plain, random, randomness)

    @ti.kernel
    def differentiate(self, huber: ti.f32, final: ti.i32):
        """Set the pixels' gradients. The loss is a sum, not a mean: Adam ignores its scale.

        Only the errors of a `final` render are recorded, and not those of a coarse one.
        """
        for r in range(self.rays.count[None]):
            rgba, pixel = self.picker.rgba[r], self.compositor.pixel[r]
            least = ti.math.mix(self.compositor.background[r], rgba.xyz, rgba.w)
            most = ti.math.mix(self.compositor.background[r], self.picker.ceiling[r], rgba.w)
            truth = ti.math.clamp(pixel, least, most)
            error = ti.select(self.picker.is_ignored(r), 0.0, pixel - truth)
            self.compositor.pixel.grad[r] = ti.math.clamp(error, -huber, huber)
            if final:
                squared = error.norm_sqr() / 3
                self.picker.report(r, squared)
                stands_for = 1 / self.picker.weight_of(r)  # undoes the bias towards bad pixels
                self._squared_error[None] += squared * stands_for
                self._pixels[None] += ti.select(self.picker.is_ignored(r), 1e-9, stands_for)

    def read_mean_squared_error(self) -> float:
        """An estimate for the whole of the training photos, from the steps since the last read."""
        total, pixels = self._squared_error[None], self._pixels[None]
        self._squared_error[None] = self._pixels[None] = 0
        return total / pixels if pixels else math.nan
