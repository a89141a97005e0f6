"""Choosing a training batch's samples: march each ray on density alone, and keep what matters.

A ray takes one sample in each stratum that the occupancy grid cannot rule out, and stops once it
is opaque. Most of those samples are nearly transparent, and not worth a backward pass. They play
Russian roulette: one that survives with probability p stands for a stretch 1 / p times as long,
which leaves the ray's expected optical depth as it was.
"""

import taichi as ti

from taichi_nerf.field.passes import FieldPasses
from taichi_nerf.field.product import load_row, store_row
from taichi_nerf.runtime import backend
from taichi_nerf.runtime.random import derive, uniform
from taichi_nerf.runtime.storage import Storage
from taichi_nerf.sampling.occupancy import Occupancy
from taichi_nerf.sampling.stratified import first_sample, next_sample
from taichi_nerf.volume.compositing import ends_ray, opacity

MAX_KEPT = 128  # samples to a ray
LEAST_CHANCE = 0.04  # empty space still needs gradients, or it would never be found to be empty
OPAQUE = 30.0  # an optical depth that leaves no light, and no gradient for the density
GIVE_UP = 0.3  # of the light that the photo says should get through


@ti.data_oriented
class Marcher:
    def __init__(self, storage: Storage, passes: FieldPasses, occupancy: Occupancy) -> None:
        self.passes, self.field, self.samples = passes, passes.field, passes.samples
        self.rays, self.occupancy, self.warp = self.samples.rays, occupancy, occupancy.warp
        width = self.field.position_width
        with storage.tree() as tree:
            self._kept = tree.field(ti.f32, self.rays.capacity, MAX_KEPT, vector=2)  # s, length
            self._share = tree.field(ti.i32)
        with storage.tree() as tree:
            # The rays share these rows equally, for the encodings of their first samples.
            rows = min(2 * self.samples.capacity, backend.current().largest_buffer // width)
            self._encodings = tree.field(ti.f32, rows, width)

    def march(self, key: int, step: float, stop: float, sure: float, void: float = 0) -> None:
        """Fill `samples`, and encode them. Those whose weight reaches `sure` are always kept.

        After a sample whose opacity is under `void`, a stratum is left out.
        """
        self._march(key, step, stop, sure, void)
        self._hand_on_encodings()  # as part of that kernel, it would not compile for Vulkan

    @ti.kernel
    def _march(self, key: ti.u32, step: ti.f32, stop: ti.f32, sure: ti.f32, void: ti.f32):
        self._share[None] = self._encodings.shape[0] // ti.max(self.rays.count[None], 1)
        ti.loop_config(block_dim=64)
        for r in range(self.rays.count[None]):
            self.samples.wanted[r] = self._march_ray(r, derive(key, r), step, stop, sure, void)

        self.samples.reserve()

        for r in range(self.rays.count[None]):
            course, first = self.warp.course(self.rays.get(r)), self.samples.first[r]
            for n in range(self.samples.wanted[r]):
                s, length = self._kept[r, n]
                self.samples.put(first + n, r, s, self.warp.position(course, s), length)

    @ti.kernel
    def _hand_on_encodings(self):
        width = ti.static(self.field.position_width)
        for i in range(self.samples.count[None]):
            r = self.samples.ray[i]
            n = i - self.samples.first[r]
            if n < self._share[None]:
                row = r * self._share[None] + n
                self.passes.put_encoding(i, load_row(self._encodings, row, 0, width))
            else:
                self.passes.put_encoding(i, self.field.encode_position(self.samples.position[i]))

    @ti.func
    def _march_ray(
        self, r: ti.i32, key: ti.u32, step: ti.f32, stop: ti.f32, sure: ti.f32, void: ti.f32
    ) -> ti.i32:
        course = self.warp.course(self.rays.get(r))
        # A ray that should be clear is given up early, and never made opaque: the background
        # must still show through it, or no gradient would ever thin the fog that blocks it.
        give_up = GIVE_UP * self.rays.transparency[r]
        last_depth = ti.select(give_up > stop, 1.0, OPAQUE)
        s = first_sample(self.occupancy, course, step, uniform(key, 0))
        # One spin serves the whole ray: a sample is kept whenever the chances have added up to 1.
        credit, best_chance, transmittance, kept = uniform(key, 1), 1.0, 1.0, 0
        while s < course.far and kept < MAX_KEPT:
            features = self.field.encode_position(self.warp.position(course, s))
            density, length = self.field.density(features), step * self.warp.stretch(course, s)
            alpha = opacity(density, length)
            last = ends_ray(transmittance, alpha, ti.max(stop, give_up))
            weight = alpha * ti.max(transmittance, 0.2)  # a dense sample counts, even in shade
            chance = ti.min(ti.max((weight + 1e-12) / (sure + 1e-12), LEAST_CHANCE), best_chance)
            credit += chance
            if last or credit >= 1:
                self._kept[r, kept] = s, ti.select(last, last_depth / density, length / chance)
                if kept < self._share[None]:
                    store_row(self._encodings, r * self._share[None] + kept, 0, features)
                credit -= 1
                kept += 1
                if kept == MAX_KEPT // 2:  # deep fog: make the other half last to the ray's end
                    best_chance = ti.min((MAX_KEPT // 2 - 1) * step / (course.far - s + step), 1.0)
            transmittance *= 1 - alpha
            s += ti.select(alpha < void, step, 0.0)
            s = next_sample(self.occupancy, course, step, ti.select(last, course.far, s))
        return kept
