"""Fitting each photo's exposure and white balance while the field trains.

The photos are brought to their common exposure before the loss sees them. A photo's gain then
follows the mean of what is left of its errors, which blur and noise do not bias.
"""

import taichi as ti

from taichi_nerf.field.product import load_row, store_row
from taichi_nerf.rays.corrections import BURNT_OUT, SRGB_OFFSET, Corrections
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.runtime.types import Vec3, Vec4
from taichi_nerf.training.pixels import PixelPicker
from taichi_nerf.volume.compositing import Compositor

REMEMBERED_RAYS = 1000  # of each photo
# What varies smoothly with the viewpoint could be either exposure or gloss, and only the field can
# carry it over to new views. So gains are pulled towards 1, until they spread well beyond DOUBT.
PULL, DOUBT = 3.0, 0.02


@ti.data_oriented
class ExposureFitter:
    def __init__(
        self,
        storage: Storage,
        corrections: Corrections,
        picker: PixelPicker,
        compositor: Compositor,
    ) -> None:
        self.log_gains, self.picker, self.compositor = corrections.log_gains, picker, compositor
        self.rays = picker.rays
        with storage.tree() as tree:
            self._pull = tree.field(ti.f32, 3)
        self.carried = {"exposure_pull": self._pull}

    @ti.kernel
    def correct_pixels(self):
        for r in range(self.rays.count[None]):
            gain = ti.exp(load_row(self.log_gains, self.picker.photo_of(r), 0, 3))
            rgba = self.picker.rgba[r]
            colour = ti.math.clamp((rgba.xyz + SRGB_OFFSET) / gain - SRGB_OFFSET, 0.0, 1.0)
            self.picker.rgba[r] = Vec4(colour, rgba.w)
            # A burnt-out channel says only that the scene is at least this bright.
            self.picker.ceiling[r] = ti.select(rgba.xyz > BURNT_OUT, 1.0, colour)

    def learn(self, rate: float, matte: bool) -> None:
        """Call this after the loss. A `matte` field can take nothing over from the gains."""
        self._step(rate, not matte, self.picker.cameras.shape[0])

    @ti.kernel
    def _step(self, rate: ti.f32, pulls: ti.f32, photos: ti.i32):
        for first in range(self.rays.count[None]):
            count, photo = self.picker.photo_run(first), self.picker.photo_of(first)
            if count > 0:
                excess, light = Vec3(0), Vec3(1e-3)
                for n in range(count):
                    r = self.picker.ray_after(first, n)
                    rgba = self.picker.rgba[r]
                    excess += rgba.w * self.compositor.pixel.grad[r]
                    light += rgba.w * (rgba.xyz + SRGB_OFFSET)
                log_gain = load_row(self.log_gains, photo, 0, 3)
                share = rate * ti.min(count / REMEMBERED_RAYS, 1 / (1 + PULL))
                pull = pulls * Vec3(self._pull[0], self._pull[1], self._pull[2])
                log_gain -= share * (excess / light + pull * log_gain)
                store_row(self.log_gains, photo, 0, log_gain)

        for channel in range(3):  # the scene keeps the photos' mean exposure
            mean, variance = 0.0, 0.0
            for p in range(photos):
                mean += self.log_gains[p, channel] / photos
            for p in range(photos):
                self.log_gains[p, channel] = self.log_gains[p, channel] - mean
                variance += self.log_gains[p, channel] ** 2 / photos
            self._pull[channel] = PULL / (1 + variance / DOUBT**2) ** 2
